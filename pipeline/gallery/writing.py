"""Encoding images and writing their rows, for `Gallery.add` and `Gallery.rebuild`."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import batched

from numpy.typing import ArrayLike

from reidfuse.data import ImageLike, Record
from reidfuse.pipeline.gallery.codec import Codec
from reidfuse.pipeline.gallery.database import mark_modified
from reidfuse.pipeline.gallery.entries import Entry, find_entries, write_entry
from reidfuse.pipeline.matching.encoding import encode_images
from reidfuse.pipeline.matching.labels import normalize_labels
from reidfuse.pipeline.runtime.workspace import Workspace

ENCODING_BATCH_SIZE = 8192

PackedRows = tuple[bytes, bytes | None]
EncodingKey = tuple[str, str | None]  # An image's digest and its camera.


class Insertion:
    """The images of one `Gallery.add`. `label_columns` holds their persons, cameras and tracks."""

    def __init__(self, images: Sequence[ImageLike], *label_columns: ArrayLike | None) -> None:
        columns = [
            [None] * len(images)
            if labels is None
            else [label or None for label in normalize_labels(labels).tolist()]
            for labels in label_columns
        ]
        self._digests: list[str] = []
        self._entry_by_digest: dict[str, Entry] = {}
        self._image_by_digest: dict[str, ImageLike] = {}
        self._packed_rows: dict[EncodingKey, PackedRows] = {}
        self._missing_keys: list[EncodingKey] = []
        now = datetime.now(UTC)
        for image, *labels in zip(images, *columns, strict=True):
            entry = Entry.from_image(image, labels, now)
            self._entry_by_digest[entry.digest] = self._entry_by_digest.get(entry.digest, entry).merge(entry)
            self._image_by_digest[entry.digest] = image
            self._digests.append(entry.digest)

    def write_if_encoded(self, connection: sqlite3.Connection) -> list[int] | None:
        """Write the entries and return each image's id, or return None if `encode_missing` must run first."""
        stored_entries = {
            entry.digest: entry for entry in find_entries(connection, "digest", list(self._entry_by_digest))
        }
        entries = [
            stored_entries.get(digest, entry).merge(entry) for digest, entry in self._entry_by_digest.items()
        ]
        self._missing_keys = [
            (entry.digest, entry.camera)
            for entry in entries
            if (entry.digest not in stored_entries or entry.camera != stored_entries[entry.digest].camera)
            and (entry.digest, entry.camera) not in self._packed_rows
        ]
        if self._missing_keys:
            return None
        id_by_digest = {digest: entry.id for digest, entry in stored_entries.items()}
        changed_entries = [entry for entry in entries if entry != stored_entries.get(entry.digest)]
        now = datetime.now(UTC)
        for entry in changed_entries:
            id_by_digest[entry.digest] = write_entry(
                connection, entry if entry.id else replace(entry, added=now)
            )
            if rows := self._packed_rows.get((entry.digest, entry.camera)):
                _write_vectors(connection, id_by_digest[entry.digest], rows)
        if any(entry.id for entry in changed_entries):
            mark_modified(connection)
        return [id_by_digest[digest] for digest in self._digests]

    def encode_missing(self, codec: Codec, workspace: Workspace) -> None:
        """Encode the images whose vectors the last `write_if_encoded` lacked."""
        sources = ((self._image_by_digest[digest], camera) for digest, camera in self._missing_keys)
        self._packed_rows.update(
            zip(self._missing_keys, _encode_rows(sources, codec, workspace), strict=True)
        )


def replace_vectors(
    connection: sqlite3.Connection, records: Mapping[int, Record], codec: Codec, workspace: Workspace
) -> None:
    """Encode the `records`, and store their vectors under their keys, which are entry ids."""
    sources = ((record, record.camera) for record in records.values())
    for entry_id, rows in zip(records, _encode_rows(sources, codec, workspace), strict=True):
        _write_vectors(connection, entry_id, rows)


def _encode_rows(
    sources: Iterable[tuple[ImageLike, str | None]], codec: Codec, workspace: Workspace
) -> Iterator[PackedRows]:
    """Yield the rows of each (image, camera) pair."""
    for batch in batched(sources, ENCODING_BATCH_SIZE, strict=False):
        images, cameras = [image for image, _ in batch], [camera or "" for _, camera in batch]
        yield from codec.pack(encode_images(codec.model, images, cameras, workspace))


def _write_vectors(connection: sqlite3.Connection, entry_id: int, rows: PackedRows) -> None:
    for table, blob in zip(("encodings", "codes"), rows, strict=True):
        if blob is None:
            connection.execute(f"DELETE FROM {table} WHERE id = ?", [entry_id])
        else:
            connection.execute(f"REPLACE INTO {table} VALUES (?, ?)", [entry_id, blob])
