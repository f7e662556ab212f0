"""The background thread that moves records from the spool to Kafka."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import closing
from time import monotonic

import tenacity

from judder.errors import JudderError
from judder.gateway.producer import MAX_BATCH_BYTES, BatchProducer
from judder.gateway.spool import Spool, SpooledRecord, SpoolFull
from judder.records.limits import MAX_CLOCK_LEAD

log = logging.getLogger("judder.gateway")

_LINGER_SECONDS = 0.02  # how long a record waits for others to join its batch
_STALL_SECONDS = 15.0  # time without an acknowledgement that is reported as an outage
_FAILOVER_SECONDS = 12.0  # time within which a cluster replaces a dead leader
_RETRY_INTERVAL_SECONDS = 1.0
_TARGET_BATCH_SECONDS = 4.0  # batches are sized to be delivered within this time
_INITIAL_BATCH_BYTES = 32_000
_RECORD_OVERHEAD_BYTES = 32  # Kafka's framing of each record


class Forwarder:
    """Delivers the records of `spool` in order, and removes each once Kafka acknowledges it.

    The spool may hold up to `max_bytes` of records. A call that waits gives up after `timeout`
    seconds in which no record was delivered. All methods are thread-safe.
    """

    def __init__(
        self, spool: Spool, producer: BatchProducer, max_bytes: int, timeout: float
    ) -> None:
        self.misdated_count = 0
        self.delivery_error: JudderError | None = None  # set for the duration of an outage
        self._spool = spool
        self._producer = producer
        self._max_bytes = max_bytes
        self._timeout = timeout
        self._delivered_count = 0
        self._failure_count = 0
        self._waiter_count = 0
        self._batch_bytes = _INITIAL_BATCH_BYTES
        self._is_closed = False
        self._lock = threading.RLock()
        self._state_changed = threading.Condition(self._lock)
        self._thread = threading.Thread(target=self._run, name="judder-gateway", daemon=True)
        self._thread.start()

    def enqueue(self, records: Sequence[SpooledRecord], *, wait_during_outage: bool) -> None:
        """Append all of `records` to the spool, or none of them and raise `SpoolFull`.

        If the spool is full, this waits for space: during an outage only if `wait_during_outage`.
        """
        spool, size = self._spool, 0
        for record in records:
            size += len(record.value)
        with self._lock:
            if spool.byte_count + size > self._max_bytes:
                self._wait_for_capacity(size, wait_during_outage)
            self._append_to_spool(records)
            previous_bytes = spool.byte_count - size
            # The thread waits either for a first record or for a full batch.
            if not previous_bytes or previous_bytes < self._batch_bytes <= spool.byte_count:
                self._state_changed.notify_all()

    def drain(self, *, wait_during_outage: bool) -> None:
        """Wait until the records that are now in the spool are delivered, or raise `JudderError`.

        Unless `wait_during_outage`, the wait ends at the first failed attempt.
        """
        with self._state_changed:
            target_count = self._delivered_count + self._spool.record_count
            previous_failures = self._failure_count

            def is_finished() -> bool:
                has_failed = not wait_during_outage and self._failure_count > previous_failures
                return self._delivered_count >= target_count or has_failed

            self._wait_until(is_finished)
            if self._delivered_count < target_count:
                error = self.delivery_error or self._producer.build_delivery_error()
                raise JudderError(
                    f"{self._spool.record_count:,} records in {self._spool.description} are not "
                    f"delivered: {error.cause}",
                    error.fix,
                )

    def close(self) -> None:
        """Close the spool and stop the thread, without waiting for undelivered records."""
        with self._state_changed:
            self._is_closed = True
            self._spool.close()
            self._state_changed.notify_all()
        self._thread.join(2)  # a thread that is still connecting exits later

    def _wait_for_capacity(self, size: int, wait_during_outage: bool) -> None:
        spool = self._spool

        def has_capacity() -> bool:
            return spool.byte_count + size <= self._max_bytes

        def should_give_up() -> bool:
            return not wait_during_outage and self.delivery_error is not None

        if size <= self._max_bytes:
            self._wait_until(lambda: has_capacity() or should_give_up())
        if not (has_capacity() or self._is_closed):
            error = self.delivery_error
            raise SpoolFull(
                f"{spool.description} is full: {spool.byte_count:,} of {self._max_bytes:,} bytes "
                f"are waiting, so {size:,} more were rejected",
                f"The cause: {error}" if error else "Increase `spool_limit`.",
            )

    def _append_to_spool(self, records: Sequence[SpooledRecord]) -> None:
        """Append `records`. On a full disk, block while deliveries continue to free space."""
        while not self._is_closed:
            try:
                return self._spool.append(records)
            except SpoolFull:
                if not self._wait_for_delivery():
                    raise
        raise JudderError("the gateway is closed")

    def _wait_for_delivery(self) -> bool:
        """Return True after the next delivery, or False if the spool is empty or Kafka is down."""
        previous_count = self._delivered_count
        self._wait_until(
            lambda: (
                self._delivered_count > previous_count
                or not self._spool.record_count
                or self.delivery_error is not None
            )
        )
        return self._delivered_count > previous_count

    def _wait_until(self, predicate: Callable[[], bool]) -> None:
        """Wait for `predicate`, `close` or the timeout, which restarts at each delivery.

        The caller must hold the lock.
        """
        self._waiter_count += 1
        self._state_changed.notify_all()
        try:
            seen_count, deadline = self._delivered_count, monotonic() + self._timeout
            while not (predicate() or self._is_closed) and monotonic() < deadline:
                self._state_changed.wait(min(deadline - monotonic(), 60))
                if self._delivered_count > seen_count:
                    seen_count, deadline = self._delivered_count, monotonic() + self._timeout
        finally:
            self._waiter_count -= 1

    def _run(self) -> None:
        # Any exception is retried: the records stay in the spool, and are sent again.
        retrying = tenacity.Retrying(
            wait=tenacity.wait_fixed(_RETRY_INTERVAL_SECONDS),
            before_sleep=self._handle_failure,
            sleep=self._sleep_unless_closed,
        )
        retrying(self._forward_until_closed)
        self._producer.close()

    def _forward_until_closed(self) -> None:
        while not self._is_closed:
            if records := self._wait_for_batch():
                self._deliver_batch(records)
            else:  # a shared spool waits for another gateway
                self._sleep_unless_closed(_LINGER_SECONDS * 5)

    def _handle_failure(self, state: tenacity.RetryCallState) -> None:
        error = state.outcome and state.outcome.exception()
        self._producer.close()
        self._batch_bytes = _INITIAL_BATCH_BYTES
        self._report_error(error if isinstance(error, JudderError) else JudderError(repr(error)))

    def _sleep_unless_closed(self, seconds: float) -> None:
        with self._state_changed:
            self._state_changed.wait_for(lambda: self._is_closed, seconds)

    def _wait_for_batch(self) -> dict[int, SpooledRecord]:
        """Wait for records, and return the next batch, which may be empty."""
        spool = self._spool
        with self._state_changed:
            self._state_changed.wait_for(lambda: self._is_closed or spool.record_count)
            self._state_changed.wait_for(
                lambda: (
                    self._is_closed or self._waiter_count or spool.byte_count >= self._batch_bytes
                ),
                _LINGER_SECONDS,
            )
            return {} if self._is_closed else read_batch(spool, self._batch_bytes)

    def _deliver_batch(self, records: dict[int, SpooledRecord]) -> None:
        """Send one batch, remove its acknowledged records, and raise if any are left."""
        self._producer.send_batch(records)
        start_time = monotonic()
        self._wait_for_acknowledgements(start_time)
        append_times = self._producer.get_append_times()
        is_complete = len(append_times) == len(records)
        was_in_outage = self.delivery_error is not None
        if is_complete:
            self.delivery_error = None
        self._remove_delivered(records, append_times)
        if not is_complete:
            raise self._producer.build_delivery_error()
        if was_in_outage:
            log.warning("Kafka accepts records again; %d are waiting.", self._spool.record_count)
        self._update_batch_bytes(records, monotonic() - start_time)

    def _wait_for_acknowledgements(self, start_time: float) -> None:
        # The Kafka client retries for two minutes, and Kafka deduplicates those retries.
        next_failover_check = start_time + _FAILOVER_SECONDS
        while not self._producer.wait_for_batch(timeout=1) and not self._is_closed:
            if monotonic() - start_time > _STALL_SECONDS:
                self._report_error(self._producer.build_delivery_error())
            if monotonic() > next_failover_check:
                if self._producer.detect_failover():
                    return
                next_failover_check = monotonic() + _FAILOVER_SECONDS / 2

    def _update_batch_bytes(self, records: dict[int, SpooledRecord], seconds: float) -> None:
        """Size the next batch by the throughput of `records`, which took `seconds` to deliver.

        High latency requires large batches, but on a slow link they must not hit the request
        timeout.
        """
        byte_count = sum(len(record.value) for record in records.values())
        target_bytes = int(_TARGET_BATCH_SECONDS * byte_count / max(seconds, 1e-3))
        self._batch_bytes = min(target_bytes, 4 * self._batch_bytes + 1_000, MAX_BATCH_BYTES)

    def _remove_delivered(
        self, records: dict[int, SpooledRecord], append_times: dict[int, int]
    ) -> None:
        delivered = {record_id: records[record_id] for record_id in append_times}
        misdated_count = sum(
            record.time > append_times[record_id] + MAX_CLOCK_LEAD
            for record_id, record in delivered.items()
        )
        if misdated_count and not self.misdated_count:
            log.error("Workers will reject records dated over 10 minutes ahead of Kafka's clock.")
        with self._state_changed:
            if delivered and not self._is_closed:
                self._spool.remove(delivered)
                self._delivered_count += len(delivered)
                self.misdated_count += misdated_count
                self._state_changed.notify_all()

    def _report_error(self, error: JudderError) -> None:
        with self._state_changed:
            if self.delivery_error is None and not self._is_closed:
                log.warning("Records are waiting in %s: %s", self._spool.description, error)
            self.delivery_error = error
            self._failure_count += 1
            self._state_changed.notify_all()


def read_batch(spool: Spool, max_bytes: int) -> dict[int, SpooledRecord]:
    """Return the oldest records of `spool` by id: up to `max_bytes`, but at least one record.

    An event is always a batch by itself, so that a resend cannot put it after the chunks that
    followed it.
    """
    batch: dict[int, SpooledRecord] = {}
    byte_count = 0
    with closing(spool.iter_pending()) as pending_records:
        for record_id, record in pending_records:
            byte_count += len(record.value) + len(record.key or b"") + _RECORD_OVERHEAD_BYTES
            if batch and (byte_count > max_bytes or record.is_event):
                break
            batch[record_id] = record
            if record.is_event:
                break
    return batch
