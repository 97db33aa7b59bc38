"""Cross-view quadratic discriminant analysis."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from reidfuse.data.utils.validation import check_integer, check_minimum
from reidfuse.metrics.descriptors import CameraLabels, Descriptors, IndexArray
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.scatter import pair_covariances
from reidfuse.metrics.subspace.span import Span


@dataclass(kw_only=True, eq=False, repr=False)
class XQDA(ProjectionLearner):
    """Cross-view quadratic discriminant analysis [1]_.

    It keeps the directions in which the between-person variance exceeds the within-person variance, and
    weights each by the log-likelihood ratio of those two Gaussians.

    Parameters
    ----------
    ridge : float, default=0.001
        Added to the diagonal of the same-person covariance. The default assumes an L2 norm of about 1.
    max_outputs : int, optional
        The maximum number of directions.
    kernel : {"linear", "rbf", "chi2", "rbf-chi2"}, default="linear"
    kernel_width : float, default=1.0
    sphere : bool, default=False
        See `Span` for these three parameters.
    cosine : bool, default=False
        Scale the projected descriptors to unit L2 norm, so that the distance is 2 - 2 cosine.

    References
    ----------
    .. [1] S. Liao, Y. Hu, X. Zhu and S. Z. Li, "Person Re-identification by Local Maximal Occurrence
       Representation and Metric Learning", CVPR 2015.

    Examples
    --------
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.0], [1.1, -5.0]]  # Only feature 0 separates the persons.
    >>> XQDA().fit(X, persons=["a", "a", "b", "b"]).pairwise([[0, 9]], [[0, -9], [1, 9]]).argmin().item()
    0
    """

    ridge: float = 1e-3
    max_outputs: int | None = None
    kernel: str = "linear"
    kernel_width: float = 1.0
    sphere: bool = False
    cosine: bool = False

    def make_span(self) -> Span:
        return Span(kernel=self.kernel, kernel_width=self.kernel_width, sphere=self.sphere)

    def _check_parameters(self) -> None:
        check_minimum(0, ridge=self.ridge)
        if self.max_outputs is not None:
            check_integer(1, max_outputs=self.max_outputs)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        variance = np.einsum("ij,ij->", coordinates, coordinates) / len(coordinates)
        # Single precision is faster, and sufficient when the ridge bounds the condition number.
        points = coordinates.astype(np.float32) if self.ridge > 1e-5 * variance else coordinates
        within_covariance, between_covariance = pair_covariances(points, persons, cameras)
        within_covariance[np.diag_indices_from(within_covariance)] += max(self.ridge, 1e-10 * variance, 1e-30)
        eigenvalues, eigenvectors = eigh(
            between_covariance.T, within_covariance.T, overwrite_a=True, overwrite_b=True, check_finite=False
        )
        rank = max(1, min(int(np.count_nonzero(eigenvalues > 1)), self.max_outputs or len(eigenvalues)))
        eigenvalues = np.maximum(eigenvalues[::-1][:rank], 1 + 1e-6)
        return np.asarray(eigenvectors[:, ::-1][:, :rank] * np.sqrt(1 - 1 / eigenvalues), dtype=np.float64)

    def encode(self, X: Descriptors) -> Descriptors:
        encodings = super().encode(X)
        return Descriptors(normalize_rows(encodings.values), X.cameras) if self.cosine else encodings
