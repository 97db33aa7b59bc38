"""Parse the MOTChallenge text format, and rewrite its ids."""

import io
import re
from array import array
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.records import Dataset, Mask
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.text import read_text

_FORMAT_HINT = "Each line must start with: frame, id, left, top, width, height."
_REQUIRED_COLUMN_COUNT, _GROUND_TRUTH_COLUMN_COUNT = 6, 9
_MAX_HEADER_LINE_COUNT = 50
_MAX_COORDINATE = 1e9
_PEDESTRIAN_CLASSES = (1, -1)


@dataclass(frozen=True, eq=False)
class MotRows:
    """The rows of a MOT file, as arrays of equal length.

    Attributes
    ----------
    line_numbers, frames, ids : int ndarray
        A negative id marks a detection that is in no track.
    boxes : float ndarray of shape (n_rows, 4)
        Left, top, width and height as in the file (1-based). A box with a NaN is set to 0.
    is_ignored : bool ndarray
        Whether ground truth excludes the row, by its flag or its class.
    visibility : float ndarray
        The visible fraction from ground truth, or 1.
    """

    line_numbers: NDArray[np.int64]
    frames: NDArray[np.int64]
    ids: NDArray[np.int64]
    boxes: NDArray[np.float64]
    is_ignored: Mask
    visibility: NDArray[np.float64]


def is_mot_file(path: Path) -> bool:
    """Return whether a text file is empty, or has a row of six or more numbers near its start."""
    with suppress(OSError):
        lines = [line for line in islice(_read_lines(path), _MAX_HEADER_LINE_COUNT) if line.strip()]
        return not lines or any(_parse_numbers(_split_cells(line)) for line in lines)
    return False


def read_mot_rows(path: Path) -> MotRows:
    """Parse a tracker's output or, for a file named gt.txt, ground truth."""
    is_ground_truth = path.name.lower() == "gt.txt"
    flat_values = array("d")
    for line_number, cells, numbers in _iterate_rows(path):
        flag_class_visibility = [1.0, 1.0, 1.0]
        if is_ground_truth:
            # MOT15 has ten columns, with world coordinates after the flag.
            extra_cells = cells[6 : 9 if len(cells) == _GROUND_TRUTH_COLUMN_COUNT else 7]
            with suppress(ValueError):
                flag_class_visibility[: len(extra_cells)] = list(map(float, extra_cells))
        flat_values.extend([line_number, *numbers, *flag_class_visibility])
    row_table = np.asarray(flat_values).reshape(-1, 10)
    line_numbers, frames, ids = row_table[:, :3].astype(np.int64).T
    boxes, (consider_flags, classes, visibility) = row_table[:, 3:7], row_table[:, 7:].T
    boxes = np.where((np.abs(boxes) < _MAX_COORDINATE).all(axis=1, keepdims=True), boxes, 0)
    is_ignored = (consider_flags == 0) | ~np.isin(classes, _PEDESTRIAN_CLASSES)
    return MotRows(line_numbers, frames, ids, boxes, is_ignored, np.where(visibility >= 0, visibility, 1))


def rewrite_mot_files(dataset: Dataset, identities: Mapping[tuple[str | None, str], int]) -> dict[str, str]:
    """Return the text of each camera's MOT file, with identities as ids.

    Every row is kept, in order, with its other cells unchanged. Cells are separated by commas, and headers
    and comments are dropped, so that public evaluators load the result.

    Parameters
    ----------
    dataset : Dataset
        The result of `read_dataset`. The returned dict is empty unless its layout is mot.
    identities : mapping
        Maps the camera and track of a `Timeline` to a positive integer. Any other track, such as one that
        ground truth ignores, gets an unused integer. Negative ids are unchanged.

    Returns
    -------
    dict
        Maps each camera's name to the text of its MOT file.
    """
    unused_ids = count(max(identities.values(), default=0) + 1)
    new_ids, texts_by_camera = dict(identities), {}
    for sequence in dataset.sequences:
        text_buffer = io.StringIO()
        for _, cells, (_, track_id, *_) in _iterate_rows(sequence.boxes_path):
            if track_id >= 0:
                track_key = sequence.camera, str(int(track_id))
                if track_key not in new_ids:
                    new_ids[track_key] = next(unused_ids)
                cells[1] = str(new_ids[track_key])
            text_buffer.write(",".join(cells) + "\n")
        texts_by_camera[sequence.camera] = text_buffer.getvalue()
    return texts_by_camera


def _iterate_rows(path: Path) -> Iterator[tuple[int, list[str], list[float]]]:
    """Yield the line number, the cells and the six leading numbers of each row."""
    has_rows, first_text_line = False, None
    for line_number, line in enumerate(_read_lines(path), start=1):
        cells = _split_cells(line)
        if not cells or cells[0].startswith("#"):
            continue
        numbers = _parse_numbers(cells)
        if numbers is None and not re.match(r"[-+]?\d+(?:\.\d*)?$", cells[0]):
            # A title or a header line, which concatenated files repeat.
            first_text_line = first_text_line or (line_number, line)
            if not has_rows or "frame" in cells[0].lower():
                continue
        if numbers is None or not (numbers[0] >= 0 and _is_integer(numbers[0]) and _is_integer(numbers[1])):
            raise _make_row_error(path, line_number, line)
        has_rows = True
        yield line_number, cells, numbers
    if first_text_line and not has_rows and "frame" not in first_text_line[1].lower():
        raise _make_row_error(path, *first_text_line)


def _read_lines(path: Path) -> Iterator[str]:
    return (match[1] for match in re.finditer(r"([^\r\n]*)(?:\r*\n|\r|$)", read_text(path)))


def _split_cells(line: str) -> list[str]:
    if ";" in line or ("\t" in line and ",\t" not in line):  # A spreadsheet, which may write decimal commas.
        line = line.replace(",", ".").replace(";", ",").replace("\t", ",")
    cells = [cell.strip(' \t"\xa0\ufeff\x1a') for cell in (line.split(",") if "," in line else line.split())]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _parse_numbers(cells: list[str]) -> list[float] | None:
    try:
        numbers = [float(cell) for cell in cells[:_REQUIRED_COLUMN_COUNT]]
    except ValueError:
        return None
    return numbers if len(numbers) == _REQUIRED_COLUMN_COUNT else None


def _is_integer(number: float) -> bool:
    return number.is_integer() and abs(number) < 2**53


def _make_row_error(path: Path, line_number: int, line: str) -> InputError:
    return InputError(f"{path}, line {line_number}: {line.strip()[:80]!r} is not a MOT row. {_FORMAT_HINT}")
