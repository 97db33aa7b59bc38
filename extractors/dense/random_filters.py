"""A convolutional layer with fixed random weights."""

from functools import cache

import cv2
import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reidfuse.data.utils.validation import check_integer
from reidfuse.extractors._utils.color_spaces import convert_to_float_rgb, convert_to_opponent
from reidfuse.extractors.base import Extractor
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.dense._bands import compute_zone_weights, get_stripe_columns, pool_bands
from reidfuse.extractors.dense._simd import LANES, LaneArray, allocate_aligned, maximum, splat, view_as_lanes

type FloatArray = NDArray[np.float32]

N_ROWS, N_COLUMNS = HEIGHT // 2, WIDTH // 2
KERNEL_SIZE = 5
CHANNEL_GAINS = np.array([1, 2, 2], np.float32)
MEAN_GAIN = 0.25  # The gain of a patch's mean color, relative to its zero-mean component.
MIN_CONTRAST = 0.1  # Avoids amplifying the noise of a uniform gray patch.
MAX_THRESHOLD = 1.2
CENTER_SIGMA = 0.5

# An orthogonal map from the five columns of a patch or filter to three even and two odd components.
PARITY_BASIS = np.float32(0.5**0.5) * np.array(
    [[1, 0, 0, 0, 1], [0, 1, 0, 1, 0], [0, 0, 2**0.5, 0, 0], [1, 0, 0, 0, -1], [0, 1, 0, -1, 0]], np.float32
)
# One row of a patch has these numbers of even components and of all components.
N_EVEN_COMPONENTS, N_COMPONENTS = 3 * len(CHANNEL_GAINS), KERNEL_SIZE * len(CHANNEL_GAINS)
_ROW_TRANSFORM = np.kron(PARITY_BASIS, np.diag(CHANNEL_GAINS)).T


class RandomFilters(Extractor):
    """Rectified responses to fixed random color filters [1]_, averaged over 16 bands.

    The crop is downscaled by 2, and each 5 × 5 patch of its opponent colors is contrast-normalized. Each
    filter has a threshold before the rectifier, and is summed with its mirror image. The average is weighted
    toward the center columns. Values are non-negative, and ordered by band, then filter.

    Parameters
    ----------
    n_filters : int, default=256
    seed : int, default=0
        The random seed of the filters. They are identical on every machine.

    References
    ----------
    .. [1] A. Saxe et al., "On Random Weights and Unsupervised Feature Learning", ICML 2011.
    """

    native_distance = "bhattacharyya"

    def __init__(self, *, n_filters: int = 256, seed: int = 0) -> None:
        self.n_filters = n_filters
        self.seed = seed

    def check_parameters(self) -> None:
        check_integer(1, n_filters=self.n_filters)
        check_integer(0, seed=self.seed)

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        """Return the descriptor of one crop."""
        filters, thresholds = _pack_filters(self.n_filters, self.seed)
        patch_rows, contrasts = _extract_patches(crop)
        center_weights = compute_zone_weights(N_COLUMNS, (0.0,), CENTER_SIGMA)[0]
        sums = allocate_aligned(N_ROWS, len(filters))
        _sum_rectified_responses(patch_rows, contrasts, filters, thresholds, center_weights, sums)
        return pool_bands(sums.reshape(N_ROWS, -1)[:, : self.n_filters])

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of seven overlapping stripes."""
        return get_stripe_columns(self.get_descriptor_length())


def _extract_patches(crop: Crop) -> tuple[FloatArray, FloatArray]:
    """Return the rows of all patches, in shape (68, 24, N_COMPONENTS), and the contrast of each patch.

    The patch at (y, x) is ``rows[y : y + 5, x]``. The parity basis preserves dot products, and gives the
    responses of a filter and its mirror image for the operations of one.
    """
    margin = KERNEL_SIZE // 2
    rgb = cv2.resize(crop.derive(convert_to_float_rgb), (N_COLUMNS, N_ROWS), interpolation=cv2.INTER_AREA)
    opponent_image = cv2.merge(list(convert_to_opponent(rgb.transpose(2, 0, 1))))
    padded_image = cv2.copyMakeBorder(opponent_image, margin, margin, margin, margin, cv2.BORDER_REPLICATE)
    windows = sliding_window_view(padded_image.reshape(len(padded_image), -1), N_COMPONENTS, axis=1)[
        :, :: len(CHANNEL_GAINS)
    ]
    rows = (windows.reshape(-1, N_COMPONENTS) @ _ROW_TRANSFORM).reshape(windows.shape)
    energies = cv2.transform(np.square(opponent_image), CHANNEL_GAINS[None] ** 2 / len(CHANNEL_GAINS))
    mean_energies = cv2.blur(energies, (KERNEL_SIZE, KERNEL_SIZE), borderType=cv2.BORDER_REPLICATE)
    return rows, np.sqrt(mean_energies + MIN_CONTRAST**2)


@njit(cache=True, nogil=True, error_model="numpy")
def _sum_rectified_responses(
    rows: FloatArray,
    contrasts: FloatArray,
    filters: FloatArray,
    thresholds: FloatArray,
    weights: FloatArray,
    sum_buffer: FloatArray,
) -> None:
    """Sum the rectified responses of filters (even + odd) and their mirror images along each row."""
    filter_lanes, threshold_lanes, sums = (
        view_as_lanes(filters),
        view_as_lanes(thresholds),
        view_as_lanes(sum_buffer),
    )
    for block in range(len(filters)):
        threshold = threshold_lanes[block]
        for y in range(N_ROWS):
            row_sum = splat(0)
            for x in range(0, N_COLUMNS, 2):
                even_responses = _correlate_patches(rows, y, x, filter_lanes, block, 0, N_EVEN_COMPONENTS)
                odd_responses = _correlate_patches(
                    rows, y, x, filter_lanes, block, N_EVEN_COMPONENTS, N_COMPONENTS
                )
                for patch_offset in range(2):
                    contrast = contrasts[y, x + patch_offset]
                    biased_response = even_responses[patch_offset] - contrast * threshold
                    rectified_response = maximum(biased_response + odd_responses[patch_offset], 0) + maximum(
                        biased_response - odd_responses[patch_offset], 0
                    )
                    row_sum += weights[x + patch_offset] / contrast * rectified_response
            sums[y, block] = row_sum


@njit(inline="always")
def _correlate_patches(
    rows: FloatArray,
    y: int,
    x: int,
    filters: LaneArray,
    block: int,
    component_start: int,
    component_stop: int,
) -> LaneArray:
    """Return the dot products of two adjacent patches and a block of filters, over a range of components.

    The two share each load of a filter. With three, the sums would not fit in the registers of AVX2.
    """
    left_response = right_response = splat(0)
    for kernel_row in range(KERNEL_SIZE):
        for component in range(component_start, component_stop):
            coefficients = filters[block, kernel_row, component]
            left_response += rows[y + kernel_row, x, component] * coefficients
            right_response += rows[y + kernel_row, x + 1, component] * coefficients
    return left_response, right_response


@cache
def _pack_filters(n_filters: int, seed: int) -> tuple[FloatArray, FloatArray]:
    """Return the filters and thresholds in blocks of `LANES`, zero-padded. Filters are ordered by row."""
    filters, thresholds = _generate_filters(n_filters, seed)
    block_count = -(-n_filters // LANES)
    packed_filters = allocate_aligned(block_count, KERNEL_SIZE, N_COMPONENTS)
    packed_thresholds, padding = allocate_aligned(block_count), (0, -n_filters % LANES)
    padded_filters = np.pad(filters, [(0, 0), padding]).reshape(N_COMPONENTS, KERNEL_SIZE, -1, LANES)
    packed_filters[:] = padded_filters.transpose(2, 1, 0, 3)
    packed_thresholds[:] = np.pad(thresholds, padding).reshape(-1, LANES)
    return packed_filters, packed_thresholds


@cache
def _generate_filters(n_filters: int, seed: int) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return the filters as columns in the parity basis, and a threshold for each."""
    # NumPy keeps a bit generator's stream the same in all versions, but not that of its distributions.
    uniform_samples = np.random.PCG64(seed).random_raw((n_filters, 3 * KERNEL_SIZE**2 + 4)) / 2.0**64
    standardized_samples = (uniform_samples[:, 1:] - 0.5) * np.sqrt(12)
    means, patterns = (
        standardized_samples[:, :3, None, None],
        standardized_samples[:, 3:].reshape(n_filters, 3, KERNEL_SIZE, KERNEL_SIZE),
    )
    centered_patterns = patterns - patterns.mean(axis=(2, 3), keepdims=True)
    filters = centered_patterns / KERNEL_SIZE + MEAN_GAIN * means / KERNEL_SIZE**2
    parity_filters = np.tensordot(PARITY_BASIS, filters.transpose(3, 1, 2, 0), axes=1).reshape(-1, n_filters)
    return parity_filters.astype(np.float32), (MAX_THRESHOLD * uniform_samples[:, 0]).astype(np.float32)
