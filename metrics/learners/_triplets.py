"""Triplets of an anchor, its match and an impostor, compared by absolute differences."""

from dataclasses import dataclass

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.data.utils.arrays import as_read_only
from reidfuse.metrics.descriptors import IndexArray


@dataclass(frozen=True)
class Triplets:
    """The differences |anchor - match| and |anchor - impostor|, computed on demand.

    Stored differences would take more memory than `points`, and be slower to read than to compute.

    Attributes
    ----------
    points : float32 ndarray of shape (n_points, n_features)
    anchors : ndarray of shape (n_anchors,)
    partners : ndarray of shape (n_anchors, 1 + n_impostors)
        Rows of `points`: each anchor's match, then its impostors.
    """

    points: NDArray[np.float32]
    anchors: IndexArray
    partners: IndexArray

    def project_differences(self, direction: np.ndarray) -> np.ndarray:
        """Return the inner product of `direction` with each difference, in the shape of `partners`."""
        products = np.empty(self.partners.shape)
        _write_projections(self.points, self.anchors, self.partners, direction.astype(np.float32), products)
        return products

    def sum_differences(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted sum of the differences, for `weights` in the shape of `partners`."""
        weighted_sum = np.zeros(self.points.shape[1], np.float32)
        _add_differences(self.points, self.anchors, self.partners, weights.astype(np.float32), weighted_sum)
        return weighted_sum.astype(np.float64)


def compute_projected_distances(X: np.ndarray, Y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return Σ (p · |x - y|)² over the rows p of `columns`, for each x of `X` and y of `Y`."""
    X, Y, columns = (as_read_only(matrix, np.float32) for matrix in (X, Y, columns))
    distances = np.zeros((len(X), len(Y)), np.float32)
    _add_squared_projections(X, Y, columns, distances)
    return distances


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _compute_weighted_l1(x: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.float32:
    distance = np.float32(0)
    for k in range(len(x)):
        distance += weights[k] * abs(x[k] - y[k])
    return distance


@njit(cache=True, nogil=True, fastmath=True)
def _write_projections(
    points: np.ndarray, anchors: np.ndarray, partners: np.ndarray, direction: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(anchors)):
        for j in range(partners.shape[1]):
            out[i, j] = _compute_weighted_l1(points[anchors[i]], points[partners[i, j]], direction)


@njit(cache=True, nogil=True, fastmath=True)
def _add_differences(
    points: np.ndarray, anchors: np.ndarray, partners: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(anchors)):
        x = points[anchors[i]]
        for j in range(partners.shape[1]):
            y, weight = points[partners[i, j]], weights[i, j]
            if abs(weight) > 1e-25:  # Smaller weights give subnormal products, which are slow.
                for k in range(len(x)):
                    out[k] += weight * abs(x[k] - y[k])


@njit(cache=True, nogil=True, fastmath=True)
def _add_squared_projections(X: np.ndarray, Y: np.ndarray, columns: np.ndarray, out: np.ndarray) -> None:
    for tile_start in range(0, len(X), 16):  # A tile of `X` stays in the CPU cache.
        for j in range(len(Y)):
            for i in range(tile_start, min(tile_start + 16, len(X))):
                for column in range(len(columns)):
                    out[i, j] += _compute_weighted_l1(X[i], Y[j], columns[column]) ** 2
