"""Normalization by a double sigmoid."""

import numpy as np

from reidfuse.data.utils.errors import InputError
from reidfuse.fusion.density import estimate_impostor_posterior, make_score_grid
from reidfuse.fusion.normalizers.base import Normalizer, apply_sigmoid


class DoubleSigmoid(Normalizer):
    """A sigmoid whose two halves span the two sides of the overlap of the classes.

    See Eq. 13 of [1]_.

    Parameters
    ----------
    beta : float, default=0.05
        The overlap is the interval in which the impostor probability is between `beta` and `1 - beta`.

    Attributes
    ----------
    center_ : float
        The score at which both classes are equally likely.
    left_width_, right_width_ : float
        The distances from `center_` to the bounds of the overlap.

    References
    ----------
    .. [1] M. Eisenbach et al., "Evaluation of Multi Feature Fusion at Score-Level for Appearance-based
       Person Re-Identification", IJCNN 2015.
    """

    def __init__(self, *, beta: float = 0.05) -> None:
        self.beta = beta

    def _fit(self, genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> None:
        if not 0 < self.beta < 0.5:
            raise InputError(f"`beta` must be between 0 and 0.5, got {self.beta}.")
        grid = make_score_grid(genuine_scores, impostor_scores)
        posterior = estimate_impostor_posterior(genuine_scores, impostor_scores, grid)
        bounds = np.interp([self.beta, 0.5, 1 - self.beta], posterior, grid)
        left_bound, self.center_, right_bound = bounds.clip(self.min_, self.max_).tolist()
        grid_step = float(grid[1] - grid[0])
        self.left_width_, self.right_width_ = (
            max(self.center_ - left_bound, grid_step),
            max(right_bound - self.center_, grid_step),
        )

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        offsets = np.subtract(scores, self.center_, dtype=np.float64)
        negative_offsets = np.minimum(offsets, 0)
        offsets -= negative_offsets
        offsets *= 2 / self.right_width_
        negative_offsets *= 2 / self.left_width_
        offsets += negative_offsets
        return apply_sigmoid(offsets)
