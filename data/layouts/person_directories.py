"""A directory per person."""

from collections.abc import Sequence

from reidfuse.data.layouts.base import Label, Layout
from reidfuse.data.layouts.names import list_top_directories, parse_label, split_common_prefix


class PersonDirectories(Layout):
    """<person>/*.jpg. A camera may be a subdirectory, or a token like c2 in the file's name."""

    example = "alice/01.jpg"

    def matches_paths(self, paths: Sequence[str]) -> bool:
        return len(list_top_directories(paths) - {""}) > 1

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        common_parts, relative_parts = split_common_prefix(paths)
        if not self.matches_paths(paths):
            relative_parts = [[common_parts[-1], *path_parts] for path_parts in relative_parts]
        return [
            parse_label(path_parts[1:], person=path_parts[0]) if len(path_parts) > 1 else None
            for path_parts in relative_parts
        ]
