"""The requests of the machine form's script: previewing, trying, saving and removing a draft."""

import time
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Request, Response

from judder.console.rendering import render_template
from judder.console.routes.plant_api import EditorDependency
from judder.console.routes.responses import CacheDependency, build_json_response
from judder.console.security.authentication import Caller
from judder.console.security.authorization import REQUIRE_ENGINEER
from judder.console.settings_form import fields
from judder.console.settings_form.drafts import (
    MachineDraft,
    build_list_rows,
    find_inherited_lists,
    is_shown,
)
from judder.console.settings_form.messages import describe_changes, locate_error, reword_message
from judder.console.settings_form.parsing import FieldError, InvalidDraftError, parse_draft
from judder.console.settings_form.previews import list_placeholders, render_preview
from judder.errors import InputError
from judder.records.display_units import DisplayUnits
from judder.records.machine_settings import MachineSettings
from judder.records.times import MILLISECOND, parse_duration
from judder.records.toml_tables import TomlTable
from judder.records.versioning import DECODE_ERRORS
from judder.services.plant_settings.changes import merge_edits
from judder.services.plant_settings.editor import OutdatedEditError, compute_digest
from judder.services.plant_settings.rescoring_trials import run_band_trial, run_sensitivity_trial
from judder.services.plant_settings.trial_results import Trial, TrialSubject
from judder.services.plant_settings.trials import LIMIT_COLUMNS, run_limit_trial
from judder.services.plant_settings.validation import InvalidSettingError, resolve_machine
from judder.services.plant_settings.wear_trial import run_wear_trial
from judder.services.trends import is_cutting_machine, read_latest_levels

_MAX_LISTED_EPISODES = 20
router = APIRouter(prefix="/api/settings", dependencies=[REQUIRE_ENGINEER], include_in_schema=False)


class _SaveRequest(msgspec.Struct):
    draft: MachineDraft
    note: str = ""
    merge_digest: str = ""  # of another person's table, which the engineer has agreed to merge with


class _TrialRequest(msgspec.Struct):
    draft: MachineDraft
    sensor: str
    period: str
    target: str | int  # the quantity of a limit, "sensitivity", or the index of a band


class _EditConflictError(OutdatedEditError):
    """The machine's table is no longer the one from which the form was filled."""

    def __init__(self, current: TomlTable | None) -> None:
        super().__init__("Somebody else has changed this machine.")
        self.current = current


async def _read_body(request: Request) -> bytes:
    return await request.body()


BodyDependency = Annotated[bytes, Depends(_read_body)]
EngineerDependency = Annotated[Caller, REQUIRE_ENGINEER]


def decode_request[Body](body: bytes, body_type: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=body_type)
    except DECODE_ERRORS:
        raise InputError("the request is malformed", "Load the page again.") from None


def handle_invalid_draft(_: Request, error: Exception) -> Response:
    assert isinstance(error, InvalidDraftError)
    errors = [
        item._replace(message=reword_message(item.message))._asdict() for item in error.errors
    ]
    return build_json_response({"error": errors[0]["message"], "fields": errors}, 400)


@router.post("/preview")
def preview_draft(editor: EditorDependency, body: BodyDependency) -> Response:
    """Draw the draft's drivetrain and list its frequencies."""
    draft = decode_request(body, MachineDraft)
    _, settings = _resolve_draft(draft, editor.get_source().document, draft.name or "unnamed")
    units = DisplayUnits(draft.units)
    html, placeholders = render_preview(settings, units), list_placeholders(draft, settings, units)
    return build_json_response({"html": html, "placeholders": placeholders})


@router.post("/inherited-lists")
def render_inherited_lists(editor: EditorDependency, body: BodyDependency) -> Response:
    """Return the drivetrain and the bands of the draft's machine type, as tables and as rows."""
    draft = decode_request(body, MachineDraft)
    inherited = find_inherited_lists(editor.get_source().document, draft.root.values.get("type"))
    units = DisplayUnits(draft.units)
    lists = build_list_rows(inherited, units)
    html = render_template(
        "settings/inherited_lists.html", units, lists=lists, fields=fields, is_shown=is_shown
    )
    return build_json_response({"inherited": inherited, "html": html})


@router.post("/save")
def save_draft(
    editor: EditorDependency, caller: EngineerDependency, body: BodyDependency
) -> Response:
    """Save the draft. A refusal lists another person's changes, and offers to merge with them."""
    request = decode_request(body, _SaveRequest)
    draft, base = request.draft, request.draft.root.original
    table, _ = _resolve_draft(draft, editor.get_source().document, draft.name)

    def derive_table(current: TomlTable | None) -> TomlTable:
        if current in (base, table):  # the second if the response to a save was lost
            return table
        if request.merge_digest != compute_digest(current):
            raise _EditConflictError(current)
        return table if current is None else merge_edits(base or {}, table, current)

    try:
        editor.update_machine(draft.name, derive_table, caller.name, request.note.strip())
    except InvalidSettingError as error:  # the merged table, or a type that has changed
        raise InputError(reword_message(error.problem), error.fix) from None
    except _EditConflictError as conflict:
        units, current = DisplayUnits(draft.units), conflict.current
        own_labels = {change.label for change in describe_changes(base or {}, table, units)}
        html = render_template(
            "settings/conflict.html",
            units,
            draft=draft,
            current=current,
            changes=describe_changes(base or {}, current or {}, units),
            own_labels=own_labels,
            digest=compute_digest(current),
            versions=editor.list_versions()[draft.version :],
        )
        return build_json_response({"error": str(conflict), "html": html}, 412)
    return build_json_response({})


@router.post("/remove")
def remove_machine(
    editor: EditorDependency, caller: EngineerDependency, body: BodyDependency
) -> Response:
    request = decode_request(body, _SaveRequest)

    def check_unchanged(current: TomlTable | None) -> None:
        if current not in (None, request.draft.root.original):
            fix = "Load the page again to see their changes."
            raise OutdatedEditError("Somebody else has changed this machine", fix)

    editor.update_machine(request.draft.name, check_unchanged, caller.name, request.note.strip())
    return build_json_response({})


@router.post("/trial")
def try_draft(
    http_request: Request, cache: CacheDependency, editor: EditorDependency, body: BodyDependency
) -> Response:
    """Show a limit, a band or the sensitivity of the draft against one sensor's history."""
    request = decode_request(body, _TrialRequest)
    draft, target, now = request.draft, request.target, time.time_ns()
    _, settings = _resolve_draft(draft, editor.get_source().document, draft.name)
    period = max(now - parse_duration(request.period), 0), now
    saved_settings = cache.plant.get_settings(draft.name)
    subject = TrialSubject(draft.name, request.sensor, period, settings, saved_settings)
    if target == "sensitivity" and is_cutting_machine(
        settings, read_latest_levels(cache.db, draft.name)
    ):
        target = "wear"  # the sensitivity scales its limits, and no baseline judges a cut
    if target == "wear":
        trial, unit = run_wear_trial(cache.db, subject), "%"
    elif target == "sensitivity":
        find_model = http_request.app.state.model_index.find_model
        trial, unit = run_sensitivity_trial(cache.db, subject, find_model), ""
    elif isinstance(target, str) and target in LIMIT_COLUMNS:
        trial = run_limit_trial(cache.db, subject, target)
        # The form takes an RMS limit in the sensor's own unit, so its trial is not converted.
        unit = fields.LIMIT_QUANTITIES[target][1] or f"RMS in {trial.sensor_unit or 'its unit'}"
    elif isinstance(target, int) and 0 <= target < len(settings.bands):
        trial = run_band_trial(cache.db, subject, settings.bands[target])
        unit = fields.BAND_UNITS[settings.bands[target].quantity]
    else:
        raise InputError(f"the machine has no limit or band {target!r} that can be tried")
    return build_json_response(_describe_trial(trial, unit, DisplayUnits(draft.units)))


def _resolve_draft(
    draft: MachineDraft, document: TomlTable, name: str
) -> tuple[TomlTable, MachineSettings]:
    """Return the draft's table and settings. Raises ``InvalidDraftError`` with the fields."""
    if not name.strip():
        raise InvalidDraftError([FieldError((), "machine", "a value is required")])
    table = parse_draft(draft)
    try:
        return table, resolve_machine(document, name, table)
    except InvalidSettingError as error:
        raise InvalidDraftError([locate_error(error, draft, table)]) from None


def _describe_trial(trial: Trial, unit: str, units: DisplayUnits) -> dict[str, object]:
    """Return the summary as HTML, and the chart's data in ms and in the shown unit."""
    html = render_template(
        "settings/trial.html", units, trial=trial, unit=unit, max_listed=_MAX_LISTED_EPISODES
    )
    limits = {"watch": trial.watch, "alarm": trial.alarm}
    last_time = trial.points[-1][0]
    return {
        "html": html,
        "unit": units.get_label(unit) or "Severity",
        "times": [point_time // MILLISECOND for point_time, _ in trial.points],
        "values": [units.convert_value(value, unit) for _, value in trial.points],
        "limits": {
            level: units.convert_value(value, unit)
            for level, value in limits.items()
            if value is not None
        },
        "episodes": [
            (item.start // MILLISECOND, (item.end or last_time) // MILLISECOND, item.urgency)
            for item in trial.episodes
        ],
    }
