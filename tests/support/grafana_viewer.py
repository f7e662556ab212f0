"""Runs a dashboard's queries against a real InfluxDB, and expands them as Grafana does.

It implements only the features of Grafana's InfluxDB data source and variable formats that the
dashboards use, and fails on any other. The benchmarks use it too.
"""

import json
import re
import subprocess
import time
from urllib.parse import parse_qs, urlsplit

from judder.outputs.grafana import build_dashboards
from judder.records.times import MILLISECOND, SECOND, parse_duration

# The values from which Grafana selects `$__interval`.
INTERVAL_SECONDS = [
    *(1, 2, 5, 10, 15, 20, 30),
    *(60 * minutes for minutes in (1, 2, 5, 10, 15, 20, 30)),
    *(3600 * hours for hours in (1, 2, 3, 6, 12, 24)),
]


class UnescapedRegex(str):
    """A variable's custom value for All, which Grafana does not escape."""


def format_as_regex(value):
    """Format a variable's value or list of values as Grafana's `regex` format does."""
    if isinstance(value, UnescapedRegex):
        return value
    if isinstance(value, str):
        return re.sub(r"[\\^$*+?.()|[\]{}/]", r"\\\g<0>", value)
    alternatives = "|".join(map(format_as_regex, value))
    return alternatives if len(value) == 1 else f"({alternatives})"


def open_dashboard_url(db, url, **options):
    """Return a viewer for the dashboard and the variable values that `url` names."""
    parts = urlsplit(url)
    variables = {
        key.removeprefix("var-"): values[0]
        for key, values in parse_qs(parts.query).items()
        if key.startswith("var-")
    }
    return DashboardViewer(db, parts.path.split("/d/judder-")[1], **options, **variables)


def format_with_grafana(grafana_libraries, *panels):
    """Transform and format table results with Grafana's own code.

    Each of `panels` is (viewer, title). Return for each a list of {heading, texts, colors}.
    """
    tables = [
        {"panel": viewer.panels[title], "results": viewer.query_panel(title)}
        for viewer, title in panels
    ]
    output = subprocess.check_output(
        ["node", "format_tables.cjs"], input=json.dumps(tables), cwd=grafana_libraries, text=True
    )
    return json.loads(output)


class DashboardViewer:
    """An open dashboard, such as `DashboardViewer(db, "machine", machine="pump-7")`.

    The time range has the duration `span`, such as "2h", and ends at `now` in ns. Other keywords
    set variables. `options` lists each variable's available values, and `query_seconds` has the
    duration of each panel, variable and annotation that has been queried.
    """

    def __init__(self, db, name, now=None, span=None, **variables):
        self.db = db
        dashboards = {dashboard["uid"]: dashboard for dashboard in build_dashboards()}
        self.dashboard = dashboards[f"judder-{name}"]
        self.panels = {panel["title"].split(":")[0]: panel for panel in self.dashboard["panels"]}
        self.annotations = {item["name"]: item for item in self.dashboard["annotations"]["list"]}
        self.end_ms = (now or time.time_ns()) // MILLISECOND
        self.span = span or self.dashboard["time"]["from"].removeprefix("now-")
        self.variable_values, self.options, self.query_seconds = {}, {}, {}
        for variable in self.dashboard["templating"]["list"]:
            self._resolve_variable(variable, variables)

    def query_panel(self, title):
        """Return the result rows of each of a panel's queries."""
        panel = self.panels[title]
        return self._run_queries(title, [target["query"] for target in panel["targets"]], panel)

    def get_table_rows(self, title):
        """Return a table's rows as displayed: sorted, and without the hidden columns."""
        (rows,) = self.query_panel(title)
        rows = [{"Time": row.pop("time") // MILLISECOND, **row} for row in rows]
        for transformation in self.panels[title]["transformations"]:
            if transformation["id"] == "sortBy":
                (sort,) = transformation["options"]["sort"]
                rows.sort(key=lambda row, sort=sort: row[sort["field"]] or 0, reverse=sort["desc"])
            else:
                assert transformation["id"] == "organize"
                hidden = transformation["options"]["excludeByName"]
                rows = [{key: row[key] for key in row if key not in hidden} for row in rows]
        return rows

    def get_series(self, title):
        """Return the values of a graph or timeline, by the series name in its legend."""
        series = {}
        targets = self.panels[title]["targets"]
        for target, rows in zip(targets, self.query_panel(title), strict=True):
            tags = re.findall(r'"(\w+)"', target["query"].rpartition("GROUP BY")[2])
            for row in rows:
                for column in row.keys() - {"time", *tags}:
                    placeholders = {"$col": column} | {f"$tag_{tag}": row[tag] for tag in tags}
                    name = " ".join(
                        placeholders[token] if token.startswith("$") else token
                        for token in target["alias"].split()
                    )
                    series.setdefault(name, []).append(row[column])
        return series

    def get_stat_text(self, title):
        """Return the text that a stat panel displays, without its unit."""
        (rows,) = self.query_panel(title)
        if not rows:
            return self.panels[title]["fieldConfig"]["defaults"]["noValue"]
        ((value,),) = [[cell for key, cell in row.items() if key != "time"] for row in rows]
        return f"{value:.0f}"

    def get_annotations(self, name):
        """Return the (title, text) of each mark of the annotation `name`."""
        target = self.annotations[name]["target"]
        (rows,) = self._run_queries(f"annotation {name}", [target["query"]], {})
        return [(row["kind"], row[target["textColumn"]]) for row in rows]

    def load_dashboard(self):
        """Run every query. Return whether each panel has data, and each annotation's marks."""
        annotations = {name: self.get_annotations(name) for name in self.annotations}
        return {title: any(self.query_panel(title)) for title in self.panels} | annotations

    def _resolve_variable(self, variable, selected_values):
        name = variable["name"]
        (rows,) = self._run_queries(f"variable {name}", [variable["query"]], {})
        # Grafana takes the values from SHOW TAG VALUES, and every column but the time from SELECT.
        cells = [cell for row in rows for key, cell in row.items() if key not in ("time", "key")]
        self.options[name] = options = sorted({str(cell) for cell in cells if cell is not None})
        if name in selected_values:
            value = selected_values[name]
        elif variable.get("includeAll"):
            value = UnescapedRegex(variable["allValue"]) if "allValue" in variable else options
        else:
            value = options[0] if options else ""
        self.variable_values[name] = value

    def _expand_query(self, query, panel):
        span_ms = parse_duration(panel.get("timeFrom", self.span)) // MILLISECOND
        target_seconds = span_ms / 1000 / panel.get("maxDataPoints", 1000)
        nearest_seconds = min(INTERVAL_SECONDS, key=lambda seconds: abs(seconds - target_seconds))
        min_seconds = parse_duration(panel.get("interval", "1s")) // SECOND
        replacements = {
            "${__from}": str(self.end_ms - span_ms),
            "${__to}": str(self.end_ms),
            "$timeFilter": f"time >= {self.end_ms - span_ms}ms and time <= {self.end_ms}ms",
            "$__interval": f"{max(min_seconds, nearest_seconds)}s",
        }
        for name, value in self.variable_values.items():
            replacements[f"${{{name}:regex}}"] = format_as_regex(value)
        return re.sub(r"\$\w+|\$\{[^}]*\}", lambda match: replacements[match[0]], query)

    def _run_queries(self, label, queries, panel):
        expanded_queries = [self._expand_query(query, panel) for query in queries]
        start = time.perf_counter()
        results = [self.db.query(query) for query in expanded_queries]
        self.query_seconds[label] = time.perf_counter() - start
        return results
