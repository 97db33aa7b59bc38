"""Normalization by the false-accept rate."""

import numpy as np

from reidfuse.fusion.normalizers.lookup import LookupNormalizer


class FalseAcceptRate(LookupNormalizer):
    """The empirical CDF of the impostor scores.

    See Eq. 8 of [1]_.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _compute_table(
        self, genuine_scores: np.ndarray, impostor_scores: np.ndarray, grid: np.ndarray
    ) -> np.ndarray:
        return np.sort(impostor_scores).searchsorted(grid, "right") / len(impostor_scores)
