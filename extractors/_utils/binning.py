"""Quantization of pixels, and histograms of the regions of a crop."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors._utils.regions import Regions
from reidfuse.extractors.crop import HEIGHT, WIDTH

UNIFORM_WEIGHTS = np.ones((HEIGHT, WIDTH), np.float32)


def quantize_uniformly(
    values: np.ndarray, n_bins: int, min_value: float = 0, max_value: float = 1
) -> NDArray[np.uint8]:
    """Return each float32 value's clipped index among `n_bins` uniform bins in `min_value`..`max_value`."""
    bins = np.empty(values.shape, np.uint8)
    _write_uniform_bins(values.ravel(), n_bins, float(min_value), float(max_value), bins.ravel())
    return bins


def quantize_by_edges(channels: NDArray[np.float32], edges: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Return each value's bin index: the number of its channel's edges that it exceeds.

    Parameters
    ----------
    channels : float32 ndarray of shape (n_channels, height, width)
    edges : float32 ndarray of shape (n_channels, n_bins - 1)
    """
    bins = np.zeros(channels.shape, np.uint8)
    _count_edges_below(channels.reshape(len(edges), -1), edges, bins.reshape(len(edges), -1))
    return bins


def compute_histograms(
    bins: NDArray[np.uint8], n_bins: int, regions: Regions, weights: NDArray[np.float32] = UNIFORM_WEIGHTS
) -> NDArray[np.float32]:
    """Compute the normalized histogram of every channel in every region.

    Parameters
    ----------
    bins : uint8 ndarray of shape (n_channels, 128, 48)
        Each pixel's bin index, less than `n_bins`.
    regions : Regions
    weights : float32 ndarray of shape (128, 48)
        The positive weight of each pixel.

    Returns
    -------
    float32 ndarray of shape (n_regions, n_channels, n_bins)
        Each histogram sums to 1.
    """
    frequencies = np.empty((len(regions.pixel_counts), len(bins), n_bins), np.float32)
    _write_histograms(bins.reshape(len(bins), -1), weights.ravel(), regions, frequencies)
    return frequencies


@njit(cache=True, nogil=True)
def _write_uniform_bins(
    values: np.ndarray, n_bins: int, min_value: float, max_value: float, bins: np.ndarray
) -> None:
    lower_limit, last_bin = np.float32(min_value), np.float32(n_bins - 1)
    scale = np.float32(n_bins) / (np.float32(max_value) - lower_limit)
    for index in range(len(values)):
        bin_position = (values[index] - lower_limit) * scale
        bins[index] = np.int32(min(max(bin_position, np.float32(0)), last_bin))


@njit(cache=True, nogil=True)
def _count_edges_below(channels: np.ndarray, edges: np.ndarray, bins: np.ndarray) -> None:
    # Comparing with every edge vectorizes, and is several times faster than a binary search.
    for channel in range(len(channels)):
        for edge in edges[channel]:
            for pixel in range(channels.shape[1]):
                bins[channel, pixel] += np.uint8(channels[channel, pixel] > edge)


@njit(cache=True, nogil=True, error_model="numpy")
def _write_histograms(
    bins: np.ndarray, weights: np.ndarray, regions: Regions, frequencies: np.ndarray
) -> None:
    (pixel_indices, pixel_counts), accumulators = regions, np.zeros((4, 256), np.float32)
    for region in range(len(pixel_counts)):
        for channel in range(len(bins)):
            # Adjacent pixels often have the same bin. Four accumulators avoid store-to-load stalls.
            for region_offset in range(pixel_counts[region]):
                pixel = pixel_indices[region, region_offset]
                accumulators[region_offset & 3, bins[channel, pixel]] += weights[pixel]
            total_weight = np.float32(0)
            for bin_index in range(frequencies.shape[2]):
                bin_weight = np.float32(0)
                for accumulator in range(4):
                    bin_weight += accumulators[accumulator, bin_index]
                    accumulators[accumulator, bin_index] = 0
                frequencies[region, channel, bin_index] = bin_weight
                total_weight += bin_weight
            for bin_index in range(frequencies.shape[2]):
                frequencies[region, channel, bin_index] /= total_weight
