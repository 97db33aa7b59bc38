"""Histogram equalization of V, the maximum of R, G and B."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors._utils.binning import quantize_uniformly
from reidfuse.extractors._utils.regions import build_row_regions
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop

_LEVEL_DIVISORS = np.maximum(np.arange(256, dtype=np.float32), 1)  # Avoids a division by zero at level 0.
BAND_NAMES = ("head", "torso", "chest", "belly", "thighs", "lower_legs")
ANKLE_ROW = HEIGHT - 4


class Brightness(NamedTuple):
    """Each pixel's V in 0..255, and for each of the 256 levels the fraction of pixels with a lower V."""

    levels: NDArray[np.uint8]
    ranks: NDArray[np.float64]

    def compute_bins(self, n_bins: int) -> NDArray[np.uint8]:
        """Return each pixel's bin index, for `n_bins` uniform bins over the ranks."""
        return np.asarray(cv2.LUT(self.levels, quantize_uniformly(self.ranks.astype(np.float32), n_bins)))


def rank_brightness(rgb: NDArray[np.uint8], mask: NDArray[np.bool_], tie_weight: float = 0.5) -> Brightness:
    """Rank the levels among the pixels in `mask`. Darker pixels have weight 1, and ties `tie_weight`."""
    levels = np.empty((HEIGHT, WIDTH), np.uint8)
    return Brightness(levels, _rank_levels(rgb.ravel(), mask.ravel(), tie_weight, levels.ravel()))


def rank_foreground_brightness(crop: Crop) -> Brightness:
    """Rank the levels among the pixels of the person mask. Call it through `derive`."""
    return rank_brightness(crop.rgb, crop.derive(find_body).mask)


def scale_by_level(
    rgb: np.ndarray, levels: NDArray[np.uint8], target_levels: np.ndarray
) -> NDArray[np.float32]:
    """Map each of the 256 levels of V to its entry in `target_levels`, preserving hue and saturation."""
    gains = cv2.LUT(levels, (target_levels / _LEVEL_DIVISORS).astype(np.float32))
    return np.asarray(cv2.multiply(cv2.max(rgb, (1, 1, 1)), cv2.merge([gains] * 3), dtype=cv2.CV_32F))


def equalize_crop(crop: Crop) -> Crop:
    """Return a crop with equalized brightness, the same mask, and the parts `BAND_NAMES`.

    Call it through `derive`.
    """
    body, (levels, ranks) = crop.derive(find_body), crop.derive(rank_foreground_brightness)
    neck_row, waist_row = body.neck, body.waist
    rib_row, knee_row = (neck_row + waist_row) // 2, (waist_row + ANKLE_ROW) // 2
    row_ranges = (
        (0, neck_row),
        (neck_row, waist_row),
        (neck_row, rib_row),
        (rib_row, waist_row),
        (waist_row, knee_row),
        (knee_row, ANKLE_ROW),
    )
    regions = build_row_regions(body.mask, *row_ranges)
    rgb = cv2.convertScaleAbs(scale_by_level(crop.rgb, levels, 255 * ranks.astype(np.float32)))
    return Crop(rgb).set_cached_result(find_body, replace(body, regions=regions, part_names=BAND_NAMES))


@njit(cache=True, nogil=True, error_model="numpy")
def _rank_levels(rgb: np.ndarray, mask: np.ndarray, tie_weight: float, levels: np.ndarray) -> np.ndarray:
    """Write each pixel's V to `levels`, and return the rank of each level."""
    level_counts, ranks = np.zeros(256, np.int32), np.empty(256)
    for pixel_index in range(len(levels)):
        levels[pixel_index] = max(rgb[3 * pixel_index], rgb[3 * pixel_index + 1], rgb[3 * pixel_index + 2])
    pixel_count = darker_count = 0
    for pixel_index in range(len(levels)):
        level_counts[levels[pixel_index]] += mask[pixel_index]
        pixel_count += mask[pixel_index]
    for level in range(256):
        ranks[level] = (darker_count + tie_weight * level_counts[level]) / pixel_count
        darker_count += level_counts[level]
    return ranks
