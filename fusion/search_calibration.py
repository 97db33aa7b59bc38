"""Probabilities and thresholds that adapt to the impostor distances of one search.

Nearly all of a gallery is impostors for any probe, so each row of distances is a sample of the impostor
distribution at search time. Its low order statistics are compared with those that the fitted `Calibration`
predicts. While they agree, the fitted threshold applies. Otherwise the threshold is extrapolated from them.
One row gives a noisy scale, so the distances between the gallery's own images contribute to that estimate.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit, logit, ndtr, ndtri

from reidfuse.fusion.calibration import Calibration
from reidfuse.fusion.gallery_statistics import compute_normal_scores, estimate_tail_scale
from reidfuse.fusion.trial import EPSILON

MIN_GALLERY_SIZE = 30  # A smaller gallery supports no rate unless it resembles the training images.
# One person's images are correlated: m of them count as m ** CLUSTER_EXPONENT independent impostors.
CLUSTER_EXPONENT = 0.8
PERSON_ODDS_EXPONENT = 1.2  # The odds of a person's nearest image fall with this power of that count.

# Ranks among the gallery's persons, as (minimum, fraction of the persons, maximum). The location of the
# row is its mean from FIRST_RANK to LOCATION_RANK, and its scale is the slope from FIRST_RANK to SCALE_RANK.
FIRST_RANK, LOCATION_RANK, SCALE_RANK = (1, 0.02, 30), (6, 0.1, 150), (12, 0.35, 600)
SAMPLED_RANK_COUNT = 48

# The fitted threshold has weight 1/2 where the row's location and the gallery's scale differ from their
# predictions by this joint z-score. A scale above the prediction is no evidence, since duplicates cause one.
MAX_Z_SCORE, LOG_SCALE_STD = 3.0, 0.14
GATE_SLOPE = 0.6
# The weight's log odds fall by this factor times the ratio of the row's precision to the fitted model's.
SAMPLE_SIZE_PENALTY = 6.0
ESTIMATED_SAMPLE_SIZE = 3.0  # Replaces the sample size of a calibration on estimated identities.
# The log scale is the weighted mean of the row's and the gallery's, which counts as this many ranks.
GALLERY_SCALE_SAMPLE_SIZE = 64

# The threshold lies below the location by a multiple of the scale. At REFERENCE_RATE the multiple is
# GAP_FACTOR times the normal distribution's. Lower rates add its difference times TAIL_FACTOR.
REFERENCE_RATE = 0.1
GAP_FACTOR, TAIL_FACTOR = 0.85, 1.8
# Near-duplicate impostors become likely in a large gallery, which adds a margin per decade of its size.
MARGIN_START_SIZE, MARGIN_PER_DECADE, MAX_SIZE_MARGIN = 50, 0.22, 0.4
MARGIN_PER_LOG_IMAGE_COUNT = 0.1  # Few persons with many images each give a noisier estimate.
SAMPLING_MARGIN = 1.5  # For the sampling error with fewer than MIN_GALLERY_SIZE persons.


class GalleryCalibration:
    """A `Calibration` bound to the labels of one gallery, for probes from one camera.

    Construction takes time linear in the gallery size. Reuse the instance for all such probes.

    Parameters
    ----------
    calibration : Calibration
    person_ids : array of shape (n_gallery,)
        A non-negative integer for each image's person. Each unlabelled image needs a distinct one.
    same_camera : bool array of shape (n_gallery,), optional
        Which images are from the probe's camera, if that is known.
    sample_distances : array of shape (n_samples, n_samples), optional
        The distances between gallery images of different persons, such as those of `sample_persons`. They
        give the scale of the impostor distances at this site. Without them the fitted scale is assumed.

    Examples
    --------
    >>> from reidfuse.fusion import Trial
    >>> rng, genuine = np.random.default_rng(0), np.eye(200, dtype=bool)
    >>> trial = Trial(rng.normal(size=(1, 200, 200)) - 3 * genuine, genuine, ~genuine)
    >>> gallery = GalleryCalibration(Calibration().fit([trial]), np.arange(100))
    >>> impostors = rng.normal(size=100)
    >>> [round(gallery.adapt(impostors + shift).compute_threshold(0.1)) for shift in (0, -10)]
    [-3, -13]
    """

    def __init__(
        self,
        calibration: Calibration,
        person_ids: ArrayLike,
        same_camera: ArrayLike | None = None,
        sample_distances: ArrayLike | None = None,
    ) -> None:
        self.calibration = calibration
        self._person_ids = np.asarray(person_ids)
        self._image_counts = np.bincount(self._person_ids)
        self._person_count = person_count = int(np.count_nonzero(self._image_counts))
        self.effective_size = round(float(np.sum(self._image_counts**CLUSTER_EXPONENT)))
        self.images_per_person = self.effective_size / person_count
        decades = np.log10(len(self._person_ids) / MARGIN_START_SIZE)
        size_margin = np.clip(MARGIN_PER_DECADE * decades, 0, MAX_SIZE_MARGIN)
        sampling_margin = SAMPLING_MARGIN * max(0, 1 / person_count - 1 / MIN_GALLERY_SIZE)
        cluster_margin = MARGIN_PER_LOG_IMAGE_COUNT * np.log(self.images_per_person)
        self.margin = float(size_margin + cluster_margin + sampling_margin)
        self._same_camera = None if same_camera is None else np.asarray(same_camera, bool)
        same_camera_fraction = None if self._same_camera is None else float(self._same_camera.mean())
        self.same_camera_size = (
            0 if not same_camera_fraction else max(1, round(same_camera_fraction * self.effective_size))
        )
        same_camera_size = None if same_camera_fraction is None else self.same_camera_size
        self.compute_fitted_threshold = cache(
            lambda rate: calibration.threshold(rate, self.effective_size, same_camera_size)
        )

        first_rank, location_end, scale_end = (
            float(
                np.clip(
                    person_fraction * person_count, min(min_rank, 1 + min_rank * person_count / 20), max_rank
                )
            )
            for min_rank, person_fraction, max_rank in (FIRST_RANK, LOCATION_RANK, SCALE_RANK)
        )
        window_ends = np.maximum([location_end, scale_end], [first_rank + 1, first_rank + 1.5])
        self._ranks = np.linspace(first_rank + 0.5, window_ends - 0.5, SAMPLED_RANK_COUNT).T
        normal_scores = compute_normal_scores(self._ranks + 0.5, person_count)
        self.location_score, self._scale_window_score = normal_scores.mean(axis=1).tolist()
        centered_scores = normal_scores[1] - self._scale_window_score
        self._slope_weights = centered_scores / max(centered_scores @ centered_scores, EPSILON)
        rank_count = scale_end - first_rank
        self._scale_weight = rank_count / (rank_count + GALLERY_SCALE_SAMPLE_SIZE)
        # The variance of a sample quantile in normal scores; averaging over ranks lowers it by about 20 %.
        cdf = ndtr(normal_scores[0]).mean()
        self._variance = 0.8 * cdf * (1 - cdf) * 2 * np.pi * np.exp(ndtri(cdf) ** 2) / person_count

        self.fitted_location = float(
            calibration.compute_quantiles(normal_scores[0], same_camera_fraction).mean()
        )
        self.fitted_scale = calibration.compute_scale(same_camera_fraction)
        tail_scale = None if sample_distances is None else estimate_tail_scale(np.asarray(sample_distances))
        self._gallery_scale = tail_scale or self.fitted_scale
        window_image_count = int(
            2 * window_ends[1] * len(self._person_ids) / person_count + self._image_counts.max()
        )
        self._candidate_count = min(len(self._person_ids), window_image_count)

    def adapt(self, distances: ArrayLike, spread_ratio: float = 1.0) -> SearchCalibration:
        """Return the calibration of one search.

        Parameters
        ----------
        distances : array of shape (n_gallery,)
        spread_ratio : float, default=1.0
            If `distances` is the mean of several probes' rows, the ratio that `pool_rows` returns.
        """
        row = np.asarray(distances)
        center = 0.0 if spread_ratio == 1 else float(row.mean())
        if self._person_count < 2:
            return SearchCalibration(self, 1.0, self.fitted_location, self.fitted_scale)
        if spread_ratio != 1:
            row = center + (row - center) / spread_ratio
        location, scale = self._estimate_location_and_scale(row)

        pair_count = self.calibration.impostors_.n_pairs_
        sample_size = ESTIMATED_SAMPLE_SIZE if self.calibration.estimated else pair_count**0.5
        squared_z_score = ((location - self.fitted_location) / self.fitted_scale) ** 2 / self._variance
        squared_z_score += (min(0, np.log(self._gallery_scale / self.fitted_scale)) / LOG_SCALE_STD) ** 2
        log_odds = GATE_SLOPE * (MAX_Z_SCORE**2 - squared_z_score)
        fitted_weight = float(expit(log_odds - SAMPLE_SIZE_PENALTY / (sample_size * self._variance)))

        camera_offset = 0.0
        if self._same_camera is not None and 0 < self.same_camera_size < self.effective_size:
            camera_offset = _estimate_camera_offset(row[self._same_camera], row[~self._same_camera])
        if self._same_camera is not None and camera_offset:
            cross_camera_location, _ = self._estimate_location_and_scale(
                row - camera_offset * self._same_camera
            )
            camera_offset = min(0, cross_camera_location + camera_offset - location)
        scale = self._gallery_scale * max(scale / self._gallery_scale, 1e-3) ** self._scale_weight
        return SearchCalibration(self, fitted_weight, location, scale, camera_offset, center, spread_ratio)

    def _estimate_location_and_scale(self, row: np.ndarray) -> tuple[float, float]:
        """Use the low quantiles of `row` without its nearest person. Persons have equal weight."""
        nearest_indices = np.argpartition(row, self._candidate_count - 1)[: self._candidate_count]
        nearest_indices = nearest_indices[np.argsort(row[nearest_indices])]
        nearest_indices = nearest_indices[
            self._person_ids[nearest_indices] != self._person_ids[nearest_indices[0]]
        ]
        distances, weights = row[nearest_indices], 1 / self._image_counts[self._person_ids[nearest_indices]]

        def interpolate_ranks(is_included: np.ndarray) -> np.ndarray:
            ranks = 1 + weights[is_included].cumsum() - weights[is_included] / 2
            return np.asarray(np.interp(self._ranks, ranks, distances[is_included]))

        # Unlabelled images that are low outliers of the row probably show the probe's person too.
        normal_gap = self._scale_window_score - _compute_minimum_score(REFERENCE_RATE, self.effective_size)
        cutoff = interpolate_ranks(weights > 0)[1].mean() - normal_gap * self._gallery_scale
        is_outlier = (
            (weights == 1)
            & (distances < cutoff)
            & (np.arange(len(nearest_indices)) < len(nearest_indices) // 2)
        )
        location_sample, scale_sample = interpolate_ranks(~is_outlier)
        return float(location_sample.mean()), float(scale_sample @ self._slope_weights)


@dataclass(frozen=True, eq=False)
class SearchCalibration:
    """The probabilities and thresholds of one row of distances, from `GalleryCalibration.adapt`.

    Attributes
    ----------
    gallery : GalleryCalibration
    fitted_weight : float
        The weight of the fitted calibration, from 0 to 1. The row's own estimate has the remainder.
    location, scale : float
        The mean of the row's low order statistics, and their slope against normal scores.
    camera_offset : float
        The location of the same-camera images minus `location`. It is at most 0.
    center, spread_ratio : float
        The estimates refer to distances whose deviations from `center` are divided by `spread_ratio`.
    """

    gallery: GalleryCalibration
    fitted_weight: float
    location: float
    scale: float
    camera_offset: float = 0.0
    center: float = 0.0
    spread_ratio: float = 1.0

    def compute_threshold(self, false_accept: float) -> float:
        """Return the distance below which the fraction `false_accept` of impostor probes have a match."""
        fitted_threshold = self.gallery.compute_fitted_threshold(false_accept)
        adapted_threshold = min(self._extrapolate_thresholds(false_accept))
        threshold = self.fitted_weight * fitted_threshold + (1 - self.fitted_weight) * adapted_threshold
        return float(self.center + (threshold - self.center) * self.spread_ratio)

    def compute_probabilities(self, distances: ArrayLike, by_person: bool = False) -> NDArray[np.float64]:
        """Return the probability that each of `distances` is genuine, at equal priors.

        It is decreasing in the distance. With `by_person`, each distance is the minimum over a person.
        """
        gallery = self.gallery
        distances = self.center + (np.asarray(distances, np.float64) - self.center) / self.spread_ratio
        overall_threshold, same_camera_threshold = self._extrapolate_thresholds(REFERENCE_RATE)
        deviations = (
            distances - self.location - min(0, same_camera_threshold - overall_threshold)
        ) / self.scale
        adapted_distances = gallery.fitted_location + deviations * gallery.fitted_scale
        equivalent_distances = self.fitted_weight * distances + (1 - self.fitted_weight) * adapted_distances
        probabilities = gallery.calibration.probability(equivalent_distances)
        if not by_person:
            return probabilities
        return expit(logit(probabilities) - PERSON_ODDS_EXPONENT * np.log(gallery.images_per_person))

    def _extrapolate_thresholds(self, false_accept: float) -> tuple[float, float]:
        """Return the row's own threshold for the whole gallery, and for its same-camera images."""

        def extrapolate_threshold(gallery_size: int) -> float:
            reference_score = _compute_minimum_score(REFERENCE_RATE, gallery_size)
            normal_gap = self.gallery.location_score - reference_score
            extra_gap = reference_score - _compute_minimum_score(false_accept, gallery_size)
            scale_factor = (
                GAP_FACTOR * normal_gap
                + self.gallery.margin
                + extra_gap * (TAIL_FACTOR if extra_gap > 0 else 1)
            )
            return self.location - scale_factor * self.scale

        overall_threshold = extrapolate_threshold(self.gallery.effective_size)
        if not self.camera_offset:
            return overall_threshold, overall_threshold
        return overall_threshold, extrapolate_threshold(self.gallery.same_camera_size) + self.camera_offset


def pool_rows(rows: Iterable[np.ndarray]) -> tuple[np.ndarray, float]:
    """Return the mean of one person's `rows`, and the ratio of its standard deviation to theirs.

    Averaging narrows the impostor distribution by that ratio. It is 1 for rows too short to estimate it.
    """
    row_sum, stds = np.zeros(()), []
    for row in rows:
        row_sum = row_sum + row
        stds.append(float(row.std(dtype=np.float64)))
    is_estimable = len(stds) > 1 and len(row_sum) >= MIN_GALLERY_SIZE and row_sum.std() > EPSILON
    return row_sum / len(stds), float(row_sum.std() / sum(stds)) if is_estimable else 1.0


def _compute_minimum_score(rate: float, sample_size: int) -> float:
    """Return the `rate` quantile of the minimum of `sample_size` independent standard normal variables."""
    return float(ndtri(-np.expm1(np.log1p(-rate) / sample_size)))


def _estimate_camera_offset(same_camera_distances: np.ndarray, cross_camera_distances: np.ndarray) -> float:
    """Return the mean difference of the two lower quartiles and medians, or 0 if it is positive."""
    quantiles = [
        np.quantile(row[:: 1 + len(row) // 5000], [0.25, 0.5])
        for row in (same_camera_distances, cross_camera_distances)
    ]
    return min(0.0, float(np.mean(quantiles[0] - quantiles[1])))
