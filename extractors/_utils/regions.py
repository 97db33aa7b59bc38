"""Regions of a crop as lists of pixel indices, which are faster to iterate than masks."""

from typing import NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors.crop import HEIGHT, WIDTH

MIN_PIXEL_COUNT = 20
FULL_MASK = np.ones((HEIGHT, WIDTH), bool)


class Regions(NamedTuple):
    """Non-empty, possibly overlapping regions. Region k is ``pixel_indices[k, : pixel_counts[k]]``."""

    pixel_indices: NDArray[np.uint16]
    pixel_counts: NDArray[np.intp]

    def build_masks(self) -> NDArray[np.bool_]:
        """Return the regions as masks, of shape (n_regions, 128, 48)."""
        masks = np.zeros((len(self.pixel_counts), HEIGHT, WIDTH), bool)
        for mask, indices, pixel_count in zip(masks, self.pixel_indices, self.pixel_counts, strict=True):
            mask.put(indices[:pixel_count], True)
        return masks


def build_regions(mask: NDArray[np.bool_], *boxes: tuple[int, int, int, int]) -> Regions:
    """Intersect `mask` with each (top, bottom, left, right) box.

    An intersection with fewer than `MIN_PIXEL_COUNT` pixels is replaced by the whole box.
    """
    regions = Regions(np.empty((len(boxes), mask.size), np.uint16), np.empty(len(boxes), np.intp))
    _write_pixel_indices(mask, np.array(boxes), *regions)
    return regions


def build_row_regions(mask: NDArray[np.bool_], *row_ranges: tuple[int, int]) -> Regions:
    """Call `build_regions` with a full-width box for each (top, bottom) of `row_ranges`."""
    return build_regions(mask, *((top, bottom, 0, WIDTH) for top, bottom in row_ranges))


@njit(cache=True, nogil=True)
def _write_pixel_indices(
    mask: np.ndarray, boxes: np.ndarray, pixel_indices: np.ndarray, pixel_counts: np.ndarray
) -> None:
    for box_index in range(len(boxes)):
        for ignores_mask in False, True:
            pixel_count = 0
            for y in range(boxes[box_index, 0], boxes[box_index, 1]):
                for x in range(boxes[box_index, 2], boxes[box_index, 3]):
                    # The next pixel overwrites an excluded one, which avoids a branch.
                    pixel_indices[box_index, np.uintp(pixel_count)] = y * WIDTH + x
                    pixel_count += mask[y, np.uintp(x)] | ignores_mask
            pixel_counts[box_index] = pixel_count
            if pixel_count >= MIN_PIXEL_COUNT:
                break
