"""Weights from the CMC at rank 10."""

from collections.abc import Sequence

import numpy as np

from reidfuse.fusion.trial import Trial
from reidfuse.fusion.weightings.base import Weighting, compute_rankings


class Rank10Weighting(Weighting):
    """Weights proportional to each feature's rank-10 rate.

    See Eq. 19 of [1]_. The rate is averaged over the trials.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def _score_feature(self, trials: Sequence[Trial], feature: int) -> float:
        return float(np.mean([ranking.rank(10) for ranking in compute_rankings(trials, feature)]))
