"""A directory per camera, with a directory per track."""

from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, Layout
from reidfuse.data.layouts.names import (
    are_camera_directories,
    is_camera_directory,
    is_unlabelled_marker,
    list_top_directories,
    split_common_prefix,
)


class CameraTracks(Layout):
    """<camera>/<track>/*.jpg. It is never detected, because camera-folders has the same paths."""

    example = "cam1/7/01.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        return False

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        common_parts, relative_parts = split_common_prefix(paths)
        # With one camera, or one track, its directory is in `common_parts`.
        missing_level_count = max(3 - max(map(len, relative_parts)), 0)
        if are_camera_directories(list_top_directories(paths)):
            missing_level_count = 0
        elif is_camera_directory(common_parts[-1]):
            missing_level_count = min(missing_level_count, 1)
        prefix_parts = common_parts[len(common_parts) - missing_level_count :]
        return [_parse_track_label([*prefix_parts, *path_parts[:-1]]) for path_parts in relative_parts]


def _parse_track_label(directories: list[str]) -> Label | None:
    if not directories:
        return None
    # Ids restart in each recording, so in day1/cam1/7/ the track is day1/7.
    camera = next(filter(is_camera_directory, directories[:-1]), directories[0])
    directories.remove(camera)
    is_tracked = directories and not is_unlabelled_marker(directories[-1])
    return Label(camera=camera.lower(), track="/".join(directories) if is_tracked else None)
