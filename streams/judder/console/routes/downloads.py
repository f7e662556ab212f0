"""The CSV downloads of the charts."""

from collections.abc import Sequence

from fastapi import Response

from judder.reports.csv_writer import escape_formulas
from judder.reports.waveforms import sanitize_file_name


def format_csv_cell(text: str) -> str:
    return '"{}"'.format(escape_formulas(text).replace('"', '""'))


def build_csv_response(names: Sequence[str], suffix: str, text: str) -> Response:
    """Build a download whose ASCII file name consists of ``names`` and ``suffix``."""
    stem = "-".join([*map(sanitize_file_name, names), suffix])
    ascii_stem = stem.encode("ascii", "replace").decode().replace("?", "_")
    headers = {"content-disposition": f'attachment; filename="{ascii_stem}.csv"'}
    return Response(text, media_type="text/csv", headers=headers)
