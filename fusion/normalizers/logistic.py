"""Normalization by a line fitted to the log likelihood ratio."""

import numpy as np

from reidfuse.fusion.density import estimate_log_density, make_score_grid
from reidfuse.fusion.normalizers.base import Normalizer, apply_sigmoid, rescale_scores

# The line is fitted where both densities exceed this fraction of their maxima.
MIN_RELATIVE_DENSITY = 0.01


class Logistic(Normalizer):
    """The probability of an impostor, from a line fitted to the log ratio of the densities.

    This is 1 minus Eq. 7 of [1]_, so that it stays a distance. It is a curve fit and not a classifier.

    Attributes
    ----------
    slope_, intercept_ : float
        The line through log(genuine density / impostor density). The slope is negative.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _fit(self, genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> None:
        grid = make_score_grid(genuine_scores, impostor_scores)
        log_genuine, log_impostor = (
            estimate_log_density(genuine_scores, grid),
            estimate_log_density(impostor_scores, grid),
        )
        log_relative_density = np.minimum(log_genuine - log_genuine.max(), log_impostor - log_impostor.max())
        in_overlap = log_relative_density > np.log(MIN_RELATIVE_DENSITY)
        if in_overlap.sum() < 2:
            first_index, last_index = grid.searchsorted(
                sorted([genuine_scores.mean(), impostor_scores.mean()])
            )
            in_overlap[first_index - 1 : last_index + 1] = True
        scores, log_ratio = grid[in_overlap], (log_genuine - log_impostor)[in_overlap]
        offsets = scores - scores.mean()
        # If the ratio does not decrease, a near-zero slope preserves the order of the scores.
        self.slope_ = min(float(offsets @ log_ratio / (offsets @ offsets)), -1e-6 / self.std_)
        self.intercept_ = float(log_ratio.mean() - self.slope_ * scores.mean())

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        return apply_sigmoid(
            rescale_scores(scores, -self.intercept_ / self.slope_, -1 / self.slope_, np.float64)
        )
