"""Detect boxes that are not (x, y, width, height) in pixels, and so would crop the wrong regions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError

# The minimum numbers of distinct boxes to infer a unit from. Non-integer coordinates need fewer,
# because they suggest a unit conversion.
_MIN_DECIMAL_BOX_COUNT, _MIN_BOX_COUNT = 3, 12
_MAX_PERCENT = 101  # 100, plus a tolerance for rounding and for boxes that cross the frame's edge.
_MIN_FRAME_SIDE = 200


def check_box_units(
    boxes: NDArray[np.float64], read_frame_size: Callable[[], tuple[int, int] | None], error_location: str
) -> None:
    """Raise `InputError` if one camera's boxes are fractions, percentages or pairs of corners."""
    boxes = np.unique(boxes[(boxes[:, 2:] > 0).all(axis=1)], axis=0)
    if not len(boxes):
        return
    box_origins, box_sizes = boxes[:, :2], boxes[:, 2:]
    error_hint = "Give each box's left edge, top edge and size in pixels."
    if box_sizes.max() <= 1.01 and (box_sizes < 1).any():
        raise InputError(
            f"{error_location}: the boxes are fractions of the frame, as none is larger than 1. {error_hint}"
        )

    min_box_count = _MIN_DECIMAL_BOX_COUNT if (boxes % 1).any() else _MIN_BOX_COUNT
    is_percent_candidate = (
        len(boxes) >= min_box_count and np.mean((box_origins + box_sizes).max(axis=1) <= _MAX_PERCENT) > 0.9
    )
    is_corner_candidate = len(boxes) >= _MIN_BOX_COUNT and (box_sizes > box_origins).all()
    if not (is_percent_candidate or is_corner_candidate) or (frame_size := read_frame_size()) is None:
        return
    frame_description = f"the {frame_size[0]}x{frame_size[1]} frame"
    if is_percent_candidate and max(frame_size) >= _MIN_FRAME_SIDE and min(frame_size) > _MAX_PERCENT:
        raise InputError(
            f"{error_location}: the boxes appear to be in percent of the frame, as Label Studio exports "
            f"them: they lie within the top left 100x100 pixels of {frame_description}. {error_hint}"
        )
    exceeds_frame = (box_origins + box_sizes > np.multiply(frame_size, 1.1)).any(axis=1)
    if (
        is_corner_candidate
        and exceeds_frame.mean() > 0.25
        and (box_sizes <= np.multiply(frame_size, 1.1)).all()
    ):
        raise InputError(
            f"{error_location}: the boxes appear to be two corners (x1, y1, x2, y2): every width and height "
            f"exceeds its x and y, and {exceeds_frame.mean():.0%} of them extend beyond {frame_description}. "
            f"{error_hint}"
        )
