"""The ensemble of localized features (ELF) of body parts."""

from functools import cache
from math import sqrt

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils import filter_bank
from reidfuse.extractors._utils.binning import quantize_by_edges
from reidfuse.extractors._utils.color_spaces import convert_to_float_rgb, convert_to_hsv, split_planes
from reidfuse.extractors._utils.filter_bank import FilterBank, build_gabor_kernel, normalize_kernel
from reidfuse.extractors.crop import Crop
from reidfuse.extractors.histogram.base import PartExtractor
from reidfuse.extractors.tables import get_bin_edges

N_BINS = 16
SCHMID_RADIUS = 24
SCHMID_MAX_TAUS = {2: 1, 4: 2, 6: 3, 8: 3, 10: 4}
"""For each sigma, the maximum tau. The minimum is 1."""
GABOR_PARAMETERS = ((0.3, 4, 2), (0.3, 8, 2), (0.4, 4, 1), (0.4, 8, 1))
"""Aspect ratio, wavelength and variance. `StripeFeature` uses the third value as the standard deviation."""


class ELF(PartExtractor):
    """Histograms of the 29 color and texture channels of [1]_ on six body parts.

    The channels are R, G, B, H, S, Y, Cb, Cr, and 13 Schmid and 8 Gabor filters on Y. The 2,784
    values are ordered by part, channel and bin, with 16 quantile bins. Each histogram sums to 1.

    References
    ----------
    .. [1] D. Gray and H. Tao, "Viewpoint Invariant Pedestrian Recognition with an Ensemble of
       Localized Features", ECCV 2008.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        return self._compute_histograms(crop, crop.derive(compute_elf_bins), N_BINS)


def compute_elf_bins(crop: Crop) -> NDArray[np.uint8]:
    """Return each pixel's bin in each channel, of shape (29, 128, 48)."""
    return quantize_by_edges(compute_elf_channels(crop), get_bin_edges("elf"))


def compute_elf_channels(crop: Crop) -> NDArray[np.float32]:
    """Return the color channels and the filter responses, of shape (29, 128, 48)."""
    rgb = crop.derive(convert_to_float_rgb)
    luma, red_chroma, blue_chroma = split_planes(cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb))
    color_planes = [split_planes(rgb), crop.derive(convert_to_hsv)[:2], [luma, blue_chroma, red_chroma]]
    return np.concatenate([*color_planes, _build_filter_bank().compute_responses(luma)])


@cache
def _build_filter_bank() -> FilterBank:
    radius = np.hypot(*filter_bank.build_rotated_grid(SCHMID_RADIUS))
    schmid_kernels = [
        normalize_kernel(np.cos(np.pi * tau * radius / sigma) * np.exp(-(radius**2) / (2 * sigma**2)))
        for sigma, max_tau in SCHMID_MAX_TAUS.items()
        for tau in range(1, max_tau + 1)
    ]
    gabor_kernels = [
        build_gabor_kernel(aspect_ratio, wavelength, sqrt(variance), degrees, n_sigmas=3)
        for aspect_ratio, wavelength, variance in GABOR_PARAMETERS
        for degrees in (0, 90)
    ]
    return FilterBank(schmid_kernels + gabor_kernels)
