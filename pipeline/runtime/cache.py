"""The descriptor cache: one file for each extractor and image."""

import os
from collections.abc import Container, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from platformdirs import user_cache_path

from reidfuse.data import expand_user_path
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.files import open_atomic
from reidfuse.pipeline.runtime.io import PathLike

MAX_BYTES = 20 * 10**9
CHECKSUM_SEED = 0x5EED  # Nonzero, so that an all-zero file, as left by a power failure, is invalid.


class FeatureCache:
    """A store of descriptors on disk, keyed by extractor and image content.

    Each entry is written atomically and has a checksum, so runs can share a cache or be killed. A corrupt
    entry counts as a cache miss.

    Parameters
    ----------
    directory : path, optional
        By default ``$REIDFUSE_CACHE``, or else the user's cache directory. Only its subdirectory
        ``reidfuse-descriptors`` is written or cleared.
    max_bytes : int, default=20 GB
        `trim` evicts the least recently used entries above this size.
    is_temporary : bool, default=False
        Whether `write` discards its entry once the directory is deleted, instead of recreating it.
    """

    def __init__(
        self, directory: PathLike | None = None, max_bytes: int = MAX_BYTES, *, is_temporary: bool = False
    ) -> None:
        if directory is None:
            directory = os.environ.get("REIDFUSE_CACHE") or user_cache_path("reidfuse", appauthor=False)
        self.directory = expand_user_path(directory).absolute()
        self.max_bytes = max_bytes
        self.is_temporary = is_temporary
        self._root = self.directory / "reidfuse-descriptors"

    def create(self) -> None:
        """Create the directory with mode 700, because descriptors of people are personal data."""
        try:
            self._root.mkdir(mode=0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create a cache in {self.directory} ({error.strerror}). Set `cache` to another "
                "directory, or use `cache=False`."
            ) from error

    def touch_entry(self, namespace: str, key: str) -> bool:
        """Mark an entry as recently used, and return whether it exists."""
        try:
            os.utime(f"{self._root}/{namespace}/{key}")
        except OSError:
            return False
        return True

    def read(self, namespace: str, key: str, width: int) -> NDArray[np.float32] | None:
        """Return a descriptor of `width` values, or None if the entry is missing or corrupt."""
        words = np.empty(width + 1, np.uint32)
        try:
            with open(f"{self._root}/{namespace}/{key}", "rb", buffering=0) as file:  # noqa: PTH123 (hot loop)
                is_complete = file.readinto(words.data) == words.nbytes
        except OSError:
            return None
        is_valid = is_complete and words[-1] == compute_checksum(words[:-1])
        return words[:-1].view(np.float32) if is_valid else None

    def write(self, namespace: str, key: str, descriptor: np.ndarray) -> None:
        """Store a descriptor."""
        words = np.ascontiguousarray(descriptor, np.float32).view(np.uint32)
        path, is_written = f"{self._root}/{namespace}/{key}", False
        try:
            with open_atomic(path, lambda: words.nbytes + 4, create_parents=not self.is_temporary) as file:
                file.write(words.data)
                file.write(compute_checksum(words).tobytes())
                is_written = True
        except FileNotFoundError, FileExistsError:
            pass  # Another process cleared the cache. A lost entry is recomputed when it is read.
        except PermissionError:
            if not is_written:  # Otherwise the rename failed: on Windows, another process has the entry open.
                raise

    def get_usage(self) -> tuple[int, int]:
        """Return the number of entries and their total size in bytes."""
        sizes = [size for _, size, _ in self._iter_entries()]
        return len(sizes), sum(sizes)

    def trim(self) -> None:
        """Evict the least recently used entries until the rest fit in `max_bytes`."""
        total_bytes = 0
        for _, size, path in sorted(self._iter_entries(), reverse=True):
            total_bytes += size
            if total_bytes > self.max_bytes:
                _delete_entry(path)

    def clear(self) -> None:
        """Delete every entry, except on Windows those that another process has open."""
        for _, _, path in list(self._iter_entries()):
            _delete_entry(path)
        for directory in list(self._root.glob("*/")):
            with suppress(OSError):  # Another process is writing to it.
                directory.rmdir()

    def remove_images(self, digests: Container[str]) -> None:
        """Delete every entry whose key is one of `digests`, alone or followed by a hyphen and a suffix.

        Incomplete files are deleted too, because their names do not identify the image.
        """
        for directory in self._root.glob("*/"):
            with suppress(FileNotFoundError), os.scandir(directory) as entries:
                for entry in entries:
                    if entry.name.partition("-")[0] in digests or entry.name.endswith(".partial"):
                        Path(entry.path).unlink(missing_ok=True)

    def _iter_entries(self) -> Iterator[tuple[int, int, str]]:
        for directory in self._root.glob("*/"):
            with suppress(FileNotFoundError, PermissionError), os.scandir(directory) as entries:
                for entry in entries:
                    with suppress(FileNotFoundError, PermissionError):  # Windows: deletion is pending.
                        stat_result = entry.stat()
                        yield stat_result.st_mtime_ns, stat_result.st_size, entry.path


def _delete_entry(path: str) -> None:
    with suppress(FileNotFoundError, PermissionError):  # Windows cannot delete a file that is open.
        Path(path).unlink()


def compute_checksum(words: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return the checksum of each row of `words`."""
    return np.asarray(np.add.reduce(words, axis=-1, dtype=np.uint32, initial=CHECKSUM_SEED))
