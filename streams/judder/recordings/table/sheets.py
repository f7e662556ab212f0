"""Opens a text file, or each sheet of a workbook, as delimited text in UTF-8."""

import codecs
import csv
import datetime
import io
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, NamedTuple

import charset_normalizer

from judder.errors import InputError
from judder.recordings.guard import LimitError, check_object_count, check_unpacked_size, run_guarded
from judder.recordings.table.cells import classify_cell, detect_decimal_marks, parse_number

WORKBOOK_SIGNATURE = rb"PK\x03\x04|\xd0\xcf\x11\xe0"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "cp1252"]
_DETECTION_BYTES = 1 << 23


class Sheet(NamedTuple):
    name: str | None  # None for a text file
    file: IO[bytes]
    start: int  # the byte range in `file`
    end: int

    def read(self, offset: int, count: int) -> bytes:
        """Return up to `count` bytes from `offset`, which is relative to the sheet's start."""
        self.file.seek(self.start + offset)
        return self.file.read(max(min(count, self.end - self.start - offset), 0))

    @property
    def size(self) -> int:
        return self.end - self.start


@contextmanager
def open_sheets(path: Path, encoding: str | None, notes: list[str]) -> Iterator[list[Sheet]]:
    """Yield the visible sheets, and add the hidden ones to `notes`."""
    try:
        with path.open("rb") as file, tempfile.TemporaryFile() as output:
            head, size = file.read(_DETECTION_BYTES), path.stat().st_size
            if not re.match(WORKBOOK_SIGNATURE, head):
                yield [_decode_text(file, head, encoding, output)]
                return
            ranges = _convert_workbook_guarded(path, size, output)
            notes += [f"skipped the hidden sheet {name!r}" for name in ranges if not ranges[name]]
            yield [Sheet(name, output, *bounds) for name, bounds in ranges.items() if bounds]
    except OSError as error:
        raise InputError(f"cannot read the file: {error.strerror}") from None


def _decode_text(file: IO[bytes], head: bytes, encoding: str | None, output: IO[bytes]) -> Sheet:
    if encoding is None:
        sample = head[: head.rfind(b"\n") & ~1] if len(head) == _DETECTION_BYTES else head
        matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS)
        if (match := matches.best()) is None:
            cause = "the file is not text in UTF-8, UTF-16 or Windows-1252, nor a supported format"
            raise InputError(cause, "If it is text, give its encoding with --encoding.")
        # Windows-1252 decodes nearly any bytes, and scores higher on a few symbols such as µ or Δ.
        encoding = "utf_8" if any(item.encoding == "utf_8" for item in matches) else match.encoding
    try:
        file.seek(0)
        text = io.TextIOWrapper(file, encoding, errors="replace", newline="")
        if codecs.lookup(encoding).name != "utf-8":
            shutil.copyfileobj(text, codecs.getwriter("utf-8")(output, "replace"))
            file = output
        text.detach()
    except LookupError, UnicodeError:
        raise InputError(f"--encoding {encoding!r} cannot decode the file") from None
    file.seek(0)
    return Sheet(None, file, 3 * (file.read(3) == codecs.BOM_UTF8), file.seek(0, io.SEEK_END))


def _convert_workbook_guarded(path: Path, size: int, output: IO[bytes]) -> dict[str, Sequence[int]]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    def convert() -> dict[str, Sequence[int]]:
        """Write the sheets to `output`, and return the byte range of each visible one."""
        ranges: dict[str, Sequence[int]] = {}
        writer = csv.writer(codecs.getwriter("utf-8")(output, "replace"), delimiter="\t")
        with CalamineWorkbook.from_path(path) as workbook:
            check_object_count(len(workbook.sheet_names))
            for sheet in workbook.sheets_metadata:
                ranges[sheet.name], start = (), output.tell()
                if sheet.visible == SheetVisibleEnum.Visible:
                    cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    rows = cells.iter_rows() if cells.height else iter(())
                    head = list(islice(rows, 2000))
                    for column in zip(*head, strict=False):
                        _check_imported_numbers(column)
                    for row in chain(head, rows):
                        writer.writerow(map(_format_cell, row))
                        check_unpacked_size(output.tell(), size)
                    ranges[sheet.name] = start, output.tell()
        output.flush()
        return ranges

    try:
        return run_guarded(convert, size, "a workbook")
    except InputError as error:
        if "limit" not in error.cause:  # that of the guard, or calamine's own
            raise
        hint = "A cell far from the table can cause this"
        with suppress(InputError):
            if address := run_guarded(lambda: _find_outermost_cell(path), size, "a workbook"):
                hint += f", and the outermost cell is {address}"
        raise LimitError(error.cause, f"{hint}. Delete it, or save the table as CSV.") from None


def _find_outermost_cell(path: Path) -> str:
    """Explain a failure: calamine allocates the complete rectangle that a sheet's cells span."""
    with zipfile.ZipFile(path) as archive:
        sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
        pattern = re.compile(rb'<c [^>]*?\br="([A-Z]+)(\d+)"[^>]*(?<!/)>')
        cells = chain.from_iterable(map(pattern.findall, sheets))
        outermost = max(cells, key=lambda cell: int(cell[0], 36) * int(cell[1]), default=())
    return b"".join(outermost).decode()


def _format_cell(value: object) -> object:
    if isinstance(value, float):
        # With an exponent, the decimal point of 1.234 cannot be taken for a thousands separator.
        text = repr(value)
        return text[:-2] if text.endswith(".0") else text if "e" in text else f"{text}e0"
    if type(value) is datetime.date:  # calamine returns midnight as a date
        return f"{value} 00:00:00"
    return " ".join(value.split()) if isinstance(value, str) else value


def _check_imported_numbers(column: Sequence[object]) -> None:
    """Reject a column in which an import left 0.226 as text, and converted 1.016 to 1016."""
    numbers = [abs(cell) for cell in column if isinstance(cell, int | float)]
    large = [number for number in numbers if number >= 1000]
    if len(large) < 3 or any(number % 1 for number in numbers):
        return
    texts = [cell for cell in column if isinstance(cell, str) and classify_cell(cell) == "number"]
    marks = len(texts) > 2 * len(large) ** 0.5 and detect_decimal_marks(texts)
    if marks and max(abs(parse_number(text, marks)) for text in texts) < min(large) / 20:
        raise InputError(
            f"text such as {texts[-1].strip()} lies among numbers such as {large[-1]:.0f}, which "
            "happens when a spreadsheet takes the decimal mark for thousands",
            "Read the text file from which the sheet was imported.",
        )
