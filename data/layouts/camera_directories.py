"""A directory per camera."""

from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, Layout
from reidfuse.data.layouts.names import (
    are_camera_directories,
    is_camera_directory,
    list_top_directories,
    parse_camera,
    parse_label,
    split_common_prefix,
)


class CameraDirectories(Layout):
    """<camera>/<person>_*.jpg or <camera>/<person>/*.jpg."""

    example = "cam1/0007_01.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        return are_camera_directories(list_top_directories(paths)) or _count_camera_levels(paths) > 0

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        common_parts, relative_parts = split_common_prefix(paths)
        level_count = _count_camera_levels(paths) or int(list_top_directories(paths) == {""})
        prefix_parts = common_parts[len(common_parts) - level_count :]
        return [
            parse_label(path_parts[1:], camera=path_parts[0].lower()) if len(path_parts) > 1 else None
            for path_parts in ([*prefix_parts, *trailing_parts] for trailing_parts in relative_parts)
        ]


def _count_camera_levels(paths: Sequence[str]) -> int:
    """Return the number of common path levels that start at a camera directory, or 0 if there is none."""
    common_parts, relative_parts = split_common_prefix(paths)
    top_directories = list_top_directories(paths)
    inner_cameras = {parse_label(path_parts).camera for path_parts in relative_parts} - {None}
    if are_camera_directories(top_directories) or len(inner_cameras) > 1:
        return 0
    # With subdirectories, a name like cam_2 is a camera, but a name like camera_data is a dataset root.
    if is_camera_directory(common_parts[-1]) and (top_directories == {""} or parse_camera(common_parts[-1])):
        return 1
    is_single_file = len(paths) == 1 and len(common_parts) > 1 and not parse_camera(relative_parts[0][-1])
    return 2 if is_single_file and is_camera_directory(common_parts[-2]) else 0
