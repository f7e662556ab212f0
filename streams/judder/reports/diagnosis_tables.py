"""Terminal tables of a diagnosis model's cross-validation."""

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from judder.pipeline.diagnosis.trained.training import DiagnosisTrainingResult
from judder.records.fault_labels import UNKNOWN
from judder.records.model_file import ModelFile
from judder.records.times import format_duration


def print_validation(training: DiagnosisTrainingResult) -> None:
    """Print each method's recall by class, the confusion matrix, and the model's settings."""
    console, examples, validation = Console(), training.training_set, training.validation
    methods, confusion = list(validation.confusions), validation.confusions[training.method]
    names = [Text(f"{number:>2} {name}") for number, name in enumerate(examples.classes, 1)]

    scores = _build_table("windows", *methods)
    for label, name in enumerate(names):
        recalls = [f"{validation.compute_recall(method)[label]:.1%}" for method in methods]
        scores.add_row(name, f"{confusion[label].sum():,}", *recalls)
    accuracies = [f"{validation.compute_accuracy(method):.1%}" for method in methods]
    scores.add_row("   all", f"{confusion.sum():,}", *accuracies, style="bold")
    console.print("Held-out windows that each method classified correctly", style="bold")
    console.print(scores, "")

    matrix = _build_table(*map(str, range(1, len(names) + 1)), UNKNOWN)
    for name, row in zip(names, confusion, strict=True):
        matrix.add_row(name, *(str(count or "·") for count in row))
    console.print(
        Text(f"Confusion matrix of {training.method} (columns are predicted classes)", "bold")
    )
    # Let a wide matrix overflow the terminal, because Rich would otherwise truncate its numbers.
    Console(width=10_000).print(matrix)

    settings, limits = training.model.settings, validation.limits[training.method]
    print(
        f"\nThe model uses {training.method}, on windows of {examples.window_length:,} samples at "
        f"{examples.rate:,.0f} Hz.\nA spectrum too far from the nearest class is {UNKNOWN}: "
        f"over {limits.min():.1f} to {limits.max():.1f} dB, by class.\n"
        "A worker diagnoses each sensor every "
        f"{format_duration(settings['every'])}, and when its condition changes."
    )
    if training.method == "emd-slle":
        print(_format_slle_parameters(training.model))


def _format_slle_parameters(model: ModelFile) -> str:
    def get_value(name: str) -> str:
        return f"{model.get_array(name).item():g}"

    return (
        f"Validation chose {get_value('embedding_neighbours')} neighbours, α = {get_value('alpha')}"
        f", dimension {model.get_array('embedding').shape[1]} and a feature weighting of "
        f"{get_value('weighting')}.\nA new window is mapped by {get_value('neighbours')} "
        f"neighbours, with a regularization of {get_value('regularization')}."
    )


def _build_table(*headings: str) -> Table:
    columns = [Column(heading, justify="right", no_wrap=True) for heading in headings]
    class_column = Column("   class", overflow="fold")
    return Table(class_column, *columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
