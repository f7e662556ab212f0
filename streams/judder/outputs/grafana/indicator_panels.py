"""The Machine dashboard's graphs of the indicators of components and bands.

Their columns are named after the plant file's parts, so each graph selects them by suffix.
"""

from judder.outputs.grafana.layout import GrafanaJson, PanelRow
from judder.outputs.grafana.trend_panels import TrendQuery, build_trend_graph

# A pattern also matches the columns of other machines, which come back empty.
_HIDE_EMPTY_SERIES = {
    "matcher": {"id": "byValue", "options": {"reducer": "allIsNull", "op": "gte", "value": 0}},
    "properties": [
        {"id": "custom.hideFrom", "value": dict.fromkeys(("legend", "tooltip", "viz"), True)}
    ],
}
_REMOVE_AFFIXES = {
    "id": "renameByRegex",
    "options": {"regex": "^mean_(.*?)(_mean)?$", "renamePattern": "$1"},
}


def build_indicator_rows(where: str) -> list[PanelRow]:
    """Build the graphs for the rows of the sensor that `where` selects."""
    graphs = [
        _build_indicator_graph(
            "Bearing defects",
            "The envelope at each bearing's outer race (bpfo), inner race (bpfi), roller (bsf) and "
            "cage (ftf) frequency.",
            _match_suffixes("bpfo|bpfi|bsf|ftf"),
            "suffix: g",
            where,
        ),
        _build_indicator_graph(
            "Gear meshes",
            "The acceleration at each gear mesh, at its harmonics, and at each gear's sidebands.",
            _match_suffixes("mesh|mesh_harmonics|sidebands"),
            "suffix: g",
            where,
        ),
        _build_indicator_graph(
            "Shafts, vanes, belts and motor",
            "The velocity at the other shafts' orders, and at the lines of vanes, belts, oil whirl "
            "and the motor.",
            _match_suffixes("[123]x|vane_pass|belt_pass|whirl|twice_line|pole_pass"),
            "suffix: mm/s",
            where,
        ),
        _build_indicator_graph(
            "Noise floors and your bands",
            "The spectrum without its tones in g, and each band of the plant file in its own unit.",
            "^(floor_(low|mid|high)|band_([^1-8].*|..+))$",  # `band_1` to `band_8` are standard
            "none",
            where,
        ),
    ]
    return [PanelRow(8, graphs[:2]), PanelRow(8, graphs[2:])]


def _match_suffixes(alternatives: str) -> str:
    """Build the pattern of these suffixes. A repeated name has a number after its suffix."""
    return f"(^|_)({alternatives})(_[0-9]+)?$"


def _build_indicator_graph(
    title: str, description: str, pattern: str, unit: str, where: str
) -> GrafanaJson:
    query = TrendQuery({"mean": ("mean", f"/{pattern}/")}, where)
    panel = build_trend_graph(f"{title}: ${{sensor}}", description, {"$col": query}, unit)
    panel["fieldConfig"]["defaults"]["noValue"] = "The plant file describes no such part"
    panel["fieldConfig"]["overrides"].append(_HIDE_EMPTY_SERIES)
    return panel | {"transformations": [_REMOVE_AFFIXES]}
