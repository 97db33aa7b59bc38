"""`Record`, a crop with its labels, and `Dataset`, a list of records."""

import re
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.crop_store import DecodedCrop
from reidfuse.data.utils.paths import has_video_extension

TRAIN, QUERY, GALLERY = "train", "query", "gallery"
MIN_BOX_SIDE = 2

Box = tuple[int, int, int, int]
Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Record:
    """One crop and its labels.

    Attributes
    ----------
    path : Path
        The image or video to open.
    name : str
        The POSIX path relative to the dataset, or the path as passed for a single file. For a box or a
        frame, its location follows, as in ``door.mp4 [frame 12, box 40,8,48,128, track 7]``.
    person, camera : str or None
        Opaque labels; None where they are unknown.
    box : (x, y, width, height) or None
        The crop within the upright image, in pixels from its top left corner, counted from 0.
    split : {"train", "query", "gallery"} or None
        The part of the dataset's own fixed split.
    is_distractor : bool
        Whether it is a gallery-only image, never used for training or as a probe.
    track : str or None
        An opaque label of one person in one camera. It is unique only within that camera.
    frame : int or None
        The frame number. In a video it counts from 1.
    decoded_crop : DecodedCrop or None
        Set by the readers, so that `read_image` and `hash_image` need not decode the frame again.
    """

    path: Path
    name: str
    person: str | None = None
    camera: str | None = None
    box: Box | None = None
    split: str | None = None
    is_distractor: bool = False
    track: str | None = None
    frame: int | None = None
    decoded_crop: DecodedCrop | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        # `dataclasses.replace` with another path, frame or box must not keep the old pixels.
        if self.decoded_crop is not None and self.decoded_crop.source != self.source:
            object.__setattr__(self, "decoded_crop", None)

    @property
    def video_frame(self) -> int | None:
        """`frame` if `path` is a video, else None."""
        return self.frame if self.frame is not None and has_video_extension(self.path.name) else None

    @property
    def source(self) -> tuple[Path, int | None, Box | None]:
        """The path, video frame and box, which determine the pixels."""
        return self.path, self.video_frame, self.box

    @property
    def is_whole_file(self) -> bool:
        """Whether the crop is an entire image file."""
        return self.box is None and self.video_frame is None


@dataclass(frozen=True, eq=False)
class Timeline:
    """All frames of one track, including those whose crops were not selected.

    Attributes
    ----------
    camera : str or None
    track : str
        With `camera`, the labels of the track's records. A track with no usable box has no records.
    frames : int ndarray of shape (n_frames,)
        Ascending frame numbers. Empty if they are unknown, as for crops in directories.
    frame_ids : int ndarray of shape (n_frames,)
        Ids that are unique within the camera, also if it has several videos with the same frame numbers.
    """

    camera: str | None
    track: str
    frames: NDArray[np.int64] = field(repr=False)
    frame_ids: NDArray[np.int64] = field(repr=False)


@dataclass(frozen=True)
class MotSequence:
    """One camera of the layout mot.

    Attributes
    ----------
    camera : str
    boxes_path : Path
        The MOT text file.
    frames_path : Path
        The video, or the directory of frames.
    frame_rate : float or None
        Frames per second, if the video or seqinfo.ini gives it.
    """

    camera: str
    boxes_path: Path
    frames_path: Path
    frame_rate: float | None = None


@dataclass(frozen=True, eq=False)
class Dataset:
    """Crops with their labels, as `read_dataset` and `read_images` return them.

    Attributes
    ----------
    records : list of Record
        Ordered by person, camera, track, file name and frame, regardless of the layout.
    layout : str
        A key of `LAYOUTS`, "manifest", "mot", or "images" for images in no layout.
    cameras : str ndarray of shape (n_records,) or None
        From `read_dataset`, None unless there are at least two and every image with a person has one.
        From `read_images`, None if no image has one. An unknown camera is "".
    notes : list of str
        Messages for the user: the detected layout, the counts and the skipped files.
    timelines : list of Timeline
        One for each track, ordered by camera and track.
    sequences : list of MotSequence
        One for each camera of the layout mot.
    """

    records: list[Record] = field(repr=False)
    layout: str
    cameras: NDArray[np.str_] | None = field(default=None, repr=False)
    notes: list[str] = field(default_factory=list)
    timelines: list[Timeline] = field(default_factory=list, repr=False)
    sequences: list[MotSequence] = field(default_factory=list, repr=False)

    @cached_property
    def persons(self) -> NDArray[np.str_]:
        """The person of each record; "" where there is none."""
        return np.array([record.person or "" for record in self.records], dtype=np.str_)

    @cached_property
    def tracks(self) -> NDArray[np.str_]:
        """The track of each record; "" where there is none. An id is unique only within its camera.

        If `cameras` is None although the tracks are from several, each id is prefixed with its camera.
        """
        cameras = {record.camera for record in self.records if record.track}
        id_template = "{0.camera}/{0.track}" if self.cameras is None and len(cameras) > 1 else "{0.track}"
        return np.array(
            [id_template.format(record) if record.track else "" for record in self.records], np.str_
        )

    @cached_property
    def splits(self) -> NDArray[np.str_]:
        """The `Record.split` of each record; "" where there is none."""
        return np.array([record.split or "" for record in self.records], dtype=np.str_)

    @cached_property
    def distractors(self) -> Mask:
        """Whether each record is a distractor."""
        return np.array([record.is_distractor for record in self.records], dtype=np.bool_)

    @cached_property
    def labelled(self) -> Mask:
        """Whether each record has a person and is not a distractor."""
        return (self.persons != "") & ~self.distractors

    def find_matchable_persons(self, rows: Indices | None = None) -> NDArray[np.str_]:
        """Return the sorted persons that occur in two cameras or, without cameras, two tracks or images."""
        views_by_person: dict[str, set[object]] = {}
        for row in range(len(self.records)) if rows is None else rows:
            if self.labelled[row]:
                view = self.tracks[row] or row if self.cameras is None else self.cameras[row]
                views_by_person.setdefault(self.persons[row], set()).add(view)
        return np.array(
            sorted(person for person in views_by_person if len(views_by_person[person]) > 1), dtype=np.str_
        )


def format_crop_name(file_name: str, frame: int | None, box: Box | None, track: str | None) -> str:
    """Return the `Record.name` of a box or a frame in a file."""
    location_fields = {"frame": frame, "box": box and ",".join(map(str, box)), "track": track}
    location = ", ".join(
        f"{field_name} {field_value}"
        for field_name, field_value in location_fields.items()
        if field_value is not None
    )
    return f"{file_name} [{location}]"


@lru_cache(maxsize=4096)
def get_natural_sort_key(label: str | None) -> tuple[str, str]:
    """Return a case-insensitive natural sort key, under which c2 precedes c10."""
    label = label or ""
    return re.sub(r"\d+", lambda digit_match: digit_match[0].zfill(12), label.casefold()), label


def sort_records(records: list[Record]) -> list[Record]:
    """Sort records so that neither the layout nor the order of the files affects the folds."""

    def get_sort_key(record: Record) -> tuple[object, ...]:
        labels = record.person or "", get_natural_sort_key(record.camera), get_natural_sort_key(record.track)
        return *labels, record.path.name, record.name.partition(" [")[0], record.frame or 0, record.box or ()

    return sorted(records, key=get_sort_key)
