"""The ensemble of localized features on stripes (SELF)."""

import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors.crop import Crop
from reidfuse.extractors.histogram.base import StripeExtractor
from reidfuse.extractors.histogram.elf import N_BINS, compute_elf_bins


class StripeELF(StripeExtractor):
    """Histograms of the 29 channels of `ELF` on horizontal stripes [1]_.

    Each stripe has 464 values, ordered by channel and bin. Each histogram sums to 1.

    Parameters
    ----------
    n_stripes : int, default=6
        Stripe k starts at row floor(128 k / n_stripes).
    masked : bool, default=False
        Weight each pixel by its foreground probability.

    References
    ----------
    .. [1] B. Prosser, W.-S. Zheng, S. Gong and T. Xiang, "Person Re-Identification by Support
       Vector Ranking", BMVC 2010.
    """

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        return self._compute_histograms(crop, crop.derive(compute_elf_bins), N_BINS)
