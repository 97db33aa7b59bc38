"""The result of linking."""

from collections.abc import Iterator
from dataclasses import dataclass, field, fields

from reidfuse.data.utils.formatting import format_count
from reidfuse.pipeline.linking.tracks import Track
from reidfuse.pipeline.matching.matcher import Matcher
from reidfuse.pipeline.runtime.io import format_csv


@dataclass(frozen=True)
class Link:
    """The identity of one track: a row of links.csv.

    Attributes
    ----------
    camera, track : str
        As in the input. An unknown camera is the empty string.
    identity : int
        From 1.
    probability : float
        That the track shows the same person as the other tracks of its identity. If there are none,
        that it does not show the person of its best candidate.
    """

    camera: str
    track: str
    identity: int
    probability: float


@dataclass(frozen=True, eq=False)
class Links:
    """The result of `link_tracks`. It has a length, and iterates over `rows`.

    Attributes
    ----------
    rows : list of Link
        One for each track.
    tracks : list of Track
        The crops, frames and given person of each row.
    matcher : Matcher
        The given model, or the one that was fitted on the tracks.
    notes : list of str
        Messages that describe the input data and the fit.
    """

    rows: list[Link]
    tracks: list[Track] = field(repr=False)
    matcher: Matcher = field(repr=False)
    notes: list[str] = field(repr=False)

    def __len__(self) -> int:
        return len(self.rows)

    def __iter__(self) -> Iterator[Link]:
        return iter(self.rows)

    @property
    def identities(self) -> dict[tuple[str, str], int]:
        """The identity of each ``(camera, track)``."""
        return {(row.camera, row.track): row.identity for row in self.rows}

    def group_by_identity(self) -> dict[int, list[int]]:
        """Return the indices of each identity's rows."""
        indices_by_identity: dict[int, list[int]] = {}
        for index, row in enumerate(self.rows):
            indices_by_identity.setdefault(row.identity, []).append(index)
        return indices_by_identity

    def format_summary(self) -> str:
        """Return a sentence that counts the tracks and identities."""
        track_counts = [len(indices) for indices in self.group_by_identity().values()]
        unmatched_count = track_counts.count(1)
        identity_count = len(track_counts) - unmatched_count
        return (
            f"Linked {len(self) - unmatched_count:,} of {format_count(len(self), 'track')} into "
            f"{identity_count:,} {'identity' if identity_count == 1 else 'identities'}; "
            f"{unmatched_count:,} unmatched."
        )

    def format_csv(self) -> str:
        """Return the text of links.csv."""
        rows = [(row.camera, row.track, row.identity, f"{row.probability:.4f}") for row in self.rows]
        return format_csv([[column.name for column in fields(Link)], *rows])
