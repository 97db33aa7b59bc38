"""Normalization by decimal scaling."""

import numpy as np

from reidfuse.fusion.normalizers.base import Normalizer
from reidfuse.fusion.trial import EPSILON


class DecimalScaling(Normalizer):
    """The logarithm of 1 + score, as a fraction of its largest value in training.

    See Eqs. 11 and 12 of [1]_. If training scores are negative, the origin is their minimum.
    Below the origin the map is extended linearly, so that the best matches do not tie.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        origin = min(self.min_, 0.0)
        normalized_scores = np.subtract(scores, origin, dtype=np.float64)
        np.log1p(normalized_scores, out=normalized_scores, where=normalized_scores > 0)
        normalized_scores /= max(np.log1p(self.max_ - origin), EPSILON)
        return normalized_scores
