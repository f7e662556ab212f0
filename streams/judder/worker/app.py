"""The worker's consume loop, and its handling of rebalances and shutdown."""

import asyncio
import logging
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from judder.errors import JudderError
from judder.storage.kafka.faust_adapter import (
    SESSION_TIMEOUT_SECONDS,
    ConsumerGroupMember,
    translate_consumer_error,
)
from judder.storage.kafka.topics import build_partition_count_error
from judder.worker.assignment import PartitionAssignment
from judder.worker.connections import WorkerConnections
from judder.worker.metrics import WorkerMetrics

# How long a rebalance or a shutdown waits for the current batch and the final checkpoint.
FINAL_CHECKPOINT_TIMEOUT_SECONDS = 2 * SESSION_TIMEOUT_SECONDS
LEAVE_TIMEOUT_SECONDS = 5
log = logging.getLogger("judder")


class Worker:
    """A member of the workers' consumer group. It must be created in a running event loop.

    All blocking work runs on one scoring thread. The event loop therefore stays responsive to
    rebalances, and a final checkpoint always runs after the batch that is in progress.
    """

    def __init__(self, connections: WorkerConnections, metrics: WorkerMetrics) -> None:
        self._connections = connections
        self._metrics = metrics
        self._scoring_thread = ThreadPoolExecutor(1, "scorer")
        self._assignment = PartitionAssignment(connections, metrics.counters)
        self._assignment_rebalance_count = 0  # the rebalance that `_assignment` belongs to
        self._is_stopping = False
        self._release_lock = asyncio.Lock()  # a shutdown can begin during a rebalance
        self._shutdown: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._member = ConsumerGroupMember(
            connections.settings,
            metrics.worker_name,
            self._run_agent,
            self._on_partitions_revoked,
            self._on_partitions_assigned,
        )

    async def run(self) -> None:
        """Consume until SIGTERM or SIGINT, then checkpoint, commit and leave the group.

        If this raises, the caller must exit the process immediately: the state in memory may be
        ahead of the written results.
        """
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, self._request_shutdown)
        faust_task = asyncio.create_task(self._run_faust())
        await self._shutdown
        log.info("Stopping.")
        self._is_stopping = True
        is_committed = await self._release_assignment()
        leave_task = asyncio.create_task(self._member.leave())
        await asyncio.wait([leave_task], timeout=LEAVE_TIMEOUT_SECONDS)
        faust_task.cancel()
        if not is_committed:
            raise JudderError(
                "the worker stopped before its last results and state were stored",
                "Nothing is lost: the next worker scores those records again.",
            )

    async def _consume_batch(self) -> None:
        """Run one iteration of the consume loop.

        1. Fetch records. The fetch may be empty.
        2. Discard them if the worker is stopping or a rebalance has begun since the fetch. They
           are uncommitted, so their partition's next owner fetches them again.
        3. Score them, write their results, and take any checkpoint that is due.
        4. Seek past records that an earlier worker has already checkpointed.
        5. Commit the checkpoint's offsets, unless the partitions were revoked in the meantime.
        """
        fetch = await self._member.fetch()

        if self._is_stopping:
            await _wait_forever()
        if fetch.rebalance_count != self._assignment_rebalance_count:
            return

        assignment = self._assignment
        self._metrics.record_fetch(fetch.positions, fetch.is_full)
        offsets = await self._run_on_scoring_thread(lambda: assignment.process_batch(fetch.records))

        if seek_offsets := assignment.pop_seek_offsets():
            await self._member.seek(seek_offsets, fetch.rebalance_count)

        if offsets and assignment is self._assignment:
            await self._member.commit(offsets)

    async def _release_assignment(self) -> bool:
        """End the current assignment, and return whether all of its work was committed.

        1. Replace it with an empty one, which loads all state from Kafka again, because another
           worker may advance that state.
        2. Make it stop retrying, so that an outage cannot block the rebalance.
        3. Take its final checkpoint.
        4. Commit the checkpoint's offsets.
        """
        released = self._assignment
        self._assignment = PartitionAssignment(self._connections, self._metrics.counters)
        self._assignment_rebalance_count = self._member.rebalance_count

        released.stop_retrying()

        async with self._release_lock:
            try:
                offsets = await asyncio.wait_for(
                    self._run_on_scoring_thread(released.finish), FINAL_CHECKPOINT_TIMEOUT_SECONDS
                )
            except TimeoutError:
                return False
            if offsets is None:
                return False

            return not offsets or await self._member.commit(offsets)

    async def _run_faust(self) -> None:
        try:
            crash_reason = await self._member.serve()
            self._request_shutdown(crash_reason or JudderError("Faust stopped unexpectedly"))
        except Exception as error:
            self._request_shutdown(error)

    async def _run_agent(self) -> None:
        """Consume batches as Faust's agent. This never returns or raises.

        Faust would restart an agent that raised, and the new one would skip the failed batch.
        """
        try:
            while True:
                await self._consume_batch()
        except Exception as error:
            self._request_shutdown(error)
            await _wait_forever()

    async def _on_partitions_revoked(self) -> None:
        self._metrics.set_assignment(None, self._assignment.partitions)
        try:
            await self._release_assignment()
        except Exception as error:
            self._request_shutdown(error)

    def _on_partitions_assigned(self, partitions: list[int]) -> None:
        self._metrics.set_assignment(partitions, self._assignment.partitions)
        topic = self._connections.chunk_topic
        # Adding partitions to the topic causes a rebalance, in which some worker gets the highest.
        if partitions and partitions[-1] >= topic.partition_count:
            self._request_shutdown(build_partition_count_error(topic.name, topic.partition_count))
        log.info("Scoring %d of %d partitions.", len(partitions), topic.partition_count)

    async def _run_on_scoring_thread[Result](self, function: Callable[[], Result]) -> Result:
        return await asyncio.get_running_loop().run_in_executor(self._scoring_thread, function)

    def _request_shutdown(self, error: BaseException | None = None) -> None:
        """Make ``run`` shut down gracefully, or raise ``error``. Only the first call has effect."""
        if self._shutdown.done():
            return
        if error:
            self._shutdown.set_exception(
                translate_consumer_error(self._connections.settings, error)
            )
        else:
            self._shutdown.set_result(None)


async def _wait_forever() -> None:
    await asyncio.Future()
