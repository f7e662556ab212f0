"""``judder setup``: creating the topics, the database and the dashboards."""

import re
import time
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

import typer

from judder.errors import InputError
from judder.text import format_count

if TYPE_CHECKING:
    from judder.storage.kafka.topics import TopicInfo

app = typer.Typer()


@app.command()
def setup(
    partitions: Annotated[
        int | None,
        typer.Option(
            min=1,
            max=1024,
            help="Number of partitions, which limits the number of workers. Default: 32. "
            "It cannot be changed later.",
        ),
    ] = None,
    retention: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long chunks are kept. Default: 7d.")
    ] = None,
    retention_size: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help="Size limit of all chunks, before replication. Default: 100GB."
        ),
    ] = None,
    row_retention: Annotated[
        str | None,
        typer.Option(
            metavar="DURATION",
            help="How long rows are kept in InfluxDB, or `forever`. Rollups, alarms, events and "
            "the rows around alarms outlast it. Default: unchanged, and at first forever.",
        ),
    ] = None,
    grafana: Annotated[
        str | None, typer.Option(metavar="URL", help="Also push the dashboards to this Grafana.")
    ] = None,
    from_prefix: Annotated[
        str | None,
        typer.Option(
            metavar="PREFIX",
            help="Copy the state, models and alarms of this prefix, to migrate to more partitions.",
        ),
    ] = None,
) -> None:
    """Create the topics and the database. It is safe to run again.

    Example: judder setup --retention 14d --retention-size 2TB
    """
    from judder.backup.prefix_migration import PrefixMigration
    from judder.records.times import format_duration, parse_duration
    from judder.settings import Settings
    from judder.storage.influx.client import InfluxDatabase
    from judder.storage.influx.rollups.retention import (
        parse_row_retention,
        query_row_retention,
        store_row_retention,
    )
    from judder.storage.influx.statuses import create_initial_statuses
    from judder.storage.kafka.topics import set_up_topics

    settings = Settings.from_environment()
    max_age = parse_duration(retention) if retention else None
    max_bytes = _parse_size(retention_size) if retention_size else None
    max_row_age = parse_row_retention(row_retention) if row_retention is not None else None
    migration = PrefixMigration(settings, from_prefix, partitions) if from_prefix else None
    if migration:
        max_age, max_bytes = max_age or migration.retention, max_bytes or migration.retention_bytes
    topics = set_up_topics(settings, partitions, max_age, max_bytes)
    print(f"Kafka at {settings.kafka}")
    _print_topics(topics.values())
    if migration:
        machines = format_count(migration.copy(), "machine")
        print(f"Copied the registry and alarms of {from_prefix}, and the state of {machines}")
        if count := migration.unscored_count:
            print(f"{count:,} records were never scored: see `judder backfill --topic`")
    db = InfluxDatabase(settings)
    db.create_database()
    create_initial_statuses(db, time.time_ns())
    if row_retention is not None:
        store_row_retention(db, max_row_age)
    print(f"InfluxDB has the database {settings.influx_db}")
    if max_row_age := query_row_retention(db):
        print(f"  rows are kept for {format_duration(max_row_age)}; rollups and alarms for ever")
    if grafana:
        from judder.outputs.grafana import push_dashboards

        urls = push_dashboards(grafana, settings)
        print("Grafana has the data source and the dashboards", *urls, sep="\n  ")
    print("Next: judder worker")


def _parse_size(text: str) -> int:
    """Convert a size in MB, GB or TB to bytes."""
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)\s*([MGT])B", text.strip().upper())
    if not match or not float(match[1]):
        raise InputError(
            f"--retention-size must be a positive size in MB, GB or TB, got {text!r}",
            "Write it as 500MB, 100GB or 2TB.",
        )
    return max(1, round(float(match[1]) * 10 ** {"M": 6, "G": 9, "T": 12}[match[2]]))


def _print_topics(topics: Collection[TopicInfo]) -> None:
    name_width = max(len(topic.name) for topic in topics)
    for topic in topics:
        partitions = format_count(topic.partition_count, "partition")
        layout = f"{partitions}, {format_count(topic.replica_count, 'replica')}"
        print(f"  {topic.name:{name_width}}  {layout:25}  {_format_retention(topic)}")


def _format_retention(topic: TopicInfo) -> str:
    from judder.records.times import format_duration

    if topic.config["cleanup.policy"] == "compact":
        return "compacted, kept for ever"
    age_limit = f"kept for {format_duration(topic.retention) if topic.retention >= 0 else 'ever'}"
    if topic.partition_retention_bytes < 0:
        return age_limit
    return f"{age_limit}, or up to {topic.retention_bytes / 1e9:,.6g} GB"
