import json

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.neighbors import NeighborhoodComponentsAnalysis

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline import Group, Matcher, Preset, evaluate, register, registry
from reidfuse.pipeline.features.adapters import LearnerAdapter
from reidfuse.pipeline.features.precomputed import PrecomputedExtractor


class BandColors(TransformerMixin, BaseEstimator):
    def __init__(self, n_bands=8):
        self.n_bands = n_bands

    def transform(self, images):
        return [[band.mean(axis=(0, 1)) for band in np.array_split(image, self.n_bands)] for image in images]


@pytest.fixture(autouse=True)
def isolate_registry(monkeypatch):
    for method_kind in "feature", "learner":
        monkeypatch.setitem(registry.REGISTRIES, method_kind, dict(registry.REGISTRIES[method_kind]))
    yield
    registry._find_entry_points.cache_clear()


def test_registered_transformer_works_as_feature(crops_directory, serial_workspace, tmp_path):
    register("feature", "bands", BandColors)
    paths = sorted(crops_directory.glob("*/*"))
    groups = [Group(feature="bands", parameters={"n_bands": 4}, learner="none"), Group(feature="lab")]

    evaluation = evaluate(crops_directory, Preset(groups=groups), folds=1, jobs=1)
    matcher = Matcher(Preset(groups=groups, weighting="equal"), workspace=serial_workspace)
    matcher.fit(paths, [path.name for path in paths]).save(tmp_path / "model")

    assert [group["name"] for group in evaluation.groups] == ["bands", "lab"]
    loaded_matcher = Matcher.load(tmp_path / "model", serial_workspace)
    assert loaded_matcher.groups[0].width == 12
    np.testing.assert_allclose(
        loaded_matcher.pairwise(paths[:2], paths[2:4]), matcher.pairwise(paths[:2], paths[2:4]), atol=1e-3
    )
    del registry.REGISTRIES["feature"]["bands"]
    with pytest.raises(InputError, match="Unknown feature 'bands'"):
        Matcher.load(tmp_path / "model")


def test_register_rejects_instance():
    with pytest.raises(InputError, match="BaseEstimator"):
        register("feature", "bands", BandColors())


def test_entry_point_registers_feature(run_cli, run_failing_cli, crops_directory, tmp_path, monkeypatch):
    (tmp_path / "my_features.py").write_text(
        "from sklearn.base import BaseEstimator\n"
        "class Corner(BaseEstimator):\n"
        "    def transform(self, images):\n"
        "        return [image[0, 0] for image in images]\n"
    )
    (metadata_directory := tmp_path / "my_features-1.dist-info").mkdir()
    (metadata_directory / "METADATA").write_text("Name: my-features\nVersion: 1\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[reidfuse.features]\ncorner = my_features:Corner\nbroken = missing_module:X\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    registry._find_entry_points.cache_clear()

    run_cli("extract", crops_directory, "--features", "corner", "--out", tmp_path / "x.npz")

    assert "corner" in json.loads(run_cli("list", "--json").stdout)["features"]
    assert np.load(tmp_path / "x.npz")["corner"].shape == (48, 3)
    assert "broken cannot be imported" in run_failing_cli("evaluate", crops_directory, "--features", "broken")


@pytest.fixture
def write_descriptor_preset(small_preset_path, tmp_path):
    def write_files(**arrays):
        np.savez(tmp_path / "custom.npz", **arrays)
        preset_text = (
            '[features.custom]\nfile = "custom.npz"\n[[groups]]\nfeature = "custom"\nlearner = "none"\n'
        )
        (preset := tmp_path / "custom.toml").write_text(f"extends = '{small_preset_path}'\n{preset_text}")
        return preset

    return write_files


def test_precomputed_descriptors_work_as_feature(crops_directory, write_descriptor_preset):
    paths = [
        str(path.relative_to(crops_directory)).replace("/", "\\") for path in crops_directory.glob("*/*")
    ]
    one_hot = np.eye(25)[[int(path[6:10]) for path in paths]]

    informative_result = evaluate(
        crops_directory, write_descriptor_preset(paths=paths, custom=one_hot), folds=1, jobs=1
    )
    constant_result = evaluate(
        crops_directory, write_descriptor_preset(paths=paths, custom=np.ones_like(one_hot)), folds=1, jobs=1
    )

    assert (informative_result.groups[2]["name"], informative_result.groups[2]["rank1"]) == ("custom", 1)
    assert informative_result.rank1 > constant_result.rank1
    assert constant_result.groups[2]["rank1"] == 0


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"paths": ["cam_a/0001_01.png"], "custom": [[1.0]]}, "no descriptor for"),
        ({"paths": ["a"], "other": [[1.0]]}, "has no 'custom'"),
        ({"paths": ["a", "b"], "custom": [[1.0]]}, "2 paths"),
        ({"paths": ["a", "a"], "custom": [[1.0], [2.0]]}, "twice"),
        ({"paths": ["cam_a/0001_01.png"], "custom": [[np.nan]]}, "NaN or a value beyond 1e+15 in row 0"),
    ],
)
def test_invalid_descriptor_file_error_names_file(
    run_failing_cli, crops_directory, write_descriptor_preset, arrays, expected
):
    message = run_failing_cli("evaluate", crops_directory, "--preset", write_descriptor_preset(**arrays))

    assert "custom.npz" in message and expected in message


def test_corrupt_descriptor_file_gives_finite_rows_or_input_error(crops_directory, tmp_path):
    rng, image_names, outcomes = np.random.default_rng(0), ["cam_a/0001_01.png", "cam_b/0001_01.png"], set()
    invalid_values = [1, "x", [], [[], []], [1, 2], [b"\xff", b""], [None, None], np.ones((2, 3, 4))]
    invalid_values += [np.full((2, 3), value) for value in (np.nan, 1e300, "a", 1j, True)]
    for trial_index in range(100):
        file, arrays = tmp_path / f"{trial_index}.npz", {"paths": image_names, "custom": np.ones((2, 3))}
        np.savez(
            file,
            **arrays
            | {rng.choice(["paths", "custom", "more"]): invalid_values[rng.integers(len(invalid_values))]},
        )
        if rng.random() < 0.3:
            content = bytearray(file.read_bytes())
            content[rng.integers(len(content))] = rng.integers(256)
            file.write_bytes(content)
        try:
            assert np.isfinite(
                PrecomputedExtractor(str(file), "custom").transform(
                    [crops_directory / name for name in image_names]
                )
            ).all()
            outcomes.add("result")
        except InputError as error:
            assert file.name in str(error)
            outcomes.add("error")

    assert outcomes == {"result", "error"}


@pytest.mark.parametrize("transformer", [NeighborhoodComponentsAnalysis, LinearDiscriminantAnalysis])
def test_registered_transformer_works_as_learner(
    transformer, crops_directory, training_people, serial_workspace, tmp_path
):
    register("learner", "custom", transformer)
    preset = Preset(groups=[Group(feature="lab", learner="custom", learner_parameters={"n_components": 5})])
    images = training_people[0][-8:]

    evaluation = evaluate(crops_directory, preset, folds=1, jobs=1)
    matcher = Matcher(preset, workspace=serial_workspace).fit(*(column[:40] for column in training_people))
    matcher.save(tmp_path / "model")

    assert evaluation.groups[0]["learner"] == "custom" and evaluation.nauc > 0.6
    expected = matcher.pairwise(images, images)
    actual = Matcher.load(tmp_path / "model", serial_workspace).pairwise(images, images)
    np.testing.assert_allclose(actual, expected, atol=0.01 * expected.std())


@pytest.mark.parametrize("width", [5, 60], ids=["narrow", "wide"])
def test_learner_adapter_matches_transformer_output(width):
    X, persons = np.random.default_rng(0).normal(size=(40, width)), np.arange(30) // 3
    expected = PCA(3).fit(X[:30]).transform(X[30:])

    distances = LearnerAdapter(PCA(3)).fit(X[:30], persons).pairwise(X[30:], X[30:])

    np.testing.assert_allclose(distances, cdist(expected, expected, "sqeuclidean"), atol=1e-3)


def test_invalid_transformer_parameter_raises_input_error():
    with pytest.raises(InputError, match="n_components"):
        LearnerAdapter(PCA(-1)).fit(np.eye(4), [0, 0, 1, 1])
