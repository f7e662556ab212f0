"""Parses a column's heading: its unit, and whether it names a key or an overall value."""

import math
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from judder.errors import InputError, RecordError
from judder.recordings.classifier.vocabulary import (
    LOCATION,
    SPEED,
    TEMPERATURE,
    TIME,
    VIBRATION,
    detect_quantity,
    fold_name,
    has_term,
    is_transport_speed,
)
from judder.recordings.messages import format_list
from judder.recordings.units import get_base_unit, is_unit, normalize_unit, parse_vibration_unit
from judder.recordings.zones import find_zone_name
from judder.records.overall_values import ADDITIONAL_LEVELS, VIBRATION_LEVELS, get_unit_conversion

type ColumnOptions = Sequence[tuple[str, str]]  # the values of `--column`

_ID = "( ?(id|name|tag|no|number|code))?"
# The complete headings of columns that describe a row.
_KEYS = {
    "time": r"t|ts|t stamp|datum|zeit|zeitstempel|uhrzeit|utc|epoch|elapsed|"
    r"(received|created)( at)?|"
    r"(\w+ )?(time(?! ?zone)|date|datetime|time ?stamp)( \w+){0,2}|hours?|days?|minutes?|seconds?",
    "zone": "time ?zone|tz|utc offset",
    "machine": f"(machine|asset|equipment|maschine){_ID}",
    "sensor": rf"(sensor|(measur\w+ )?(point|location|position)|device|node|channel){_ID}",
    "device": r"(\w+ )?(\w*eui|mac|imei|uu?id|serial|sn|addr|address)( \w+)?|"
    rf"(dev|mote|thing|unit)? ?id|(transmitter|logger|slave|host){_ID}",
    "axis": "axis|direction|achse",
    "regime": "regime",
    "tag": f"(tag|parameter|measurement|metric|var(iable)?|quantity|signal|series|field){_ID}|name",
    "value": "(var|tag|num(eric)?|float)? ?(value|val)|reading|(mess)?wert",
    "unit": r"(\w+ )?units?( of measure(ment)?)?|uom|einheit",
    "quality": r"(?!signal|link|radio|air)(\w+ )*(\w*quality|qualität|valid(ity)?)( code| flag)?|"
    "(is|data|sensor) (good|ok)|data ?integrity|quality detail",
    "status": r"(\w+ )*status( ?code)?|q|flags?|good|questionable",
}
_TERMS = {
    "velocity": "vel|velocity|vrms|veff|schwinggeschwindigkeit",
    "acceleration": "acc|accel|acceleration|arms|grms|beschleunigung",
    "rms": "rms|[vag]rms|v?eff",
    "peak": "peak|pk",
    "max": "max|maximum",
    "overall": "overall|oa|ovr",
    "vibration": "vib|vibration|schwingung",
    "high_frequency": "hf",
    "envelope": r"env|envelop\w+|demod\w*|hüllkurve",
    "displacement_pp": "displ?|displacement|schwingweg",
    "peak_to_peak": "pp|ptp",
    "temperature": TEMPERATURE,
    "battery": "bat|batt|battery|batterie",
    "rpm": SPEED,
    "load": "load|last",
    "filler": "avg|mean|average|level|value|axis|percent|pct|in",
    "other": "min|minimum|std|stdev|deviation|limit|alarm|alert|warning|danger|threshold|setpoint|"
    "baseline|status|quality|event|range|kurtosis|crest|skew(ness)?|"
    "freq|frequency|ambient|thrust|gap|voltage|noise|ultrasound",
}
_TOKEN = re.compile(r"[A-Z]+(?![^\WA-Z\d_])\d*|\d*[^\W\d_][^\WA-Z_]*|\d+")
_PART = "velocity|vel|acceleration|accel|acc|rms|peak|overall|oa"
# An axis, terms and a unit without separators, as in XRMSmg.
_COMPOUND = re.compile(rf"(?i)(?<![a-z])([xyz]?)((?:{_PART})+)(mg|g|mms|ips)?([xyz]?)(?![a-z])")
_SYMBOL = re.compile(
    r"(?<![^\W_])([A-Za-z])(?=(?i:[-_ .](?:rms|peak|eff)(?![a-z]))|(?<=[a-z])(?:R[Mm][Ss]|Peak))"
)
# A phase's current or voltage. In capitals, IB is more often the inboard bearing.
_PHASE_SYMBOL = re.compile(r"(?<![A-Za-z])[IU](?:[abc]|ab|bc|ca|L[123])(?![a-z])")
_PEAK_TO_PEAK = re.compile(r"(?i)(?<![a-z])p(ea)?k?[-_ ]?(to|2|-)[-_ ]?p(ea)?k?\b|pk ?pk")
_DETECTOR = re.compile(r"(?i)(?<![a-z])(rms|0-p(?:ea)?k?|peak|pk|pp)(?![a-z])")
_BRACKETED = re.compile(r"[\s_]*[(\[{（]((?:[^()\[\]{}（）]|\([^()]*\))*)[)\]}）]")
# Text in brackets that describes the sensor or the signal. Any other text there is a unit.
_QUALIFIER = re.compile(
    r"[^a-z/%°]*|[\d±+-].*|[A-Z][a-z]{2,}[^/]*|(?i:[xyz]|n?de|left|right|top|bottom|front|rear|"
    r"(in|out)(board|let)|radial|axial|tangential|hor\w*|vert\w*|\w+ed|total|"
    rf"{'|'.join(_TERMS.values())}|(\w+ )?({LOCATION}))( \w+)*"
)
_INLINE_UNIT = re.compile(r"(?i)(?<![^ _])((?:[mcuμ]?m|in)[/_]s(?:ec)?\^?2?|mg|ips|mmp?s)(?![^ _])")
_PROVIDER_PREFIX = re.compile(r"(?i)^sensor\.|^\[\w+\](?=\w)")  # of Home Assistant and Ignition
_SEPARATOR = re.compile(r"\s+in\s+|\s*[,/:]\s*|[\s_.]+")
_MAX_LABEL_LENGTH = 300


class Level(NamedTuple):
    """The overall value that a heading names."""

    label: str
    quantity: str  # a key of `QUANTITIES`, or "level" if only a unit could decide
    sensor: str  # the rest of the heading, which includes any axis
    unit: str | None
    terms: frozenset[str]  # keys of `_TERMS`, and "selected" if `--column` names it

    @property
    def has_statistic(self) -> bool:
        """Whether the heading says that it is not a waveform."""
        return bool(self.terms & {"rms", "peak", "peak_to_peak", "overall", "selected"})

    @property
    def is_peak_velocity(self) -> bool:
        return self.quantity == "velocity_rms" and bool(self.terms & {"peak", "max"})

    def get_conversion(self) -> tuple[float, float]:
        """Return the factor and the offset that convert to the unit of records."""
        if self.quantity in ADDITIONAL_LEVELS:
            unit = parse_vibration_unit(self.unit) or self.unit
            factor = get_unit_conversion(self.quantity, unit).factor if unit else 1.0
            if self.quantity == "displacement_pp" and "peak_to_peak" not in self.terms:
                factor *= 8**0.5 if "rms" in self.terms else 2 if "peak" in self.terms else 1
            return factor, 0.0
        if self.unit and self.quantity not in VIBRATION_LEVELS:
            unit = "rpm" if normalize_unit(self.unit) == "rpm" else self.unit
            return get_unit_conversion(self.quantity, unit)
        factor = get_base_unit(self.unit)[1] if self.unit else 1.0
        return factor / math.sqrt(2) if self.is_peak_velocity else factor, 0.0


def find_field(label: str, columns: ColumnOptions) -> str | None:
    """Return the field for which `--column` names `label`, with or without its unit."""
    names = {fold_name(label), fold_name(split_label(label)[0])} if columns else ()
    return next((field for field, name in columns if name and fold_name(name) in names), None)


def check_column_options(columns: ColumnOptions, labels: Sequence[str]) -> None:
    for field, name in columns:
        if name and not any(find_field(label, [(field, name)]) for label in labels):
            fix = f"The columns are {format_list(map(repr, filter(None, labels)))}."
            raise InputError(f"--column {field}: the file has no column {name!r}", fix)


def find_key(label: str, columns: ColumnOptions = ()) -> str | None:
    """Return the key of `_KEYS` that the column holds, or the field that `--column` gives it."""
    if field := find_field(label, columns):
        return field
    key = _match_key(label)
    overridden = {"device": "sensor", "status": "quality"}.get(key or "", key)
    return None if any(field == overridden for field, _ in columns) else key


@lru_cache(maxsize=4096)
def split_label(label: str) -> tuple[str, str | None]:
    """Split `X (m/s²)` into its name and a known unit. A suffix, as in `x_g`, stays in the name."""
    label = re.sub(r"[^\S ]+", " ", label).strip()[:_MAX_LABEL_LENGTH]
    for match in (match for match in _BRACKETED.finditer(label) if match.end() == len(label)):
        return (label[: match.start()], match[1].strip()) if is_unit(match[1]) else (label, None)
    if parse_vibration_unit(label) and len(label) > 1:
        return label, label
    # A single letter is more often a channel's name than a unit.
    letter_terms = {"G": VIBRATION, "s": TIME}
    for separator in _SEPARATOR.finditer(label):
        name, unit = label[: separator.start()], label[separator.end() :]
        terms = f"{TEMPERATURE}|{letter_terms.get(unit, '')}"
        is_unambiguous = len(unit) > 1 or unit in ("g", "V") or has_term(name, terms)
        if name and is_unit(unit) and is_unambiguous:
            return (label if separator[0] in "_." else name), unit
    return label, None


def find_unknown_unit(label: str) -> str | None:
    """Return text in brackets that is neither a known unit nor a description of the sensor."""
    texts = (match[1].strip() for match in _BRACKETED.finditer(label[:_MAX_LABEL_LENGTH]))
    return next((text for text in texts if not (is_unit(text) or _QUALIFIER.fullmatch(text))), None)


def has_quantity_symbols(labels: Sequence[str]) -> bool:
    """Return whether `v-Rms` and `a-Rms` mean velocity and acceleration, and not two directions."""
    matches = [(match[1].lower(), label) for label in labels if (match := _SYMBOL.search(label))]
    for symbol, label in matches:
        level = parse_level(label)
        if symbol not in "va" or (level and level.terms & {"velocity", "acceleration"}):
            return False
        if level and level.unit and (symbol == "v") != (level.quantity == "velocity_rms"):
            return False
    is_lower_case = any(symbol in _SYMBOL.findall(label) for symbol, label in matches)
    return is_lower_case or len({symbol for symbol, _ in matches}) == 2


@lru_cache(maxsize=4096)
def parse_level(
    label: str,
    cell_unit: str | None = None,
    option_unit: str | None = None,
    field: str | None = None,
    has_symbols: bool = False,
) -> Level | None:
    """Return the overall value that `label` names, or None if records have no such quantity.

    Args:
        label: A heading, or the tag of a table with one value in each row.
        cell_unit: The unit that is written beside the values, which overrides the heading's.
        option_unit: The value of `--unit`, which overrides both.
        field: The quantity that `--column` assigns.
        has_symbols: The result of `has_quantity_symbols` for the table.
    """
    text = re.sub(r"(?i)peak[-_ ]?vue", " overall envelope ", _normalize_label(label))
    text = _PEAK_TO_PEAK.sub(" pp ", text)
    if has_symbols:
        text = _SYMBOL.sub(lambda match: "velocity " if match[1] in "vV" else "acceleration ", text)
    text = _COMPOUND.sub(_split_compound, text)
    text = re.sub(r"(?i)high[-_ ]?freq(uency)?", " HF ", _PROVIDER_PREFIX.sub("", text))
    detectors = " ".join(_DETECTOR.findall(text)).lower().replace("0-p", "peak ")
    name, unit = _extract_unit(_DETECTOR.sub("", text))
    unit, terms, sensor = cell_unit or unit, _find_terms(detectors), name
    for token in reversed(list(_TOKEN.finditer(name))):
        if token_terms := _find_terms(token[0]):
            terms |= token_terms
            sensor = f"{sensor[: token.start()]} {sensor[token.end() :]}"
    sensor = re.sub(r"[\s_.:,/|()\[\]]+", " ", sensor).replace(" - ", " ").strip(" -")
    is_vibration = parse_vibration_unit(unit) or terms & {"velocity", "acceleration"}
    # A unit alone does not make `Weight (g)` or `Flow velocity` a vibration.
    subject = " ".join(sensor.split()[-1:]) * terms.isdisjoint({"rms", "peak", "vibration"})
    is_process = detect_quantity(subject if is_vibration else name, None) not in (None, "vibration")
    is_process = is_process or bool(not is_vibration and _PHASE_SYMBOL.search(label))
    is_other = "other" in terms or {"max", "rms"} <= terms
    additional = _find_additional_level(terms, unit)
    is_other = is_other or not (
        additional or terms.isdisjoint({"peak_to_peak", *ADDITIONAL_LEVELS})
    )
    if not field and (is_other or is_process or is_transport_speed(text, unit)):
        return None
    by_unit = {"°c": "temperature", "°f": "temperature", "rpm": "rpm"}
    by_term = (term for term in ("temperature", "battery", "rpm", "load") if term in terms)
    quantity = field or next(by_term, by_unit.get(normalize_unit(unit or "").replace("deg", "°")))
    quantity = quantity or additional
    if field:
        terms |= {"selected", {"velocity_rms": "velocity"}.get(field, "acceleration"), field}
    is_level = quantity in VIBRATION_LEVELS or parse_vibration_unit(unit)
    if not quantity or (is_level and quantity not in ADDITIONAL_LEVELS):
        return _build_vibration_level(Level(label, "", sensor, unit, frozenset(terms)), option_unit)
    level = Level(label, quantity, sensor, unit, frozenset(terms))
    try:
        level.get_conversion()
    except RecordError:
        return None
    return level


def _find_additional_level(terms: set[str], unit: str | None) -> str | None:
    """Return `envelope`, `displacement_pp` or None. A length in mm is more often a position."""
    if terms & {"temperature", "battery", "rpm", "load"}:  # such as the environment's temperature
        return None
    if "envelope" in terms or normalize_unit(unit or "") == "ge":
        return "envelope"
    is_small = get_base_unit(unit or "")[0] == "um"
    has_statistic = bool(terms & {"rms", "peak", "peak_to_peak", "overall", "vibration"})
    match_count = ("displacement_pp" in terms) + is_small + has_statistic
    return "displacement_pp" if match_count > 1 else None


def _build_vibration_level(level: Level, option_unit: str | None) -> Level | None:
    kinds = {"mm/s": "velocity", "g": "acceleration"}
    unit, terms = level.unit, level.terms
    kind = next((kind for kind in kinds.values() if kind in terms), None)
    if unit:
        kind = kinds.get(get_base_unit(unit)[0])
    is_forced = "selected" in terms and option_unit
    if not is_forced and not (kind if unit else terms - {"filler", "max", "high_frequency"}):
        return None
    option_kind = kinds.get(get_base_unit(option_unit or "")[0])
    if option_kind and kind in (None, option_kind):
        unit, kind = option_unit, option_kind
    if kind == "velocity":
        return level._replace(quantity="velocity_rms", unit=unit)
    quantity = "peak" if terms & {"peak", "max"} else "rms" if kind or "rms" in terms else "level"
    return level._replace(quantity=quantity, unit=unit) if kind or not unit else None


@lru_cache(maxsize=4096)
def _match_key(label: str) -> str | None:
    name = re.sub(r"[(\[].*", "", _normalize_label(label))
    tokens = " ".join(_TOKEN.findall(name.replace(find_zone_name(name[3:]) or "\0", ""))).lower()
    return next((key for key, pattern in _KEYS.items() if re.fullmatch(pattern, tokens)), None)


def _normalize_label(label: str) -> str:
    text = unicodedata.normalize("NFKC", label[:_MAX_LABEL_LENGTH].replace("º", "°"))
    return " ".join(text.split()).lstrip("#'\" \ufeff\u200b")


def _split_compound(match: re.Match[str]) -> str:
    parts = [match[1], *re.findall(f"(?i){_PART}", match[2]), match[4]]
    return " ".join(filter(None, parts)) + (f" ({match[3]})" if match[3] else "")


def _find_terms(text: str) -> set[str]:
    pairs = product(_TERMS.items(), text.lower().split())
    return {term for (term, pattern), word in pairs if re.fullmatch(pattern, word)}


def _extract_unit(text: str) -> tuple[str, str | None]:
    """Return `text` without its unit, and that unit, which may be unknown."""
    text = re.sub(r"[(\[]\s*[)\]]", "", re.sub(r"[\s,_-]+(?=[)\]])", "", text)).strip(" _-")
    name, unit = split_label(text)
    candidates = [(name.removesuffix(unit), unit)] if unit else []
    matches = [*_BRACKETED.finditer(text), *_INLINE_UNIT.finditer(text)]
    if _find_terms(" ".join(_TOKEN.findall(text))):
        matches += re.finditer(r"[ _](%|[CFG])$", text)
    for match in matches:
        if is_unit(match[1]):
            candidates.append((f"{text[: match.start()]} {text[match.end() :]}", match[1].strip()))
    if parse_vibration_unit(text):
        return "", text
    fallback = (text, find_unknown_unit(text))
    return max(candidates, key=lambda pair: bool(parse_vibration_unit(pair[1])), default=fallback)
