"""The distance between two point clouds sampled from homogeneous color regions."""

from typing import ClassVar

import numpy as np
from numba import njit

from reidfuse.metrics.base import Metric
from reidfuse.metrics.descriptors import Descriptors, PairwiseFunction

N_POINTS, POINT_LENGTH = 36, 5
HEIGHT, WIDTH = 128, 48
COLOR_MAP_START = N_POINTS * POINT_LENGTH
ROW_RADIUS, COLUMN_RADIUS = 4, 8
MAX_COST = 40.0
BATCH_SIZE = 64


class PCHRDistance(Metric):
    """The local color matching cost of each image's points in the other image, after [1]_.

    A point's cost is the minimum Lab distance to the other image's local mean colors within 4 rows and
    8 columns, capped at 40. The distance is the mean cost over both directions. It needs no `fit`.

    The input is the output of `reidfuse.extractors.PCHR`.

    References
    ----------
    .. [1] A. Kolarow et al., "Vision-based Hyper-Real-Time Object Tracker for Human-Robot
       Interaction", IROS 2012.
    """

    supervised: ClassVar[bool] = False
    seconds_per_pair: ClassVar[float] = 2e-6
    required_feature_count: ClassVar[int] = COLOR_MAP_START + HEIGHT * WIDTH * 3

    @property
    def comparison(self) -> PairwiseFunction:
        return compute_point_cloud_distances

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return probes.compare(gallery, compute_point_cloud_distances)


def compute_point_cloud_distances(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the mean matching cost of each pair's points, averaged over both directions."""
    return np.asarray((_compute_mean_costs(X, Y) + _compute_mean_costs(Y, X).T) / 2)


def _compute_mean_costs(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    points = sources[:, :COLOR_MAP_START].astype(np.float32, order="C").reshape(-1, N_POINTS, POINT_LENGTH)
    total_costs = []
    for start in range(0, len(targets), BATCH_SIZE):
        # With the image as the last axis, one SIMD instruction compares a pixel of many images.
        color_maps = targets[start : start + BATCH_SIZE, COLOR_MAP_START:].T.astype(np.float32, order="C")
        total_costs.append(_compute_total_costs(points, color_maps.reshape(HEIGHT, WIDTH, 3, -1)))
    point_counts = np.maximum((points[..., 0] >= 0).sum(axis=1, keepdims=True, dtype=np.float32), 1)
    return np.asarray(np.hstack(total_costs) / point_counts)


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"})
def _compute_total_costs(points: np.ndarray, color_maps: np.ndarray) -> np.ndarray:
    map_count = color_maps.shape[3]
    total_costs, min_costs = np.zeros((len(points), map_count), np.float32), np.empty(map_count, np.float32)
    for cell in range(N_POINTS):  # The points of one cell search the same rows, which stay in the cache.
        for i in range(len(points)):
            row, column = int(points[i, cell, 0]), int(points[i, cell, 1])
            lightness, lab_a, lab_b = points[i, cell, 2], points[i, cell, 3], points[i, cell, 4]
            if row < 0:
                continue
            for j in range(map_count):
                min_costs[j] = MAX_COST**2
            for y in range(max(row - ROW_RADIUS, 0), min(row + ROW_RADIUS + 1, HEIGHT)):
                for x in range(max(column - COLUMN_RADIUS, 0), min(column + COLUMN_RADIUS + 1, WIDTH)):
                    for j in range(map_count):
                        cost = (color_maps[y, x, 0, j] - lightness) ** 2
                        cost += (color_maps[y, x, 1, j] - lab_a) ** 2
                        min_costs[j] = min(min_costs[j], cost + (color_maps[y, x, 2, j] - lab_b) ** 2)
            for j in range(map_count):
                total_costs[i, j] += np.sqrt(min_costs[j])
    return total_costs
