"""CSV export of spectra, in a layout that `judder monitor` and `judder analyze` read."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path

from judder.errors import InputError
from judder.records.samples import decode_amplitudes
from judder.records.spectrum import SpectrumRecord
from judder.records.times import format_time
from judder.reports.csv_writer import escape_formulas
from judder.reports.waveforms import format_file_timestamp, sanitize_file_name


def write_spectra(series: Mapping[str, Sequence[SpectrumRecord]], output_directory: Path) -> int:
    """Write one file for each spectrum in `series`, and return their number."""
    records = {
        output_directory
        / f"{format_file_timestamp(record.time)}_{sanitize_file_name(name)}{number}.csv": record
        for number, (name, group) in enumerate(series.items(), 1)
        for record in group
    }
    if existing := next((p for p in output_directory.glob("*.csv") if p not in records), None):
        raise InputError(
            f"{output_directory} already contains other spectra, such as {existing.name}, which "
            "would be read as part of this export",
            "Pass an empty directory to --out.",
        )
    for path, record in records.items():
        try:
            output_directory.mkdir(parents=True, exist_ok=True)
            _write_table(path, record)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}", "See --out.") from None
    return len(records)


def _write_table(path: Path, record: SpectrumRecord) -> None:
    settings = {
        "start": format_time(record.time),
        "rpm": record.rpm,
        "regime": record.regime and escape_formulas(record.regime),
        "scaling": "RMS",
    }
    resolution = record.frequency_resolution
    lines = list(enumerate(decode_amplitudes(record).tolist()))
    first_line = int((record.min_frequency or 0) / resolution + 0.5)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows((key, value) for key, value in settings.items() if value is not None)
        writer.writerow(["Frequency (Hz)", f"{escape_formulas(record.sensor)} ({record.unit})"])
        writer.writerows((f"{i * resolution:.12g}", f"{a:.9g}") for i, a in lines[first_line:])
