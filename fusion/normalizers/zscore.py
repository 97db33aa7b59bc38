"""Z-score normalization."""

import numpy as np

from reidfuse.fusion.normalizers.base import Normalizer, rescale_scores


class ZScore(Normalizer):
    """Standard deviations from the mean of the training scores.

    See Eq. 10 of [1]_.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.

    Examples
    --------
    >>> ZScore().fit([1.0], [5.0]).transform([1.0, 3.0, 7.0]).tolist()
    [-1.0, 0.0, 2.0]
    """

    is_linear = True

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        return rescale_scores(scores, self.mean_, self.std_)
