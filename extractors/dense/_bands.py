"""Soft horizontal bands, for descriptors with a high vertical resolution."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors.base import get_stripe_names

N_BANDS = 16
BAND_SIGMA = 0.6  # In band heights. The overlap makes a descriptor robust to small vertical shifts.


@cache
def compute_band_weights(n_rows: int) -> NDArray[np.float32]:
    """Return each row's weight in each band, of shape (N_BANDS, n_rows). Do not mutate it."""
    offsets = (np.arange(n_rows) + 0.5) * N_BANDS / n_rows - (np.arange(N_BANDS)[:, None] + 0.5)
    return _compute_gaussian_weights(offsets / BAND_SIGMA)


@cache
def compute_zone_weights(n_columns: int, centers: tuple[float, ...], sigma: float) -> NDArray[np.float32]:
    """Return each column's weight in each zone, of shape (n_zones, n_columns). Do not mutate it.

    `centers` are distances from the center column (0) to the border (1), so each zone is symmetric.
    """
    center_distances = np.abs(2 * (np.arange(n_columns) + 0.5) / n_columns - 1)
    return _compute_gaussian_weights((center_distances - np.array(centers)[:, None]) / sigma)


def pool_bands(rows: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the weighted mean of `rows` (the first axis) in each band, flattened."""
    return np.asarray(compute_band_weights(len(rows)) @ rows.reshape(len(rows), -1)).ravel()


def get_stripe_columns(n_columns: int) -> dict[str, NDArray[np.intp]]:
    """Return GOG's seven overlapping stripes, as columns of a descriptor that is ordered by band."""
    columns = np.arange(n_columns).reshape(N_BANDS, -1)
    return {
        stripe_name: columns[2 * stripe_index : 2 * stripe_index + 4].ravel()
        for stripe_index, stripe_name in enumerate(get_stripe_names(7))
    }


def _compute_gaussian_weights(deviations: np.ndarray) -> NDArray[np.float32]:
    weights = np.where(np.abs(deviations) < 5, np.exp(-(deviations**2) / 2), 0)  # Subnormals are slow.
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
