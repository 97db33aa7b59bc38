"""Cross-view discriminant component analysis."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh

from reidfuse.data.utils.validation import check_integer, check_minimum, check_positive
from reidfuse.metrics.descriptors import Descriptors, IndexArray
from reidfuse.metrics.evaluation.masks import has_cross_camera_pairs
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.scatter import pair_covariances, sum_by_class
from reidfuse.metrics.subspace.span import EPSILON, Span

MAX_STACKED_DIMENSION = 2048


@dataclass(kw_only=True, eq=False, repr=False)
class CVDCA(ProjectionLearner):
    """Cross-view discriminant component analysis [1]_: a projection for each camera.

    An image from an unknown camera uses the mean of the cameras' projections. If no person appears in two
    cameras, there is a single projection; otherwise `transform` requires `cameras`.

    Parameters
    ----------
    n_components : int, default=200
        The number of principal components, limited to 2,048 divided by the number of cameras.
    n_outputs : int, default=60
        The output dimension.
    separation : float, default=0.3
        The weight of the distances between persons, relative to those within a person.
    consistency : float, default=0.3
        The penalty on differences between the cameras' projections, for components of mean variance 1.
    ridge : float, default=10.0
        Added to the diagonal of each camera's covariance, in the same units.
    kernel : {"linear", "rbf", "chi2", "rbf-chi2"}, default="linear"
    kernel_width : float, default=1.0
        See `Span` for these two parameters.

    References
    ----------
    .. [1] Y.-C. Chen, W.-S. Zheng, J.-H. Lai and P. C. Yuen, "An Asymmetric Distance Model for Cross-View
       Feature Mapping in Person Reidentification", IEEE TCSVT 2016.
    """

    n_components: int = 200
    n_outputs: int = 60
    separation: float = 0.3
    consistency: float = 0.3
    ridge: float = 10.0
    kernel: str = "linear"
    kernel_width: float = 1.0

    def make_span(self) -> Span:
        return Span(kernel=self.kernel, kernel_width=self.kernel_width, n_components=self.n_components)

    def _check_parameters(self) -> None:
        check_integer(1, n_outputs=self.n_outputs)
        check_minimum(0, separation=self.separation, consistency=self.consistency)
        check_positive(ridge=self.ridge)

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        cameras = X.cameras
        if cameras is None or not has_cross_camera_pairs(persons, cameras):
            cameras = np.full(len(X), "")
        camera_names, views = np.unique(cameras, return_inverse=True)

        def compute_scaling(coordinates: np.ndarray) -> np.ndarray:
            component_count = min(coordinates.shape[1], max(1, MAX_STACKED_DIMENSION // len(camera_names)))
            standard_deviation = np.sqrt(coordinates[:, :component_count].var(axis=0).mean() + EPSILON)
            return np.asarray(np.eye(coordinates.shape[1], component_count) / standard_deviation)

        self.span_ = self.make_span().fit(X, compute_scaling)
        points = self.span_.transform(X).astype(np.float64)
        camera_means = sum_by_class(points, views) / np.bincount(views)[:, None]
        projections = self._solve_projections(points - camera_means[views], persons, views)
        is_known_camera = camera_names != ""
        self.cameras_ = camera_names[is_known_camera]
        # The last entry is used for unknown cameras.
        self.projections_ = np.concatenate(
            [projections[is_known_camera], projections.mean(axis=0, keepdims=True)]
        )
        self.means_ = np.concatenate([camera_means[is_known_camera], np.zeros_like(camera_means[:1])])

    def encode(self, X: Descriptors) -> Descriptors:
        points, views = self.span_.transform(X), np.full(len(X), -1)
        if X.cameras is not None:
            for view, camera in enumerate(self.cameras_):
                views[X.cameras == camera] = view
        encodings = np.empty((len(X), self.projections_.shape[2]), np.float32)
        for view in np.unique(views):
            encodings[views == view] = (points[views == view] - self.means_[view]) @ self.projections_[view]
        return Descriptors(encodings, X.cameras)

    def _solve_projections(self, points: np.ndarray, persons: IndexArray, views: IndexArray) -> np.ndarray:
        """Solve for all cameras jointly, on points zero-padded in the other cameras' column blocks."""
        (row_count, dimension), view_count = points.shape, views.max() + 1
        padded_points = np.zeros((row_count, view_count, dimension))
        padded_points[np.arange(row_count), views] = points
        padded_points = padded_points.reshape(row_count, -1)
        within_covariance, between_covariance = pair_covariances(padded_points, persons, views.astype(str))
        # A camera is in about 2 / view_count of the pairs. For two cameras, this is [[I, -I], [-I, I]].
        consistency_penalty = np.kron(
            4 / view_count * (np.eye(view_count) - 1 / view_count), np.eye(dimension)
        )
        cost_matrix = (
            within_covariance - self.separation * between_covariance + self.consistency * consistency_penalty
        )
        covariances = padded_points.T @ padded_points / np.repeat(np.bincount(views), dimension)
        covariances[np.diag_indices_from(covariances)] += self.ridge
        # Beyond `dimension` directions, the cameras' projections would differ only in sign.
        _, eigenvectors = eigh(
            cost_matrix, covariances, subset_by_index=(0, min(self.n_outputs, dimension) - 1)
        )
        return np.asarray(eigenvectors.reshape(view_count, dimension, -1))
