"""Expand user-supplied paths, and classify file names."""

import os
from pathlib import Path

_VIDEO_SUFFIXES = (
    ".3gp", ".asf", ".avi", ".flv", ".h264", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts",
    ".ogv", ".ts", ".webm", ".wmv",
)  # fmt: skip


def expand_user_path(path: str | os.PathLike[str]) -> Path:
    """Return `path` with ``~`` expanded, which the shell does not do for files' contents or ``--out=~/x``."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  (Path.expanduser raises on a name like ~draft.jpg.)


def to_absolute_path(path: Path) -> Path:
    """Return an absolute path without resolving links, since labels are parsed from the links' names."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def has_video_extension(file_name: str) -> bool:
    """Return whether `file_name` has a video extension, ignoring case."""
    return file_name.lower().endswith(_VIDEO_SUFFIXES)
