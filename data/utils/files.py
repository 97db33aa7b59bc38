"""Atomic file output."""

import errno
import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.formatting import format_size
from reidfuse.data.utils.paths import expand_user_path

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class DiskFullError(InputError):
    """A file does not fit on its disk, or exceeds a quota."""


@contextmanager
def open_atomic(
    path: str | os.PathLike[str],
    get_byte_count: Callable[[], int] | None = None,
    *,
    create_parents: bool = True,
) -> Iterator[IO[bytes]]:
    """Open a temporary file for writing, and rename it to `path` when the block succeeds.

    If the disk is full, `DiskFullError` reports `path` and the total bytes that `get_byte_count` returns.
    """
    target_path = expand_user_path(path)
    if target_path.is_symlink():
        target_path = Path(os.path.realpath(target_path))
    temporary_path = target_path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        target_path.parent.mkdir(parents=create_parents, exist_ok=True)
        with temporary_path.open("xb") as file:
            with suppress(OSError):  # Preserve the permissions of an existing file.
                shutil.copymode(target_path, temporary_path)
            yield file
        temporary_path.replace(target_path)
    except BaseException as error:
        with suppress(OSError):
            temporary_path.unlink()
        if not (isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS):
            raise
        free_bytes = shutil.disk_usage(next(filter(Path.exists, target_path.absolute().parents))).free
        raise DiskFullError(
            f"Cannot write {path} ({error.strerror}): it needs "
            f"{format_size(get_byte_count()) if get_byte_count else 'more space'}, and the disk has "
            f"{format_size(free_bytes)} free. Free some space, or choose a path on another disk."
        ) from error


def write_bytes(path: str | os.PathLike[str], content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with open_atomic(path, lambda: len(content)) as file:
        file.write(content)
