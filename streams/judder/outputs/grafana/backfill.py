"""The Backfill dashboard, which compares a backfill run with the live results."""

from judder.outputs.grafana.layout import GrafanaJson, PanelRow, build_dashboard, build_variable
from judder.outputs.grafana.panels import build_condition_timeline
from judder.outputs.grafana.queries import (
    IS_ALARM_CHANGE,
    IS_LIVE,
    build_condition_rank_query,
    build_tag_values_query,
    match_variable,
)
from judder.outputs.grafana.score_panels import (
    build_confidence_graph,
    build_distance_graph,
    build_severity_graph,
)
from judder.outputs.grafana.tables import build_alarm_log_table
from judder.outputs.grafana.trend_panels import build_rollup_variables
from judder.storage.influx.line_protocol import LIVE_RUN

_RUN_FILTER = f"({IS_LIVE} OR {match_variable('run')})"
_MACHINE_FILTER = f"{_RUN_FILTER} AND {match_variable('machine')}"
_BACKFILL_FILTER = f"{match_variable('run')} AND {match_variable('machine')}"


def build_backfill_dashboard() -> GrafanaJson:
    variables = [
        build_variable("run", build_tag_values_query("machine", "run", f"\"run\" != '{LIVE_RUN}'")),
        build_variable(
            "machine", build_tag_values_query("machine", "machine", match_variable("run"))
        ),
        *build_rollup_variables(),
    ]
    conditions = build_condition_timeline(
        "Condition",
        "The machine's worst condition in each interval, live and in the backfill run. Grey means "
        "that there are no rows.",
        {"$tag_run": build_condition_rank_query(_MACHINE_FILTER, "run")},
    )
    alarm_changes = build_alarm_log_table(
        "Alarm changes of this machine",
        "When each alarm was raised, changed and cleared, live and in the backfill run.",
        f"{_MACHINE_FILTER} AND {IS_ALARM_CHANGE}",
        "run kind sensor text",
    )
    raised_alarms = build_alarm_log_table(
        "Alarms raised on all machines",
        "The latest 500 alarms, live and in the backfill run. `judder backfill` prints which of "
        "them the run raised earlier or later.",
        f"{_RUN_FILTER} AND \"kind\" = 'raised'",
        "machine run sensor text",
    )
    severity = build_severity_graph(_BACKFILL_FILTER)
    distance = build_distance_graph(_BACKFILL_FILTER)
    confidence = build_confidence_graph(_BACKFILL_FILTER)
    rows = [
        PanelRow(5, [conditions]),
        PanelRow(8, [severity, alarm_changes]),
        PanelRow(8, [distance, confidence]),
        PanelRow(10, [raised_alarms]),
    ]
    return build_dashboard(
        "Backfill", "A backfill's results beside the live ones.", variables, rows
    )
