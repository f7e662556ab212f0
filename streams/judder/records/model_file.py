"""The model file: arrays, settings and provenance in MessagePack, and never a pickle."""

import hashlib
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

import msgspec

from judder.errors import InputError, RecordError
from judder.records.limits import MAX_RECORD_BYTES, MAX_SAMPLES, MIN_SAMPLES
from judder.records.versioning import DECODE_ERRORS, check_size, decode_versioned

if TYPE_CHECKING:
    from numpy.typing import NDArray

VERSION = 1
# The model and the registry entry around it must fit into one record.
MAX_MODEL_BYTES = MAX_RECORD_BYTES - 10_000
ModelKind = Literal["health", "baseline", "diagnosis"]
ArrayDtype = Literal["<f8", "<f4", "<i8", "<i4", "|b1"]


class StoredArray(msgspec.Struct, frozen=True):
    """A numpy array, as bytes in C order."""

    dtype: ArrayDtype
    shape: tuple[int, ...]
    data: bytes


class ModelFile(msgspec.Struct, frozen=True):
    """A trained `health` or `diagnosis` model, or a `baseline` that a machine has learned."""

    v: int
    id: Annotated[str, msgspec.Meta(pattern=r"\A\w[\w.-]{0,63}\Z")]
    kind: ModelKind
    settings: dict[str, Any]
    arrays: dict[str, StoredArray]
    provenance: dict[str, Any]  # where the model came from, which has no effect on scoring
    checksum: str  # SHA-256 of `kind`, `settings` and `arrays`

    @classmethod
    def build(
        cls,
        kind: ModelKind,
        settings: dict[str, Any],
        arrays: Mapping[str, NDArray[Any]],
        provenance: dict[str, Any],
        id: str | None = None,
    ) -> ModelFile:
        """Build a model from numpy arrays. The default `id` is the start of the checksum."""
        stored_arrays = {
            name: StoredArray(cast(ArrayDtype, array.dtype.str), array.shape, array.tobytes())
            for name, array in arrays.items()
        }
        checksum = _compute_checksum(kind, settings, stored_arrays)
        model_id = id or checksum[:12]
        return cls(VERSION, model_id, kind, settings, stored_arrays, provenance, checksum)

    def get_array(self, name: str) -> NDArray[Any]:
        """Return a copy of the array `name`. Raises `RecordError` if it is missing or malformed."""
        import numpy as np

        try:
            stored = self.arrays[name]
            return np.frombuffer(stored.data, stored.dtype).reshape(stored.shape).copy()
        except KeyError, ValueError:
            raise RecordError(f"model {self.id} has no usable array {name!r}") from None

    @property
    def slot(self) -> str:
        """The registry slot. A machine or a type has at most one active model in each slot."""
        return str(self.settings.get("slot", self.kind))

    @property
    def window(self) -> int | None:
        """The number of samples in the windows that the model was trained on."""
        return self.settings.get("window")


def encode_model(model: ModelFile) -> bytes:
    """Encode a model. Raises `RecordError` if it is too large for the registry."""
    data = msgspec.msgpack.encode(model)
    if len(data) > MAX_MODEL_BYTES:
        raise RecordError(f"the model has {len(data):,} bytes; the limit is {MAX_MODEL_BYTES:,}")
    return data


def decode_model(data: bytes) -> ModelFile:
    """Decode a model and verify its checksum. Invalid `data` raises only `RecordError`."""
    check_size("model", data)
    model = decode_versioned("model", data, ModelFile, VERSION)
    try:
        msgspec.json.encode((model.settings, model.provenance))
        checksum = _compute_checksum(model.kind, model.settings, model.arrays)
    except (TypeError, *DECODE_ERRORS):
        raise RecordError("the model's settings and provenance must be JSON values") from None
    if checksum != model.checksum:
        raise RecordError("the model is damaged: its checksum does not match")
    window = model.window
    if window is not None and not (type(window) is int and MIN_SAMPLES <= window <= MAX_SAMPLES):
        raise RecordError(
            f"the model's `window` is {reprlib.repr(window)}; it must be an integer from "
            f"{MIN_SAMPLES} to {MAX_SAMPLES:,}"
        )
    return model


def read_model(path: Path) -> ModelFile:
    """Read a model file. Any failure raises an `InputError` that names `path`."""
    try:
        with path.open("rb") as file:
            return decode_model(file.read(MAX_RECORD_BYTES))
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from None
    except RecordError as error:
        fix = error.fix or "Give a file that `judder train` or `judder models export` wrote."
        raise InputError(f"{path}: {error.cause}", fix) from None


def write_model(model: ModelFile, path: Path) -> None:
    try:
        path.write_bytes(encode_model(model))
    except OSError as error:
        raise InputError(f"cannot write the model {path}: {error.strerror}") from None


def _compute_checksum(
    kind: ModelKind, settings: dict[str, Any], arrays: dict[str, StoredArray]
) -> str:
    content = msgspec.msgpack.encode((kind, settings, arrays), order="deterministic")
    return hashlib.sha256(content).hexdigest()
