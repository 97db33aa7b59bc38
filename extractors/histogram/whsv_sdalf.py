"""Weighted HSV histograms of the torso and the legs, as in SDALF."""

import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils.regions import FULL_MASK, build_row_regions
from reidfuse.extractors.base import Extractor, split_columns_evenly
from reidfuse.extractors.body.equalization import rank_brightness
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.crop import HEIGHT, Crop
from reidfuse.extractors.histogram.whsv import compute_weighted_hsv


class SDALFWeightedHSV(Extractor):
    """The weighted HSV histograms of [1]_: torso and legs, with no mask and no head.

    A pixel is weighted by its proximity to the axis of symmetry. The torso and the legs each have 16 bins
    of hue, 16 of saturation and 4 of histogram-equalized value. All 72 values together sum to 1.

    References
    ----------
    .. [1] M. Farenzena, L. Bazzani, A. Perina, V. Murino and M. Cristani, "Person Re-Identification
       by Symmetry-Driven Accumulation of Local Features", CVPR 2010.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        body = crop.derive(find_body)
        regions = build_row_regions(FULL_MASK, (body.neck, body.waist), (body.waist, HEIGHT))
        return compute_weighted_hsv(crop, rank_brightness(crop.rgb, FULL_MASK), regions) / np.float32(2)

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of the torso and of the legs."""
        return split_columns_evenly(("torso", "legs"), self.get_descriptor_length())
