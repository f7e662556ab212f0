"""The graphs of severity, MD and CV, which the Machine and Backfill dashboards share.

Each graph has a series for each sensor of the live run. A `run_filter`, which selects a backfill
run and the machine, adds that run's series.
"""

from judder.outputs.grafana.layout import GrafanaJson
from judder.outputs.grafana.panels import build_targets, build_thresholds
from judder.outputs.grafana.queries import build_time_series_query
from judder.outputs.grafana.trend_panels import TrendQuery, build_trend_graph
from judder.storage.influx.line_protocol import LIVE_RUN


def build_severity_graph(run_filter: str = "") -> GrafanaJson:
    return _build_mean_graph(
        "Severity",
        "The highest indicator as a percentage of its alarm limit, averaged over each interval.",
        "severity",
        run_filter,
        "percentunit",
        build_thresholds("transparent", (1, "red")),
    )


def build_distance_graph(run_filter: str = "") -> GrafanaJson:
    return _build_mean_graph(
        "Mahalanobis distance (MD)",
        "The distance of the vibration from its baseline, averaged over each interval. It has no "
        "unit, and is about 1 for a healthy machine. It is absent while the machine is idle or "
        "the sensor is faulty.",
        "md",
        run_filter,
        "short",
        is_log_scale=True,
    )


def build_confidence_graph(run_filter: str = "") -> GrafanaJson:
    # Imported here, so that the notifier can build dashboard URLs without loading numba.
    from judder_models.health.space import MIN_DANGER_CV, MIN_NORMAL_CV

    panel = _build_mean_graph(
        "Confidence value (CV)",
        "MD mapped to a scale from 1 (healthy) to 0, averaged over each interval. The stage is "
        f"normal from {MIN_NORMAL_CV}, danger below that, and failure below {MIN_DANGER_CV}.",
        "cv",
        run_filter,
        "none",
        build_thresholds("transparent", (MIN_DANGER_CV, "red"), (MIN_NORMAL_CV, "orange")),
    )
    panel["fieldConfig"]["defaults"] |= {"min": 0, "max": 1}
    return panel


def _build_mean_graph(
    title: str,
    description: str,
    column: str,
    run_filter: str,
    unit: str,
    thresholds: GrafanaJson | None = None,
    is_log_scale: bool = False,
) -> GrafanaJson:
    alias = f"{LIVE_RUN} $tag_sensor" if run_filter else "$tag_sensor"
    trends = {alias: TrendQuery({"mean": ("mean", column)}, group_by="sensor")}
    panel = build_trend_graph(title, description, trends, unit, thresholds, None, is_log_scale)
    if run_filter:  # a backfill has no rollups, and its rows do not expire
        query = build_time_series_query(f'mean("{column}")', "health", run_filter, "run sensor")
        panel["targets"] += build_targets({"$tag_run $tag_sensor": query}, "_backfill")
    return panel
