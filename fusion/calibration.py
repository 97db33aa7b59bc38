"""Conversion of fused distances to probabilities, and of false-accept rates to thresholds."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import ndtr, ndtri
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from reidfuse.data.utils.errors import InputError
from reidfuse.fusion.impostor_model import NORMAL_SCORE_GRID, ImpostorModel, compute_mixture_threshold
from reidfuse.fusion.odds_curve import OddsCurve
from reidfuse.fusion.trial import EPSILON, Trial, check_trials, pool_scores

# Without genuine pairs, their distribution is assumed to be the impostors', lowered by this z-score.
ASSUMED_SEPARATION = 1.5


class Calibration(BaseEstimator):
    """Match probabilities and acceptance thresholds for a fused distance, fitted on held-out identities.

    Parameters
    ----------
    estimated : bool, default=False
        Whether the identities of the trials are estimates and not labels. If so, `fit` needs no genuine
        pairs, and `GalleryCalibration` relies on the search's own distances unless the gallery is very small.

    Attributes
    ----------
    odds_ : OddsCurve
    impostors_ : ImpostorModel
    by_camera_ : (ImpostorModel, ImpostorModel) or None
        The cross-camera and same-camera impostor models. Set by `fit_cameras`.
    """

    by_camera_: Sequence[ImpostorModel] | None = None

    def __init__(self, *, estimated: bool = False) -> None:
        self.estimated = estimated

    def fit(self, trials: Iterable[Trial]) -> Self:
        """Fit on held-out `trials` that each contain one matrix of fused distances."""
        trials = check_trials(trials, require_genuine=not self.estimated)
        if len(trials[0].distances) != 1:
            raise InputError(f"`trials` must contain 1 fused matrix each, got {len(trials[0].distances)}.")
        genuine_scores, impostor_scores = pool_scores(trials, 0)
        if not len(genuine_scores):
            genuine_scores = impostor_scores - ASSUMED_SEPARATION * impostor_scores.std()
        self.odds_ = OddsCurve().fit(genuine_scores, impostor_scores)
        self.impostors_, self.by_camera_ = ImpostorModel().fit(trials), None
        return self

    def fit_cameras(self, across: Sequence[Trial], within: Sequence[Trial]) -> Self:
        """Fit cross-camera (`across`) and same-camera (`within`) impostor models, if both have pairs.

        Same-camera impostor distances are smaller, because illumination and background are equal.
        """
        if all(any(trial.impostor.any() for trial in trials) for trials in (across, within)):
            self.by_camera_ = ImpostorModel().fit(across), ImpostorModel().fit(within)
        return self

    def probability(self, distances: ArrayLike) -> NDArray[np.float64]:
        """Return the probability that each pair is genuine, at equal priors.

        It is strictly decreasing in the distance and independent of the gallery size, so in a large gallery
        some impostor pair has a high probability. `threshold` corrects for the gallery size.
        """
        check_is_fitted(self)
        return self.odds_.predict_probability(distances)

    def compute_quantiles(self, normal_scores: np.ndarray, same_camera_fraction: float | None) -> np.ndarray:
        """Return the impostor distances at `normal_scores`, for a gallery with that same-camera fraction."""
        if same_camera_fraction is None or self.by_camera_ is None:
            return self.impostors_.to_distances(normal_scores)
        quantiles = [model.to_distances(NORMAL_SCORE_GRID) for model in self.by_camera_]
        distances = np.sort(np.concatenate(quantiles))
        cross_camera_cdf, same_camera_cdf = (
            ndtr(np.interp(distances, model_quantiles, NORMAL_SCORE_GRID)) for model_quantiles in quantiles
        )
        mixture_cdf = (1 - same_camera_fraction) * cross_camera_cdf + same_camera_fraction * same_camera_cdf
        return np.asarray(np.interp(normal_scores, ndtri(mixture_cdf), distances))

    def compute_scale(self, same_camera_fraction: float | None) -> float:
        """Return the slope of the impostor quantiles against normal scores, below the median."""
        lower_quantile, upper_quantile = self.compute_quantiles(np.array([-2, -0.5]), same_camera_fraction)
        return max(float(upper_quantile - lower_quantile) / 1.5, EPSILON)

    def threshold(self, false_accept: float, gallery_size: int, same_camera: int | None = None) -> float:
        """Return the distance below which the fraction `false_accept` of impostor probes have a match.

        Parameters
        ----------
        false_accept : float
            Between 0 and 1.
        gallery_size : int
            The number of images that are searched.
        same_camera : int, optional
            The number of gallery images from the probe's camera, if known.
        """
        check_is_fitted(self)
        if not 0 < false_accept < 1:
            raise InputError(f"`false_accept` must be between 0 and 1, such as 0.1, got {false_accept}.")
        if not gallery_size >= 1:
            raise InputError(f"`gallery_size` must be at least 1, got {gallery_size}.")
        overall_threshold = self.impostors_.compute_threshold(false_accept, gallery_size)
        if same_camera is None or self.by_camera_ is None:
            return overall_threshold
        if not 0 <= same_camera <= gallery_size:
            raise InputError(f"`same_camera` must be in 0..{gallery_size}, got {same_camera}.")
        cross_camera_model, same_camera_model = self.by_camera_
        gallery_sizes = {cross_camera_model: gallery_size - same_camera, same_camera_model: same_camera}
        mixture_threshold = compute_mixture_threshold(false_accept, gallery_sizes)
        # A small sample can overestimate same-camera distances, so they may only lower the threshold.
        return min(mixture_threshold, overall_threshold) if same_camera else mixture_threshold
