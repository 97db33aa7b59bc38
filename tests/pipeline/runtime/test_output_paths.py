import shutil
from pathlib import Path

import numpy as np
import pytest

from reidfuse.pipeline.presets.loader import Feature, Group, Preset, iter_preset_files
from reidfuse.pipeline.runtime.output_paths import check_inputs_preserved, find_outputs, iter_data_files


@pytest.fixture
def input_files(crops_directory, model_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "gallery", "out/scores":
        Path(name).mkdir(parents=True)
    for name in "a.png", "out/cmc.png", "probe.png":
        shutil.copy(crops_directory / "cam_a/0001_01.png", name)
    Path("model").symlink_to(model_path)
    Path("gallery/link.png").symlink_to(tmp_path / "a.png")
    Path("corrupt.png").write_text("not an image")
    Path("list.csv").write_text("path,person\na.png,1\nout/cmc.png,2\ncorrupt.png,3\n")
    Path("out/results.json").write_text("[]")
    for name in "custom.npz", "out/scores/fold-00.npz":
        np.savez(name, paths=["a.png"], custom=[[1.0]])
    groups = '[[groups]]\nfeature = "custom"\n'
    Path("base.toml").write_text(f'[features.custom]\nfile = "custom.npz"\n{groups}')
    Path("scores.toml").write_text(f'[features.custom]\nfile = "out/scores/fold-00.npz"\n{groups}')
    Path("middle.toml").write_text('extends = "base.toml"')
    Path("top.toml").write_text('extends = "middle.toml"')


@pytest.mark.usefixtures("input_files")
@pytest.mark.parametrize(
    ("command", "input_name"),
    [
        ("query model list.csv probe.png --skip-unreadable --plot a.png", "a.png"),
        ("query model list.csv probe.png --skip-unreadable --plot corrupt.png", "corrupt.png"),
        ("query model probe.png list.csv --plot a.png", "a.png"),
        ("query model gallery probe.png --plot a.png", "link.png"),
        ("extract list.csv --features lab --out a.png", "a.png"),
        ("fit list.csv --out a.png", "a.png"),
        ("fit gallery --preset top.toml --out top.toml", "top.toml"),
        ("fit gallery --preset top.toml --out base.toml", "base.toml"),
        ("fit gallery --preset top.toml --out custom.npz", "custom.npz"),
        ("evaluate list.csv --out out", "cmc.png"),
        ("evaluate gallery --splits out/results.json --out out", "results.json"),
        ("evaluate gallery --preset scores.toml --save-scores --out out", "fold-00.npz"),
        ("reproduce rdml list.csv --out out", "cmc.png"),
        ("reproduce fusion gallery --splits out/results.json --out out", "results.json"),
    ],
)
def test_output_that_is_an_indirect_input_is_rejected(run_failing_cli, command, input_name):
    message = run_failing_cli(*command.split())

    assert input_name in message.partition("would change the input")[2]


@pytest.mark.usefixtures("input_files")
def test_existing_output_in_directory_with_inputs_can_be_replaced():
    outputs = find_outputs("out", ["results.json", "report.html"])

    check_inputs_preserved(outputs, iter_data_files("list.csv"), iter_preset_files("top.toml"))

    assert outputs == [Path("out/results.json")]


def test_preset_files_include_paths_in_parameters():
    preset = Preset(features={"lab": Feature(parameters={"model": "weights"})}, groups=[Group(feature="lab")])

    assert {Path("weights"), Path("weights/model.safetensors")} <= set(map(Path, iter_preset_files(preset)))
