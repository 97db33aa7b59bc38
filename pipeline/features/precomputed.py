"""Descriptors that are read from a NumPy archive instead of being computed."""

import hashlib
import os
import time
from collections.abc import Hashable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from unicodedata import normalize

import numpy as np

from reidfuse.data import Record, expand_user_path, hash_image
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import Crop, Extractor
from reidfuse.pipeline.runtime.io import read_arrays

HASHES_KEY = "image_hashes"
ERROR_HINT = "Save it with numpy.savez: 'paths' as strings, and a matrix with one row per path."
MAX_ABSOLUTE_VALUE = 1e15  # Sums of squares must fit in float32.
MAX_IDLE_SECONDS = 60


@dataclass(eq=False)
class _DescriptorTable:
    matrix: np.ndarray
    row_by_image: dict[Hashable, int]  # The keys are hashes, or tuples of path components.
    has_hashes: bool
    file_version: Hashable
    access_time: float = 0.0


# A preset reads its matrices in a cycle, so a smaller LRU cache would miss on every access.
_loaded_tables: dict[tuple[str, str], _DescriptorTable] = {}


class PrecomputedExtractor(Extractor):
    """Looks descriptors up in the matrix `key` of `file`.

    An image is identified by its content and box if `file` has "image_hashes", and otherwise by the longest
    suffix of its path.
    """

    native_distance = "cosine"

    def __init__(self, file: str = "", key: str = "") -> None:
        self.file = file
        self.key = key

    def get_environment(self) -> dict[str, str]:
        return {"content": _hash_file(self.file, _get_file_version(self.file))}

    def get_descriptor_length(self) -> int:
        return int(self._get_table().matrix.shape[1])

    def describe(self, crop: Crop) -> np.ndarray:
        table = self._get_table()
        path = crop.source.path if isinstance(crop.source, Record) else crop.source
        if not isinstance(path, str | os.PathLike):
            raise InputError(f"The descriptors in {self.file} are looked up by file. Pass images as paths.")
        if table.has_hashes:
            row = table.row_by_image.get(crop.derive(_hash_source))
            hint = (
                "It has no image with this content and box. Run `reidfuse extract` on data that includes it."
            )
        else:
            path_components = _split_path(expand_user_path(path).absolute())
            suffixes = (path_components[start:] for start in range(len(path_components)))
            row = next(
                (table.row_by_image[suffix] for suffix in suffixes if suffix in table.row_by_image), None
            )
            hint = "Add it under its relative path."
        if row is None:
            raise InputError(f"{self.file} has no descriptor for {path}. {hint}")
        if not np.abs(table.matrix[row], dtype=np.float64).max() <= MAX_ABSOLUTE_VALUE:
            raise InputError(
                f"{self.file} has NaN or a value beyond {MAX_ABSOLUTE_VALUE:g} in row {row} ({path})."
            )
        return np.asarray(table.matrix[row])

    def _get_table(self) -> _DescriptorTable:
        table, file_version = _loaded_tables.get((self.file, self.key)), _get_file_version(self.file)
        if table is None or table.file_version != file_version:
            for cache_key, cached_table in list(_loaded_tables.items()):
                if time.monotonic() - cached_table.access_time > MAX_IDLE_SECONDS:
                    _loaded_tables.pop(cache_key, None)
            table = _loaded_tables[self.file, self.key] = _read_table(self.file, self.key, file_version)
        table.access_time = time.monotonic()
        return table


def _read_table(file: str, key: str, file_version: Hashable) -> _DescriptorTable:
    arrays = read_arrays(file, ERROR_HINT, ("paths", HASHES_KEY, key))
    for required_key in "paths", key:
        if required_key not in arrays:
            available_keys = ", ".join(read_arrays(file, ERROR_HINT))
            raise InputError(f"{file} has no {required_key!r}, only {available_keys}. {ERROR_HINT}")
    paths, matrix = arrays["paths"].ravel(), arrays[key]
    if paths.dtype.kind not in "SU":
        raise InputError(f"{file} has {paths.dtype} under 'paths'. {ERROR_HINT}")
    if matrix.ndim != 2 or len(matrix) != len(paths) or matrix.dtype.kind not in "fiub" or not matrix.size:
        raise InputError(
            f"{file} has {len(paths)} paths, but {key!r} is {matrix.dtype} {matrix.shape}. {ERROR_HINT}"
        )
    if (hashes := arrays.get(HASHES_KEY)) is not None:
        if hashes.shape != paths.shape or hashes.dtype.kind != "U":
            raise InputError(
                f"{file} has {len(paths)} paths, but {HASHES_KEY!r} is {hashes.dtype} {hashes.shape}. "
                "Keep one hash per path, or omit the key to look images up by path."
            )
        return _DescriptorTable(
            matrix, {digest: row for row, digest in enumerate(hashes.tolist())}, True, file_version
        )
    row_by_path: dict[Hashable, int] = {_split_path(path): row for row, path in enumerate(paths.tolist())}
    if len(row_by_path) < len(paths):
        raise InputError(f"{file} lists a path twice. Use one image file per crop.")
    return _DescriptorTable(matrix, row_by_path, False, file_version)


def _get_file_version(file: str) -> Hashable:
    stat_result = Path(file).stat()
    return stat_result.st_ino, stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


@lru_cache(maxsize=64)
def _hash_file(file: str, file_version: Hashable) -> str:
    with Path(file).open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _hash_source(crop: Crop) -> str:
    return hash_image(crop.source)


def _split_path(path: str | bytes | Path) -> tuple[str, ...]:
    """Return the components of `path`, with backslashes as separators and Unicode normalized to NFC."""
    return PurePosixPath(normalize("NFC", os.fsdecode(path)).replace("\\", "/")).parts
