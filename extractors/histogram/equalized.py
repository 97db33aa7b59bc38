"""Histogram features of a crop with equalized brightness."""

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.validation import check_choice
from reidfuse.extractors.base import Extractor, split_columns_evenly
from reidfuse.extractors.body.equalization import BAND_NAMES, equalize_crop
from reidfuse.extractors.crop import Crop
from reidfuse.extractors.histogram.bvt import BVT
from reidfuse.extractors.histogram.elf import ELF
from reidfuse.extractors.histogram.lab import LabHistogram
from reidfuse.extractors.histogram.stripe_elf import StripeELF
from reidfuse.extractors.histogram.whsv import WeightedHSV

WRAPPED_EXTRACTORS: dict[str, Extractor] = {
    "lab": LabHistogram(),
    "bvt": BVT(),
    "whsv": WeightedHSV(),
    "elf": ELF(),
}
WRAPPED_EXTRACTORS["self"] = StripeELF(masked=True)


class Equalized(Extractor):
    """A histogram feature that is more robust to illumination and pose, for use without a learned metric.

    The brightness is equalized over the person first. The six parts are the head, torso, chest, belly,
    thighs and lower legs: unlike left and right halves, these are invariant to the person's orientation.

    Parameters
    ----------
    feature : {"lab", "bvt", "whsv", "elf", "self"}, default="lab"
        With "self", the regions are stripes instead of parts, and pixels are weighted by the person mask.
    """

    def __init__(self, *, feature: str = "lab") -> None:
        self.feature = feature

    def check_parameters(self) -> None:
        check_choice(list(WRAPPED_EXTRACTORS), feature=self.feature)

    def describe(self, crop: Crop) -> np.ndarray:
        return WRAPPED_EXTRACTORS[self.feature].describe(crop.derive(equalize_crop))

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of each part or stripe, from top to bottom."""
        if self.feature == "self":
            return WRAPPED_EXTRACTORS["self"].regions()
        return split_columns_evenly(BAND_NAMES, self.get_descriptor_length())
