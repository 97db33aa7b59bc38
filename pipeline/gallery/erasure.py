"""Selecting entries by person or path, and erasing them from a gallery and the descriptor caches."""

import json
import os
import sqlite3
from collections.abc import Sequence

from reidfuse.data import hash_image
from reidfuse.data.sources.listing import has_image_extension
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.gallery.database import mark_modified
from reidfuse.pipeline.gallery.entries import IN_JSON_LIST, Entry, encode_label, iter_entries, make_absolute
from reidfuse.pipeline.runtime.cache import FeatureCache
from reidfuse.pipeline.runtime.io import PathLike
from reidfuse.pipeline.runtime.workspace import Workspace


def select_entries(
    connection: sqlite3.Connection, person: object, path: PathLike | None, ids: Sequence[int] | None
) -> list[Entry]:
    """Return the entries that match all criteria that are not None. See `Gallery.remove`."""
    conditions: list[str] = []
    parameters: list[object] = []
    if person == "" or path == "":
        raise InputError("`person` and `path` must not be empty strings.")
    if person is not None:
        conditions.append("person = ?")
        parameters.append(encode_label(str(person)))
    if ids is not None:
        conditions.append(f"id {IN_JSON_LIST}")
        parameters.append(json.dumps([int(entry_id) for entry_id in ids]))
    if path is not None:
        absolute_path = make_absolute(path)
        path_conditions = ["digest = ?"]  # The digest also matches a copy of an added image.
        parameters.append(
            hash_image(absolute_path)
            if absolute_path.is_file() and has_image_extension(absolute_path.name)
            else ""
        )
        for encoded_path in map(os.fsencode, {str(absolute_path), os.path.realpath(absolute_path)}):
            prefix = encoded_path.rstrip(os.sep.encode()) + os.sep.encode()
            path_conditions.append("source = ? OR substr(source, 1, ?) = ?")
            parameters += [encoded_path, len(prefix), prefix]
        conditions.append(f"({' OR '.join(path_conditions)})")
    if not conditions:
        raise InputError("Specify the entries to remove with `person` or `path`.")
    return list(iter_entries(connection, " AND ".join(conditions), parameters))


def register_cache(connection: sqlite3.Connection, workspace: Workspace) -> None:
    """Record the cache directory of `workspace`, so that `erase_entries` covers it in any later process."""
    if workspace.cache is not False:
        directory = FeatureCache(None if workspace.cache is True else workspace.cache).directory
        connection.execute("INSERT OR IGNORE INTO caches VALUES (?)", [os.fsencode(directory)])


def erase_entries(connection: sqlite3.Connection, entries: Sequence[Entry], workspace: Workspace) -> None:
    """Delete `entries`, and their descriptors in the default, the registered and `workspace`'s cache.

    The cache files are deleted before the rows, because only the rows hold the digests that identify them.
    """
    if not entries:
        return
    register_cache(connection, workspace)
    directories = {os.fsdecode(name) for (name,) in connection.execute("SELECT directory FROM caches")}
    for directory in directories | {str(FeatureCache().directory)}:
        FeatureCache(directory).remove_images({entry.digest for entry in entries})
    connection.execute(
        f"DELETE FROM entries WHERE id {IN_JSON_LIST}", [json.dumps([entry.id for entry in entries])]
    )
    mark_modified(connection)
