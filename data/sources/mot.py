"""Read the layout mot: for each camera, a video or a directory of frames, and a MOT text file."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.decoding.pixels import read_image_size
from reidfuse.data.decoding.video import VideoReader
from reidfuse.data.records import Mask, MotSequence, Record, format_crop_name, get_natural_sort_key
from reidfuse.data.sources.box_units import check_box_units
from reidfuse.data.sources.listing import list_images
from reidfuse.data.sources.mot_file import MotRows, read_mot_rows
from reidfuse.data.sources.source import MOT, ReadOptions, Source
from reidfuse.data.tracks import build_timeline, clip_boxes, estimate_visibility, group_indices, select_crops
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_count
from reidfuse.data.utils.paths import to_absolute_path

# Trackers predict some boxes outside the frame. A larger fraction indicates a frame size mismatch.
_MAX_OUTSIDE_FRACTION = 0.1
_MAX_REPEATED_ID_FRACTION = 0.25


def read_mot(directory: Path, sequences: list[MotSequence], options: ReadOptions) -> Source:
    """Return the selected crops and the timelines of `sequences`, with names relative to `directory`."""
    source = Source([], MOT)
    for sequence in sequences:
        _SequenceReader(sequence, to_absolute_path(directory), options, source).read_tracks()
    if not source.records:
        raise InputError(" ".join([f"{directory} has no usable box in its MOT files.", *source.notes]))
    return source


class _SequenceReader:
    """Adds one camera's records, timelines and notes to a `Source`."""

    def __init__(
        self, sequence: MotSequence, root_directory: Path, options: ReadOptions, source: Source
    ) -> None:
        self.sequence, self.root_directory = sequence, root_directory
        self.options, self.source = options, source
        self.frame_files: dict[int, Path] | None = None
        self.estimated_frame_count = 0

    def read_tracks(self) -> None:
        boxes_path = self.sequence.boxes_path
        rows = read_mot_rows(boxes_path)
        is_tracked = self._check_ids(rows)
        if is_tracked.any() and rows.frames.min() == 0:
            self.source.notes.append(f"{boxes_path} has a frame 0, which is read as the first frame.")
            rows = replace(rows, frames=rows.frames + 1)
        tracked_ids, tracked_frames = rows.ids[is_tracked], rows.frames[is_tracked]
        for indices in group_indices(tracked_ids):
            track, frames = str(tracked_ids[indices[0]]), tracked_frames[indices]
            self.source.timelines.append(build_timeline(self.sequence.camera, track, frames, frames))
        frame_size = self._read_frame_metadata(tracked_frames) if is_tracked.any() else None
        self.source.sequences.append(self.sequence)
        if frame_size is None:
            return

        check_box_units(rows.boxes[is_tracked], lambda: frame_size, str(boxes_path))
        boxes = np.rint(rows.boxes - [1, 1, 0, 0]).astype(np.int64)
        corners, has_pixels = clip_boxes(boxes, frame_size)
        is_outside = is_tracked & ~has_pixels & (boxes[:, 2:] > 1).all(axis=1)
        self._check_outside_boxes(rows, is_outside, int(is_tracked.sum()), frame_size)
        self._add_skip_note(is_tracked & ~has_pixels & ~is_outside, "as empty")
        usable_rows = np.flatnonzero(is_tracked & has_pixels & self._check_frames(rows, is_tracked))
        # Keep one box for each track and frame, and sort by track and frame.
        track_frame_pairs = np.column_stack([rows.ids, rows.frames])[usable_rows]
        usable_rows = usable_rows[np.unique(track_frame_pairs, axis=0, return_index=True)[1]]

        visibility = np.minimum(estimate_visibility(boxes, corners, rows.frames), rows.visibility)
        selected_rows = set()
        for indices in group_indices(rows.ids[usable_rows]):
            track_rows = usable_rows[indices]
            selected_indices = select_crops(
                visibility[track_rows], boxes[track_rows, 3], self.options.crops_per_track
            )
            selected_rows.update(track_rows[selected_indices].tolist())
        # The header's frame count is inexact. If a box is beyond it, select the last box, so that
        # decoding detects a truncated video.
        if self.frame_files is None and len(usable_rows) and rows.frames.max() > self.estimated_frame_count:
            selected_rows.add(int(usable_rows[rows.frames[usable_rows].argmax()]))
        for row in sorted(selected_rows):
            record = self._make_record(int(rows.frames[row]), str(rows.ids[row]), boxes[row])
            self.source.records.append(record)
            self.source.locations[record] = f"{boxes_path}, line {rows.line_numbers[row]}"

    def _check_ids(self, rows: MotRows) -> Mask:
        """Return the mask of the rows with a track. Raise `InputError` for a file of detections."""
        boxes_path, has_id = self.sequence.boxes_path, rows.ids >= 0
        error_hint = "Run a tracker on the detections, and pass its output."
        if len(has_id) and not has_id.any():
            raise InputError(
                f"{boxes_path} contains detections with no track ids: every id is negative. {error_hint}"
            )
        is_tracked = has_id & ~rows.is_ignored
        unique_rows = np.unique(np.column_stack([rows.frames, rows.ids, rows.boxes])[is_tracked], axis=0)
        repeated_count = len(unique_rows) - len(np.unique(unique_rows[:, :2], axis=0))
        if repeated_count > _MAX_REPEATED_ID_FRACTION * len(unique_rows):
            raise InputError(
                f"{boxes_path} contains detections with no track ids: {repeated_count:,} of "
                f"{len(unique_rows):,} boxes have the id of another box in the same frame. {error_hint}"
            )
        if not len(has_id):
            self.source.notes.append(f"{boxes_path} has no boxes.")
        self._add_skip_note(~has_id, "with no track id")
        self._add_skip_note(
            has_id & rows.is_ignored, "that the ground truth marks as ignored or not a pedestrian"
        )
        return is_tracked

    def _read_frame_metadata(self, frames: NDArray[np.int64]) -> tuple[int, int] | None:
        """Return the frame size from the headers, or None if the camera is unreadable and skipped."""
        frames_path = self.sequence.frames_path
        try:
            if frames_path.is_dir():
                self.frame_files = self._number_frame_files(set(frames.tolist()))
                if frame_size := next(filter(None, map(read_image_size, self.frame_files.values())), None):
                    return frame_size
                raise InputError("it contains no readable image")
            with VideoReader(frames_path) as video:
                self.sequence = replace(self.sequence, frame_rate=video.frame_rate)
                self.estimated_frame_count = video.estimated_frame_count
                return video.frame_size
        except InputError as cause:
            self._report_unreadable_input(f"{frames_path} cannot be read: {cause}.", "Replace it")
            return None

    def _number_frame_files(self, frames: set[int]) -> dict[int, Path]:
        """Number the frames by the last number in their names, or else by their order."""
        directory = self.sequence.frames_path
        file_names = sorted(
            (file_name for file_name in list_images(directory)[0] if "/" not in file_name),
            key=get_natural_sort_key,
        )
        number_matches = [re.search(r"(\d+)\D*$", file_name.rpartition(".")[0]) for file_name in file_names]
        names_by_number = {
            int(match[1]): file_name
            for match, file_name in zip(number_matches, file_names, strict=True)
            if match
        }
        frame_offset = int(0 in names_by_number)
        frame_files = {
            file_number + frame_offset: directory / file_name
            for file_number, file_name in names_by_number.items()
        }
        if len(frame_files) == sum(map(bool, number_matches)) and not frames.isdisjoint(frame_files):
            return frame_files
        self.source.notes.append(f"The names in {directory} are not frame numbers, so their order is used.")
        return {frame: directory / file_name for frame, file_name in enumerate(file_names, start=1)}

    def _check_outside_boxes(
        self, rows: MotRows, is_outside: Mask, tracked_box_count: int, frame_size: tuple[int, int]
    ) -> None:
        frame_description = f"the {frame_size[0]}x{frame_size[1]} frame"
        if is_outside.sum() > _MAX_OUTSIDE_FRACTION * tracked_box_count:
            self._report_unreadable_input(
                f"{self.sequence.boxes_path}: {is_outside.sum():,} of {tracked_box_count:,} boxes lie "
                f"outside {frame_description} of {self.sequence.frames_path.name}, "
                f"the first in line {rows.line_numbers[is_outside][0]}.",
                "Pass the frames at the size that the tracker used",
            )
        else:
            self._add_skip_note(is_outside, f"outside {frame_description}")

    def _check_frames(self, rows: MotRows, is_tracked: Mask) -> Mask:
        """Return the mask of the rows whose frame has a file; for a video, return `is_tracked`."""
        if self.frame_files is None:
            return is_tracked
        has_file = np.isin(rows.frames, list(self.frame_files))
        if len(missing_rows := np.flatnonzero(is_tracked & ~has_file)):
            frame, last_frame = rows.frames[missing_rows[0]], max(self.frame_files)
            self._report_unreadable_input(
                f"{self.sequence.boxes_path}, line {rows.line_numbers[missing_rows[0]]}: frame {frame} is "
                f"{'past the end of' if frame > last_frame else 'missing from'} {self.sequence.frames_path}, "
                f"which ends at frame {last_frame}. Boxes with no frame: {len(missing_rows):,}.",
                "Pass the frames that the tracker used",
            )
        return has_file

    def _make_record(self, frame: int, track: str, box_values: NDArray[np.int64]) -> Record:
        path = self.sequence.frames_path if self.frame_files is None else self.frame_files[frame]
        x, y, width, height = box_values.tolist()
        box = x, y, width, height
        crop_name = format_crop_name(
            path.relative_to(self.root_directory, walk_up=True).as_posix(), frame, box, track
        )
        return Record(path, crop_name, camera=self.sequence.camera, box=box, track=track, frame=frame)

    def _report_unreadable_input(self, message: str, error_hint: str) -> None:
        if not self.options.skip_unreadable:
            raise InputError(f"{message} {error_hint}, or set `skip_unreadable`.")
        self.source.notes.append(f"Skipped as unreadable: {message}")

    def _add_skip_note(self, is_skipped: Mask, reason: str) -> None:
        if box_count := int(is_skipped.sum()):
            self.source.notes.append(
                f"{self.sequence.camera}: skipped {format_count(box_count, 'box')} {reason}."
            )
