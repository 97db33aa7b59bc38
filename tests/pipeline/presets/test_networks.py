"""Networks in presets, on the command line and in model files."""

import json
import shutil

import numpy as np
import pytest

from reidfuse.data import draw_people, write_demo, write_demo_site
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import Network
from reidfuse.pipeline import Matcher, Workspace, load_preset
from reidfuse.pipeline.features import extraction
from reidfuse.pipeline.features.groups import build_extractor_spec


@pytest.fixture
def saved_model(write_network, tmp_path):
    """The model's path, the network's path, and a function that loads the model and returns distances."""
    network, _ = write_network("networks/net.onnx")
    images, persons, cameras = draw_people(8)
    preset = load_preset("fast", features="lab", network=network, network_input="imagenet")
    path = tmp_path / "site.model"
    Matcher(preset, workspace=Workspace(jobs=1)).fit(images, persons, cameras).save(path)
    return path, network, lambda: Matcher.load(path).pairwise(images[:2], images)


def test_network_adds_feature_and_group(write_network, tmp_path, monkeypatch):
    path, _ = write_network()
    monkeypatch.chdir(tmp_path)

    preset = load_preset("fast", network="net.onnx", network_input="bgr255")

    assert preset.groups[:-2] == load_preset("fast").groups
    assert (preset.groups[-2].name, preset.weighting) == ("network prior", "listwise")
    assert (preset.groups[-1].name, preset.groups[-1].learner) == ("network", "camera-lda")
    assert preset.features["network"].unit_length
    assert preset.features["network"].parameters == {"model": str(path), "input": "bgr255"}


def test_network_replaces_existing_network(write_network):
    preset = load_preset(features="network", network=write_network()[0], network_input="rgb255")
    other_path, _ = write_network("other.onnx")

    preset = load_preset(preset, network=other_path, network_input="imagenet")

    assert len(preset.groups) == 1
    assert preset.features["network"].parameters == {"model": str(other_path), "input": "imagenet"}


@pytest.mark.parametrize("table", ["[features.network]\n{}\n[[groups]]", "[[groups]]\n{}"])
def test_path_in_preset_file_is_relative_to_it(write_network, tmp_path, table):
    path, _ = write_network()
    text = table.format('parameters = { model = "net.onnx", input = "rgb255" }') + '\nfeature = "network"'
    (tmp_path / "site.toml").write_text(text)

    preset = load_preset(tmp_path / "site.toml")

    assert (preset.resolve_feature("network").parameters | preset.groups[0].parameters)["model"] == str(path)


@pytest.mark.parametrize("destination", [".", "weights"])
def test_model_finds_moved_network(saved_model, write_network, tmp_path, monkeypatch, destination):
    _, network, compute_distances = saved_model
    expected = compute_distances()
    monkeypatch.setenv("REIDFUSE_WEIGHTS", str(tmp_path / "weights"))
    (tmp_path / "weights").mkdir()

    shutil.move(network, tmp_path / destination)
    np.testing.assert_array_equal(compute_distances(), expected)

    write_network("networks/net.onnx", seed=1)  # The hash takes precedence over the stored path.
    np.testing.assert_array_equal(compute_distances(), expected)


def test_model_rejects_other_or_missing_network(saved_model, write_network):
    _, network, compute_distances = saved_model

    write_network("networks/net.onnx", seed=1)
    with pytest.raises(InputError, match=r"revision .* of network"):
        compute_distances()

    network.unlink()
    with pytest.raises(InputError, match=r"Put net\.onnx in the model's directory"):
        compute_distances()


def test_worker_processes_give_equal_descriptors(write_network, monkeypatch):
    path, _ = write_network()
    spec = build_extractor_spec(load_preset(network=path, network_input="rgb255").resolve_feature("network"))
    images = np.random.default_rng(0).integers(0, 256, (40, 16, 8, 3), np.uint8)
    monkeypatch.setattr(extraction, "MIN_PARALLEL_IMAGES", 1)

    with Workspace(jobs=2, cache=False) as workspace:
        reader = extraction.extract_to_cache([spec], list(images), workspace)
        cached_descriptors = [
            workspace.feature_cache.read(spec.key, digest, spec.width) for digest in reader.digests
        ]

    np.testing.assert_array_equal(cached_descriptors, Network(path, "rgb255").transform(images))


def test_fit_and_evaluate_take_network_options(run_cli, write_network, tmp_path):
    data_directory = write_demo(tmp_path / "data", n_people=12)
    options = "--features", "lab", "--network", write_network()[0], "--network-input", "imagenet"

    result = run_cli("evaluate", data_directory, *options, "--folds", 1, "--json")
    run_cli("fit", data_directory, *options, "--out", tmp_path / "site.model")

    assert [group["name"] for group in json.loads(result.stdout)["groups"]] == ["lab", "network"]
    assert Matcher.load(tmp_path / "site.model").preset.groups[-1].name == "network"


def test_network_options_require_each_other(run_failing_cli, write_network, tmp_path):
    assert "--network-input" in run_failing_cli("evaluate", tmp_path, "--network", write_network()[0])
    assert "Set --network too" in run_failing_cli("evaluate", tmp_path, "--network-input", "rgb255")


def test_link_takes_network_options(run_cli, write_network, tmp_path):
    site_directory = write_demo_site(tmp_path / "site", n_people=7, n_cameras=2)
    options = "--preset", "fast", "--network", write_network()[0], "--network-input", "imagenet"

    result = run_cli("link", site_directory, "--out", tmp_path / "out", *options)

    assert result.exit_code == 0, result.stderr
    assert "network" in Matcher.load(tmp_path / "out/link.model").preset.features
    assert len((tmp_path / "out/links.csv").read_text().splitlines()) > 7
