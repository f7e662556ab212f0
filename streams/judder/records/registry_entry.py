"""The records of the registry topic: MessagePack maps whose key `entry` gives their type."""

import hashlib
import uuid
import zlib
from collections.abc import Iterable
from typing import Literal

import msgspec

from judder.errors import RecordError
from judder.records.versioning import check_size, decode_versioned

VERSION = 1
MAX_PLANT_BYTES = 32_000_000  # before compression
LEARNED_KEY_PREFIX = b"learned/"
ActivationScope = Literal["machine", "type"]


class _TaggedEntry(msgspec.Struct, frozen=True, kw_only=True, tag_field="entry"):
    v: int = VERSION


class StoredModel(_TaggedEntry, frozen=True, tag="model"):
    """An uploaded model file, which scores nothing until an `Activation` names it."""

    model: bytes  # from `encode_model`
    author: str


class Activation(_TaggedEntry, frozen=True, tag="activation"):
    """The assignment of a stored model to one slot of a machine or a machine type."""

    scope: ActivationScope
    name: str  # of the machine or the type
    slot: str
    model: str | None  # the model's id; None empties the slot
    action: Literal["activate", "rollback"]
    author: str
    note: str | None = None


class StoredPlant(_TaggedEntry, frozen=True, tag="plant"):
    """The text of a plant file, compressed so that a large plant fits into one record."""

    packed: bytes  # UTF-8, compressed with zlib
    author: str
    note: str | None = None
    # The entry takes effect only if the plant file has this `revision` before it. The first has "".
    base_revision: str | msgspec.UnsetType = msgspec.UNSET
    # The machines that the base version lacks, from `pack_names`. Unset stands for all machines.
    added: bytes | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def from_text(cls, text: str, author: str, note: str | None = None) -> StoredPlant:
        """Compress a plant file. Raises `RecordError` if it exceeds `MAX_PLANT_BYTES`."""
        data = text.encode()
        if len(data) > MAX_PLANT_BYTES:
            raise RecordError(
                f"the plant file has {len(data):,} bytes; the limit is {MAX_PLANT_BYTES:,}",
                "Move the settings that machines share into [types].",
            )
        return cls(zlib.compress(data), author, note)

    @property
    def revision(self) -> str:
        """A hash of the content, which a backup and a change of prefix preserve."""
        return hashlib.sha256(self.packed).hexdigest()[:20]

    def decompress_text(self) -> str:
        """Return the text. Raises `RecordError` if it is damaged or exceeds `MAX_PLANT_BYTES`."""
        return _decompress(self.packed)

    def list_added_machines(self) -> list[str] | None:
        """Return the names in `added`, or None. Raises `RecordError` if they are damaged."""
        return None if self.added is msgspec.UNSET else _decompress(self.added).split("\n")


def pack_names(names: Iterable[str]) -> bytes:
    return zlib.compress("\n".join(names).encode())


def _decompress(packed: bytes) -> str:
    decompressor = zlib.decompressobj()
    try:
        data = decompressor.decompress(packed, MAX_PLANT_BYTES + 1)
        if decompressor.eof:
            return data.decode()
    except zlib.error, UnicodeError:
        pass
    raise RecordError("the stored plant file is damaged")


class LearnedBaselineEntry(_TaggedEntry, frozen=True, tag="learned"):
    """A copy of a baseline that a worker has learned. It activates nothing."""

    machine: str
    model: bytes  # from `encode_model`
    # The position in the chunk topic of the record that completed the baseline.
    partition: int
    offset: int


RegistryEntry = StoredModel | Activation | StoredPlant | LearnedBaselineEntry


def generate_unique_key(entry: StoredModel | Activation | StoredPlant) -> bytes:
    """Generate a random Kafka key, so that compaction keeps the complete history."""
    return f"{entry.__struct_config__.tag}/{uuid.uuid4().hex}".encode()


def build_learned_key(machine: str, model_id: str) -> bytes:
    """Build a baseline's Kafka key. It is the same on every replay, so compaction keeps one."""
    return LEARNED_KEY_PREFIX + f"{model_id}/{machine}".encode()


def encode_registry_entry(entry: RegistryEntry) -> bytes:
    """Encode an entry. Raises `RecordError` if it does not fit into one record."""
    data = msgspec.msgpack.encode(entry)
    check_size(f"stored {entry.__struct_config__.tag}", data)
    return data


def decode_registry_entry(data: bytes) -> RegistryEntry:
    check_size("registry entry", data)
    return decode_versioned("registry entry", data, RegistryEntry, VERSION)
