"""Equal weights."""

from collections.abc import Sequence

from reidfuse.fusion.trial import Trial
from reidfuse.fusion.weightings.base import Weighting


class EqualWeighting(Weighting):
    """The same weight for every feature.

    See Eq. 17 of [1]_.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _score_feature(self, trials: Sequence[Trial], feature: int) -> float:
        return 1.0
