"""Parse the person, camera and split from directory and file names."""

import re
from collections.abc import Collection, Sequence
from itertools import takewhile

from reidfuse.data.decoding.pixels import IMAGE_EXTENSIONS
from reidfuse.data.layouts.base import Label
from reidfuse.data.records import GALLERY, QUERY, TRAIN

SPLIT_DIRECTORIES = {
    "train": TRAIN,
    "bounding_box_train": TRAIN,
    "query": QUERY,
    "probe": QUERY,
    "gallery": GALLERY,
    "test": GALLERY,
    "bounding_box_test": GALLERY,
}

_EXTENSION_PATTERN = re.compile(rf"(?:\.(?:{'|'.join(IMAGE_EXTENSIONS)}))+$", re.IGNORECASE)
_CAMERA_REGEX = r"c\d+|cam(?:era)?(?:[_ -]?\d+|[_ -][a-z]|[a-d])"
_CAMERA_DIRECTORY_PATTERN = re.compile(rf"{_CAMERA_REGEX}|cam(?:era)?[\W\d_].+", re.IGNORECASE)
_CAMERA_TOKEN_PATTERN = re.compile(rf"(?:^|[_ -])({_CAMERA_REGEX})(?:s\d+)?(?:$|[_ -])", re.IGNORECASE)
_PERSON_PREFIX_PATTERN = re.compile(r"(?:(?:person|pid|id)_(?=\d))?([^_]+)", re.IGNORECASE)
# Generic file names of cameras and cropping scripts, which identify no person.
_GENERIC_NAME_PATTERN = re.compile(
    r"(?:crop|dsc[fn]?|frame|image|img|photo|pxl|screenshot)(?:[\W\d].*)?", re.IGNORECASE
)
_SESSION_DIRECTORY_PATTERN = re.compile(
    r"(?:clip|day|seq|sequence|session|track|tracklet|video)[_ -]?\d+|\d{4}-\d\d-\d\d"
)
_LOCATION_WORD_REGEX = (
    "aisle|atrium|back|cafe|cafeteria|cam|camera|ch|channel|checkout|corridor|door|east|elevator|entrance|entry|"
    "exit|floor|front|garage|gate|hall|hallway|kitchen|left|lobby|main|north|office|parking|platform|rear|"
    "reception|right|room|side|south|stairs|street|view|warehouse|west|yard"
)
_LOCATION_NAME_PATTERN = re.compile(
    rf"(?:(?:{_LOCATION_WORD_REGEX})[\d_ -]*)+(?:(?<=[_ -])[a-z])?", re.IGNORECASE
)
_NEGATIVE_INTEGER_PATTERN = re.compile(r"[-−]0*[1-9]\d*(?:[.,]0*)?")


def is_negative_integer(label: str) -> bool:
    """Return whether a label is like -1, or -1.0 from a data frame, which tools write for an unknown id."""
    return _NEGATIVE_INTEGER_PATTERN.fullmatch(label) is not None


def is_unlabelled_marker(entry_name: str) -> bool:
    """Return whether a directory or file name denotes a missing label."""
    return is_negative_integer(entry_name) or entry_name.lower() in ("unlabeled", "unlabelled")


def are_location_names(entry_names: Collection[str]) -> bool:
    """Return whether there are several names, all like front_door, View_001 or cam2."""
    return len(entry_names) > 1 and all(
        _LOCATION_NAME_PATTERN.fullmatch(entry_name) for entry_name in entry_names
    )


def strip_extension(file_name: str) -> str:
    """Return a file name without its image extensions, of which there may be several."""
    return _EXTENSION_PATTERN.sub("", file_name)


def is_session_directory(directory_name: str) -> bool:
    """Return whether a directory names a recording session, like day3 or 2024-05-17."""
    return _SESSION_DIRECTORY_PATTERN.fullmatch(directory_name.lower()) is not None


def is_camera_directory(directory_name: str) -> bool:
    """Return whether a directory is named like c1, camA or camera_left, and not like Camille."""
    return _CAMERA_DIRECTORY_PATTERN.fullmatch(directory_name) is not None


def are_camera_directories(directory_names: Collection[str]) -> bool:
    """Return whether sibling directories are cameras. For several names, the prefix "cam" is sufficient."""
    has_siblings = len(directory_names) > 1
    return all(
        is_camera_directory(directory_name) or (has_siblings and directory_name.lower().startswith("cam"))
        for directory_name in directory_names
    )


def parse_person(file_name: str) -> str | None:
    """Return the text before the first underscore, or the number in a name like person_0007."""
    match = _PERSON_PREFIX_PATTERN.match(strip_extension(file_name))
    return match[1] if match and not _GENERIC_NAME_PATTERN.fullmatch(match[1]) else None


def parse_camera(file_name: str) -> str | None:
    """Return the camera token in `file_name`, such as c2 or cam_a, or None."""
    match = _CAMERA_TOKEN_PATTERN.search(strip_extension(file_name))
    return match[1].lower() if match else None


def split_common_prefix(paths: Sequence[str]) -> tuple[list[str], list[list[str]]]:
    """Split paths into the parts of the deepest common directory, and each path's remaining parts."""
    # The common prefix of the smallest and the largest path is that of all paths.
    part_pairs = zip(min(paths).split("/")[:-1], max(paths).split("/")[:-1], strict=False)
    common_parts = [
        path_part for path_part, _ in takewhile(lambda part_pair: part_pair[0] == part_pair[1], part_pairs)
    ]
    return common_parts, [path.split("/")[len(common_parts) :] for path in paths]


def list_top_directories(paths: Sequence[str]) -> set[str]:
    """Return the subdirectories of the deepest common directory, with "" if it directly contains images."""
    return {path_parts[0] if len(path_parts) > 1 else "" for path_parts in split_common_prefix(paths)[1]}


def parse_label(
    path_parts: Sequence[str],
    *,
    person: str | None = None,
    camera: str | None = None,
    split: str | None = None,
) -> Label:
    """Parse `person` and `camera`, if None, from `path_parts`: from directories first, then the file name."""
    *directories, file_name = path_parts
    for directory in directories:
        if camera is None and is_camera_directory(directory):
            camera = directory.lower()
        elif person is None:
            person = directory
    if camera is None:
        # Strip the person first, because in c3_01.jpg, c3 is the person and not a camera.
        camera = parse_camera(file_name.removeprefix(f"{person or parse_person(file_name)}_"))
    return Label(person or parse_person(file_name), camera, split)
