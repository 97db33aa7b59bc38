"""Base classes for histograms of body parts and of horizontal stripes."""

from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_boolean, check_integer
from reidfuse.extractors._utils.binning import UNIFORM_WEIGHTS, compute_histograms
from reidfuse.extractors._utils.regions import FULL_MASK, Regions, build_row_regions
from reidfuse.extractors.base import Extractor, get_stripe_names, split_columns_evenly
from reidfuse.extractors.body.parts import BACKGROUND_WEIGHT, PART_NAMES, find_body
from reidfuse.extractors.crop import HEIGHT, Crop


class PartExtractor(Extractor):
    """An extractor whose descriptor is one block for each body part."""

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of the head, the torso, its two halves and the two legs."""
        return split_columns_evenly(PART_NAMES, self.get_descriptor_length())

    def _compute_histograms(self, crop: Crop, bins: NDArray[np.uint8], n_bins: int) -> NDArray[np.float32]:
        return compute_histograms(bins, n_bins, crop.derive(find_body).regions).ravel()


class StripeExtractor(Extractor):
    """An extractor whose descriptor is one block for each horizontal stripe."""

    def __init__(self, *, n_stripes: int = 6, masked: bool = False) -> None:
        self.n_stripes = n_stripes
        self.masked = masked

    def check_parameters(self) -> None:
        check_boolean(masked=self.masked)
        check_integer(1, n_stripes=self.n_stripes)
        if self.n_stripes > HEIGHT:
            raise InputError(f"`n_stripes` must be at most {HEIGHT}, got {self.n_stripes}.")

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of each stripe, from top to bottom."""
        n_columns = self.get_descriptor_length()
        return split_columns_evenly(get_stripe_names(self.n_stripes), n_columns)

    def _compute_histograms(self, crop: Crop, bins: NDArray[np.uint8], n_bins: int) -> NDArray[np.float32]:
        weights = UNIFORM_WEIGHTS
        if self.masked:
            weights = np.maximum(crop.derive(find_body).foreground, BACKGROUND_WEIGHT)
        return compute_histograms(bins, n_bins, _build_stripes(self.n_stripes), weights).ravel()


@cache
def _build_stripes(n_stripes: int) -> Regions:
    boundary_rows = [index * HEIGHT // n_stripes for index in range(n_stripes + 1)]
    return build_row_regions(FULL_MASK, *pairwise(boundary_rows))
