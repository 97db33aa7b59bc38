from dataclasses import dataclass

import pytest

from reidfuse.data import draw_people, write_demo
from reidfuse.pipeline import Matcher, Workspace, cli

SMALL_PRESET = """\
description = "Small, for tests"
normalizer = "zscore"
weighting = "listwise"

[[groups]]
name = "café"
feature = "lab"
learner = "xqda"

[[groups]]
feature = "lbp"
learner = "kissme"
learner_parameters = { n_components = 8 }
"""


@dataclass
class CommandResult:
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture(scope="session")
def small_preset_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("preset") / "small.toml"
    path.write_text(SMALL_PRESET, encoding="utf-8")
    return path


@pytest.fixture(scope="session")
def crops_directory(tmp_path_factory):
    """24 synthetic persons, as cam_a/0001_01.png to cam_b/0024_01.png. Copy it before changing it."""
    return write_demo(tmp_path_factory.mktemp("crops"), n_people=24)


@pytest.fixture(scope="session")
def training_people():
    return draw_people(40, seed=1)


@pytest.fixture(scope="session")
def model_path(tmp_path_factory, small_preset_path, training_people):
    """The path of a model that was fitted on `training_people`, who are not in `crops_directory`."""
    path = tmp_path_factory.mktemp("model") / "small.model"
    Matcher(small_preset_path, workspace=Workspace(jobs=1, cache=False)).fit(*training_people).save(path)
    return path


@pytest.fixture
def serial_workspace():
    return Workspace(jobs=1)


@pytest.fixture
def run_cli(capsys):
    """Run a command in this process, on one core."""

    def run_command(command, *arguments):
        lacks_jobs_option = command in ("fuse", "compare", "list", "cache") or arguments[:1] in (
            ("remove",),
            ("info",),
        )
        jobs_arguments = [] if lacks_jobs_option or "--jobs" in arguments else ["--jobs", "1"]
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            cli.main([command, *map(str, arguments), *jobs_arguments])
        return CommandResult(exit_info.value.code, *capsys.readouterr())

    return run_command


@pytest.fixture
def run_failing_cli(run_cli):
    """Run a command, assert that it prints one error and exits with status 2, and return the message."""

    def run_command(*arguments):
        result = run_cli(*arguments)
        assert (result.exit_code, result.stdout, result.stderr.count("error: ")) == (2, "", 1), result
        return result.stderr.partition("error: ")[2]

    return run_command
