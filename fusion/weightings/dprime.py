"""Weights from d-prime."""

from collections.abc import Sequence

from reidfuse.fusion.moments import compute_moments
from reidfuse.fusion.trial import EPSILON, Trial, pool_scores
from reidfuse.fusion.weightings.base import Weighting


class DPrimeWeighting(Weighting):
    """Weights proportional to the difference of the class means, in pooled standard deviations.

    See Eqs. 20 and 21 of [1]_. A feature whose impostor mean is below its genuine mean gets weight 0.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _score_feature(self, trials: Sequence[Trial], feature: int) -> float:
        means, variances = zip(*map(compute_moments, pool_scores(trials, feature)), strict=True)
        return float(max(means[1] - means[0], 0) / max(sum(variances) ** 0.5, EPSILON))
