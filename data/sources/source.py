"""The options and the result that the readers of directories, manifests and MOT sequences share."""

from dataclasses import dataclass, field

from reidfuse.data.records import MotSequence, Record, Timeline

NO_LAYOUT, MANIFEST, MOT = "images", "manifest", "mot"


@dataclass(frozen=True)
class ReadOptions:
    """The parameters of `read_dataset` that affect which records are read.

    `is_dataset` is False for `read_images`, which keeps junk and images outside the layout.
    """

    is_dataset: bool
    layout: str | None
    skip_unreadable: bool
    crops_per_track: int | None
    prefer_tracks: bool = False


@dataclass(frozen=True, eq=False)
class Source:
    """The records of one path, before they are decoded. The fields are those of `Dataset`.

    `locations` maps each record to the file and row that list it, for error messages.
    """

    records: list[Record]
    layout: str
    notes: list[str] = field(default_factory=list)
    timelines: list[Timeline] = field(default_factory=list)
    sequences: list[MotSequence] = field(default_factory=list)
    locations: dict[Record, str] = field(default_factory=dict)
