"""Text, CSV, JSON and NumPy archive files, written atomically."""

import csv
import io
import json
import os
from collections.abc import Container, Iterable, Mapping
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from reidfuse.data import expand_user_path
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.files import open_atomic, write_bytes

PathLike = str | os.PathLike[str]
MEMBER_OVERHEAD_BYTES = 300  # The ZIP and NPY headers of one array.
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text."""
    write_bytes(path, text.encode(errors="backslashreplace"))


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return CSV text. A string that a spreadsheet would evaluate as a formula gets a leading apostrophe."""
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(
        [f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_PREFIXES) else cell for cell in row]
        for row in rows
    )
    return buffer.getvalue()


def format_json(content: object) -> str:
    """Return JSON text, with NumPy arrays and scalars converted to lists and numbers."""
    return json.dumps(content, indent=1, allow_nan=False, default=lambda value: value.tolist())


def write_json(path: PathLike, content: object) -> None:
    """Write a JSON file."""
    write_text(path, format_json(content) + "\n")


def write_arrays(path: PathLike, arrays: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
    """Write an archive that `numpy.load` opens. Unlike `numpy.savez`, it accepts any key and suffix."""
    named_arrays, written_bytes = iter(arrays.items() if isinstance(arrays, Mapping) else arrays), 0

    def get_total_size() -> int:
        return written_bytes + sum(
            np.asarray(array).nbytes + MEMBER_OVERHEAD_BYTES for _, array in named_arrays
        )

    with open_atomic(path, get_total_size) as file, ZipFile(file, "w") as archive:
        for key, array in named_arrays:
            array = np.asarray(array)
            written_bytes += array.nbytes + MEMBER_OVERHEAD_BYTES
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
            del array  # Release it before the iterator creates the next one.


def read_arrays(path: PathLike, hint: str, keys: Container[str] | None = None) -> dict[str, np.ndarray]:
    """Read `keys`, or all arrays, from a NumPy archive without pickle. An `InputError` ends with `hint`."""
    if expand_user_path(path).is_dir():
        raise InputError(f"{path} is a directory. {hint}")
    with expand_user_path(path).open("rb") as file:
        is_archive = file.read(2) == b"PK"
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return {key: np.asarray(archive[key]) for key in archive.files if keys is None or key in keys}
        except BadZipFile as error:
            cause = "is truncated or corrupt" if is_archive else "is not a NumPy .npz archive"
            raise InputError(f"{path} {cause}. {hint}") from error
        except Exception as error:  # A corrupt member raises many exception types, in zipfile and NumPy.
            raise InputError(f"{path} is corrupt or holds Python objects ({error}). {hint}") from error
