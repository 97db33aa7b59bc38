"""The summary and the integrity check of a gallery file. Neither needs its model."""

import sqlite3
from datetime import UTC, datetime
from typing import Any

from reidfuse.pipeline.gallery.database import FORMAT_VERSION, CorruptDataError, read_metadata
from reidfuse.pipeline.gallery.entries import decode_label, iter_entries
from reidfuse.pipeline.gallery.rows import verify_row


def read_cameras(connection: sqlite3.Connection) -> list[str]:
    """Return the sorted names of the entries' cameras. The empty string is an unknown camera."""
    rows = connection.execute("SELECT DISTINCT coalesce(camera, '') FROM entries")
    return sorted(str(decode_label(camera)) for (camera,) in rows)


def read_summary(connection: sqlite3.Connection) -> dict[str, Any]:
    """Return the counts, cameras, time range and model of the gallery, as JSON values."""
    fingerprint, preset = read_metadata(connection, "fingerprint, preset")
    query = "SELECT count(*), count(DISTINCT person), min(added), max(added) FROM entries"
    image_count, person_count, *timestamps = connection.execute(query).fetchone()
    first_added, last_added = (
        timestamp and datetime.fromtimestamp(timestamp, UTC).isoformat() for timestamp in timestamps
    )
    return {
        "image_count": image_count,
        "person_count": person_count,
        "cameras": [camera for camera in read_cameras(connection) if camera],
        "first_added": first_added,
        "last_added": last_added,
        "preset": preset,
        "model_fingerprint": fingerprint,
        "format_version": FORMAT_VERSION,
    }


def verify_tables(connection: sqlite3.Connection) -> None:
    """Raise `CorruptDataError` if the file's structure or any checksum is invalid."""
    if (integrity_result := connection.execute("PRAGMA integrity_check(1)").fetchone()[0]) != "ok":
        raise CorruptDataError(" ".join(integrity_result.split()))
    entry_count = sum(1 for _ in iter_entries(connection))
    for table, expected_counts in ("encodings", [entry_count]), ("codes", [0, entry_count]):
        row_count = 0
        for (blob,) in connection.execute(f"SELECT data FROM {table} JOIN entries USING (id)"):
            verify_row(blob)
            row_count += 1
        if row_count not in expected_counts:
            raise CorruptDataError("a vector is missing")
