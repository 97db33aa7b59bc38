"""Detect the layout of a directory of images."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from reidfuse.data.layouts import LAYOUTS, NamedDataset
from reidfuse.data.layouts.names import (
    are_camera_directories,
    are_location_names,
    is_camera_directory,
    is_session_directory,
    list_top_directories,
    parse_label,
    parse_person,
    split_common_prefix,
)
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_labels

# With fewer persons or directories than this, only the directory names determine the layout.
_MIN_AMBIGUOUS_COUNT = 6


def detect_layout(paths: Sequence[str], input_path: Path, prefer_tracks: bool = False) -> str | None:
    """Return the first layout that matches `paths`, or None. Raise `InputError` if it is ambiguous.

    With `prefer_tracks`, two levels of directories are cameras and tracks.
    """
    layout_name = next(
        (registered_name for registered_name, layout in LAYOUTS.items() if layout().matches_paths(paths)),
        None,
    )
    if layout_name in ("camera-folders", "person-folders"):
        if prefer_tracks and _has_track_directories(paths):
            return "camera-tracks"
        _check_layout_ambiguity(paths, layout_name, input_path)
    if layout_name == "person-folders":
        public_datasets = _find_public_datasets(paths)
        if len(dataset_names := sorted({registered_name for registered_name, _ in public_datasets})) > 1:
            raise InputError(
                f"{input_path} contains several datasets ({', '.join(dataset_names)}). Pass one of them."
            )
        if len(public_datasets) == 1 and public_datasets[0][1] > len(paths) / 2:
            return dataset_names[0]
        if are_location_names(list_top_directories(paths) - {""}):
            return "unlabelled"
    return layout_name


def find_non_dataset_images(image_names: Sequence[str]) -> set[str]:
    """Return the images, such as previews, whose directory has most of the images in its subdirectories."""
    image_counts = Counter(image_name.rpartition("/")[0] for image_name in image_names)
    descendant_counts: Counter[str] = Counter()
    for directory, image_count in image_counts.items():
        while directory:
            directory = directory.rpartition("/")[0]
            descendant_counts[directory] += image_count
    return {
        image_name
        for image_name in image_names
        if descendant_counts[image_name.rpartition("/")[0]] > len(image_names) / 2
    }


def _has_track_directories(paths: Sequence[str]) -> bool:
    relative_parts = split_common_prefix(paths)[1]
    top_directories = list_top_directories(paths) - {""}
    if any(len(path_parts) > 2 for path_parts in relative_parts):
        # A directory per person may contain a subdirectory per camera.
        return not all(
            is_camera_directory(path_parts[1]) for path_parts in relative_parts if len(path_parts) > 2
        )
    # With one level, numbered directories are the tracks of a single camera.
    is_numbered = all(
        directory_name.isdecimal() or is_session_directory(directory_name)
        for directory_name in top_directories
    )
    has_camera_names = any(
        parse_label(path_parts[-1:], person=path_parts[0]).camera for path_parts in relative_parts
    )
    return bool(top_directories) and is_numbered and not has_camera_names


def _check_layout_ambiguity(paths: Sequence[str], layout: str, input_path: Path) -> None:
    if not _is_ambiguous(paths, layout):
        return
    labels = [parse_label(path.split("/")[-1:]) for path in paths]
    if all(label.person and label.camera for label in labels):
        raise InputError(
            f"{input_path}: the file names contain persons and cameras, but the directories "
            f"({format_labels(sorted(list_top_directories(paths)))}) are not recognized. If they are a "
            "split, rename them to train, query and gallery. To ignore them, set `layout` to file-names."
        )
    raise InputError(
        f"{input_path}: its directories could be persons, or cameras with the person in a subdirectory or "
        "at the start of each file name. Set `layout` to camera-folders or person-folders; to camera-tracks "
        "if the subdirectories are a tracker's ids; or to unlabelled if only the cameras are known."
    )


def _is_ambiguous(paths: Sequence[str], layout: str) -> bool:
    """Return whether the contents contradict `layout`, given that persons outnumber cameras."""
    relative_parts = [path_parts for path_parts in split_common_prefix(paths)[1] if len(path_parts) > 1]
    top_directories = {path_parts[0] for path_parts in relative_parts}
    if layout == "camera-folders":
        if any(len(path_parts) > 2 for path_parts in relative_parts):
            return False
        persons = {
            parse_person(file_name)
            for parent_name, file_name in relative_parts
            if not file_name.startswith(f"{parent_name}_")
        }
        if persons == {None} and all(
            is_camera_directory(name) and name.lower().startswith("cam") for name in top_directories
        ):
            return False  # Unlike c1 or Camille, cam1 cannot be a person.
        min_directory_count = max(_MIN_AMBIGUOUS_COUNT, len(persons) + 1)
        return are_camera_directories(top_directories) and len(top_directories) >= min_directory_count
    person_directory_pairs = {
        (_parse_inner_person(path_parts), path_parts[0]) for path_parts in relative_parts
    }
    directory_counts = Counter(person for person, _ in person_directory_pairs if person)
    recurring_count = sum(directory_count > 1 for directory_count in directory_counts.values())
    # The subdirectories of a directory named like a location are persons or tracks, even if none repeats.
    if are_location_names(top_directories) and any(len(path_parts) > 2 for path_parts in relative_parts):
        return True
    return recurring_count >= max(_MIN_AMBIGUOUS_COUNT, len(top_directories) + 1)


def _parse_inner_person(path_parts: Sequence[str]) -> str | None:
    """Return the person of a path whose first directory is taken as a camera."""
    if len(path_parts) > 2:
        directory = path_parts[1]
        return None if is_camera_directory(directory) or is_session_directory(directory) else directory
    return parse_person(path_parts[1]) if "_" in path_parts[1] else None


def _find_public_datasets(paths: Sequence[str]) -> list[tuple[str, int]]:
    """Return the layout and the number of images of each subdirectory that is a public dataset."""
    paths_by_directory: dict[str, list[str]] = {}
    for path, path_parts in zip(paths, split_common_prefix(paths)[1], strict=True):
        paths_by_directory.setdefault(path_parts[0] if len(path_parts) > 1 else "", []).append(path)
    return [
        (layout_name, len(directory_paths))
        for layout_name, layout in LAYOUTS.items()
        for directory_paths in paths_by_directory.values()
        if issubclass(layout, NamedDataset) and layout().matches_paths(directory_paths)
    ]
