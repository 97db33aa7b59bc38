"""The person mask and the body parts of a crop. ``crop.derive(find_body)`` returns them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils.color_spaces import convert_to_hsv, convert_to_lab
from reidfuse.extractors._utils.regions import Regions, build_regions
from reidfuse.extractors.body.axes import find_axes
from reidfuse.extractors.body.segmentation import SpatialPrior, estimate_foreground
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.tables import cache_table_values, get_average_mask

PART_NAMES = ("head", "torso", "left_torso", "right_torso", "left_leg", "right_leg")
MIN_MASK_FRACTION = 0.15
BACKGROUND_WEIGHT = 1e-3
"""The minimum weight of a pixel under a soft mask, so that no stripe has a total weight of 0."""


@dataclass(frozen=True)
class Body:
    """The person in a 128×48 crop. Left and right are the viewer's.

    Attributes
    ----------
    foreground : float32 ndarray of shape (128, 48)
        The probability that a pixel shows the person.
    mask : bool ndarray of shape (128, 48)
        The foreground as one connected component without holes.
    neck, waist : int
        The first row of the torso and of the legs.
    torso_column, leg_column : int
        The first column to the right of each axis of symmetry.
    regions : Regions
        The pixels of each of `part_names`, in that order.
    """

    foreground: NDArray[np.float32]
    mask: NDArray[np.bool_]
    neck: int
    waist: int
    torso_column: int
    leg_column: int
    regions: Regions
    part_names: tuple[str, ...] = PART_NAMES

    @cached_property
    def parts(self) -> dict[str, NDArray[np.bool_]]:
        """A non-empty mask of shape (128, 48) for each part, by its name."""
        return dict(zip(self.part_names, self.regions.build_masks(), strict=True))


def find_body(crop: Crop) -> Body:
    """Segment the person and divide the mask into body parts, without a trained detector."""
    foreground = estimate_foreground(crop.derive(convert_to_lab), _get_average_prior())
    mask = _extract_largest_component(foreground > 0.5)
    if np.count_nonzero(mask) < MIN_MASK_FRACTION * mask.size:
        foreground = get_average_mask().copy()
        mask = foreground > 0.5

    neck, waist, torso_column, leg_column = find_axes(crop.derive(convert_to_hsv), mask)
    head_box, torso_box = (0, neck, 0, WIDTH), (neck, waist, 0, WIDTH)
    half_torso_boxes = (neck, waist, 0, torso_column), (neck, waist, torso_column, WIDTH)
    leg_boxes = (waist, HEIGHT, 0, leg_column), (waist, HEIGHT, leg_column, WIDTH)
    regions = build_regions(mask, head_box, torso_box, *half_torso_boxes, *leg_boxes)
    return Body(foreground, mask, neck, waist, torso_column, leg_column, regions)


@cache_table_values
def _get_average_prior() -> SpatialPrior:
    return SpatialPrior(get_average_mask())


def _extract_largest_component(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Return the largest connected component, with its holes filled."""
    component = np.zeros(mask.shape, np.uint8)
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    if contours:
        cv2.drawContours(component, [max(contours, key=cv2.contourArea)], 0, 1, cv2.FILLED)
    return component.view(np.bool_)
