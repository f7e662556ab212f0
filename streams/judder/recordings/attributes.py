"""Parses a file's attributes, scalars or title lines into the metadata of its channels."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from itertools import filterfalse
from typing import Any

import numpy as np

from judder.errors import InputError
from judder.recordings.clock import parse_epoch, round_rate
from judder.recordings.columns import Calibration, Metadata
from judder.recordings.table.cells import classify_cell
from judder.recordings.units import (
    VOLTAGE_FACTORS,
    is_count_unit,
    is_unit,
    normalize_unit,
    parse_time_unit,
)
from judder.recordings.zones import find_zone_name
from judder.records.limits import MIN_SAMPLES
from judder.records.times import SECOND, parse_time

_RATE = re.compile(
    r"(fs|sr|srate|fsamp|rate|sampling|(sampl(e|ing)|samp|scan|data|acquisition|outputdata)"
    r"(rate|freq|frequency)|samplespersec(ond)?|abtast(rate|frequenz)|messrate|odr)"
    r"(in)?(?P<unit>k?hz|k?sps|k?ss)?"
)
_STEP = re.compile(
    r"(dt|deltat|deltax|xdelta|(wf|[xt]|time)?(increment|inc)|[xt]step|timestep|hresolution|"
    r"(t|time|sampl(e|ing))(interval|period)|abtastintervall|"
    r"(?P<vague>sampling|interval|period|ts|sampl(e|ing)time))(in)?(?P<unit>[mun]?s)?"
)
_UNIT = re.compile(
    r"(y|v|vertical|eng|engineering|physical|channel|signal|data)?units?(string|label|name)?|"
    r"niunitdescription|eu|einheit"
)
_NAME = re.compile(
    r"(channel|chan|ch|signal|trace|sensor|column|track|long|nichannel)?(name|label)s?|"
    r"channels|columns|kanalname"
)
_LENGTH = re.compile(
    r"(record|data)?length|maxlines|blocksize|(sample|point)count|"
    r"(total|n|num|numberof|noof)(data)?(points|samples|values)(perchannel)?"
)
_START = re.compile(
    r"(wf|recording|record|measurement|acquisition|trigger|absolute)?"
    r"(start(ed|s)?|(start)?(time|date|datetime|dateandtime|timestamp)s?)(utc)?|"
    r"t0|tstart|timestart|recorded(at)?|startzeit|datum|zeit|uhrzeit"
)
_SPEED = re.compile(r"(x\d+|shaft|motor|spindle|rotation(al)?)?(speed|drehzahl|(speed)?(in)?rpm)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\WA-Z\d_]*|[0-9]{1,18}")
_GENERIC_WORD = re.compile(
    r"ch|chan|channels?|kanal|sensors?|signals?|data|values|samples|"
    r"headers?|hdr|info|meta|metadata|properties|props|attrs|settings|config"
)
_MAX_UNITLESS_STEP = 0.02  # s; a longer step without a unit is more likely in milliseconds
_QUANTITY = re.compile(r"(?i)\s*\+?([.,]?\d[\d.,' ]*+(?:e[-+]?\d+)?)[\s,;]*+(.*?)[\s,;]*")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,](?!000)\d{3}|[1-9]\d{0,2},000|[1-9]\d?\.000")
# The day and the year are required, because dateutil would take them from today.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE_WITH_MONTH = re.compile(
    rf"(?i)\d[-/. ]+{_MONTH}[-/., ]+\d{{2,4}}\b(?!:)|{_MONTH}\.? \d\d?\b.*\b\d{{4}}\b|"
    rf"\d{{4}}-{_MONTH}-\d"
)
_SENSITIVITY = re.compile(
    r"(?:sensor ?)?(?:sensitivit(?:y|ies)|sens\b|empfindlichkeit|calibration)"
)
_SCALE = re.compile(r"scale|scaling( ?factor)?|(cal|calibration|conversion) ?factor|multiplier")


def parse_metadata(attributes: Mapping[str, Any]) -> Metadata:
    """Parse `attributes`, whose values are numbers, text such as `25.6 kHz`, or arrays of one."""
    scalars = {str(key).lower().replace("µ", "u"): to_scalar(attributes[key]) for key in attributes}
    scalars = {key: value for key, value in scalars.items() if len(str(value)) <= 200}
    values = {re.sub(r"[\W_]", "", key): value for key, value in scalars.items()}
    fields: dict[str, Any] = {}
    for key, value in values.items():
        number, unit = parse_quantity(value)
        text = value.strip() if isinstance(value, str) else ""
        if _UNIT.fullmatch(key) and text:
            if not parse_time_unit(text) and (is_unit(text) or len(text) < 16):
                fields["unit"] = text
        elif re.fullmatch("(x|h|horizontal|time)units?", key):
            if parse_time_unit(text) or normalize_unit(text) in ("hz", "khz", "cpm", "orders"):
                fields["axis_unit"] = text
        elif _NAME.fullmatch(key) and classify_cell(text) == "text":
            fields.setdefault("name", text)
        elif key in ("timezone", "tz", "utcoffset", "zeitzone") and text:
            fields["zone"] = None if text.lower() == "local" else find_zone_name(text) or text
        elif key == "regime" and text:
            fields["regime"] = text
        elif number and _SPEED.fullmatch(key) and "rpm" in (key[-3:], unit.lower()):
            fields["rpm"] = number
        elif number and key == "scalefactor":
            fields["scale"] = number
        elif number and _LENGTH.fullmatch(key) and unit.lower() in ("", "points", "samples"):
            fields["length"] = (
                int(number) if number.is_integer() and number >= MIN_SAMPLES else None
            )
    calibration = parse_calibration(scalars, fields.get("unit"))
    if calibration and calibration.source == "stored":
        del fields["unit"]
    rate = _parse_rate(values, fields.get("axis_unit"))
    return Metadata(rate=rate, calibration=calibration, **fields).merge(_find_start(values))


class Attributes:
    """The attributes of a file, group or array.

    An attribute applies to a single channel if its key names that channel (`de_unit`, `CH2 name`),
    or if it has an entry for each channel: a list, or a map by name. The others are `shared`.
    """

    def __init__(self, attributes: Mapping[str, Any]) -> None:
        self._shared: dict[str, Any] = {}
        self._lists: dict[str, Any] = {}
        self._by_channel: dict[str, dict[str, Any]] = {}
        for key, value in attributes.items():
            self._add(str(key), value, is_nested=False)
        self.shared = parse_metadata(self._shared)
        # A list of sensitivities has one unit for all.
        self._common = {key: value for key, value in self._shared.items() if "sens" in key.lower()}

    def find_specific(self, label: str, index: int, count: int) -> Metadata:
        """Return the metadata that applies only to channel `index` of `count`."""
        values = {key: row[index] for key, row in self._lists.items() if 0 < len(row) == count}
        channel = get_channel_id(label) if label else str(index + ("0" not in self._by_channel))
        values |= self._by_channel.get(channel, {})
        return parse_metadata(self._common | values) if values else Metadata()

    def resolve(self, label: str, index: int, count: int) -> Metadata:
        """Return a channel's specific and shared metadata. A single channel takes a shared name."""
        metadata = self.find_specific(label, index, count).inherit(self.shared)
        names = {key: value for key, value in self._shared.items() if count == 1 and len(key) > 6}
        return replace(metadata, name=metadata.name or parse_metadata(names).name)

    def _add(self, key: str, value: Any, is_nested: bool) -> None:
        scalar = to_scalar(value)
        if isinstance(scalar, str) and scalar.startswith(("{", "[")) and not is_nested:
            with suppress(ValueError, RecursionError):
                value = scalar = json.loads(scalar)
        if isinstance(value, Mapping):
            for name, item in () if is_nested else value.items():
                self._update(str(name), item if isinstance(item, Mapping) else {key: item})
                self._add(str(name), item, is_nested=True)
        elif isinstance(value, list | tuple | np.ndarray) and to_scalar(value) is None:
            self._lists[key] = value.ravel() if isinstance(value, np.ndarray) else value
        elif isinstance(scalar, str) and re.search("(?i)(name|unit|label|channel)s$", key):
            self._lists[key] = [part.strip() for part in re.split("[,;]", scalar)]
            self._shared |= {key: scalar} if len(self._lists[key]) == 1 else {}
        else:
            self._shared[key] = value
            if re.fullmatch(r"(?i)\W*(channel|ch|kanal)[\W_]?\d+", key) and isinstance(value, str):
                self._update(key, {"unit" if is_unit(value) else "name": value})
            tokens = list(_WORD.finditer(key))
            is_compound = 1 < len(tokens) <= 8 and parse_metadata({key: value}) == Metadata()
            for word in tokens[1:] if is_compound else ():
                prefix, suffix = key[: word.start()], key[word.start() :]
                for channel, name in ((prefix, suffix), (suffix, prefix)):
                    if get_channel_id(channel):
                        self._update(channel, {name.strip(" _.-"): value})

    def _update(self, channel: str, values: Mapping[str, Any]) -> None:
        self._by_channel.setdefault(get_channel_id(channel), {}).update(values)


def get_channel_id(name: str) -> str:
    """Return what distinguishes a channel: `1` for `Channel_1_Header`, `Data1` and `CH01`."""
    tokens = filterfalse(_GENERIC_WORD.fullmatch, map(str.lower, _WORD.findall(name)))
    return " ".join(str(int(token)) if token.isdecimal() else token for token in tokens)


def _parse_rate(values: dict[str, Any], axis_unit: str | None) -> float | None:
    rates: dict[int, float] = {}  # by rank, of which the lowest is the most reliable
    for key, value in values.items():
        number, unit = parse_quantity(value)
        if number and (match := _RATE.fullmatch(key)):
            rate_unit = (unit or match["unit"] or "hz").lower()
            if re.fullmatch(r"k?(hz|sps|ss|sa?/s|samples/s(ec)?|1/s)", rate_unit):
                rate = float(f"{number * (1000 if rate_unit[0] == 'k' else 1):.12g}")
                rates.setdefault(2 if match[1] == "rate" else 0, rate)  # "rate" may be the shaft's
        if number and (match := _STEP.fullmatch(key)):
            unit = unit or match["unit"] or axis_unit or ""
            step = number * ((parse_time_unit(unit) or 0) if unit else SECOND) / SECOND
            # A vague name may also be that of the pause between bursts.
            if 1e-12 < step <= (1e12 if unit and not match["vague"] else _MAX_UNITLESS_STEP):
                rates.setdefault(3 if match["vague"] else 1, round_rate(1 / step, 1e-5))
    return rates[min(rates)] if rates else None


def _find_start(values: dict[str, Any]) -> Metadata:
    """Return the start, whose date and time of day may be two attributes."""
    keys = sorted(filter(_START.fullmatch, values), key=lambda key: "start" not in key)
    candidates = [values[key] for key in keys]
    texts = [value for value in candidates if isinstance(value, str)]
    dates = [text for text in texts if classify_cell(text) == "date"]
    times = [text for text in texts if re.match(r"\s*\d\d?:\d\d", text)]
    candidates += [f"{dates[0]} {times[0]}"] if dates and times else []
    start = next((start for start in map(parse_start, candidates) if start.start), Metadata())
    return replace(start, has_offset=True) if start.start and keys[0].endswith("utc") else start


def to_scalar(value: Any) -> Any:
    """Return the single number or text in `value`, or None if it has several."""
    if isinstance(value, list | tuple):
        return to_scalar(value[0]) if len(value) == 1 else None
    if isinstance(value, np.ndarray | np.generic):
        if value.size != 1:
            return None
        value = str(value.ravel()[0]) if value.dtype.kind == "M" else value.item()
    if isinstance(value, datetime):
        return value.isoformat()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def parse_start(value: Any) -> Metadata:
    """Parse a date with its time of day. The result is empty if that is impossible or ambiguous."""
    if isinstance(value, str) and classify_cell(value) == "number":
        value = parse_quantity(value)[0]
    if isinstance(value, int | float):
        # A smaller number is more likely an offset than a spreadsheet's count of days.
        start = parse_epoch(value) if value > 1e5 else None
        return Metadata(start=start, has_offset=value > 1e6) if start else Metadata()
    text = re.sub(r"(?<=\d)[,;]\s*(?=\d\d?:)|\s+", " ", str(value))
    zone = find_zone_name(text)
    text = re.sub(r"(?<=:\d\d)(,|:(?=\d{3}))", ".", text.replace(zone or "\0", "")).strip(" ()")
    date = re.match(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\s", text)
    is_ambiguous = date and date[2] != "." and len({int(date[1]), int(date[3])} & {*range(13)}) == 2
    if ":" not in text or is_ambiguous:
        return Metadata()
    try:
        if date or _DATE_WITH_MONTH.search(text):
            from dateutil.parser import parse

            text = parse(text, dayfirst=bool(date), tzinfos=lambda _, offset: offset).isoformat()
        start = parse_time(re.sub(r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-", text))
    except InputError, ValueError, ArithmeticError:
        return Metadata()
    return Metadata(start=start, has_offset=bool(re.search(r":[\d.]+ ?[-+Zz]", text)), zone=zone)


def parse_quantity(value: Any) -> tuple[float | None, str]:
    """Return a positive number and its unit."""
    unit = ""
    if isinstance(value, str) and (match := _QUANTITY.fullmatch(value)):
        digits, unit = re.sub("[' ]", "", match[1]).rstrip(",."), match[2]
        # 25,600 Hz and 25.600 Hz have thousands, but 25.600 kHz has not.
        if _THOUSANDS.fullmatch(digits) and unit.lower() in ("", "hz", "rpm", "sps", "s/s"):
            digits = re.sub("[.,]", "", digits)
        elif "," in digits and "." in digits:
            digits = digits.replace(min(",.", key=digits.index), "")
        try:
            value = float(digits.replace(",", "."))
        except ValueError:
            return None, ""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return (float(value), unit) if is_number and 0 < value < math.inf else (None, "")


def parse_calibration(attributes: Mapping[str, Any], unit: str | None) -> Calibration | None:
    """Parse `sensitivity: 100 mV/g`, `counts_per_g: 2048` or `mg/LSB: 3.9`.

    The keys of `attributes` must be in lower case, and `unit` is the one that they declare.
    """
    values = {key.replace("_", " ").strip(" ;#*:"): value for key, value in attributes.items()}
    separate_unit = next((values[key] for key in values if re.fullmatch("sens.*units?", key)), "")
    for key, value in values.items():
        number, suffix = parse_quantity(value)
        if not number or not 1e-30 < number < 1e30:
            continue
        match, is_scale = _SENSITIVITY.match(key), _SCALE.fullmatch(key)
        ratios = [suffix] if match or is_scale or key == "resolution" else []
        if match or re.search("/|per", key):
            ratios += [key[match.end() :], str(separate_unit)] if match else [key]
        if calibration := next(filter(None, (_parse_ratio(number, text) for text in ratios)), None):
            return calibration
        if key == "unit factor" and unit:
            return Calibration(number, unit, "stored")
        if is_scale and not suffix and not number.is_integer():  # an integer is the sensor's range
            return Calibration(number, None, "counts")
    return None


def _parse_ratio(number: float, ratio: str) -> Calibration | None:
    parts = re.split(r"\s*(?:/|per)\s*|\s+", ratio.strip(" ()[]"), maxsplit=1)
    first, second = parts[0], parts[-1].strip("()").replace(" ", "/")
    for source, target, factor in ((first, second, 1 / number), (second, first, number)):
        is_raw = normalize_unit(target) in VOLTAGE_FACTORS or is_count_unit(target)
        if is_unit(target) and not (is_raw or parse_time_unit(target)):
            if is_count_unit(source):
                return Calibration(factor, target, "counts")
            if volts := VOLTAGE_FACTORS.get(normalize_unit(source)):
                return Calibration(factor / volts, target, "volts")
    return None
