"""Local Fisher discriminant analysis."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from reidfuse.data.utils.validation import check_fraction, check_integer
from reidfuse.metrics.descriptors import CameraLabels, IndexArray
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.subspace.span import EPSILON, Span


@dataclass(kw_only=True, eq=False, repr=False)
class LFDA(ProjectionLearner):
    """Local Fisher discriminant analysis [1]_, on principal components.

    It is Fisher's discriminant with same-person pairs weighted by their affinity, so that a person's images
    may form several clusters. It ignores cameras.

    Parameters
    ----------
    n_components : int, default=100
        The number of principal components.
    n_outputs : int, default=40
        The output dimension.
    shrinkage : float, default=0.1
        The within-person scatter S of n images becomes (1 - shrinkage) S + shrinkage trace(S) / n I.
    neighbor : int, default=7
        An image's local scale is its distance to the neighbor of this rank among the same person's images,
        or to the farthest one if there are fewer.

    References
    ----------
    .. [1] S. Pedagadi, J. Orwell, S. Velastin and B. Boghossian, "Local Fisher Discriminant Analysis for
       Pedestrian Re-identification", CVPR 2013.
    """

    n_components: int = 100
    n_outputs: int = 40
    shrinkage: float = 0.1
    neighbor: int = 7

    def make_span(self) -> Span:
        return Span(n_components=self.n_components)

    def _check_parameters(self) -> None:
        check_integer(1, n_outputs=self.n_outputs, neighbor=self.neighbor)
        check_fraction(shrinkage=self.shrinkage)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        affinities = [
            (person_rows, compute_affinities(distances, get_neighbor_distances(distances, self.neighbor)))
            for person_rows, distances in iter_within_person_distances(coordinates, persons)
        ]
        return solve_local_fisher(coordinates, affinities, self.shrinkage, self.n_outputs)


def iter_within_person_distances(
    points: np.ndarray, persons: IndexArray
) -> Iterator[tuple[IndexArray, np.ndarray]]:
    """For the p persons with m > 1 images each, yield row indices (p, m) and squared distances (p, m, m)."""
    order = np.argsort(persons, kind="stable")
    image_counts = np.bincount(persons)[persons[order]]
    for image_count in np.unique(image_counts[image_counts > 1]):
        person_rows = order[image_counts == image_count].reshape(-1, image_count)
        person_points = points[person_rows]
        products = person_points @ person_points.mT
        squared_norms = np.einsum("pii->pi", products)
        yield person_rows, np.maximum(squared_norms[:, :, None] + squared_norms[:, None] - 2 * products, 0)


def get_neighbor_distances(distances: np.ndarray, neighbor_rank: int) -> np.ndarray:
    """Return each row's distance to its neighbor of rank `neighbor_rank`, or to its last if there are fewer.

    `distances` are squared, and include each row's distance to itself.
    """
    index = min(neighbor_rank, distances.shape[-1] - 1)
    return np.asarray(np.sqrt(np.maximum(np.partition(distances, index)[..., index], 0)))


def compute_affinities(distances: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return exp(-D / (s_i s_j)) for each person's matrix D."""
    return np.asarray(np.exp(-distances / (scales[:, :, None] * scales[:, None] + EPSILON)))


def solve_local_fisher(
    points: np.ndarray, affinities: list[tuple[IndexArray, np.ndarray]], shrinkage: float, n_outputs: int
) -> np.ndarray:
    """Return the `n_outputs` directions with the highest ratio of between- to within-person scatter."""
    row_count, dimension = points.shape
    # Every between-person pair has weight 1 / n. Over all pairs of centered points, that Laplacian is I.
    within_terms, between_terms = np.zeros_like(points), points.copy()
    for person_rows, weights in affinities:
        person_points, person_weight = points[person_rows], 1 / person_rows.shape[1]
        within_terms[person_rows] = _apply_laplacian(weights * person_weight, person_points)
        between_weights = weights * (1 / row_count - person_weight) - 1 / row_count
        between_terms[person_rows] += _apply_laplacian(between_weights, person_points)
    within_scatter, between_scatter = points.T @ within_terms, points.T @ between_terms
    ridge = max(
        shrinkage * np.trace(within_scatter) / row_count,
        1e-10 * np.trace(between_scatter) / row_count,
        EPSILON,
    )
    within_scatter *= 1 - shrinkage
    within_scatter[np.diag_indices(dimension)] += ridge
    index_range = (max(0, dimension - n_outputs), dimension - 1)
    _, eigenvectors = eigh(
        between_scatter.T, within_scatter.T, subset_by_index=index_range, overwrite_a=True, check_finite=False
    )
    return np.asarray(eigenvectors[:, ::-1] * np.sqrt(row_count))


def _apply_laplacian(weights: np.ndarray, person_points: np.ndarray) -> np.ndarray:
    return np.asarray(weights.sum(axis=2, keepdims=True) * person_points - weights @ person_points)
