"""The versions of the packages that a result depends on."""

import platform
from importlib.metadata import PackageNotFoundError, version

PACKAGES = ("reidfuse", "numpy", "scipy", "numba", "opencv-python-headless", "pillow", "scikit-learn")


def get_versions() -> dict[str, str]:
    """Return the versions of Python and of `PACKAGES`."""
    return {"python": platform.python_version()} | {name: _get_version(name) for name in PACKAGES}


def _get_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return "unknown"
