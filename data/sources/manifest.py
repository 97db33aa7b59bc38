"""Read a CSV manifest, which has one row for each crop."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from reidfuse.data.layouts.names import SPLIT_DIRECTORIES, is_negative_integer
from reidfuse.data.records import MIN_BOX_SIDE, Record, format_crop_name
from reidfuse.data.sources.box_units import check_box_units
from reidfuse.data.sources.record_tracks import disambiguate_track_ids, read_frame_size, select_track_records
from reidfuse.data.sources.source import MANIFEST, ReadOptions, Source
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_labels
from reidfuse.data.utils.paths import expand_user_path, has_video_extension
from reidfuse.data.utils.text import normalize_label, read_text_with_notes, unify_case

_BOX_COLUMNS = ("x", "y", "width", "height")
_LABEL_COLUMNS = ("person", "camera", "track")
_KNOWN_COLUMNS = ("path", *_LABEL_COLUMNS, "frame", "split", *_BOX_COLUMNS)
_SEPARATORS = ",;\t|"
_MAX_HEADER_ROW = 50
_NUMBER_PATTERN = re.compile(r"[+-]?\d{1,9}(?:[.,]\d*)?(?:e[+-]?0?\d)?", re.IGNORECASE)


def read_manifest(manifest_path: Path, options: ReadOptions) -> Source:
    """Return the records of a manifest. `Source.locations` uses 1-based spreadsheet row numbers."""
    manifest_text, notes = read_text_with_notes(manifest_path)
    try:
        separator, header, cells_by_row = _read_table(manifest_text, manifest_path)
    except csv.Error as error:
        raise InputError(f"{manifest_path} is not a CSV file ({error}). Save the table as CSV.") from None
    if not cells_by_row:
        raise InputError(f"{manifest_path} has no rows below its header. Add one for each crop.")
    # An assumed encoding is a likely cause of a missing file.
    encoding_warning = "; the manifest is not UTF-8, so its encoding was assumed" if notes else ""
    # Report unknown columns, because a misnamed one, such as `cam` or `left`, would be dropped silently.
    if ignored_columns := [column for column in header if column and column not in _KNOWN_COLUMNS]:
        notes.append(
            f"Ignored columns: {format_labels(ignored_columns, 8)}. "
            f"Only {', '.join(_KNOWN_COLUMNS)} are read."
        )

    row_numbers = _parse_records(cells_by_row, separator, manifest_path)
    _check_conflicts(row_numbers, manifest_path)
    if options.is_dataset and any(record.split for record in row_numbers):
        for record, row_number in row_numbers.items():
            if record.person and record.split is None:
                raise InputError(
                    f"{manifest_path}, row {row_number}: the split is empty. Set it in all rows or none."
                )
    records = [_set_crop_name(record) for record in disambiguate_track_ids(list(row_numbers), notes)]
    selected_records, timelines = select_track_records(records, options.crops_per_track)
    row_number_by_record = dict(zip(records, row_numbers.values(), strict=True))
    locations = {
        record: f"{manifest_path}, row {row_number_by_record[record]}{encoding_warning}"
        for record in selected_records
    }
    return Source(selected_records, MANIFEST, notes, timelines, locations=locations)


def _read_table(manifest_text: str, manifest_path: Path) -> tuple[str, list[str], dict[int, dict[str, str]]]:
    """Return the separator, the header, and the cells of each row below it by column."""
    separator, header_row, header = _find_header(manifest_text, manifest_path)
    required_columns = ["path", *(_BOX_COLUMNS if "x" in header or "y" in header else ())]
    for column in _KNOWN_COLUMNS:
        if header.count(column) > 1 or (column in required_columns and column not in header):
            error_verb = "repeats" if column in header else "lacks"
            raise InputError(
                f"{manifest_path}, row {header_row}: the header {error_verb} the column {column!r} (it has "
                f"{format_labels(filter(None, header), 10)}). Give that name to exactly one column."
            )
    cells_by_row = {}
    for row_number, cells in _parse_rows(manifest_text, separator):
        is_header = row_number <= header_row or _normalize_header(cells) == header
        if is_header or not any(cells) or _is_comment(cells, header):
            continue
        if any(cells[len(header) :]):
            raise InputError(
                f"{manifest_path}, row {row_number} has more cells than the header. "
                f"Put a value that contains {separator!r} in double quotes."
            )
        cells_by_row[row_number] = dict(zip(header, cells, strict=False))
    return separator, header, cells_by_row


def _parse_rows(manifest_text: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(manifest_text, newline=None), delimiter=separator, skipinitialspace=True)
    return enumerate(([cell.strip() for cell in cells] for cells in reader), start=1)


def _normalize_header(cells: list[str]) -> list[str]:
    return [cell.lstrip("\ufeff").lower() for cell in cells]


def _is_comment(cells: list[str], header: list[str]) -> bool:
    return len(header) > 1 and cells[0].startswith("#") and not any(cells[1:])


def _find_header(manifest_text: str, manifest_path: Path) -> tuple[str, int, list[str]]:
    """Return the separator, row number and cells of the row with the most names from `_KNOWN_COLUMNS`."""
    header_candidates = [
        (separator, row_number, _normalize_header(cells))
        for separator in _SEPARATORS
        for row_number, cells in islice(_parse_rows(manifest_text[:50_000], separator), _MAX_HEADER_ROW)
    ]
    known_column_counts = [
        len(set(header).intersection(_KNOWN_COLUMNS)) for _, _, header in header_candidates
    ]
    if not any(known_column_counts):
        raise InputError(
            f"{manifest_path} has no header row with the column 'path'. "
            "Add one and save the table as CSV, or pass a directory of images."
        )
    return header_candidates[known_column_counts.index(max(known_column_counts))]


def _parse_records(
    cells_by_row: dict[int, dict[str, str]], separator: str, manifest_path: Path
) -> dict[Record, int]:
    """Return each distinct record with its first row."""
    camera_spellings = unify_case(normalize_label(cells.get("camera", "")) for cells in cells_by_row.values())
    row_numbers: dict[Record, int] = {}
    boxes_by_camera: dict[str | None, tuple[Record, list[list[float]]]] = {}
    for row_number, cells in cells_by_row.items():
        try:
            box = _parse_box(cells, separator)
            record = _parse_record(cells, manifest_path.parent, box, camera_spellings)
        except InputError as cause:
            raise InputError(f"{manifest_path}, row {row_number}: {cause}") from None
        row_numbers.setdefault(record, row_number)
        if box is not None:
            boxes_by_camera.setdefault(record.camera, (record, []))[1].append(box)
    for record, boxes in boxes_by_camera.values():
        check_box_units(
            np.array(boxes),
            partial(read_frame_size, record),
            f"{manifest_path}, from row {row_numbers[record]}",
        )
    return row_numbers


def _check_conflicts(row_numbers: dict[Record, int], manifest_path: Path) -> None:
    records_by_source: dict[object, Record] = {}
    for record, row_number in row_numbers.items():
        first_record = records_by_source.setdefault(record.source, record)
        # Trackers write the same empty box for every lost track.
        is_empty = record.box is not None and min(record.box[2:]) < MIN_BOX_SIDE
        if (first_record.person, first_record.camera) != (record.person, record.camera) and not is_empty:
            raise InputError(
                f"{manifest_path}, row {row_number}: {record.name} has another person or camera "
                f"in row {row_numbers[first_record]}. Remove one of the rows, or give each a box."
            )


def _set_crop_name(record: Record) -> Record:
    if record.is_whole_file:
        return record
    return replace(record, name=format_crop_name(record.name, record.frame, record.box, record.track))


def _parse_record(
    cells: dict[str, str], directory: Path, box_values: list[float] | None, camera_spellings: dict[str, str]
) -> Record:
    if not cells.get("path"):
        raise InputError("the path is empty. Fill it in, or remove the row.")
    for column in ("path", *_LABEL_COLUMNS):
        if "\n" in cells.get(column, "") or "\0" in cells.get(column, ""):
            raise InputError(f"the {column} contains a line break or a NUL. Look for an unclosed quote.")
    split = cells.get("split", "").lower()
    if split and split not in SPLIT_DIRECTORIES:
        raise InputError(f"the split is {cells['split']!r}. Write train, query or gallery.")
    listed_path = expand_user_path(cells["path"].replace("\\", "/"))
    is_inside_directory = listed_path.is_absolute() and listed_path.is_relative_to(directory.absolute())
    relative_path = listed_path.relative_to(directory.absolute()) if is_inside_directory else listed_path
    person, camera, track = (normalize_label(cells.get(column, "")) for column in _LABEL_COLUMNS)
    is_video = has_video_extension(listed_path.name)
    box = None
    if box_values is not None:
        x, y, width, height = map(round, box_values)
        box = x, y, width, height
    return Record(
        directory / listed_path,
        relative_path.as_posix(),
        person=None if is_negative_integer(person) else person or None,
        camera=camera_spellings[camera] or (relative_path.with_suffix("").as_posix() if is_video else None),
        box=box,
        split=SPLIT_DIRECTORIES.get(split),
        track=None if is_negative_integer(track) else track or None,
        frame=_parse_frame(cells.get("frame", ""), is_video),
    )


def _parse_frame(cell: str, is_video: bool) -> int | None:
    # Spreadsheets and data frames write 12 as 12.0, but 1.000 could have a thousands separator.
    match = re.fullmatch(r"\+?(\d{1,15})(?:[.,]0{0,2})?", cell)
    frame = int(match[1]) if match else None
    if is_video and not frame:
        raise InputError(f"the path is a video, and the frame is {cell!r}. Give its number, counted from 1.")
    # For an image the column is optional, and may contain other values, such as file names.
    return frame


def _parse_box(cells: dict[str, str], separator: str) -> list[float] | None:
    # Without the columns x and y, width and height are the image's size, not a box.
    if "x" not in cells or not any(cells.get(column) for column in _BOX_COLUMNS):
        return None
    return [_parse_coordinate(cells.get(column, ""), column, separator) for column in _BOX_COLUMNS]


def _parse_coordinate(cell: str, column: str, separator: str) -> float:
    if not _NUMBER_PATTERN.fullmatch(cell):
        raise InputError(f"{column} is {cell!r}. Give a number of pixels, or leave the whole box empty.")
    # Where semicolons separate cells, a point may separate thousands.
    if re.fullmatch(r"[1-9][.,]\d{3}", cell) and ("," in cell or separator == ";"):
        raise InputError(f"{column} is {cell!r}, which could be thousands or a fraction. Write only digits.")
    return float(cell.replace(",", "."))
