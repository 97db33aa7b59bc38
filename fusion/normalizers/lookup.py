"""Normalizers that are tabulated once and then interpolated."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.fusion.density import make_score_grid
from reidfuse.fusion.normalizers.base import Normalizer

# The weight of an added z-score, which preserves the order of scores where the table is constant.
TIE_BREAK_WEIGHT = 1e-9


class LookupNormalizer(Normalizer):
    """A normalizer that interpolates a table, and clamps to its end values outside it.

    A subclass implements `_compute_table`.

    Attributes
    ----------
    table_ : ndarray
        The output at uniformly spaced points from `start_` to `stop_`.
    """

    def _compute_table(
        self, genuine_scores: np.ndarray, impostor_scores: np.ndarray, grid: np.ndarray
    ) -> np.ndarray:
        raise NotImplementedError

    def _fit(self, genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> None:
        grid = make_score_grid(genuine_scores, impostor_scores)
        self.start_, self.stop_ = float(grid[0]), float(grid[-1])
        self.table_ = self._compute_table(genuine_scores, impostor_scores, grid)

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        normalized_scores = np.empty(len(scores))
        table = np.array(self.table_, np.float64)
        _interpolate_table(
            scores,
            table,
            self.start_,
            self.stop_,
            self.mean_,
            TIE_BREAK_WEIGHT / self.std_,
            normalized_scores,
        )
        return normalized_scores


@njit(cache=True, nogil=True)
def _interpolate_table(
    scores: NDArray,
    table: NDArray,
    start: float,
    stop: float,
    mean: float,
    slope: float,
    normalized_scores: NDArray,
) -> None:
    # A uniform grid needs no search, which makes this many times faster than numpy.interp.
    last_index = len(table) - 1
    scale = last_index / (stop - start)
    for index in range(len(scores)):
        position = (scores[index] - start) * scale
        position = min(position, last_index) if position > 0 else 0.0
        left_index = min(int(position), last_index - 1)
        table_value = table[left_index] + (position - left_index) * (
            table[left_index + 1] - table[left_index]
        )
        normalized_scores[index] = table_value + slope * (scores[index] - mean)
