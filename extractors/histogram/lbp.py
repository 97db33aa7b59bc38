"""Uniform local binary patterns of body parts."""

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors._utils.color_spaces import convert_to_gray
from reidfuse.extractors.crop import Crop
from reidfuse.extractors.histogram.base import PartExtractor

N_CODES = 59


class LBP(PartExtractor):
    """Histograms of uniform local binary patterns [1]_ on six body parts.

    Each part has 59 values that sum to 1: the 58 patterns of 8 neighbors at radius 1 that have
    at most two bit transitions, and one bin for all other patterns. See `compute_lbp_codes`.

    References
    ----------
    .. [1] T. Ojala, M. Pietikäinen and T. Mäenpää, "Multiresolution Gray-Scale and Rotation
       Invariant Texture Classification with Local Binary Patterns", TPAMI 24(7), 2002.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        return self._compute_histograms(crop, compute_lbp_codes(crop.derive(convert_to_gray))[None], N_CODES)


def compute_lbp_codes(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return each pixel's code in 0..58, as scikit-image's ``local_binary_pattern(…, "nri_uniform")``.

    Bit 0 is the neighbor on the right and the bits run counterclockwise. A bit is set where the
    neighbor is at least as bright as the center. Diagonal neighbors are interpolated, and the
    image is black beyond its border.
    """
    padded_image = np.zeros((image.shape[0] + 2, image.shape[1] + 2), np.float32)
    padded_image[1:-1, 1:-1] = image
    return np.asarray(cv2.LUT(_compute_patterns(padded_image), _PATTERN_TO_CODE))


def _build_code_table() -> NDArray[np.uint8]:
    """Return the code of each 8-bit pattern. Uniform patterns are ordered by bit count, then by rotation."""
    codes = np.full(256, N_CODES - 1, np.uint8)
    codes[0], codes[255] = 0, N_CODES - 2
    for bit_count in range(1, 8):
        base_pattern = 2**bit_count - 1
        for rotation in range(8):
            pattern = (base_pattern >> rotation | base_pattern << (8 - rotation)) & 255
            codes[pattern] = 1 + 8 * (bit_count - 1) + rotation
    return codes


_PATTERN_TO_CODE = _build_code_table()

# Interpolating at √½ along both axes weights the corner pixel by ½ and the two adjacent ones by √½ - ½.
_CORNER_WEIGHT = np.float32(1 + np.sqrt(2))


@njit(cache=True, nogil=True)
def _compute_patterns(padded_image: np.ndarray) -> np.ndarray:
    patterns = np.empty((padded_image.shape[0] - 2, padded_image.shape[1] - 2), np.uint8)
    for y in range(patterns.shape[0]):
        upper_row, row, lower_row = padded_image[y], padded_image[y + 1], padded_image[y + 2]
        for x in range(patterns.shape[1]):
            center = row[x + 1]
            right_delta, left_delta = row[x + 2] - center, row[x] - center
            up_delta, down_delta = upper_row[x + 1] - center, lower_row[x + 1] - center
            patterns[y, x] = (
                (right_delta >= 0)
                | (right_delta + up_delta + _CORNER_WEIGHT * (upper_row[x + 2] - center) >= 0) << 1
                | (up_delta >= 0) << 2
                | (up_delta + left_delta + _CORNER_WEIGHT * (upper_row[x] - center) >= 0) << 3
                | (left_delta >= 0) << 4
                | (left_delta + down_delta + _CORNER_WEIGHT * (lower_row[x] - center) >= 0) << 5
                | (down_delta >= 0) << 6
                | (down_delta + right_delta + _CORNER_WEIGHT * (lower_row[x + 2] - center) >= 0) << 7
            )
    return patterns
