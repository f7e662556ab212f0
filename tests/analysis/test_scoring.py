"""`score_records` gives the same results as one call of the pipeline."""

from judder.analysis.scoring import score_records
from judder.pipeline.catalog import Catalog
from judder.pipeline.pipeline import Pipeline
from judder.records.chunk import LogEntry
from judder.simulation import MillingMachine


def test_threads_and_batches_do_not_change_the_results(monkeypatch):
    monkeypatch.setattr("judder.pipeline.batches._BATCH_RECORDS", 7)
    records = list(MillingMachine("mill").records(12))
    expected = Pipeline(Catalog()).process([LogEntry(record) for record in records])
    batches = list(score_records(records, Catalog()))
    assert len(batches) > 10
    assert [entry.record for entries, _ in batches for entry in entries] == records
    assert [row for _, results in batches for row in results.rows] == expected.rows
