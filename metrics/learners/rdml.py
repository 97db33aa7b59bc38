"""Relative distance metric learning on cluster centers (RDML-CCPVL)."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from reidfuse.data.utils.validation import check_choice, check_integer, check_minimum
from reidfuse.metrics.descriptors import Descriptors, IndexArray
from reidfuse.metrics.learners._fuzzy_cmeans import compute_center_weights
from reidfuse.metrics.learners._relative_distance import (
    RelativeDistanceLearner,
    run_conjugate_gradient,
    run_gradient_descent,
)
from reidfuse.metrics.learners._sampling import sample_impostor_rows

CLUSTERINGS = ("person", "pooled", "none")
OPTIMIZERS = {"conjugate": run_conjugate_gradient, "descent": run_gradient_descent}
NO_VIEW = -1


@dataclass(kw_only=True, eq=False, repr=False)
class RDML(RelativeDistanceLearner):
    """Relative distance metric learning with clustering centralization and projection vectors [1]_.

    It is `PRDC` with four changes, each of which can be disabled: fuzzy cluster centers replace the
    impostors, the projections are regularized, they are only nearly orthogonal, and they are found
    by conjugate gradients.

    Parameters
    ----------
    clustering : {"person", "pooled", "none"}, default="person"
        Cluster each impostor's images separately, cluster all impostors together, or do not cluster.
    n_centers : int, default=2
        The number of cluster centers (c in [1]_). A person with at most `n_centers` images is not clustered.
    regularization : float, default=1e-4
        The weight of the projections' squared norm, for descriptors scaled to a mean squared distance of 1.
    perturbation : float, default=1e-6
        Added to each component of a projection in the denominator of the deflation.
    optimizer : {"conjugate", "descent"}, default="conjugate"
    n_impostors : int, default=10
    max_pairs : int, default=1000
    max_columns : int, default=100
    max_steps : int, default=100
    tolerance : float, default=1e-4
    seed : int, default=0
        See `PRDC` for these six parameters.

    References
    ----------
    .. [1] T. Ni, Z. Ding, F. Chen and H. Wang, "Relative Distance Metric Leaning Based on Clustering
       Centralization and Projection Vectors Learning for Person Re-Identification", IEEE Access 2018.
    """

    clustering: str = "person"
    n_centers: int = 2
    regularization: float = 1e-4
    perturbation: float = 1e-6
    optimizer: str = "conjugate"
    tolerance: float = 1e-4

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(CLUSTERINGS, clustering=self.clustering)
        check_choice(OPTIMIZERS, optimizer=self.optimizer)
        check_integer(1, n_centers=self.n_centers)
        check_minimum(0, regularization=self.regularization, perturbation=self.perturbation)

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        self.learn_columns(X, persons, OPTIMIZERS[self.optimizer], self.regularization, self.perturbation)

    def sample_impostors(
        self, points: np.ndarray, persons: IndexArray, views: IndexArray, anchors: IndexArray, rng: Generator
    ) -> tuple[np.ndarray, IndexArray]:
        if self.clustering == "none":
            return super().sample_impostors(points, persons, views, anchors, rng)
        if self.clustering == "pooled":
            return self._compute_pooled_centers(points, persons, anchors, rng)
        # An unclustered image keeps its view, so that it is paired with anchors from other cameras.
        unclustered_rows = np.flatnonzero(np.bincount(persons)[persons] <= self.n_centers)
        point_blocks, pool_persons = [points], [persons[unclustered_rows]]
        for person in np.flatnonzero(np.bincount(persons) > self.n_centers):
            person_points = points[persons == person]
            weights = compute_center_weights(person_points, self.n_centers, rng)
            point_blocks.append((weights / weights.sum(axis=0)).T.astype(np.float32) @ person_points)
            pool_persons.append(np.full(weights.shape[1], person))
        extended_points = np.concatenate(point_blocks)
        pool_rows = np.concatenate([unclustered_rows, np.arange(len(points), len(extended_points))])
        pool_views = np.concatenate(
            [views[unclustered_rows], np.full(len(pool_rows) - len(unclustered_rows), NO_VIEW)]
        )
        pool_indices = sample_impostor_rows(
            persons[anchors], views[anchors], np.concatenate(pool_persons), pool_views, self.n_impostors, rng
        )
        return extended_points, pool_rows[pool_indices]

    def _compute_pooled_centers(
        self, points: np.ndarray, persons: IndexArray, anchors: IndexArray, rng: Generator
    ) -> tuple[np.ndarray, IndexArray]:
        """Cluster all images once, then subtract the images of each anchor's person from the centers."""
        weights = compute_center_weights(points, self.n_centers, rng)
        center_count, point_sums, weight_sums = weights.shape[1], weights.T @ points, weights.sum(axis=0)
        anchor_persons, person_indices = np.unique(persons[anchors], return_inverse=True)
        point_blocks = [points]
        for person in anchor_persons:
            is_member = persons == person
            remaining_weights = np.maximum(weight_sums - weights[is_member].sum(axis=0), 1e-9 * weight_sums)
            centers = (point_sums - weights[is_member].T @ points[is_member]) / remaining_weights[:, None]
            point_blocks.append(centers.astype(np.float32))
        center_rows = len(points) + center_count * person_indices[:, None] + np.arange(center_count)
        return np.concatenate(point_blocks), center_rows
