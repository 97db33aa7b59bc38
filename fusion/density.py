"""Kernel density estimates of genuine and impostor scores, on a uniform grid."""

import numpy as np
import scipy
from numba import njit
from numpy.typing import NDArray
from scipy.special import expit

from reidfuse.data.utils.batching import split_evenly
from reidfuse.fusion.moments import compute_moments
from reidfuse.fusion.trial import EPSILON

GRID_POINT_COUNT = 1024
POINTS_PER_BLOCK = 128  # Keeps the terms of one block in the CPU cache.


def compute_silverman_bandwidth(std: float, score_count: float) -> float:
    """Return Silverman's bandwidth for `score_count` scores with standard deviation `std`."""
    return max(float(std) * (4 / (3 * score_count)) ** 0.2, EPSILON)


def make_score_grid(*score_arrays: np.ndarray) -> NDArray[np.float64]:
    """Return a uniform grid over the range of all scores, extended by three bandwidths."""
    min_score = min(float(scores.min()) for scores in score_arrays)
    max_score = max(float(scores.max()) for scores in score_arrays)
    margin = 3 * max(_estimate_bandwidth(scores) for scores in score_arrays)
    # Constant scores must still give distinct grid points.
    margin = max(margin, 1e-3 * (max_score - min_score), 1e-12 * max(abs(min_score), abs(max_score)))
    return np.linspace(min_score - margin, max_score + margin, GRID_POINT_COUNT)


def estimate_log_density(
    scores: np.ndarray, grid: np.ndarray, *, variable: bool = False
) -> NDArray[np.float64]:
    """Return the logarithm of a Gaussian kernel density estimate.

    Parameters
    ----------
    scores : ndarray of shape (n_scores,)
    grid : ndarray of shape (n_points,)
        Uniformly spaced points that cover the scores, as from `make_score_grid`.
    variable : bool, default=False
        Widen the kernels where scores are sparse, by Abramson's square-root law, to smooth the tails.
    """
    grid_step = (grid[-1] - grid[0]) / (len(grid) - 1)
    masses = np.zeros(len(grid))
    positions = np.subtract(scores, grid[0], dtype=np.float64)
    positions *= 1 / grid_step
    add_to_bins(positions, np.full(len(scores), 1 / len(scores)), masses)
    centers, bandwidth = np.flatnonzero(masses), max(_estimate_bandwidth(scores) / grid_step, 0.5)
    bandwidths = np.full(len(centers), bandwidth)
    if variable:
        # The pilot density cannot underflow at a non-empty bin, so a convolution is accurate.
        radius = int(8 * bandwidth)
        kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2)
        log_pilot_density = np.log(np.convolve(masses, kernel)[radius + centers])
        bandwidths *= np.maximum(1, np.exp((masses[centers] @ log_pilot_density - log_pilot_density) / 2))
    return _evaluate_log_mixture(len(grid), centers, masses[centers], bandwidths) - np.log(grid_step)


def estimate_impostor_posterior(
    genuine_scores: np.ndarray, impostor_scores: np.ndarray, grid: np.ndarray
) -> NDArray[np.float64]:
    """Return the non-decreasing posterior probability of an impostor on `grid`, at equal priors."""
    log_genuine = estimate_log_density(genuine_scores, grid, variable=True)
    log_impostor = estimate_log_density(impostor_scores, grid, variable=True)
    log_total = np.logaddexp(log_genuine, log_impostor)
    weights = np.maximum(np.exp(log_total - log_total.max()), EPSILON)
    return scipy.optimize.isotonic_regression(expit(log_impostor - log_genuine), weights=weights).x


@njit(cache=True, nogil=True)
def add_to_bins(positions: np.ndarray, masses: np.ndarray, bins: np.ndarray) -> None:
    """Add each mass to the two `bins` adjacent to its position, with linear interpolation weights."""
    last_index = len(bins) - 1
    for index in range(len(positions)):
        position = min(positions[index], last_index) if positions[index] > 0 else 0.0
        left_index = min(int(position), last_index - 1)
        right_mass = masses[index] * (position - left_index)
        bins[left_index] += masses[index] - right_mass
        bins[left_index + 1] += right_mass


def _estimate_bandwidth(scores: np.ndarray) -> float:
    return compute_silverman_bandwidth(compute_moments(scores)[1] ** 0.5, len(scores))


def _evaluate_log_mixture(
    point_count: int, centers: np.ndarray, masses: np.ndarray, bandwidths: np.ndarray
) -> np.ndarray:
    """Return the log density of a Gaussian mixture at `range(point_count)`, without underflow."""
    log_amplitudes = np.log(masses / (bandwidths * np.sqrt(2 * np.pi)))
    gaussians = np.array([centers, -0.5 / bandwidths**2, log_amplitudes], np.float32)
    log_density = np.empty(point_count)
    for block in split_evenly(point_count, POINTS_PER_BLOCK):
        points = np.arange(block.start, block.stop, dtype=np.float32)
        terms, maxima = _compute_shifted_terms(points, *gaussians)
        log_density[block] = maxima + np.log(np.einsum("ij->j", np.exp(terms, out=terms)), dtype=np.float64)
    return log_density


@njit(cache=True, nogil=True, fastmath=True)
def _compute_shifted_terms(
    points: np.ndarray, centers: np.ndarray, curvatures: np.ndarray, log_amplitudes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each component's log density at `points` minus the per-point maximum, and the maxima."""
    terms = np.empty((len(centers), len(points)), np.float32)
    maxima = np.full(len(points), -1e30, np.float32)
    for component_index in range(len(centers)):
        center, curvature, log_amplitude = (
            centers[component_index],
            curvatures[component_index],
            log_amplitudes[component_index],
        )
        for point_index in range(len(points)):
            terms[component_index, point_index] = log_amplitude + curvature * (
                points[point_index] - center
            ) * (points[point_index] - center)
            maxima[point_index] = max(maxima[point_index], terms[component_index, point_index])
    for component_index in range(len(centers)):
        for point_index in range(len(points)):
            terms[component_index, point_index] = max(
                terms[component_index, point_index] - maxima[point_index], np.float32(-60)
            )  # Subnormal results would be slow.
    return terms, maxima
