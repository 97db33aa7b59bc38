"""The gallery file: its SQLite schema, transactions and error messages."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from reidfuse.data import expand_user_path
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.runtime.io import PathLike

APPLICATION_ID = int.from_bytes(b"RFGA")
FORMAT_VERSION = 1
PAGE_SIZE = 32768  # A page holds whole rows, so a large one wastes less space.
LOCK_TIMEOUT_SECONDS = 120.0
SQLITE_HEADER = b"SQLite format 3\0"

# `generation` increases with every change other than an insertion. AUTOINCREMENT never reuses an id.
SCHEMA = (
    "CREATE TABLE metadata (fingerprint TEXT NOT NULL, preset TEXT NOT NULL, "
    "generation INTEGER NOT NULL, needs_vacuum INTEGER NOT NULL)",
    "CREATE TABLE entries (id INTEGER PRIMARY KEY AUTOINCREMENT, digest TEXT NOT NULL UNIQUE, person TEXT, "
    "camera TEXT, track TEXT, source BLOB, frame INTEGER, box TEXT, added REAL NOT NULL, "
    "checksum INTEGER NOT NULL)",
    "CREATE TABLE encodings (id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, data BLOB)",
    "CREATE TABLE codes (id INTEGER PRIMARY KEY REFERENCES entries ON DELETE CASCADE, data BLOB)",
    "CREATE TABLE caches (directory BLOB PRIMARY KEY)",
)
# A write-ahead log would retain deleted rows for as long as any reader is open. A rollback journal does not.
PRAGMAS = ("journal_mode = DELETE", "secure_delete = ON", "foreign_keys = ON", "cell_size_check = ON")

RECOVERY_HINT = "Restore it from a backup, or add the images to a new gallery."
_IO_MESSAGE = "cannot be read or written: the disk is full, a size limit is reached, or the device failed"
_ERROR_MESSAGES = {
    sqlite3.SQLITE_BUSY: "is locked by another process. Try again when that has finished.",
    sqlite3.SQLITE_CANTOPEN: "cannot be opened. Check its permissions and those of its directory.",
    sqlite3.SQLITE_FULL: "cannot be written: the disk is full. Free some space, and try again.",
    sqlite3.SQLITE_IOERR: f"{_IO_MESSAGE}. Free some space, and try again.",
    sqlite3.SQLITE_NOTADB: "is not a reidfuse gallery, or its header is corrupt. Check the path.",
    sqlite3.SQLITE_READONLY: "is write-protected or was moved. Check it and its directory.",
}


class CorruptDataError(Exception):
    """A stored value is invalid. `Database.begin_transaction` converts it to an `InputError`."""


class Database:
    """A connection to a gallery file. Threads may share it.

    Parameters
    ----------
    path : path
    initial_model : (fingerprint, preset name), optional
        If given, a missing or empty file becomes an empty gallery of that model, with mode 600.
    """

    def __init__(self, path: PathLike, initial_model: tuple[str, str] | None = None) -> None:
        self.path = expand_user_path(path).absolute()
        self.lock = threading.RLock()
        self._is_closed = False
        if initial_model is not None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        if not self.path.is_file():
            cause = "is not a regular file" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {cause}. Create a gallery with `reidfuse gallery add`.")
        with self.convert_errors():
            self._connection = sqlite3.connect(
                self.path, timeout=LOCK_TIMEOUT_SECONDS, check_same_thread=False, autocommit=True
            )
        try:
            self._initialize(initial_model)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Close the connection."""
        with self.lock:
            self._connection.close()
            self._is_closed = True

    @contextmanager
    def begin_transaction(self, *, write: bool = False) -> Iterator[sqlite3.Connection]:
        """Commit the block if it succeeds, and otherwise roll it back."""
        with self.lock, self.convert_errors():
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield self._connection
                self._connection.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self._connection.execute("ROLLBACK")

    def vacuum_if_needed(self) -> None:
        """Rewrite the file if `needs_vacuum` is set.

        `secure_delete` overwrites a deleted row, but not the stale copies that B-tree rebalancing leaves.
        """
        with self.lock:
            with self.begin_transaction() as connection:
                generation, needs_vacuum = read_metadata(connection, "generation, needs_vacuum")
            if not needs_vacuum:
                return
            try:
                with self.convert_errors():
                    self._connection.execute("VACUUM")
            except InputError as error:
                raise InputError(
                    f"{error} The entries are deleted, but their erasure is incomplete until `remove` is "
                    "repeated. It needs free space of twice the file's size."
                ) from error
            with self.begin_transaction(write=True) as connection:
                connection.execute("UPDATE metadata SET needs_vacuum = 0 WHERE generation = ?", [generation])

    def _initialize(self, initial_model: tuple[str, str] | None) -> None:
        with self.begin_transaction() as connection:
            is_empty = connection.execute("PRAGMA page_count").fetchone() == (0,)
        if is_empty:
            if initial_model is None:
                raise InputError(f"{self.path} is empty. Create a gallery with `reidfuse gallery add`.")
            self._create_schema(initial_model)
        with self.begin_transaction() as connection:
            if connection.execute("PRAGMA application_id").fetchone() != (APPLICATION_ID,):
                raise InputError(f"{self.path} is not a reidfuse gallery. Check the path.")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has the newer format {version}, and this reidfuse reads up to "
                    f"{FORMAT_VERSION}. Upgrade reidfuse."
                )
            if not {sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master")} >= set(SCHEMA):
                raise CorruptDataError("a table is missing or altered")
        with self.convert_errors():
            for pragma in PRAGMAS:
                self._connection.execute(f"PRAGMA {pragma}")

    def _create_schema(self, initial_model: tuple[str, str]) -> None:
        self.path.chmod(0o600)
        self._connection.execute(f"PRAGMA page_size = {PAGE_SIZE}")
        with self.begin_transaction(write=True) as connection:
            if connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                return  # Another process has created it.
            for statement in SCHEMA:
                connection.execute(statement)
            connection.execute("INSERT INTO metadata VALUES (?, ?, 0, 0)", initial_model)
            connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    @contextmanager
    def convert_errors(self) -> Iterator[None]:
        """Re-raise errors that the file or the disk causes as `InputError`. Errors in SQL pass through."""
        if self._is_closed:
            raise InputError(f"The gallery {self.path} is closed. Call Gallery.open again.")
        try:
            yield
        except (sqlite3.DatabaseError, CorruptDataError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The primary result code.
            if code in _ERROR_MESSAGES:
                raise InputError(f"{self.path} {_ERROR_MESSAGES[code]}") from error
            is_invalid_text = not code and isinstance(error, sqlite3.OperationalError)
            if code == sqlite3.SQLITE_CORRUPT or is_invalid_text or isinstance(error, CorruptDataError):
                raise InputError(f"{self.path} is corrupt ({error}). {RECOVERY_HINT}") from error
            raise


def read_metadata(connection: sqlite3.Connection, columns: str) -> tuple:
    """Return the comma-separated `columns` of the only row of the table `metadata`."""
    if (row := connection.execute(f"SELECT {columns} FROM metadata").fetchone()) is None:
        raise CorruptDataError("its metadata is missing")
    return tuple(row)


def mark_modified(connection: sqlite3.Connection) -> None:
    """Record that rows were updated or deleted, so that readers reload and the next erasure vacuums."""
    connection.execute("UPDATE metadata SET generation = generation + 1, needs_vacuum = 1")


def is_gallery_file(path: Path) -> bool:
    """Return whether `path` has the suffix ``.gallery`` or the header of an SQLite file.

    Call it before opening the gallery: closing a file releases this process's POSIX locks on it.
    """
    if path.suffix == ".gallery" and not path.is_dir():
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(SQLITE_HEADER)) == SQLITE_HEADER
