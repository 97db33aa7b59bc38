"""List the image files below a directory."""

import os
from pathlib import Path

from reidfuse.data.decoding.pixels import IMAGE_EXTENSIONS

_IMAGE_SUFFIXES = tuple(f".{extension}" for extension in IMAGE_EXTENSIONS)
_SYSTEM_DIRECTORIES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def has_image_extension(file_name: str) -> bool:
    """Return whether `file_name` has an image extension, ignoring case."""
    return file_name.lower().endswith(_IMAGE_SUFFIXES)


def list_images(directory: Path) -> tuple[list[str], list[str]]:
    """Return the images below a directory, and the other entries, as sorted relative POSIX paths.

    Symbolic links are followed, except those to an ancestor directory. Hidden directories are not entered.
    """
    image_names: list[str] = []
    non_image_names: list[str] = []
    pending_directories = [("", [directory.resolve()])]
    while pending_directories:
        prefix, ancestors = pending_directories.pop()
        with os.scandir(ancestors[-1]) as entries:
            for entry in entries:
                relative_name = prefix + entry.name
                if entry.name.startswith(".") or entry.name in _SYSTEM_DIRECTORIES:
                    non_image_names.append(relative_name)
                elif _is_directory(entry):
                    resolved_directory = Path(entry).resolve()
                    if not any(ancestor.is_relative_to(resolved_directory) for ancestor in ancestors):
                        pending_directories.append((f"{relative_name}/", [*ancestors, resolved_directory]))
                # A broken link counts as an image, so that it is reported as unreadable.
                elif has_image_extension(relative_name) and (entry.is_symlink() or entry.is_file()):
                    image_names.append(relative_name)
                else:
                    non_image_names.append(relative_name)
    return sorted(image_names), sorted(non_image_names)


def _is_directory(entry: os.DirEntry[str]) -> bool:
    # DirEntry saves a system call for each file, but raises on a link to itself.
    return Path(entry).is_dir() if entry.is_symlink() else entry.is_dir()
