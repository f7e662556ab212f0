"""The Machine dashboard, which shows the measurements behind one machine's condition."""

from collections.abc import Mapping

from judder.outputs.grafana.indicator_panels import build_indicator_rows
from judder.outputs.grafana.layout import (
    GrafanaJson,
    PanelRow,
    build_annotation,
    build_dashboard,
    build_server_clock_variable,
    build_variable,
)
from judder.outputs.grafana.panels import (
    GRAY,
    build_color_style,
    build_condition_timeline,
    build_xy_graph,
)
from judder.outputs.grafana.peer_panels import build_peer_variables, build_peers_table
from judder.outputs.grafana.queries import (
    IS_ALARM_CHANGE,
    IS_BEFORE_RANGE_END,
    IS_LIVE,
    IS_REPORTING,
    IS_SILENT,
    build_condition_rank_query,
    build_sensor_status_source,
    build_tag_values_query,
    match_variable,
    quote_columns,
)
from judder.outputs.grafana.score_panels import (
    build_confidence_graph,
    build_distance_graph,
    build_severity_graph,
)
from judder.outputs.grafana.tables import build_alarm_log_table, build_status_table
from judder.outputs.grafana.tool_panels import build_tool_panels
from judder.outputs.grafana.trend_panels import (
    TrendQuery,
    build_label_timeline,
    build_rollup_variables,
    build_trend_graph,
)
from judder.records.literals import EVENT_TYPES
from judder.records.results import BAND_COUNT, SPECTRUM_LINE_COUNT
from judder.records.units import DISPLACEMENT_UNIT

_MACHINE_FILTER = f"{IS_LIVE} AND {match_variable('machine')}"
_IS_SELECTED_SENSOR = match_variable("sensor")
_SENSOR_FILTER = f"{_MACHINE_FILTER} AND {_IS_SELECTED_SENSOR}"
_ISO_ZONE_COLORS = {"A": "green", "B": "blue", "C": "orange", "D": "red"}


def build_machine_dashboard() -> GrafanaJson:
    sensor_query = build_tag_values_query("health", "sensor", _MACHINE_FILTER)
    variables = [
        build_variable("machine", build_tag_values_query("machine", "machine", IS_LIVE)),
        build_variable("sensor", sensor_query, "Sensor, for levels and spectrum"),
        build_server_clock_variable(),
        *build_peer_variables(),
        *build_rollup_variables(),
    ]
    annotations = [
        build_annotation(name, color, f"{_MACHINE_FILTER} AND {kind_filter}")
        for name, color, kind_filter in (
            ("Alarms", "red", IS_ALARM_CHANGE),
            ("Events", "blue", f'"kind" =~ /^({"|".join(EVENT_TYPES)})$/'),
            ("Models", "purple", '"kind" =~ /^(learned|model)$/'),
        )
    ]
    conditions = build_condition_timeline(
        "Condition",
        "The machine's worst condition in each interval. Grey means that no data arrived.",
        {"machine": build_condition_rank_query(_MACHINE_FILTER)},
    )
    alarm_log = build_alarm_log_table(
        "Alarms and events",
        "Each change of this machine's alarm, each operator's event and each new model.",
        _MACHINE_FILTER,
        "kind sensor text",
    )
    distance = build_distance_graph()
    confidence = build_confidence_graph()
    rows = [
        PanelRow(3, [_build_settings_table()]),
        PanelRow(6, [_build_sensors_table()]),
        PanelRow(6, [conditions, _build_silent_sensors_table()]),
        PanelRow(8, [build_severity_graph(), alarm_log]),
        PanelRow(8, [distance, confidence]),
        PanelRow(8, [_build_velocity_graph(), _build_orders_graph()]),
        PanelRow(7, _build_overall_value_graphs()),
        PanelRow(7, [_build_displacement_graph(), _build_envelope_graph()]),
        *build_indicator_rows(_IS_SELECTED_SENSOR),
        PanelRow(7, [build_peers_table()]),
        PanelRow(9, [_build_bands_graph(), _build_spectrum_graph()]),
        PanelRow(5, [_build_fault_timeline(), _build_spectrum_age_table()]),
        PanelRow(8, build_tool_panels()),
    ]
    description = "The evidence behind one machine's condition."
    return build_dashboard("Machine", description, variables, rows, annotations)


def _build_settings_table() -> GrafanaJson:
    columns = "label criticality at_site at_line"
    return build_status_table(
        "Machine",
        "This machine's label, criticality and location, from the plant file.",
        f"""SELECT {quote_columns(f"rank {columns}")}
            FROM (SELECT last("rank") AS "rank", {quote_columns(columns)}
            FROM "machine_status" WHERE {match_variable("machine")} AND {IS_BEFORE_RANGE_END})""",
        f"{columns} Time",
        "This machine has sent nothing",
        sort_descending_by=["rank"],
    )


def _build_sensors_table() -> GrafanaJson:
    columns = (
        "condition urgent severity reason fault trend diagnosis confidence learned battery note"
    )
    return build_status_table(
        "Sensors now",
        "The latest window of each sensor that sends data. A severity of 100% is the alarm limit. "
        "The note names any value that could not be computed.",
        f"""SELECT {quote_columns(f"sensor state {columns}")}
            FROM {build_sensor_status_source(columns, IS_REPORTING, match_variable("machine"))}""",
        f"sensor state {columns} Time",
        "No sensor of this machine is sending",
        sort_descending_by=["severity"],
    )


def _build_silent_sensors_table() -> GrafanaJson:
    return build_status_table(
        "Silent sensors",
        "This machine's sensors that have sent nothing for three of their typical intervals.",
        f"""SELECT "sensor", "interval"
            FROM {build_sensor_status_source("interval", IS_SILENT, match_variable("machine"))}""",
        "sensor Time interval",
        "No silent sensor",
    )


def _build_velocity_graph() -> GrafanaJson:
    return _build_zone_graph(
        "Velocity",
        "The highest velocity RMS in each interval. If the plant file gives the machine's class, "
        "dots show the ISO zone: A is as new, B is fit for long-term service, C is watch and D is "
        "alarm.",
        "velocity_rms",
        "suffix: mm/s",
        f"{_IS_SELECTED_SENSOR} AND \"unit\" != '{DISPLACEMENT_UNIT}'",
    )


def _build_displacement_graph() -> GrafanaJson:
    return _build_zone_graph(
        "Displacement",
        "The highest peak-to-peak displacement of a proximity probe in each interval. If the speed "
        "is known, dots show the ISO zone.",
        "displacement_pp",
        "suffix: µm",
        _IS_SELECTED_SENSOR,
    )


def _build_zone_graph(
    quantity: str, description: str, column: str, unit: str, zoned_row_filter: str
) -> GrafanaJson:
    """Build a graph of `column`, with a dot in the zone's colour where a row's zone is of it."""
    aggregates, name = {"max": ("max", column)}, quantity.lower()
    queries = {name: TrendQuery(aggregates, _IS_SELECTED_SENSOR)}
    styles = {}
    for zone, color in _ISO_ZONE_COLORS.items():
        zone_filter = f"{zoned_row_filter} AND \"iso_zone\" = '{zone}'"
        queries[f"zone {zone}"] = TrendQuery(aggregates, zone_filter)
        styles[f"zone {zone}"] = build_color_style(color) | {
            "custom.drawStyle": "points",
            "custom.pointSize": 6,
        }
    styles[name] = build_color_style(GRAY) | {"custom.showPoints": "never"}
    title = f"{quantity} and ISO zone: ${{sensor}}"
    return build_trend_graph(title, description, queries, unit, styles=styles)


def _build_sensor_graph(
    title: str, description: str, aggregates: Mapping[str, tuple[str, str]], unit: str
) -> GrafanaJson:
    """Build a graph of the selected sensor, with one series for each of `aggregates`."""
    query = TrendQuery(aggregates, _IS_SELECTED_SENSOR)
    return build_trend_graph(f"{title}: ${{sensor}}", description, {"$col": query}, unit)


def _build_overall_value_graphs() -> list[GrafanaJson]:
    return [
        _build_sensor_graph(
            "RMS and peak",
            "The highest RMS and peak in each interval, in g for an accelerometer, or else in "
            "the sensor's unit.",
            {"RMS": ("max", "rms"), "peak": ("max", "peak")},
            "none",
        ),
        _build_sensor_graph(
            "Temperature",
            "The highest temperature in each interval, if the sensor sends one.",
            {"temperature": ("max", "temperature")},
            "celsius",
        ),
        _build_sensor_graph(
            "Battery",
            "The lowest battery charge in each interval, if the sensor sends one.",
            {"battery": ("min", "battery")},
            "percent",
        ),
    ]


def _build_envelope_graph() -> GrafanaJson:
    return _build_sensor_graph(
        "Envelope level",
        "The highest overall envelope level in each interval, if the sensor sends one. It rises "
        "with bearing damage and with a lack of lubrication.",
        {"envelope": ("max", "envelope")},
        "suffix: gE",
    )


def _build_orders_graph() -> GrafanaJson:
    return _build_sensor_graph(
        "Shaft orders",
        "Velocity RMS at multiples of the shaft speed, if that is known. Unbalance raises 1×, "
        "misalignment 2×, and looseness all three.",
        {f"{order}×": ("mean", f"order_{order}") for order in (1, 2, 3)},
        "suffix: mm/s",
    )


def _build_bands_graph() -> GrafanaJson:
    return _build_sensor_graph(
        "Band levels",
        "Eight equal bands, from band 1 at 0 Hz to band 8 at half the sample rate, in dB re 1 g "
        "RMS, or 1 mm/s or 1 µm for other sensors. A rise of 6 dB is twice the amplitude.",
        {f"band {band}": ("mean", f"band_{band}") for band in range(1, BAND_COUNT + 1)},
        "dB",
    )


def _build_spectrum_graph() -> GrafanaJson:
    return build_xy_graph(
        "Latest spectrum and baseline: ${sensor}",
        "The last spectrum before the end of the time range, and the baseline's spectrum, on the "
        "same dB scale as the bands. For more resolution, get the waveform with `judder export`.",
        f"""SELECT "frequency", "level" AS "latest", "baseline" FROM "spectrum"
            WHERE {_SENSOR_FILTER} AND {IS_BEFORE_RANGE_END}
            ORDER BY time DESC LIMIT {SPECTRUM_LINE_COUNT}""",
        "frequency",
        "dB",
        {
            "frequency": {"unit": "hertz"},
            "latest": build_color_style("blue"),
            "baseline": build_color_style(GRAY),
        },
    )


def _build_spectrum_age_table() -> GrafanaJson:
    return build_status_table(
        "Age of that spectrum",
        "A spectrum is stored every few hours, and whenever the condition changes.",
        f"""SELECT last("frequency") AS "taken" FROM "spectrum"
            WHERE {_SENSOR_FILTER} AND {IS_BEFORE_RANGE_END}""",
        "Time",
        "No spectrum yet",
        sort_descending_by=["taken"],
    )


def _build_fault_timeline() -> GrafanaJson:
    queries = {
        f"$tag_sensor {column}": TrendQuery({"last": ("last", column)}, group_by="sensor")
        for column in ("fault", "diagnosis")
    }
    panel = build_label_timeline(
        "Fault and diagnosis",
        "The fault identified from speed and geometry, and the class from a trained model.",
        queries,
    )
    panel["fieldConfig"]["defaults"]["noValue"] = "No fault or diagnosis in this range"
    return panel
