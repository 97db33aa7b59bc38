"""The distribution of an impostor probe's minimum distance, for any gallery size."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import scipy
from scipy.special import exprel, log_ndtr, ndtr, ndtri, softmax, stdtrit
from sklearn.base import BaseEstimator

from reidfuse.fusion.trial import EPSILON, Trial, pool_scores

KNOT_COUNT = 48
# The quantile table excludes this many of the smallest distances; the parametric tail covers them.
TAIL_PAIR_COUNT = 20
# The tail is fitted to the quantiles below this normal score, the lowest 16 %.
TAIL_START = -1.0
CURVATURES = np.linspace(-0.3, 2.5, 281)
CURVATURE_PRIOR_STD = 0.2
# The minimum standard error of a quantile about the fitted tail, in normal scores.
MIN_QUANTILE_ERROR = 0.02
# The correlation is chosen to reproduce these false-accept rates on the held-out probes.
FITTED_RATES = np.array([0.05, 0.1, 0.2, 0.3, 0.5])
MAX_CORRELATION = 0.95

# The bound of the root search. The normal CDF underflows beyond it.
MAX_NORMAL_SCORE = 40.0
ROOT_RESOLUTION = 1e-6
NORMAL_SCORE_GRID = np.linspace(-9, 5, 281)
PROBE_EFFECTS = np.linspace(-8, 8, 321)
PROBE_WEIGHTS = softmax(-(PROBE_EFFECTS**2) / 2)


class ImpostorModel(BaseEstimator):
    """A one-factor Gaussian copula of impostor distances.

    A distance's quantile among all impostor pairs is written as a normal score. That score is the sum of
    a random effect of the probe and an independent residual of the pair. False matches therefore cluster
    on a few probes, and the per-probe false-accept rate is lower than for independent pairs.

    Attributes
    ----------
    normal_scores_, quantiles_ : ndarrays
        The distance at each normal score, within the range of the held-out pairs.
    slope_, curvature_ : float
        Below the table, the slope of distance against normal score starts at `slope_` and shrinks by the
        factor `exp(-curvature_)` per unit. This is a shifted log-normal tail, and at 0 a normal one.
    correlation_ : float
        The fraction of the normal scores' variance that the probe effect explains.
    n_pairs_ : int
        The number of impostor pairs in `fit`.
    """

    def fit(self, trials: Sequence[Trial]) -> Self:
        """Fit on held-out `trials` that each contain one matrix."""
        scores = np.sort(pool_scores(trials, 0)[1]).astype(np.float64)
        # A new score is below the k-th of n with probability k / (n + 1).
        quantile_levels = np.arange(1, len(scores) + 1) / (len(scores) + 1)

        def get_quantiles(normal_scores: np.ndarray) -> np.ndarray:
            return np.interp(ndtr(normal_scores), quantile_levels, scores)

        tail_count = min(TAIL_PAIR_COUNT, len(scores) // 8)
        tail_boundary = float(ndtri(quantile_levels[tail_count]))
        self.normal_scores_ = np.linspace(tail_boundary, -ndtri(quantile_levels[0]), KNOT_COUNT)
        self.quantiles_ = get_quantiles(self.normal_scores_)

        tail_scores = np.linspace(ndtri(quantile_levels[0]), max(TAIL_START, tail_boundary + 1), KNOT_COUNT)
        std = float(scores.std()) or max(float(np.ptp(trial.distances)) for trial in trials) or 1.0
        self.slope_, self.curvature_ = _fit_tail(
            tail_scores, get_quantiles(tail_scores), tail_boundary, len(scores), std
        )
        if total_deviation := np.sum(scores[:tail_count] - scores[tail_count]):
            # A saturating normalizer gives a larger curvature than the fit allows, so limit the slope to
            # that of the `tail_count` smallest distances plus two standard errors.
            offsets = ndtri(quantile_levels[:tail_count]) - tail_boundary
            observed_slope = total_deviation / np.sum(offsets * exprel(self.curvature_ * offsets))
            self.slope_ = min(self.slope_, float(observed_slope * np.exp(2 / tail_count**0.5)))
        self.n_pairs_ = len(scores)
        self.correlation_ = _fit_correlation(trials, scores)
        return self

    def compute_threshold(self, false_accept: float, gallery_size: int) -> float:
        """Return the distance below which the fraction `false_accept` of impostor probes have a match."""

        def compute_rate(step_index: int) -> float:
            log_no_match = _compute_log_no_match(
                step_index * ROOT_RESOLUTION, gallery_size, self.correlation_
            )
            return float(_compute_match_rate(log_no_match))

        # Importing scipy.optimize for a root finder would add 10 % to the run time of every `query`.
        step_count = round(MAX_NORMAL_SCORE / ROOT_RESOLUTION)
        step_index = bisect_left(range(-step_count, step_count), false_accept, key=compute_rate) - step_count
        return float(self.to_distances(np.array(step_index * ROOT_RESOLUTION)))

    def to_distances(self, normal_scores: np.ndarray) -> np.ndarray:
        """Return the distance at each normal score."""
        tail_boundary = self.normal_scores_[0]
        # Student's t quantiles account for the uncertainty of a tail that was fitted to few pairs.
        t_scores, boundary_t_score = (
            stdtrit(self.n_pairs_, ndtr(z_scores))
            for z_scores in (np.minimum(normal_scores, tail_boundary), tail_boundary)
        )
        offsets = np.maximum(t_scores - boundary_t_score, -MAX_NORMAL_SCORE)
        tail_offsets = self.slope_ * offsets * exprel(self.curvature_ * offsets)
        return np.asarray(np.interp(normal_scores, self.normal_scores_, self.quantiles_) + tail_offsets)


def compute_mixture_threshold(false_accept: float, gallery_sizes: Mapping[ImpostorModel, int]) -> float:
    """Return the threshold for a gallery with `gallery_sizes[model]` images from each impostor model."""
    gallery_sizes = {model: gallery_size for model, gallery_size in gallery_sizes.items() if gallery_size}
    # Bracket the threshold between the Bonferroni bound and the strictest single-model threshold.
    lower_bound, upper_bound = (
        min(model.compute_threshold(rate, gallery_size) for model, gallery_size in gallery_sizes.items())
        for rate in (false_accept / len(gallery_sizes), false_accept)
    )
    candidate_thresholds = np.linspace(lower_bound, upper_bound, 17)
    log_no_match = [
        _compute_log_no_match(
            np.interp(candidate_thresholds, model.to_distances(NORMAL_SCORE_GRID), NORMAL_SCORE_GRID),
            gallery_size,
            model.correlation_,
        )
        for model, gallery_size in gallery_sizes.items()
    ]
    return float(
        np.interp(false_accept, _compute_match_rate(np.sum(log_no_match, axis=0)), candidate_thresholds)
    )


def _compute_log_no_match(
    normal_score: np.ndarray | float, gallery_size: np.ndarray | int, correlation: float
) -> np.ndarray:
    """Return, for each probe effect, the log probability that no impostor is below `normal_score`."""
    offsets = np.expand_dims(normal_score, -1) - correlation**0.5 * PROBE_EFFECTS
    return np.asarray(np.expand_dims(gallery_size, -1) * log_ndtr(-offsets / (1 - correlation) ** 0.5))


def _compute_match_rate(log_no_match: np.ndarray) -> np.ndarray:
    """Return the fraction of probes with a match, integrated over the probe effect."""
    return np.asarray(-np.expm1(log_no_match) @ PROBE_WEIGHTS)


def _fit_tail(
    normal_scores: np.ndarray, quantiles: np.ndarray, tail_boundary: float, pair_count: int, std: float
) -> tuple[float, float]:
    """Return the slope at `tail_boundary` and the curvature, by regularized weighted least squares."""
    if np.ptp(quantiles) < EPSILON:
        return std, 0.0
    offsets = normal_scores - tail_boundary
    # The inverse variance of an empirical quantile, in normal scores. Adjacent quantiles are correlated,
    # so the weights are scaled to 4 effective observations.
    quantile_levels = ndtr(normal_scores)
    precisions = (
        pair_count * np.exp(-(normal_scores**2)) / (2 * np.pi * quantile_levels * (1 - quantile_levels))
    )
    weights = 1 / (1 / precisions + MIN_QUANTILE_ERROR**2) * 4 / len(offsets)
    # One straight-line fit for each curvature, with its errors measured in normal scores.
    weights = weights * np.exp(-2 * CURVATURES[:, None] * offsets)
    basis = offsets * exprel(CURVATURES[:, None] * offsets)
    basis -= np.average(basis, axis=1, weights=weights, keepdims=True)
    quantiles = quantiles - (weights @ quantiles / weights.sum(axis=1))[:, None]
    slopes = np.vecdot(basis * quantiles, weights) / np.vecdot(basis**2, weights)
    squared_errors = np.vecdot((quantiles / slopes[:, None] - basis) ** 2, weights)
    best_index = np.argmin(squared_errors + (CURVATURES / CURVATURE_PRIOR_STD) ** 2)
    return float(slopes[best_index]), float(CURVATURES[best_index])


def _fit_correlation(trials: Sequence[Trial], sorted_scores: np.ndarray) -> float:
    """Return the correlation that best reproduces the held-out probes' minimum impostor distances."""
    min_distances = np.concatenate(
        [trial.distances[0].min(axis=1, where=trial.impostor, initial=np.inf) for trial in trials]
    )
    gallery_sizes = np.concatenate([trial.impostor.sum(axis=1) for trial in trials])
    min_distances, gallery_sizes = np.sort(min_distances[gallery_sizes > 0]), gallery_sizes[gallery_sizes > 0]
    thresholds = np.quantile(min_distances, FITTED_RATES, method="inverted_cdf")
    observed_rates = min_distances.searchsorted(thresholds, "right") / (len(min_distances) + 1)
    normal_scores = ndtri(sorted_scores.searchsorted(thresholds, "right") / (len(sorted_scores) + 1))
    size_quantiles = np.quantile(gallery_sizes, [0.125, 0.375, 0.625, 0.875])[:, None]

    def compute_loss(correlation: float) -> float:
        log_no_match = _compute_log_no_match(normal_scores, size_quantiles, correlation)
        expected_rates = _compute_match_rate(log_no_match).mean(axis=0)
        # The penalty shrinks toward independence, which gives the lowest threshold.
        return float(
            len(min_distances) * np.mean((expected_rates - observed_rates) ** 2 / observed_rates)
            + 4 * correlation**2
        )

    return float(scipy.optimize.minimize_scalar(compute_loss, bounds=(0, MAX_CORRELATION)).x)
