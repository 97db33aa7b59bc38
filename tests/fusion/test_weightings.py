from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp, ndtr, ndtri

from reidfuse.fusion import WEIGHTINGS, ScoreFusion, Trial
from reidfuse.fusion.weightings import PROPER, ListwiseWeighting
from reidfuse.metrics import match_masks, rank_matches


def fit_weights(weighting_name, *trials):
    return WEIGHTINGS[weighting_name]().fit(trials).weights_


def make_single_probe_trial(genuine_scores, impostor_scores):
    """Return a trial of a single row, from the genuine and impostor scores of each feature."""
    is_genuine = np.arange(len(genuine_scores[0]) + len(impostor_scores[0]))[None] < len(genuine_scores[0])
    return Trial(np.hstack([genuine_scores, impostor_scores])[:, None], is_genuine, ~is_genuine)


def make_ranked_trial(*ranks_by_feature, gallery_size=20):
    """Return a trial in which each feature puts each probe's true match at the given rank."""
    distances = np.tile(np.arange(gallery_size, dtype=float), (*np.shape(ranks_by_feature), 1))
    distances[..., 0] = np.array(ranks_by_feature) - 0.5
    is_genuine = np.tile(np.arange(gallery_size) == 0, (len(ranks_by_feature[0]), 1))
    return Trial(distances, is_genuine, ~is_genuine)


def test_equal_weights_are_uniform():
    np.testing.assert_allclose(fit_weights("equal", make_ranked_trial([1], [5], [9], [2])), [0.25] * 4)


def test_eer_weights_are_inverse_error_rates():
    trial = make_single_probe_trial([[1, 2, 3, 6], [1, 2, 6, 7]], [[4, 7, 8, 9], [3, 4, 8, 9]])  # 1/4 and 1/2
    np.testing.assert_allclose(fit_weights("eer", trial), [2 / 3, 1 / 3])


@pytest.mark.parametrize(
    ("weighting_name", "measures"), [("rank1", [2, 1]), ("rank10", [3, 4]), ("nauc", [21 - 4, 21 - 5])]
)
def test_weights_are_proportional_to_rank_measures(weighting_name, measures):
    trial = make_ranked_trial([1, 1, 3, 11], [1, 4, 5, 10])
    np.testing.assert_allclose(fit_weights(weighting_name, trial), np.divide(measures, sum(measures)))


def test_rank_measures_are_computed_per_trial():
    trials = (
        make_ranked_trial([1], [2], gallery_size=2),
        make_ranked_trial([4], [1], gallery_size=4),
    )  # 1 + 1/4 and 1/2 + 1
    np.testing.assert_allclose(fit_weights("nauc", *trials), [5 / 11, 6 / 11])


def test_dprime_weights_are_proportional_to_separation():
    trial = make_single_probe_trial(
        [[-3, 3], [-3, 3], [5, 6]], [[11, 19], [1, 9], [1, 2]]
    )  # 15/5, 5/5 and negative
    np.testing.assert_allclose(fit_weights("dprime", trial), [0.75, 0.25, 0])


def test_ncw_weights_are_inverse_overlap_widths():
    trial = make_single_probe_trial([[0, 5], [0, 7]], [[4, 9], [3, 9]])  # widths 1 and 4
    np.testing.assert_allclose(fit_weights("ncw", trial), [0.8, 0.2])


def test_weights_are_equal_when_all_features_score_zero():
    np.testing.assert_allclose(fit_weights("rank1", make_ranked_trial([2], [5])), [0.5, 0.5])


@pytest.mark.parametrize(
    ("separations", "covariance"),
    [([2, 1.5], [[1, 0.5], [0.5, 1]]), ([1, 4], [[1, -0.9], [-0.9, 9]]), ([2, 0.5], [[1, 0.5], [0.5, 1]])],
)
def test_proper_finds_optimal_angle_for_correlated_gaussians(separations, covariance):
    # A lattice of radii and angles has the shape of a Gaussian without the noise of a sample.
    radii = np.sqrt(-2 * np.log((np.arange(20_000) + 0.5) / 20_000))
    angles = np.arange(20_000) * np.pi * (3 - 5**0.5)
    samples = np.linalg.cholesky(covariance) @ (radii * [np.cos(angles), np.sin(angles)])
    actual_weights = fit_weights(
        "proper", make_single_probe_trial(samples, samples + np.array(separations)[:, None])
    )
    fisher_weights = np.linalg.solve(covariance, separations).clip(0)
    assert np.arctan2(*actual_weights) == pytest.approx(np.arctan2(*fisher_weights), abs=0.02)


def test_proper_reaches_minimum_of_exact_overlap():
    rng = np.random.default_rng(0)
    genuine_samples, impostor_samples = rng.gamma(2, size=(2, 80)), rng.gamma([[5], [4]], size=(2, 800))

    def compute_overlap(direction):
        genuine_scores, impostor_scores = direction @ genuine_samples, direction @ impostor_samples
        thresholds = np.linspace(genuine_scores.mean(), impostor_scores.mean(), 60)[:, None]
        false_accepts, true_accepts = (
            ndtr((thresholds - scores) / (scores.std() * (4 / 3 / len(scores)) ** 0.2)).mean(axis=1)
            for scores in (impostor_scores, genuine_scores)
        )
        return (1 + false_accepts - true_accepts).min()

    min_overlap = min(compute_overlap(np.array([weight, 1 - weight])) for weight in np.linspace(0, 1, 41))
    assert (
        compute_overlap(fit_weights("proper", make_single_probe_trial(genuine_samples, impostor_samples)))
        < min_overlap + 5e-4
    )


def test_proper_sweeps_approach_fishers_weights():
    rng = np.random.default_rng(0)
    separations = np.array([1.3, 1.2, 1.2, 0.6])
    covariance = np.array([[1, 0.6, 0.6, 0], [0.6, 1, 0, 0], [0.6, 0, 1, 0], [0, 0, 0, 1]])
    samples = np.linalg.cholesky(covariance) @ ndtri(rng.random((4, 30_000)))
    trial = make_single_probe_trial(samples, samples + separations[:, None])
    greedy_weights, refined_weights = (PROPER(sweeps=sweeps).fit([trial]).weights_ for sweeps in (0, 3))
    # The best single feature is redundant given the next two, and only a sweep removes it.
    assert greedy_weights[0] > 0.2
    np.testing.assert_allclose(refined_weights, [0, 0.4, 0.4, 0.2], atol=0.06)


def test_listwise_matches_closed_form():
    # With 1 impostor per probe the loss is logistic. Where only feature 1 differs it is correct 9 times
    # in 10, and the second 3 times in 4: the weights are the log odds, log 9 and log 3.
    margins = np.repeat([[1, 0], [-1, 0], [0, 1], [0, -1]], [9000, 1000, 7500, 2500], axis=0).T
    is_genuine = np.tile([True, False], (20_000, 1))
    trial = Trial(np.stack([0 * margins, margins], axis=2), is_genuine, ~is_genuine)
    np.testing.assert_allclose(fit_weights("listwise", trial), [2 / 3, 1 / 3], atol=2e-3)


def test_listwise_equals_a_general_optimizer_with_several_true_matches():
    rng = np.random.default_rng(0)
    is_genuine, is_impostor = match_masks(
        *(rng.integers(label_count, size=image_count) for label_count in (12, 2) for image_count in (600, 40))
    )
    separations = np.multiply.outer([1.2, 0.6, -0.5], is_genuine)
    trial = Trial(
        (rng.normal(size=separations.shape) - separations) * [[[1]], [[10]], [[1]]], is_genuine, is_impostor
    )

    def compute_loss(weights):
        fused_distances = np.tensordot(weights, trial.distances, 1)
        log_impostor_sum = logsumexp(np.where(is_impostor, -fused_distances, -np.inf), axis=1, keepdims=True)
        losses = (fused_distances + np.logaddexp(-fused_distances, log_impostor_sum)) * is_genuine
        return (losses.sum(axis=1) / np.maximum(is_genuine.sum(axis=1), 1)).mean()

    expected = minimize(compute_loss, np.full(3, 0.1), bounds=[(0, None)] * 3).x
    actual_weights = ListwiseWeighting(pull=1e-3).fit([trial]).weights_
    np.testing.assert_allclose(actual_weights, expected / expected.sum(), atol=1e-3)
    assert actual_weights[2] == 0


@pytest.mark.parametrize("seed", range(5))
def test_listwise_weights_are_near_uniform_on_small_separable_trials(make_gaussian_trial, seed):
    trials = [
        make_gaussian_trial([8] * 10, person_count=2, seed=3 * seed + trial_index) for trial_index in range(3)
    ]
    np.testing.assert_allclose(fit_weights("listwise", *trials), 0.1, atol=0.035)


@pytest.mark.parametrize("normalizer", ["zscore", "likelihood-ratio"])
@pytest.mark.parametrize("weighting", ["proper", "listwise"])
def test_duplicate_or_noise_feature_lowers_rank1_by_at_most_one_point(
    make_gaussian_trial, normalizer, weighting
):
    training_trial = make_gaussian_trial([2, 1.6, 1.2, 0], person_count=200, correlation=0.2)
    rng = np.random.default_rng(1)
    is_genuine = np.tile(np.arange(100) == 0, (3000, 1))
    noise = 0.2**0.5 * rng.normal(size=is_genuine.shape) + 0.8**0.5 * rng.normal(size=(4, *is_genuine.shape))
    test_distances = noise - np.multiply.outer([2, 1.6, 1.2, 0], is_genuine)
    training_trial.distances[3], test_distances[3] = (
        rng.normal(size=(200, 200)),
        rng.normal(size=is_genuine.shape),
    )

    def compute_rank1(features):
        fusion = ScoreFusion(normalizer, weighting).fit_trials(
            [replace(training_trial, distances=training_trial.distances[features])]
        )
        return rank_matches(fusion.transform(test_distances[features]), is_genuine, ~is_genuine).rank(1)

    baseline_rank1 = compute_rank1([0, 1, 2])
    assert baseline_rank1 > rank_matches(test_distances[0], is_genuine, ~is_genuine).rank(1) + 0.05
    for extra_feature in range(4):
        assert compute_rank1([0, 1, 2, extra_feature]) >= baseline_rank1 - 0.01


@pytest.mark.parametrize("weighting", [PROPER(sweeps=-1), ListwiseWeighting(pull=0)])
def test_invalid_parameter_error_names_parameter(weighting):
    with pytest.raises(ValueError, match=r"sweeps|pull"):
        weighting.fit([make_ranked_trial([1], [2])])


def test_dprime_pools_trials_and_ignores_pairs_of_neither_class():
    masked_trial, unmasked_trial = (
        make_single_probe_trial([[-3], [-3]], [[11, 1e30], [1, 1e30]]),
        make_single_probe_trial([[3], [3]], [[19], [9]]),
    )
    masked_trial.impostor[0, -1] = False
    np.testing.assert_allclose(fit_weights("dprime", masked_trial, unmasked_trial), [0.75, 0.25])
