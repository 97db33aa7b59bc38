"""A point set from homogeneous color regions."""

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.validation import check_boolean
from reidfuse.extractors._utils.color_spaces import convert_to_lab
from reidfuse.extractors.base import Extractor
from reidfuse.extractors.body.equalization import equalize_crop
from reidfuse.extractors.crop import WIDTH, Crop
from reidfuse.extractors.tables import cache_table_values, get_average_mask

N_ROWS, N_COLUMNS = 12, 3
WINDOW_SHAPE = (5, 5)


class PCHR(Extractor):
    """Points in regions of homogeneous color, after [1]_.

    The average person's mask is divided into 12 × 3 cells. In each cell, the pixel whose 5 × 5 window has
    the lowest Lab variance is selected. The descriptor holds 36 points as (row, column, L, a, b), all -1 for
    a cell outside the mask, and then the (128, 48, 3) map of window means against which other images' points
    are matched.

    `reidfuse.metrics.PCHRDistance` compares the descriptors.

    Parameters
    ----------
    equalize : bool, default=False
        First equalize the brightness over the person.

    References
    ----------
    .. [1] A. Kolarow et al., "Vision-based Hyper-Real-Time Object Tracker for Human-Robot
       Interaction", IROS 2012.
    """

    native_distance = "pchr"

    def __init__(self, *, equalize: bool = False) -> None:
        self.equalize = equalize

    def check_parameters(self) -> None:
        check_boolean(equalize=self.equalize)

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        if self.equalize:
            crop = crop.derive(equalize_crop)
        # In float32 the variance would suffer from catastrophic cancellation.
        lab_image = cv2.merge(list(crop.derive(convert_to_lab))).astype(np.float64)
        window_means = cv2.blur(lab_image, WINDOW_SHAPE)
        mean_squares = cv2.blur(lab_image * lab_image, WINDOW_SHAPE)
        variances = ((mean_squares - window_means * window_means) @ np.ones(3)).ravel()
        points = np.full((N_ROWS * N_COLUMNS, 5), -1.0)
        cells, pixel_indices = _compute_cell_pixels()
        min_variance_pixels = pixel_indices[np.arange(len(cells)), variances[pixel_indices].argmin(axis=1)]
        rows, columns = np.divmod(min_variance_pixels, WIDTH)
        points[cells] = np.column_stack([rows, columns, window_means[rows, columns]])
        return np.concatenate([points.ravel(), window_means.ravel()], dtype=np.float32)


@cache_table_values
def _compute_cell_pixels() -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the cells that intersect the mask, and their flat pixel indices, repeated to equal length."""
    rows, columns = np.nonzero(get_average_mask() > 0.5)
    cell_rows = (rows - rows.min()) * N_ROWS // (np.ptp(rows) + 1)
    cell_columns = (columns - columns.min()) * N_COLUMNS // (np.ptp(columns) + 1)
    cell_indices = cell_rows * N_COLUMNS + cell_columns
    cells, pixel_counts = np.unique(cell_indices, return_counts=True)
    pixel_indices = rows * WIDTH + columns
    cell_pixels = [np.resize(pixel_indices[cell_indices == cell], pixel_counts.max()) for cell in cells]
    return cells, np.stack(cell_pixels)
