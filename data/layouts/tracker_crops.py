"""The crops that a detector or a tracker saves by object class."""

import re
from collections import defaultdict
from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, Layout
from reidfuse.data.layouts.names import is_camera_directory, parse_label, split_common_prefix

# In COCO, which most detectors are trained on, class 0 is the person.
_PERSON_CROP_PATTERN = re.compile(
    r"(?P<root>.*)/(?P<class>person|pedestrian|0(?=/\d+/))/(?:(?P<track>(?:id|track)?[_ -]?\d+)/)?[^/]+",
    re.IGNORECASE,
)
_NON_PERSON_CLASSES = {"backpack", "bicycle", "bus", "car", "chair", "dog", "handbag", "motorcycle", "truck"}
_MAX_NUMBERED_CLASS_COUNT = 5


class TrackerCrops(Layout):
    """crops/<class>/<track>/*.jpg or crops/<class>/*.jpg, optionally below a directory per camera.

    Only the class person is read.
    """

    example = "crops/person/7/01.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        path_matches = [match for path in paths if (match := _PERSON_CROP_PATTERN.fullmatch(path))]
        # Names like 0007_c2_01.jpg already contain a person and a camera.
        file_labels = (parse_label(match[0].split("/")[-1:]) for match in path_matches if not match["track"])
        if any(label.person and label.camera for label in file_labels):
            return False
        for class_root, class_name in {(match["root"], match["class"]) for match in path_matches}:
            tracks_by_class = defaultdict(set)
            for path in paths:
                if (
                    path.startswith(f"{class_root}/")
                    and len(path_parts := path[len(class_root) + 1 :].lower().split("/")) > 1
                ):
                    tracks_by_class[path_parts[0]].add(path_parts[1])
            if not _are_class_directories(class_root.lower(), class_name, tracks_by_class):
                return False
        class_roots = tuple({f"{match['root']}/" for match in path_matches})
        return sum(path.startswith(class_roots) for path in paths) > len(paths) / 2

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        path_matches = list(map(_PERSON_CROP_PATTERN.fullmatch, paths))
        class_roots = sorted({match["root"] for match in path_matches if match})
        cameras = (
            dict(zip(class_roots, _derive_camera_names(class_roots), strict=True)) if class_roots else {}
        )
        return [
            match and Label(camera=cameras[match["root"]], track=match["track"]) for match in path_matches
        ]


def _are_class_directories(class_root: str, class_name: str, tracks_by_class: dict[str, set[str]]) -> bool:
    is_below_crops = "crops" in class_root.split("/")[-2:]
    if class_name != "0":
        return is_below_crops or not _NON_PERSON_CLASSES.isdisjoint(tracks_by_class)
    # Numbered person or camera directories match too, but are more numerous or repeat subdirectory names.
    tracks = [track for class_tracks in tracks_by_class.values() for track in class_tracks]
    is_numbered = all(directory_name.isdecimal() for directory_name in [*tracks_by_class, *tracks])
    has_unique_tracks = len(set(tracks)) == len(tracks)
    return (
        is_below_crops
        and is_numbered
        and has_unique_tracks
        and len(tracks_by_class) <= _MAX_NUMBERED_CLASS_COUNT
    )


def _derive_camera_names(class_roots: list[str]) -> list[str | None]:
    """Name each tracker run by the directories that distinguish it from the others."""
    common_parts, relative_parts = split_common_prefix(
        [f"{class_root.lower()}/" for class_root in class_roots]
    )
    if len(class_roots) == 1:
        return [next(filter(is_camera_directory, common_parts[-2:]), None)]
    return [
        "/".join(directory_name for directory_name in path_parts[:-1] if directory_name != "crops") or "crops"
        for path_parts in relative_parts
    ]
