"""The base class of the normalizers."""

import math
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from reidfuse.data.utils.arrays import as_float_array
from reidfuse.data.utils.errors import InputError
from reidfuse.fusion.moments import compute_moments
from reidfuse.fusion.trial import EPSILON


class Normalizer(BaseEstimator):
    """An increasing map from one feature's distances to a scale that is common to all features.

    A subclass implements `_fit` and `_transform`.

    Attributes
    ----------
    min_, max_, mean_, std_ : float
        Of all training scores. If they are all equal, every score maps to 0.5.
    is_linear : bool
        Whether the map is affine. If so, its output has the precision of its input.
    """

    is_linear: ClassVar[bool] = False

    def fit(self, genuine_scores: ArrayLike, impostor_scores: ArrayLike) -> Self:
        """Fit the map to genuine and impostor distances."""
        genuine_array, impostor_array = (
            as_float_array(genuine_scores).ravel(),
            as_float_array(impostor_scores).ravel(),
        )
        if not len(genuine_array) or not len(impostor_array):
            raise InputError("`genuine_scores` and `impostor_scores` must not be empty.")
        score_bounds = [
            float(bound)
            for scores in (genuine_array, impostor_array)
            for bound in (scores.min(), scores.max())
        ]
        if not all(map(math.isfinite, score_bounds)):
            raise InputError("`genuine_scores` and `impostor_scores` must not contain NaN or infinity.")
        self.min_, self.max_ = min(score_bounds), max(score_bounds)
        self.mean_, variance = compute_moments(genuine_array, impostor_array)
        self.std_ = max(variance**0.5, EPSILON)
        if self.min_ < self.max_:
            self._fit(genuine_array, impostor_array)
        return self

    def transform(self, scores: ArrayLike) -> NDArray[np.floating]:
        """Return normalized distances, in a new array of the same shape.

        The linear normalizers keep float32. The others return float64, because their outputs saturate.
        """
        if not hasattr(self, "std_"):
            raise NotFittedError(f"Call `fit` on this {type(self).__name__} first.")
        scores = as_float_array(scores)
        if self.min_ == self.max_:
            return np.full_like(scores, 0.5)
        return self._transform(scores.ravel()).reshape(scores.shape)

    def _fit(self, genuine_scores: np.ndarray, impostor_scores: np.ndarray) -> None:
        """Fit the subclass's own parameters to float32 or float64 vectors."""

    def _transform(self, scores: np.ndarray) -> np.ndarray:
        """Map a read-only vector of float32 or float64."""
        raise NotImplementedError


def rescale_scores(scores: np.ndarray, origin: float, scale: float, dtype: type | None = None) -> np.ndarray:
    """Return `(scores - origin) / scale`, with one allocation."""
    rescaled_scores = np.subtract(scores, origin, dtype=dtype)
    rescaled_scores *= 1 / scale
    return rescaled_scores


def apply_sigmoid(logits: np.ndarray) -> np.ndarray:
    """Return `1 / (1 + exp(-logits))` in place. `scipy.special.expit` is not vectorized."""
    np.exp(np.negative(logits.clip(-700, 700, out=logits), out=logits), out=logits)
    logits += 1
    return np.reciprocal(logits, out=logits)
