import numpy as np
import pytest
from scipy.special import expit, ndtri
from scipy.stats import gaussian_kde, norm

from reidfuse.fusion import NORMALIZERS
from reidfuse.fusion.density import estimate_log_density, make_score_grid
from reidfuse.fusion.normalizers import DoubleSigmoid

# Unit normals at 0 and 2, for which the log odds of an impostor are 2 s - 2.
NORMAL_SCORES = ndtri((np.arange(20_000) + 0.5) / 20_000)
GAUSSIAN_CLASSES = NORMAL_SCORES, NORMAL_SCORES + 2


def fit_and_transform(normalizer_name, genuine_scores, impostor_scores, scores):
    return NORMALIZERS[normalizer_name]().fit(genuine_scores, impostor_scores).transform(scores)


def test_minmax_does_not_clip():
    np.testing.assert_allclose(
        fit_and_transform("minmax", [2, 4], [6, 10], [0, 2, 4, 12]), [-0.25, 0, 0.25, 1.25]
    )


def test_zscore_standardizes_scores():
    np.testing.assert_allclose(
        fit_and_transform("zscore", [2, 4, 4], [4, 5, 5, 7, 9], [1, 5, 8]), [-2, 0, 1.5]
    )


def test_decimal_scaling_matches_known_values():
    np.testing.assert_allclose(fit_and_transform("decimal", [1], [99], [0, 9, 99, 999]), [0, 0.5, 1, 1.5])
    np.testing.assert_allclose(
        fit_and_transform("decimal", [-9], [90], [-10, -9, 0]), [-1 / np.log(100), 0, 0.5]
    )


def test_far_equals_impostor_cdf():
    normalized_scores = fit_and_transform("far", [0, 1], [2, 4, 6, 8], [1, 3, 5, 7, 100])
    np.testing.assert_allclose(normalized_scores, [0, 0.25, 0.5, 0.75, 1], atol=1e-6)


def test_tanh_ignores_an_outlier():
    # The deviations are 0, 1 (19 times) and 990, so Hampel's bounds are 1 and the outlier has weight 0.
    genuine_scores = [9] * 10 + [10] + [11] * 9 + [1000]
    mean = 10 - 1 / 20
    std = (19 / 20 - 1 / 400) ** 0.5
    normalized_scores = fit_and_transform("tanh", genuine_scores, [50], [mean, mean + 100 * std])
    np.testing.assert_allclose(normalized_scores, [0.5, (np.tanh(1) + 1) / 2])


def test_tanh_uses_hampel_weights():
    # Deviations 0, 1, 1, ..., 10, 10 give the Hampel bounds 7, 9 and 10.
    tanh = NORMALIZERS["tanh"]().fit(np.arange(-10, 11), [50])
    sum_of_squares = sum(deviation**2 for deviation in range(8)) + 7 * 8 + 7 * 9
    assert tanh.spread_ == pytest.approx((2 * sum_of_squares / (15 + 2 * 7 / 8 + 2 * 7 / 9)) ** 0.5)


@pytest.mark.parametrize("normalizer_name", ["likelihood-ratio", "logistic"])
def test_output_matches_gaussian_posterior(normalizer_name):
    scores = np.array([-0.5, 0, 1, 1.5, 2.5])
    np.testing.assert_allclose(
        fit_and_transform(normalizer_name, *GAUSSIAN_CLASSES, scores), expit(2 * scores - 2), atol=0.015
    )


def test_logistic_without_overlap_crosses_between_the_classes():
    assert fit_and_transform("logistic", [0, 1, 2], [100, 101, 102], [51]) == pytest.approx(0.5, abs=0.01)


def test_double_sigmoid_spans_the_overlap():
    width = np.log(19) / 2  # The odds are 19 to 1 this far from the crossing at 1.
    normalized_scores = fit_and_transform("double-sigmoid", *GAUSSIAN_CLASSES, [1 - width, 1, 1 + width])
    np.testing.assert_allclose(normalized_scores, expit([-2, 0, 2]), atol=0.015)


def test_double_sigmoid_has_a_width_for_each_side():
    # With impostors at 2 +- 0.5, the log odds are log 2 + s^2 / 2 - 2 (s - 2)^2. They never reach log 99 on
    # the right, so that bound is the largest score; they reach -log 99 and 0 at these roots. The
    # kernels slightly widen the tail.
    estimator = DoubleSigmoid(beta=0.01).fit(NORMAL_SCORES, NORMAL_SCORES / 2 + 2)
    left_bound, center = (np.roots([-1.5, 8, np.log(2) - 8 - level]).min() for level in (-np.log(99), 0))
    expected = [center, center - left_bound, NORMAL_SCORES[-1] - center]
    np.testing.assert_allclose(
        [estimator.center_, estimator.left_width_, estimator.right_width_], expected, atol=0.15
    )


def test_log_density_matches_scipy_kernel_sum():
    scores = np.random.default_rng(0).gamma(3, size=300)
    grid = make_score_grid(scores)
    bandwidth = scores.std() * (4 / 900) ** 0.2
    pilot_density = gaussian_kde(scores, bandwidth / scores.std(ddof=1))
    np.testing.assert_allclose(estimate_log_density(scores, grid), pilot_density.logpdf(grid), atol=0.01)

    bandwidths = bandwidth * np.maximum(
        1, np.sqrt(np.exp(pilot_density.logpdf(scores).mean()) / pilot_density(scores))
    )
    expected_density = norm.pdf(grid[:, None], scores, bandwidths).mean(axis=1)
    np.testing.assert_allclose(
        estimate_log_density(scores, grid, variable=True), np.log(expected_density), atol=0.01
    )


@pytest.mark.parametrize("normalizer_name", NORMALIZERS)
class TestEveryNormalizer:
    def test_preserves_order_outside_training_range(self, normalizer_name):
        rng = np.random.default_rng(0)
        normalized_scores = fit_and_transform(
            normalizer_name, rng.gamma(3, size=50), rng.gamma(8, size=2000), np.linspace(-2, 25, 500)
        )
        assert (np.diff(normalized_scores) > 0).all()

    def test_transform_is_batch_independent(self, normalizer_name):
        estimator = NORMALIZERS[normalizer_name]().fit(*GAUSSIAN_CLASSES)
        scores = np.random.default_rng(0).normal(size=(7, 5)).astype(np.float32).T
        original_scores = scores.copy()
        np.testing.assert_array_equal(estimator.transform(scores)[2], estimator.transform(scores[2]))
        np.testing.assert_array_equal(scores, original_scores)

    def test_constant_feature_maps_to_half(self, normalizer_name):
        assert fit_and_transform(normalizer_name, [0.1] * 3, [0.1] * 7, [0.1, 4]).tolist() == [0.5, 0.5]

    @pytest.mark.filterwarnings("error")
    @pytest.mark.parametrize(
        "class_scores",
        [([0], [1]), ([0, 0], [1, 2, 3]), ([5, 6], [1, 2]), ([0, 1], [2, 1e12]), ([1e-20], [3e-20])],
    )
    def test_degenerate_classes_give_finite_monotone_output(self, normalizer_name, class_scores):
        normalized_scores = fit_and_transform(normalizer_name, *class_scores, [-1e6, 0, 1, 1e6])
        assert np.isfinite(normalized_scores).all()
        assert (np.diff(normalized_scores) >= 0).all()

    def test_rejects_empty_class_and_nan(self, normalizer_name):
        with pytest.raises(ValueError, match="must not be empty"):
            NORMALIZERS[normalizer_name]().fit([], [1])
        with pytest.raises(ValueError, match="NaN"):
            NORMALIZERS[normalizer_name]().fit([np.nan], [1])
