"""A person's axes of asymmetry and symmetry, after Farenzena et al. (CVPR 2010)."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.extractors.crop import HEIGHT, WIDTH


class _AxisSearch:
    """A search for an axis in `first_row`..`last_row`, which compares `radius` rows on each side.

    A quadratic penalty, which is 1 at distance `penalty_scale` from `expected_row`, regularizes the
    position. Without it the axes vary between images of one person, and matching accuracy drops.
    """

    def __init__(
        self, first_row: int, last_row: int, *, expected_row: int, penalty_scale: int, radius: int
    ) -> None:
        self.first_row, self.radius = first_row, radius
        self.penalties = ((np.arange(first_row, last_row + 1) - expected_row) / penalty_scale) ** 2

    def find_position(self, planes: np.ndarray, color_weight: float = 1, area_weight: float = 1) -> int:
        """Return the minimum-cost row, given the weights of the color and area differences across it."""
        flipped_planes, costs = planes[:, ::-1].copy(), np.empty((2, len(self.penalties)))
        _compare_sides(np.ascontiguousarray(planes), flipped_planes, self.first_row, self.radius, costs)
        total_costs = color_weight * costs[0] + area_weight * costs[1] + self.penalties
        return self.first_row + int(total_costs.argmin())


NECK_AXIS = _AxisSearch(
    round(0.1 * HEIGHT), round(0.25 * HEIGHT), expected_row=21, penalty_scale=12, radius=HEIGHT // 4
)
WAIST_AXIS = _AxisSearch(
    round(0.4 * HEIGHT), round(0.65 * HEIGHT), expected_row=62, penalty_scale=24, radius=HEIGHT // 4
)
SYMMETRY_AXIS = _AxisSearch(
    WIDTH // 4, 3 * WIDTH // 4, expected_row=WIDTH // 2, penalty_scale=16, radius=WIDTH // 4
)


def find_axes(hsv_planes: NDArray[np.float32], mask: NDArray[np.bool_]) -> tuple[int, int, int, int]:
    """Return the first row of the torso and of the legs, and the column of each one's symmetry axis.

    The neck maximizes the area difference. The waist maximizes the color difference and minimizes the area
    difference. The vertical axes minimize both. A column is the first one to the right of its axis.
    """
    planes = np.concatenate([hsv_planes, mask[None]], dtype=np.float32)
    neck = NECK_AXIS.find_position(planes, color_weight=0, area_weight=-1)
    waist = WAIST_AXIS.find_position(planes, color_weight=-1, area_weight=1)
    torso_planes, leg_planes = planes[:, neck:waist].swapaxes(1, 2), planes[:, waist:].swapaxes(1, 2)
    return neck, waist, SYMMETRY_AXIS.find_position(torso_planes), SYMMETRY_AXIS.find_position(leg_planes)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _compare_sides(
    planes: np.ndarray, flipped_planes: np.ndarray, first_row: int, radius: int, costs: np.ndarray
) -> None:
    """Write the color and area differences between the two sides of each candidate row, in 0..1."""
    _, height, width = planes.shape
    # `flipped_planes` orders the rows above the axis by distance, so one flat loop pairs all pixels.
    upper_pixels, lower_pixels = flipped_planes.reshape(4, -1), planes.reshape(4, -1)
    max_difference = 1e-9
    for candidate_index in range(costs.shape[1]):
        row = first_row + candidate_index
        pixel_count = min(radius, row) * width
        color_difference = pair_count = area_difference = np.float32(0)
        for pixel_offset in range(pixel_count):
            upper_index, lower_index = (
                np.uintp((height - row) * width + pixel_offset),
                np.uintp(row * width + pixel_offset),
            )
            hue_delta = abs(upper_pixels[0, upper_index] - lower_pixels[0, lower_index])
            hue_delta = min(hue_delta, np.float32(1) - hue_delta)
            saturation_delta = upper_pixels[1, upper_index] - lower_pixels[1, lower_index]
            value_delta = upper_pixels[2, upper_index] - lower_pixels[2, lower_index]
            pair_weight = upper_pixels[3, upper_index] * lower_pixels[3, lower_index]
            color_difference += pair_weight * np.sqrt(
                hue_delta * hue_delta + saturation_delta * saturation_delta + value_delta * value_delta
            )
            pair_count += pair_weight
            area_difference += lower_pixels[3, lower_index] - upper_pixels[3, upper_index]
        costs[0, candidate_index] = color_difference / max(float(pair_count), 1.0)
        # Not normalized by its maximum, as mask noise would then dominate the color term.
        costs[1, candidate_index] = abs(area_difference) / pixel_count
        max_difference = max(max_difference, costs[0, candidate_index])
    for candidate_index in range(costs.shape[1]):
        costs[0, candidate_index] /= max_difference
