"""Crops with no persons and no tracks."""

from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, Layout
from reidfuse.data.layouts.names import is_camera_directory, parse_camera, split_common_prefix


class Unlabelled(Layout):
    """<camera>/*.jpg or *.jpg. It is detected only if the persons of another layout are implausible."""

    example = "cam1/000001.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        return False

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        common_parts, relative_parts = split_common_prefix(paths)
        common_camera = common_parts[-1] if is_camera_directory(common_parts[-1]) else None
        labels: list[Label | None] = []
        for *directories, file_name in relative_parts:
            camera_directory = next(filter(is_camera_directory, directories), None)
            camera = camera_directory or parse_camera(file_name) or next(iter(directories), common_camera)
            labels.append(Label(camera=camera and camera.lower()))
        return labels
