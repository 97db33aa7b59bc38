"""Weights that minimize a listwise ranking loss on the held-out galleries."""

from collections.abc import Sequence

import numpy as np
import scipy
from scipy.special import expit

from reidfuse.data.utils.batching import split_evenly
from reidfuse.data.utils.validation import check_positive
from reidfuse.fusion.trial import EPSILON, Trial
from reidfuse.fusion.weightings.base import Weighting
from reidfuse.metrics.evaluation.masks import find_true_pairs

# The sum of the weights on z-scores is the inverse temperature of the softmax. A wide prior keeps it finite.
PRIOR_SUM, PRIOR_SUM_STD = 3.0, 5.0
MAX_STEPS = 50
SCORES_PER_BLOCK = 2**19  # Keeps the temporaries of one block in the CPU cache.


class ListwiseWeighting(Weighting):
    """Weights that minimize the softmax cross-entropy of the true match in its gallery.

    Each true match is compared with its probe's impostors, and probes have equal weight. The loss is convex,
    and Newton's method finds its minimum over non-negative weights. It is the top-one loss of [1]_.

    Parameters
    ----------
    pull : float, default=0.5
        The strength of a Gaussian prior toward equal weights. It dominates when the held-out identities are
        few or perfectly separated.
    initial_weights : sequence of float, optional
        The ratios of the weights on standardized scores that the prior favors, instead of equal ones.

    References
    ----------
    .. [1] Z. Cao et al., "Learning to Rank: From Pairwise Approach to Listwise Approach", ICML 2007.
    """

    def __init__(self, *, pull: float = 0.5, initial_weights: Sequence[float] | None = None) -> None:
        self.pull = pull
        self.initial_weights = initial_weights

    def _compute_weights(self, trials: Sequence[Trial], features: list[int]) -> np.ndarray:
        check_positive(pull=self.pull)
        blocks = [_LossBlock(trial, features, rows) for trial in trials for rows in _split_probes(trial)]
        if not blocks:
            return np.ones(len(features))
        sum_of_squares = sum(
            np.einsum("mpg,mpg->mp", block.scores, block.scores).sum(1, dtype=float) for block in blocks
        )
        stds = np.maximum(np.sqrt(sum_of_squares / sum(block.scores[0].size for block in blocks)), EPSILON)
        for block in blocks:
            block.scores /= stds.astype(np.float32)[:, None, None]

        feature_count = len(features)
        precision = self.pull * (feature_count * np.eye(feature_count) - 1) + PRIOR_SUM_STD**-2
        prior_ratios = (
            np.ones(feature_count)
            if self.initial_weights is None
            else np.take(self.initial_weights, features)
        )
        return _minimize_loss(blocks, PRIOR_SUM * prior_ratios / prior_ratios.sum(), precision) / stds


def _split_probes(trial: Trial) -> list[np.ndarray]:
    """Return the probes that have both a true match and an impostor, in blocks."""
    probes = np.flatnonzero(trial.genuine.any(axis=1) & trial.impostor.any(axis=1))
    return [
        probes[block] for block in split_evenly(len(probes), SCORES_PER_BLOCK // trial.distances[:, 0].size)
    ]


class _LossBlock:
    """The loss terms of one block of probes from one trial."""

    def __init__(self, trial: Trial, features: list[int], probes: np.ndarray) -> None:
        rows = trial.distances[np.array(features)[:, None], probes]
        # The softmax is shift-invariant, and centered rows lose less precision in float32.
        rows -= rows.mean(axis=2, keepdims=True)
        self.scores = rows.astype(np.float32, copy=False)
        self.additive_mask = np.where(trial.impostor[probes], np.float32(0), np.float32(np.inf))
        self.rows, self.columns = find_true_pairs(trial.genuine[probes])
        self.pair_weights = 1 / np.bincount(self.rows)[self.rows]

    def compute_loss(self, weights: np.ndarray) -> float:
        """Return the loss, and store the intermediates for `compute_derivatives`."""
        fused_scores = np.tensordot(weights.astype(np.float32), self.scores, 1)
        genuine_scores = fused_scores[self.rows, self.columns]
        fused_scores += self.additive_mask
        minima = fused_scores.min(axis=1)
        self.softmax = np.exp(np.maximum(minima[:, None] - fused_scores, -40))
        partition_sums = self.softmax.sum(axis=1)
        self.softmax /= partition_sums[:, None]
        self.margins = genuine_scores - (minima - np.log(partition_sums, dtype=np.float64))[self.rows]
        return float(self.pair_weights @ np.logaddexp(0, self.margins))

    def compute_derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the Hessian at the weights last passed to `compute_loss`."""
        error_probabilities = expit(self.margins)
        probe_errors = np.bincount(self.rows, self.pair_weights * error_probabilities)
        mean_impostor = np.vecdot(self.scores, self.softmax).astype(np.float64)
        differences = self.scores[:, self.rows, self.columns] - mean_impostor[:, self.rows]
        square_roots = np.sqrt(self.softmax * np.maximum(probe_errors, EPSILON).astype(np.float32)[:, None])
        weighted_scores = (self.scores * square_roots).reshape(len(self.scores), -1)
        hessian = weighted_scores @ weighted_scores.T - (mean_impostor * probe_errors) @ mean_impostor.T
        hessian += (
            differences * (self.pair_weights * error_probabilities * (1 - error_probabilities))
        ) @ differences.T
        return differences @ (self.pair_weights * error_probabilities), hessian


def _minimize_loss(blocks: list[_LossBlock], prior: np.ndarray, precision: np.ndarray) -> np.ndarray:
    """Take damped Newton steps from the mean of the prior, each solved by non-negative least squares."""

    def compute_objective(weights: np.ndarray) -> float:
        penalty = (weights - prior) @ precision @ (weights - prior) / 2
        return sum(block.compute_loss(weights) for block in blocks) + float(penalty)

    weights, objective = prior, compute_objective(prior)
    for _ in range(MAX_STEPS):
        gradients, hessians = zip(*(block.compute_derivatives() for block in blocks), strict=True)
        gradient = sum(gradients) + precision @ (weights - prior)
        eigenvalues, eigenvectors = np.linalg.eigh(sum(hessians) + precision)
        square_roots = np.sqrt(np.maximum(eigenvalues, 1e-9 * eigenvalues[-1]))
        target = square_roots * (weights @ eigenvectors) - (gradient @ eigenvectors) / square_roots
        step = (
            scipy.optimize.nnls(square_roots[:, None] * eigenvectors.T, target, maxiter=30 * len(weights))[0]
            - weights
        )
        if -gradient @ step < 1e-5 * objective:
            return weights + step
        for _ in range(20):
            if (new_objective := compute_objective(weights + step)) < objective:
                break
            step /= 2
        else:
            break
        weights, objective = weights + step, new_objective
    return weights
