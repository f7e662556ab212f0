"""The archive of waveforms and spectra: writing, reading and expiring its windows."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from judder.errors import JudderError, RecordError
from judder.records.chunk import Chunk, SignalRecord
from judder.records.literals import ArchiveReason
from judder.records.results import SelectedWaveform
from judder.records.samples import pack_samples
from judder.records.spectrum import SpectrumRecord
from judder.records.times import format_time
from judder.records.versioning import check_version
from judder.records.wire import decode_record, encode_record
from judder.storage.influx.client import InfluxDatabase, QueryRow
from judder.storage.influx.line_protocol import FieldValue, encode_point

VERSION = 1
MEASUREMENT = "waveform"
SPECTRUM_MEASUREMENT = "archived_spectrum"  # with the further tag `stream`
# The values of the parameter `kinds`.
WAVEFORMS, SPECTRA = (MEASUREMENT,), (SPECTRUM_MEASUREMENT,)
ALL_KINDS = WAVEFORMS + SPECTRA
_PART_LENGTH = 60_000  # characters; InfluxDB limits a string field to 64 KB
# The largest DC offset, as a multiple of the peak amplitude, at which samples are quantized. With a
# larger offset, 16 bits would resolve the vibration itself too coarsely.
_MAX_OFFSET_RATIO = 15
_MAX_TIME = 2**63 - 2


class ArchivedWindow(msgspec.Struct, frozen=True, gc=False):
    """The metadata of an archived window. Its field names are the stored column names."""

    time: int
    sensor: str
    reason: ArchiveReason
    condition: str
    parts: int  # the number of `part_N` fields that hold the encoded chunk
    partition: int  # with `offset`, the position of its chunk in the chunk topic
    offset: int
    regime: str | None = None
    rpm: float | None = None
    v: int = VERSION
    state: str | None = None
    stream: str | None = None  # of a spectrum; None for a waveform

    @property
    def is_running(self) -> bool:
        """Whether the machine was running. Judder 0.2.0 stored no state, but the reason tells."""
        if self.state is None:
            return self.reason in ("baseline", "onset", "after")
        return self.state in ("running", "learning")


_METADATA_COLUMNS = ", ".join(f'"{name}"' for name in ArchivedWindow.__struct_fields__[2:-1])


def encode_waveforms(waveforms: Iterable[SelectedWaveform]) -> list[bytes]:
    """Encode each waveform as one line of line protocol."""
    return [_encode_waveform(waveform) for waveform in waveforms]


def list_archived_windows(
    db: InfluxDatabase,
    machine: str,
    sensor: str | None = None,
    start: int = 0,
    end: int = _MAX_TIME,
    *,
    first: int | None = None,
    last: int | None = None,
    reason: ArchiveReason | None = None,
    kinds: Sequence[str] = WAVEFORMS,
) -> list[ArchivedWindow]:
    """Return the windows from ``start`` to ``end`` (ns, both inclusive), in time order.

    ``first`` or ``last`` limits each stream of a sensor to its earliest or latest windows.
    """
    filters = {"machine": machine, "sensor": sensor, "reason": reason}
    where = " AND ".join(
        f'"{name}" = ${name}' for name, value in filters.items() if value is not None
    )
    limit = f"ORDER BY time DESC LIMIT {last:d}" if last else f"LIMIT {first:d}" if first else ""
    rows: list[QueryRow] = []
    for measurement in kinds:
        tags = '"sensor"' if measurement == MEASUREMENT else '"sensor", "stream"'
        rows += db.query(
            f'SELECT {_METADATA_COLUMNS} FROM "{measurement}" WHERE {where} '
            f"AND time >= $start AND time <= $end GROUP BY {tags} {limit}",
            filters | {"start": start, "end": end},
        )
    # A window that was sent again in another month is stored twice.
    windows = filter(None, map(_parse_metadata, rows))
    unique = {(window.time, window.sensor, window.stream or ""): window for window in windows}
    return [unique[key] for key in sorted(unique)]


def find_adjacent_windows(
    db: InfluxDatabase,
    machine: str,
    sensor: str | None,
    at: int,
    window_count: int = 1,
    *,
    kinds: Sequence[str] = WAVEFORMS,
) -> dict[str, list[ArchivedWindow]]:
    """Return, by sensor, the last ``window_count`` windows up to ``at`` and the first after it."""
    earlier = list_archived_windows(db, machine, sensor, end=at, last=window_count, kinds=kinds)
    later = list_archived_windows(db, machine, sensor, start=at + 1, first=1, kinds=kinds)
    windows_by_sensor: dict[str, list[ArchivedWindow]] = {}
    for window in earlier + later:
        windows_by_sensor.setdefault(window.sensor, []).append(window)
    return windows_by_sensor


def read_archived_window(db: InfluxDatabase, machine: str, window: ArchivedWindow) -> Chunk:
    """Read the waveform that ``window`` describes. Raises ``RecordError`` if it is incomplete."""
    record = read_archived_record(db, machine, window)
    if not isinstance(record, Chunk):
        raise RecordError(f"the archived window of {format_time(window.time)} is not a waveform")
    return record


def read_archived_record(db: InfluxDatabase, machine: str, window: ArchivedWindow) -> SignalRecord:
    """Read a waveform or a spectrum. Raises ``RecordError`` if it is incomplete."""
    check_version("archived window", window.v, VERSION)
    columns = [f"part_{index}" for index in range(window.parts)]
    measurement = SPECTRUM_MEASUREMENT if window.stream else MEASUREMENT
    stream_filter = ' AND "stream" = $stream' if window.stream else ""
    rows = db.query(
        f'SELECT {", ".join(columns)} FROM "{measurement}" '
        f'WHERE "machine" = $machine AND "sensor" = $sensor AND time = $time{stream_filter}',
        {"machine": machine, "sensor": window.sensor, "time": window.time, "stream": window.stream},
    )
    try:
        chunk = decode_record(b64decode("".join(rows[0][column] for column in columns)))
    except IndexError, TypeError, ValueError:
        chunk = None
    if not isinstance(chunk, Chunk | SpectrumRecord):
        raise RecordError(f"the archived window of {format_time(window.time)} is incomplete")
    return chunk


def list_expired_months(db: InfluxDatabase, before: int) -> list[str]:
    """Return the arrival months of archived windows that ended by ``before`` (ns)."""
    cutoff = _format_month(before)
    arrival_months = {month for kind in ALL_KINDS for month in db.list_tag_values(kind, "arrived")}
    return sorted(month for month in arrival_months if month and month < cutoff)


def retain_window(db: InfluxDatabase, machine: str, window: ArchivedWindow, before: int) -> None:
    """If ``window`` would expire by ``before``, copy it to the series that has no arrival month."""
    rows = db.query(
        f'SELECT * FROM "{MEASUREMENT}" '
        'WHERE "machine" = $machine AND "sensor" = $sensor AND time = $time',
        {"machine": machine, "sensor": window.sensor, "time": window.time},
    )
    if rows and all(row.get("arrived") and row["arrived"] < _format_month(before) for row in rows):
        fields = msgspec.structs.asdict(window)
        del fields["time"], fields["sensor"]
        fields |= {name: value for name, value in rows[0].items() if name.startswith("part_")}
        tags = {"machine": machine, "sensor": window.sensor}
        if db.write([encode_point(MEASUREMENT, tags, fields, window.time)]):
            raise JudderError(
                f"InfluxDB rejected a copy of the window of {format_time(window.time)}"
            )


def expire_archive(db: InfluxDatabase, before: int) -> list[str]:
    """Delete the windows that arrived in a month that ended by ``before``; return those months.

    The windows of baselines have no arrival month, so they never expire.
    """
    months = list_expired_months(db, before)
    for month in months:
        for measurement in ALL_KINDS:
            db.query(f'DELETE FROM "{measurement}" WHERE "arrived" = $month', {"month": month})
    return months


def _encode_waveform(waveform: SelectedWaveform) -> bytes:
    chunk, entry = waveform.chunk, waveform.entry
    text = b64encode(
        encode_record(_quantize_samples(chunk) if isinstance(chunk, Chunk) else chunk)
    ).decode()
    parts = [text[start : start + _PART_LENGTH] for start in range(0, len(text), _PART_LENGTH)]
    fields: dict[str, FieldValue] = {
        "reason": waveform.reason,
        "condition": waveform.condition,
        "parts": len(parts),
        "partition": entry.partition,
        "offset": entry.offset,
        "state": waveform.state,
        "regime": chunk.regime,
        "rpm": None if waveform.rpm is None else float(waveform.rpm),
        "v": VERSION,
    }
    fields |= {f"part_{index}": part for index, part in enumerate(parts)}
    # Retention counts from the arrival, so old history that is published today is not deleted.
    arrived = None if waveform.reason == "baseline" else _format_month(entry.appended or chunk.time)
    tags = {"arrived": arrived, "machine": chunk.machine, "sensor": chunk.sensor}
    if isinstance(chunk, SpectrumRecord):
        return encode_point(
            SPECTRUM_MEASUREMENT, tags | {"stream": chunk.stream}, fields, chunk.time
        )
    return encode_point(MEASUREMENT, tags, fields, chunk.time)


def _quantize_samples(chunk: Chunk) -> Chunk:
    """Convert the samples to 16 bits, which halves their size, unless that loses too much."""
    if chunk.dtype == "i2":
        return chunk
    samples = np.frombuffer(chunk.samples, "<f4")
    low, high = float(samples.min()), float(samples.max())
    if abs(high + low) >= _MAX_OFFSET_RATIO * (high - low):
        return chunk
    data, dtype, step = pack_samples(samples, "i2", None)
    scale = chunk.scale * step
    return replace(chunk, samples=data, dtype=dtype, scale=scale) if scale else chunk


def _parse_metadata(row: QueryRow) -> ArchivedWindow | None:
    """Return None for a partially written point. InfluxDB stores a point field by field."""
    try:
        return msgspec.convert(row, ArchivedWindow, strict=False)
    except msgspec.ValidationError:
        return None


def _format_month(timestamp: int) -> str:
    return format_time(timestamp)[:7]
