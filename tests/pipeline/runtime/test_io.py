import os

import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.runtime.io import write_text
from reidfuse.pipeline.runtime.output_paths import check_output_path


def test_write_preserves_permissions_and_symlink(tmp_path):
    (target := tmp_path / "target").touch(0o600)
    (link := tmp_path / "link").symlink_to(target)

    write_text(link, "new")

    assert (link.is_symlink(), target.read_text(), target.stat().st_mode & 0o777) == (True, "new", 0o600)


def test_tilde_expands_to_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    write_text("~/a", "text")

    assert (tmp_path / "home/a").read_text() == "text"
    with pytest.raises(InputError, match="would change the input"):
        check_output_path("~/a", tmp_path / "home")


def test_fifo_output_is_rejected(tmp_path):
    os.mkfifo(tmp_path / "pipe")

    with pytest.raises(InputError, match="not a regular file"):
        check_output_path(tmp_path / "pipe")
