"""The tracks to link, and the constraints between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from reidfuse.data import Dataset, Record, Timeline, find_concurrent_tracks
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_labels
from reidfuse.pipeline.matching.labels import MISSING, Indices, TrainingLabels


@dataclass(frozen=True, eq=False)
class Track:
    """One person in one camera.

    Attributes
    ----------
    camera : str
        The empty string if it is unknown.
    name : str
        The track's id in the input. A crop that is in no track is a track with the crop's name.
    person : str or None
        The person that the input gives for it.
    records : list of Record
        Its crops. There are none if it has no usable box.
    frames : int ndarray
        All its frame numbers, if they are known.
    """

    camera: str
    name: str
    person: str | None
    records: list[Record]
    frames: np.ndarray

    @property
    def label(self) -> str:
        """The camera and the track, for messages."""
        return f"{self.camera}/{self.name}" if self.camera else self.name


@dataclass(frozen=True, eq=False)
class TrackSet:
    """Tracks, and the pairs of their indices that share a frame."""

    tracks: list[Track]
    conflicts: Indices

    @classmethod
    def from_dataset(cls, dataset: Dataset) -> Self:
        """Group the records by track. Raise `InputError` if the given persons contradict the tracks."""
        records_by_track: dict[tuple[str | None, str | None], list[Record]] = {}
        for record in dataset.records:
            records_by_track.setdefault((record.camera, record.track), []).append(record)
        timeline_records = [
            (timeline, records_by_track.get((timeline.camera, timeline.track), []))
            for timeline in dataset.timelines
        ]
        timeline_records += _wrap_untracked_records(
            [record for record in dataset.records if not record.track]
        )
        tracks = [_build_track(timeline, records) for timeline, records in timeline_records]
        conflicts = find_concurrent_tracks([timeline for timeline, _ in timeline_records])
        for first_index, second_index in conflicts.tolist():
            first_track, second_track = tracks[first_index], tracks[second_index]
            if first_track.person and first_track.person == second_track.person:
                raise InputError(
                    f"The tracks {first_track.label!r} and {second_track.label!r} share a frame, but both "
                    f"have the person {first_track.person!r}. Correct the person of one, or remove a "
                    "duplicate box."
                )
        return cls(tracks, conflicts)

    def __len__(self) -> int:
        return len(self.tracks)

    def __getitem__(self, indices: Indices) -> Self:
        new_indices = np.full(len(self), MISSING)
        new_indices[indices] = np.arange(len(indices))
        conflicts = new_indices[self.conflicts]
        return type(self)(
            [self.tracks[index] for index in indices], conflicts[(conflicts != MISSING).all(axis=1)]
        )

    @property
    def track_labels(self) -> TrainingLabels:
        """The labels, with one row for each track."""
        persons = np.array([track.person or "" for track in self.tracks], str)
        person_ids = np.where(persons == "", MISSING, np.searchsorted(np.setdiff1d(persons, [""]), persons))
        cameras = np.array([track.camera for track in self.tracks], str)
        has_cameras = len(set(cameras.tolist())) > 1
        return TrainingLabels(
            person_ids, np.arange(len(self)), cameras if has_cameras else None, self.conflicts
        )

    @property
    def records(self) -> list[Record]:
        """The crops of all tracks, in order."""
        return [record for track in self.tracks for record in track.records]

    @property
    def record_labels(self) -> TrainingLabels:
        """The labels, with one row for each of `records`."""
        return self.track_labels[
            np.repeat(np.arange(len(self)), [len(track.records) for track in self.tracks])
        ]


def _build_track(timeline: Timeline, records: list[Record]) -> Track:
    persons = sorted({record.person for record in records if record.person and not record.is_distractor})
    track = Track(timeline.camera or "", timeline.track, next(iter(persons), None), records, timeline.frames)
    if len(persons) > 1:
        raise InputError(
            f"The track {track.label!r} has the persons {format_labels(persons)}. "
            "A track is one person: correct the persons, or split the track."
        )
    return track


def _wrap_untracked_records(records: Sequence[Record]) -> list[tuple[Timeline, list[Record]]]:
    """Return a timeline for each record. Boxes in the same image or video frame share a frame id."""
    frame_ids: dict[object, int] = {}
    timeline_records = []
    for record in records:
        # Tracks have non-negative frame ids.
        frame_id = -1 - frame_ids.setdefault((record.path, record.video_frame), len(frame_ids))
        frames = [] if record.frame is None else [record.frame]
        timeline = Timeline(record.camera, record.name, np.array(frames, np.int64), np.array([frame_id]))
        timeline_records.append((timeline, [record]))
    return timeline_records
