"""The API for a machine's table of the plant file, with optimistic locking by entity tags."""

import re
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Depends, Header, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from judder.console.openapi import describe_route
from judder.console.routes.responses import build_json_response
from judder.console.security.authentication import Caller
from judder.console.security.authorization import REQUIRE_ENGINEER, REQUIRE_VIEWER
from judder.errors import InputError
from judder.records.toml_tables import TomlTable
from judder.records.versioning import DECODE_ERRORS
from judder.services.errors import NotFoundError
from judder.services.plant_settings.editor import OutdatedEditError, PlantEditor, compute_digest

_PATH = "/api/plant/machines/{name:path}"  # the server has decoded any %2F to a slash
_MAX_DEPTH = 8  # a valid table has at most 6 levels
router = APIRouter()


async def _get_editor(request: Request) -> PlantEditor:
    editor: PlantEditor = request.app.state.plant_editor
    return editor


EditorDependency = Annotated[PlantEditor, Depends(_get_editor)]
NameParameter = Annotated[str, Path(description="The machine's name, percent-encoded.")]


@router.get(_PATH, dependencies=[REQUIRE_VIEWER], **describe_route("get_machine_table", TomlTable))
def get_machine_table(editor: EditorDependency, name: NameParameter) -> Response:
    """Return the machine's own table of the plant file, without what it inherits, and an `ETag`."""
    table = editor.get_source(refresh=True).machines.get(name)
    if table is None:
        raise NotFoundError(f"The plant file has no machine {name!r}.")
    return _build_table_response(table)


@router.put(_PATH, **describe_route("put_machine_table", TomlTable, request=TomlTable))
async def put_machine_table(
    request: Request,
    editor: EditorDependency,
    caller: Annotated[Caller, REQUIRE_ENGINEER],
    name: NameParameter,
    if_match: Annotated[str | None, Header(description="The `ETag` that was read.")] = None,
    if_none_match: Annotated[str | None, Header(description="`*` to only add.")] = None,
    note: Annotated[str | None, Query(description="The reason, for the list of versions.")] = None,
) -> Response:
    """Replace or add the machine's table, as a new version of the plant file.

    The response is sent once the version is in effect. It is 412 if a precondition fails.
    """
    table = _parse_table(await request.body())

    def check_preconditions(current: TomlTable | None) -> TomlTable:
        if if_match is not None and not _matches_etag(if_match, current):
            raise OutdatedEditError(
                f"`If-Match` is not the current `ETag` of the machine {name!r}",
                "Get its table again, and repeat the change on that.",
            )
        if if_none_match is not None and _matches_etag(if_none_match, current):
            raise OutdatedEditError(f"The plant file already has the machine {name!r}.")
        return table

    await run_in_threadpool(editor.update_machine, name, check_preconditions, caller.name, note)
    return _build_table_response(table)


def _build_table_response(table: TomlTable) -> Response:
    response = build_json_response(table)
    response.headers["etag"] = f'"{compute_digest(table)}"'
    return response


def _matches_etag(header: str, table: TomlTable | None) -> bool:
    """Compare weakly, because a proxy that compresses a response marks its tag as weak."""
    tags = {re.sub(r'^(W/)?"|"$', "", tag.strip()) for tag in header.split(",")}
    return table is not None and not tags.isdisjoint(("*", compute_digest(table)))


def _parse_table(body: bytes) -> TomlTable:
    try:
        table: TomlTable = _remove_nulls(msgspec.json.decode(body, type=TomlTable))
    except DECODE_ERRORS:
        raise InputError(
            "the body must be a JSON object with the keys of a machine in the plant file"
        ) from None
    return table


def _remove_nulls(value: Any, depth: int = 0) -> Any:
    """Treat a key whose value is null as absent, because TOML has no null."""
    if depth > _MAX_DEPTH:
        raise ValueError(f"the table has more than {_MAX_DEPTH} levels")
    if isinstance(value, dict):
        items = value.items()
        return {key: _remove_nulls(item, depth + 1) for key, item in items if item is not None}
    return [_remove_nulls(item, depth + 1) for item in value] if isinstance(value, list) else value
