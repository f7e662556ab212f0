"""Decoding of binary numbers that a JSON message carries as base64 or hexadecimal text."""

import base64
import re
from typing import Any

import numpy as np

from judder.errors import RecordError

ENCODING_HINT = (
    "int8, uint8, int16, uint16, int32, uint32, float32 or float64, then -le or -be, and then -hex "
    "if the text is hexadecimal instead of base64: int16-le, int16-be-hex."
)
_ENCODING = re.compile(r"(u?int(?:8|16|32)|float(?:32|64))(?:-(le|be)|(?<=8))(-hex)?")


class BinaryEncoding:
    """The value of a map's key `encoding`, such as `int16-be-hex`."""

    def __init__(self, encoding: str) -> None:
        match = _ENCODING.fullmatch(encoding)
        if match is None:
            raise RecordError(f"`encoding` is {encoding!r}", f"Use {ENCODING_HINT}")
        self.dtype: np.dtype[Any] = np.dtype(match[1]).newbyteorder(
            "<" if match[2] == "le" else ">"
        )
        self.text_format = "hexadecimal" if match[3] else "base64"

    def decode(self, text: str) -> bytes:
        """Return the bytes of `text`, which may contain whitespace. Raises `ValueError`."""
        compact = "".join(text.split())
        if self.text_format == "hexadecimal":
            return bytes.fromhex(re.sub("0[xX]|[:-]", "", compact))
        unpadded = compact.rstrip("=")  # standard or URL-safe, with or without padding
        return base64.b64decode(unpadded + "=" * (-len(unpadded) % 4), b"-_", validate=True)
