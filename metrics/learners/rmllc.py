"""Relevance metric learning with listwise constraints."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from reidfuse.data.utils.validation import check_integer, check_minimum
from reidfuse.metrics.base import Factors
from reidfuse.metrics.descriptors import CameraLabels, Descriptors, IndexArray
from reidfuse.metrics.evaluation.masks import get_view_indices
from reidfuse.metrics.learners._lbfgs import Objective, minimize_objective
from reidfuse.metrics.learners._sampling import sample_genuine_pairs, sample_impostor_rows
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.pairwise import compute_inner_products
from reidfuse.metrics.subspace.span import EPSILON, Span

LOSS_TOLERANCE = 1e-6


@dataclass(kw_only=True, eq=False, repr=False)
class RMLLC(ProjectionLearner):
    """Relevance metric learning with listwise constraints [1]_, on principal components.

    `pairwise` returns the negative inner product of the `transform` results, not their Euclidean distance,
    so a vector index must use the inner product. The distance can be negative.

    The similarity s = xᵀ P Pᵀ y of centered descriptors of equal norm is trained to reach 1 for an image's
    true matches and to stay below 0 for a list of impostors.

    Parameters
    ----------
    n_components : int, default=100
        The number of principal components.
    regularization : float, default=1e-4
        The weight of the squared Frobenius norm of P.
    n_impostors : int, default=50
        The length of each image's impostor list.
    max_pairs : int, default=50000
        The maximum number of same-person pairs. If there are more, a uniform sample is used.
    max_steps : int, default=200
        The maximum number of L-BFGS steps.
    seed : int, default=0

    References
    ----------
    .. [1] J. Chen, Z. Zhang and Y. Wang, "Relevance Metric Learning for Person Re-Identification by
       Exploiting Listwise Similarities", IEEE Transactions on Image Processing 2015.
    """

    n_components: int = 100
    regularization: float = 1e-4
    n_impostors: int = 50
    max_pairs: int = 50_000
    max_steps: int = 200
    seed: int = 0

    def make_span(self) -> Span:
        return Span(sphere=True, n_components=self.n_components)

    def _check_parameters(self) -> None:
        check_minimum(0, regularization=self.regularization)
        check_integer(1, n_impostors=self.n_impostors, max_pairs=self.max_pairs, max_steps=self.max_steps)
        check_integer(0, seed=self.seed)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        rng, views = np.random.default_rng(self.seed), get_view_indices(persons, cameras)
        matches = np.column_stack(sample_genuine_pairs(persons, views, self.max_pairs, rng))
        impostor_lists = sample_impostor_rows(persons, views, persons, views, self.n_impostors, rng)
        impostors = np.column_stack(
            [np.repeat(np.arange(len(impostor_lists)), self.n_impostors), impostor_lists.ravel()]
        )
        scale = np.sqrt(coordinates.var(axis=0).sum() + EPSILON)
        objective = self.make_objective(coordinates / scale, matches, impostors)
        return minimize_objective(objective, coordinates.shape[1], self.max_steps, LOSS_TOLERANCE) / scale

    def make_objective(self, points: np.ndarray, matches: IndexArray, impostors: IndexArray) -> Objective:
        """Return the squared hinge loss function over the row pairs in `matches` and `impostors`."""
        points = points.astype(np.float32)

        def compute_loss_and_gradient(projection: np.ndarray) -> tuple[float, np.ndarray]:
            mapped_points = points @ projection.astype(np.float32)
            gradient = np.zeros_like(mapped_points)
            loss = _compute_squared_hinge(mapped_points, matches, 1.0, -1.0, gradient)
            loss += _compute_squared_hinge(mapped_points, impostors, 0.0, 1.0, gradient)
            loss += self.regularization * np.vdot(projection, projection)
            return loss, points.T @ gradient + 2 * self.regularization * projection

        return compute_loss_and_gradient

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return -probes.compare(gallery, compute_inner_products)

    def factorize(self, X: Descriptors) -> Factors:
        return Factors(X.values * 0.5**0.5, np.zeros(len(X), X.values.dtype))


@njit(cache=True, nogil=True, fastmath=True)
def _compute_squared_hinge(
    mapped_points: np.ndarray, pairs: np.ndarray, target: float, sign: float, gradient: np.ndarray
) -> float:
    """Return the mean of max(0, sign × (similarity - target))², and add its gradient to `gradient`."""
    # The active pairs are collected first without a branch, which would be mispredicted half the time.
    active_pairs, errors, active_count = np.empty(len(pairs), np.intp), np.empty(len(pairs)), 0
    for pair in range(len(pairs)):
        i, j, similarity = pairs[pair, 0], pairs[pair, 1], np.float32(0)
        for k in range(mapped_points.shape[1]):
            similarity += mapped_points[i, k] * mapped_points[j, k]
        error = float(similarity) - target
        active_pairs[active_count], errors[active_count] = pair, error
        active_count += error * sign > 0
    loss = 0.0
    for index in range(active_count):
        i, j = pairs[active_pairs[index], 0], pairs[active_pairs[index], 1]
        loss += errors[index] ** 2
        weight = np.float32(2 * errors[index] / len(pairs))
        for k in range(mapped_points.shape[1]):
            gradient[i, k] += weight * mapped_points[j, k]
        for k in range(mapped_points.shape[1]):
            gradient[j, k] += weight * mapped_points[i, k]
    return loss / len(pairs)
