"""The Fleet dashboard, which shows which machines need attention and why."""

from judder.outputs.grafana.layout import (
    GrafanaJson,
    PanelRow,
    build_dashboard,
    build_hidden_list_variable,
    build_multi_value_variable,
    build_server_clock_variable,
)
from judder.outputs.grafana.links import MACHINE_SERIES_LINK
from judder.outputs.grafana.panels import (
    CONDITION_COLORS,
    GRAY,
    build_condition_timeline,
    build_stat,
    build_thresholds,
)
from judder.outputs.grafana.pipeline import build_lag_stat
from judder.outputs.grafana.queries import (
    IS_BEFORE_RANGE_END,
    IS_IN_SERVICE,
    IS_LIVE,
    IS_REPORTING,
    IS_SILENT,
    build_condition_rank_query,
    build_sensor_status_source,
    build_tag_values_query,
    join_conditions,
    match_variable,
    quote_columns,
)
from judder.outputs.grafana.status_period import IS_IN_STATUS_PERIOD, build_status_period_variable
from judder.outputs.grafana.tables import build_status_table
from judder.records.literals import Condition
from judder.records.results import CONDITION_RANK

_ROW_LOCATION_FILTER = f"{match_variable('site')} AND {match_variable('line')}"
# This applies to the latest status only, because a machine may have moved to another site or line.
_STATUS_LOCATION_FILTER = (
    f"{match_variable('at_site', 'site')} AND {match_variable('at_line', 'line')}"
)
_STATUS_FILTER = join_conditions(IS_IN_STATUS_PERIOD, _STATUS_LOCATION_FILTER)
_HAS_OPEN_ALARM = f'"rank" >= {CONDITION_RANK["watch"]}'
_HAS_WRONG_CLOCK = f'"clock_wrong" = true AND {IS_REPORTING}'
_WORST_MACHINES_QUERY = f"""SELECT "machine" FROM (SELECT top("worst", "machine", 20) FROM (
    SELECT max("rank") AS "worst" FROM "machine"
    WHERE {IS_LIVE} AND {_ROW_LOCATION_FILTER} AND $timeFilter GROUP BY "machine"))"""


def build_fleet_dashboard() -> GrafanaJson:
    site_filter = f"{IS_LIVE} AND {match_variable('site')}"
    variables = [
        build_multi_value_variable("site", build_tag_values_query("machine", "site", IS_LIVE)),
        build_multi_value_variable("line", build_tag_values_query("machine", "line", site_filter)),
        build_server_clock_variable(),
        build_status_period_variable(),
        build_hidden_list_variable("worst", _WORST_MACHINES_QUERY),
    ]
    sensor_tables = [
        _build_silent_sensors_table(),
        _build_faulty_sensors_table(),
        _build_wrong_clocks_table(),
    ]
    rows = [
        PanelRow(3, [*_build_count_stats(), build_lag_stat()]),
        PanelRow(11, [_build_ranking_table()]),
        PanelRow(7, [_build_open_alarms_table()]),
        PanelRow(7, sensor_tables),
        PanelRow(14, [_build_worst_machines_timeline()]),
    ]
    return build_dashboard("Fleet", "Which machine needs attention, and why.", variables, rows)


def _build_machine_source(columns: str = "", where: str = "") -> str:
    """Build the clauses after FROM that give each selected machine's latest status."""
    fields = dict.fromkeys(f"due retired priority urgent at_site at_line {columns}".split())
    return f"""(SELECT last("rank") AS "rank", {quote_columns(" ".join(fields))}
        FROM "machine_status" WHERE {IS_BEFORE_RANGE_END} GROUP BY "machine")
        WHERE {join_conditions(IS_IN_SERVICE, _STATUS_FILTER, where)}"""


def _build_sensor_source(columns: str, where: str) -> str:
    """Build the clauses after FROM that give each selected sensor's latest status."""
    where = join_conditions(_STATUS_FILTER, where)
    return build_sensor_status_source(f"at_site at_line {columns}", where)


def _build_count_stats() -> list[GrafanaJson]:
    def count_machines(title: str, description: str, where: str, color: str) -> GrafanaJson:
        query = f'SELECT count("rank") FROM {_build_machine_source(where=where)}'
        return build_stat(title, description, query, "locale", build_thresholds(GRAY, (1, color)))

    def count_condition(condition: Condition, title: str, description: str) -> GrafanaJson:
        where = f'"rank" = {CONDITION_RANK[condition]}'
        if condition in ("unknown", "ok"):  # only an open alarm still counts while it is silent
            where = join_conditions(where, IS_REPORTING)
        return count_machines(title, description, where, CONDITION_COLORS[condition])

    return [
        count_machines(
            "Urgent", "Alarms that need immediate action.", '"urgent" = true', "dark-red"
        ),
        count_condition(
            "alarm", "Alarm", "Machines that need a repair, including urgent and silent ones."
        ),
        count_condition(
            "watch",
            "Watch",
            "Machines that have changed and need an inspection, including silent ones.",
        ),
        count_condition(
            "unknown",
            "Unknown",
            "Machines that send data but have no condition, because they are learning a baseline, "
            "are stopped or have a faulty sensor.",
        ),
        count_condition("ok", "OK", "Machines that send data and are within their limits."),
        count_machines(
            "Silent", "Machines whose sensors have all stopped sending.", IS_SILENT, "purple"
        ),
        build_stat(
            "Wrong clock",
            "Sensors whose timestamps differ widely from their arrival times. Their data is still "
            "scored.",
            f'SELECT count("state") FROM {_build_sensor_source("clock_wrong", _HAS_WRONG_CLOCK)}',
            "locale",
            build_thresholds(GRAY, (1, "purple")),
        ),
    ]


def _build_ranking_table() -> GrafanaJson:
    columns = (
        "label condition urgent criticality severity reason fault diagnosis trend cv sensor state"
    )
    return build_status_table(
        "Machines, worst first",
        "Every machine that sends data, sorted by condition and then by severity, where 100% is "
        "the alarm limit. CV is 1 for a machine that matches its baseline, and falls to 0 as it "
        "deviates. Click a name to open the machine.",
        f"""SELECT {quote_columns(f"priority machine {columns}")}
            FROM {_build_machine_source(columns, IS_REPORTING)}""",
        f"machine {columns} Time",
        "No machine is sending",
        sort_descending_by=["priority", "severity"],
    )


def _build_open_alarms_table() -> GrafanaJson:
    columns = "label condition urgent criticality reason sensor acknowledged"
    return build_status_table(
        "Open alarms",
        "Each watch and alarm that has not cleared, worst first, even if its machine is silent. "
        "`judder event MACHINE ack` acknowledges one.",
        f"""SELECT {quote_columns(f"priority machine {columns}")}, "since" / 1000000 AS "since"
            FROM {_build_machine_source(f"{columns} since", _HAS_OPEN_ALARM)}""",
        "machine label condition urgent criticality since reason sensor acknowledged Time",
        "No open alarm",
        sort_descending_by=["priority", "since"],
    )


def _build_silent_sensors_table() -> GrafanaJson:
    return build_status_table(
        "Silent sensors",
        "Sensors that have sent nothing for three of their typical intervals, and so have no "
        "score. If every sensor is listed, check the Pipeline dashboard first.",
        f"""SELECT "machine", "sensor", "interval"
            FROM {_build_sensor_source("interval", IS_SILENT)}""",
        "machine sensor Time interval",
        "No silent sensor",
        sort_descending_by=["Time"],
    )


def _build_faulty_sensors_table() -> GrafanaJson:
    return build_status_table(
        "Faulty sensors",
        "Sensors whose latest window is flat, stuck or clipped. Check the cable and the mounting.",
        f"""SELECT "machine", "sensor", "reason" FROM {_build_sensor_source("reason", IS_REPORTING)}
            AND "state" = 'sensor_fault'""",
        "machine sensor reason",
        "No faulty sensor",
    )


def _build_wrong_clocks_table() -> GrafanaJson:
    return build_status_table(
        "Wrong clocks",
        "Sensors whose timestamps are consistently behind their arrival times, or ahead if the "
        "value is negative. Their graphs may lie outside the time range. Set the gateway's clock.",
        f"""SELECT "machine", "sensor", "clock_offset"
            FROM {_build_sensor_source("clock_offset clock_wrong", _HAS_WRONG_CLOCK)}""",
        "machine sensor clock_offset",
        "No wrong clock",
    )


def _build_worst_machines_timeline() -> GrafanaJson:
    where = f"{IS_LIVE} AND {match_variable('machine', 'worst')}"
    panel = build_condition_timeline(
        "Conditions over time",
        "The worst condition in each interval, for the twenty machines with the worst conditions "
        "in this time range. Grey means that no data arrived.",
        {"$tag_machine": build_condition_rank_query(where, "machine")},
    )
    panel["fieldConfig"]["defaults"]["links"] = [MACHINE_SERIES_LINK]
    return panel
