"""Min-max normalization."""

import numpy as np

from reidfuse.fusion.normalizers.base import Normalizer, rescale_scores
from reidfuse.fusion.trial import EPSILON


class MinMax(Normalizer):
    """The range of the training scores, mapped to 0..1.

    See Eq. 9 of [1]_. Scores outside that range are not clipped.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    is_linear = True

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        return rescale_scores(scores, self.min_, max(self.max_ - self.min_, EPSILON))
