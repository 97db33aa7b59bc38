"""A fixed split in the directories train, query and gallery."""

import re
from collections import Counter
from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, Layout
from reidfuse.data.layouts.names import (
    SPLIT_DIRECTORIES,
    are_camera_directories,
    is_negative_integer,
    parse_label,
    split_common_prefix,
)
from reidfuse.data.records import GALLERY, QUERY, TRAIN

_VALIDATION_SPLIT = "validation"  # Recognized as a split, and not read.
# In order of precedence: test_query is a query directory.
_SPLIT_REGEXES = {
    QUERY: "query|queries|probes?",
    _VALIDATION_SPLIT: "val|valid|validation",
    GALLERY: "gallery|galleries|test|testing",
    TRAIN: "train|training|trainval",
}
_GENERIC_WORD_REGEX = "bbox|crops?|data|dir|images?|imgs?|set"


class SplitDirectories(Layout):
    """train/, query/ and gallery/, each with person or camera directories, or labelled file names."""

    example = "query/0007_c2_01.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        return len(set(_find_split_directories(split_common_prefix(paths)[1]).values())) > 1

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        common_parts, relative_parts = split_common_prefix(paths)
        if not self.matches_paths(paths) and _parse_split(common_parts[-1]):
            relative_parts = [[common_parts[-1], *path_parts] for path_parts in relative_parts]
        relative_parts = [
            path_parts[1:] if _has_nested_split(path_parts) else path_parts for path_parts in relative_parts
        ]
        splits_by_directory = _find_split_directories(relative_parts)
        splits_by_directory = {
            directory: split for directory, split in splits_by_directory.items() if split != _VALIDATION_SPLIT
        }
        split_subdirectories = {
            path_parts[1]
            for path_parts in relative_parts
            if len(path_parts) > 2 and path_parts[0] in splits_by_directory
        }
        has_cameras = are_camera_directories(split_subdirectories)
        return [
            _parse_split_label(path_parts[1:], splits_by_directory[path_parts[0]], has_cameras)
            if path_parts[0] in splits_by_directory
            else None
            for path_parts in relative_parts
        ]


def _parse_split(directory: str) -> str | None:
    """Return the split of a name such as train, image_train, TrainSet or query-images."""
    snake_case_name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", directory).lower()
    pattern_template = (
        rf"(?<![^\W\d_])(?:{_GENERIC_WORD_REGEX})?(?:{{}})(?:{_GENERIC_WORD_REGEX})?(?![^\W\d_])"
    )
    for split, split_regex in _SPLIT_REGEXES.items():
        if re.search(pattern_template.format(split_regex), snake_case_name):
            return split
    return None


def _find_split_directories(relative_parts: list[list[str]]) -> dict[str, str]:
    """Map each top-level directory that is named like a split to that split."""
    image_counts = Counter(path_parts[0] for path_parts in relative_parts if len(path_parts) > 1)
    exact_splits = {
        directory: SPLIT_DIRECTORIES[directory.lower()]
        for directory in image_counts
        if directory.lower() in SPLIT_DIRECTORIES
    }
    # If train/ exists, a directory such as train_all/ is a duplicate and is ignored.
    inexact_splits = {
        directory: split
        for directory in image_counts
        if (split := _parse_split(directory)) not in (None, *exact_splits.values())
    }
    splits_by_directory = exact_splits | {
        directory: split for directory, split in inexact_splits.items() if split
    }
    # Accept inexact names only if the splits contain most images: "test subject" may be a person.
    split_image_count = sum(image_counts[directory] for directory in splits_by_directory)
    return splits_by_directory if split_image_count > len(relative_parts) / 2 else exact_splits


def _has_nested_split(path_parts: list[str]) -> bool:
    """Return whether a path starts like test/query/ or train/train/, whose second part is not a person."""
    outer_directory, inner_directory, *_ = *map(str.lower, path_parts[:-1]), "", ""
    return (inner_directory in SPLIT_DIRECTORIES and outer_directory == "test") or bool(
        inner_directory == outer_directory and _parse_split(inner_directory)
    )


def _parse_split_label(path_parts: list[str], split: str, has_camera_directories: bool) -> Label:
    if len(path_parts) == 1:
        label = parse_label(path_parts, split=split)
    elif has_camera_directories:
        label = parse_label(path_parts[1:], camera=path_parts[0].lower(), split=split)
    else:
        label = parse_label(path_parts[1:], person=path_parts[0], split=split)
    # Datasets in this layout follow Market-1501, where -1 marks a failed detection.
    return label._replace(person=None, is_junk=True) if is_negative_integer(label.person or "") else label
