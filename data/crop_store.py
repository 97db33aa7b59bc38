"""A temporary file of decoded crops, so that a frame is decoded once and no crop stays in memory."""

import hashlib
import os
import tempfile
import threading
import weakref
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray


def hash_pixels(pixels: NDArray[np.uint8]) -> str:
    """Return a hexadecimal digest of a contiguous array's shape and values."""
    digest = hashlib.sha256(f"pixels {pixels.shape}".encode())
    digest.update(pixels.data)
    return digest.hexdigest()[:32]


class CropStore:
    """An append-only file of pixels, which is deleted when the last reference to it is dropped.

    A pickled store contains only `path`, through which worker processes on this machine read the file.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._file: IO[bytes]
        # An unlinked file is deleted even if the process is killed, but only /proc gives it a path.
        fd_directory = Path(f"/proc/{os.getpid()}/fd")
        if fd_directory.is_dir():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
            self.path = fd_directory / str(self._file.fileno())
        else:
            self._file = tempfile.NamedTemporaryFile(prefix="reidfuse-", delete_on_close=False)  # noqa: SIM115
            self.path = Path(self._file.name)
        weakref.finalize(self, self._file.close)

    def __getstate__(self) -> dict[str, Any]:
        return {"path": self.path}

    def append(self, pixels: NDArray[np.uint8]) -> int:
        """Write a contiguous array, and return its offset in the file."""
        with self._lock:
            offset = self._file.tell()
            try:
                self._file.write(pixels.data)
                self._file.flush()
            except OSError as error:
                error_hint = (
                    f"Decoded crops need over {offset + pixels.nbytes:,} bytes. Free space, or set TMPDIR"
                )
                raise OSError(
                    error.errno, f"{error.strerror}. {error_hint}", tempfile.gettempdir()
                ) from error
        return offset


@dataclass(frozen=True)
class DecodedCrop:
    """The result of decoding a record.

    Attributes
    ----------
    source : hashable
        The `Record.source` that was decoded.
    digest : str
        `hash_pixels` of the crop.
    shape : tuple of int
    store : CropStore or None
        The file that contains the pixels. None for a whole image file, which is cheap to decode again.
    offset : int
    """

    source: Hashable
    digest: str
    shape: tuple[int, ...]
    store: CropStore | None = None
    offset: int = 0

    def read_pixels(self) -> NDArray[np.uint8] | None:
        """Return the stored pixels, or None if this process cannot read `store`, as on a remote worker."""
        pixels = np.zeros(self.shape, np.uint8)
        with suppress(OSError):
            if self.store is not None and self.store.path.is_file():
                with self.store.path.open("rb") as file:
                    file.seek(self.offset)
                    file.readinto(pixels.data)
                # After the store is closed, its path may refer to another file.
                return pixels if hash_pixels(pixels) == self.digest else None
        return None
