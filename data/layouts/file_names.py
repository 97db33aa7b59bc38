"""One directory, with the labels in the file names."""

from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, Layout
from reidfuse.data.layouts.names import list_top_directories, parse_label


class FileNames(Layout):
    """<person>_*.jpg, where a token like c2 may follow for the camera."""

    example = "0007_c2_01.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        # Almost any file name parses as a person, so also require a camera in every name.
        return list_top_directories(paths) == {""} and all(
            label and label.person and label.camera for label in self.parse_labels(paths)
        )

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        return [parse_label(path.split("/")[-1:]) for path in paths]
