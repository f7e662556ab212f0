"""Encoding results as InfluxDB line protocol. The fields follow from the structs in ``records``."""

import html
import re
import zlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from operator import itemgetter
from typing import Any, get_type_hints

import msgspec
from msgspec.structs import astuple

from judder.records.alarm import AlarmChange
from judder.records.names import format_fault
from judder.records.results import Annotation, MachineRow, Results, Row, Spectrum
from judder.records.silence import compute_silence_deadline
from judder.records.status import MachineStatus, SensorStatus
from judder.records.times import MILLISECOND, MINUTE

type FieldValue = str | int | float | None

LIVE_RUN = "live"  # the `run` tag of what workers score
LATE_RUN = "late"  # the `run` tag of the rows of late chunks
WORKER_REPORT_TTL = MINUTE  # a worker counts as stopped this long after its last report

_TAG_ESCAPES = str.maketrans({",": r"\,", "=": r"\=", " ": r"\ "})
# JSON encodes numbers, booleans and strings as line protocol does, and uses the shortest text that
# preserves a float exactly. NaN and infinity, which InfluxDB cannot store, become null.
_json = msgspec.json.Encoder(enc_hook=lambda number: number.item())
_JSON_TO_FIELDS = bytes.maketrans(b"{:", b",=")
_NULL_FIELD = re.compile(rb",\w+=null")


def encode_results(results: Results, run: str) -> list[bytes]:
    """Encode ``results`` with the tag ``run``, as one list item for each record.

    The order is rows, late rows, machine summaries, alarm changes, annotations and spectra. The
    statuses follow if ``run`` is the live run.
    """
    late_run = get_late_run_name(run)
    lines = [
        *[_encode_row(row, run) for row in results.rows],
        *[_encode_row(row, late_run) for row in results.late_rows],
        *[_encode_machine_row(row, run) for row in results.machines],
        *[_encode_alarm_change(change, run) for change in results.alarms],
        *[_encode_annotation(annotation, run) for annotation in results.annotations],
        *[_encode_spectrum(spectrum, run) for spectrum in results.spectra],
    ]
    if run == LIVE_RUN:
        lines += encode_statuses(results.sensor_statuses, results.machine_statuses)
    return lines


def encode_statuses(
    sensors: Iterable[SensorStatus], machines: Iterable[MachineStatus]
) -> list[bytes]:
    """Encode statuses. They have no ``run`` tag, because only live scoring produces them."""
    return [*map(_encode_sensor_status, sensors), *map(_encode_machine_status, machines)]


def get_late_run_name(run: str) -> str:
    """Return the ``run`` tag for the late chunks of ``run``."""
    return LATE_RUN if run == LIVE_RUN else f"{run}/{LATE_RUN}"


def encode_worker_report(
    time: int, worker: str, prefix: str, counters: Mapping[str, float]
) -> bytes:
    """Encode a worker's counters as float fields. A counter that is NaN is omitted."""
    values = _json.encode_lines(counters.values()).split()
    pairs = zip(counters, values, strict=True)
    fields = b",".join(name.encode() + b"=" + value for name, value in pairs if value != b"null")
    tags = _encode_tags(prefix=prefix, worker=worker)
    due = (time + WORKER_REPORT_TTL) // MILLISECOND
    return b"worker%b %b,due=%di %d" % (tags, fields, due, time)


def encode_backfill_note(time: int, prefix: str, run: str, part: str, note: str) -> bytes:
    """Encode one entry of the journal from which an interrupted backfill resumes."""
    tags = {"part": part, "prefix": prefix, "run": run}
    return encode_point("backfill", tags, {"note": note}, time)


def encode_point(
    measurement: str,
    tags: Mapping[str, str | None],
    fields: Mapping[str, FieldValue],
    time: int,
    floats: Mapping[str, float] | None = None,
) -> bytes:
    """Encode any point. Each field gets the type of its value, and None is omitted.

    ``floats`` are further fields, which are faster to encode. Their names must need no escapes.
    """
    encoded_fields = b",".join(
        b"%b=%b%b" % (name.encode(), _json.encode(value), b"i" * (type(value) is int))
        for name, value in fields.items()
        if value is not None
    )
    encoded_fields += _encode_floats(floats) if floats else b""
    return b"%b%b %b %d" % (measurement.encode(), _encode_tags(**tags), encoded_fields, time)


def _build_field_encoder(
    struct_type: type[msgspec.Struct], *excluded: str
) -> Callable[[msgspec.Struct], bytes]:
    """Build a function that encodes a struct's fields, except ``time``, ``excluded`` and None."""
    types = {
        name: hint
        for name, hint in get_type_hints(struct_type).items()
        if name not in ("time", *excluded)
    }
    float_names = [name for name, hint in types.items() if hint in (float, float | None)]
    other_names = [name for name in types if name not in float_names]
    # Floats make up most of a row, and are encoded in one call. The other fields seldom change, so
    # their encoding is cached.
    float_struct = msgspec.defstruct(
        "FloatFields", [(name, Any, None) for name in float_names], omit_defaults=True, gc=False
    )
    indices = [struct_type.__struct_fields__.index(name) for name in float_names + other_names]
    get_values, float_count = itemgetter(*indices), len(float_names)

    @lru_cache(maxsize=16_384)
    def encode_other_fields(values: tuple[object, ...]) -> bytes:
        # The declared type decides the field type, so a float that equals 0 causes no conflict.
        return b",".join(
            b"%b=%b%b"
            % (name.encode(), _json.encode(value), b"i" * (types[name] in (int, int | None)))
            for name, value in zip(other_names, values, strict=True)
            if value is not None
        )

    def encode_fields(record: msgspec.Struct) -> bytes:
        values = get_values(astuple(record))
        floats = _encode_floats(float_struct(*values[:float_count]))
        return encode_other_fields(values[float_count:]) + floats.rstrip(b",")

    return encode_fields


def _encode_floats(floats: msgspec.Struct | Mapping[str, float]) -> bytes:
    """Encode the finite ones of `floats`, each after a comma. Their names must need no escapes."""
    fields = _json.encode(floats).translate(_JSON_TO_FIELDS, b'"}')
    return _NULL_FIELD.sub(b"", fields) if b"=null" in fields else fields


_encode_row_fields = _build_field_encoder(Row, "machine", "sensor", "stream", "indicators")
_encode_machine_row_fields = _build_field_encoder(MachineRow, "machine", "site", "line")
_encode_sensor_status_fields = _build_field_encoder(
    SensorStatus, "machine", "sensor", "site", "line"
)
_encode_machine_status_fields = _build_field_encoder(MachineStatus, "machine", "site", "line")
_encode_alarm_fields = _build_field_encoder(AlarmChange, "machine", "sensor", "findings")
_encode_annotation_fields = _build_field_encoder(Annotation, "machine", "sensor", "kind")


def _encode_tags(**tags: str | None) -> bytes:
    """Encode the non-empty tags. Pass them in alphabetical order, which saves InfluxDB a sort."""
    pairs = [f",{key}={value.translate(_TAG_ESCAPES)}" for key, value in tags.items() if value]
    return "".join(pairs).encode()


@lru_cache(maxsize=65_536)
def _encode_series_tags(machine: str, run: str, sensor: str) -> bytes:
    return _encode_tags(machine=machine, run=run, sensor=sensor)


@lru_cache(maxsize=4096)
def _encode_location_fields(site: str | None, line: str | None) -> bytes:
    """Encode the site and line as fields that are never null.

    Dashboards filter on a machine's latest location. A subquery returns null for an absent tag, and
    no regular expression matches null.
    """
    return b"at_site=%b,at_line=%b" % (_json.encode(site or ""), _json.encode(line or ""))


def _encode_row(row: Row, run: str) -> bytes:
    tags = _encode_series_tags(row.machine, run, row.sensor)
    if row.rate is None:  # InfluxDB would merge it with the row of a waveform that has its time
        tags += b",stream=values"
    elif row.stream:
        tags += _encode_tags(stream=row.stream)
    due = compute_silence_deadline(row.time, row.interval) // MILLISECOND
    fields = _encode_row_fields(row)
    if row.indicators:  # their names consist of letters, digits and underscores
        fields += _encode_floats(row.indicators)
    return b"health%b %b,due=%di %d" % (tags, fields, due, row.time)


def _encode_machine_row(row: MachineRow, run: str) -> bytes:
    tags = _encode_tags(line=row.line, machine=row.machine, run=run, site=row.site)
    fields, location = _encode_machine_row_fields(row), _encode_location_fields(row.site, row.line)
    # The chunks of the next minute may produce no summary of their own.
    due = compute_silence_deadline(row.time + MINUTE, row.interval) // MILLISECOND
    return b"machine%b %b,%b,due=%di %d" % (tags, fields, location, due, row.time)


def _encode_sensor_status(status: SensorStatus) -> bytes:
    tags = _encode_series_tags(status.machine, "", status.sensor)
    return _encode_status(b"sensor_status", tags, _encode_sensor_status_fields(status), status)


def _encode_machine_status(status: MachineStatus) -> bytes:
    tags = _encode_series_tags(status.machine, "", "")
    # `priority` includes `urgent`, because a dashboard's table cannot sort by a boolean.
    priority = b",priority=%di" % (status.rank + status.urgent)
    fields = _encode_machine_status_fields(status) + priority
    return _encode_status(b"machine_status", tags, fields, status)


def _encode_status(
    measurement: bytes, tags: bytes, fields: bytes, status: SensorStatus | MachineStatus
) -> bytes:
    location = _encode_location_fields(status.site, status.line)
    due = status.silent_at // MILLISECOND
    return b"%b%b %b,%b,due=%di %d" % (measurement, tags, fields, location, due, status.time)


def _encode_alarm_change(change: AlarmChange, run: str) -> bytes:
    condition = "urgent alarm" if change.urgent else change.condition
    text = f"{condition}: {change.reason}" if change.reason else condition
    fields = b"%b,text=%b" % (_encode_alarm_fields(change), _json.encode(text))
    if change.findings:
        findings = (
            f"{format_fault(item.fault, item.component)} at {item.sensor}: {item.evidence}"
            for item in change.findings
        )
        fields += b",findings=%b" % _json.encode("; ".join(findings))
    return _encode_alarms_point(change, change.change, text, fields, run)


def _encode_annotation(annotation: Annotation, run: str) -> bytes:
    fields = _encode_annotation_fields(annotation)
    return _encode_alarms_point(annotation, annotation.kind, annotation.text, fields, run)


def _encode_alarms_point(
    record: AlarmChange | Annotation, kind: str, text: str, fields: bytes, run: str
) -> bytes:
    # InfluxDB merges points with equal tags and time, so a hash of the fields keeps simultaneous
    # records apart. It has 16 bits, because InfluxDB 1 allows 100,000 values per tag by default.
    # The copies of a note must merge, although only one of them has its machine's state.
    key = f"{zlib.crc32(_json.encode(text) if kind == 'note' else fields) & 0xFFFF:04x}"
    tags = _encode_tags(key=key, kind=kind, machine=record.machine, run=run, sensor=record.sensor)
    # Grafana renders an annotation as HTML.
    label = html.escape(f"{text} ({record.sensor})" if record.sensor else text, quote=False)
    return b"alarms%b %b,html=%b %d" % (tags, fields, _json.encode(label), record.time)


def _encode_spectrum(spectrum: Spectrum, run: str) -> bytes:
    """Encode one point per spectral line, 1 ns apart, so that a dashboard plots them in order."""
    tags = _encode_series_tags(spectrum.machine, run, spectrum.sensor)
    line_count = len(spectrum.levels)
    frequencies = _encode_frequencies(spectrum.rate, line_count)
    levels = _json.encode_lines(spectrum.levels).split()
    baseline = _json.encode_lines(spectrum.baseline or [None] * line_count).split()
    lines = [
        b"spectrum%b frequency=%b,level=%b,baseline=%b %d" % (tags, *values, time)
        for time, values in enumerate(
            zip(frequencies, levels, baseline, strict=True), spectrum.time
        )
    ]
    # An `=` within a tag value is escaped, so these patterns cannot match inside a name.
    return b"\n".join(lines).replace(b",level=null", b"").replace(b",baseline=null", b"")


@lru_cache(maxsize=256)
def _encode_frequencies(sample_rate: float, line_count: int) -> list[bytes]:
    """Encode the centre frequency of each spectral line, in Hz."""
    frequencies = ((index + 0.5) * sample_rate / 2 / line_count for index in range(line_count))
    return _json.encode_lines(frequencies).split()
