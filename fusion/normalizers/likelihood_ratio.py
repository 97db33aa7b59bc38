"""Normalization by the likelihood ratio."""

import numpy as np

from reidfuse.fusion.density import estimate_impostor_posterior
from reidfuse.fusion.normalizers.lookup import LookupNormalizer


class LikelihoodRatio(LookupNormalizer):
    """The probability of an impostor, from density estimates of both classes.

    This is 1 minus Eq. 6 of [1]_, so that it stays a distance. The kernels have variable bandwidths, and
    isotonic regression makes the result non-decreasing.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _compute_table(
        self, genuine_scores: np.ndarray, impostor_scores: np.ndarray, grid: np.ndarray
    ) -> np.ndarray:
        return estimate_impostor_posterior(genuine_scores, impostor_scores, grid)
