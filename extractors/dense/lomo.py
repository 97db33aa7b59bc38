"""Local Maximal Occurrence: histograms of sliding windows, and the maximum of each bin along a row.

Many pixels lie exactly on a bin edge, so the codes use float64 in the authors' order of operations.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.data.utils.validation import check_boolean
from reidfuse.extractors.base import Extractor, group_columns_by_stripe
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.dense._retinex import apply_retinex

N_SCALES = 3
WINDOW_STRIDE = 5
WINDOW_SIZE = 2 * WINDOW_STRIDE
COLOR_BINS = 8**3
TEXTURE_BINS = 3**4
TEXTURE_RADII = (3, 5)
TEXTURE_TOLERANCE = 0.3
N_REGIONS = 6

# The center of each row of windows, ordered by scale, in pixel rows of the crop.
_ROW_CENTERS = np.concatenate(
    [
        np.arange(WINDOW_STRIDE, (HEIGHT >> level) - WINDOW_STRIDE + 1, WINDOW_STRIDE) << level
        for level in range(N_SCALES)
    ]
)
_HISTOGRAM_BIN_COUNTS = (COLOR_BINS, *(TEXTURE_BINS for _ in TEXTURE_RADII))
_LOG_COUNTS = np.log1p(np.arange(WINDOW_SIZE**2 + 1, dtype=np.float32))
# Digits from high to low: down, left, up, right.
_MIRROR_PERMUTATION = np.arange(TEXTURE_BINS).reshape(3, 3, 3, 3).swapaxes(1, 3).ravel()


class LOMO(Extractor):
    """The Local Maximal Occurrence descriptor of [1]_: 26,960 non-negative values.

    Joint HSV colors (512 bins) and scale-invariant local ternary patterns (SILTP, 81 bins, radii 3 and 5)
    are counted in 10 × 10 windows at three scales. Each row of windows keeps the largest count of every bin,
    which tolerates a change of viewpoint. Values are log(1 + count), ordered by block (color, radius 3,
    radius 5), scale, row and bin, and each block has unit length.

    Parameters
    ----------
    retinex : bool, default=True
        Normalize the illumination before counting colors. This Retinex has the paper's two scales, but
        divides by the square root of the surround.
    mirror : bool, default=False
        Average with the descriptor of the mirrored crop, before normalizing. That one is a permutation of
        the texture bins, and approximate in that the windows are mirrored along with the image: they omit
        its first few columns instead of its last.

    References
    ----------
    .. [1] S. Liao, Y. Hu, X. Zhu and S. Z. Li, "Person Re-identification by Local Maximal Occurrence
       Representation and Metric Learning", CVPR 2015.
    """

    native_distance = "cosine"

    def __init__(self, *, retinex: bool = True, mirror: bool = False) -> None:
        self.retinex = retinex
        self.mirror = mirror

    def check_parameters(self) -> None:
        check_boolean(retinex=self.retinex, mirror=self.mirror)

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        """Return the descriptor of one crop."""
        textures = crop.derive(_compute_texture_rows)
        if self.mirror:
            textures = [(rows + rows[:, _MIRROR_PERMUTATION]) / 2 for rows in textures]
        histogram_blocks = [
            _compute_color_rows(crop.derive(apply_retinex) if self.retinex else crop.rgb),
            *textures,
        ]
        return np.concatenate([block.ravel() / np.linalg.norm(block) for block in histogram_blocks])

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of six equal bands. A row of windows is assigned by its center."""
        self.check_parameters()
        row_stripes = _ROW_CENTERS * N_REGIONS // HEIGHT
        return group_columns_by_stripe(
            np.concatenate([row_stripes.repeat(n_bins) for n_bins in _HISTOGRAM_BIN_COUNTS])
        )


def _compute_color_rows(rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
    pyramid = [np.empty((HEIGHT, WIDTH), np.uint16)]
    _write_color_codes(rgb.ravel(), pyramid[0].ravel())
    while len(pyramid) < N_SCALES:
        pyramid.append(_downsample_color_codes(pyramid[-1]))
    return np.concatenate([_compute_row_maxima(codes, COLOR_BINS) for codes in pyramid])


def _compute_texture_rows(crop: Crop) -> list[NDArray[np.float32]]:
    pyramid = [np.floor(crop.rgb @ np.array([0.298936, 0.587043, 0.114021]) + 0.5) / 255]
    while len(pyramid) < N_SCALES:
        gray = pyramid[-1]
        pyramid.append((gray[::2, ::2] + gray[1::2, ::2] + gray[::2, 1::2] + gray[1::2, 1::2]) / 4)
    code_pyramids = [[_compute_texture_codes(gray, radius) for gray in pyramid] for radius in TEXTURE_RADII]
    return [
        np.concatenate([_compute_row_maxima(codes, TEXTURE_BINS) for codes in code_pyramid])
        for code_pyramid in code_pyramids
    ]


@njit(cache=True, nogil=True, error_model="numpy")
def _write_color_codes(flat_rgb: NDArray[np.uint8], codes: NDArray[np.uint16]) -> None:
    """Write hue + 8 saturation + 64 value, each in 0..7. The arrays are flat, so that the loop vectorizes."""
    for pixel_index in range(len(codes)):
        red, green, blue = (
            flat_rgb[3 * pixel_index] / 255,
            flat_rgb[3 * pixel_index + 1] / 255,
            flat_rgb[3 * pixel_index + 2] / 255,
        )
        max_channel, min_channel = max(red, green, blue), min(red, green, blue)
        hue_offset, channel_difference = (
            (0.0, green - blue)
            if red == max_channel
            else (1 / 3, blue - red)
            if green == max_channel
            else (2 / 3, red - green)
        )
        hue = (
            hue_offset + 1 / 6 * channel_difference / (max_channel - min_channel)
            if max_channel > min_channel
            else 0.0
        )
        hue = hue + 1 if hue < 0 else hue
        saturation = 1 - min_channel / max_channel if max_channel > 0 else 0.0
        codes[pixel_index] = (
            min(int(8 * hue), 7) + 8 * min(int(8 * saturation), 7) + 64 * min(int(8 * max_channel), 7)
        )


@njit(cache=True, nogil=True)
def _downsample_color_codes(codes: NDArray[np.uint16]) -> NDArray[np.uint16]:
    """Average each of the three octal digits over 2 × 2 pixels, rounding down."""
    downsampled_codes = np.empty((codes.shape[0] // 2, codes.shape[1] // 2), np.uint16)
    for y in range(downsampled_codes.shape[0]):
        upper_row, lower_row = codes[2 * y], codes[2 * y + 1]
        for x in range(downsampled_codes.shape[1]):
            top_left, top_right = upper_row[2 * x], upper_row[2 * x + 1]
            bottom_left, bottom_right = lower_row[2 * x], lower_row[2 * x + 1]
            code = 0
            for digit_mask in 0o007, 0o070, 0o700:
                top_sum = (top_left & digit_mask) + (top_right & digit_mask)
                code += (top_sum + (bottom_left & digit_mask) + (bottom_right & digit_mask)) // 4 & digit_mask
            downsampled_codes[y, x] = code
    return downsampled_codes


@njit(cache=True, nogil=True)
def _compute_texture_codes(gray: NDArray[np.float64], radius: int) -> NDArray[np.uint16]:
    """Return SILTP codes. The right, upper, left and lower neighbor are base-3 digits 0 to 3."""
    height, width = gray.shape
    codes = np.empty((height, width), np.uint16)
    padded_row = np.empty(width + 2 * radius)
    for y in range(height):
        row, upper_row, lower_row = gray[y], gray[max(y - radius, 0)], gray[min(y + radius, height - 1)]
        left_view, center_view, right_view = padded_row, padded_row[radius:], padded_row[2 * radius :]
        for x in range(radius):
            left_view[x], center_view[width + x] = row[0], row[-1]
        for x in range(width):
            center_view[x] = row[x]
        for x in range(width):
            lower_limit, upper_limit = (1 - TEXTURE_TOLERANCE) * row[x], (1 + TEXTURE_TOLERANCE) * row[x]
            code = 0
            for neighbor in lower_row[x], left_view[x], upper_row[x], right_view[x]:
                code = 3 * code + (neighbor < lower_limit) + 2 * (neighbor > upper_limit)
            codes[y, x] = code
    return codes


@njit(cache=True, nogil=True)
def _compute_row_maxima(codes: NDArray[np.uint16], n_bins: int) -> NDArray[np.float32]:
    """Return log(1 + the largest count in a window), for each row of windows and each bin.

    A row has at most eight windows, and a count is at most 100. So one 64-bit integer holds a bin's
    counts for the whole row, a byte each, and one addition counts a pixel in both of its windows.
    """
    n_rows, n_windows = codes.shape[0] // WINDOW_STRIDE - 1, codes.shape[1] // WINDOW_STRIDE - 1
    half_row_counts = np.zeros((n_rows + 1, n_bins), np.int64)
    for cell in range(n_windows + 1):
        increment = 0
        for window in range(max(cell - 1, 0), min(cell + 1, n_windows)):
            increment += 1 << 8 * window
        for y in range(WINDOW_STRIDE * (n_rows + 1)):
            for x in range(WINDOW_STRIDE):
                half_row_counts[y // WINDOW_STRIDE, codes[y, WINDOW_STRIDE * cell + x]] += increment

    maxima = np.empty((n_rows, n_bins), np.float32)
    for row in range(n_rows):
        for code in range(n_bins):
            packed_counts = half_row_counts[row, code] + half_row_counts[row + 1, code]
            max_count = 0
            for window in range(8):
                max_count = max(max_count, packed_counts >> 8 * window & 0xFF)
            maxima[row, code] = _LOG_COUNTS[max_count]
    return maxima
