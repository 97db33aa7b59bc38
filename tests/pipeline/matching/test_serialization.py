import json
from pathlib import Path

import numpy as np
import pytest

from reidfuse.data import draw_people
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import LBP, tables
from reidfuse.fusion import NORMALIZERS, WEIGHTINGS
from reidfuse.metrics import LEARNERS
from reidfuse.pipeline import Group, Matcher, Preset, load_preset
from reidfuse.pipeline.runtime.io import write_arrays

FILES_DIRECTORY = Path(__file__).with_name("files")


@pytest.fixture
def assert_round_trip(training_people, serial_workspace, tmp_path):
    """Check that a loaded model scores as the fitted one did, directly and through an index."""

    def assert_preset_round_trip(preset, n_people=12, tolerance=0.002):
        images, _, cameras = (column[-12:] for column in training_people)
        fitted_matcher = Matcher(preset, workspace=serial_workspace).fit(
            *(column[: 2 * n_people] for column in training_people)
        )
        fitted_matcher.save(tmp_path / "model")
        expected = fitted_matcher.pairwise(images[1::2], images[::2], cameras[1::2], cameras[::2])

        loaded_matcher = Matcher.load(tmp_path / "model", serial_workspace)

        for _ in "computed", "cached":
            search_results = loaded_matcher.index(images[::2], cameras=cameras[::2]).search(
                images[1::2], cameras[1::2]
            )
            distances = [
                [match.distance for match in sorted(row, key=lambda match: match.index)]
                for row in search_results
            ]
            np.testing.assert_allclose(distances, expected, atol=tolerance * expected.std(), rtol=0)
        assert np.isfinite(expected).all() and expected.std() > 0
        assert loaded_matcher.preset == fitted_matcher.preset
        assert loaded_matcher.threshold(0.1, 30) == fitted_matcher.threshold(0.1, 30)
        np.testing.assert_array_equal(
            loaded_matcher.calibration_.probability(expected),
            fitted_matcher.calibration_.probability(expected),
        )
        return tmp_path / "model"

    return assert_preset_round_trip


def write_modified_model(model_path, path, modify_archive):
    with np.load(model_path) as archive:
        arrays = dict(archive)
    header = json.loads(arrays.pop("header").tobytes())
    modify_archive(header, arrays)
    write_arrays(path, {"header": np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays})
    return path


@pytest.mark.parametrize("learner", LEARNERS)
def test_save_load_preserves_distances_for_each_learner(assert_round_trip, learner):
    assert_round_trip(load_preset(features="lab", learner=learner))


@pytest.mark.parametrize("feature", ["lab", "self", "lomo", "gog", "mscr", "pchr", "sdc"])
def test_save_load_preserves_distances_for_each_native_distance(assert_round_trip, feature):
    assert_round_trip(load_preset(features=feature, learner="none"))


@pytest.mark.parametrize(
    ("normalizer", "weighting"), list(zip([*NORMALIZERS, "zscore"], WEIGHTINGS, strict=True))
)
def test_save_load_preserves_distances_for_each_fusion_method(assert_round_trip, normalizer, weighting):
    assert_round_trip(
        load_preset(features="lab,lbp", learner="none", normalizer=normalizer, weighting=weighting)
    )


def test_int8_quantization_reduces_size_and_preserves_distances(assert_round_trip, monkeypatch):
    monkeypatch.setattr("reidfuse.pipeline.matching.serialization.MIN_SIZE_FOR_INT8", 1_000_000)
    preset = Preset(groups=[Group(feature="lomo", learner="camera-lda")])

    path = assert_round_trip(preset, n_people=30, tolerance=0.01)

    Matcher.load(path).save(copy_path := path.with_name("copy.model"))
    weights, copied_weights = (
        Matcher.load(model_path).model_.group_models[0].metric.span_.weights_
        for model_path in (path, copy_path)
    )
    assert path.stat().st_size < 1.2 * weights.values.size
    np.testing.assert_array_equal(
        copied_weights.values * copied_weights.scales, weights.values * weights.scales
    )


def test_format_1_model_gives_recorded_distances(serial_workspace):
    images = draw_people(3, seed=5)[0]
    expected = json.loads((FILES_DIRECTORY / "format-1.json").read_text())

    matcher = Matcher.load(FILES_DIRECTORY / "format-1.model", serial_workspace)

    distances = matcher.pairwise(images[1::2], images[::2])
    # Drawing and filtering results differ slightly between OpenCV versions.
    np.testing.assert_allclose(distances, expected["distances"], atol=0.05)
    np.testing.assert_allclose(
        matcher.calibration_.probability(expected["distances"]), expected["probabilities"]
    )
    assert matcher.threshold(0.1, 30) == pytest.approx(expected["threshold"])


def test_truncated_newer_and_non_model_files_have_distinct_errors(
    run_failing_cli, model_path, crops_directory, tmp_path
):
    (truncated_path := tmp_path / "partial").write_bytes(model_path.read_bytes()[:-100])
    newer_path = write_modified_model(
        model_path, tmp_path / "newer", lambda header, _: header.update(version=3)
    )
    np.savez(non_model_path := tmp_path / "other.npz", x=[1])

    assert "truncated" in run_failing_cli("query", truncated_path, crops_directory, crops_directory / "cam_a")
    assert "newer format 3" in run_failing_cli(
        "query", newer_path, crops_directory, crops_directory / "cam_a"
    )
    assert "not a reidfuse model" in run_failing_cli(
        "query", non_model_path, crops_directory, crops_directory / "cam_a"
    )


def test_extractor_revision_mismatch_is_rejected(model_path, monkeypatch):
    monkeypatch.setattr(LBP, "version", LBP.version + 1)

    with pytest.raises(InputError, match=rf"revision {LBP.version - 1} of lbp.*fit the model again"):
        Matcher.load(model_path)


@pytest.mark.parametrize("stores_hash", [True, False], ids=["stored hash", "format 1"])
def test_refitted_tables_are_rejected_if_an_extractor_uses_them(
    stores_hash, model_path, training_people, serial_workspace, tmp_path, monkeypatch
):
    matcher_without_tables = Matcher(
        load_preset(features="stripes", learner="none"), workspace=serial_workspace
    )
    matcher_without_tables.fit(*(column[:24] for column in training_people)).save(tmp_path / "independent")
    if not stores_hash:
        model_path = write_modified_model(
            model_path, tmp_path / "model", lambda header, _: header.pop("tables")
        )
    Matcher.load(model_path)

    monkeypatch.setitem(tables._load_tables(), "elf_edges", tables.get_bin_edges("elf") + 1)

    with pytest.raises(InputError, match=r"other bundled tables.* of lab, lbp\. .*fit the model again"):
        Matcher.load(model_path)
    assert Matcher.load(tmp_path / "independent").groups[0].name == "stripes"


def test_class_outside_preset_is_rejected(model_path, tmp_path):
    def modify_archive(header, _):
        header["fusion"]["class"] = "collections.Counter"

    with pytest.raises(InputError, match="corrupt"):
        Matcher.load(write_modified_model(model_path, tmp_path / "model", modify_archive))


def test_corrupt_bytes_give_equal_distances_or_input_error(
    model_path, crops_directory, serial_workspace, tmp_path
):
    images, path = sorted(crops_directory.glob("*/0001_*")), tmp_path / "corrupt.model"
    expected, rng = (
        Matcher.load(model_path, serial_workspace).pairwise(images, images),
        np.random.default_rng(0),
    )
    for _ in range(100):
        content = bytearray(model_path.read_bytes())
        # The archive's directory, at its end, has no checksum.
        start = rng.integers(rng.choice([0, len(content) - 1500]), len(content))
        content[start : start + rng.integers(1, 4)] = rng.bytes(rng.integers(0, 4))
        path.write_bytes(content)
        try:
            np.testing.assert_array_equal(
                Matcher.load(path, serial_workspace).pairwise(images, images), expected
            )
        except InputError as error:
            assert str(path) in str(error)


def iter_json_entries(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iter_json_entries(node[key])


def test_corrupt_header_gives_result_or_input_error(run_cli, model_path, crops_directory, tmp_path):
    rng, probe = np.random.default_rng(0), crops_directory / "cam_a" / "0001_01.png"
    invalid_values = [None, -1, 0, 1e300, "x", [], {}, [[1]], True]

    def modify_archive(header, arrays):
        entries = [*iter_json_entries(header), *((arrays, key) for key in arrays)]
        node, key = entries[rng.integers(len(entries))]
        if rng.random() < 0.3:
            del node[key]
        else:
            node[key] = (
                np.full(2, np.nan) if node is arrays else invalid_values[rng.integers(len(invalid_values))]
            )

    for _ in range(80):
        cli_result = run_cli(
            "query", write_modified_model(model_path, tmp_path / "m", modify_archive), probe, probe, "--json"
        )
        assert (
            json.loads(cli_result.stdout)
            if cli_result.exit_code == 0
            else str(tmp_path / "m") in cli_result.stderr
        ), cli_result
