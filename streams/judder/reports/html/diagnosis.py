"""The HTML report of `judder train diagnosis`: cross-validation, embeddings and IMFs."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from judder.pipeline.diagnosis.trained.training import DiagnosisTrainingResult
from judder.reports.html.axes import build_linear_axis
from judder.reports.html.charts import Chart, ChartSeries
from judder.reports.html.page import write_page
from judder.reports.html.signal_charts import build_waveform_chart
from judder.text import format_number
from judder_models.arrays import FloatArray, IntArray
from judder_models.diagnosis.folds import assign_folds
from judder_models.diagnosis.projections import project_to_2d
from judder_models.diagnosis.subset import select_balanced_subset
from judder_models.features.emd_features_kernels import STATISTICS, compute_imf_statistics
from judder_models.features.sifting import emd

_MAX_SCATTER_POINTS = 1_500
_MAX_CURVE_POINTS = 500


def write_diagnosis_report(training: DiagnosisTrainingResult, path: Path) -> None:
    """Write the report to `path`.

    `training` must include an EMD method, because the report needs its IMF statistics.
    """
    examples = training.training_set
    write_page(
        path,
        "diagnosis.html",
        title=f"Diagnosis model {training.model.id}",
        training=training,
        embeddings=_build_embedding_charts(training),
        decompositions={
            name: _build_imf_charts(window, examples.rate, examples.unit)
            for name, window in examples.example_windows.items()
        },
    )


def _build_embedding_charts(training: DiagnosisTrainingResult) -> list[Chart]:
    statistics, labels = training.training_set.features.imf_statistics, training.training_set.labels
    is_test = assign_folds(labels, training.training_set.recordings, fold_count=2)[0] == 1
    plotted = np.flatnonzero(is_test)[select_balanced_subset(labels[is_test], _MAX_SCATTER_POINTS)]
    pca, slle = project_to_2d(statistics[~is_test], labels[~is_test], statistics[plotted])
    dimension_count = len(training.training_set.classes) - 1
    projection_note = (
        f" Its {dimension_count} dimensions are projected so that the classes form a circle."
    )
    return [
        _build_scatter_chart(
            "PCA", pca, labels[plotted], "The two directions of greatest variance."
        ),
        _build_scatter_chart(
            "Supervised LLE",
            slle,
            labels[plotted],
            "Windows that resemble only one class map to the same point."
            + (projection_note if dimension_count > 2 else ""),
        ),
    ]


def _build_scatter_chart(title: str, points: FloatArray, labels: IntArray, caption: str) -> Chart:
    series, annotations = [], []
    for label in range(labels.max() + 1):
        class_points = points[labels == label]
        # A NaN between the points prevents lines from joining them.
        separated = np.insert(class_points, np.arange(len(class_points)), np.nan, axis=0)
        series.append(ChartSeries(separated[:, 0], separated[:, 1], style="dots"))
        x, y = np.median(class_points, axis=0)
        annotations.append((x, y, str(label + 1)))
    margin = 0.08 * np.ptp(points, axis=0)
    x_axis, y_axis = map(
        build_linear_axis, points.min(axis=0) - margin, points.max(axis=0) + margin, strict=True
    )
    return Chart(title, "", series, x_axis, y_axis, caption=caption, annotations=annotations)


def _build_imf_charts(window: FloatArray, rate: float, unit: str) -> list[Chart]:
    imfs, residue = emd(window)
    curves = {"Window": (window, unit)}
    statistics = compute_imf_statistics(window[None], rate).reshape(len(imfs), -1)
    for number, (imf, values) in enumerate(zip(imfs, statistics, strict=True), 1):
        if imf.any():
            by_name = dict(zip(STATISTICS, values, strict=True))
            curves[f"IMF {number}"] = (
                imf,
                f"{unit}; near {format_number(by_name['frequency_centre'])} Hz, "
                f"{by_name['energy_share']:.1%} of the energy, kurtosis {by_name['kurtosis']:.1f}",
            )
    curves["Residue"] = (residue, unit)
    return [
        replace(build_waveform_chart(curve, rate, legend, _MAX_CURVE_POINTS, ""), title=title)
        for title, (curve, legend) in curves.items()
    ]
