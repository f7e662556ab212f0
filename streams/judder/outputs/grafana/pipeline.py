"""The Pipeline dashboard, which shows the workers' throughput, lag and rejected records."""

from judder.outputs.grafana.layout import (
    GrafanaJson,
    PanelRow,
    build_dashboard,
    build_multi_value_variable,
    build_server_clock_variable,
)
from judder.outputs.grafana.panels import GRAY, build_graph, build_stat, build_thresholds
from judder.outputs.grafana.queries import (
    IS_REPORTING,
    build_tag_values_query,
    build_time_series_query,
    join_conditions,
    match_variable,
    quote_columns,
)
from judder.outputs.grafana.tables import build_status_table

_PREFIX_FILTER = match_variable("prefix")


def build_pipeline_dashboard() -> GrafanaJson:
    throughput = _build_worker_graph(
        "Throughput",
        "The number of chunks that each worker scored per second.",
        'mean("chunks_per_second")',
        "cps",
    )
    lag = _build_worker_graph(
        "Lag",
        "Records in Kafka that each worker has not yet scored. If it keeps growing, add workers.",
        'max("lag")',
        "short",
    )
    delay = _build_worker_graph(
        "Delay", "Each worker's lag behind Kafka, as a duration.", 'max("lag_seconds")', "s"
    )
    rejected = _build_worker_graph(
        "Rejected records",
        "Records that each worker has rejected since it started. `judder rejected` lists the "
        "reasons.",
        'max("rejects")',
        "short",
    )
    lost = _build_worker_graph(
        "Records lost to retention",
        "Records that Kafka deleted before they were scored, since each worker started.",
        'max("lost")',
        "short",
    )
    rows = [
        PanelRow(3, [_build_worker_count_stat(), build_lag_stat(_PREFIX_FILTER)]),
        PanelRow(8, [throughput, lag, delay]),
        PanelRow(8, [rejected, lost]),
        PanelRow(8, [_build_workers_table()]),
    ]
    variables = [
        build_multi_value_variable("prefix", build_tag_values_query("worker", "prefix")),
        build_server_clock_variable(),
    ]
    description = "The throughput and lag of the workers."
    return build_dashboard("Pipeline", description, variables, rows, default_range="6h")


def build_lag_stat(where: str = "") -> GrafanaJson:
    """Build the panel with the largest lag, in seconds, of the workers that `where` selects."""
    return build_stat(
        "Results behind by",
        "The lag of the slowest worker. While a worker lags, its sensors may appear silent.",
        f'SELECT max("lag_seconds") FROM {_build_worker_report_source(where)}',
        "s",
        # An empty result is displayed in the base colour.
        build_thresholds("red", (0, GRAY), (60, "orange")),
        empty_text="no worker",
    )


def _build_worker_report_source(where: str, columns: str = "") -> str:
    """Build the clauses after FROM that give the latest report of each running worker."""
    where = join_conditions(where, "time > ${__to}ms - 1d AND time <= ${__to}ms")
    return f"""(SELECT last("lag_seconds") AS "lag_seconds", {quote_columns(f"due {columns}")}
        FROM "worker" WHERE {where} GROUP BY "worker") WHERE {IS_REPORTING}"""


def _build_worker_count_stat() -> GrafanaJson:
    return build_stat(
        "Workers",
        "Workers that have reported in the last minute.",
        f'SELECT count("lag_seconds") FROM {_build_worker_report_source(_PREFIX_FILTER)}',
        "locale",
        build_thresholds("red", (1, "green")),
    )


def _build_worker_graph(title: str, description: str, select: str, unit: str) -> GrafanaJson:
    query = build_time_series_query(select, "worker", _PREFIX_FILTER, "worker", fill="null")
    panel = build_graph(title, description, {"$tag_worker": query}, unit)
    panel["fieldConfig"]["defaults"]["min"] = 0
    # This is longer than the reporting interval, so a gap means that the worker was not running.
    return panel | {"interval": "30s"}


def _build_workers_table() -> GrafanaJson:
    # A report omits `lag` while it cannot be measured. All columns come from the latest report, so
    # an older value is never displayed in its place.
    columns = "chunks_per_second lag rejects lost"
    return build_status_table(
        "Workers now",
        "The latest report of each worker that has reported in the last minute.",
        f"""SELECT {quote_columns(f"worker lag_seconds {columns}")}
            FROM {_build_worker_report_source(_PREFIX_FILTER, columns)}""",
        "worker chunks_per_second lag lag_seconds rejects lost Time",
        "No worker is running",
        sort_descending_by=["lag_seconds"],
    )
