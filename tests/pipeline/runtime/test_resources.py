import re
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest

from reidfuse.data import write_demo
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.runtime import resources
from reidfuse.pipeline.runtime.io import write_arrays, write_text

V1_FILES = {
    "memory/memory.limit_in_bytes": 1000,
    "memory/memory.usage_in_bytes": 900,
    "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200\ntotal_active_file 100",
}
V2_FILES = {
    "pod/job/memory.max": "max",
    "pod/job/memory.current": 100,
    "pod/memory.max": 2000,
    "pod/memory.current": 1500,
    "pod/memory.stat": "anon 1400\ninactive_file 100",
}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("4:memory:/docker/abc\n1:cpu:/\n0::/", V1_FILES, 400),
        ("0::/pod/job", V2_FILES, 600),
        ("0::/", {"memory.max": 10**6, "memory.current": 0}, 5000),
        (None, {}, 5000),
    ],
    ids=["v1", "v2 ancestor", "limit above machine", "no cgroups"],
)
def test_available_memory_respects_cgroup_limit(membership, files, expected, tmp_path, monkeypatch):
    for name, content in (files | ({"cgroup": membership} if membership else {})).items():
        write_text(tmp_path / name, f"{content}\n")
    monkeypatch.setattr(resources, "PROCESS_CGROUP_FILE", tmp_path / "cgroup")
    monkeypatch.setattr(resources, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(resources.psutil, "virtual_memory", lambda: SimpleNamespace(available=5000))

    assert resources.get_available_memory() == expected
    with pytest.raises(InputError, match="is available"):
        resources.check_memory(expected + 1, "Fitting")


@contextmanager
def limit_file_size(byte_count):
    """Make a write beyond `byte_count` fail in the kernel, as on a full disk."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_count, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(
    ("write_output", "expected"),
    [
        (lambda path: write_text(path, "x" * 2500), "2.5 kB"),
        (lambda path: write_arrays(path, ((key, np.zeros(125_000)) for key in "abc")), "3.0 MB"),
        (lambda path: write_demo(path, n_people=2), r"[\d.]+ kB"),
    ],
    ids=["text", "arrays", "demo"],
)
def test_full_disk_error_gives_path_and_size(write_output, expected, tmp_path):
    pattern = f"{re.escape(str(tmp_path / 'out'))}.* needs {expected}"
    with pytest.raises(InputError, match=pattern), limit_file_size(100):
        write_output(tmp_path / "out")

    assert not any(path.is_file() for path in tmp_path.rglob("*"))


def test_disk_that_fills_during_extraction_reports_total_size(tmp_path):
    expected_error = pytest.raises(InputError, match=f"need 5.0 kB in {re.escape(str(tmp_path))}")
    with expected_error, limit_file_size(100), resources.require_disk_space(tmp_path, 5000):
        write_text(tmp_path / "entry", "x" * 200)
