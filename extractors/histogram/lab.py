"""CIELAB histograms of body parts."""

import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils.binning import quantize_by_edges
from reidfuse.extractors._utils.color_spaces import convert_to_lab
from reidfuse.extractors.crop import Crop
from reidfuse.extractors.histogram.base import PartExtractor
from reidfuse.extractors.tables import get_bin_edges

N_BINS = 10


class LabHistogram(PartExtractor):
    """Histograms of L, a and b on six body parts, with quantile bins [1]_.

    The 180 values are ordered by part, channel and bin. Each histogram sums to 1.

    References
    ----------
    .. [1] M. Eisenbach, A. Kolarow, A. Vorndran, J. Niebling and H.-M. Gross, "Evaluation of Multi
       Feature Fusion at Score-Level for Appearance-based Person Re-Identification", IJCNN 2015.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        bins = quantize_by_edges(crop.derive(convert_to_lab), get_bin_edges("lab"))
        return self._compute_histograms(crop, bins, N_BINS)
