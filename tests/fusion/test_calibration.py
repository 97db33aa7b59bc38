import numpy as np
import pytest
from scipy.special import expit, log_ndtr

from reidfuse.fusion import Calibration, Trial

TRANSFORMS = {
    "normal": lambda scores: scores,
    "skewed": lambda scores: np.exp(0.3 * scores),
    "saturated": lambda scores: expit(2 * scores + 3),
}


def make_scores(rng, person_count, shift=0.0, log_std_scale=0.0):
    """Return scores whose rows each have their own mean and deviation, with true matches on the diagonal."""
    means, stds = (
        shift * rng.normal(size=(person_count, 1)),
        np.exp(log_std_scale * rng.normal(size=(person_count, 1))),
    )
    return means + stds * rng.normal(size=(person_count, person_count)) - 3 * np.eye(person_count)


def fit_on_matrices(matrices):
    return Calibration().fit(
        Trial(matrix[None], np.eye(len(matrix)), 1 - np.eye(len(matrix))) for matrix in matrices
    )


def test_probability_matches_gaussian_posterior():
    rng = np.random.default_rng(0)
    calibration = fit_on_matrices(make_scores(rng, 200) for _ in range(10))
    distances = np.linspace(-4, 1, 11)
    np.testing.assert_allclose(calibration.probability(distances), expit(-3 * (distances + 1.5)), atol=0.04)


@pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)
class TestHeldOutIdentities:
    def test_expected_calibration_error_is_small(self, transform):
        rng = np.random.default_rng(1)
        calibration = fit_on_matrices(transform(make_scores(rng, 100, 0.7, 0.2)) for _ in range(3))
        probabilities = calibration.probability(transform(make_scores(rng, 600, 0.7, 0.2)))
        is_genuine = np.eye(600, dtype=bool)
        errors = (is_genuine - probabilities) * np.where(
            is_genuine, 0.5 / is_genuine.sum(), 0.5 / (~is_genuine).sum()
        )
        assert np.abs(np.histogram(probabilities, 10, (0, 1), weights=errors)[0]).sum() < 0.05

    @pytest.mark.parametrize("probe_effects", [(0, 0), (2, 0), (0.7, 0.2)])
    @pytest.mark.parametrize("gallery_size", [1, 30, 150])
    def test_false_accept_rate_is_near_nominal(self, transform, probe_effects, gallery_size):
        rng = np.random.default_rng(2)
        calibration = fit_on_matrices(transform(make_scores(rng, 100, *probe_effects)) for _ in range(3))
        impostor_distances = transform(make_scores(rng, 1200, *probe_effects)[gallery_size:, :gallery_size])
        assert 0.05 < np.mean(impostor_distances.min(axis=1) < calibration.threshold(0.1, gallery_size)) < 0.2


@pytest.mark.parametrize("same_camera_count", [0, 10, 50, 100])
def test_false_accept_rate_is_near_nominal_for_any_same_camera_count(same_camera_count):
    rng = np.random.default_rng(4)
    impostor_distances = [[make_scores(rng, 100, 0.7) - offset for _ in range(5)] for offset in (0, 1)]
    trials = [
        [Trial(matrix[None], np.eye(100), 1 - np.eye(100)) for matrix in matrices]
        for matrices in impostor_distances
    ]
    calibration = Calibration().fit(trials[0]).fit_cameras(*trials)

    distances = make_scores(rng, 2000, 0.7)[100:, :100] - (np.arange(100) < same_camera_count)

    assert 0.06 < np.mean(distances.min(axis=1) < calibration.threshold(0.1, 100, same_camera_count)) < 0.15


def test_same_camera_images_never_increase_threshold():
    rng = np.random.default_rng(4)
    cross_camera_trials, same_camera_trials = (
        [Trial(make_scores(rng, 7, 0.7)[None] + offset, np.eye(7), 1 - np.eye(7))] for offset in (0, 3)
    )
    calibration = Calibration().fit(cross_camera_trials).fit_cameras(cross_camera_trials, same_camera_trials)

    assert calibration.threshold(0.1, 30, same_camera=30) == calibration.threshold(0.1, 30)


@pytest.mark.parametrize("shift", [0, 1, 2])
def test_threshold_extrapolates_to_a_large_gallery(shift):
    rng = np.random.default_rng(3)
    thresholds = [
        fit_on_matrices(make_scores(rng, 100, shift) for _ in range(3)).threshold(0.1, 200_000)
        for _ in range(5)
    ]
    means = shift * rng.normal(size=5000)
    assert 0.05 < np.mean(-np.expm1(200_000 * log_ndtr(means - np.median(thresholds)))) < 0.2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("person_count", "trial_count"), [(2, 1), (2, 3), (5, 3), (100, 3)])
def test_curves_are_finite_and_strictly_monotone(seed, person_count, trial_count):
    rng = np.random.default_rng(seed)
    calibration = fit_on_matrices(make_scores(rng, person_count, 1) for _ in range(trial_count))
    assert (np.diff(calibration.probability(np.linspace(-100, 100, 2001))) < 0).all()
    thresholds_by_size = [
        calibration.threshold(0.1, gallery_size) for gallery_size in (1, 2, 30, 150, 200_000)
    ]
    thresholds_by_rate = [calibration.threshold(rate, 30) for rate in (0.999, 0.5, 0.1, 1e-9)]
    for thresholds in thresholds_by_size, thresholds_by_rate:
        assert np.isfinite(thresholds).all()
        assert (np.diff(thresholds) <= 0).all()
        assert thresholds[-1] < thresholds[0]


def test_two_identities_give_platt_target_probabilities():
    distances = np.array([[0.0, 10], [11, 1]])
    np.testing.assert_allclose(fit_on_matrices([distances]).probability([0.5, 10.5]), [0.75, 0.25], atol=0.03)


@pytest.mark.filterwarnings("error")
def test_constant_distances_give_probability_half_and_no_match():
    calibration = fit_on_matrices([np.full((4, 4), 0.5)])
    assert calibration.probability(0.5) == pytest.approx(0.5)
    assert calibration.threshold(0.1, 30) < 0.5


def test_invalid_input_error_names_parameter(make_gaussian_trial):
    with pytest.raises(ValueError, match="1 fused matrix each, got 2"):
        Calibration().fit([make_gaussian_trial([1, 2], 5)])
    calibration = Calibration().fit([make_gaussian_trial([1], 5)])
    with pytest.raises(ValueError, match="between 0 and 1"):
        calibration.threshold(10, 30)
    with pytest.raises(ValueError, match="gallery_size"):
        calibration.threshold(0.1, 0)
