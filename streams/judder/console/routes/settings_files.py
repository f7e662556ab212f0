"""The requests that change many machines at once: importing assets, and restoring a version."""

from functools import partial

import msgspec
from fastapi import APIRouter, Request, Response

from judder.assets import ImportOptions
from judder.console.rendering import render_template
from judder.console.routes.plant_api import EditorDependency
from judder.console.routes.responses import build_json_response, get_display_units
from judder.console.routes.settings_forms import BodyDependency, EngineerDependency, decode_request
from judder.console.security.authorization import REQUIRE_ENGINEER
from judder.console.settings_form.messages import (
    describe_changes,
    reword_import_message,
    reword_message,
)
from judder.errors import InputError
from judder.services.plant_settings.asset_import import (
    UploadedAssets,
    UploadedFile,
    derive_import_edit,
    plan_import,
    read_uploaded_assets,
)

_MAX_DETAILED_ADDITIONS = 200  # further new machines are listed by name
router = APIRouter(prefix="/api/settings", dependencies=[REQUIRE_ENGINEER], include_in_schema=False)


class _ImportRequest(msgspec.Struct):
    file: UploadedFile  # its content is in base64
    catalogue: UploadedFile | None = None
    options: dict[str, str] = {}
    columns: dict[str, str] = {}
    criticality: dict[str, str] = {}
    # Only for applying it.
    digest: str = ""
    excluded: frozenset[str] = frozenset()
    note: str = ""


class _RestoreRequest(msgspec.Struct):
    number: int
    latest_number: int


@router.post("/compare-assets")
def compare_assets(request: Request, editor: EditorDependency, body: BodyDependency) -> Response:
    """Show what an asset list would change."""
    assets, units = _read_assets(decode_request(body, _ImportRequest)), get_display_units(request)
    html = render_template(
        "settings/import_plan.html",
        units,
        assets=assets,
        plan=plan_import(assets, editor.get_source(refresh=True)),
        describe_changes=partial(describe_changes, units=units),
        reword_message=reword_message,
        reword_import_message=reword_import_message,
        max_detailed=_MAX_DETAILED_ADDITIONS,
    )
    return build_json_response({"html": html})


@router.post("/import-assets")
def import_assets(
    editor: EditorDependency, caller: EngineerDependency, body: BodyDependency
) -> Response:
    upload = decode_request(body, _ImportRequest)
    derive_edit = partial(derive_import_edit, _read_assets(upload), upload.digest, upload.excluded)
    editor.update_machines(derive_edit, caller.name, upload.note.strip())
    return build_json_response({})


@router.post("/restore")
def restore_version(
    editor: EditorDependency, caller: EngineerDependency, body: BodyDependency
) -> Response:
    request = decode_request(body, _RestoreRequest)
    editor.restore_version(request.number, request.latest_number, caller.name)
    return build_json_response({})


def _read_assets(upload: _ImportRequest) -> UploadedAssets:
    try:
        options = ImportOptions(
            sheet=upload.options.get("sheet") or None,
            columns=upload.columns,
            criticality={text.casefold(): grade for text, grade in upload.criticality.items()},
            power_unit=upload.options.get("power_unit") or None,
            mounting=upload.options.get("mounting") or None,
            encoding=upload.options.get("encoding") or None,
        )
        return read_uploaded_assets(upload.file, upload.catalogue, options)
    except InputError as error:
        raise InputError(reword_import_message(str(error))) from None
