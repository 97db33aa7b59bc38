"""Coordinates in the subspace spanned by the training descriptors, computed from their kernel matrix."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import DTypeLike
from scipy.linalg import lapack, solve_triangular
from sklearn.base import BaseEstimator

from reidfuse.data.utils.batching import sample_evenly
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_choice, check_integer, check_positive
from reidfuse.metrics.descriptors import Descriptors, IndexArray, PairwiseFunction
from reidfuse.metrics.pairwise import (
    compute_chi2_distances,
    compute_chi2_similarities,
    compute_inner_products,
)
from reidfuse.metrics.subspace import eigensolver
from reidfuse.metrics.subspace.quantized_matrix import QuantizedMatrix

KERNELS: dict[str, PairwiseFunction] = {
    "linear": compute_inner_products,
    "rbf": compute_inner_products,
    "chi2": compute_chi2_similarities,
    "rbf-chi2": compute_chi2_distances,
}
MAX_ANCHORS = 2000
MAX_DIRECT_WIDTH = 4096
MAX_NORM_RATIO = 50
EPSILON = 1e-30


@dataclass(kw_only=True, eq=False, repr=False)
class Span(BaseEstimator):
    """A learned projection, represented in the span of the training descriptors.

    With n training descriptors of d features, a rotation-invariant learner can use n coordinates instead of
    d. They are the Cholesky factor of the kernel matrix: exact for the linear kernel, and the kernelized
    learner for any other. With the linear kernel and d <= min(n, 4096), the features are used directly.
    Above 2,000 images, an evenly spaced sample provides the anchor points (Nyström approximation).

    Parameters
    ----------
    kernel : {"linear", "rbf", "chi2", "rbf-chi2"}, default="linear"
    kernel_width : float, default=1.0
        The RBF kernels are exp(-D / (kernel_width × mean training D)), D being the squared
        Euclidean or the χ² distance.
    sphere : bool, default=False
        Subtract the training mean, and scale every descriptor to the root mean square L2 norm of the
        training descriptors. Not supported with the χ² kernels.
    n_components : int, optional
        Pass only this many principal components to the learner. They are exact up to rounding error.
    """

    kernel: str = "linear"
    kernel_width: float = 1.0
    sphere: bool = False
    n_components: int | None = None
    anchors_: Descriptors | None = field(init=False)
    weights_: np.ndarray | QuantizedMatrix = field(init=False)  # Quantized only in a loaded, compact span.
    offset_: np.ndarray = field(init=False)

    @property
    def comparison(self) -> PairwiseFunction:
        """The pairwise function from which the kernel is computed. Accessing it validates the parameters."""
        check_choice(KERNELS, kernel=self.kernel)
        if self.sphere and KERNELS[self.kernel] is not compute_inner_products:
            raise InputError(f"Set `sphere` to false: the {self.kernel} kernel requires non-negative values.")
        check_positive(kernel_width=self.kernel_width)
        if self.n_components is not None:
            check_integer(1, n_components=self.n_components)
        return KERNELS[self.kernel]

    def uses_all_rows_as_anchors(self, X: Descriptors) -> bool:
        """Return whether every row of `X` would be an anchor, which `fit_kernel` requires."""
        return len(X) <= MAX_ANCHORS and not self._uses_features_directly(X)

    def fit(
        self, X: Descriptors, learn: Callable[[np.ndarray], np.ndarray], dtype: type = np.float64
    ) -> Self:
        """Call `learn` on the centered coordinates of `X` in `dtype`, and store the directions it returns."""
        _ = self.comparison
        if (component_count := self.n_components) is not None and self.uses_all_rows_as_anchors(X):
            return self.fit_kernel(X, partial(learn_on_components, learn, component_count))
        compute_coordinates = self._fit_direct if self._uses_features_directly(X) else self._factor_kernel
        coordinates, convert_to_weights = compute_coordinates(X, dtype)
        mean = coordinates.mean(axis=0, dtype=np.float64).astype(coordinates.dtype)
        coordinates -= mean
        if component_count is None:
            directions = learn(coordinates)
        else:
            axes = eigensolver.compute_principal_axes(coordinates, component_count)
            directions = axes @ learn(np.asarray(coordinates @ axes.astype(coordinates.dtype), dtype))
        return self._store_projection(X, convert_to_weights(directions), mean @ directions)

    def fit_kernel(self, X: Descriptors, learn: Callable[[np.ndarray, float], np.ndarray]) -> Self:
        """Fit without coordinates, for a learner that needs only their inner products.

        `learn` receives the centered kernel matrix, in the precision of `X`, and the rounding error of an
        entry. It returns each output as a column of weights on the images.
        """
        kernel, tolerance = self._fit_anchors(X)
        row_means = kernel.mean(axis=1)
        kernel -= row_means
        kernel -= (row_means - row_means.mean())[:, None]
        weights = learn(kernel, tolerance)
        weights -= weights.mean(axis=0)
        return self._store_projection(X, weights, row_means @ weights)

    def transform(self, X: Descriptors) -> np.ndarray:
        """Return the learned outputs for each descriptor, as float32."""
        outputs = [features @ self.weights_ - self.offset_ for features in self._iter_features(X)]
        return np.concatenate(outputs, dtype=np.float32)

    def transform_selected(self, X: Descriptors, map_indices: IndexArray, map_width: int) -> np.ndarray:
        """Return the `map_width` outputs of each descriptor's own map, without reading the other maps.

        Map k is the outputs from ``k * map_width`` to ``(k + 1) * map_width``.
        """
        outputs, start = np.empty((len(X), map_width), np.float32), 0
        for features in self._iter_features(X):
            block = slice(start, start := start + len(features))
            distinct_indices = set(map_indices[block].tolist())
            for index in distinct_indices:
                rows = map_indices[block] == index if len(distinct_indices) > 1 else slice(None)
                columns = slice(index * map_width, (index + 1) * map_width)
                outputs[block][rows] = features[rows] @ self.weights_[:, columns] - self.offset_[columns]
        return outputs

    def compact(self) -> None:
        """Merge the anchors into one projection if the kernel is linear; otherwise load them into memory."""
        if self.anchors_ is None:
            return
        anchors = Descriptors(self.anchors_.values)
        if self.kernel != "linear":
            self.anchors_ = anchors
            return
        self.mean_ = anchors.values.mean(axis=0)
        weights = np.asarray(self.weights_)
        if self.sphere:
            weights = weights * self._compute_scale_factors(self.anchor_norms_)[:, None]
        # Centering the weights is equivalent to centering the anchors, and avoids copying them.
        self.weights_ = ((weights - weights.mean(axis=0)).astype(anchors.values.dtype).T @ anchors.values).T
        self.offset_ = self.offset_.astype(self.weights_.dtype)
        self.anchors_ = None

    def _iter_features(self, X: Descriptors) -> Iterator[np.ndarray]:
        """Yield the matrix that `weights_` multiplies, in blocks of rows."""
        if self.anchors_ is None:
            return map(self._center_rows, X.iter_blocks())
        return map(partial(self._compute_kernel_rows, dtype=np.asarray(self.weights_).dtype), X.iter_blocks())

    def _uses_features_directly(self, X: Descriptors) -> bool:
        return self.kernel == "linear" and X.width <= min(len(X), MAX_DIRECT_WIDTH)

    def _store_projection(self, X: Descriptors, weights: np.ndarray, offset: np.ndarray) -> Self:
        # In column-major order, each map of `transform_selected` is contiguous. `compact` keeps that order.
        self.weights_, self.offset_ = np.asfortranarray(weights), offset.astype(weights.dtype)
        if self.kernel == "linear" and not X.is_tabulated and 4 * weights.shape[1] < len(X):
            self.compact()  # Projecting to a few outputs is cheaper than comparing with every anchor.
        return self

    def _fit_direct(
        self, X: Descriptors, dtype: type
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        self.anchors_ = None
        self.mean_ = X.values.mean(axis=0, dtype=np.float64).astype(X.values.dtype)
        self.squared_radius_ = _compute_squared_radius(X)
        # The leading eigenvalues are far above the rounding error, so the dtype of X is sufficient.
        is_truncated = eigensolver.should_use_lanczos(self.n_components or X.width, X.width)
        coordinates = np.asarray(self._center_rows(X), X.values.dtype if is_truncated else dtype)
        return coordinates, lambda directions: directions.astype(X.values.dtype, copy=False)

    def _center_rows(self, X: Descriptors) -> np.ndarray:
        centered_rows = X.values - self.mean_
        if self.sphere:
            squared_norms = np.einsum("ij,ij->i", centered_rows, centered_rows)
            centered_rows *= self._compute_scale_factors(squared_norms)[:, None]
        return np.asarray(centered_rows)

    def _compute_scale_factors(self, squared_norms: np.ndarray) -> np.ndarray:
        min_squared_norm = 1e-6 * self.squared_radius_ + EPSILON  # Smaller squared norms are rounding error.
        return np.asarray(np.sqrt(self.squared_radius_ / np.maximum(squared_norms, min_squared_norm)))

    def _fit_anchors(self, X: Descriptors, dtype: type | None = None) -> tuple[np.ndarray, float]:
        """Return the anchors' kernel matrix, and the rounding error of an entry."""
        rows = sample_evenly(len(X), MAX_ANCHORS) if len(X) > MAX_ANCHORS else slice(None)
        anchors = self.anchors_ = X[rows]
        comparisons = anchors.compare(anchors, self.comparison)
        if self.comparison is compute_inner_products:
            self.anchor_means_ = comparisons.mean(axis=0, dtype=np.float64)
            self.anchor_norms_ = anchors.squared_norms - 2 * self.anchor_means_ + self.anchor_means_.mean()
            self.squared_radius_ = _compute_squared_radius(anchors)
        # The rounding error is proportional to the uncentered comparisons, times any later scale factor.
        scale = float(comparisons.diagonal().max())
        if self.sphere:
            scale *= float(self._compute_scale_factors(self.anchor_norms_.mean())) ** 2
        matrix = self._convert_comparisons(anchors, np.asarray(comparisons, dtype))
        self.mean_distance_ = float(matrix.mean()) + EPSILON
        if self.kernel.startswith("rbf"):
            # The upper bound is for identical descriptors, whose mean distance is itself an error.
            scale = float(np.clip(scale / (self.kernel_width * self.mean_distance_), 1, 1e6))
        return self._apply_rbf(matrix), 10 * float(np.finfo(comparisons.dtype).eps) * scale + EPSILON

    def _factor_kernel(
        self, X: Descriptors, dtype: type
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        matrix, tolerance = self._fit_anchors(X, np.float64)
        # Pivoting drops duplicates, and directions that are only the Gram matrix's rounding error.
        matrix[np.diag_indices_from(matrix)] = np.maximum(matrix.diagonal(), 2 * tolerance)
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=True, overwrite_a=True)
        pivot_order, factor = pivots - 1, np.tril(factor[:, :rank])
        basis_rows, triangular_factor = pivot_order[:rank], factor[:rank]

        def convert_to_weights(directions: np.ndarray) -> np.ndarray:
            weights = np.zeros((len(pivot_order), directions.shape[1]))
            weights[basis_rows] = solve_triangular(
                triangular_factor, directions, trans="T", lower=True, check_finite=False
            )
            return weights

        if len(pivot_order) == len(X):
            return np.asarray(factor[np.argsort(pivot_order)], dtype), convert_to_weights
        blocks = (self._compute_kernel_rows(block, np.float64)[:, basis_rows] for block in X.iter_blocks())
        kernel_rows = np.concatenate(list(blocks))
        coordinates = solve_triangular(
            triangular_factor, kernel_rows.T, lower=True, overwrite_b=True, check_finite=False
        )
        return np.asarray(coordinates.T, dtype), convert_to_weights

    def _compute_kernel_rows(self, X: Descriptors, dtype: DTypeLike) -> np.ndarray:
        assert self.anchors_ is not None
        comparisons = X.compare(self.anchors_, self.comparison).astype(dtype, copy=False)
        return self._apply_rbf(self._convert_comparisons(X, comparisons))

    def _convert_comparisons(self, X: Descriptors, matrix: np.ndarray) -> np.ndarray:
        """Convert comparisons with the anchors, in place, to kernel values, or to distances for an RBF."""
        if self.comparison is not compute_inner_products:
            return matrix
        # Move the origin to the anchors' mean, using inner products alone.
        row_means, grand_mean = matrix.mean(axis=1), self.anchor_means_.mean()
        matrix -= row_means[:, None]
        matrix -= (self.anchor_means_ - grand_mean).astype(matrix.dtype)
        squared_norms, anchor_norms = X.squared_norms - 2 * row_means + grand_mean, self.anchor_norms_
        if self.sphere:
            factors, anchor_factors = map(self._compute_scale_factors, (squared_norms, anchor_norms))
            matrix *= factors[:, None]
            matrix *= anchor_factors
            squared_norms, anchor_norms = squared_norms * factors**2, anchor_norms * anchor_factors**2
        if self.kernel == "rbf":
            matrix *= -2
            matrix += squared_norms[:, None]
            matrix += anchor_norms
            np.maximum(matrix, 0, out=matrix)
        return matrix

    def _apply_rbf(self, matrix: np.ndarray) -> np.ndarray:
        if self.kernel.startswith("rbf"):
            matrix *= -1 / (self.kernel_width * self.mean_distance_)
            np.exp(matrix, out=matrix)
        return matrix


def _compute_squared_radius(X: Descriptors) -> float:
    """Return the mean squared norm. Reject an outlier row that would dominate every ridge and tolerance."""
    norms = np.sqrt(X.squared_norms[X.squared_norms > 0])
    if len(norms) and (norm_ratio := norms.max() / np.median(norms)) > MAX_NORM_RATIO:
        raise InputError(
            f"A training descriptor has an L2 norm {norm_ratio:,.0f} times the median; the maximum ratio is "
            f"{MAX_NORM_RATIO}. Normalize the descriptors or remove that image."
        )
    return float(X.squared_norms.mean())


def learn_on_components(
    learn: Callable[[np.ndarray], np.ndarray], component_count: int, kernel: np.ndarray, tolerance: float
) -> np.ndarray:
    """Call `learn` on a centered kernel's principal components, and return weights on the images."""
    # Independent errors in the entries perturb an eigenvalue by about tolerance × sqrt(n).
    eigenvalues, eigenvectors = eigensolver.compute_leading_eigenpairs(
        kernel, component_count, tolerance * len(kernel) ** 0.5
    )
    return np.asarray(eigenvectors / np.sqrt(eigenvalues) @ learn(eigenvectors * np.sqrt(eigenvalues)))
