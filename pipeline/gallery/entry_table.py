"""The in-memory copy of a gallery's labels and codes. Loading it needs no model and no slow import."""

import json
import sqlite3
from contextlib import closing

import numpy as np

from reidfuse.pipeline.gallery.database import Database, read_metadata
from reidfuse.pipeline.gallery.entries import decode_label
from reidfuse.pipeline.gallery.rows import split_rows
from reidfuse.pipeline.runtime.io import PathLike

BLOCK_SIZE = 32768  # NumPy allocates a large array in huge pages, which avoids most page faults.
READ_SIZE = 64  # The codes of one query stay in the CPU cache.
PREFETCH_READ_SIZE = 4096  # A background thread waits for the GIL several times in each query.
# Aggregates are faster than fetching rows, and release the GIL. JSON holds neither bytes nor an exact REAL.
LABELS_QUERY = (
    "SELECT json_group_array(id), json_group_array(hex(person)), json_group_array(hex(camera)), "
    "json_group_array(CAST(added * 1e6 + 0.5 AS INTEGER)) "
    "FROM (SELECT id, person, camera, added FROM entries WHERE id > ? ORDER BY id)"
)
CODES_QUERY = (
    "SELECT CAST(group_concat(data, '') AS BLOB) "
    "FROM (SELECT data FROM codes WHERE id BETWEEN ? AND ? ORDER BY id)"
)


class EntryTable:
    """The entries of one `generation` of a gallery, ordered by id. Insertions are loaded incrementally.

    `person_keys` holds the hexadecimal form of each person, which is empty for no person.
    """

    def __init__(self, generation: int) -> None:
        self.generation = generation
        self.ids = np.zeros(0, np.int64)
        self.cameras = np.zeros(0, np.str_)
        self.timestamps = np.zeros(0)
        self.person_keys: list[str] = []
        self._code_blocks: list[np.ndarray] = []
        self._code_count = 0

    def load_labels(self, connection: sqlite3.Connection) -> None:
        """Append the entries that were inserted since the last call."""
        columns = connection.execute(LABELS_QUERY, self.ids[-1:].tolist() or [0]).fetchone()
        ids, person_keys, camera_keys, microseconds = map(json.loads, columns)
        if ids:
            index_by_camera_key = {key: index for index, key in enumerate(set(camera_keys))}
            camera_names = np.array(
                [decode_label(bytes.fromhex(key)) for key in index_by_camera_key], np.str_
            )
            camera_indices = np.fromiter(map(index_by_camera_key.get, camera_keys), np.intp)
            self.cameras = np.append(self.cameras, camera_names[camera_indices])
            self.ids = np.append(self.ids, np.array(ids, np.int64))
            self.timestamps = np.append(self.timestamps, np.array(microseconds, np.float64) / 1e6)
            self.person_keys += person_keys

    def load_codes(self, connection: sqlite3.Connection, read_size: int | None = None) -> list[np.ndarray]:
        """Return the codes of `ids` as blocks of rows of words. Later calls do not modify these rows."""
        blocks = self._code_blocks
        while self._code_count < len(self.ids):
            block_index, offset = divmod(self._code_count, BLOCK_SIZE)
            ids = self.ids[self._code_count :][: min(read_size or READ_SIZE, BLOCK_SIZE - offset)]
            data = connection.execute(CODES_QUERY, ids[[0, -1]].tolist()).fetchone()[0] or b""
            rows = split_rows(data, len(ids), blocks[0][0].nbytes if blocks else len(data) // len(ids))
            if block_index == len(blocks):
                blocks.append(np.empty((BLOCK_SIZE, rows.shape[1]), rows.dtype))
            blocks[block_index][offset : offset + len(rows)] = rows
            self._code_count += len(rows)
        return [block[: self._code_count - index * BLOCK_SIZE] for index, block in enumerate(blocks)]


def prefetch_table(path: PathLike) -> EntryTable:
    """Return the labels and codes of a gallery file. It is efficient in a background thread."""
    with closing(Database(path)) as database, database.begin_transaction() as connection:
        table = EntryTable(*read_metadata(connection, "generation"))
        table.load_labels(connection)
        if connection.execute("SELECT 1 FROM codes").fetchone():
            table.load_codes(connection, PREFETCH_READ_SIZE)
        return table
