"""The log odds of a genuine pair as a decreasing, piecewise linear function of its distance."""

from typing import Self

import numpy as np
import scipy
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit
from sklearn.base import BaseEstimator

from reidfuse.fusion.trial import EPSILON

# Each class is subsampled to at most this many quantiles.
MAX_QUANTILES = 2000
KNOT_QUANTILES = (0.2, 0.4, 0.6, 0.8)
# Slopes are in log odds per standard deviation. The slope change at a knot has a Gaussian prior.
MIN_SLOPE = 0.05
SLOPE_CHANGE_PRECISION = 0.5
# Above this magnitude, log odds grow only logarithmically, so that no probability rounds to 0 or 1.
SOFT_LIMIT = 8.0


class OddsCurve(BaseEstimator):
    """Logistic regression on a decreasing linear spline, with both classes weighted equally.

    With few genuine pairs the prior makes it linear, and the smoothed targets of [1]_ bound its slope.

    Attributes
    ----------
    bends_ : ndarray of shape (4,)
        The knots of the spline.
    slopes_ : ndarray of shape (5,)
        The negated slope of the log odds in each segment.
    level_ : float
        The log odds at the first knot.

    References
    ----------
    .. [1] J. Platt, "Probabilistic Outputs for Support Vector Machines and Comparisons to Regularized
       Likelihood Methods", Advances in Large Margin Classifiers, 1999.
    """

    def fit(self, genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> Self:
        """Fit the spline to genuine and impostor distances."""
        genuine_quantiles, impostor_quantiles = (
            _subsample_quantiles(genuine_scores),
            _subsample_quantiles(impostor_scores),
        )
        effective_count = min(len(genuine_scores), len(impostor_scores))
        class_sizes = [len(genuine_quantiles), len(impostor_quantiles)]
        scores = np.concatenate([genuine_quantiles, impostor_quantiles])
        weights = np.repeat(effective_count / np.array(class_sizes), class_sizes)
        targets = np.repeat([effective_count + 1, 1], class_sizes) / (effective_count + 2)

        std = float(np.cov(scores, aweights=weights, bias=True)) ** 0.5
        std = std if np.ptp(scores) > EPSILON else 1.0
        self.bends_ = np.quantile(scores, KNOT_QUANTILES, weights=weights, method="inverted_cdf")
        design_matrix = np.column_stack([np.ones(len(scores)), -self._compute_basis(scores) / std])
        slope_differences = np.diff(np.eye(design_matrix.shape[1])[1:], axis=0)
        penalty = SLOPE_CHANGE_PRECISION * slope_differences.T @ slope_differences

        def compute_loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_odds = design_matrix @ parameters
            cross_entropy = weights @ (np.logaddexp(0, log_odds) - targets * log_odds)
            gradient = (weights * (expit(log_odds) - targets)) @ design_matrix
            return cross_entropy + parameters @ penalty @ parameters / 2, gradient + penalty @ parameters

        bounds = [(None, None)] + [(MIN_SLOPE, None)] * (len(KNOT_QUANTILES) + 1)
        fitted_parameters = scipy.optimize.minimize(
            compute_loss, np.ones(len(bounds)), jac=True, bounds=bounds, tol=1e-12
        ).x
        self.level_, self.slopes_ = float(fitted_parameters[0]), fitted_parameters[1:] / std
        return self

    def predict_probability(self, distances: ArrayLike) -> NDArray[np.float64]:
        """Return the probability of a genuine pair for each distance."""
        basis = self._compute_basis(np.asarray(distances, np.float64))
        log_odds = self.level_ - (basis * self.slopes_).sum(-1)
        excess_log_odds = np.maximum(np.abs(log_odds) - SOFT_LIMIT, 0)
        return expit(log_odds.clip(-SOFT_LIMIT, SOFT_LIMIT) + np.sign(log_odds) * np.log1p(excess_log_odds))

    def _compute_basis(self, distances: np.ndarray) -> np.ndarray:
        """Return each segment's signed overlap with the interval from the first knot to each distance."""
        starts, ends = np.r_[-np.inf, self.bends_], np.r_[self.bends_, np.inf]
        return distances[..., None].clip(starts, ends) - self.bends_[0].clip(starts, ends)


def _subsample_quantiles(scores: np.ndarray) -> np.ndarray:
    quantile_count = min(len(scores), MAX_QUANTILES)
    return np.sort(scores)[
        ((np.arange(quantile_count) + 0.5) * len(scores) / quantile_count).astype(int)
    ].astype(np.float64)
