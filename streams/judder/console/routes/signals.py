"""The signal page, and the route behind its script, which is not public and may change."""

import msgspec
from fastapi import APIRouter, Request, Response

from judder.console.routes.downloads import build_csv_response
from judder.console.routes.responses import (
    CacheDependency,
    build_json_response,
    get_display_units,
    parse_period,
    parse_time_parameter,
    render_page,
)
from judder.console.security.authorization import REQUIRE_VIEWER
from judder.errors import InputError, JudderError
from judder.records.times import format_time
from judder.reports.waveforms import format_file_timestamp
from judder.services.details import read_sensor_details
from judder.services.signals.chart import build_signal_chart
from judder.services.signals.curves import format_scene_csv
from judder.services.signals.options import SignalOptions
from judder.services.signals.scene import SignalScene
from judder.services.signals.selection import select_waterfall_rows, select_windows
from judder.services.signals.streams import WAVEFORM_STREAM, list_streams, select_stream
from judder.services.signals.windows import WindowFinder

router = APIRouter(dependencies=[REQUIRE_VIEWER], include_in_schema=False)


@router.get("/sensor")
def show_sensor(request: Request, cache: CacheDependency, machine: str, sensor: str) -> Response:
    state, query = cache.get_state(), request.query_params
    details = read_sensor_details(state, cache.db, machine, sensor)
    streams = list_streams(details.archived_windows)
    at = parse_time_parameter(query["at"]) if query.get("at") else state.now
    quantity = "acceleration" if query.get("view") == "envelope" else query.get("quantity")
    stream = select_stream(streams, query.get("stream"), at, quantity)
    return render_page(
        request, "sensor.html", state, streams=streams, stream=stream, **details._asdict()
    )


@router.get("/api/signal")
def get_signal(request: Request, cache: CacheDependency) -> Response:
    """Get the chart for the page's own query, or with `format=csv` its visible values."""
    options = _parse_options(request)
    finder = WindowFinder(cache, request.app.state.window_cache, options)
    if options.view == "waterfall":
        selection = select_waterfall_rows(
            finder, options, *parse_period(options.start, options.end)
        )
    else:
        selection = select_windows(finder, options)
    scene = SignalScene(options, get_display_units(request), selection.main, selection.others)
    if request.query_params.get("format") != "csv":
        return build_json_response(
            build_signal_chart(
                scene, selection.url_changes, selection.notes, is_incomplete=bool(finder.failure)
            )
        )
    if finder.failure:  # a file cannot carry the note
        raise JudderError(
            f"The search for the window {finder.failure}", "Try again, or use `judder export`."
        )
    suffix = f"{format_file_timestamp(selection.main.record.time)}-{options.view}"
    return build_csv_response([options.machine, options.sensor], suffix, format_scene_csv(scene))


def _parse_options(request: Request) -> SignalOptions:
    query = {key: value for key, value in request.query_params.items() if value}
    if query.get("stream") == WAVEFORM_STREAM:
        del query["stream"]
    for key in ("at", "compare"):
        if query.get(key, "baseline") != "baseline":
            query[key] = format_time(parse_time_parameter(query[key]))
    try:
        return msgspec.convert(query, SignalOptions, strict=False)
    except msgspec.ValidationError as error:
        message, _, key = str(error).partition(" - at `$.")
        key = key.rstrip("`")
        raise InputError(
            f"the address has an invalid `{key}`: {query[key][:40]!r}" if key in query else message
        ) from None
