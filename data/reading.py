"""Read directories, manifests, videos and image files into a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from os.path import lexists
from pathlib import Path

import numpy as np

from reidfuse.data.decoding.batch import ProgressCallback, decode_records
from reidfuse.data.duplicates import drop_duplicates
from reidfuse.data.layouts import LAYOUTS, NamedDataset
from reidfuse.data.records import GALLERY, QUERY, Dataset, Record, get_natural_sort_key, sort_records
from reidfuse.data.sources.directory import read_directory, read_image_file
from reidfuse.data.sources.listing import has_image_extension
from reidfuse.data.sources.manifest import read_manifest
from reidfuse.data.sources.mot import read_mot
from reidfuse.data.sources.mot_discovery import MOT_LAYOUT_HINT, find_file_sequence
from reidfuse.data.sources.mot_file import is_mot_file
from reidfuse.data.sources.source import MANIFEST, MOT, NO_LAYOUT, ReadOptions, Source
from reidfuse.data.tracks import CROPS_PER_TRACK, sort_timelines
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_count, format_labels
from reidfuse.data.utils.paths import expand_user_path, has_video_extension
from reidfuse.data.utils.text import unify_case
from reidfuse.data.utils.validation import check_choice, check_integer

# Any other file that is not an image, a video or a MOT file is parsed as a manifest.
_HINTS_BY_SUFFIX = {
    (".7z", ".gz", ".rar", ".tar", ".tgz", ".zip"): "Unpack the archive.",
    (".numbers", ".ods", ".xls", ".xlsx"): "Save the spreadsheet as CSV.",
    (".heic", ".heif", ".jxl"): "Save the image as JPEG or PNG.",
}


def read_dataset(
    path: str | PathLike[str],
    *,
    layout: str | None = None,
    skip_unreadable: bool = False,
    check: bool = True,
    n_jobs: int | None = None,
    crops_per_track: int | None = CROPS_PER_TRACK,
    prefer_tracks: bool = False,
    progress: ProgressCallback | None = None,
) -> Dataset:
    """Read crops for evaluation or training: with persons, with tracks, unlabelled, or any mixture.

    Parameters
    ----------
    path : path
        A directory in one of `LAYOUTS` or in the layout mot, a video with its MOT file, or a CSV manifest.
    layout : str, optional
        A key of `LAYOUTS`, "mot" or "manifest". By default it is detected.
    skip_unreadable : bool, default=False
        Skip images and boxes that cannot be decoded, instead of raising one error that lists them all.
    check : bool, default=True
        Decode every image and video now, once. If False, a corrupt file raises an error only when it is
        used, duplicates are not detected, and `read_image` decodes a frame for each box.
    n_jobs : int, optional
        The number of decoding threads; one for each core by default.
    crops_per_track : int or None, default=8
        The maximum number of boxes to crop for a track in a MOT file or a manifest. None keeps all.
    prefer_tracks : bool, default=False
        If `layout` is None, read two levels of directories as camera-tracks, not as camera-folders.
    progress : callable, optional
        Called as ``progress(decoded_count, total_count)`` during the check, in the calling thread.
        It counts video frames and image files.
    """
    source = _read_source(path, ReadOptions(True, layout, skip_unreadable, crops_per_track, prefer_tracks))
    records, notes = source.records, [*source.notes]
    if check:
        # The protocol of a public dataset counts every file, including copies.
        hash_files = not issubclass(LAYOUTS.get(source.layout, object), NamedDataset)
        records, error_causes = decode_records(records, n_jobs, progress, hash_files)
        notes += _report_unreadable(error_causes, source.locations, skip_unreadable, bool(records))
    records = _mark_distractors(drop_duplicates(records, notes))
    notes.insert(0, f"Read {path} as {source.layout}: {_format_summary(records, [source])}.")

    cameras = np.array([record.camera or "" for record in records], dtype=np.str_)
    names_without_camera = [record.name for record in records if record.person and record.camera is None]
    are_cameras_usable = not names_without_camera and len(set(cameras) - {""}) > 1
    if names_without_camera and any(cameras):
        formatted_image_count = format_count(len(names_without_camera), "image")
        notes.append(
            f"Cameras are not used, as none is given for {formatted_image_count}: "
            f"{format_labels(names_without_camera)}."
        )
    elif all(cameras) and not are_cameras_usable:
        notes.append("Every image is from one camera, so matches within a camera count.")

    timelines = sort_timelines(source.timelines)
    dataset = Dataset(
        records, source.layout, cameras if are_cameras_usable else None, notes, timelines, source.sequences
    )
    labelled_persons = dataset.persons[dataset.labelled]
    if unpaired_persons := np.setdiff1d(labelled_persons, dataset.find_matchable_persons()).tolist():
        view_unit = "image or track" if timelines else "image"
        reason = "in one camera only" if are_cameras_usable else f"with one {view_unit} only"
        formatted_person_count = format_count(len(unpaired_persons), "person")
        notes.append(f"Unpaired: {formatted_person_count} {reason} ({format_labels(unpaired_persons)}).")
    return dataset


def read_images(
    paths: Sequence[str | PathLike[str]],
    *,
    layout: str | None = None,
    skip_unreadable: bool = False,
    check: bool = True,
    n_jobs: int | None = None,
    crops_per_track: int | None = CROPS_PER_TRACK,
    progress: ProgressCallback | None = None,
) -> Dataset:
    """Read crops for search or feature extraction, with any labels that their layout defines.

    Unlike `read_dataset`, it keeps duplicates, junk, and images outside the layout.

    Parameters
    ----------
    paths : sequence of paths
        Any path that `read_dataset` accepts, or a single image. The records are in the order of `paths`.
    layout, skip_unreadable, check, n_jobs, crops_per_track, progress
        As for `read_dataset`.
    """
    paths = [paths] if isinstance(paths, str | PathLike) else paths
    if not paths:
        raise InputError("`paths` is empty. Pass at least one image, directory or manifest.")
    sources = [
        _read_source(path, ReadOptions(False, layout, skip_unreadable, crops_per_track)) for path in paths
    ]
    records = [record for source in sources for record in source.records]
    notes = [note for source in sources for note in source.notes]
    if check:
        locations = {record: location for source in sources for record, location in source.locations.items()}
        records, error_causes = decode_records(records, n_jobs, progress, hash_files=False)
        notes += _report_unreadable(error_causes, locations, skip_unreadable, bool(records))
    camera_spellings = unify_case(record.camera or "" for record in records)
    cameras = [camera_spellings[record.camera or ""] for record in records]
    if any(label != spelling for label, spelling in camera_spellings.items()):
        records = [
            replace(record, camera=camera_spellings[record.camera or ""] or None) for record in records
        ]

    layouts = {source.layout for source in sources}
    common_layout = layouts.pop() if len(layouts) == 1 else NO_LAYOUT
    input_description = paths[0] if len(paths) == 1 else format_count(len(paths), "path")
    notes.insert(0, f"Read {input_description} as {common_layout}: {_format_summary(records, sources)}.")
    timelines = sort_timelines(timeline for source in sources for timeline in source.timelines)
    sequences = [sequence for source in sources for sequence in source.sequences]
    return Dataset(
        records, common_layout, np.array(cameras) if any(cameras) else None, notes, timelines, sequences
    )


def _read_source(user_path: str | PathLike[str], options: ReadOptions) -> Source:
    """Read one path into sorted records, without decoding its images."""
    if options.layout is not None:
        check_choice([*LAYOUTS, MOT, MANIFEST], layout=options.layout)
    if options.crops_per_track is not None:
        check_integer(1, crops_per_track=options.crops_per_track)
    path = expand_user_path(user_path)
    if not lexists(path) or str(user_path) == "":
        raise FileNotFoundError(f"{user_path} does not exist. Pass a directory of images or a CSV manifest.")
    if path.is_dir() and options.layout == MANIFEST:
        raise InputError(f"{path} is a directory. With `layout` set to manifest, pass the CSV file.")
    source = read_directory(path, options) if path.is_dir() else _read_file(path, str(user_path), options)
    return replace(source, records=sort_records(source.records))


def _read_file(path: Path, record_name: str, options: ReadOptions) -> Source:
    if has_image_extension(path.name):
        if options.is_dataset:
            raise InputError(f"{path} is one image. Pass a directory of images or a CSV manifest.")
        return read_image_file(path, record_name, options.layout)
    for suffixes, error_hint in _HINTS_BY_SUFFIX.items():
        if path.suffix.lower() in suffixes:
            raise InputError(f"{path} is not a supported input. {error_hint}")
    is_video = has_video_extension(path.name)
    if is_video or (path.suffix.lower() == ".txt" and options.layout != MANIFEST):
        if sequence := find_file_sequence(path):
            return read_mot(sequence.frames_path.parent, [sequence], options)
        if is_video or (is_mot_file(path) and path.stat().st_size):
            raise InputError(f"{path} has no {'boxes' if is_video else 'video or frames'}. {MOT_LAYOUT_HINT}")
    return read_manifest(path, options)


def _report_unreadable(
    error_causes: dict[Record, str],
    locations: dict[Record, str],
    skip_unreadable: bool,
    has_readable_records: bool,
) -> list[str]:
    """List the unreadable records in a note if they are skipped, or else in an `InputError`."""
    if not error_causes:
        return []
    records_by_failure: dict[tuple[Path, str], list[Record]] = {}
    for record, cause in error_causes.items():
        records_by_failure.setdefault((record.path, cause), []).append(record)
    failure_listing = ""
    for (path, cause), (first_record, *other_records) in records_by_failure.items():
        location_details = [
            f"frame {first_record.video_frame}" if first_record.video_frame else "",
            locations.get(first_record, ""),
        ]
        location_details.append(
            f"and {format_count(len(other_records), 'other crop')}" if other_records else ""
        )
        failure_listing += (
            f"\n  {path}"
            + f" ({'; '.join(filter(None, location_details))})" * any(location_details)
            + f": {cause}"
        )
    if not (skip_unreadable and has_readable_records):
        error_hint = "Replace or remove them" + (
            ", or set `skip_unreadable`." if has_readable_records else "."
        )
        raise InputError(
            f"{format_count(len(error_causes), 'image')} cannot be read:{failure_listing}\n{error_hint}"
        )
    return [f"Skipped {format_count(len(error_causes), 'unreadable image')}:{failure_listing}"]


def _mark_distractors(records: list[Record]) -> list[Record]:
    """Set `is_distractor` for a person like 0000 that occurs only in the gallery split."""
    if not any(record.split == QUERY for record in records):
        return records
    gallery_persons = {record.person for record in records if record.person and record.split == GALLERY}
    gallery_persons -= {record.person for record in records if record.split != GALLERY}
    distractor_persons = {
        person for person in gallery_persons if person.lower().strip("0") in ("", "distractor", "distractors")
    }
    return [
        replace(record, is_distractor=True) if record.person in distractor_persons else record
        for record in records
    ]


def _format_summary(records: list[Record], sources: list[Source]) -> str:
    person_count = len({record.person for record in records if record.person and not record.is_distractor})
    summary_parts = [format_count(len(records), "image")]
    summary_parts.append(format_count(person_count, "person") if person_count else "no person labels")
    if timelines := [timeline for source in sources for timeline in source.timelines]:
        box_count = sum(len(timeline.frames) for timeline in timelines)
        is_subset = box_count > sum(record.track is not None for record in records)
        summary_parts.append(
            format_count(len(timelines), "track") + f" (cropped from {box_count:,} boxes)" * is_subset
        )
    unlabelled_count = sum(not (record.person or record.track) for record in records)
    if 0 < unlabelled_count < len(records):
        summary_parts.append(format_count(unlabelled_count, "unlabelled image"))
    if distractor_count := sum(record.is_distractor for record in records):
        summary_parts.append(format_count(distractor_count, "distractor"))
    cameras = sorted({record.camera for record in records if record.camera}, key=get_natural_sort_key)
    camera_summary = f"{format_count(len(cameras), 'camera')} ({format_labels(cameras, 6)})"
    return ", ".join([*summary_parts, camera_summary if cameras else "no cameras"])
