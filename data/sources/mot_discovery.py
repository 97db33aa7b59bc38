"""Pair videos and frame directories with their MOT text files."""

import re
from collections import Counter
from configparser import ConfigParser, Error
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from reidfuse.data.records import MotSequence, get_natural_sort_key
from reidfuse.data.sources.mot_file import is_mot_file
from reidfuse.data.utils.formatting import format_skip_note
from reidfuse.data.utils.paths import has_video_extension, to_absolute_path
from reidfuse.data.utils.text import read_text

MOT_LAYOUT_HINT = (
    "The layout mot has, for each camera, a video NAME.mp4 or frames in NAME/img1/, "
    "with their boxes in NAME.txt or NAME/gt/gt.txt."
)


def find_sequences(directory: Path, image_names: list[str], non_image_names: list[str]) -> list[MotSequence]:
    """Return the MOT sequences in `directory`. The two lists of names are the result of `list_images`."""
    root_directory = to_absolute_path(directory)
    text_files = {
        str(root_directory / relative_name).lower(): root_directory / relative_name
        for relative_name in non_image_names
        if relative_name.lower().endswith(".txt")
    }
    # The directory may be a sequence itself, with NAME.txt in its parent.
    sibling_path = root_directory.parent / f"{root_directory.name}.txt"
    if (root_directory / "img1").is_dir() and sibling_path.is_file():
        text_files[str(sibling_path).lower()] = sibling_path
    if not text_files:
        return []

    video_paths = [
        root_directory / relative_name
        for relative_name in non_image_names
        if has_video_extension(relative_name) and "/." not in f"/{relative_name}"
    ]
    sequences = {}
    for video_path in video_paths:
        if boxes_path := _find_boxes_path(video_path.with_suffix(""), text_files):
            sequences[video_path.with_suffix("")] = MotSequence(video_path.stem, boxes_path, video_path)
    for frames_path in sorted(
        {root_directory / relative_name.rpartition("/")[0] for relative_name in image_names}
    ):
        sequence_info = _read_sequence_info(frames_path.parent)
        is_subdirectory = frames_path.name.lower() == sequence_info.get("imdir", "img1").lower()
        stem_path = frames_path.parent if is_subdirectory else frames_path
        boxes_path = _find_boxes_path(stem_path, text_files)
        # Without img1, NAME.txt may be an unrelated text file, so `_is_valid_sequence` checks its content.
        if boxes_path and (is_subdirectory or (stem_path not in sequences and boxes_path.stat().st_size)):
            frame_rate = re.match(r"[1-9]\d*(?:\.\d+)?", sequence_info.get("framerate", ""))
            sequences[stem_path] = MotSequence(
                stem_path.name, boxes_path, frames_path, frame_rate and float(frame_rate[0])
            )
    if image_names:
        sequences = {
            stem_path: sequence for stem_path, sequence in sequences.items() if _is_valid_sequence(sequence)
        }

    name_counts = Counter(sequence.camera.lower() for sequence in sequences.values())
    for stem_path, sequence in sequences.items():
        if name_counts[sequence.camera.lower()] > 1 and stem_path != root_directory:
            sequences[stem_path] = replace(
                sequence, camera="-".join(stem_path.relative_to(root_directory).parts)
            )
    return sorted(sequences.values(), key=lambda sequence: get_natural_sort_key(sequence.camera))


def format_unpaired_notes(
    directory: Path, image_names: list[str], non_image_names: list[str], sequences: list[MotSequence]
) -> list[str]:
    """Return notes on the videos, images and MOT files of `directory` that are in none of `sequences`."""
    root_directory = to_absolute_path(directory)
    used_paths = {path for sequence in sequences for path in (sequence.boxes_path, sequence.frames_path)}
    used_stems = {path.with_suffix("") for path in used_paths}
    used_stems |= {sequence.frames_path.parent for sequence in sequences if sequence.frames_path.is_dir()}
    unused_names = [
        relative_name
        for relative_name in non_image_names
        if root_directory / relative_name not in used_paths and "/." not in f"/{relative_name}"
    ]
    video_names = list(filter(has_video_extension, unused_names))
    text_names = [relative_name for relative_name in unused_names if relative_name.lower().endswith(".txt")]
    # A sequence's own directory also contains det/det.txt and other variants of its boxes.
    text_names = [
        relative_name
        for relative_name in text_names
        if (root_directory / relative_name).parent.parent not in used_stems
    ]
    unused_image_names = [
        relative_name
        for relative_name in image_names
        if (root_directory / relative_name).parent not in used_paths
    ]
    return [
        *format_skip_note(video_names + unused_image_names, "with no MOT file"),
        *format_skip_note(
            [relative_name for relative_name in text_names if is_mot_file(root_directory / relative_name)],
            "with no video or frames",
        ),
    ]


def find_file_sequence(path: Path) -> MotSequence | None:
    """Return the sequence of a video or a MOT file, or None if its boxes or its frames are missing."""
    path = to_absolute_path(path)
    stem_path = path.parent.parent if path.parent.name in ("gt", "det") else path.with_suffix("")
    candidate_names = [
        sibling_path.name
        for sibling_path in stem_path.parent.iterdir()
        if sibling_path.stem.lower() == stem_path.name.lower()
    ]
    candidate_names += [
        f"{stem_path.name}/{relative_name}"
        for relative_name in ("gt/gt.txt", "det/det.txt")
        if (stem_path / relative_name).is_file()
    ]
    frame_directory = next(
        (stem_path / relative_name for relative_name in ("img1", "") if (stem_path / relative_name).is_dir()),
        None,
    )
    if has_video_extension(path.name):
        candidate_names = [
            path.name,
            *(relative_name for relative_name in candidate_names if not has_video_extension(relative_name)),
        ]
        return next(iter(find_sequences(stem_path.parent, [], candidate_names)), None)
    if not is_mot_file(path):
        return None
    video_path = next(
        (
            stem_path.parent / relative_name
            for relative_name in sorted(candidate_names)
            if has_video_extension(relative_name)
        ),
        None,
    )
    frames_path = (
        frame_directory
        if video_path is None or (frame_directory and frame_directory.name == "img1")
        else video_path
    )
    return None if frames_path is None else MotSequence(stem_path.name, path, frames_path)


def _find_boxes_path(stem_path: Path, text_files: dict[str, Path]) -> Path | None:
    # det.txt is included so that the reader can report that it has no track ids.
    candidate_paths = (f"{stem_path}.txt", stem_path / "gt/gt.txt", stem_path / "det/det.txt")
    return next(filter(None, (text_files.get(str(path).lower()) for path in candidate_paths)), None)


def _is_valid_sequence(sequence: MotSequence) -> bool:
    """Return whether the frames are in img1 or `boxes_path` is in the MOT format."""
    return sequence.frames_path.name.lower() == "img1" or is_mot_file(sequence.boxes_path)


def _read_sequence_info(directory: Path) -> dict[str, str]:
    """Return the section Sequence of seqinfo.ini with lower-case keys, or {} if it is unreadable."""
    with suppress(OSError, Error, KeyError):
        if (path := directory / "seqinfo.ini").is_file():
            parser = ConfigParser(interpolation=None)
            parser.read_string(read_text(path))
            return dict(parser["Sequence"])
    return {}
