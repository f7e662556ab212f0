"""Distributes a backfill's partitions over child processes, which exit with their parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, MutableSequence
from concurrent.futures import FIRST_EXCEPTION, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from functools import cache, partial
from multiprocessing.connection import Connection

from judder.backfill.replayer import BackfillJob, PartitionReplayer
from judder.errors import JudderError

type ProgressCallback = Callable[[int, int], None]  # receives the done and total record counts

_PROGRESS_INTERVAL_SECONDS = 0.2

# Both are set once in each child process.
_child_job: BackfillJob
_child_done_counts: MutableSequence[int]  # in shared memory; the records done, by partition


def replay_partitions(
    job: BackfillJob,
    partitions: list[int],
    process_count: int | None,
    on_progress: ProgressCallback,
) -> None:
    """Replay ``partitions`` in up to ``process_count`` processes, by default one per core."""
    if not partitions:
        return
    record_counts = {partition: end - start for partition, (start, end) in job.plan.spans.items()}
    # Start with the largest, so that no process is still busy with it when the others are done.
    partitions = sorted(partitions, key=record_counts.__getitem__, reverse=True)
    total_count = sum(record_counts[partition] for partition in partitions)

    def report_progress(done_count: int) -> None:
        on_progress(done_count, total_count)

    report_progress(0)
    process_count = min(process_count or os.cpu_count() or 1, len(partitions))
    if process_count > 1:
        _replay_in_pool(job, partitions, process_count, report_progress)
    else:
        _replay_sequentially(job, partitions, report_progress)


def _replay_sequentially(
    job: BackfillJob, partitions: list[int], on_progress: Callable[[int], None]
) -> None:
    done_counts = dict.fromkeys(partitions, 0)

    def update_progress(partition: int, done_count: int) -> None:
        done_counts[partition] = done_count
        on_progress(sum(done_counts.values()))

    with closing(PartitionReplayer(job)) as replayer:
        for partition in partitions:
            replayer.replay(partition, partial(update_progress, partition))


def _replay_in_pool(
    job: BackfillJob, partitions: list[int], process_count: int, on_progress: Callable[[int], None]
) -> None:
    context = multiprocessing.get_context("spawn")  # forking is unsafe: Kafka clients have threads
    done_counts = context.RawArray("q", max(partitions) + 1)
    read_end, write_end = context.Pipe(duplex=False)
    with ProcessPoolExecutor(
        process_count, context, _initialize_child, (job, done_counts, read_end)
    ) as pool:
        try:
            pending = {pool.submit(_replay_in_child, partition) for partition in partitions}
            while pending:
                completed, pending = wait(pending, _PROGRESS_INTERVAL_SECONDS, FIRST_EXCEPTION)
                for future in completed:
                    future.result()
                on_progress(sum(done_counts))
        except BrokenProcessPool:
            raise JudderError(
                "a backfill process was killed, possibly because the host ran out of memory",
                f"Run the same command with --processes below {process_count}: it resumes with "
                "the unfinished partitions.",
            ) from None
        finally:
            write_end.close()  # makes the children exit


def _initialize_child(
    job: BackfillJob, done_counts: MutableSequence[int], parent_pipe: Connection
) -> None:
    global _child_job, _child_done_counts
    _child_job, _child_done_counts = job, done_counts
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, args=(parent_pipe,), daemon=True).start()


def _exit_with_parent(parent_pipe: Connection) -> None:
    """Exit when the parent's end of the pipe closes, which happens even on SIGKILL."""
    with suppress(EOFError, OSError):
        parent_pipe.recv()
    os._exit(0)


@cache
def _get_child_replayer() -> PartitionReplayer:
    return PartitionReplayer(_child_job)


def _replay_in_child(partition: int) -> None:
    _get_child_replayer().replay(partition, partial(_child_done_counts.__setitem__, partition))
