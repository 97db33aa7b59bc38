"""`Entry`, the labels and source of one gallery image, and its row in the table `entries`."""

import json
import os
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

from reidfuse.data import ImageLike, Record, expand_user_path, hash_image
from reidfuse.data.decoding.batch import decode_records
from reidfuse.data.records import Box, format_crop_name
from reidfuse.data.utils.paths import to_absolute_path
from reidfuse.pipeline.gallery.database import CorruptDataError
from reidfuse.pipeline.runtime.io import PathLike

COLUMNS = "digest, person, camera, track, source, frame, box, added, checksum"
IN_JSON_LIST = "IN (SELECT value FROM json_each(?))"  # Unlike one parameter per value, it has no size limit.


@dataclass(frozen=True)
class Entry:
    """One image of a `Gallery`.

    Attributes
    ----------
    id : int
        It never changes, and is never reused.
    digest : str
        The hash of the image's content.
    person, camera, track : str or None
    source : Path or None
        The absolute path of the image or video. None if the image was given as pixels.
    frame : int or None
    box : (x, y, width, height) or None
    added : datetime
        The time of the first `Gallery.add` of this image, in UTC.
    """

    id: int
    digest: str
    person: str | None
    camera: str | None
    track: str | None
    source: Path | None
    frame: int | None
    box: Box | None
    added: datetime

    @classmethod
    def from_image(cls, image: ImageLike, labels: Sequence[str | None], added: datetime) -> Self:
        """Return an entry with id 0. `labels` holds the person, the camera and the track."""
        person, camera, track = labels
        source = make_absolute(image) if isinstance(image, str | os.PathLike) else None
        frame = box = None
        if isinstance(image, Record):
            source, frame, box = make_absolute(image.path), image.frame and int(image.frame), image.box
        return cls(0, hash_image(image), person, camera, track, source, frame, box, added)

    def to_record(self) -> Record | None:
        """Return the record that reads the image again, or None if it has no `source`."""
        if self.source is None:
            return None
        labels: dict[str, Any] = {"person": self.person, "camera": self.camera, "track": self.track}
        record = Record(self.source, str(self.source), box=self.box, frame=self.frame, **labels)
        if record.is_whole_file:
            return record
        return replace(record, name=format_crop_name(record.name, self.frame, self.box, self.track))

    def merge(self, newer_entry: Entry) -> Self:
        """Return this entry with the labels and the source that `newer_entry` specifies."""
        changes = {
            name: value for name in ("person", "camera", "track") if (value := getattr(newer_entry, name))
        }
        if newer_entry.source is not None:
            changes |= {"source": newer_entry.source, "frame": newer_entry.frame, "box": newer_entry.box}
        return replace(self, **changes)


def read_sources(entries: Sequence[Entry], jobs: int) -> dict[int, Record]:
    """Return, by id, the record of each entry whose source still has the content that was added."""
    records = [entry.to_record() for entry in entries]
    crop_records = [record for record in records if record and not record.is_whole_file]
    decoded_records = {
        record: record for record in decode_records(crop_records, jobs, None, hash_files=False)[0]
    }
    unchanged_records = {}
    for entry, record in zip(entries, records, strict=True):
        with suppress(OSError):
            readable_record = record and (record if record.is_whole_file else decoded_records.get(record))
            if readable_record and hash_image(readable_record) == entry.digest:
                unchanged_records[entry.id] = readable_record
    return unchanged_records


def make_absolute(path: PathLike) -> Path:
    """Return the absolute path without ``..`` components. Symbolic links are not resolved."""
    return to_absolute_path(expand_user_path(path))


def encode_label(label: str | None) -> str | bytes | None:
    """Return the SQLite value of `label`: bytes if it is from a file name that is not valid UTF-8."""
    try:
        return label and label.encode().decode()
    except UnicodeEncodeError:
        return str(label).encode(errors="surrogatepass")


def decode_label(value: str | bytes | None) -> str | None:
    """Invert `encode_label`."""
    try:
        return value.decode(errors="surrogatepass") if isinstance(value, bytes) else value
    except UnicodeDecodeError as error:
        raise CorruptDataError("a label is invalid") from error


def write_entry(connection: sqlite3.Connection, entry: Entry) -> int:
    """Insert `entry` if its id is 0, and otherwise update its row. Return its id."""
    labels = map(encode_label, (entry.person, entry.camera, entry.track))
    source = None if entry.source is None else os.fsencode(entry.source)
    box = None if entry.box is None else json.dumps(list(map(int, entry.box)))
    column_values = (entry.digest, *labels, source, entry.frame, box, entry.added.timestamp())
    row = (*column_values, _compute_checksum(column_values))
    placeholders = ", ".join("?" * (len(column_values) + 1))
    if entry.id:
        connection.execute(
            f"UPDATE entries SET ({COLUMNS}) = ({placeholders}) WHERE id = ?", (*row, entry.id)
        )
        return entry.id
    return connection.execute(f"INSERT INTO entries ({COLUMNS}) VALUES ({placeholders})", row).lastrowid or 0


def iter_entries(
    connection: sqlite3.Connection, condition: str = "1", parameters: Sequence[object] = ()
) -> Iterator[Entry]:
    """Yield the entries that satisfy the SQL `condition`, ordered by id."""
    query = f"SELECT id, {COLUMNS} FROM entries WHERE {condition} ORDER BY id"
    for entry_id, *column_values, checksum in connection.execute(query, parameters):
        if checksum != _compute_checksum(column_values):
            raise CorruptDataError(f"entry {entry_id} has a wrong checksum")
        digest, *labels, source, frame, box, added = column_values
        person, camera, track = map(decode_label, labels)
        path = None if source is None else Path(os.fsdecode(source))
        box = None if box is None else tuple(json.loads(box))
        yield Entry(
            entry_id, digest, person, camera, track, path, frame, box, datetime.fromtimestamp(added, UTC)
        )


def find_entries(connection: sqlite3.Connection, column: str, values: Sequence[object]) -> list[Entry]:
    """Return the entries whose `column` is one of `values`, ordered by id."""
    return list(iter_entries(connection, f"{column} {IN_JSON_LIST}", [json.dumps(values)]))


def _compute_checksum(column_values: Sequence[object]) -> int:
    return zlib.crc32(ascii(tuple(column_values)).encode())
