"""Local Fisher discriminant analysis in a kernel's feature space."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cholesky

from reidfuse.data.utils.batching import split_evenly
from reidfuse.data.utils.validation import check_fraction, check_integer
from reidfuse.metrics.descriptors import CameraLabels, IndexArray
from reidfuse.metrics.learners import lfda
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.subspace.span import EPSILON, Span

ROWS_PER_BLOCK = 1024


@dataclass(kw_only=True, eq=False, repr=False)
class KLFDA(ProjectionLearner):
    """Kernel local Fisher discriminant analysis [1]_.

    It is `LFDA` on the rows of the kernel matrix, with affinities from distances in the feature space.

    Parameters
    ----------
    kernel : {"rbf-chi2", "chi2", "rbf", "linear"}, default="rbf-chi2"
        The χ² kernels require non-negative descriptors.
    kernel_width : float, default=2.0
        See `Span`.
    n_outputs : int, default=40
        The output dimension.
    shrinkage : float, default=0.01
        The within-person scatter S of n images becomes (1 - shrinkage) S + shrinkage trace(S) / n I.
    neighbor : int, default=6
        An image's local scale is its distance to the neighbor of this rank among all training images.

    References
    ----------
    .. [1] F. Xiong, M. Gou, O. Camps and M. Sznaier, "Person Re-identification Using Kernel-Based Metric
       Learning Methods", ECCV 2014.
    """

    kernel: str = "rbf-chi2"
    kernel_width: float = 2.0
    n_outputs: int = 40
    shrinkage: float = 0.01
    neighbor: int = 6

    def make_span(self) -> Span:
        return Span(kernel=self.kernel, kernel_width=self.kernel_width)

    def _check_parameters(self) -> None:
        check_integer(1, n_outputs=self.n_outputs, neighbor=self.neighbor)
        check_fraction(shrinkage=self.shrinkage)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        scales = _compute_local_scales(coordinates.astype(np.float32), self.neighbor).astype(np.float64)
        affinities = [
            (person_rows, lfda.compute_affinities(distances, scales[person_rows]))
            for person_rows, distances in lfda.iter_within_person_distances(coordinates, persons)
        ]
        # The rows of K = C Cᵀ are those of C R rotated, where R Rᵀ = Cᵀ C, and C R has the shape of C.
        scatter = coordinates.T @ coordinates
        scatter[np.diag_indices_from(scatter)] += 1e-12 * np.trace(scatter) + EPSILON
        cholesky_factor = cholesky(scatter, lower=True, overwrite_a=True, check_finite=False)
        return cholesky_factor @ lfda.solve_local_fisher(
            coordinates @ cholesky_factor, affinities, self.shrinkage, self.n_outputs
        )


def _compute_local_scales(points: np.ndarray, neighbor_rank: int) -> np.ndarray:
    squared_norms = np.einsum("ij,ij->i", points, points)
    scales = []
    for rows in split_evenly(len(points), ROWS_PER_BLOCK):
        distances = squared_norms[rows, None] + squared_norms - 2 * (points[rows] @ points.T)
        scales.append(lfda.get_neighbor_distances(distances, neighbor_rank))
    return np.concatenate(scales)
