"""Converts columns that any format stores as text: numbers, times, quality flags or sensor ids."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from judder.recordings.classifier.headings import find_key
from judder.recordings.classifier.row_keys import check_text_ids, parse_quality_flags
from judder.recordings.columns import Array, Column, Metadata, Values
from judder.recordings.options import InputOptions
from judder.recordings.table.arrow import encode_cells
from judder.recordings.table.cells import choose_decimal_marks, classify_cells, parse_numbers
from judder.recordings.table.times import TimeParser

type TextParser = Callable[[pa.Array], Array]


def decode_cells(cells: Iterable[Any]) -> list[str]:
    return [c.decode(errors="replace") if isinstance(c, bytes) else str(c) for c in cells]


def choose_parser(label: str, sample: Sequence[str], options: InputOptions) -> TextParser | None:
    """Return the parser for a column with the cells `sample`, or None for other text."""
    kind, key = classify_cells(sample), find_key(label, options.columns)
    if kind in ("time", "date"):
        return TimeParser(sample, ignore_abbreviations=bool(options.timezone))
    if kind == "number":
        (marks,) = choose_decimal_marks([sample])
        return lambda cells: _map_texts(cells, lambda texts: parse_numbers(texts, marks))
    is_status = key == "status"
    if key == "quality" or (is_status and parse_quality_flags(sample, is_status=True) is not None):
        return lambda cells: _map_texts(cells, lambda texts: _encode_flags(texts, is_status))
    check_text_ids(label, key, sample, options)
    return None


def build_column(label: str, values: Values, parser: TextParser | None) -> Column:
    """Return the column for `values`, with what its `parser` has detected."""
    return Column(label, values, parser.metadata if isinstance(parser, TimeParser) else Metadata())


def _map_texts(cells: pa.Array, parse: Callable[[list[str]], Array]) -> Array:
    texts, codes = encode_cells(cells)
    return np.asarray(parse(texts)[codes])


def _encode_flags(texts: list[str], is_status: bool) -> Array:
    """Return the OPC DA codes for good and bad, so that all formats give numbers."""
    flags = (parse_quality_flags([text], is_status=is_status) for text in texts)
    return np.array([192 if flag is None or flag[0] else 8 for flag in flags], np.uint8)
