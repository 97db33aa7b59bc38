"""Normalization by the tanh estimator."""

import numpy as np

from reidfuse.fusion.normalizers.base import Normalizer, apply_sigmoid, rescale_scores
from reidfuse.fusion.trial import EPSILON

HAMPEL_QUANTILES = (0.70, 0.85, 0.95)


class Tanh(Normalizer):
    """A wide tanh around a robust mean of the genuine scores.

    See Eqs. 14 and 15 of [1]_.

    Attributes
    ----------
    center_, spread_ : float
        The mean and standard deviation of the genuine scores under Hampel's weights. If those scores have
        zero variance, `spread_` is that of all scores.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _fit(self, genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> None:
        genuine_scores = genuine_scores.astype(np.float64)
        deviations = np.abs(genuine_scores - np.median(genuine_scores))
        inner_cutoff, middle_cutoff, outer_cutoff = np.quantile(deviations, HAMPEL_QUANTILES)
        ramp = np.maximum(outer_cutoff - deviations, 0) / max(outer_cutoff - middle_cutoff, EPSILON)
        taper = np.where(deviations <= middle_cutoff, 1, ramp)
        weights = np.where(
            deviations <= inner_cutoff, 1, inner_cutoff / np.maximum(deviations, EPSILON) * taper
        )
        self.center_ = float(np.average(genuine_scores, weights=weights))
        std = float(np.sqrt(np.average((genuine_scores - self.center_) ** 2, weights=weights)))
        self.spread_ = std if std > 1e-6 * self.std_ else self.std_

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        # (tanh(x) + 1) / 2 is the sigmoid of 2x.
        return apply_sigmoid(rescale_scores(scores, self.center_, self.spread_ / 0.02, np.float64))
