"""Runs the pipeline in this process, without Kafka or InfluxDB."""

from collections.abc import Iterable, Iterator

from judder.analysis.progress import track_progress
from judder.pipeline.batches import extract_batches
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry, Record
from judder.records.results import Results


def score_records(
    records: Iterable[Record], catalog: Catalog, total: int | None = None
) -> Iterator[tuple[list[LogEntry], Results]]:
    """Score ``records``, and yield the entries and the results of each batch in order.

    Feature extraction is stateless and runs ahead on a thread pool. The stateful stages run in the
    calling thread. ``total`` is the expected record count, for the progress bar.
    """
    pipeline = Pipeline(catalog, diagnose_all=True)
    for entries, features in extract_batches(pipeline, track_progress(records, "Scoring", total)):
        yield entries, pipeline.process(entries, features)
