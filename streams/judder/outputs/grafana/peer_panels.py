"""The Machine dashboard's table of peers: the machines of the same type, at like speed."""

from judder.outputs.grafana.layout import GrafanaJson, build_hidden_variable
from judder.outputs.grafana.queries import (
    IS_BEFORE_RANGE_END,
    IS_REPORTING,
    build_sensor_status_source,
    join_conditions,
    match_variable,
    quote_columns,
)
from judder.outputs.grafana.tables import build_status_table
from judder.records.typical_levels import MAX_SPEED_RATIO

_LEVEL_COLUMNS = "typical_velocity typical_acceleration typical_displacement"
_IS_RECENT = "time > ${__to}ms - 35d"  # it limits the cost, and includes monthly sensors
_RPM = "0${peer_rpm:regex}"  # the leading 0 is the value if the variable is empty
_IS_AT_LIKE_SPEED = f"""({_RPM} = 0 OR ("typical_rpm" <= {_RPM} * {MAX_SPEED_RATIO}
    AND "typical_rpm" >= {_RPM} / {MAX_SPEED_RATIO}))"""


def build_peer_variables() -> list[GrafanaJson]:
    """Build the hidden variables with the selected machine's type and its speed in whole rpm."""
    source = f'"sensor_status" WHERE {match_variable("machine")} AND {IS_BEFORE_RANGE_END}'
    return [
        build_hidden_variable("peer_type", f'SELECT last("type") FROM {source}'),
        build_hidden_variable("peer_rpm", f'SELECT round(last("typical_rpm")) FROM {source}'),
    ]


def build_peers_table() -> GrafanaJson:
    where = join_conditions(
        _IS_RECENT,
        match_variable("type", "peer_type"),
        "\"type\" != ''",
        '"state" =~ /^(running|learning)$/',
        IS_REPORTING,
        _IS_AT_LIKE_SPEED,
    )
    columns = f"typical_rpm {_LEVEL_COLUMNS} condition"
    return build_status_table(
        "Peers: ${peer_type}",
        "This machine and the others of its type that now run at a like speed, the highest first. "
        "Each level is the average over the last day of running. The console says which machines "
        "are far above their peers.",
        f"""SELECT {quote_columns(f"machine sensor {columns}")}
            FROM {build_sensor_status_source(f"type {columns}", where)}""",
        f"machine sensor {columns}",
        "No machine of this type is running",
        sort_descending_by=_LEVEL_COLUMNS.split(),
    )
