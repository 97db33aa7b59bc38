"""The index of the entries that a search selects."""

import json
import math
import sqlite3
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import compress
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.gallery.codec import Codec
from reidfuse.pipeline.gallery.database import CorruptDataError
from reidfuse.pipeline.gallery.entries import IN_JSON_LIST
from reidfuse.pipeline.gallery.entry_table import EntryTable
from reidfuse.pipeline.gallery.rows import LENGTH_ERROR
from reidfuse.pipeline.gallery.scan import BlobReader, ScanIndex
from reidfuse.pipeline.matching.gallery_index import GalleryIndex
from reidfuse.pipeline.runtime.resources import check_memory

MAX_EXACT_SIZE = 2048  # Up to this many entries, all distances are computed from the precise encodings.


class EntryFilter(NamedTuple):
    """The cameras (None for all) and the half-open interval of POSIX timestamps to search."""

    cameras: tuple[str, ...] | None
    since: float
    until: float

    @classmethod
    def from_parameters(
        cls, cameras: Iterable[str] | None, since: datetime | None, until: datetime | None
    ) -> Self:
        """Validate and convert the parameters of `Gallery.search`."""
        for name, value in ("since", since), ("until", until):
            if value is not None and not isinstance(value, datetime):
                raise InputError(f"`{name}` must be a datetime, got {value!r}.")
        start_time = since.timestamp() if since else -math.inf
        end_time = until.timestamp() if until else math.inf
        if start_time > end_time:
            raise InputError(f"`since` ({since}) must not be later than `until` ({until}).")
        camera_names = [cameras] if isinstance(cameras, str) else cameras
        return cls(None if camera_names is None else tuple(map(str, camera_names)), start_time, end_time)


class Snapshot:
    """Builds indexes from an `EntryTable`, and caches the last. Their persons are the table's keys."""

    def __init__(self, codec: Codec, table: EntryTable, read_blobs: BlobReader) -> None:
        self.codec = codec
        self.table = table
        self._read_blobs = read_blobs
        self._last_index: tuple[object, GalleryIndex, NDArray[np.int64]] | None = None

    def get_index(
        self, connection: sqlite3.Connection, entry_filter: EntryFilter
    ) -> tuple[GalleryIndex, NDArray[np.int64]]:
        """Return the index of the current entries that `entry_filter` selects, and their ids."""
        self.table.load_labels(connection)
        cache_key = entry_filter, len(self.table.ids)
        if self._last_index is None or self._last_index[0] != cache_key:
            self._last_index = cache_key, *self._build_index(connection, entry_filter)
        return self._last_index[1:]

    def _build_index(
        self, connection: sqlite3.Connection, entry_filter: EntryFilter
    ) -> tuple[GalleryIndex, NDArray[np.int64]]:
        table = self.table
        is_selected = (table.timestamps >= entry_filter.since) & (table.timestamps < entry_filter.until)
        if entry_filter.cameras is not None:
            is_selected &= np.isin(table.cameras, np.array(entry_filter.cameras, np.str_))
        rows, model = np.flatnonzero(is_selected), self.codec.model
        ids, cameras = table.ids[rows], model.resolve_cameras(table.cameras[rows])
        paths, persons = [None] * len(rows), list(compress(table.person_keys, is_selected.tolist()))
        if len(rows) <= MAX_EXACT_SIZE or not self.codec.has_codes:
            width = sum(X.width for X in model.zero_encodings.values())
            check_memory(12 * width * len(rows), f"Loading {len(rows):,} gallery entries")
            blobs = read_encoding_blobs(connection, ids.tolist())
            ordered_blobs = [blobs.get(entry_id, b"") for entry_id in ids.tolist()]
            encodings = self.codec.unpack_encodings(ordered_blobs, cameras)
            return GalleryIndex(model, paths, persons, encodings), ids
        code_blocks = table.load_codes(connection)
        if code_blocks[0][0].nbytes != self.codec.code_type.itemsize:
            raise CorruptDataError(LENGTH_ERROR)
        index = ScanIndex(
            model,
            paths,
            persons,
            {},
            codec=self.codec,
            code_blocks=[block.view(self.codec.code_type)[:, 0] for block in code_blocks],
            rows=rows,
            entry_ids=ids,
            entry_cameras=cameras,
            read_blobs=self._read_blobs,
        )
        return index, ids


def read_encoding_blobs(connection: sqlite3.Connection, ids: Sequence[int]) -> dict[int, bytes]:
    """Return the encoding rows of those of `ids` that exist."""
    return dict(
        connection.execute(f"SELECT id, data FROM encodings WHERE id {IN_JSON_LIST}", [json.dumps(ids)])
    )
