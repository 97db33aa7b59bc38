"""`Gallery`, the public interface to a gallery file."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any, Self

from numpy.typing import ArrayLike

from reidfuse.data import ImageLike
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_labels
from reidfuse.data.utils.validation import check_integer
from reidfuse.pipeline.gallery.codec import Codec
from reidfuse.pipeline.gallery.database import Database, mark_modified, read_metadata
from reidfuse.pipeline.gallery.entries import Entry, find_entries, iter_entries, read_sources
from reidfuse.pipeline.gallery.entry_table import EntryTable
from reidfuse.pipeline.gallery.erasure import erase_entries, register_cache, select_entries
from reidfuse.pipeline.gallery.inspection import read_cameras, read_summary, verify_tables
from reidfuse.pipeline.gallery.snapshot import EntryFilter, Snapshot, read_encoding_blobs
from reidfuse.pipeline.gallery.writing import Insertion, replace_vectors
from reidfuse.pipeline.matching.cost_estimates import check_matching_time
from reidfuse.pipeline.matching.encoding import encode_images
from reidfuse.pipeline.matching.gallery_index import Match, check_search_parameters
from reidfuse.pipeline.matching.matcher import Matcher, validate_images
from reidfuse.pipeline.matching.serialization import compute_fingerprint
from reidfuse.pipeline.runtime.io import PathLike
from reidfuse.pipeline.runtime.workspace import Workspace


class Gallery:
    """Encoded images and their labels in one SQLite file. It stores no pixels. Create it with `open`.

    Each `add`, `remove` and `rebuild` is one transaction. Several processes may use the file at once, and
    each search includes all changes that were committed before it.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from reidfuse.data import draw_people
    >>> images, matcher = draw_people(2)[0], Matcher.untrained()
    >>> with TemporaryDirectory() as directory, Gallery.open(f"{directory}/a.gallery", matcher) as gallery:
    ...     gallery.add(images, persons=["anna", "anna", "bo", "bo"])
    ...     gallery.remove(person="anna")
    ...     [match.person for match in gallery.search([images[0]])[0]]
    [1, 2, 3, 4]
    2
    ['bo', 'bo']
    """

    def __init__(self, database: Database, workspace: Workspace) -> None:
        self.path = database.path
        self.workspace = workspace
        self._database = database
        self._codec: Codec | None = None
        self._fingerprint: str | None = None
        self._snapshot: Snapshot | None = None

    @classmethod
    def open(
        cls,
        path: PathLike,
        matcher: Matcher | None = None,
        *,
        create: bool = True,
        workspace: Workspace | None = None,
    ) -> Self:
        """Open a gallery file.

        Parameters
        ----------
        path : path
        matcher : Matcher, optional
            It must have the gallery's model. `add` and `search` need it.
        create : bool, default=True
            With a `matcher`, create a missing file, readable only by its owner.
        workspace : Workspace, optional
            By default the matcher's.
        """
        if matcher is None:
            return cls(Database(path), workspace or Workspace())
        codec, fingerprint = Codec(matcher.model_), compute_fingerprint(matcher.model_)
        gallery = cls(
            Database(path, (fingerprint, matcher.preset.name) if create else None),
            workspace or matcher.workspace,
        )
        gallery._codec, gallery._fingerprint = codec, fingerprint
        try:
            with gallery._begin_model_transaction():
                return gallery
        except BaseException:
            gallery.close()
            raise

    def close(self) -> None:
        """Close the file, and release the memory of the search index."""
        self._database.close()
        self._snapshot = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def __len__(self) -> int:
        with self._database.begin_transaction() as connection:
            return int(connection.execute("SELECT count(*) FROM entries").fetchone()[0])

    def add(
        self,
        images: Iterable[ImageLike],
        persons: ArrayLike | None = None,
        cameras: ArrayLike | None = None,
        tracks: ArrayLike | None = None,
    ) -> list[int]:
        """Add images, and return the id of each one's entry.

        An image whose content is already stored keeps its id and time. Its entry takes the labels and the
        path that this call specifies.

        Parameters
        ----------
        images : paths, PIL images or uint8 RGB arrays
            `rebuild` can only encode those again that were given as paths.
        persons, cameras, tracks : arrays of shape (n_images,), optional
            None, NaN and "" denote a missing label.
        """
        images = validate_images(images, persons=persons, cameras=cameras, tracks=tracks)
        insertion = Insertion(images, persons, cameras, tracks)
        # Images are encoded without the write lock. If another writer changes what is needed, this repeats.
        while True:
            with self._begin_model_transaction(write=True) as (connection, codec):
                register_cache(connection, self.workspace)
                if ids := insertion.write_if_encoded(connection):
                    return ids
            insertion.encode_missing(codec, self.workspace)

    def remove(
        self, *, person: str | None = None, path: PathLike | None = None, ids: Sequence[int] | None = None
    ) -> int:
        """Erase the entries that match all given criteria, and return their number.

        Their labels and vectors are removed from the file, which is rewritten, and from the descriptor
        caches. The image files are not deleted.

        Parameters
        ----------
        person : str, optional
        path : path, optional
            An image, a video or a directory, which need not exist any more.
        ids : sequence of int, optional
        """
        with self._database.begin_transaction(write=True) as connection:
            entries = select_entries(connection, person, path, ids)
            erase_entries(connection, entries, self.workspace)
        self._snapshot = None
        self._database.vacuum_if_needed()
        return len(entries)

    def search(
        self,
        probes: Iterable[ImageLike],
        cameras: ArrayLike | None = None,
        *,
        top: int = 10,
        false_accept: float | None = None,
        by_person: bool = False,
        same_person: bool = False,
        gallery_cameras: Iterable[str] | None = None,
        since: datetime | None = None,
        until: datetime | None = None,
    ) -> list[list[Match]]:
        """Return the nearest matches of each probe. `Match.index` is the entry's id.

        A list is empty if there is no entry to search.

        Parameters
        ----------
        probes, cameras, top, false_accept, by_person, same_person
            As for `Matcher.search`.
        gallery_cameras : iterable of str, optional
            Search only the entries from these cameras. "" selects those without one.
        since, until : datetime, optional
            Search only the entries with ``since <= added < until``. A naive datetime is in local time.
        """
        probes = validate_images(probes, cameras=cameras)
        check_integer(1, top=top)
        entry_filter = EntryFilter.from_parameters(gallery_cameras, since, until)
        with self._begin_model_transaction() as (connection, codec):
            (generation,) = read_metadata(connection, "generation")
            if (snapshot := self._snapshot) is None or snapshot.table.generation != generation:
                snapshot = self._snapshot = Snapshot(codec, EntryTable(generation), self._read_blobs)
            index, ids = snapshot.get_index(connection, entry_filter)
        if not len(index):
            return [[] for _ in range(1 if same_person else len(probes))]
        check_search_parameters(top, by_person, index.persons)
        check_matching_time(codec.model.groups, len(probes) * len(index))
        encodings = encode_images(codec.model, probes, cameras, self.workspace)
        with self._database.convert_errors():
            results = index.search(
                encodings, top=top, false_accept=false_accept, by_person=by_person, same_person=same_person
            )
        match_ids = {int(ids[match.index]) for matches in results for match in matches}
        labels_by_id: dict[int, dict[str, Any]] = {
            entry.id: {"person": entry.person, "path": record.name if (record := entry.to_record()) else None}
            for entry in self.get_entries(list(match_ids))
        }
        return [
            [
                replace(match, index=entry_id, **labels_by_id[entry_id])
                for match in matches
                if (entry_id := int(ids[match.index])) in labels_by_id  # Another process may have removed it.
            ]
            for matches in results
        ]

    def set_prefetched_table(self, table: EntryTable | None) -> None:
        """Let `search` use the result of `prefetch_table` for this file, while it is current."""
        if table is not None and self._codec is not None:
            self._snapshot = Snapshot(self._codec, table, self._read_blobs)

    def rebuild(self, matcher: Matcher, *, drop_missing: bool = False) -> int:
        """Encode every entry's source with the model of `matcher`, which becomes the gallery's model.

        Ids, labels and times do not change. Other processes cannot use the file until it returns.

        Parameters
        ----------
        matcher : Matcher
        drop_missing : bool, default=False
            Erase the entries whose source is missing, changed or was given as pixels, instead of raising.

        Returns
        -------
        int
            The number of erased entries.
        """
        codec, fingerprint = Codec(matcher.model_), compute_fingerprint(matcher.model_)
        with self._database.begin_transaction(write=True) as connection:
            register_cache(connection, self.workspace)
        with self._database.begin_transaction(write=True) as connection:
            entries = list(iter_entries(connection))
            records = read_sources(entries, self.workspace.jobs)
            missing_entries = [entry for entry in entries if entry.id not in records]
            if missing_entries and not drop_missing:
                source_names = [
                    str(entry.source or f"entry {entry.id}, added as pixels") for entry in missing_entries
                ]
                raise InputError(
                    f"The sources of {len(missing_entries):,} of {len(entries):,} entries in {self.path} are "
                    f"missing or changed: {format_labels(source_names)}. Restore them, add them from their "
                    "new paths, or set `drop_missing` to erase these entries."
                )
            replace_vectors(connection, records, codec, self.workspace)
            erase_entries(connection, missing_entries, self.workspace)
            metadata_values = fingerprint, matcher.preset.name
            connection.execute("UPDATE metadata SET fingerprint = ?, preset = ?", metadata_values)
            mark_modified(connection)
        self._codec, self._fingerprint, self._snapshot = codec, fingerprint, None
        self._database.vacuum_if_needed()
        return len(missing_entries)

    def get_entries(self, ids: Sequence[int] | None = None) -> list[Entry]:
        """Return all entries, or those of `ids` that exist, ordered by id."""
        with self._database.begin_transaction() as connection:
            if ids is None:
                return list(iter_entries(connection))
            return find_entries(connection, "id", [int(entry_id) for entry_id in ids])

    def get_cameras(self) -> list[str]:
        """Return the sorted names of the entries' cameras. The empty string is an unknown camera."""
        with self._database.begin_transaction() as connection:
            return read_cameras(connection)

    def get_info(self) -> dict[str, Any]:
        """Return the counts, cameras, time range and model of the gallery, as JSON values."""
        with self._database.begin_transaction() as connection:
            return read_summary(connection) | {"size_bytes": self.path.stat().st_size}

    def verify(self) -> None:
        """Read the whole file, and raise `InputError` if its structure or any checksum is invalid."""
        with self._database.begin_transaction() as connection:
            verify_tables(connection)

    @contextmanager
    def _begin_model_transaction(self, *, write: bool = False) -> Iterator[tuple[sqlite3.Connection, Codec]]:
        """Begin a transaction, and check that the file's model is the one that it was opened with."""
        if self._codec is None:
            raise InputError("Adding and searching need a model. Pass a matcher to Gallery.open.")
        with self._database.begin_transaction(write=write) as connection:
            fingerprint, preset = read_metadata(connection, "fingerprint, preset")
            if fingerprint != self._fingerprint:
                raise InputError(
                    f"{self.path} was built with another model (preset {preset}, fingerprint "
                    f"{fingerprint!s:.12}; this one has {self._fingerprint:.12}). Use that model, or encode "
                    "the images again with `reidfuse gallery rebuild`."
                )
            yield connection, self._codec

    def _read_blobs(self, ids: Sequence[int]) -> dict[int, bytes]:
        with self._begin_model_transaction() as (connection, _):
            return read_encoding_blobs(connection, ids)
