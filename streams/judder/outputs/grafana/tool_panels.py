"""The panels of a cutting machine: tool wear over time, and one line for each tool life."""

from judder.outputs.grafana.layout import GrafanaJson
from judder.outputs.grafana.panels import build_graph, sort_by_column
from judder.outputs.grafana.queries import match_variable
from judder.outputs.grafana.trend_panels import TrendQuery, build_cut_targets, build_trend_graph

_CUT_COLUMN = "cut"


def build_tool_panels() -> list[GrafanaJson]:
    """Build the two tool wear panels of the selected sensor."""
    wear_graph = build_trend_graph(
        "Tool wear: ${sensor}",
        "The increase of the cutting level over that of a new tool, for the worst cut in each "
        "interval. Blue lines mark tool changes.",
        {"wear": TrendQuery({"max": ("max", "wear")}, match_variable("sensor"))},
        "percent",
    )
    panels = [wear_graph, _build_tool_lives_graph()]
    for panel in panels:
        panel["fieldConfig"]["defaults"]["noValue"] = "No cuts in this range"
    return panels


def _build_tool_lives_graph() -> GrafanaJson:
    """Build a graph of wear against cut number, by pivoting the rows into one column per life."""
    panel = build_graph(
        "Tool lives: ${sensor}",
        "Wear against the number of cuts since the tool was changed, with one line for each tool. "
        "The line of an earlier tool ends at the cut after which it was changed.",
        {},
        "percent",
        styles={_CUT_COLUMN: {"unit": "none"}},
    )
    # The data source sets a display name that every pivoted column would inherit. A copy has none.
    copy_wear = {"mode": "binary", "binary": {"left": "wear", "operator": "*", "right": "1"}}
    pivot = {"rowField": "life_cut", "columnField": "life", "valueField": "wear * 1"}
    # The name of the pivot's first column depends on the version of the data source.
    rename_cut = {"renameByName": dict.fromkeys(("life_cut", "life_cut\\life"), _CUT_COLUMN)}
    convert_cut = {"conversions": [{"targetField": _CUT_COLUMN, "destinationType": "number"}]}
    panel |= {
        "type": "trend",
        "targets": build_cut_targets(match_variable("sensor")),
        "maxDataPoints": 5000,  # so that an interval rarely contains more than one cut
        "options": panel["options"] | {"xField": _CUT_COLUMN},
        "transformations": [
            {"id": "merge", "options": {}},
            {"id": "calculateField", "options": copy_wear},
            {"id": "groupingToMatrix", "options": pivot | {"emptyValue": "null"}},
            {"id": "organize", "options": rename_cut},
            {"id": "convertFieldType", "options": convert_cut},
            sort_by_column(_CUT_COLUMN),
        ],
    }
    panel["fieldConfig"]["defaults"]["custom"] |= {"spanNulls": True, "showPoints": "always"}
    return panel
