"""WAV and related formats, through libsndfile. Integer samples are scaled to ±1."""

import io
import re
import shutil
import tempfile
from dataclasses import replace
from functools import partial
from html import unescape
from itertools import count, takewhile
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np
import soundfile

from judder.recordings.attributes import Attributes
from judder.recordings.columns import BLOCK_LENGTH, Array, Calibration, Column, Contents, Values
from judder.recordings.formats import ReadRequest

FORMAT_NAME = "a WAV file"
_SAMPLE_BYTES = dict.fromkeys(("PCM_S8", "PCM_U8", "ULAW", "ALAW"), 1)
_SAMPLE_BYTES |= {"PCM_16": 2, "PCM_24": 3, "PCM_32": 4, "FLOAT": 4, "DOUBLE": 8}
# A Digiducer's format, serial number, counts per m/s² of each channel, and date.
_DIGIDUCER = re.compile(rb"(?<!\d)1\d{6}(\d{5})(\d{5})\d{6}(?!\d)")
_FULL_SCALE_COUNTS = 1 << 23
_UNKNOWN_SIZE = 0x7FFE_FFFF  # a streaming recorder declares more than this size
_MAX_CHUNK_BYTES, _MAX_CHUNK_COUNT = 1 << 16, 1000  # of the chunks other than the samples
_TRAILING_CHUNK = re.compile(rb"LIST|id3 |ID3 |bext|iXML|cue |smpl|CAL1|JUNK|_PMX|guan")


class _SoundStream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """Prevent the seek after each read, which fails at an end that is not declared."""
        return False


def read(request: ReadRequest) -> Contents:
    with request.path.open("rb") as file:
        chunks = SoundChunks(file)
    size, contents = chunks.declared_size, Contents([])
    with soundfile.SoundFile(request.path) as sound:
        attributes = Attributes(_parse_tags(sound, chunks.others) | {"fs": sound.samplerate})
        if chunks.data_offset and sound.subtype in _SAMPLE_BYTES:
            # Raw samples are read in place, regardless of the length in the header.
            frame_size = _SAMPLE_BYTES[sound.subtype] * sound.channels
            endian = chunks.byte_order if sound.endian == "FILE" else sound.endian
            layout = (sound.samplerate, sound.channels, sound.subtype, endian, "RAW")
            frames = _RawFrames(request.path, chunks.data_offset, frame_size, layout)
            length, declared = chunks.actual_size // frame_size, size and size // frame_size
            channels = [Values(length, partial(frames.read, i)) for i in range(sound.channels)]
        elif size not in (None, chunks.actual_size):
            raise ValueError(f"it declares {size:,} bytes, but has {chunks.actual_size:,}")
        else:
            declared = sound.frames if sound.frames < 1 << 62 else None
            request.scratch.check_capacity(4 * sound.channels * (declared or 0))
            channels = _decode_samples(request)
    counts = _DIGIDUCER.search(chunks.others.get(b"CAL1", b""))
    if b"CAL1" in chunks.others and not counts:
        contents.notes.append("the CAL1 chunk contains no known calibration in m/s²")
    for index, values in enumerate(channels):
        metadata = replace(attributes.resolve("", index, len(channels)), length=declared)
        if counts and index < 2 and (sensitivity := int(counts[index + 1])):
            calibration = Calibration(_FULL_SCALE_COUNTS / sensitivity, "m/s2", "stored")
            metadata = replace(metadata, calibration=calibration)
        contents.columns.append(Column("", values, metadata))
    return contents


class _RawFrames(NamedTuple):
    path: Path
    offset: int
    frame_size: int
    layout: tuple[Any, ...]  # the arguments of `SoundFile` after the mode

    def read(self, channel: int, start: int, end: int) -> Array:
        parts, step = [np.empty(0)], max(4 * BLOCK_LENGTH // self.frame_size, 1)
        for index in range(start, end, step):
            size, offset = min(step, end - index) * self.frame_size, index * self.frame_size
            data = np.fromfile(self.path, np.uint8, size, offset=self.offset + offset)
            with soundfile.SoundFile(io.BytesIO(data.data), "r", *self.layout) as block:
                parts.append(block.read(always_2d=True)[:, channel].copy())
        return np.concatenate(parts)


def _decode_samples(request: ReadRequest) -> list[Values]:
    """Decode a compressed file to its real end."""
    with request.path.open("rb") as file, tempfile.TemporaryFile() as copy:
        head = file.read(26)
        if head.startswith(b"fLaC"):  # clear the count of samples, which has 36 bits
            head = head[:21] + bytes([head[21] & 0xF0, 0, 0, 0, 0])
        copy.write(head)
        shutil.copyfileobj(file, copy)
        copy.seek(0)
        with _SoundStream(copy.fileno(), closefd=False) as stream:
            length = BLOCK_LENGTH // stream.channels
            blocks = (stream.read(length, "float32", always_2d=True) for _ in count())
            return request.scratch.store_table(block.T for block in takewhile(len, blocks))


def _parse_tags(sound: soundfile.SoundFile, chunks: dict[bytes, bytes]) -> dict[str, Any]:
    """Parse the comments, the Broadcast Wave chunk, and a field recorder's track list."""
    broadcast = chunks.get(b"bext", b"")
    description = broadcast[:256].partition(b"\x00")[0].decode(errors="replace")
    pattern = r"([^\W\d][\w /]{0,40}?) ?[:=] ?([^;\r\n]+?)\s*(?=[;\r\n]|, ?\D|$)"
    tags = {"date": sound.date, **dict(re.findall(pattern, f"{sound.comment}\n{description}"))}
    if date := re.fullmatch(rb"(\d{4}).(\d\d).(\d\d)(\d\d).(\d\d).(\d\d)", broadcast[320:338]):
        tags["start"] = b"%b-%b-%b %b:%b:%b" % date.groups()
    for track in chunks.get(b"iXML", b"").decode(errors="replace").split("<TRACK>")[1:]:
        number = re.search(r"<INTERLEAVE_INDEX>\s*(\d{1,4})", track)
        if number and (name := re.search(r"<NAME>([^<]+)", track)):
            tags[f"channel {number[1]} name"] = unescape(name[1])
    return tags


class SoundChunks:
    """The chunks of `file`.

    Attributes:
        data_offset: That of the first sample, or 0 if there is none or the format is another.
        declared_size: The bytes of samples according to the header, if it knows them.
        actual_size: The bytes of samples in the file.
        others: The start of each other chunk, by name.
    """

    def __init__(self, file: IO[bytes]) -> None:
        self._file, magic, self._size = file, file.read(4), file.seek(0, io.SEEK_END)
        self._is_wave64 = magic == b"riff"  # names have 16 bytes, and sizes include the header
        is_big_endian = magic in (b"RIFX", b"FORM")
        self.byte_order: Literal["little", "big"] = "big" if is_big_endian else "little"
        self.data_offset = self.actual_size = 0
        self.declared_size: int | None = None
        self.others: dict[bytes, bytes] = {}
        offset = 40 if self._is_wave64 else 12
        for _ in range(_MAX_CHUNK_COUNT * (magic in (b"RIFF", b"RF64", b"RIFX", b"FORM", b"riff"))):
            if not (chunk := self._read_header(offset)):
                break
            name, start, size = chunk
            if name in (b"data", b"SSND") and not self.data_offset:
                if magic == b"RF64" and len(self.others.get(b"ds64", b"")) >= 16:
                    size = int.from_bytes(self.others[b"ds64"][8:16], "little")
                end = self._find_data_end(start, size)
                # AIFF has an offset and a block size before its samples.
                lead = 8 + int.from_bytes(self._read(start, 4)) if name == b"SSND" else 0
                self.data_offset, self.actual_size = start + lead, max(end - start - lead, 0)
                is_unknown = magic != b"RF64" and max(_UNKNOWN_SIZE, end - start) < size < 1 << 32
                self.declared_size, size = None if is_unknown else max(size - lead, 0), end - start
            else:
                self.others[name] = self._read(start, min(size, _MAX_CHUNK_BYTES))
            offset = self._get_next_offset(start, size)

    def _read(self, offset: int, count: int) -> bytes:
        self._file.seek(min(offset, self._size))
        return self._file.read(count)

    def _read_header(self, offset: int) -> tuple[bytes, int, int] | None:
        """Return a chunk's name, and the offset and size of its body."""
        header = self._read(offset, width := 24 if self._is_wave64 else 8)
        size = int.from_bytes(header[16 if self._is_wave64 else 4 :], self.byte_order)
        if len(header) < width or not re.match(rb"[ -~]{4}", header):
            return None
        return header[:4], offset + width, max(size - width * self._is_wave64, 0)

    def _get_next_offset(self, start: int, size: int) -> int:
        return start + size + -size % (8 if self._is_wave64 else 2)

    def _find_data_end(self, start: int, size: int) -> int:
        """Return the declared end if only chunks follow it, or else the start of those chunks."""
        ends = (self._get_next_offset(start, size), start + size)  # some writers do not pad
        if start + size <= self._size and any(map(self._has_only_chunks, ends)):
            return start + size
        offset = max(self._size - _MAX_CHUNK_BYTES, start)
        matches = list(_TRAILING_CHUNK.finditer(self._read(offset, -1)))[:_MAX_CHUNK_COUNT]
        candidates = (offset + match.start() for match in matches)
        return next(filter(self._has_only_chunks, candidates), self._size)

    def _has_only_chunks(self, offset: int) -> bool:
        for _ in range(_MAX_CHUNK_COUNT):
            if not (chunk := self._read_header(offset)) or chunk[1] + chunk[2] > self._size:
                # Taggers append ID3 to any file, and some recorders pad to a complete sector.
                rest = self._read(offset, 4096)
                is_tag = re.match(rb"(?s)ID3[\x02-\x04]\x00|TAG.{125}\Z", rest)
                return bool(is_tag) or (len(rest) < 4096 and not rest.strip(b"\x00"))
            offset = self._get_next_offset(*chunk[1:])
        return False
