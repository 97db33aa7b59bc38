import os

import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline import Workspace


def test_unwritable_default_cache_falls_back_to_temporary_directory(
    run_cli, run_failing_cli, crops_directory, tmp_path, monkeypatch
):
    (home := tmp_path / "home").touch()
    monkeypatch.setenv("REIDFUSE_CACHE", str(home / "cache"))
    command = ("extract", crops_directory, "--features", "lab", "--out", tmp_path / "lab.npz")

    result = run_cli(*command)

    assert result.exit_code == 0 and "Descriptors are not cached" in result.stderr
    assert "Cannot write" in run_failing_cli(*command, "--cache", home / "cache")


def test_killed_worker_raises_input_error():
    with Workspace(jobs=2, cache=False) as workspace, pytest.raises(InputError, match="Reduce `jobs`"):
        list(workspace.map(os._exit, [(1,), (1,)], "Exiting"))
