"""Checks of free memory and disk space."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

import psutil

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.files import DiskFullError
from reidfuse.data.utils.formatting import format_size

SIZE_HINT = "Use `preset='fast'`, fewer features or fewer images."
PROCESS_CGROUP_FILE, CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# By controller name, which is empty in cgroup v2: the limit file, the usage file, the prefix in memory.stat.
CGROUP_FILES = {
    "": ("memory.max", "memory.current", ""),
    "memory": ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


@contextmanager
def require_disk_space(directory: Path, required_bytes: int) -> Iterator[None]:
    """Raise `DiskFullError` if the cache `directory` lacks `required_bytes`, before or during the block."""

    def create_error() -> DiskFullError:
        return DiskFullError(
            f"The descriptors need {format_size(required_bytes)} in {directory}, which exceeds the free disk "
            f"space ({format_size(shutil.disk_usage(directory).free)}) or the quota. Set `cache` to a larger "
            "disk, run `reidfuse cache clear`, or use `preset='fast'`, fewer features or fewer images."
        )

    if required_bytes > shutil.disk_usage(directory).free:
        raise create_error()
    try:
        yield
    except DiskFullError as error:
        raise create_error() from error


def check_memory(required_bytes: float, operation: str, hint: str = SIZE_HINT) -> None:
    """Raise `InputError` if less than `required_bytes` of memory is available for `operation`."""
    available_bytes = get_available_memory()
    if required_bytes > available_bytes:
        raise InputError(
            f"{operation} needs about {format_size(required_bytes)} of memory, "
            f"and {format_size(available_bytes)} is available. {hint}"
        )


def get_available_memory() -> int:
    """Return the bytes that this process can allocate, within the limits of its container."""
    available_bytes: int = psutil.virtual_memory().available
    for directory, controller in _iter_memory_cgroups():
        limit_file, usage_file, prefix = CGROUP_FILES[controller]
        with suppress(OSError, ValueError):  # The cgroup is not mounted, or its limit is "max".
            limit_bytes = int((directory / limit_file).read_text())
            unused_bytes = limit_bytes - int((directory / usage_file).read_text())
            with suppress(OSError):  # The usage includes the page cache, which the kernel can reclaim.
                statistics = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                for state in "active", "inactive":
                    unused_bytes += int(statistics.get(f"{prefix}{state}_file", 0))
            available_bytes = min(available_bytes, max(0, unused_bytes))
    return available_bytes


def _iter_memory_cgroups() -> Iterator[tuple[Path, str]]:
    """Yield the directory and controller of this process's cgroup and of each ancestor, on Linux."""
    with suppress(OSError, ValueError):
        for line in PROCESS_CGROUP_FILE.read_text().splitlines():
            _, controller, cgroup_name = line.split(":", 2)
            if controller in CGROUP_FILES:
                path = PurePosixPath(cgroup_name.lstrip("/"))
                yield from (
                    (CGROUP_ROOT / controller / cgroup, controller) for cgroup in (path, *path.parents)
                )
