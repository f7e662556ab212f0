"""The journal in InfluxDB from which an interrupted backfill resumes."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

from judder.errors import JudderError
from judder.records.backfill_journal import (
    BackfillPlan,
    FinishedPartition,
    JournalEntry,
    MachineOutcome,
    RunInputs,
    decode_journal_entry,
    decode_run_inputs,
    encode_journal_entry,
    encode_run_inputs,
)
from judder.records.promotion import RunMachines, decode_run_machines, encode_run_machines
from judder.storage.influx.client import InfluxDatabase
from judder.storage.influx.line_protocol import encode_backfill_note, encode_point
from judder.storage.influx.results import query_backfill_notes

_PLAN_SECTION = "plan"
_INPUTS_SECTION = "inputs"
_PIECE_LENGTH = 60_000  # characters; InfluxDB limits a string field to 64 KB
_PIECES_PER_REQUEST = 100
_PIECES_QUERY = """
SELECT "data", "pieces" FROM "backfill"
WHERE "prefix" = $prefix AND "run" = $run AND "part" = $part AND time >= $start
"""


class JournalContents(NamedTuple):
    """What a journal has recorded so far."""

    plan: BackfillPlan | None  # None if the run has never started
    finished_partitions: dict[int, FinishedPartition]
    outcomes: list[MachineOutcome]  # of the machines in the finished partitions


class BackfillJournal:
    """A run's plan and progress. It has the run's tag, so dropping the run's rows drops it too.

    The journal has one section for the plan, and one for each finished partition. The entries of a
    section have consecutive timestamps, which determine the order in which they are read. The
    inputs and the machines' states are binary attachments, which ``read`` does not load.
    """

    def __init__(self, influx: InfluxDatabase, prefix: str, run: str) -> None:
        self._influx = influx
        self._prefix = prefix
        self._run = run

    def read(self) -> JournalContents:
        plan, finished_partitions, outcomes = None, {}, []
        for texts in query_backfill_notes(self._influx, self._prefix, self._run).values():
            header, *entries = (decode_journal_entry(text.encode()) for text in texts)
            if isinstance(header, BackfillPlan):
                plan = header
            elif isinstance(header, FinishedPartition):
                finished_partitions[header.partition] = header
                outcomes += [
                    entry
                    for entry in entries[: header.machines]
                    if isinstance(entry, MachineOutcome)
                ]
        return JournalContents(plan, finished_partitions, outcomes)

    def read_inputs(self, plan: BackfillPlan) -> RunInputs | None:
        """Return None for a run that Judder 0.2.0 began."""
        data = self._read_attachment(plan, _INPUTS_SECTION)
        return None if data is None else decode_run_inputs(data)

    def read_machines(self, plan: BackfillPlan, partition: int) -> RunMachines | None:
        """Return the machines of a finished partition, or None if Judder 0.2.0 finished it."""
        data = self._read_attachment(plan, str(partition))
        return None if data is None else decode_run_machines(data)

    def write_plan(self, plan: BackfillPlan, inputs: RunInputs) -> None:
        self._write_attachment(_INPUTS_SECTION, plan.started, encode_run_inputs(inputs))
        self._write_entries(_PLAN_SECTION, plan.started, [plan])

    def write_finished_partition(
        self,
        plan: BackfillPlan,
        finished: FinishedPartition,
        outcomes: Sequence[MachineOutcome],
        machines: RunMachines,
    ) -> None:
        """Record a finished partition, with the outcomes of its machines.

        ``finished`` is written last, so a crash in between leaves the partition unfinished. It gets
        the section's earliest timestamp, so ``read`` finds it as the header.
        """
        section = str(finished.partition)
        self._write_attachment(section, plan.started, encode_run_machines(machines))
        self._write_entries(section, plan.started + 1, outcomes)
        self._write_entries(section, plan.started, [finished])

    def _write_entries(
        self, section: str, first_timestamp: int, entries: Sequence[JournalEntry]
    ) -> None:
        lines = [
            encode_backfill_note(
                timestamp, self._prefix, self._run, section, encode_journal_entry(entry).decode()
            )
            for timestamp, entry in enumerate(entries, first_timestamp)
        ]
        self._write_lines(lines)

    def _write_attachment(self, section: str, first_timestamp: int, data: bytes) -> None:
        """Store ``data`` in pieces. Each has their count, as it may overwrite a longer sequence."""
        text = b64encode(data).decode()
        starts = range(0, len(text), _PIECE_LENGTH)
        tags = {"part": section, "prefix": self._prefix, "run": self._run}
        lines = (
            encode_point(
                "backfill",
                tags,
                {"data": text[start : start + _PIECE_LENGTH], "pieces": len(starts)},
                timestamp,
            )
            for timestamp, start in enumerate(starts, first_timestamp)
        )
        for batch in batched(lines, _PIECES_PER_REQUEST, strict=False):
            self._write_lines(batch)

    def _read_attachment(self, plan: BackfillPlan, section: str) -> bytes | None:
        params = {"prefix": self._prefix, "run": self._run, "part": section, "start": plan.started}
        rows = self._influx.query(_PIECES_QUERY, params)
        pieces = [row["data"] for row in rows[: rows[0]["pieces"]]] if rows else []
        return b64decode("".join(pieces)) or None

    def _write_lines(self, lines: Sequence[bytes]) -> None:
        if line_errors := self._influx.write(lines):
            _, cause = line_errors[0]
            raise JudderError(f"InfluxDB rejected the journal of the run {self._run!r}: {cause}")
