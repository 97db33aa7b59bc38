"""Large-margin nearest neighbor, with or without rejection."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from reidfuse.data.utils.validation import check_fraction, check_integer
from reidfuse.metrics.descriptors import CameraLabels, IndexArray
from reidfuse.metrics.learners._lbfgs import Objective, minimize_objective
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.learners.lfda import iter_within_person_distances
from reidfuse.metrics.subspace.span import EPSILON, Span

LOSS_TOLERANCE = 1e-7


@dataclass(kw_only=True, eq=False, repr=False)
class LMNN(ProjectionLearner):
    """Large-margin nearest neighbor [1]_, on principal components.

    It minimizes each image's distance to its targets, the nearest images of the same person, and penalizes
    impostors that are less than a margin farther away. The margin is 1, in units where the initial mean
    squared distance to the targets is 1. It ignores cameras.

    Parameters
    ----------
    n_components : int, default=100
        The number of principal components.
    n_targets : int, default=3
        The maximum number of target neighbors per image.
    push : float, default=0.5
        The weight μ of the margin violations. The target distances have weight 1 - μ.
    rejection : bool, default=False
        Measure every margin from the mean distance of all targets [2]_, so that one threshold can
        reject impostors.
    max_impostors : int, default=1000
        The maximum number of impostor candidates. If there are more images, one random sample is used.
    max_steps : int, default=30
        The maximum number of L-BFGS steps. Early stopping is the only regularization.
    seed : int, default=0

    References
    ----------
    .. [1] K. Q. Weinberger and L. K. Saul, "Distance Metric Learning for Large Margin Nearest Neighbor
       Classification", JMLR 2009.
    .. [2] M. Dikmen, E. Akbas, T. S. Huang and N. Ahuja, "Pedestrian Recognition with a Learned Metric",
       ACCV 2010.
    """

    n_components: int = 100
    n_targets: int = 3
    push: float = 0.5
    rejection: bool = False
    max_impostors: int = 1000
    max_steps: int = 30
    seed: int = 0

    def make_span(self) -> Span:
        return Span(n_components=self.n_components)

    def _check_parameters(self) -> None:
        check_integer(1, n_targets=self.n_targets, max_impostors=self.max_impostors, max_steps=self.max_steps)
        check_integer(0, seed=self.seed)
        check_fraction(push=self.push)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        anchors, targets = find_target_neighbors(coordinates, persons, self.n_targets)
        mean_distance = np.square(coordinates[anchors] - coordinates[targets]).sum(axis=1).mean()
        scale = np.sqrt(max(mean_distance, 1e-6 * coordinates.var(axis=0).sum(), EPSILON))
        objective = self.make_objective(coordinates / scale, persons, anchors, targets)
        return minimize_objective(objective, coordinates.shape[1], self.max_steps, LOSS_TOLERANCE) / scale

    def make_objective(
        self, points: np.ndarray, persons: IndexArray, anchors: IndexArray, targets: IndexArray
    ) -> Objective:
        """Return the loss function over the row pairs (`anchors`, `targets`)."""
        points = points.astype(np.float32)
        rng = np.random.default_rng(self.seed)
        impostor_rows = np.sort(rng.permutation(len(points))[: self.max_impostors])
        impostor_persons = persons[impostor_rows]
        push_weight = self.push * len(points) / len(impostor_rows)
        differences, impostors = points[anchors] - points[targets], points[impostor_rows]

        def compute_loss_and_gradient(projection: np.ndarray) -> tuple[float, np.ndarray]:
            mapped_points = points @ projection.astype(np.float32)
            offsets = mapped_points[anchors] - mapped_points[targets]
            mapped_impostors = mapped_points[impostor_rows]
            distances = np.einsum("ij,ij->i", offsets, offsets)
            squared_norms = np.einsum("ij,ij->i", mapped_points, mapped_points)
            radii = 1 + (np.full_like(distances, distances.mean()) if self.rejection else distances)
            violations = np.zeros((len(points), len(impostor_rows)), np.float32)
            products = mapped_points @ mapped_impostors.T
            hinge_loss, violation_counts = _count_violations(
                products,
                squared_norms,
                squared_norms[impostor_rows],
                persons,
                impostor_persons,
                anchors,
                radii,
                violations,
            )
            if self.rejection:
                violation_counts = np.full_like(violation_counts, violation_counts.mean())
            weights = 1 - self.push + push_weight * violation_counts
            anchor_terms = violations.sum(axis=1)[:, None] * mapped_points - violations @ mapped_impostors
            impostor_terms = violations.sum(axis=0)[:, None] * mapped_impostors - violations.T @ mapped_points
            push_gradient = points.T @ anchor_terms + impostors.T @ impostor_terms
            gradient = 2 * (differences.T @ (weights[:, None] * offsets) - push_weight * push_gradient)
            return (1 - self.push) * distances.sum(dtype=np.float64) + push_weight * hinge_loss, gradient

        return compute_loss_and_gradient


def find_target_neighbors(
    points: np.ndarray, persons: IndexArray, n_targets: int
) -> tuple[IndexArray, IndexArray]:
    """Return the row indices of the pairs of each image and its `n_targets` nearest same-person images."""
    anchors, targets = [], []
    for person_rows, distances in iter_within_person_distances(points, persons):
        image_count = person_rows.shape[1]
        distances[:, np.arange(image_count), np.arange(image_count)] = np.inf
        target_count = min(n_targets, image_count - 1)
        neighbor_indices = np.argsort(distances, axis=2, kind="stable")[:, :, :target_count]
        anchors.append(np.repeat(person_rows, neighbor_indices.shape[2]))
        targets.append(np.take_along_axis(person_rows[:, None], neighbor_indices, axis=2).ravel())
    return np.concatenate(anchors), np.concatenate(targets)


@njit(cache=True, nogil=True, fastmath=True)
def _count_violations(
    products: np.ndarray,
    squared_norms: np.ndarray,
    impostor_squared_norms: np.ndarray,
    persons: np.ndarray,
    impostor_persons: np.ndarray,
    anchors: np.ndarray,
    radii: np.ndarray,
    violations: np.ndarray,
) -> tuple[float, np.ndarray]:
    """Return the total hinge loss, and the number of margin violations of each (anchor, target) pair.

    The number of violations of each (anchor, impostor) pair is added to `violations`.
    """
    hinge_loss, violation_counts = 0.0, np.empty(len(anchors), np.float32)
    for pair, anchor in enumerate(anchors):
        product_row, violation_row, person = products[anchor], violations[anchor], persons[anchor]
        threshold = radii[pair] - squared_norms[anchor]
        pair_loss = violation_count = np.float32(0)
        for impostor in range(len(product_row)):
            hinge = (
                threshold - impostor_squared_norms[impostor] + product_row[impostor] + product_row[impostor]
            )
            is_violation = np.float32((hinge > 0) & (impostor_persons[impostor] != person))
            pair_loss += is_violation * hinge
            violation_count += is_violation
            violation_row[impostor] += is_violation
        hinge_loss += float(pair_loss)
        violation_counts[pair] = violation_count
    return hinge_loss, violation_counts
