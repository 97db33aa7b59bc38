import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

REPOSITORY_ROOT = Path(__file__).resolve().parents[1]


@pytest.mark.skipif(sys.platform != "linux", reason="redirects the user's cache by XDG_CACHE_HOME")
@pytest.mark.parametrize("package_name", ["extractors", "fusion"])
def test_import_succeeds_without_writable_numba_cache(package_name, tmp_path):
    # Put a regular file at each cache directory's path, because root bypasses permission bits.
    package_directory, cache_home, temporary_directory = (
        tmp_path / "reidfuse",
        tmp_path / "home",
        tmp_path / "tmp",
    )
    for subpackage in "data", "extractors", "metrics", "fusion":
        shutil.copytree(
            REPOSITORY_ROOT / subpackage,
            package_directory / subpackage,
            ignore=shutil.ignore_patterns("__pycache__"),
        )
    for init_path in list(package_directory.rglob("__init__.py")):
        init_path.with_name("__pycache__").touch()
    cache_home.touch()
    temporary_directory.mkdir()
    environment = {
        "PYTHONPATH": tmp_path,
        "XDG_CACHE_HOME": cache_home,
        "TMPDIR": temporary_directory,
        "NUMBA_CACHE_DIR": "",
    }

    process = subprocess.run(
        [sys.executable, "-c", f"import reidfuse.{package_name} as package; print(package.__file__)"],
        env=os.environ | {variable: str(value) for variable, value in environment.items()},
        capture_output=True,
        text=True,
    )

    assert process.stdout.strip() == str(package_directory / package_name / "__init__.py"), process.stderr
    assert "Set NUMBA_CACHE_DIR" in process.stderr
    assert not list(temporary_directory.iterdir())
