"""Black-Value-Tint histograms of body parts."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors._utils.color_spaces import convert_to_hsv
from reidfuse.extractors.body.equalization import rank_foreground_brightness
from reidfuse.extractors.crop import Crop
from reidfuse.extractors.histogram.base import PartExtractor

MAX_BLACK_VALUE, MAX_GRAY_SATURATION = 0.2, 0.08
N_GRAYS, N_HUES, N_SATURATIONS = 8, 16, 4
N_BINS = 1 + N_GRAYS + N_HUES * N_SATURATIONS


class BVT(PartExtractor):
    """Black-Value-Tint histograms on six body parts [1]_.

    The hue of a dark or unsaturated pixel is noise, so such pixels have separate bins. Each part has 73
    values that sum to 1: black (V < 0.2), 8 grays (S < 0.08) by their value, equalized over the
    person mask, and 16 hues × 4 saturations.

    References
    ----------
    .. [1] D. S. Cheng, M. Cristani, M. Stoppa, L. Bazzani and V. Murino, "Custom Pictorial
       Structures for Re-identification", BMVC 2011.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        hsv_planes = crop.derive(convert_to_hsv)
        bins = crop.derive(rank_foreground_brightness).compute_bins(N_GRAYS)
        _assign_color_bins(hsv_planes.reshape(3, -1), bins.ravel())
        return self._compute_histograms(crop, bins[None], N_BINS)


@njit(cache=True, nogil=True)
def _assign_color_bins(hsv_planes: np.ndarray, bins: np.ndarray) -> None:
    """Replace each pixel's gray bin index in `bins` with its index among all `N_BINS` bins."""
    for pixel_index in range(len(bins)):
        hue, saturation, value = (
            hsv_planes[0, pixel_index],
            hsv_planes[1, pixel_index],
            hsv_planes[2, pixel_index],
        )
        tint_bin = N_SATURATIONS * _quantize_fraction(hue, N_HUES) + _quantize_fraction(
            saturation, N_SATURATIONS
        )
        is_gray, is_black = saturation < np.float32(MAX_GRAY_SATURATION), value < np.float32(MAX_BLACK_VALUE)
        bins[pixel_index] = 0 if is_black else 1 + (bins[pixel_index] if is_gray else N_GRAYS + tint_bin)


@njit(inline="always")
def _quantize_fraction(fraction: np.float32, n_levels: int) -> np.int32:
    return min(np.int32(fraction * np.float32(n_levels)), np.int32(n_levels - 1))
