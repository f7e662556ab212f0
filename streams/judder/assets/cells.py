"""Parses the cells of an asset list as people write them. Each parser raises `InputError`."""

import math
import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Literal, get_args

from judder.assets.table import Cell, format_cell
from judder.errors import InputError
from judder.recordings.classifier.vocabulary import fold_name
from judder.recordings.table import cells
from judder.records.machine_settings import IsoClass
from judder.records.names import check_name

KILOWATTS = {"kw": 1.0, "w": 1e-3, "mw": 1e3, "hp": 0.7457, "horsepower": 0.7457}
KILOWATTS |= {"ps": 0.7355, "cv": 0.7355}
_NO_VALUE = re.compile(r"(?i)[-–—?.]*|#?n/?a|n\.a\.?|none|null|nan|unknown|tb[acd]|k\.a\.")
_NUMBER = r"[.,]?\d(?:[\d.,'’]|\s(?=\d{3}\b))*(?:e[-+]?\d+)?"
_FRACTION = r"(?:(\d{1,4})[ -])?(\d{1,2})/(\d{1,2})"
_MOUNTINGS = {
    "rigid": "rigid(ly)?|stiff|fixed|solid|hard|concrete|grout(ed)?|starr|fest|^r$",
    "flexible": r"flex(ibl[ey])?|soft|springs?|isolat\w+|resilient|rubber|elasti\w+|"
    r"anti.?vibration|avm?s?|(non|not).?rigid|weich|^f$",
}
_CRITICALITIES = {
    "high": "(very )?high|h|a|(very |highly |most )?critical|crit|vital|yes|y|true|hoch|kritisch",
    "normal": "normal|n|medium|med|m|b|moderate|standard|essential|important|semi.?critical|"
    "mittel|no|false",
    "low": "(very )?low|l|c|d|(non|not).?(critical|essential)|minor|general( purpose)?|niedrig|"
    "gering|unkritisch",
}
_RANKS = {"1": "high", "2": "normal", "3": "low"}
_MAX_RPM, _MAX_KILOWATTS = 500_000, 2_000_000
Transmission = Literal["belt", "gear", "direct", "inverter"]

MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
MILLIMETRES |= dict.fromkeys(("in", "inch", "inches", '"', "′′", "zoll"), 25.4)
_TERM = r"\d*[.,]?\d+"
_TRANSMISSIONS: dict[Transmission, str] = {
    "belt": r"belts?\b|riemen",
    "gear": r"gear(?! coupling)|reducer|getriebe",
    "direct": r"direct|direkt|coupl|kupplung",
    "inverter": r"\bv[fs]d\b|inverter|variable|\bfu\b|umrichter",
}


def is_empty(cell: Cell) -> bool:
    return isinstance(cell, str) and bool(_NO_VALUE.fullmatch(cell))


def detect_decimal_mark(column: Iterable[Cell]) -> str | None:
    texts = (cell[:100] for cell in column if isinstance(cell, str))
    return cells.detect_decimal_marks(part for text in texts for part in re.findall(_NUMBER, text))


def parse_amount(cell: Cell, decimal_mark: str | None) -> float:
    """Parse a number that is not negative. `decimal_mark` is None if it is unknown."""
    if isinstance(cell, str) and not decimal_mark and re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell):
        raise InputError("its mark could be decimal or thousands", "Write it without thousands.")
    value = cells.parse_number(cell[:100], decimal_mark or ".") if isinstance(cell, str) else cell
    if not 0 <= value < math.inf:
        raise InputError("it must be a number of 0 or more")
    return value


def parse_power(cell: Cell, unit: str, decimal_mark: str | None) -> tuple[float, bool]:
    """Return the power in kW, and whether it has a unit. A unit in `cell` overrides `unit`."""
    text = re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", str(cell)[:100].lower())
    text = unicodedata.normalize("NFKC", text).replace("⁄", "/")
    # A rating plate may give two units, as in "75 kW (100 hp)".
    value, second_rating = f"(?P<value>{_FRACTION}|{_NUMBER})", r"\s*[(/][\d.,\s]+[a-z]+\)?"
    pattern = rf"{value}\s*(?:(?P<unit>[a-z]+)\.?({second_rating})?)?"
    if isinstance(cell, str) and (match := re.fullmatch(pattern, text)):
        cell, unit = match["value"], match["unit"] or unit
        # Only a proper fraction is one: 10/15 kW are the ratings of a motor with two speeds.
        cell = (unit != "kw" and _parse_fraction(match["value"], 8)) or cell
    if unit and unit not in KILOWATTS:
        raise InputError(f"{unit!r} is not a unit of power", "Use kW, W, MW, hp or PS.")
    if (kilowatts := parse_amount(cell, decimal_mark) * KILOWATTS[unit or "kw"]) > _MAX_KILOWATTS:
        raise InputError(f"the power must be at most {_MAX_KILOWATTS:,} kW")
    return kilowatts, bool(unit)


def _parse_fraction(text: str, max_denominator: int) -> float | None:
    """Return the value of a proper fraction, such as `5/16` or `1 1/2`."""
    match = re.fullmatch(_FRACTION, text.replace("⁄", "/"))
    integer, numerator, denominator = map(int, match.groups("0")) if match else (0, 0, 0)
    is_proper = numerator < denominator and (numerator == 1 or denominator <= max_denominator)
    return integer + numerator / denominator if is_proper else None


def parse_speeds(cell: Cell, decimal_mark: str | None) -> tuple[float, ...]:
    """Return the speed in rpm, or the minimum and maximum of a range or of several speeds."""
    speeds = [] if isinstance(cell, str) else [parse_amount(cell, None)]
    if isinstance(cell, str):
        text = re.sub(r"rpm|[1ur]/min|min-1|min⁻¹|^[~≈]", "", cell[:100].lower())
        for part in map(str.strip, re.split(r"(?<=[\d\s])(?:[-–—/~…]|\.\.+|to|bis)", text)):
            # No speed has three decimals, so 1,480 and 1.480 are both 1480.
            default_mark = "," if re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", part) else "."
            speeds.append(parse_amount(part, decimal_mark or default_mark))
    if max(speeds) > _MAX_RPM:
        raise InputError(f"the speed must be at most {_MAX_RPM:,} rpm")
    minimum = min(speeds) or max(speeds) / 10  # for a drive whose range starts at standstill
    return tuple(sorted({minimum, max(speeds)} - {0}))


def parse_mounting(cell: Cell) -> str:
    text = _get_text(cell)
    matches = [key for key, pattern in _MOUNTINGS.items() if re.search(rf"\b({pattern})\b", text)]
    # A concrete block on springs is flexible.
    if matches and not (matches[1:] and re.search("(?<!non.)(?<!not.)rigid|starr", text)):
        return matches[-1]
    fix = "Write rigid or flexible, or ignore the column with --column mounting=."
    raise InputError("the mounting must say whether the support is rigid or flexible", fix)


def parse_criticality(cell: Cell, custom_grades: Mapping[str, str]) -> str:
    """Return high, normal or low. The keys of `custom_grades` must be in lower case."""
    text = _get_text(cell)
    if grade := (custom_grades or _RANKS).get(text):
        return grade
    # In "A - High" or "1 (critical)", the word overrides the code.
    match = re.fullmatch(r"(?:class )?(\w)\s*[-–:=(.\s]\s*(\w[^)]+)\)?|class (\w)", text)
    for part in filter(None, (text, *(reversed(match.groups()) if match else ()))):
        for grade, pattern in _CRITICALITIES.items():
            if re.fullmatch(pattern, part):
                return grade
    fix = f"Write high, normal or low, or define it, as in --criticality '{text}=high'."
    raise InputError("the criticality is unknown", fix)


def parse_name(key: str, cell: Cell) -> str:
    check_name(key, format_cell(cell))
    return format_cell(cell)


def parse_iso_class(cell: Cell) -> str:
    if (text := re.sub(r"[\W_]+", "-", format_cell(cell).casefold())) not in get_args(IsoClass):
        raise InputError("the ISO class is unknown", f"Use {', '.join(get_args(IsoClass))}.")
    return text


def parse_vane_count(cell: Cell) -> int:
    if (count := parse_amount(cell, ".")) % 1 or count > 1000:
        raise InputError("vanes must be an integer of at most 1,000")
    return int(count)


def parse_length(cell: Cell, heading_unit: str) -> float:
    """Return a length in mm, or as it is if neither the cell nor its heading has a unit."""
    text, unit = _get_text(cell), heading_unit
    if match := re.fullmatch(r'ø?\s*([\d.,\s/⁄-]+?)\s*([a-z]+|"|′′)?\.?', text):
        text, unit = match[1], match[2] or unit
        if match[2] and unit not in MILLIMETRES:
            raise InputError(f"{unit!r} is not a unit of length", "Use mm, cm, m or in.")
    if MILLIMETRES.get(unit) == 25.4 and (fraction := _parse_fraction(text, 64)):
        return round(fraction * 25.4, 6)
    # A length in mm is not given to a thousandth, so 2,240 mm is 2240 mm.
    if unit == "mm" and re.fullmatch(r"[1-9][.,]\d\d0", text) and isinstance(cell, str):
        text = re.sub("[.,]", "", text)
    return round(parse_amount(text, ".,") * MILLIMETRES.get(unit, 1.0), 6)


def parse_pulleys(cell: Cell, heading_unit: str) -> tuple[float, float]:
    """Return the diameters in a cell such as `200/400 mm`, the driver's first."""
    pattern = rf'({_TERM})\s*(?:mm|in|")?\s*[/:x×-]\s*({_TERM})\s*(mm|in|")?'
    if not (match := re.fullmatch(pattern, _get_text(cell))):
        raise InputError("it is not two diameters", "Write the driver's first, as in 200/400.")
    unit = match[3] or heading_unit
    return parse_length(match[1], unit), parse_length(match[2], unit)


def parse_tooth_counts(cell: Cell) -> list[tuple[int, int]]:
    """Return the (driver, driven) teeth of each stage in a cell such as `23/71, 19/83`."""
    pair, text = r"(\d{1,5})\s*[/:]\s*(\d{1,5})", _get_text(cell)
    if not re.fullmatch(rf"{pair}((\s*[,;+x×]\s*|\s+){pair})*", text):
        raise InputError("it is not pairs of tooth counts", "Write each stage, as in 23/71, 19/83.")
    return [(int(driver), int(driven)) for driver, driven in re.findall(pair, text)]


def parse_ratio(cell: Cell) -> float:
    """Return the larger speed over the smaller, for `12.5`, `12.5:1`, `1:12.5` or `0.08`."""
    match = re.fullmatch(rf"(?:i\s*=?\s*)?({_TERM})(?:\s*(?::|/|to)\s*({_TERM}))?", _get_text(cell))
    terms = [parse_amount(term or "1", ".,") for term in match.groups()] if match else [0.0]
    if not min(terms):
        raise InputError("it is not a ratio", "Write it as 12.5 or 12.5:1.")
    return max(terms) / min(terms)


def parse_poles(cell: Cell) -> int | None:
    """Return the number of poles, or `None` for a motor that has two, such as `4/6`."""
    match = re.fullmatch(r"(\d{1,3})(\s*/\s*\d{1,3})?[\s-]*(p|poles?|polig)?", _get_text(cell))
    if not match:
        raise InputError("it is not a number of poles")
    return None if match[2] else int(match[1])


def parse_line_frequency(cell: Cell) -> float | None:
    """Return a frequency in Hz, or `None` for a nameplate's `50/60`."""
    text = _get_text(cell).removesuffix("hz").strip()
    return None if "/" in text else parse_amount(text, ".,")


def parse_inverter(cell: Cell) -> bool:
    """Return whether a cell under a heading such as `VFD` says that there is one."""
    text = _get_text(cell)
    if re.fullmatch(r"no?|nein|false|0|dol|fixed( speed)?|direct.*|soft ?start.*|star.delta", text):
        return False
    if re.fullmatch("y(es)?|ja?|x|true|1", text) or re.search(_TRANSMISSIONS["inverter"], text):
        return True
    raise InputError("it does not say whether there is an inverter", "Write yes or no.")


def find_transmissions(cell: Cell) -> set[Transmission]:
    """Return what a cell such as `VFD, V-belt` says about the drive."""
    return {name for name, pattern in _TRANSMISSIONS.items() if re.search(pattern, _get_text(cell))}


def _get_text(cell: Cell) -> str:
    return fold_name(format_cell(cell)[:100])
