"""Base classes of layouts, which parse labels from paths."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple


class Label(NamedTuple):
    """The labels parsed from an image's path. The fields are those of `Record`."""

    person: str | None = None
    camera: str | None = None
    split: str | None = None
    is_distractor: bool = False
    is_junk: bool = False  # Whether the dataset's protocol excludes the crop.
    track: str | None = None


class Layout(ABC):
    """An arrangement of images in directories. Paths are absolute, in POSIX form.

    Attributes
    ----------
    example : str
        A typical path, for messages.
    probe_camera : str or None
        The camera that supplies the probes; by default the second of two, by name.
    """

    example: ClassVar[str]
    probe_camera: ClassVar[str | None] = None

    @abstractmethod
    def matches_paths(self, paths: Sequence[str]) -> bool:
        """Return whether `paths` match this layout."""

    @abstractmethod
    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        """Return the `Label` of each path, or None for an image that is not part of the dataset."""


class NamedDataset(Layout):
    """A public dataset, detected by its file names under any root directory.

    Attributes
    ----------
    pattern : str
        A regular expression, in lower case, for the end of a crop's path.
    ignored_path_pattern : str or None
        A regular expression that is searched for in the paths of the release's other images, such as masks.
    """

    pattern: ClassVar[str]
    ignored_path_pattern: ClassVar[str | None] = None

    def label(self, match: re.Match[str]) -> Label:
        """Return the `Label` for a match of `pattern`; by default from its groups person and camera."""
        return Label(match["person"], match.groupdict().get("camera"))

    def matches_paths(self, paths: Sequence[str]) -> bool:
        pattern = self._compile_pattern()
        root_directories = set()
        for path in map(str.lower, paths):
            if match := pattern.search(path):
                root_directories.add(path[: match.start()])
            elif not (self.ignored_path_pattern and re.search(self.ignored_path_pattern, path)):
                return False
        # Matches under several root directories indicate a general layout, such as person-folders.
        return len(root_directories) == 1

    def parse_labels(self, paths: Sequence[str]) -> list[Label | None]:
        path_matches = map(self._compile_pattern().search, map(str.lower, paths))
        return [self.label(match) if match else None for match in path_matches]

    def _compile_pattern(self) -> re.Pattern[str]:
        # Some distributions of these datasets have a doubled extension, such as .jpg.jpg.
        return re.compile(rf"/(?:{self.pattern})(?:\.[a-z]+)?$")
