"""Ridge regression onto person indicators, with one map for each view.

The targets Y are the indicators, each scaled to unit L2 norm. A view's map is a shared term plus a specific
one, with prior variances 1 - specificity and specificity. Both solvers work in float32, and give:

- `fitted_scatter`, Yᵀ times the predictions, from which the discriminant axes follow;
- `compute_maps`, the map of a regression without views and then each view's, multiplied by those axes.
  With a single view, only the former.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, blas, cho_factor, cho_solve, lapack
from scipy.sparse import csr_array

from reidfuse.metrics.descriptors import IndexArray
from reidfuse.metrics.scatter import sum_by_class

type Projector = Callable[[np.ndarray], np.ndarray]
"""Multiplies a matrix with one column for each target by the axes. It may overwrite that matrix."""


class DualRidge:
    """The regression on a kernel matrix. A map has one row for each image."""

    fitted_factor: np.ndarray | None = None

    def __init__(
        self, kernel: np.ndarray, persons: IndexArray, views: IndexArray, specificity: float, ridge: float
    ) -> None:
        self._kernel, self._persons, self._ridge = kernel, persons, ridge
        self._weights = np.bincount(persons).astype(np.float32) ** -0.5
        self._coupling = np.where(
            np.arange(views.max() + 1)[:, None] == views, 1, np.float32(1 - specificity)
        )
        self._duals = self._solve_system(kernel * self._coupling[views], np.diag(self._weights)[persons])
        residuals = ridge * self._weights[:, None] * sum_by_class(self._duals, persons)
        self.fitted_scatter = np.eye(len(residuals), dtype=np.float32) - residuals

    def compute_maps(self, project: Projector) -> list[np.ndarray]:
        duals = project(self._duals)
        if len(self._coupling) == 1:
            return [duals]
        targets = project(np.diag(self._weights))[self._persons]
        return [self._solve_system(self._kernel.copy(), targets), *(self._coupling[:, :, None] * duals)]

    def _solve_system(self, matrix: np.ndarray, right_side: np.ndarray) -> np.ndarray:
        matrix[np.diag_indices_from(matrix)] += self._ridge
        factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
        return np.asarray(cho_solve(factor, right_side, check_finite=False))


class PrimalRidge:
    """The regression on coordinates, without an (n_images, n_images) matrix. A map has a row for each.

    The normal equations are a block arrowhead system: each leaf block is coupled only to the root block, by a
    multiple of the identity, so a block Cholesky factorization eliminates the leaves sequentially. The root
    is the shared term. With at most two views it is the last view itself, which saves a block.

    Attributes
    ----------
    fitted_factor : ndarray of shape (n_rows, n_persons) or None
        Z, such that Zᵀ Z is Yᵀ times the predictions, if it has fewer rows than columns. Then
        `fitted_scatter` is the smaller Z Zᵀ, which has the same nonzero eigenvalues.
    """

    def __init__(
        self, points: np.ndarray, persons: IndexArray, views: IndexArray, specificity: float, ridge: float
    ) -> None:
        view_count, target_sums = int(views.max()) + 1, _sum_targets_by_view(points, persons, views)
        # All matrices are column-major, as BLAS requires, and symmetric ones have only a lower triangle.
        right_sides = [matrix.T for matrix in target_sums]
        blocks = [blas.ssyrk(1, points[views == view].T, lower=True) for view in range(view_count)]
        self._view_count, self._ridge = view_count, ridge
        if view_count > 1:
            self._total_scatter, self._total_sums = sum(blocks[1:], blocks[0]), target_sums.sum(axis=0).T
        if view_count > 2:
            blocks.append(np.zeros_like(blocks[0]))
            right_sides.append(np.zeros_like(right_sides[0]))
        leaf_ridge, root_ridge, self._coupling = _compute_prior_precisions(view_count, specificity, ridge)

        self._factors = []
        for block, right_side in zip(blocks[:-1], right_sides[:-1], strict=True):
            self._factors.append(factor := invert_cholesky_factor(block, leaf_ridge))
            blocks[-1] -= self._coupling**2 * lapack.slauum(factor, lower=True)[0]
            _multiply_in_place(factor, right_side)
            right_sides[-1] += blas.strmm(self._coupling, factor, right_side, lower=True, trans_a=True)
        self._factors.append(invert_cholesky_factor(blocks[-1], root_ridge))
        _multiply_in_place(self._factors[-1], right_sides[-1])
        self._whitened_sums = right_sides

        self.fitted_factor: np.ndarray | None = None
        if target_sums.shape[1] > len(right_sides) * points.shape[1]:
            self.fitted_factor = np.concatenate(right_sides)
            self.fitted_scatter = self.fitted_factor @ self.fitted_factor.T
        else:
            lower_triangle = np.zeros((target_sums.shape[1],) * 2, np.float32, order="F")
            for matrix in right_sides:
                lower_triangle = blas.ssyrk(
                    1, matrix, beta=1, c=lower_triangle, trans=True, lower=True, overwrite_c=True
                )
            self.fitted_scatter = lower_triangle + lower_triangle.T
            np.fill_diagonal(self.fitted_scatter, lower_triangle.diagonal())

    def compute_maps(self, project: Projector) -> list[np.ndarray]:
        *leaves, root = maps = [np.asfortranarray(project(matrix)) for matrix in self._whitened_sums]
        _multiply_in_place(self._factors[-1], root, transpose=True)
        for factor, leaf in zip(self._factors[:-1], leaves, strict=True):
            leaf += blas.strmm(self._coupling, factor, root, lower=True)
            _multiply_in_place(factor, leaf, transpose=True)
        if self._view_count == 1:
            return maps
        factor = invert_cholesky_factor(self._total_scatter, self._ridge)
        view_free_map = np.asfortranarray(project(self._total_sums))
        _multiply_in_place(factor, view_free_map)
        _multiply_in_place(factor, view_free_map, transpose=True)
        return [view_free_map, *maps[: self._view_count]]


def invert_cholesky_factor(matrix: np.ndarray, ridge: float) -> np.ndarray:
    """Return the lower triangular L⁻¹, where L Lᵀ is `matrix` + `ridge` I. It overwrites `matrix`.

    OpenBLAS multiplies by L⁻¹ more than twice as fast as it solves with L.
    """
    matrix[np.diag_indices_from(matrix)] += ridge
    factor, info = lapack.spotrf(matrix, lower=True, overwrite_a=True)
    if info:
        raise LinAlgError(f"The leading minor of order {info} is not positive definite.")
    return np.asarray(lapack.strtri(factor, lower=True, overwrite_c=True)[0])


def _multiply_in_place(lower_triangle: np.ndarray, matrix: np.ndarray, transpose: bool = False) -> None:
    assert matrix.flags.f_contiguous and matrix.dtype == np.float32  # Otherwise SciPy overwrites a copy.
    blas.strmm(1, lower_triangle, matrix, lower=True, trans_a=transpose, overwrite_b=True)


def _sum_targets_by_view(points: np.ndarray, persons: IndexArray, views: IndexArray) -> np.ndarray:
    """Return Yᵀ X of each view, in shape (n_views, n_persons, n_coordinates)."""
    weights = np.bincount(persons).astype(np.float32) ** -0.5
    indices = views * len(weights) + persons, np.arange(len(points))
    targets = csr_array((weights[persons], indices), shape=((views.max() + 1) * len(weights), len(points)))
    return np.ascontiguousarray(targets @ points).reshape(-1, len(weights), points.shape[1])


def _compute_prior_precisions(
    view_count: int, specificity: float, ridge: float
) -> tuple[float, float, float]:
    """Return the ridge of a leaf, the ridge of the root, and the negated entry that couples the two."""
    if view_count == 1 or specificity == 1:
        return ridge, ridge, 0.0
    if view_count == 2:
        correlation = 1 - specificity
        precision = ridge / (1 - correlation**2)
        return precision, precision, correlation * precision
    precision = ridge / specificity
    return precision, view_count * precision + ridge / (1 - specificity), precision
