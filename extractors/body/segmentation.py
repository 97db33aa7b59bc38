"""Foreground segmentation: a spatial prior, updated with the colors and edges of the crop."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors._utils.binning import quantize_uniformly
from reidfuse.extractors.crop import HEIGHT, WIDTH

N_ITERATIONS = 2
N_BANDS, N_LEVELS = 8, 10
N_COLORS = N_LEVELS**3
BAND_SIGMA, LEVEL_SIGMA = 1.0, 0.6
DENSITY_FLOOR = 5e-4
"""Added to both color densities, so that a rare color has a likelihood ratio near 1."""
PRIOR_EXPONENT = 0.6
SMOOTHING_PIXELS, EDGE_CONTRAST = 7, 12
CHROMA_GAIN = 2


class SpatialPrior:
    """The prior foreground probability of each pixel, and its tempered odds."""

    def __init__(self, probability: NDArray[np.float32]) -> None:
        self.probability = probability.clip(0.01, 0.99)
        self.odds = (self.probability / (1 - self.probability)) ** PRIOR_EXPONENT


def estimate_foreground(lab_planes: NDArray[np.float32], prior: SpatialPrior) -> NDArray[np.float32]:
    """Return the probability that each pixel shows the person.

    Each iteration estimates the foreground and background color densities in each horizontal band, multiplies
    the prior odds by their ratio, and applies an edge-aware filter.

    Parameters
    ----------
    lab_planes : float32 ndarray of shape (3, 128, 48)
    prior : SpatialPrior
    """
    cell_indices = _quantize_colors(lab_planes)
    right_affinities, lower_affinities = _compute_affinities(lab_planes)
    probability = prior.probability.copy()
    for _ in range(N_ITERATIONS):
        histograms = np.zeros((2, N_BANDS, N_COLORS), np.float32)
        _count_colors(cell_indices, probability, prior.probability, histograms)
        _write_posterior(prior.odds, _blur_histograms(histograms), cell_indices, probability)
        _apply_recursive_filter(probability, right_affinities, lower_affinities)
    return np.asarray(cv2.GaussianBlur(probability, (3, 3), 0)).clip(0, 1)


def _quantize_colors(lab_planes: NDArray[np.float32]) -> NDArray[np.uint16]:
    """Return each pixel's index in a flattened (L, a, b) grid."""
    # Most colors are near the crop's mean chroma, so arcsinh makes the bins narrowest there.
    chroma = np.arcsinh(np.stack([plane - cv2.mean(plane)[0] for plane in lab_planes[1:]]) / 10)
    a_bins, b_bins = quantize_uniformly(chroma, N_LEVELS, -2.5, 2.5)
    return quantize_uniformly(lab_planes[0], N_LEVELS, 0, 100) * np.uint16(N_LEVELS**2) + (
        a_bins * N_LEVELS + b_bins
    )


@njit(cache=True, nogil=True)
def _count_colors(
    cell_indices: np.ndarray, probability: np.ndarray, prior: np.ndarray, histograms: np.ndarray
) -> None:
    """Accumulate the foreground and background color histograms of each band in `histograms`."""
    one = np.float32(1)
    for y in range(HEIGHT):
        for x in range(WIDTH):
            # Pixels on which the prior and the estimate agree get the most weight, which prevents drift.
            band, cell = y * N_BANDS // HEIGHT, cell_indices[y, x]
            histograms[0, band, cell] += probability[y, x] * prior[y, x]
            histograms[1, band, cell] += (one - probability[y, x]) * (one - prior[y, x])


def _compute_gaussian(offsets: np.ndarray, sigma: float) -> NDArray[np.float32]:
    weights = np.exp(-0.5 * (offsets / sigma) ** 2)
    # Products of the far tails would be subnormal numbers, which are very slow.
    return np.where(weights > 1e-3, weights, 0).astype(np.float32)


_BAND_KERNEL = _compute_gaussian(np.arange(N_BANDS) - np.arange(N_BANDS)[:, None], BAND_SIGMA)
_LEVEL_OFFSETS = np.arange(-2, 3)[:, None]
# Along each of L, a and b: the weight of each cell's five neighbors, which is 0 beyond the grid.
_NEIGHBOR_LEVELS = np.indices((N_LEVELS,) * 3).reshape(3, 1, N_COLORS) + _LEVEL_OFFSETS
_IS_IN_GRID = (_NEIGHBOR_LEVELS >= 0) & (_NEIGHBOR_LEVELS < N_LEVELS)
_LEVEL_KERNELS = _compute_gaussian(_LEVEL_OFFSETS, LEVEL_SIGMA) * _IS_IN_GRID


def _blur_histograms(histograms: NDArray[np.float32]) -> NDArray[np.float32]:
    """Smooth histograms of shape (2, n_bands, n_colors) along L, a, b and the bands."""
    flat_histograms = histograms.reshape(-1, N_COLORS)
    padded_buffer = np.zeros(4 * N_LEVELS**2 + N_COLORS, np.float32)
    for axis in range(3):
        _blur_levels(flat_histograms, N_LEVELS ** (2 - axis), _LEVEL_KERNELS[axis], padded_buffer)
    return np.asarray(_BAND_KERNEL @ histograms)


@njit(cache=True, nogil=True, fastmath=True)
def _blur_levels(histograms: np.ndarray, stride: int, weights: np.ndarray, padded_buffer: np.ndarray) -> None:
    """Blur flattened `histograms` in place, along the axis whose neighbors are `stride` cells apart.

    The margins of `padded_buffer` are outside the grid and have weight 0, so their values are irrelevant.
    """
    for row in range(len(histograms)):
        for cell in range(N_COLORS):
            padded_buffer[np.uintp(cell + 2 * stride)] = histograms[row, cell]
        for cell in range(N_COLORS):
            weighted_sum = np.float32(0)
            for tap_index in range(5):
                weighted_sum += weights[tap_index, cell] * padded_buffer[np.uintp(cell + tap_index * stride)]
            histograms[row, cell] = weighted_sum


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _write_posterior(
    prior_odds: np.ndarray, histograms: np.ndarray, cell_indices: np.ndarray, posterior: np.ndarray
) -> None:
    """Multiply the odds by the ratio of the foreground and background density, to the power 3/2.

    It overwrites `histograms`.
    """
    density_floor = np.float32(DENSITY_FLOOR)
    for band in range(N_BANDS):
        foreground_counts, background_counts = histograms[0, band], histograms[1, band]
        foreground_sum = background_sum = np.float32(1e-12)
        for cell in range(N_COLORS):
            foreground_sum += foreground_counts[cell]
            background_sum += background_counts[cell]
        for cell in range(N_COLORS):
            foreground_density = foreground_counts[cell] / foreground_sum + density_floor
            density_ratio = foreground_density / (background_counts[cell] / background_sum + density_floor)
            foreground_counts[cell] = density_ratio * np.sqrt(density_ratio)
        for y in range(band * HEIGHT // N_BANDS, (band + 1) * HEIGHT // N_BANDS):
            for x in range(WIDTH):
                odds = prior_odds[y, x] * foreground_counts[cell_indices[y, x]]
                posterior[y, x] = odds / (np.float32(1) + odds)


def _compute_affinities(lab_planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the affinity of each pixel to its right and its lower neighbor, in 0..1."""
    scaled_planes = (
        lab_planes * (np.array([1, CHROMA_GAIN, CHROMA_GAIN], np.float32) / EDGE_CONTRAST)[:, None, None]
    )
    contrasts = np.zeros((2, HEIGHT * WIDTH), np.float32)
    _write_contrasts(scaled_planes.reshape(3, -1), contrasts)
    return np.exp(-1 / SMOOTHING_PIXELS - contrasts).reshape(2, HEIGHT, WIDTH)


@njit(cache=True, nogil=True)
def _write_contrasts(pixels: np.ndarray, contrasts: np.ndarray) -> None:
    """Write each pixel's color distance to its right and its lower neighbor."""
    for direction in range(2):
        stride = WIDTH if direction else 1
        for pixel_index in range(HEIGHT * WIDTH - stride):
            squared_distance = np.float32(0)
            for channel in range(3):
                difference = pixels[channel, np.uintp(pixel_index + stride)] - pixels[channel, pixel_index]
                squared_distance += difference * difference
            contrasts[direction, pixel_index] = np.sqrt(squared_distance)


@njit(cache=True, nogil=True)
def _apply_recursive_filter(
    image: np.ndarray, right_affinities: np.ndarray, lower_affinities: np.ndarray
) -> None:
    """Run the recursive edge-aware filter of Gastal and Oliveira (SIGGRAPH 2011) in place."""
    height, width = image.shape
    for x in range(1, width):
        for y in range(height):
            image[y, x] += right_affinities[y, x - 1] * (image[y, x - 1] - image[y, x])
    for x in range(width - 2, -1, -1):
        for y in range(height):
            image[y, x] += right_affinities[y, x] * (image[y, x + 1] - image[y, x])
    for y in range(1, height):
        for x in range(width):
            image[y, x] += lower_affinities[y - 1, x] * (image[y - 1, x] - image[y, x])
    for y in range(height - 2, -1, -1):
        for x in range(width):
            image[y, x] += lower_affinities[y, x] * (image[y + 1, x] - image[y, x])
