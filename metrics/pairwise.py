"""Pairwise distances and similarities without fitted parameters."""

import numpy as np
from numba import njit

from reidfuse.data.utils.arrays import as_read_only
from reidfuse.data.utils.errors import InputError
from reidfuse.metrics.descriptors import Descriptors

ROWS_PER_TILE = 16


def normalize_rows(X: np.ndarray, norm: float = 1.0) -> np.ndarray:
    """Scale each row to the L2 `norm`; at 1, squared distance is 2 - 2 cosine. Zero rows stay zero."""
    norms = np.sqrt(np.vecdot(X, X))[:, None]
    norms[norms == 0] = 1
    return np.asarray(X * (norm / norms))


def compute_inner_products(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the inner product of each row of `X` with each row of `Y`."""
    return np.asarray(X @ Y.T)


def compute_squared_distances(X: Descriptors, Y: Descriptors) -> np.ndarray:
    """Return squared Euclidean distances, from inner products."""
    distances = X.compare(Y, compute_inner_products)
    distances *= -2
    distances += X.squared_norms[:, None]
    distances += Y.squared_norms
    return np.asarray(np.maximum(distances, 0, out=distances))


def compute_l1_distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the sums of absolute differences."""
    return _compute_elementwise_distances(X, Y, use_chi2=False)


def compute_chi2_distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the sums of (x - y)² / (x + y), where 0/0 counts as 0."""
    if (min_value := np.fmin(X.min(), Y.min())) < 0:
        # scikit-learn's estimator checks require the first four words.
        raise InputError(
            f"Negative values in data: the minimum of `X` is {min_value:g}, but a χ² `kernel` requires "
            "non-negative descriptors. Set `kernel` to 'linear' or 'rbf'."
        )
    return _compute_elementwise_distances(X, Y, use_chi2=True)


def compute_chi2_similarities(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the sums of 2xy / (x + y)."""
    return np.asarray((X.sum(1)[:, None] + Y.sum(1) - compute_chi2_distances(X, Y)) / 2)


def _compute_elementwise_distances(X: np.ndarray, Y: np.ndarray, *, use_chi2: bool) -> np.ndarray:
    is_symmetric = X is Y
    X, Y = as_read_only(X, np.float32), as_read_only(Y, np.float32)
    distances = np.zeros((len(X), len(Y)), np.float32)
    _write_elementwise_distances(X, Y, use_chi2, is_symmetric, distances)
    return np.maximum(distances, distances.T) if is_symmetric else distances


@njit(cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy")
def _write_elementwise_distances(
    X: np.ndarray, Y: np.ndarray, use_chi2: bool, is_symmetric: bool, out: np.ndarray
) -> None:
    epsilon = np.float32(1e-30)
    for tile_start in range(0, len(X), ROWS_PER_TILE):  # A tile of `X` stays in the CPU cache.
        for j in range(tile_start if is_symmetric else 0, len(Y)):
            y = Y[j]
            for i in range(tile_start, min(tile_start + ROWS_PER_TILE, len(X))):
                x = X[i]
                distance = np.float32(0)
                if use_chi2:
                    for k in range(len(x)):
                        distance += (x[k] - y[k]) * (x[k] - y[k]) / (x[k] + y[k] + epsilon)
                else:
                    for k in range(len(x)):
                        distance += abs(x[k] - y[k])
                out[i, j] = distance
