"""The base class of the weightings."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from reidfuse.fusion.trial import Trial, check_trials
from reidfuse.metrics.evaluation.ranking import Ranking, rank_matches


class Weighting(BaseEstimator):
    """An estimator of the weight of each feature's normalized distance in the sum.

    A subclass implements `_score_feature` for independent weights, or `_compute_weights` for joint ones.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        Non-negative, with sum 1. A constant feature gets 0, unless all are constant.
    """

    def fit(self, trials: Iterable[Trial]) -> Self:
        """Fit the weights on trials whose distances are already normalized."""
        trials = check_trials(trials)
        has_variance = np.array(
            [_has_variance(trials, feature) for feature in range(len(trials[0].distances))]
        )
        weights = np.zeros(len(has_variance))
        if has_variance.any():
            weights[has_variance] = self._compute_weights(trials, np.flatnonzero(has_variance).tolist())
        if not weights.any():
            weights[has_variance if has_variance.any() else ~has_variance] = 1
        self.weights_ = weights / weights.sum()
        return self

    def _compute_weights(self, trials: Sequence[Trial], features: list[int]) -> ArrayLike:
        """Return non-negative weights for `features`, on any scale."""
        return [self._score_feature(trials, feature) for feature in features]

    def _score_feature(self, trials: Sequence[Trial], feature: int) -> float:
        raise NotImplementedError


def compute_rankings(trials: Sequence[Trial], feature: int) -> list[Ranking]:
    """Return the ranking by `feature` of each trial that has a genuine pair."""
    rankings = (rank_matches(trial.distances[feature], trial.genuine, trial.impostor) for trial in trials)
    return [ranking for ranking in rankings if len(ranking.ranks)]


def _has_variance(trials: Sequence[Trial], feature: int) -> bool:
    first_value = trials[0].distances[feature, 0, 0]
    return any((row != first_value).any() for trial in trials for row in trial.distances[feature])
