"""Runs a format's library in a child process, under limits that grow with the file's size.

Libraries trust the sizes that a file declares, so a damaged file can make them exhaust memory,
loop forever or crash.
"""

import faulthandler
import gc
import math
import os
import pickle
import signal
import sys
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from judder.errors import InputError, JudderError

MAX_COMPRESSION_RATIO = 100  # vibration is noisy, and compresses by about 10 at most
MIN_UNPACKED_LIMIT = 256_000_000  # bytes
MAX_OBJECT_COUNT = 20_000  # arrays, groups, channels or sheets
MIN_CPU_SECONDS, CPU_SECONDS_PER_MB = 3, 4
_MEMORY_MARGIN = 1.2  # times the unpacked size


class LimitError(InputError):
    """A limit is exceeded, which rejects the complete file and not only one array or sheet."""


def check_unpacked_size(byte_count: int, file_size: float) -> None:
    if byte_count > (limit := _compute_unpacked_limit(file_size)):
        raise LimitError(
            f"the file would unpack to {byte_count / 1e6:,.0f} MB or more; the limit for its "
            f"{file_size:,} bytes is {limit / 1e6:,.0f} MB",
            "If it is not damaged, save only the samples, without compression.",
        )


def check_object_count(count: int) -> None:
    if count > MAX_OBJECT_COUNT:
        cause = f"the file has over {MAX_OBJECT_COUNT:,} arrays or groups, which is the limit"
        raise LimitError(cause, "Save the bursts as the rows of one array, or in several files.")


@contextmanager
def convert_errors(format_name: str) -> Iterator[None]:
    """Report any exception as a damaged file, because the formats' libraries raise all kinds."""
    try:
        yield
    except JudderError, KeyboardInterrupt, SystemExit:
        raise
    except MemoryError:
        cause = "reading the file needs more memory than the limit for its size"
        raise LimitError(cause, "If it is not damaged, save it without compression.") from None
    except BaseException as error:  # a Rust panic does not derive from Exception
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        cause = f"the file is truncated, damaged or not {format_name} ({detail})"
        converted = InputError(cause, "Copy or export it again.")
        converted.add_note(traceback.format_exc())  # unlike `__cause__`, a note is pickled
        raise converted from error


def run_guarded[Result](read: Callable[[], Result], file_size: int, format_name: str) -> Result:
    """Return `read()`, which must be picklable. Any failure raises a `JudderError`."""
    if not hasattr(os, "fork"):
        with convert_errors(format_name):
            return read()
    memory_bytes = int(_MEMORY_MARGIN * _compute_unpacked_limit(file_size))
    cpu_seconds = max(MIN_CPU_SECONDS, math.ceil(CPU_SECONDS_PER_MB * file_size / 1e6))
    input_descriptor, output_descriptor = os.pipe()
    # The child uses none of the threads that BLAS and Arrow have started.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        pid = os.fork()
    if not pid:
        try:
            with os.fdopen(output_descriptor, "wb") as output:
                try:
                    with convert_errors(format_name):
                        _limit_process(memory_bytes, cpu_seconds)
                        output.write(pickle.dumps(read()))
                except JudderError as error:
                    output.write(pickle.dumps(error))
        finally:
            os._exit(0)
    os.close(output_descriptor)
    try:
        with os.fdopen(input_descriptor, "rb") as pipe:
            data = pipe.read()
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    try:
        result = pickle.loads(data)
    except EOFError, pickle.UnpicklingError:
        raise LimitError(
            f"the file is damaged or unpacks to too much: reading it as {format_name} crashed, or "
            f"exceeded the limit of {memory_bytes / 1e6:,.0f} MB or {cpu_seconds:,} s for its size",
            "Copy or export it again, without compression.",
        ) from None
    if isinstance(result, JudderError):
        raise result
    return cast(Result, result)


def _compute_unpacked_limit(file_size: float) -> float:
    return max(MIN_UNPACKED_LIMIT, MAX_COMPRESSION_RATIO * file_size)


def _limit_process(memory_bytes: int, cpu_seconds: int) -> None:
    import resource

    gc.freeze()  # a collection would copy the parent's pages
    faulthandler.disable()
    limits = {resource.RLIMIT_CPU: cpu_seconds, resource.RLIMIT_CORE: 0}
    if sys.platform == "linux":
        data_pages = int(Path("/proc/self/statm").read_text().split()[5])
        limits[resource.RLIMIT_DATA] = data_pages * resource.getpagesize() + memory_bytes
    for kind, limit in limits.items():
        inherited = resource.getrlimit(kind)[0]
        limit = limit if inherited == resource.RLIM_INFINITY else min(limit, inherited)
        resource.setrlimit(kind, (limit, limit))
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(60 * cpu_seconds)  # ends a deadlock, which uses no CPU time
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # a crashing library prints its own report
