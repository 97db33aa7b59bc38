"""HSV histograms of body parts, weighted by proximity to the body's axes."""

import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils.binning import compute_histograms, quantize_uniformly
from reidfuse.extractors._utils.color_spaces import convert_to_hsv
from reidfuse.extractors._utils.regions import Regions
from reidfuse.extractors.body.equalization import Brightness, rank_foreground_brightness
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.histogram.base import PartExtractor

N_BINS = 16  # For both hue and saturation.
N_VALUE_BINS = 4
AXIS_SIGMA = WIDTH / 5

# Row k holds the column weights for an axis on the left edge of column k.
_AXIS_OFFSETS = np.arange(WIDTH) + 0.5 - np.arange(WIDTH)[:, None]
_AXIS_WEIGHTS = np.exp(-0.5 * (_AXIS_OFFSETS / AXIS_SIGMA) ** 2).astype(np.float32)


class WeightedHSV(PartExtractor):
    """The weighted HSV histograms of [1]_ on six body parts.

    A pixel's weight is a Gaussian of its distance to the axis of the torso or the legs. Each part has 36
    values that sum to 1: 16 bins of hue, 16 of saturation and 4 of value, equalized over the person.

    References
    ----------
    .. [1] M. Farenzena, L. Bazzani, A. Perina, V. Murino and M. Cristani, "Person Re-Identification
       by Symmetry-Driven Accumulation of Local Features", CVPR 2010.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        brightness = crop.derive(rank_foreground_brightness)
        return compute_weighted_hsv(crop, brightness, crop.derive(find_body).regions)


def compute_weighted_hsv(crop: Crop, brightness: Brightness, regions: Regions) -> NDArray[np.float32]:
    """Return 36 values that sum to 1 for each region, concatenated."""
    body, hsv_planes = crop.derive(find_body), crop.derive(convert_to_hsv)
    bins = np.empty(hsv_planes.shape, np.uint8)
    bins[:2], bins[2] = quantize_uniformly(hsv_planes[:2], N_BINS), brightness.compute_bins(N_VALUE_BINS)
    weights = _AXIS_WEIGHTS[[body.torso_column, body.leg_column]].repeat([body.waist, HEIGHT - body.waist], 0)
    frequencies = compute_histograms(bins, N_BINS, regions, weights).reshape(-1, 3 * N_BINS)
    return frequencies[:, : 2 * N_BINS + N_VALUE_BINS].ravel() / np.float32(3)
