"""Joint color histograms with soft assignment in color and in position."""

from functools import cache

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors.base import Extractor
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.dense._bands import N_BANDS, compute_zone_weights, get_stripe_columns, pool_bands
from reidfuse.extractors.dense._simd import LANES, allocate_aligned, splat, view_as_lanes

type FloatArray = NDArray[np.float32]

BRIGHTNESS_BINS, CHROMA_BINS = 6, 7
N_BINS = BRIGHTNESS_BINS * CHROMA_BINS**2
ZONE_CENTERS, ZONE_SIGMA = (0.0, 0.4, 0.8), 0.22
N_ROWS = HEIGHT // 4  # Sufficient vertical resolution for 16 bands.
BLACK_LEVEL = 0.04  # An offset that limits the noise of dark pixels in the log ratios.
CHROMA_SCALE = 0.12  # Bins are uniform up to this log ratio, then widen: most clothing has low chroma.
MAX_POSITION = 1 - 1e-6  # As a fraction of the last bin's index, so that the next bin always exists.
CHROMA_TABLE_STEPS = 512  # Per unit of log ratio. Interpolation errors are about 1e-5 bins.
CHROMA_TABLE_CENTER = 4 * CHROMA_TABLE_STEPS  # No log ratio exceeds log(1 + 1 / BLACK_LEVEL) = 3.3.


class SoftColors(Extractor):
    """Soft joint color histograms of 16 bands in 3 zones: 14,112 non-negative values.

    A color is its brightness and two log ratios, red to green and yellow to blue, which are nearly invariant
    to exposure. Each pixel is distributed over the 8 nearest of 6 × 7 × 7 bins, and over overlapping bands
    and zones. The zones are the center, the sides and the borders, so a learner can weight foreground
    against background without a mask. Values are ordered by band, zone and bin; each histogram sums to 1.
    """

    native_distance = "bhattacharyya"

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        """Return the descriptor of one crop."""
        counts = np.zeros((N_ROWS, len(ZONE_CENTERS), N_BINS), np.float32)
        sums = allocate_aligned(N_BINS)
        _accumulate_histograms(crop.rgb, *_build_position_tables(), *_build_lane_weights(), sums, counts)
        return pool_bands(counts)

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of seven overlapping stripes."""
        return get_stripe_columns(N_BANDS * len(ZONE_CENTERS) * N_BINS)


@cache
def _build_position_tables() -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the logarithm of each level, and the fractional bin index of each sum of levels and log ratio.

    The logarithms are in steps of the last table.
    """
    logarithms = CHROMA_TABLE_STEPS * np.log(np.arange(256) / 255 + BLACK_LEVEL)
    brightness = (BRIGHTNESS_BINS - 1) * np.minimum(np.linspace(0, 1, 3 * 255 + 1) ** 0.7, MAX_POSITION)
    ratios = np.arange(-CHROMA_TABLE_CENTER, CHROMA_TABLE_CENTER) / CHROMA_TABLE_STEPS
    chroma = (CHROMA_BINS - 1) * (0.5 + np.arcsinh(ratios / CHROMA_SCALE) / 6)
    return logarithms.astype(np.float32), brightness.astype(np.float32), chroma.astype(np.float32)


@cache
def _build_lane_weights() -> tuple[FloatArray, FloatArray]:
    """Return each lane's corner offset along the three axes, and its zone's weight at each column.

    Lane ``8 * zone + corner`` is one of the 8 bins around a color, in one zone.
    """
    corners, zones = allocate_aligned(3), allocate_aligned(WIDTH)
    corners[:] = np.arange(LANES) >> np.array([[2], [1], [0]]) & 1
    weights = compute_zone_weights(WIDTH, ZONE_CENTERS, ZONE_SIGMA).T.repeat(8, axis=1) * (N_ROWS / HEIGHT)
    zones[:] = np.pad(weights, [(0, 0), (0, LANES - weights.shape[1])])
    return corners, zones


@njit(inline="always")
def _interpolate_chroma(table: FloatArray, log_ratio: float) -> tuple[np.int32, np.float32]:
    """Return the index of the lower bin, and the weight of the upper one."""
    lower_step = np.floor(log_ratio)
    table_index = np.uint32(np.int32(lower_step) + CHROMA_TABLE_CENTER)
    bin_position = table[table_index] + (log_ratio - lower_step) * (
        table[table_index + np.uint32(1)] - table[table_index]
    )
    bin_position = min(max(bin_position, np.float32(0)), np.float32((CHROMA_BINS - 1) * MAX_POSITION))
    return np.int32(bin_position), bin_position - np.floor(bin_position)


@njit(cache=True, nogil=True)
def _accumulate_histograms(
    rgb: np.ndarray,
    logarithms: FloatArray,
    brightness_table: FloatArray,
    chroma_table: FloatArray,
    corner_offsets: FloatArray,
    zone_weights: FloatArray,
    sums: FloatArray,
    counts: FloatArray,
) -> None:
    """Fill the histogram of each row and zone, by trilinear interpolation.

    A pixel adds its weights in all 8 bins and all zones as one vector, to `sums` at its lowest bin.
    """
    corners, zones, vector_sums = (
        view_as_lanes(corner_offsets),
        view_as_lanes(zone_weights),
        view_as_lanes(sums),
    )
    # The weight at the fraction f is 1 - f for offset 0, and f for offset 1.
    intercepts = 1 - corners[0], 1 - corners[1], 1 - corners[2]
    slopes = 2 * corners[0] - 1, 2 * corners[1] - 1, 2 * corners[2] - 1
    is_used = np.zeros(N_BINS, np.bool_)
    for bin_index in range(N_BINS):
        vector_sums[bin_index] = splat(0)
    for row in range(N_ROWS):
        for y in range(row * HEIGHT // N_ROWS, (row + 1) * HEIGHT // N_ROWS):
            for x in range(WIDTH):
                red, green, blue = rgb[y, x, 0], rgb[y, x, 1], rgb[y, x, 2]
                log_red, log_green, log_blue = logarithms[red], logarithms[green], logarithms[blue]
                brightness = brightness_table[red + green + blue]
                brightness_bin, brightness_fraction = np.int32(brightness), brightness - np.floor(brightness)
                red_green_bin, red_green_fraction = _interpolate_chroma(chroma_table, log_red - log_green)
                yellow_blue_bin, yellow_blue_fraction = _interpolate_chroma(
                    chroma_table, (log_red + log_green) * np.float32(0.5) - log_blue
                )
                weights = (intercepts[0] + slopes[0] * brightness_fraction) * (
                    intercepts[1] + slopes[1] * red_green_fraction
                )
                lowest_bin = np.uint32(
                    (brightness_bin * CHROMA_BINS + red_green_bin) * CHROMA_BINS + yellow_blue_bin
                )
                vector_sums[lowest_bin] += (
                    weights * (intercepts[2] + slopes[2] * yellow_blue_fraction) * zones[x]
                )
                is_used[lowest_bin] = True
        for bin_index in range(N_BINS):
            if is_used[bin_index]:
                for corner in range(8):
                    offset = ((corner >> 2) * CHROMA_BINS + (corner >> 1 & 1)) * CHROMA_BINS + (corner & 1)
                    for zone in range(len(ZONE_CENTERS)):
                        counts[row, zone, bin_index + offset] += sums[bin_index, 8 * zone + corner]
                vector_sums[bin_index], is_used[bin_index] = splat(0), False
