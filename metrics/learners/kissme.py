"""KISSME: a metric from the likelihood ratio of two Gaussians."""

from dataclasses import dataclass

import numpy as np

from reidfuse.data.utils.validation import check_minimum
from reidfuse.metrics.descriptors import CameraLabels, IndexArray
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.scatter import pair_covariances
from reidfuse.metrics.subspace.span import Span


@dataclass(kw_only=True, eq=False, repr=False)
class KISSME(ProjectionLearner):
    """The "keep it simple and straightforward" metric [1]_, on principal components.

    Parameters
    ----------
    n_components : int, default=34
        The number of principal components. It is limited to half the number of independent same-person
        differences, because their covariance is inverted.
    ridge : float, default=1e-6
        Added to the diagonal of both covariances, as a fraction of their mean variance.
    sphere : bool, default=False
        See `Span`.

    References
    ----------
    .. [1] M. Köstinger, M. Hirzer, P. Wohlhart, P. M. Roth and H. Bischof, "Large Scale Metric Learning
       from Equivalence Constraints", CVPR 2012.
    """

    n_components: int = 34
    ridge: float = 1e-6
    sphere: bool = False

    def make_span(self) -> Span:
        return Span(sphere=self.sphere, n_components=self.n_components)

    def _check_parameters(self) -> None:
        check_minimum(0, ridge=self.ridge)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        difference_count = len(persons) - (int(persons.max()) + 1)
        rank = min(coordinates.shape[1], max(1, difference_count // 2))
        within_covariance, between_covariance = pair_covariances(coordinates[:, :rank], persons, cameras)
        ridge = (self.ridge * np.trace(between_covariance) / rank + 1e-30) * np.eye(rank)
        return np.eye(coordinates.shape[1], rank) @ compute_kiss_projection(
            within_covariance + ridge, between_covariance + ridge
        )


def compute_kiss_projection(within_covariance: np.ndarray, between_covariance: np.ndarray) -> np.ndarray:
    """Return P such that P Pᵀ is the difference of the inverse covariances, without negative eigenvalues."""
    eigenvalues, eigenvectors = np.linalg.eigh(
        np.linalg.inv(within_covariance) - np.linalg.inv(between_covariance)
    )
    output_count = max(1, int(np.count_nonzero(eigenvalues > 0)))
    return np.asarray(eigenvectors[:, -output_count:] * np.sqrt(np.maximum(eigenvalues[-output_count:], 0)))
