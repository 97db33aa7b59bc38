"""Check labels that were inferred from names: counters, dates and locations are not persons."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from reidfuse.data.layouts.base import Label
from reidfuse.data.layouts.names import (
    are_location_names,
    is_camera_directory,
    is_session_directory,
    is_unlabelled_marker,
    strip_extension,
)
from reidfuse.data.utils.formatting import format_labels

# Fewer than `_MIN_PERSON_COUNT` labels with a mean of `_LARGE_GROUP_SIZE` images or more are probably
# cameras or recordings, not persons.
_MIN_PERSON_COUNT, _LARGE_GROUP_SIZE = 6, 10
_MIN_RECURRING_FRACTION = 0.25
_MAX_CAMERA_COUNT = 32
_DATE_PATTERN = re.compile(r"20\d\d-?(?:0[1-9]|1[0-2])-?[0-3]\d(?:[T -].*)?")
_THREE_FIELD_PATTERN = re.compile(r"(?P<person>\d+)_(?P<camera>\d{1,3})_\d.*")
_OPEN_REID_PATTERN = re.compile(r"00\d{6}_\d\d_\d{4}")


def explain_implausible_persons(paths: Sequence[str], labels: Sequence[Label], layout: str) -> str | None:
    """Return why the persons that `layout` parsed from `paths` are not persons, or None if they may be."""
    image_counts = Counter(label.person for label in labels if label.person)
    if not image_counts:
        return "the names contain no persons"
    if any(map(is_unlabelled_marker, image_counts)):
        return None  # Marking some images as unlabelled implies that the other names are labels.
    formatted_persons = format_labels(image_counts)
    has_few_persons = len(image_counts) < _MIN_PERSON_COUNT
    has_large_groups = image_counts.total() >= _LARGE_GROUP_SIZE * len(image_counts)
    person_camera_pairs = {(label.person, label.camera) for label in labels if label.person}
    has_cross_camera_persons = len(person_camera_pairs) > len(image_counts)
    too_few_reason = (
        f"{formatted_persons} are too few labels to be the persons of {image_counts.total():,} images"
    )
    if layout == "person-folders":
        is_person_like = has_cross_camera_persons and not all(map(is_session_directory, image_counts))
        return too_few_reason if has_few_persons and has_large_groups and not is_person_like else None
    if layout == "camera-folders" and any(map(_has_person_directory, paths, labels, strict=True)):
        return None

    if (has_few_persons and all(map(is_camera_directory, image_counts))) or are_location_names(image_counts):
        return f"{formatted_persons} are camera names"
    if all(map(_DATE_PATTERN.fullmatch, image_counts)):
        return f"{formatted_persons} are dates"
    if max(image_counts.values()) == 1 and len(labels) >= _MIN_PERSON_COUNT:
        return "no two file names have the same prefix"
    if has_few_persons and has_large_groups and (len(image_counts) == 1 or not has_cross_camera_persons):
        return too_few_reason
    if numbers_by_camera := _parse_numeric_stems(paths, labels):
        recurring_count = sum(image_count > 1 for image_count in image_counts.values())
        sequence_lengths = [len(numbers) for numbers in numbers_by_camera]
        has_unequal_counters = (
            all(map(_is_counter, numbers_by_camera)) and max(sequence_lengths) - min(sequence_lengths) > 1
        )
        if has_unequal_counters or recurring_count < _MIN_RECURRING_FRACTION * len(image_counts):
            return "the file names are counters or frame numbers"
    return None


def has_counter_file_names(paths: Sequence[str], labels: Sequence[Label]) -> bool:
    """Return whether each camera's file names are consecutive numbers, which may or may not be persons."""
    numbers_by_camera = _parse_numeric_stems(paths, labels)
    return len(numbers_by_camera) > 1 and all(map(_is_counter, numbers_by_camera))


def parse_second_field_cameras(
    paths: Sequence[str], labels: Sequence[Label], use_heuristic: bool
) -> tuple[list[str], bool] | None:
    """Return the candidate cameras in names like 0012_1_0002.jpg, and whether the evidence is strong.

    It is strong for Open-ReID's names, and with `use_heuristic` if the field groups several images of a
    person: those are near duplicates, which inflate the accuracy if they match each other.
    """
    stems = [strip_extension(path.rpartition("/")[2]) for path in paths]
    stem_matches = [match for stem in stems if (match := _THREE_FIELD_PATTERN.fullmatch(stem))]
    if len(stem_matches) < len(paths) or any(label.camera for label in labels):
        return None
    cameras = [f"c{int(match['camera'])}" for match in stem_matches]
    if all(map(_OPEN_REID_PATTERN.fullmatch, stems)):
        return cameras, True
    person_camera_pairs = {(label.person, camera) for label, camera in zip(labels, cameras, strict=True)}
    person_count = len({label.person for label in labels})
    if not (1 < len(set(cameras)) <= _MAX_CAMERA_COUNT and len(person_camera_pairs) > person_count > 1):
        return None
    return cameras, use_heuristic and len(paths) >= 1.25 * len(person_camera_pairs)


def _has_person_directory(path: str, label: Label) -> bool:
    directories = path.split("/")[:-1]
    directory_pairs = zip(map(str.lower, directories), directories[1:], strict=False)
    return any(directory_pair == (label.camera, label.person) for directory_pair in directory_pairs)


def _parse_numeric_stems(paths: Sequence[str], labels: Sequence[Label]) -> list[set[int]]:
    """Return each camera's numbers if every file's stem is its person's number, or else []."""
    numbers_by_camera = defaultdict(set)
    for path, label in zip(paths, labels, strict=True):
        if not (
            label.person and label.person.isdecimal() and strip_extension(path).endswith(f"/{label.person}")
        ):
            return []
        numbers_by_camera[label.camera].add(int(label.person))
    return list(numbers_by_camera.values())


def _is_counter(numbers: set[int]) -> bool:
    return min(numbers) <= 1 and max(numbers) - min(numbers) + 1 == len(numbers)
