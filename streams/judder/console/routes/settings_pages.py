"""The pages on which an engineer changes the plant's settings."""

import math
from contextlib import suppress
from itertools import islice
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from judder.assets.fields import ASSET_FIELDS
from judder.console.routes.pagination import PAGE_SIZE, PageParameter, select_page
from judder.console.routes.plant_api import EditorDependency
from judder.console.routes.responses import CacheDependency, get_display_units, render_page
from judder.console.security.authorization import REQUIRE_ENGINEER
from judder.console.settings_form import fields
from judder.console.settings_form.drafts import DraftRow, build_band_values, build_draft, is_shown
from judder.errors import InputError, JudderError
from judder.records.drivetrain import list_component_names
from judder.records.machine_settings import BandQuantity
from judder.services.errors import NotFoundError
from judder.services.live.cache import SiteStateCache
from judder.services.machine_filter import MachineFilter
from judder.services.plant_settings.changes import iter_text_differences
from judder.services.plant_settings.editor import PlantEditor
from judder.storage.influx.statuses import query_sensor_statuses_of_machine

router = APIRouter(prefix="/settings", dependencies=[REQUIRE_ENGINEER], include_in_schema=False)


@router.get("")
def show_machine_list(
    request: Request, cache: CacheDependency, find: str = "", page: PageParameter = 1
) -> Response:
    """List the machines by name. Those that send but are not in the plant file come first."""
    state = cache.get_state()
    listed = state.kafka.value.plant.machines
    machines = sorted(
        (
            item
            for item in MachineFilter(search=find).apply(state).machines.values()
            if item.name in listed or item.state != "retired"
        ),
        key=lambda machine: (machine.name in listed, machine.name.casefold()),
    )
    return render_page(
        request,
        "settings/machines.html",
        state,
        page=select_page(machines, page),
        listed=listed,
        list_component_names=list_component_names,
        search=find,
    )


@router.get("/machine")
def show_machine_form(
    request: Request, cache: CacheDependency, editor: EditorDependency, machine: str = ""
) -> Response:
    """Show the settings of ``machine``, or without one an empty form."""
    return _render_machine_form(request, cache, editor, machine)


@router.get("/band")
def show_band_form(
    request: Request,
    cache: CacheDependency,
    editor: EditorDependency,
    machine: str,
    sensor: str,
    quantity: BandQuantity,
    axis: Literal["hz", "orders"],
    low: float,
    high: float,
) -> Response:
    """Show the settings of ``machine`` with a band that was dragged out on a spectrum."""
    if not 0 <= low < high < math.inf:
        raise InputError(f"a band's range must ascend from 0 or more, got {low:g} to {high:g}")
    units = get_display_units(request)
    key, unit = ("frequency_range", "Hz") if axis == "hz" else ("order_range", "orders")
    edges = " to ".join(units.format_input(edge, unit) for edge in (low, high))
    band = {
        "name": f"{quantity} {edges} {units.get_label(unit)}",
        "quantity": quantity,
        key: [low, high],
        "sensors": [sensor],
    }
    new_band = DraftRow(build_band_values(band, units), band, id="dragged")
    return _render_machine_form(request, cache, editor, machine, new_band)


@router.get("/import")
def show_import_form(request: Request, cache: CacheDependency) -> Response:
    return render_page(
        request,
        "settings/import.html",
        cache.get_state(),
        asset_fields=[*ASSET_FIELDS, "bearings"],
    )


@router.get("/versions")
def show_versions(
    request: Request, cache: CacheDependency, editor: EditorDependency, page: PageParameter = 1
) -> Response:
    state, versions = cache.get_state(), editor.list_versions()[::-1]
    return render_page(request, "settings/versions.html", state, page=select_page(versions, page))


@router.get("/version")
def show_version(
    request: Request,
    cache: CacheDependency,
    editor: EditorDependency,
    number: Annotated[int, Query(ge=1)],
) -> Response:
    """Show how one version differs from the one before it."""
    state = cache.get_state()
    new_text, old_text = editor.get_version_text(number), editor.get_version_text(number - 1)
    differences, versions = iter_text_differences(old_text, new_text), editor.list_versions()
    return render_page(
        request,
        "settings/version.html",
        state,
        version=versions[number - 1],
        latest_number=len(versions),
        differences=list(islice(differences, PAGE_SIZE)),
        has_more=next(differences, None) is not None,
    )


@router.get("/plant.toml")
def download_version(editor: EditorDependency, number: int) -> Response:
    if not number:
        raise NotFoundError("The plant file has no version 0.")
    headers = {"content-disposition": f'attachment; filename="plant-{number}.toml"'}
    return Response(editor.get_version_text(number), headers=headers, media_type="application/toml")


def _render_machine_form(
    request: Request,
    cache: SiteStateCache,
    editor: PlantEditor,
    machine: str,
    new_band: DraftRow | None = None,
) -> Response:
    state = cache.get_state()
    source, plant = editor.get_source(), state.kafka.value.plant
    sensors = list(plant.get_settings(machine).sensors)
    if machine and not state.database.error:
        with suppress(JudderError):  # the form is usable without the sensors that have sent
            statuses = query_sensor_statuses_of_machine(cache.db, machine)
            sensors += sorted(status.sensor for status in statuses if not status.retired)
    draft = build_draft(machine, source, sensors, get_display_units(request))
    if new_band:
        draft.root.lists["bands"].append(new_band)
    return render_page(
        request,
        "settings/machine.html",
        state,
        draft=draft,
        fields=fields,
        is_shown=is_shown,
        general_fields=fields.list_general_fields(source.document.get("types", {})),
        suggestions={
            key: sorted({getattr(item, key) or "" for item in plant.machines.values()} - {""})
            for key in ("site", "line")
        },
    )
