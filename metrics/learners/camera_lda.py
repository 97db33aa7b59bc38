"""Camera-specific discriminant analysis with a hubness correction."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import LinAlgError, blas, eigh

from reidfuse.data.utils.batching import sample_evenly
from reidfuse.data.utils.validation import check_fraction, check_integer, check_minimum
from reidfuse.metrics.base import Factors
from reidfuse.metrics.descriptors import CameraLabels, Descriptors, IndexArray
from reidfuse.metrics.learners._coupled_ridge import DualRidge, PrimalRidge, Projector, invert_cholesky_factor
from reidfuse.metrics.learners.base import ProjectionLearner
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.subspace.eigensolver import should_use_lanczos
from reidfuse.metrics.subspace.span import EPSILON, Span, learn_on_components

MIN_SPECIFICITY = 0.02  # Below this value, per-camera projections do not justify their memory.
NEIGHBOR_FRACTION = 0.04  # A fixed count would make distances, and thresholds, depend on the person count.
MAX_REFERENCE_PERSONS = 1500  # Bounds the cost of the hubness penalty.
DAMPING = 2.0  # Directions with a lower between-to-within scatter ratio are mostly noise and are attenuated.
MIN_RESIDUAL = 1e-6  # The unexplained fraction of a direction's scatter; a smaller one is rounding error.
MIN_CHOLESKY_SIZE = 1000  # Below this size, the eigendecomposition is cheap, and it drops unused directions.

type Solver = Callable[..., DualRidge | PrimalRidge]


@dataclass(kw_only=True, eq=False, repr=False)
class CameraLDA(ProjectionLearner):
    """Regularized linear discriminant analysis with per-camera projections and a hubness-corrected cosine.

    `transform` returns unit vectors and omits the hubness penalty, which `compute_penalties` returns.
    `pairwise` is the squared Euclidean distance between two vectors plus the penalties of both images.

    1. A ridge regression predicts the person indicators. Each camera has its own projection, coupled to the
       others as in [1]_. If a training image has no camera, or the cameras have few persons in common, there
       is a single projection.
    2. The predictions are mapped to the discriminant directions and normalized to unit L2 norm.
    3. A hub, an image that is similar to many persons, ranks high for many probes. An image's penalty is
       `hubness` times its mean cosine to the nearest 4 % of the training persons, as in [2]_.

    An image from an unknown camera uses a projection fitted without cameras. If there are per-camera
    projections, `transform` and `compute_penalties` require `cameras`.

    Parameters
    ----------
    ridge : float, default=0.08
        Added to the diagonal of the covariance matrix, in thousandths of its trace.
    specificity : float, default=0.35
        How much the projections may differ: 0 makes them equal, and 1 independent. Only persons seen by both
        cameras can align two projections, so it is multiplied by the squared mean fraction of such persons.
    hubness : float, default=1.25
        The weight of the hubness penalty.
    max_outputs : int, optional
        Keep at most this many directions. There is at most one for each training person.
    kernel : {"linear", "rbf", "chi2", "rbf-chi2"}, default="linear"
    kernel_width : float, default=1.0
    sphere : bool, default=False
        See `Span` for these three parameters.

    Attributes
    ----------
    cameras_ : list of str
        The cameras that have their own projection.
    people_ : ndarray of shape (n_persons, n_outputs)
        The unit vector of each training person, or of an even sample of 1,500.

    References
    ----------
    .. [1] Y.-C. Chen, X. Zhu, W.-S. Zheng and J.-H. Lai, "Person Re-Identification by Camera Correlation
       Aware Feature Augmentation", TPAMI 2018.
    .. [2] A. Conneau et al., "Word Translation Without Parallel Data", ICLR 2018.

    Examples
    --------
    >>> X = [[0.0, 0.0], [0.1, 5.0], [1.0, 0.0], [1.1, -5.0]]
    >>> CameraLDA().fit(X, persons=["a", "a", "b", "b"]).pairwise([[0, 1]], [[0, 0], [1, 0]]).argmin().item()
    0
    """

    ridge: float = 0.08
    specificity: float = 0.35
    hubness: float = 1.25
    max_outputs: int | None = None
    kernel: str = "linear"
    kernel_width: float = 1.0
    sphere: bool = False

    def make_span(self) -> Span:
        return Span(kernel=self.kernel, kernel_width=self.kernel_width, sphere=self.sphere)

    @property
    def discriminant_parameters(self) -> dict[str, Any]:
        return {"ridge": self.ridge, "specificity": self.specificity, "max_outputs": self.max_outputs}

    def compute_penalties(self, X: Any, cameras: ArrayLike | None = None) -> np.ndarray:
        """Return the hubness penalties, of shape (n_images,). The parameters are those of `transform`."""
        return self.encode(self._check_transform_input(X, cameras)).values[:, -1].copy()

    def _check_parameters(self) -> None:
        check_minimum(0.001, ridge=self.ridge)  # A smaller ridge is below the rounding error of float32.
        check_fraction(specificity=self.specificity)
        check_minimum(0, hubness=self.hubness)
        if self.max_outputs is not None:
            check_integer(1, max_outputs=self.max_outputs)

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        span = self.make_span()
        if span.uses_all_rows_as_anchors(X):
            self.span_ = span.fit_kernel(X, partial(self._fit_dual_weights, persons, X.cameras))
        else:
            self.span_ = span.fit(X, partial(self.directions, persons=persons, cameras=X.cameras), np.float32)

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        """Return the camera-independent projection and the per-camera ones, stacked horizontally."""
        scale = float(np.sqrt(np.vecdot(coordinates, coordinates).mean(dtype=np.float64))) + EPSILON
        points = (coordinates / scale).astype(np.float32, copy=False)
        # The dual form factorizes a matrix over the images; the primal, one over the coordinates per map.
        if len(points) ** 3 <= self._count_projections(persons, cameras) * points.shape[1] ** 3:
            maps = points.T @ self._fit_projections(partial(DualRidge, points @ points.T), persons, cameras)
        else:
            maps = self._fit_projections(partial(PrimalRidge, points), persons, cameras)
        maps /= scale
        return maps.astype(coordinates.dtype, copy=False)

    def select_adapted_cameras(self, persons: IndexArray, cameras: CameraLabels) -> tuple[list[str], float]:
        """Return the cameras that would get their own projection, and the effective specificity."""
        if cameras is None or "" in cameras:
            return [], 0.0
        camera_names, views = np.unique(cameras, return_inverse=True)
        specificity = self.specificity * _compute_view_overlap(persons, views) ** 2
        return camera_names.tolist() if specificity >= MIN_SPECIFICITY else [], specificity

    def _count_projections(self, persons: IndexArray, cameras: CameraLabels) -> int:
        return 1 + len(self.select_adapted_cameras(persons, cameras)[0])

    def _fit_dual_weights(
        self, persons: IndexArray, cameras: CameraLabels, kernel: np.ndarray, tolerance: float
    ) -> np.ndarray:
        """Return the result of `directions` in dual form, which avoids factorizing the kernel matrix."""
        variance = float(kernel.trace()) / len(kernel)
        if self.ridge / 1000 * variance <= tolerance:  # The ridge may be below the rounding error.
            learn = partial(self.directions, persons=persons, cameras=cameras)
            return learn_on_components(learn, len(kernel), kernel, tolerance)
        solve = partial(DualRidge, np.asarray(kernel / variance, np.float32))
        return np.asarray(self._fit_projections(solve, persons, cameras), kernel.dtype) / variance

    def _fit_projections(self, solve: Solver, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        """Return the projections for points of mean squared norm 1, and set `cameras_` and `people_`."""
        self.cameras_, specificity = self.select_adapted_cameras(persons, cameras)
        views = (
            np.searchsorted(self.cameras_, cameras) if cameras is not None and self.cameras_ else 0 * persons
        )
        regression = solve(persons, views, specificity, self.ridge * len(persons) / 1000)
        sampled_persons = sample_evenly(int(persons.max()) + 1, MAX_REFERENCE_PERSONS)
        if (factor := regression.fitted_factor) is None:
            project = _build_projector(regression.fitted_scatter, self.max_outputs)
            person_vectors = project(regression.fitted_scatter[sampled_persons])
        else:
            row_axes = compute_discriminant_axes(regression.fitted_scatter, self.max_outputs)
            axes = normalize_rows(row_axes.T @ factor).T * np.linalg.norm(row_axes, axis=0)
            project, person_vectors = (
                partial(_multiply_by_axes, axes),
                factor.T[sampled_persons] @ (factor @ axes),
            )
        self.people_ = np.ascontiguousarray(normalize_rows(person_vectors))
        return np.hstack(regression.compute_maps(project))

    def encode(self, X: Descriptors) -> Descriptors:
        """Return the unit vectors, with the penalty appended as the last column."""
        vectors = self._project_descriptors(X)
        neighbor_count = max(1, round(NEIGHBOR_FRACTION * len(self.people_)))
        similarities = np.partition(vectors @ self.people_.T, -neighbor_count, axis=1)[:, -neighbor_count:]
        penalties = self.hubness / neighbor_count * similarities.sum(axis=1, keepdims=True)
        return Descriptors(np.concatenate([vectors, penalties], axis=1), X.cameras)

    def _project_descriptors(self, X: Descriptors) -> np.ndarray:
        map_indices = X.get_camera_indices(self.cameras_)
        return normalize_rows(self.span_.transform_selected(X, map_indices, self.people_.shape[1]))

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        # With the last column set to 1, one product also adds the gallery's penalties.
        factors = -2 * probes.values
        factors[:, -1] = 1
        distances = factors @ gallery.values.T
        distances += 2 + probes.values[:, -1:]
        return np.asarray(np.maximum(distances, 0, out=distances))

    def factorize(self, X: Descriptors) -> Factors:
        return Factors(X.values[:, :-1], 1 + X.values[:, -1])

    def estimate_covariance_factor(self) -> np.ndarray:
        return np.asarray(self.people_ / len(self.people_) ** 0.5)


def _compute_view_overlap(persons: IndexArray, views: IndexArray) -> float:
    """Return the fraction of persons that appear in both of two views, averaged over all pairs of views."""
    view_count = int(views.max()) + 1
    views_per_person = np.bincount(np.unique(persons * view_count + views) // view_count)
    return float(np.mean(views_per_person * (views_per_person - 1))) / max(1, view_count * (view_count - 1))


def _build_projector(fitted_scatter: np.ndarray, max_outputs: int | None) -> Projector:
    """Return the function that multiplies by the discriminant axes, or by a rotation of them.

    If all axes are kept, their matrix A has A Aᵀ = (R + (DAMPING - 1) R²)⁻¹, with R = I - `fitted_scatter`.
    A Cholesky factor with that product gives the same cosines, and needs no eigendecomposition.
    """
    if MIN_CHOLESKY_SIZE <= len(fitted_scatter) <= (max_outputs or len(fitted_scatter)):
        residuals = np.negative(fitted_scatter).T
        residuals[np.diag_indices_from(residuals)] += 1
        precision = blas.ssyrk(DAMPING - 1, residuals, beta=1, c=residuals, lower=True)
        with suppress(LinAlgError):  # With a small ridge, rounding errors can make R indefinite.
            factor = invert_cholesky_factor(precision, MIN_RESIDUAL)
            return partial(blas.strmm, 1, factor, side=True, lower=True, trans_a=True, overwrite_b=True)
    return partial(_multiply_by_axes, compute_discriminant_axes(fitted_scatter, max_outputs))


def _multiply_by_axes(axes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return np.asarray(axes.T @ matrix.T).T  # Column-major, like the weights of a `Span`.


def compute_discriminant_axes(fitted_scatter: np.ndarray, max_outputs: int | None) -> np.ndarray:
    """Return the matrix that maps the regression's predictions to discriminant coordinates.

    An eigenvalue of `fitted_scatter` is r / (1 + r), with r the ratio of between- to within-person scatter.
    Scaling by (1 + r) / √r would whiten the within-person scatter.
    """
    dimension, max_axis_count = len(fitted_scatter), max_outputs or len(fitted_scatter)
    subset_options = {"subset_by_index": (dimension - max_axis_count, dimension - 1)}
    solver_options = subset_options if should_use_lanczos(max_axis_count, dimension) else {"driver": "evd"}
    eigenvalues, axes = eigh(fitted_scatter, check_finite=False, **solver_options)
    output_count = max(1, min(int(np.count_nonzero(eigenvalues > 1e-4)), max_axis_count))
    eigenvalues = np.clip(eigenvalues[-output_count:], 0, 1 - MIN_RESIDUAL)
    ratios = eigenvalues / (1 - eigenvalues)
    return np.asarray(axes[:, -output_count:] * ((1 + ratios) / np.sqrt(ratios + DAMPING)))
