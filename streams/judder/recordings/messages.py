"""Parts of the readers' errors and notes."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from judder.errors import InputError


class SpectrumFileError(InputError):
    """A file that was opened as a waveform contains spectra."""


@contextmanager
def prefix_errors(prefix: object) -> Iterator[None]:
    """Start the cause of any `InputError` with `prefix`, which is usually a path."""
    try:
        yield
    except InputError as error:
        error_type = SpectrumFileError if isinstance(error, SpectrumFileError) else InputError
        raise error_type(f"{prefix}: {error.cause}", error.fix) from error


def format_list(names: Iterable[str], max_count: int = 12) -> str:
    """Join the first `max_count` of `names`, and count the others."""
    items = list(names)
    suffix = f" and {len(items) - max_count:,} more" if len(items) > max_count else ""
    return ", ".join(items[:max_count]) + suffix


def build_spectrum_error(evidence: str) -> InputError:
    cause = f"the file contains a spectrum, not a waveform: {evidence}"
    fix = "A spectrum needs an axis in Hz, CPM or orders, and gives no trained model."
    return SpectrumFileError(cause, fix)
