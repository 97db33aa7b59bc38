from dataclasses import replace

import numpy as np
import pytest

from reidfuse.fusion import NORMALIZERS, WEIGHTINGS, ScoreFusion, Trial, fit_normalizers, normalize
from reidfuse.fusion.normalizers import DoubleSigmoid
from reidfuse.fusion.weightings import PROPER

PERSONS = ["ann", "bo"]
MATRICES = {"color": [[1, 5], [5, 1]], "texture": [[10, 30], [30, 10]]}


def test_fused_distance_matches_expected_for_any_key_order():
    fusion = ScoreFusion("minmax", "equal").fit(MATRICES, PERSONS, PERSONS)
    np.testing.assert_allclose(fusion.transform({"texture": [[20, 30]], "color": [[2, 9]]}), [[0.375, 1.5]])
    np.testing.assert_allclose(fusion.transform([[[2, 9]], [[20, 30]]]), [[0.375, 1.5]])


def test_fit_excludes_same_person_same_camera_pairs():
    fusion = ScoreFusion("minmax").fit([[[0, 2, 6]]], [1], [1, 1, 2], ["a"], ["a", "b", "b"])
    assert fusion.transform([[[3]]]) == 0.25


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("person_count", [2, 30])
@pytest.mark.parametrize("normalizer", NORMALIZERS)
def test_constant_feature_gets_zero_weight_and_finite_output(make_gaussian_trial, normalizer, person_count):
    trials = [
        make_gaussian_trial([2, 0, 1], trial_size, seed=trial_size)
        for trial_size in (person_count, person_count + 1, 1)
    ]
    for trial in trials:
        trial.distances[1] = 0.3
    for weighting in WEIGHTINGS:
        fusion = ScoreFusion(normalizer, weighting).fit_trials(trials)
        assert fusion.weights_[1] == 0
        assert fusion.weights_.min() >= 0
        assert fusion.weights_.sum() == pytest.approx(1)
        assert np.isfinite(fusion.transform(trials[0].distances + 1)).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("weighting", WEIGHTINGS)
@pytest.mark.parametrize("matrix", [np.ones((2, 2)), 1 - np.eye(2), np.eye(2), [[0, 0], [1, 1]]])
def test_degenerate_duplicates_get_valid_weights(weighting, matrix):
    weights = ScoreFusion(weighting=weighting).fit([matrix, matrix], PERSONS, PERSONS).weights_
    assert weights.min() >= 0
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("weighting", WEIGHTINGS)
def test_weights_are_scale_invariant(make_gaussian_trial, weighting):
    trial = make_gaussian_trial([2, 1, 1.5], 60)
    scaled_trial = replace(trial, distances=trial.distances * [[[1e-6]], [[1]], [[1e6]]] + 3)
    original_weights, scaled_weights = (
        ScoreFusion(weighting=weighting).fit_trials([input_trial]).weights_
        for input_trial in (trial, scaled_trial)
    )
    np.testing.assert_allclose(original_weights, scaled_weights, atol=1e-3)


def test_fit_clones_instances_and_equals_separate_steps(make_gaussian_trial):
    trial, normalizer, weighting = make_gaussian_trial([2, 1], 40), DoubleSigmoid(beta=0.1), PROPER(sweeps=0)
    fusion = ScoreFusion(normalizer, weighting).fit_trials([trial])
    assert [estimator.beta for estimator in fusion.normalizers_] == [0.1, 0.1]
    assert vars(normalizer) == {"beta": 0.1}
    assert vars(weighting) == {"sweeps": 0}

    normalized_trial = normalize(trial, fit_normalizers(normalizer, [trial]))
    np.testing.assert_array_equal(weighting.fit([normalized_trial]).weights_, fusion.weights_)


@pytest.mark.parametrize(
    ("distances", "expected_message"),
    [
        ({"color": [[1, 2], [np.nan, 4]]}, "'color' must be finite, but has NaN at row 1, column 0"),
        ([np.eye(2), [[1, np.inf], [3, 4]]], "1 must be finite, but has infinity at row 0, column 1"),
        ({"a": np.eye(2), "b": np.eye(3)}, r"'b' has shape \(3, 3\), but matrix 'a' has \(2, 2\)"),
        ({"a": np.eye(3)}, "2 `probe_persons` and 2 `gallery_persons`"),
        ({"names": [["x", "y"]]}, "'names' is <U1"),
        (np.eye(2), "list or a mapping"),
        ({}, "at least one"),
    ],
)
def test_invalid_matrix_error_names_key(distances, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        ScoreFusion().fit(distances, PERSONS, PERSONS)


def test_transform_rejects_features_that_differ_from_fit():
    fusion = ScoreFusion().fit(MATRICES, PERSONS, PERSONS)
    with pytest.raises(ValueError, match=r"'texture'.*got.*'shape'"):
        fusion.transform({"color": [[1]], "shape": [[1]]})
    with pytest.raises(ValueError, match="2 matrices, got 1"):
        fusion.transform([[[1]]])
    with pytest.raises(ValueError, match="'texture' must be finite"):
        fusion.transform({"color": [[1]], "texture": [[np.nan]]})


def test_unknown_name_error_lists_valid_names():
    with pytest.raises(ValueError, match=r"Unknown normalizer 'z'.*zscore"):
        ScoreFusion(normalizer="z").fit(MATRICES, PERSONS, PERSONS)
    with pytest.raises(ValueError, match=r"Unknown weighting 'best'.*proper"):
        ScoreFusion(weighting="best").fit(MATRICES, PERSONS, PERSONS)


def test_fit_rejects_missing_genuine_or_impostor_pairs():
    with pytest.raises(ValueError, match="No probe has a true match"):
        ScoreFusion().fit(MATRICES, PERSONS, ["cy", "di"])
    with pytest.raises(ValueError, match="at least 2 persons"):
        ScoreFusion().fit(MATRICES, ["ann", "ann"], ["ann", "ann"])
    with pytest.raises(ValueError, match="features, probes, gallery"):
        Trial(np.eye(2), np.eye(2), 1 - np.eye(2))


@pytest.mark.parametrize(("person_count", "separation"), [(50, 2), (6, 10), (300, 0.7)])
@pytest.mark.parametrize("transform", [np.negative, lambda distances: np.exp(-distances)])
def test_fit_rejects_similarity_matrix_by_key(make_gaussian_trial, person_count, separation, transform):
    color_distances, gait_distances = make_gaussian_trial([2, separation], person_count).distances
    persons = np.arange(person_count)
    with pytest.raises(ValueError, match=r"'gait' contains similarities.*negate"):
        ScoreFusion().fit({"color": color_distances, "gait": transform(gait_distances)}, persons, persons)


@pytest.mark.parametrize("images_per_person", [1, 10])
def test_fit_accepts_uninformative_and_constant_matrices(images_per_person):
    rng = np.random.default_rng(0)
    persons = np.repeat(np.arange(8), images_per_person)
    noise = rng.lognormal(size=(200, 8, 8))[:, persons[:, None], persons]
    weights = ScoreFusion(weighting="equal").fit([*noise, 0 * noise[0]], persons, persons).weights_
    np.testing.assert_allclose(weights, [1 / 200] * 200 + [0])
