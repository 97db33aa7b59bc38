"""Build the timelines of records that have tracks, and select the crops of long tracks of boxes."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.decoding.pixels import read_image_size
from reidfuse.data.decoding.video import VideoReader
from reidfuse.data.records import Record, Timeline, get_natural_sort_key
from reidfuse.data.tracks import (
    build_timeline,
    clip_boxes,
    encode_labels,
    estimate_visibility,
    group_indices,
    select_crops,
)
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_labels

_UNKNOWN_FRAME = -1


def read_frame_size(record: Record) -> tuple[int, int] | None:
    """Return the width and height of a record's image or video, or None if it is unreadable."""
    if record.video_frame is None:
        return read_image_size(record.path)
    with suppress(InputError), VideoReader(record.path) as video:
        return video.frame_size
    return None


def disambiguate_track_ids(records: list[Record], notes: list[str]) -> list[Record]:
    """Prefix a track id with its video's name if the id also occurs in another video of the camera."""
    videos_by_track: defaultdict[tuple[str | None, str | None], set[Path]] = defaultdict(set)
    for record in records:
        if record.track and record.video_frame is not None:
            videos_by_track[record.camera, record.track].add(record.path)
    ambiguous_keys = {track_key for track_key, videos in videos_by_track.items() if len(videos) > 1}
    if ambiguous_keys:
        formatted_tracks = format_labels(
            track for track_key in videos_by_track if track_key in ambiguous_keys for track in track_key[1:]
        )
        notes.append(
            f"Track ids that occur in several videos of one camera are separate tracks: {formatted_tracks}."
        )
    return [
        replace(record, track=f"{record.name}/{record.track}")
        if record.video_frame is not None and (record.camera, record.track) in ambiguous_keys
        else record
        for record in records
    ]


def select_track_records(
    records: list[Record], crops_per_track: int | None
) -> tuple[list[Record], list[Timeline]]:
    """Return the records, with at most `crops_per_track` boxes of each track, and all timelines."""
    if not any(record.track for record in records):
        return records, []
    frames, frame_ids = _number_frames(records)
    timelines = []
    for rows in group_indices(encode_labels((record.camera, record.track) for record in records)):
        first_record, rows = records[rows[0]], rows[frames[rows] != _UNKNOWN_FRAME]
        if first_record.track:
            timelines.append(
                build_timeline(first_record.camera, first_record.track, frames[rows], frame_ids[rows])
            )

    box_rows = np.flatnonzero([record.box is not None for record in records])
    if crops_per_track is None or len(box_rows) <= crops_per_track:
        return records, timelines
    box_records = [records[row] for row in box_rows]
    boxes = np.array([record.box for record in box_records], np.int64)
    corners, has_pixels = clip_boxes(boxes, _read_frame_sizes(box_records))
    visibility = estimate_visibility(boxes, corners, frame_ids[box_rows])
    is_selected = np.ones(len(records), np.bool_)
    group_keys = ((record.camera, record.track, record.person, record.split) for record in box_records)
    for indices in group_indices(encode_labels(group_keys)):
        if box_records[indices[0]].track:
            # Empty boxes remain selected, so that decoding reports them as unreadable.
            indices = indices[has_pixels[indices]]
            indices = indices[np.argsort(frames[box_rows[indices]], kind="stable")]
            is_selected[box_rows[indices]] = False
            selected_indices = indices[select_crops(visibility[indices], boxes[indices, 3], crops_per_track)]
            is_selected[box_rows[selected_indices]] = True
    return [records[row] for row in np.flatnonzero(is_selected)], timelines


def _number_frames(records: list[Record]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each record's frame number and frame id. Unnumbered frame files count from 1 in each camera."""
    paths_by_camera: defaultdict[str | None, set[str]] = defaultdict(set)
    for record in records:
        if record.box is not None and record.frame is None:
            paths_by_camera[record.camera].add(str(record.path))
    frame_numbers_by_file = {
        (camera, path): frame_number
        for camera, paths in paths_by_camera.items()
        for frame_number, path in enumerate(sorted(paths, key=get_natural_sort_key), start=1)
    }
    frames = [
        frame_numbers_by_file.get((record.camera, str(record.path)), _UNKNOWN_FRAME)
        if record.frame is None
        else record.frame
        for record in records
    ]
    frame_keys = (
        record.frame if record.is_whole_file else (record.path, record.video_frame) for record in records
    )
    return np.array(frames, np.int64), encode_labels(frame_keys)


def _read_frame_sizes(records: list[Record]) -> NDArray[np.float64]:
    """Return each record's frame size, reading one header for each video or directory of a camera."""
    frame_sizes = np.full((len(records), 2), np.inf)
    source_keys = (
        (record.camera, record.path if record.video_frame else record.path.parent) for record in records
    )
    for rows in group_indices(encode_labels(source_keys)):
        frame_sizes[rows] = read_frame_size(records[rows[0]]) or np.inf
    return frame_sizes
