"""Binary rows of 32-bit words, of which the last is a checksum."""

from collections.abc import Sequence

import numpy as np

from reidfuse.pipeline.gallery.database import CorruptDataError
from reidfuse.pipeline.runtime.cache import compute_checksum

WORD_SIZE = 4
LENGTH_ERROR = "a vector is missing or has a wrong length"


def serialize_rows(rows: np.ndarray) -> list[bytes]:
    """Set the checksum of each row of a structured array, and return the rows as bytes."""
    words = rows.view("<u4").reshape(len(rows), -1)
    words[:, -1] = compute_checksum(words[:, :-1])
    return [row.tobytes() for row in words]


def parse_rows(blobs: Sequence[bytes], dtype: np.dtype) -> np.ndarray:
    """Invert `serialize_rows`. Raises `CorruptDataError` for a wrong length or checksum."""
    if set(map(type, blobs)) - {bytes} or set(map(len, blobs)) - {dtype.itemsize}:
        raise CorruptDataError(LENGTH_ERROR)
    return split_rows(b"".join(blobs), len(blobs), dtype.itemsize).reshape(-1).view(dtype)


def split_rows(data: bytes, row_count: int, row_size: int) -> np.ndarray:
    """Return concatenated rows of `row_size` bytes as a matrix of words, after verifying their checksums."""
    if not row_size or row_size % WORD_SIZE or len(data) != row_count * row_size:
        raise CorruptDataError(LENGTH_ERROR)
    words = np.frombuffer(data, "<u4").reshape(row_count, row_size // WORD_SIZE)
    if (words[:, -1] != compute_checksum(words[:, :-1])).any():
        raise CorruptDataError("a vector has a wrong checksum")
    return words


def verify_row(blob: object) -> None:
    """Raise `CorruptDataError` unless `blob` is a row with a correct checksum."""
    if not isinstance(blob, bytes):
        raise CorruptDataError(LENGTH_ERROR)
    split_rows(blob, 1, len(blob))
