"""PROPER: pairwise optimization of the projected genuine-impostor overlap."""

from collections.abc import Sequence

import numpy as np
import scipy
from numba import njit
from numpy.typing import NDArray

from reidfuse.data.utils.validation import check_integer
from reidfuse.fusion.density import add_to_bins, compute_silverman_bandwidth
from reidfuse.fusion.trial import EPSILON, Trial, pool_scores
from reidfuse.fusion.weightings.base import Weighting

THRESHOLD_COUNT = 512
ANGLE_TOLERANCE = 1e-3
# The joint scores of two features are binned on a square grid that extends to the z-scores ±GRID_RADIUS.
AXIS_CELL_COUNT = 64
GRID_RADIUS = 4.0
# A change must lower the overlap by this fraction, which is about the discretization error.
MIN_RELATIVE_GAIN = 1e-4


class PROPER(Weighting):
    """Weights that minimize the overlap of the fused genuine and impostor scores.

    See Eqs. 23 to 27 of [1]_. Features are added greedily, in order of increasing overlap. Each step
    projects the current fused score and the new feature at the angle that minimizes the smoothed overlap.

    Parameters
    ----------
    sweeps : int, default=3
        The maximum number of coordinate-descent passes that then re-optimize each feature's weight.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def __init__(self, *, sweeps: int = 3) -> None:
        self.sweeps = sweeps

    def _compute_weights(self, trials: Sequence[Trial], features: list[int]) -> np.ndarray:
        check_integer(0, sweeps=self.sweeps)
        scores, genuine_count, stds = _standardize_scores(trials, features)
        overlaps = [_FeaturePair(row, row, genuine_count).compute_overlap(0) for row in scores]
        feature_order = np.argsort(overlaps, kind="stable")
        weights = np.zeros(len(features))
        weights[feature_order[0]] = 1
        fused_scores = scores[feature_order[0]].copy()
        for sweep_order in [feature_order[1:]] + [feature_order] * self.sweeps:
            is_changed = [
                _update_weight(index, scores[index], weights, fused_scores, genuine_count)
                for index in sweep_order
            ]
            if not any(is_changed):
                break
        return weights / stds


def _standardize_scores(trials: Sequence[Trial], features: list[int]) -> tuple[NDArray, int, NDArray]:
    """Return each feature's z-scores (genuine first), the genuine count, and the standard deviations.

    Standardizing preserves the set of projections, and makes ANGLE_TOLERANCE independent of the scale.
    """
    rows, stds = [], []
    for feature in features:
        genuine_scores, impostor_scores = pool_scores(trials, feature)
        row = np.concatenate([genuine_scores, impostor_scores])
        stds.append(max(float(row.std()), EPSILON))
        rows.append(((row - row.mean()) / stds[-1]).astype(np.float32))
    return np.stack(rows), len(genuine_scores), np.array(stds)


def _update_weight(
    feature: int, scores: NDArray, weights: NDArray, fused_scores: NDArray, genuine_count: int
) -> bool:
    """Optimize the weight of `feature`, update `weights` and `fused_scores`, and return True if changed."""
    weight = float(weights[feature])
    other_weight = float(weights.sum()) - weight
    if other_weight < ANGLE_TOLERANCE:
        return False
    other_scores = (fused_scores - weight * scores) / other_weight
    feature_pair = _FeaturePair(other_scores, scores, genuine_count)
    overlap = feature_pair.compute_overlap(np.arctan2(weight, other_weight))
    if weight == 0 and feature_pair.compute_overlap(10 * ANGLE_TOLERANCE) >= overlap:
        return False  # The overlap has one minimum, and it lies at 0.
    bounds = 0, np.pi / 2
    optimum = scipy.optimize.minimize_scalar(
        feature_pair.compute_overlap, bounds=bounds, options={"xatol": ANGLE_TOLERANCE}
    )
    min_overlap, angle = min(
        (optimum.fun, optimum.x), *((feature_pair.compute_overlap(bound), bound) for bound in bounds)
    )
    if min_overlap >= overlap * (1 - MIN_RELATIVE_GAIN) - EPSILON:
        return False
    weight = float(np.sin(angle) / (np.sin(angle) + np.cos(angle)))
    weights *= (1 - weight) / other_weight
    weights[feature] = weight
    fused_scores[:] = (1 - weight) * other_scores + weight * scores
    return True


class _BinnedScores:
    """The joint scores of one class, reduced to the centroids of grid cells to make projection fast."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        cells = np.zeros((AXIS_CELL_COUNT * AXIS_CELL_COUNT, 3))
        _accumulate_cells(x, y, (*_compute_grid_axis(x), *_compute_grid_axis(y)), cells)
        cells = cells.compress(cells[:, 2] > 0, axis=0).T.copy()
        self.score_count, self.masses, self.points = len(x), cells[2] / len(x), cells[:2] / cells[2]
        centered_points = self.points - (self.points @ self.masses)[:, None]
        self.covariance = (centered_points * self.masses) @ centered_points.T

    def project(self, direction: np.ndarray) -> tuple[np.ndarray, float]:
        """Return the projected points and their bandwidth."""
        std = max(direction @ self.covariance @ direction, 0) ** 0.5
        return direction @ self.points, compute_silverman_bandwidth(std, self.score_count)


class _FeaturePair:
    """The joint scores of two features."""

    def __init__(self, x: np.ndarray, y: np.ndarray, genuine_count: int) -> None:
        self.genuine = _BinnedScores(x[:genuine_count], y[:genuine_count])
        self.impostor = _BinnedScores(x[genuine_count:], y[genuine_count:])

    def compute_overlap(self, angle: float) -> float:
        """Return the minimum smoothed sum of false accepts and false rejects at `angle`."""
        direction = np.array([np.cos(angle), np.sin(angle)])
        genuine_scores, genuine_bandwidth = self.genuine.project(direction)
        impostor_scores, impostor_bandwidth = self.impostor.project(direction)
        min_threshold = min(genuine_scores.min(), impostor_scores.min()) - 6 * max(
            genuine_bandwidth, impostor_bandwidth
        )
        max_threshold = max(genuine_scores.max(), impostor_scores.max()) + 6 * max(
            genuine_bandwidth, impostor_bandwidth
        )
        scale = (THRESHOLD_COUNT - 1) / max(max_threshold - min_threshold, EPSILON)
        mass_differences = _smooth_histogram(
            (impostor_scores - min_threshold) * scale, self.impostor.masses, impostor_bandwidth * scale
        )
        mass_differences -= _smooth_histogram(
            (genuine_scores - min_threshold) * scale, self.genuine.masses, genuine_bandwidth * scale
        )
        return 1 + float(mass_differences.cumsum().min())


def _smooth_histogram(positions: np.ndarray, masses: np.ndarray, bandwidth: float) -> np.ndarray:
    bins = np.zeros(THRESHOLD_COUNT)
    add_to_bins(positions, masses, bins)
    radius = min(int(6 * bandwidth), THRESHOLD_COUNT // 2 - 1)
    kernel = np.exp(-0.5 / max(bandwidth, EPSILON) ** 2 * np.arange(-radius, radius + 1) ** 2)
    return np.convolve(bins, kernel / kernel.sum(), "same")


def _compute_grid_axis(scores: np.ndarray) -> tuple[float, float]:
    """Return the start of the grid along one axis, and the number of cells per unit."""
    mean = float(scores.mean())
    std = max(float(scores @ scores) / len(scores) - mean**2, EPSILON) ** 0.5
    return mean - GRID_RADIUS * std, AXIS_CELL_COUNT / (2 * GRID_RADIUS * std)


@njit(cache=True, nogil=True)
def _accumulate_cells(x: np.ndarray, y: np.ndarray, axes: tuple[float, ...], cells: np.ndarray) -> None:
    x_start, x_scale, y_start, y_scale = axes
    for index in range(len(x)):
        column = int(min(max((x[index] - x_start) * x_scale, 0.0), AXIS_CELL_COUNT - 1.0))
        row = int(min(max((y[index] - y_start) * y_scale, 0.0), AXIS_CELL_COUNT - 1.0))
        cell = row * AXIS_CELL_COUNT + column
        cells[cell, 0] += x[index]
        cells[cell, 1] += y[index]
        cells[cell, 2] += 1
