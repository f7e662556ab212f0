"""A Faust app that delivers complete fetches, and commits offsets only on request.

Faust's own stream acknowledges a message whose handler raised, which would lose that message, and
bounds its buffer by message count regardless of size. It also creates tasks, an event and an
acknowledgement for every message, which costs more than scoring it. This module therefore keeps
Faust's group membership and replaces its stream.

No other module imports Faust, so every use of its private names is here.
tests/storage/kafka/test_private_names.py fails when a release changes one of them.
"""

import asyncio
import logging
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple, cast

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from judder.settings import Settings
from judder.storage.kafka.aiokafka_adapter import create_async_consumer
from judder.storage.kafka.connection import build_unavailable_error
from judder.storage.kafka.types import ConsumedRecord

BATCH_BYTES = 8 << 20
BATCH_RECORDS = 4096
SESSION_TIMEOUT_SECONDS = 10
_COMMIT_TIMEOUT_SECONDS = 5
_POSITION_INTERVAL_SECONDS = 1
# A consumer that has caught up pauses, so that many records share the fixed costs of a batch.
# `fetch_min_bytes` would instead make the broker check the waiting fetch at each append, and would
# delay each fetch from the backlog of a single partition.
_PAUSE_SECONDS = 0.35
_LINGER_SECONDS = 0.05  # after the pause, so that the responses of all brokers form one batch
log = logging.getLogger("judder")


class FetchResult(NamedTuple):
    """One batch of records, all from the same partition assignment."""

    rebalance_count: int  # the number of rebalances that had begun when it was fetched
    records: dict[int, list[ConsumedRecord]]  # by partition
    is_full: bool  # it reached a size limit, so more records may be waiting
    # The consumer's positions after the previous fetch, which are past any transaction markers.
    # They are reported about once a second, and are otherwise empty.
    positions: dict[int, int]


class ConsumerGroupMember:
    """A member of the workers' consumer group. Create it inside a running event loop.

    ``agent`` runs for the lifetime of the app, and pulls records with ``fetch``. ``on_revoked``
    must hand over all partitions before it returns. ``on_assigned`` gets the new partition numbers.
    """

    def __init__(
        self,
        settings: Settings,
        client_id: str,
        agent: Callable[[], Awaitable[None]],
        on_revoked: Callable[[], Awaitable[None]],
        on_assigned: Callable[[list[int]], None],
    ) -> None:
        self._topic = settings.get_topic_name("chunks")
        self._app = app = _DisklessApp(
            settings.prefix,
            broker_client_id=client_id,
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            loop=asyncio.get_running_loop(),
        )
        app.transport = _PullTransport(app, settings)
        self._thread = cast(_PullThread, cast(_PullConsumer, app.consumer)._thread)

        async def run_agent(_stream: object) -> None:
            await agent()

        async def handle_revoked(*_: object, **__: object) -> None:
            await on_revoked()

        async def handle_assigned(_sender: object, assigned: set[TP], **_: object) -> None:
            on_assigned(sorted(key.partition for key in assigned))

        app.agent(app.topic(self._topic), name="score")(run_agent)
        app.on_partitions_revoked.connect(handle_revoked)
        # Faust declares a handler type that none of its signals' real arguments match.
        app.on_partitions_assigned.connect(handle_assigned)  # type: ignore[arg-type]

    @property
    def rebalance_count(self) -> int:
        """The number of rebalances that have begun."""
        return self._thread.rebalance_count

    async def serve(self) -> BaseException | None:
        """Run Faust until it stops, and return the exception that stopped it, if any."""
        await self._app.start()
        await self._app.wait_until_stopped()
        return self._app.crash_reason

    async def fetch(self) -> FetchResult:
        """Return the next records, or none after half a second. A backlog is prefetched."""
        return await self._call_in_thread(self._thread.fetch_batch)

    async def commit(self, offsets: Mapping[int, int]) -> bool:
        """Commit ``offsets``, given by partition, and return whether that succeeded."""
        return await self._call_in_thread(self._thread.commit_offsets, self._add_topic(offsets))

    async def seek(self, offsets: Mapping[int, int], rebalance_count: int) -> None:
        """Continue from ``offsets``, unless a rebalance has begun since ``rebalance_count``."""
        keyed_offsets = self._add_topic(offsets)
        await self._call_in_thread(self._thread.seek_offsets, keyed_offsets, rebalance_count)

    async def leave(self) -> None:
        """Leave the group now, so that the other members need not wait for a session timeout."""
        await self._call_in_thread(self._thread._ensure_consumer().stop)

    async def _call_in_thread[Result](
        self, method: Callable[..., Awaitable[Result]], *arguments: object
    ) -> Result:
        result: Result = await self._thread.call_thread(method, *arguments)
        return result

    def _add_topic(self, offsets: Mapping[int, int]) -> dict[TopicPartition, int]:
        return {TopicPartition(self._topic, number): offset for number, offset in offsets.items()}


def create_event_loop() -> asyncio.AbstractEventLoop:
    """Create a uvloop event loop, or a standard one on Windows, which uvloop does not support."""
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def translate_consumer_error(settings: Settings, error: BaseException) -> BaseException:
    """Convert an aiokafka error to ``KafkaUnavailableError``, and return any other unchanged."""
    if isinstance(error, KafkaError):
        return build_unavailable_error(settings, f"{type(error).__name__}: {error}")
    return error


class _BootWithoutProducer(BootStrategy):
    enable_kafka_producer = False


class _DisklessApp(faust.App):
    BootStrategy = _BootWithoutProducer
    logger = logging.getLogger("faust")

    def _create_directories(self) -> None:
        """Create nothing, because a worker keeps no state on disk."""


class _PullThread(driver.AIOKafkaConsumerThread):
    """The consumer's thread. It has its own event loop, so the agent cannot delay heartbeats."""

    logger = logging.getLogger("faust")
    rebalance_count = 0
    _positions_due_at = _resume_at = 0.0

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        # Faust has no settings for the size of a fetch, or for how long the broker may delay it.
        return create_async_consumer(
            transport.settings,
            client_id=self.app.conf.broker_client_id,
            group_id=self.app.conf.id,
            partition_assignment_strategy=[RoundRobinPartitionAssignor],
            auto_offset_reset="earliest",
            fetch_max_bytes=BATCH_BYTES,
            fetch_max_wait_ms=200,  # a fetch that waits on idle partitions delays all others
            session_timeout_ms=SESSION_TIMEOUT_SECONDS * 1000,
            heartbeat_interval_ms=1000,
            rebalance_timeout_ms=3 * SESSION_TIMEOUT_SECONDS * 1000,
            # A worker that waits for the database stays in the group. /health reports the stall.
            max_poll_interval_ms=2**31 - 1,
            # A join request lasts until the session of any dead member has timed out.
            request_timeout_ms=(SESSION_TIMEOUT_SECONDS + 5) * 1000,
        )

    async def on_partitions_revoked(self, revoked: Any) -> None:
        self.rebalance_count += 1
        await super().on_partitions_revoked(revoked)

    async def fetch_batch(self) -> FetchResult:
        """Collect one batch. Only the first ``getmany`` can suspend, so no rebalance splits it."""
        consumer = self._ensure_consumer()
        if consumer.paused():
            await asyncio.sleep(self._resume_at - time.monotonic())
            consumer.resume(*consumer.paused())
            await asyncio.sleep(_LINGER_SECONDS)
        batch: dict[int, list[ConsumedRecord]] = defaultdict(list)
        batch_bytes = record_count = 0
        has_backlog: dict[int, bool] = {}
        initial_rebalance_count, positions = self.rebalance_count, await self._get_positions()
        while batch_bytes < BATCH_BYTES and record_count < BATCH_RECORDS:
            # The record limit bounds memory, because a compressed fetch can expand to any size.
            fetched = await consumer.getmany(timeout_ms=0 if record_count else 500, max_records=64)
            if not fetched:
                break
            for key, records in fetched.items():
                batch[key.partition] += records
                batch_bytes += sum([record.serialized_value_size for record in records])
                record_count += len(records)
                end_offset = consumer.last_stable_offset(key) or 0
                has_backlog[key.partition] = records[-1].offset + 1 < end_offset
        if batch and not (fetched or any(has_backlog.values())):
            consumer.pause(*consumer.assignment())
            self._resume_at = time.monotonic() + _PAUSE_SECONDS
        if self.rebalance_count != initial_rebalance_count:
            positions = {}
        return FetchResult(self.rebalance_count, batch, bool(fetched), positions)

    async def seek_offsets(
        self, offsets: Mapping[TopicPartition, int], rebalance_count: int
    ) -> None:
        if rebalance_count == self.rebalance_count:
            for key, offset in offsets.items():
                self._ensure_consumer().seek(key, offset)

    async def commit_offsets(self, offsets: Mapping[TopicPartition, int]) -> bool:
        # The task is never cancelled: aiokafka would continue the commit anyway, and a later
        # failure would be logged as an unhandled exception.
        commit = asyncio.create_task(self._ensure_consumer().commit(dict(offsets)))
        commit.add_done_callback(lambda task: task.cancelled() or task.exception())
        try:
            await asyncio.wait_for(asyncio.shield(commit), _COMMIT_TIMEOUT_SECONDS)
        except (KafkaError, TimeoutError) as error:
            # Snapshots record each machine's progress, so this only causes records to be reread.
            log.warning("Offsets were not committed: %s", type(error).__name__)
            return False
        return True

    async def _get_positions(self) -> dict[int, int]:
        """Return the positions that are already known. aiokafka would block for the others."""
        if time.monotonic() < self._positions_due_at:
            return {}
        self._positions_due_at = time.monotonic() + _POSITION_INTERVAL_SECONDS
        consumer = self._ensure_consumer()
        tasks = {
            key.partition: asyncio.create_task(consumer.position(key))
            for key in consumer.assignment()
        }
        await asyncio.sleep(0)
        finished = {partition: task for partition, task in tasks.items() if not task.cancel()}
        return {
            partition: task.result() for partition, task in finished.items() if not task.exception()
        }


class _PullConsumer(driver.Consumer):
    logger = logging.getLogger("faust")

    def _new_consumer_thread(self) -> _PullThread:
        thread_loop = create_event_loop()
        return _PullThread(self, loop=self.loop, thread_loop=thread_loop, beacon=self.beacon)

    async def _drain_messages(self, fetcher: Any) -> None:
        """Do nothing, because the agent pulls its records and no queue needs filling."""

    async def perform_seek(self) -> None:
        """Do nothing: an assignment starts at the committed offsets, and keeps what it fetched."""

    def verify_event_path(self, now: float, tp: Any) -> None:
        """Do nothing, because Faust would report the absence of its message events as a stall."""


class _PullTransport(driver.Transport):
    Consumer = _PullConsumer

    def __init__(self, app: faust.App, settings: Settings) -> None:
        super().__init__(app.conf.broker_consumer, app)
        self.settings = settings
