"""The cosine distance after centering and whitening, which needs no person labels."""

from typing import ClassVar

import numpy as np
from sklearn.utils import Tags

from reidfuse.data.utils.batching import sample_evenly
from reidfuse.data.utils.validation import check_positive
from reidfuse.metrics.base import Factors, Metric
from reidfuse.metrics.descriptors import Descriptors, IndexArray
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.subspace.eigensolver import compute_leading_eigenpairs

MAX_SAMPLE_ROWS, MAX_AXES = 1500, 512
# A camera's mean is shrunk toward the overall mean by this many pseudo-observations of the overall mean.
CAMERA_PRIOR_COUNT = 2


class WhitenedCosine(Metric):
    """One minus the cosine, after subtracting the camera's mean and shrinking the principal axes.

    A component of variance v is divided by sqrt(1 + v / λ). Directions outside the span of the training
    descriptors are unchanged, so a small training set gives nearly the unwhitened cosine distance.

    Parameters
    ----------
    ridge : float, default=1.6
        λ, in thousandths of the total variance. With n images it is at least the total variance / n.

    Attributes
    ----------
    cameras_ : list of str
        The cameras that have their own mean. Other images are centered on the overall mean.
    means_ : ndarray of shape (1 + n_cameras, n_features)
    axes_ : ndarray of shape (n_axes, n_features)
    shrinkages_ : ndarray of shape (n_axes,)
        The fraction of each component that is removed.

    Examples
    --------
    >>> metric = WhitenedCosine().fit([[1.0, 0.0], [-1.0, 0.0]])
    >>> metric.pairwise([[0.0, 2.0]], [[0.0, 1.0], [0.0, -3.0]]).tolist()
    [[0.0, 2.0]]
    """

    supervised: ClassVar[bool] = False

    def __init__(self, *, ridge: float = 1.6) -> None:
        self.ridge = ridge

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags

    @property
    def overfits_training_rows(self) -> bool:
        return True

    def _check_parameters(self) -> None:
        check_positive(ridge=self.ridge)

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        self.cameras_ = [] if X.cameras is None else sorted(set(X.cameras.tolist()) - {""})
        overall_mean = X.values.mean(axis=0)
        camera_means = [
            (X.values[camera_mask].sum(axis=0) + CAMERA_PRIOR_COUNT * overall_mean)
            / (camera_mask.sum() + CAMERA_PRIOR_COUNT)
            for camera_mask in (X.cameras == camera for camera in self.cameras_)
        ]
        self.means_ = np.array([overall_mean, *camera_means], np.float32)
        sampled_rows = self._center_descriptors(X[sample_evenly(len(X), MAX_SAMPLE_ROWS)])
        uses_gram_matrix = len(sampled_rows) < X.width
        scatter = sampled_rows @ sampled_rows.T if uses_gram_matrix else sampled_rows.T @ sampled_rows
        eigenvalues, eigenvectors = compute_leading_eigenpairs(scatter, MAX_AXES)
        axes = eigenvectors.T.astype(np.float32)
        self.axes_ = normalize_rows(axes @ sampled_rows) if uses_gram_matrix else axes
        ridge = float(scatter.trace()) * max(self.ridge / 1000, 1 / len(X)) + 1e-30
        self.shrinkages_ = (1 - (1 + eigenvalues / ridge) ** -0.5).astype(np.float32)

    def encode(self, X: Descriptors) -> Descriptors:
        centered_rows = self._center_descriptors(X)
        centered_rows -= (centered_rows @ self.axes_.T * self.shrinkages_) @ self.axes_
        return Descriptors(normalize_rows(centered_rows), X.cameras)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return np.asarray(1 - probes.values @ gallery.values.T)

    def factorize(self, X: Descriptors) -> Factors:
        return Factors.from_unit_vectors(X.values)

    def estimate_covariance_factor(self) -> np.ndarray:
        variances = 1 - (1 - self.shrinkages_) ** 2  # After the shrinkage, in units of λ.
        return np.asarray(self.axes_ * np.sqrt(variances / max(2 * variances.sum(), 1e-30))[:, None])

    def _center_descriptors(self, X: Descriptors) -> np.ndarray:
        return np.subtract(X.values, self.means_[X.get_camera_indices(self.cameras_)], dtype=np.float32)
