"""Finding the archived spectra of a sensor that computes them itself."""

from judder.records.spectrum import SpectrumRecord
from judder.storage.influx.archive import SPECTRA, find_adjacent_windows, read_archived_record
from judder.storage.influx.client import InfluxDatabase


def find_nearest_spectrum(
    db: InfluxDatabase, machine: str, sensor: str, at: int, stream: str | None = None
) -> SpectrumRecord | None:
    """Return the archived spectrum nearest to ``at`` (ns), or None if the sensor has none.

    ``stream`` limits the search to the spectra whose own stream starts with it.
    """
    windows = [
        window
        for window in find_adjacent_windows(db, machine, sensor, at, kinds=SPECTRA).get(sensor, [])
        if f"{window.stream} ".startswith(f"{stream} " if stream else "")
    ]
    if not windows:
        return None
    record = read_archived_record(db, machine, min(windows, key=lambda row: abs(row.time - at)))
    return record if isinstance(record, SpectrumRecord) else None
