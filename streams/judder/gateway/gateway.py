"""The publisher that user programs, `judder publish` and the MQTT bridge share."""

import atexit
import logging
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from time import time_ns
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from judder.errors import InputError, JudderError
from judder.gateway.feed import Feed, to_pulses
from judder.gateway.forwarder import Forwarder
from judder.gateway.producer import BatchProducer
from judder.gateway.spool import (
    DiskSpool,
    MemorySpool,
    SharedSpool,
    Spool,
    SpooledRecord,
    SpoolFull,
)
from judder.gateway.spool.shared import find_stranded_slots, get_default_directory
from judder.records.chunk import Chunk, Event, Record
from judder.records.limits import MIN_SAMPLES
from judder.records.literals import EventType
from judder.records.overall_values import DEFAULT_SENSOR, OverallValues
from judder.records.samples import pack_samples, to_signal
from judder.records.spectrum import SpectrumRecord
from judder.records.times import SECOND, TimeLike, to_nanoseconds
from judder.records.validation import validate_record
from judder.records.wire import encode_record
from judder.settings import Settings

log = logging.getLogger("judder.gateway")

_DEFAULT_DISK_SPOOL_BYTES = 1_000_000_000
_DEFAULT_MEMORY_SPOOL_BYTES = 32_000_000


class Gateway:
    """Sends measurements and events to Kafka in order, from a background thread.

    All methods are thread-safe.

    Args:
        servers: Kafka's `host:port`, or several separated by commas. Default: `JUDDER_KAFKA`.
        spool: The directory in which records wait, so that they survive a crash and an outage of
            Kafka. Default: one below `JUDDER_SPOOL_DIR`, which gateways can share. With False, or
            if the default cannot be written, records wait in memory, and are safe only once
            `flush` has returned.
        settings: The topic prefix and the credentials. Default: the `JUDDER_*` variables.
        spool_limit: The bytes of waiting records above which `send` raises `SpoolFull`.
            Default: 1 GB with a spool, and 32 MB without.
        timeout: The seconds without any delivery after which a waiting call raises an error.
    """

    def __init__(
        self,
        servers: str | None = None,
        *,
        spool: str | PathLike[str] | Literal[False] | None = None,
        settings: Settings | None = None,
        spool_limit: int | None = None,
        timeout: float = 60.0,
    ) -> None:
        settings = settings or Settings.from_environment()
        settings = replace(settings, kafka=servers) if servers else settings
        if not ((spool_limit is None or spool_limit > 0) and timeout > 0):
            raise InputError(
                f"`spool_limit` and `timeout` must be above 0, got {spool_limit} and {timeout}"
            )
        producer = BatchProducer(settings)
        if spool is False:
            producer.connect()
        self._spool = _open_spool(spool, settings)
        self._is_durable = not isinstance(self._spool, MemorySpool)
        if spool_limit is None:
            spool_limit = (
                _DEFAULT_DISK_SPOOL_BYTES if self._is_durable else _DEFAULT_MEMORY_SPOOL_BYTES
            )
        self._forwarder = Forwarder(self._spool, producer, spool_limit, timeout)
        self._last_default_time = 0
        atexit.register(self.close)

    def send(
        self,
        machine: str,
        sensor: str,
        samples: ArrayLike,
        *,
        rate: float,
        unit: str = "raw",
        time: TimeLike | None = None,
        dtype: str | None = None,
        scale: float | None = None,
        rpm: float | None = None,
        regime: str | None = None,
        temperature: float | None = None,
        load: float | None = None,
        pulses: ArrayLike | None = None,
        cut: str | None = None,
    ) -> None:
        """Send one window, whose values are `samples` × `scale` in `unit`, sampled at `rate` Hz.

        `time` is that of the first sample, by default now. An int16 array is sent as `i2` and any
        other as `f4`; `dtype="i2"` quantizes the samples relative to the window's peak. `pulses`
        are the tachometer's, in seconds after the first sample. `cut` names the machining pass.

        Raises `RecordError` or `SpoolFull` if the window is not accepted.
        """
        packed = pack_samples(to_signal(samples), dtype, scale)
        chunk = Chunk(
            machine,
            sensor,
            self._resolve_time(time),
            float(rate),
            unit,
            packed.samples,
            packed.dtype,
            packed.scale,
            rpm=_to_optional_float(rpm),
            regime=regime or None,
            temperature=_to_optional_float(temperature),
            load=_to_optional_float(load),
            pulses=None if pulses is None else to_pulses(pulses) or None,
            cut=cut or None,
        )
        self.publish(chunk)

    def send_spectrum(
        self,
        machine: str,
        sensor: str,
        spectrum: ArrayLike,
        *,
        frequency_resolution: float,
        unit: str = "raw",
        time: TimeLike | None = None,
        scale: float | None = None,
        min_frequency: float | None = None,
        rpm: float | None = None,
        regime: str | None = None,
        temperature: float | None = None,
        load: float | None = None,
    ) -> None:
        """Send one spectrum, whose RMS amplitudes are `spectrum` × `scale` in `unit`.

        Its lines start at 0 Hz, are `frequency_resolution` Hz apart, and were computed under a Hann
        window. Those below `min_frequency` Hz count as not measured.

        Raises `RecordError` or `SpoolFull` if the spectrum is not accepted.
        """
        record = SpectrumRecord(
            machine,
            sensor,
            self._resolve_time(time),
            float(frequency_resolution),
            unit,
            *pack_samples(to_signal(spectrum, "spectrum"), None, scale),
            rpm=_to_optional_float(rpm),
            regime=regime or None,
            temperature=_to_optional_float(temperature),
            load=_to_optional_float(load),
            min_frequency=_to_optional_float(min_frequency),
        )
        self.publish(record)

    def values(
        self,
        machine: str,
        sensor: str = DEFAULT_SENSOR,
        *,
        time: TimeLike | None = None,
        velocity_rms: float | None = None,
        rms: float | None = None,
        peak: float | None = None,
        displacement_pp: float | None = None,
        envelope: float | None = None,
        temperature: float | None = None,
        battery: float | None = None,
        rpm: float | None = None,
        load: float | None = None,
        regime: str | None = None,
    ) -> None:
        """Send overall values.

        `velocity_rms` is in mm/s, `rms`, `peak` and `envelope` in g, `displacement_pp` in µm peak
        to peak, `temperature` in °C and `battery` in %.
        """
        record = OverallValues(
            machine,
            sensor,
            self._resolve_time(time),
            velocity_rms=_to_optional_float(velocity_rms),
            rms=_to_optional_float(rms),
            peak=_to_optional_float(peak),
            displacement_pp=_to_optional_float(displacement_pp),
            envelope=_to_optional_float(envelope),
            temperature=_to_optional_float(temperature),
            battery=_to_optional_float(battery),
            rpm=_to_optional_float(rpm),
            load=_to_optional_float(load),
            regime=regime or None,
        )
        self.publish(record)

    def feed(
        self,
        machine: str,
        sensor: str,
        *,
        rate: float,
        unit: str = "raw",
        window: int = 4096,
        dtype: str | None = None,
        scale: float | None = None,
    ) -> Feed:
        """Open a continuous signal, which `Feed.write` splits into chunks of `window` samples."""
        # Building a chunk rejects an invalid name, rate or unit now, not at the first full window.
        silence = pack_samples(np.zeros(MIN_SAMPLES), dtype, scale)
        Chunk(machine, sensor, time_ns(), rate, unit, *silence)
        send = partial(self.send, machine, sensor, rate=rate, unit=unit, dtype=dtype, scale=scale)
        return Feed(f"{machine} / {sensor}", send, float(rate), window)

    def event(
        self,
        machine: str,
        event: EventType,
        *,
        sensor: str | None = None,
        regime: str | None = None,
        note: str | None = None,
        by: str | None = None,
        work_order: str | None = None,
        finding: str | None = None,
        fault: str | None = None,
        until: TimeLike | None = None,
        time: TimeLike | None = None,
    ) -> None:
        """Send an event such as `ack` or `repaired`, in order among the machine's windows."""
        record = Event(
            machine,
            self._resolve_time(time),
            event,
            sensor=sensor,
            regime=regime,
            note=note,
            by=by,
            work_order=work_order,
            finding=finding,
            fault=fault,
            until=None if until is None else to_nanoseconds(until),
        )
        self.publish(record)

    def publish(self, *records: Record) -> None:
        """Validate and send records, with one write to the spool. Accepts all of them or none."""
        for record in records:
            validate_record(record)
        self.forward(*map(to_spooled_record, records))

    def forward(self, *records: SpooledRecord) -> None:
        """Send encoded records without validating them. A worker rejects those that are invalid."""
        self._forwarder.enqueue(records, wait_during_outage=not self._is_durable)

    def flush(self) -> None:
        """Wait until Kafka has all records. A timeout raises `JudderError`, and drops no record."""
        self._forwarder.drain(wait_during_outage=True)

    def secure(self) -> None:
        """Wait until all records would survive a power cut: on the spool's disk, or in Kafka."""
        if isinstance(self._spool, MemorySpool):
            self.flush()
        else:
            self._spool.sync()

    def close(self) -> None:
        """Deliver the waiting records if Kafka is available, and stop the background thread.

        Undelivered records stay in the spool. Without a spool, they raise `JudderError`.
        """
        try:
            self._forwarder.drain(wait_during_outage=not self._is_durable)
        except JudderError as error:
            if not self._is_durable:
                raise
            log.warning("%s The next gateway that opens this spool will send them.", error)
        finally:
            self._stop()

    @property
    def pending(self) -> int:
        """The number of accepted records that Kafka has not acknowledged yet."""
        return self._spool.record_count

    @property
    def problem(self) -> str | None:
        """The reason why delivery is currently failing, or None if it is not."""
        error = self._forwarder.delivery_error
        return None if error is None else str(error)

    @property
    def misdated(self) -> int:
        """The number of delivered records that are dated over 10 minutes ahead of Kafka's clock.

        Workers reject such records.
        """
        return self._forwarder.misdated_count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exception_type: type[BaseException] | None, *_: object) -> None:
        # After these exceptions in an outage, the caller must not wait for another timeout.
        if exception_type in (KeyboardInterrupt, SpoolFull) and self.problem:
            log.warning("%d records in %s are not sent.", self.pending, self._spool.description)
            self._stop()
        else:
            self.close()

    def _stop(self) -> None:
        atexit.unregister(self.close)
        self._forwarder.close()

    def _resolve_time(self, time: TimeLike | None) -> int:
        """Return `time` in nanoseconds, or for None a current time that has not been used yet."""
        if time is not None:
            return to_nanoseconds(time)
        # A coarse clock can give two windows the same time, and the second would be a duplicate.
        now = time_ns()
        if 0 <= self._last_default_time - now < SECOND:
            now = self._last_default_time + 1
        self._last_default_time = now
        return now


def _open_spool(spool: str | PathLike[str] | Literal[False] | None, settings: Settings) -> Spool:
    if spool is not None:
        return MemorySpool() if spool is False else DiskSpool(Path(spool))
    settings.parse_kafka_servers()  # an invalid address is an error, unlike an unusable directory
    try:
        directory = get_default_directory(settings)
        for slot in find_stranded_slots(directory):
            log.warning(
                "%s has unsent records for other brokers or another login. To send them here, "
                "give it as a gateway's spool once.",
                slot,
            )
        return SharedSpool(directory)
    except (OSError, RuntimeError, JudderError) as error:  # RuntimeError: no home directory
        log.warning(
            "There is no spool, so records wait in memory and a crash loses them. Set "
            "JUDDER_SPOOL_DIR to a writable directory. The cause: %s",
            error,
        )
        return MemorySpool()


def to_spooled_record(record: Record) -> SpooledRecord:
    """Encode a record for the spool, with its machine as the Kafka key."""
    is_event = isinstance(record, Event)
    return SpooledRecord(record.machine.encode(), record.time, is_event, encode_record(record))


def _to_optional_float(value: float | None) -> float | None:
    return None if value is None else float(value)
