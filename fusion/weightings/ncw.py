"""Weights from the non-confidence width."""

from collections.abc import Sequence

from reidfuse.fusion.trial import Trial, pool_scores
from reidfuse.fusion.weightings.base import Weighting


class NCWWeighting(Weighting):
    """Weights inversely proportional to the width of the range in which the classes overlap.

    See Eq. 22 of [1]_. The range extends from the minimum impostor score to the maximum genuine score.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _score_feature(self, trials: Sequence[Trial], feature: int) -> float:
        genuine_scores, impostor_scores = pool_scores(trials, feature)
        return 1 / max(float(genuine_scores.max() - impostor_scores.min()), 1e-6)
