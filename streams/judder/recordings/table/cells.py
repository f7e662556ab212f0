"""Classification and parsing of cells, as people and spreadsheets write them."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Literal

import numpy as np

from judder.errors import InputError
from judder.recordings.columns import Array

type Kind = Literal["number", "time", "date", "text", "empty"]

NULL_VALUES = (
    *("", " ", "-", "--", "?", "NaN", "nan", "NAN", "NA", "N/A", "n/a", "null", "NULL", "None"),
    *("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?", "#NULL!"),
)
INTEGER = re.compile(r"\s*-?[0-9]+\s*")
DECIMAL_FIX = "Export it with a decimal point and no thousands separator."
_ACCOUNTING = re.compile(r"\(([0-9.,]+)\)|([0-9.,]+)-")
_NUMBER = re.compile(
    r"(?i)[-+−]?(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+|inf(?:inity)?|"
    r"[1-9][0-9]{0,2}(?P<group>[.,'’ \xa0\u202f])[0-9]{3}(?:(?P=group)[0-9]{3})*(?:[.,][0-9]*)?)"
    r"(?:[ed][-+−]?[0-9]+)?"
)
_SIMPLE_NUMBER = re.compile(r"-?[0-9]+(?:([.,])[0-9]+)?")
_WITH_UNIT = re.compile(r"((?>[-+−]?[\d.,]*\d(?:[eE][-+]?\d+)?))\s?([^\d\s.,:/+'’-].{0,12})")
_GROUPED = re.compile(r"[-+−]?[1-9][0-9]{0,2}(?:[.,][0-9]{3})+")
_TO_ASCII = str.maketrans({"−": "-", "d": "e", "D": "e", ",": "."} | dict.fromkeys("'’ \xa0\u202f"))
_DATE = (
    r"(?:[A-Za-z]{3,9},? )?(?:\d{1,4}|[A-Za-z]{3,9})[-./ ](?:\d\d?|[A-Za-z]{3,9}),?[-./ ]\d{1,4}"
)
# Arrow evaluates this pattern too, and supports no lookaround.
TIME_PATTERN = (
    rf"^\s*(?:(?P<date>{_DATE}|\d{{8}}|\d+ days?)(?:[Tt_]|,?\s+))?"
    r"(?:(?P<hour>\d{1,3}):)??(?P<first>\d\d?):(?P<second>\d\d)(?:[.,](?P<fraction>\d+)|"
    r":(?P<millis>\d{3,9}))?(?:\s*(?P<half>[AaPp][Mm]))?"
    r"\s*(?P<zone>(?:UTC|GMT|Z)?\s?[-+]\d\d?(?::?\d\d)?|[Zz]|[A-Z]{2,3}[TZCK])?\s*$"
)
_TIME = re.compile(TIME_PATTERN, re.ASCII)


@lru_cache(maxsize=4096)  # the sniffer classifies the same cells several times
def classify_cell(cell: str) -> Kind:
    if _SIMPLE_NUMBER.fullmatch(cell):
        return "number"
    cell = _normalize_cell(cell)
    if cell in NULL_VALUES:
        return "empty"
    if _NUMBER.fullmatch(cell):
        return "number"
    if _TIME.match(cell):
        return "time"
    return "date" if re.fullmatch(_DATE, cell) else "text"


def classify_cells(cells: Iterable[str]) -> Kind:
    """Return the most frequent kind of the cells that are not empty."""
    counts = Counter(kind for kind in map(classify_cell, cells) if kind != "empty")
    return counts.most_common(1)[0][0] if counts else "empty"


def has_dates(cells: Iterable[str]) -> bool:
    """Return whether any of the times in `cells` includes a date."""
    return any((match := _TIME.match(cell)) and match["date"] for cell in cells)


def split_unit(cell: str) -> tuple[str, str]:
    """Split `2.5 mm/s` into its number and its unit. Any other cell has an empty unit."""
    match = _WITH_UNIT.fullmatch(cell.strip())
    return (match[1], match[2]) if match and classify_cell(cell) == "text" else (cell, "")


def parse_number(cell: str, decimal_marks: str) -> float:
    """Return the number, or NaN. A mark not in `decimal_marks` separates thousands if it can."""
    if (match := _SIMPLE_NUMBER.fullmatch(cell)) and (match[1] or "") in decimal_marks:
        return float(cell.replace(",", "."))
    cell = _normalize_cell(cell)
    if not _NUMBER.fullmatch(cell):
        return math.nan
    if "," in cell and "." in cell:
        cell = cell.replace(min(",.", key=cell.index), "")
    elif _GROUPED.fullmatch(cell) and sum(map(cell.count, decimal_marks)) != 1:
        cell = re.sub("[.,]", "", cell)
    with suppress(ValueError):
        return float(cell.translate(_TO_ASCII))
    return math.nan


def parse_numbers(cells: Sequence[str], decimal_marks: str) -> Array:
    with suppress(ValueError):
        if "." in decimal_marks:
            return np.array(cells, float)
    return np.array([parse_number(cell, decimal_marks) for cell in cells], float)


def detect_decimal_marks(cells: Iterable[str]) -> str | None:
    """Return the marks that the numbers in `cells` prove to be decimal. `1,234` proves none."""
    proven = set()
    for cell in cells:
        marks = re.findall("[.,]", cell)
        if len(marks) > 1 and len(set(marks)) == 1:
            proven.add("," if marks[0] == "." else ".")
        elif marks and (len(marks) > 1 or not _GROUPED.fullmatch(_normalize_cell(cell))):
            proven.add(marks[-1])
    return "".join(sorted(proven, reverse=True)) or None


def choose_decimal_marks(columns: Sequence[Sequence[str]], *, is_strict: bool = True) -> list[str]:
    """Return the decimal marks of each of a table's `columns`, the usual mark first.

    If all numbers are like `1,234`, the comma is decimal, or with `is_strict` an error.
    """
    columns = [[cell for cell in cells if classify_cell(cell) == "number"] for cells in columns]
    proven = [detect_decimal_marks(cells) for cells in columns]
    unproven = [cells for cells, marks in zip(columns, proven, strict=True) if not marks]
    marked = [cells for cells in unproven if re.search("[.,]", "".join(cells))]
    candidates = set(filter(None, proven))
    if marked:
        example = next(cell.strip() for cell in marked[0] if re.search("[.,]", cell))
        mark, other_mark = ",." if "," in example else ".,"
        # Among integers, and never with one or two decimals, the mark separates thousands.
        if not candidates and len({*filter(INTEGER.fullmatch, chain(*marked))}) > 5:
            candidates = {other_mark}
        if len(candidates) > 1 or (not candidates and is_strict and mark == ","):
            raise InputError(f"the mark in {example} could be decimal or thousands", DECIMAL_FIX)
        candidates = candidates or {mark}
    result = []
    for cells, marks in zip(columns, proven, strict=True):
        # Among small numbers, a later `1,016` has no thousands, whichever mark the others have.
        typical = [cell for cell in cells if cell.endswith("e0")] or cells[::4]  # from a workbook
        if marks in (".", ",") and all(abs(parse_number(cell, marks)) < 100 for cell in typical):
            marks = ".," if marks == "." else ",."
        result.append(marks or min(candidates, default="."))
    return result


def _normalize_cell(cell: str) -> str:
    cell = unicodedata.normalize("NFKC", cell).strip()
    if cell.startswith(("'", '="')):  # how spreadsheets store a number as text
        cell = cell.strip("'=\"")
    negative = cell.endswith((")", "-")) and _ACCOUNTING.fullmatch(cell)
    return f"-{negative[1] or negative[2]}" if negative else cell
