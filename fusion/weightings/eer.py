"""Weights from the equal error rate."""

from collections.abc import Sequence

from reidfuse.fusion.trial import Trial, pool_scores
from reidfuse.fusion.weightings.base import Weighting
from reidfuse.metrics.evaluation.verification import equal_error_rate


class EERWeighting(Weighting):
    """Weights inversely proportional to each feature's equal error rate.

    See Eq. 18 of [1]_.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _score_feature(self, trials: Sequence[Trial], feature: int) -> float:
        return 1 / max(equal_error_rate(*pool_scores(trials, feature)), 1e-6)
