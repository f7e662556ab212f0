"""The tables that ``judder models`` prints, from the values of ``judder.registry.listing``."""

from typing import TYPE_CHECKING

from judder.cli.listing import format_names, print_table, truncate_to_seconds
from judder.text import format_count

if TYPE_CHECKING:
    from judder.registry.listing import JsonObject

_MAX_VALUE_LENGTH = 160


def print_models(models: list[JsonObject]) -> None:
    """Print one row for each model summary."""
    columns = ["id", "kind", "stored", "from", "holds", "active for"]
    print_table(columns, map(_build_model_row, models))


def print_model(model: JsonObject) -> None:
    """Print a model's summary, settings, provenance, baselines and activation history."""
    print_models([model])
    for section in ("settings", "provenance"):
        print()
        rows = ((key, _format_value(value)) for key, value in model[section].items())
        print_table([section, ""], rows)
    if model["baselines"]:
        print()
        columns = ["baseline", "RMS", "features", "learned from"]
        print_table(columns, map(_build_baseline_row, model["baselines"]))
    if model["history"]:
        print()
        print_changes(model["history"])


def print_changes(changes: list[JsonObject]) -> None:
    """Print one row for each activation or rollback."""
    print_table(["time", "action", "for", "id", "by", "note"], map(_build_change_row, changes))


def _build_change_row(change: JsonObject) -> list[object]:
    time, target = truncate_to_seconds(change["time"]), _format_target(change)
    return [time, change["action"], target, change["model"], change["author"], change["note"]]


def _build_model_row(model: JsonObject) -> list[object]:
    baselines = model["baselines"]
    contents = format_count(len(baselines), "baseline") if baselines else ""
    if len(baselines) == 1:
        last = truncate_to_seconds(baselines[0]["last"])
        contents = f"{_format_operating_point(baselines[0])}, until {last}"
    stored, source = truncate_to_seconds(model["stored"]), model["learned_by"] or model["author"]
    targets = format_names([_format_target(target) for target in model["active"]])
    return [model["id"], model["kind"], stored, source, contents, targets]


def _build_baseline_row(baseline: JsonObject) -> list[object]:
    if baseline["window"]:
        data = "{windows:,} windows of {window:,} samples at {rate:,.6g} Hz".format_map(baseline)
    else:
        data = f"{baseline['windows']:,} readings of overall values"
    first, last = truncate_to_seconds(baseline["first"]), truncate_to_seconds(baseline["last"])
    return [
        _format_operating_point(baseline),
        f"{baseline['rms']:.3g} {baseline['unit']}",
        ",".join(map(str, baseline["features"])),
        f"{data}, {first} to {last}",
    ]


def _format_operating_point(baseline: JsonObject) -> str:
    speed = baseline["rpm"] and f"{baseline['rpm']:.0f} rpm"
    return " / ".join(filter(None, [baseline["sensor"], baseline["regime"], speed]))


def _format_target(target: JsonObject) -> str:
    return target.get("machine") or f"type {target['type']}"


def _format_value(value: object) -> str:
    text = "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[:_MAX_VALUE_LENGTH]}…"
