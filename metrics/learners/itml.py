"""Information-theoretic metric learning."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from reidfuse.data.utils.validation import check_integer, check_positive
from reidfuse.metrics.descriptors import CameraLabels, IndexArray
from reidfuse.metrics.evaluation.masks import get_view_indices
from reidfuse.metrics.learners._sampling import sample_genuine_pairs, sample_impostor_rows
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.subspace.span import Span

BOUND_PERCENTILES = (5, 95)
DUAL_TOLERANCE = 0.01


@dataclass(kw_only=True, eq=False, repr=False)
class ITML(ProjectionLearner):
    """Information-theoretic metric learning [1]_, on principal components.

    It finds the metric closest to the Euclidean one, in LogDet divergence, under which same-person pairs are
    below the 5th percentile of the initial distances and impostor pairs above the 95th.

    Parameters
    ----------
    n_components : int, default=100
        The number of principal components.
    gamma : float, default=4.0
        The slack penalty for violating a bound. A lower value keeps the metric closer to the Euclidean one.
    n_impostors : int, default=10
        The number of impostor pairs per same-person pair.
    max_pairs : int, default=2000
        The maximum number of same-person pairs. If there are more, a uniform sample is used.
    max_updates : int, default=100000
        The maximum number of Bregman projections. Training stops earlier if one pass over the constraints
        changes the dual variables by less than 1 %.
    seed : int, default=0

    References
    ----------
    .. [1] J. V. Davis, B. Kulis, P. Jain, S. Sra and I. S. Dhillon, "Information-Theoretic Metric
       Learning", ICML 2007.
    """

    n_components: int = 100
    gamma: float = 4.0
    n_impostors: int = 10
    max_pairs: int = 2000
    max_updates: int = 100_000
    seed: int = 0

    def make_span(self) -> Span:
        return Span(n_components=self.n_components)

    def _check_parameters(self) -> None:
        check_integer(0, seed=self.seed)
        check_positive(gamma=self.gamma)
        check_integer(1, n_impostors=self.n_impostors, max_pairs=self.max_pairs, max_updates=self.max_updates)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        pairs, signs = self.sample_constraints(persons, cameras)
        differences = coordinates[pairs[:, 0]] - coordinates[pairs[:, 1]]
        initial_distances = np.einsum("ij,ij->i", differences, differences)
        # Identical images are at distance 0 under any metric.
        is_distinct = initial_distances > 1e-12 * initial_distances.max()
        if not is_distinct.any():
            return np.eye(coordinates.shape[1])
        lower_bound, upper_bound = np.percentile(initial_distances[is_distinct], BOUND_PERCENTILES)
        # In single precision the metric fits in the L1 cache.
        metric = np.eye(coordinates.shape[1], dtype=np.float32)
        differences = (differences[is_distinct] / np.sqrt(upper_bound)).astype(np.float32)
        signs = signs[is_distinct]
        bounds = np.where(signs > 0, lower_bound / upper_bound, 1.0)
        apply_bregman_projections(metric, differences, signs, bounds, float(self.gamma), self.max_updates)
        eigenvalues, eigenvectors = np.linalg.eigh(metric.astype(np.float64))
        return np.asarray(eigenvectors * np.sqrt(np.maximum(eigenvalues, 0)))

    def sample_constraints(self, persons: IndexArray, cameras: CameraLabels) -> tuple[IndexArray, np.ndarray]:
        """Return shuffled pairs of row indices, and their signs: +1 for the same person, otherwise -1."""
        rng, views = np.random.default_rng(self.seed), get_view_indices(persons, cameras)
        anchors, matches = sample_genuine_pairs(persons, views, self.max_pairs, rng)
        impostors = sample_impostor_rows(
            persons[anchors], views[anchors], persons, views, self.n_impostors, rng
        )
        partners = np.column_stack([matches, impostors]).ravel()
        pairs = rng.permutation(np.column_stack([np.repeat(anchors, 1 + self.n_impostors), partners]))
        return pairs, np.where(persons[pairs[:, 0]] == persons[pairs[:, 1]], 1.0, -1.0)


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, error_model="numpy")
def apply_bregman_projections(
    metric: np.ndarray,
    differences: np.ndarray,
    signs: np.ndarray,
    bounds: np.ndarray,
    gamma: float,
    max_updates: int,
) -> None:
    """Apply Bregman projections to `metric` and `bounds`, in place, for each constraint in sequence."""
    pair_count, dimension = differences.shape
    duals, mapped_difference = np.zeros(pair_count), np.empty(dimension, np.float32)
    for update_count in range(0, max_updates, pair_count):
        dual_change = dual_sum = 0.0
        for pair in range(min(pair_count, max_updates - update_count)):
            difference, sign = differences[pair], signs[pair]
            distance = 0.0
            for i in range(dimension):
                row, product = metric[i], np.float32(0)
                for j in range(dimension):
                    product += row[j] * difference[j]
                mapped_difference[i] = product
                distance += float(product * difference[i])
            step = min(duals[pair], sign * (1 / distance - 1 / bounds[pair]) * gamma / (gamma + 1))
            if step == 0 or distance <= 0:
                continue
            duals[pair] -= step
            dual_change += abs(step)
            dual_sum += duals[pair]
            bounds[pair] = 1 / (1 / bounds[pair] + sign * step / gamma)
            factor = sign * step / (1 - sign * step * distance)
            for i in range(dimension):
                row, row_factor = metric[i], np.float32(factor * mapped_difference[i])
                for j in range(dimension):
                    row[j] += row_factor * mapped_difference[j]
        if dual_change <= DUAL_TOLERANCE * dual_sum:
            return
