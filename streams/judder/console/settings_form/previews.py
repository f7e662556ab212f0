"""What follows from a draft: its drawing, its frequencies, and the values of its empty inputs."""

from collections.abc import Iterator
from typing import NamedTuple

from judder.console.rendering import render_template
from judder.console.settings_form import fields
from judder.console.settings_form.drafts import MachineDraft
from judder.console.settings_form.messages import reword_message
from judder.pipeline.kinematics import compile_machine_kinematics
from judder.pipeline.limits.iso import get_iso_class
from judder.records.display_units import DisplayUnits
from judder.records.drivetrain import Component, list_component_names
from judder.records.machine_settings import MachineSettings
from judder.reports.frequency_table import build_frequency_table, format_frequency
from judder.reports.plant_review import review_machine
from judder.services.plant_settings.trials import LIMIT_COLUMNS, get_effective_limits
from judder.services.plant_settings.validation import SettingPath


class DrawnComponent(NamedTuple):
    """One component of the drawing."""

    name: str
    component: Component
    speeds: list[float]  # of its output shaft in rpm, at each declared speed
    bearings: list[str]
    sensors: list[str]


def render_preview(settings: MachineSettings, units: DisplayUnits) -> str:
    kinematics, table = compile_machine_kinematics(settings), build_frequency_table(settings)
    components = [
        DrawnComponent(
            name,
            component,
            [rpm * kinematics.get_output_shaft(name).ratio for rpm in table.speeds],
            [bearing.part for bearing in kinematics.bearings if bearing.component == name],
            [sensor for sensor, item in settings.sensors.items() if item.component == name],
        )
        for name, component in zip(
            list_component_names(settings.drivetrain), settings.drivetrain, strict=True
        )
    ]
    return render_template(
        "settings/preview.html",
        units,
        components=components,
        table=table,
        format_frequency=format_frequency,
        iso_class=get_iso_class(settings, ""),
        remarks=[reword_message(remark) for remark in review_machine(settings)],
    )


def list_placeholders(
    draft: MachineDraft, settings: MachineSettings, units: DisplayUnits
) -> list[tuple[SettingPath, str, str]]:
    """Return (row, field name, text) for the value that applies while an input is empty."""
    speeds = [*dict.fromkeys(settings.speed_range or ()), None, None]
    placeholders: list[tuple[SettingPath, str, str]] = [
        *(((), key, getattr(settings, key) or "") for key in ("label", "site", "line")),
        *(((), f"rpm.{index}", units.format_input(speeds[index], "rpm")) for index in (0, 1)),
        *(((), name, text) for name, text in _iter_limit_texts(settings, "", units)),
    ]
    for index, row in enumerate(draft.root.lists.get("sensors", [])):
        texts = _iter_limit_texts(settings, row.values.get("name", "").strip(), units)
        placeholders += [(("sensors", index), name, text) for name, text in texts]
    return placeholders


def _iter_limit_texts(
    settings: MachineSettings, sensor: str, units: DisplayUnits
) -> Iterator[tuple[str, str]]:
    for quantity in LIMIT_COLUMNS:
        limits = get_effective_limits(settings, sensor, quantity)
        for field, limit in zip(fields.LIMIT_FIELDS[quantity], limits, strict=True):
            yield (
                field.name,
                "" if limit is None else units.format_value(limit, field.unit, with_unit=False),
            )
