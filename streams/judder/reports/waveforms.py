"""Export of chunks as a directory of `.npz` files, which `judder monitor` and NumPy can read."""

import re
import zipfile
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path

import numpy as np

from judder.errors import InputError
from judder.pipeline.extract.samples import get_samples
from judder.records.chunk import Chunk
from judder.records.times import format_time
from judder.records.units import UNITS


def write_waveforms(
    sensors: Mapping[str, Sequence[Chunk]], output_directory: Path
) -> dict[Path, list[Chunk]]:
    """Write one file per timestamp, with an array per sensor, and return each file's chunks.

    `sensors` maps each sensor's name to its chunks. Sensors that were not sampled simultaneously
    are separate recordings, and are written to separate subdirectories.
    """
    sensors_by_sampling: dict[Hashable, list[Sequence[Chunk]]] = {}
    for chunks in sensors.values():
        sampling = tuple(tuple(_get_metadata(chunk).items()) for chunk in chunks)
        sensors_by_sampling.setdefault(sampling, []).append(chunks)
    files = {}
    for number, group in enumerate(sensors_by_sampling.values(), 1):
        directory = output_directory
        if len(sensors_by_sampling) > 1:
            directory = output_directory / f"{number}-{sanitize_file_name(group[0][0].sensor)}"
        for simultaneous in zip(*group, strict=True):
            files[directory / f"{format_file_timestamp(simultaneous[0].time)}.npz"] = list(
                simultaneous
            )
    for directory in {path.parent for path in files}:
        if existing := next((path for path in directory.glob("*.npz") if path not in files), None):
            raise InputError(
                f"{directory} already contains other waveforms, such as {existing.name}, which "
                "would be read as part of this export",
                "Pass an empty directory to --out.",
            )
    for path, chunks in files.items():
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            _write_npz(path, chunks)
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}", "See --out.") from None
    return files


def sanitize_file_name(name: str) -> str:
    """Convert a machine's or sensor's name to a path component that is valid on any system."""
    return re.sub(r"[^\w-]+", "_", name)[:40].lstrip("-")


def format_file_timestamp(time: int) -> str:
    """Format `time`, in ns since the epoch, as ISO 8601 without colons."""
    return format_time(time).replace(":", "-")


def _get_metadata(chunk: Chunk) -> dict[str, object]:
    metadata = {
        "rate": float(chunk.rate),
        "unit": UNITS[chunk.unit][0],
        "start": format_time(chunk.time),
        "rpm": chunk.rpm,
        "regime": chunk.regime,
    }
    return {name: value for name, value in metadata.items() if value is not None}


def _write_npz(path: Path, chunks: list[Chunk]) -> None:
    arrays = {name: np.asarray(value) for name, value in _get_metadata(chunks[0]).items()}
    for chunk in chunks:
        # Extraction tools treat a member's name as a path, so it must not leave their directory.
        name = re.sub(r"^[/\\]|\.\.", "_", chunk.sensor)
        while name in arrays:
            name += "_"
        arrays[name] = get_samples(chunk)
    # `np.savez` takes the array names as keywords, which could collide with its parameters.
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w") as member:
                np.save(member, array)
