"""Out-of-core dimensionality reduction for large training sets."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self

import numpy as np
from joblib import Parallel, delayed
from scipy.linalg import lapack, solve_triangular
from sklearn.base import BaseEstimator

from reidfuse.data.utils.batching import sample_evenly, split_evenly
from reidfuse.metrics.descriptors import Descriptors

BLOCK_ROWS = 512
BLOCK_COLUMNS = 4096


class RandomizedPCA(BaseEstimator):
    """An orthonormal basis close to the leading principal components, from two passes over the data [1]_.

    It starts from a sample of the descriptors, where [1]_ starts from a random matrix, and takes one step of
    subspace iteration. It loads one block of rows at a time, so the descriptors can stay on disk.

    Parameters
    ----------
    n_components : int, default=2000
        The maximum number of basis vectors.

    References
    ----------
    .. [1] N. Halko, P. G. Martinsson and J. A. Tropp, "Finding Structure with Randomness", SIAM Review 2011.
    """

    def __init__(self, *, n_components: int = 2000) -> None:
        self.n_components = n_components

    def fit(self, X: Descriptors, jobs: int = 1) -> Self:
        """Compute the basis. The result does not depend on `jobs`, the number of threads."""
        sample = np.array(X[sample_evenly(len(X), self.n_components)].values, np.float32)
        self.mean_ = sample.mean(axis=0)
        sample -= self.mean_
        self.axes_ = sample.T
        del sample
        scores = self._project(X, jobs).astype(np.float64)
        # With centered scores, the next product is independent of the error in the sample mean.
        scores = _orthonormalize_columns(scores - scores.mean(axis=0), jobs).astype(np.float32)

        self.axes_ = axes = np.zeros((X.width, scores.shape[1]), np.float32)

        def accumulate_axes(centered_blocks: list[np.ndarray], rows: slice, columns: slice) -> None:
            axes[columns] += np.concatenate([block[:, columns] for block in centered_blocks]).T @ scores[rows]

        for rows in split_evenly(len(X), 4 * BLOCK_ROWS):
            blocks = split_evenly(len(X[rows]), BLOCK_ROWS)
            centered_blocks = _map_in_threads(partial(self._center_rows, X[rows]), blocks, jobs)
            _map_in_threads(
                partial(accumulate_axes, centered_blocks, rows), split_evenly(X.width, BLOCK_COLUMNS), jobs
            )
            del centered_blocks
        self.axes_ = _orthonormalize_columns(axes, jobs)
        return self

    def transform(self, X: Descriptors, jobs: int = 1) -> Descriptors:
        """Return the coordinates of `X` in the basis."""
        return Descriptors(self._project(X, jobs), X.cameras)

    def _project(self, X: Descriptors, jobs: int) -> np.ndarray:
        blocks = split_evenly(len(X), BLOCK_ROWS)
        scores = _map_in_threads(lambda rows: self._center_rows(X, rows) @ self.axes_, blocks, jobs)
        return np.concatenate(scores)

    def _center_rows(self, X: Descriptors, rows: slice) -> np.ndarray:
        return np.subtract(X[rows].values, self.mean_, dtype=np.float32)


def _orthonormalize_columns(columns: np.ndarray, jobs: int) -> np.ndarray:
    """Overwrite `columns` with an orthonormal basis of their span, truncated to the numerical rank."""
    blocks = split_evenly(len(columns), BLOCK_COLUMNS)
    products = _map_in_threads(lambda rows: columns[rows].T @ columns[rows], blocks, jobs)
    gram_matrix = np.asarray(np.sum(products, 0, np.float64))
    del products
    tolerance = 10 * np.finfo(columns.dtype).eps * gram_matrix.max() + 1e-30
    gram_matrix[np.diag_indices_from(gram_matrix)] += tolerance / 2
    cholesky_factor, pivots, rank, _ = lapack.dpstrf(gram_matrix, tol=tolerance)
    rank = max(rank, 1)
    inverse_factor = np.zeros((len(gram_matrix), rank), columns.dtype)
    inverse_factor[pivots[:rank] - 1] = solve_triangular(cholesky_factor[:rank, :rank], np.eye(rank))

    def transform_block(rows: slice) -> None:
        columns[rows, :rank] = columns[rows] @ inverse_factor

    _map_in_threads(transform_block, blocks, jobs)
    return columns[:, :rank]


def _map_in_threads(function: Callable[[slice], Any], blocks: Iterable[slice], jobs: int) -> list[Any]:
    return list(Parallel(n_jobs=jobs, backend="threading")(delayed(function)(block) for block in blocks))
