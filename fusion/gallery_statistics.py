"""Statistics of the distances between a gallery's own images, which need no probe."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from reidfuse.data.utils.batching import sample_evenly
from reidfuse.fusion.calibration import Calibration
from reidfuse.fusion.trial import EPSILON

MAX_SAMPLE_SIZE = 128
NEIGHBOR_COUNT = 6
# Unlabelled images of one person inflate the scale of the tail, so its ratio to the central slope is limited.
MAX_TAIL_RATIO = 2.0


def sample_persons(person_ids: np.ndarray) -> NDArray[np.intp]:
    """Return the index of one image for each of at most `MAX_SAMPLE_SIZE` evenly spaced persons."""
    first_indices = np.unique(person_ids, return_index=True)[1]
    return first_indices[sample_evenly(len(first_indices), MAX_SAMPLE_SIZE)]


def estimate_tail_scale(distances: np.ndarray) -> float | None:
    """Return the mean slope of each image's smallest distances against their normal scores.

    `distances` is the square matrix between images of different persons. For normal distances the result is
    the standard deviation of a row. It is None if there are too few images, or if they are identical.
    """
    row_length = len(distances) - 1
    if row_length < NEIGHBOR_COUNT:
        return None
    off_diagonal = distances[~np.eye(len(distances), dtype=bool)].reshape(-1, row_length)
    quantiles = np.sort(off_diagonal).mean(axis=0, dtype=np.float64)
    normal_scores = compute_normal_scores(np.arange(1, row_length + 1), row_length)
    tail_slope = np.polyfit(normal_scores[:NEIGHBOR_COUNT], quantiles[:NEIGHBOR_COUNT], 1)[0]
    (central_slope,) = np.diff(np.interp([-1, 0], normal_scores, quantiles))
    scale = float(min(tail_slope, MAX_TAIL_RATIO * central_slope))
    return scale if scale > EPSILON else None


def compute_normal_scores(ranks: np.ndarray, sample_size: int) -> np.ndarray:
    """Return Blom's approximation of the expected standard normal order statistics at `ranks`, from 1."""
    return np.asarray(ndtri((np.minimum(ranks, sample_size) - 0.375) / (sample_size + 0.25)))


def is_out_of_distribution(calibration: Calibration, distances: np.ndarray, person_ids: np.ndarray) -> bool:
    """Return whether different persons in a gallery are significantly closer than `calibration` predicts.

    `distances` is the square matrix between the gallery's images. A gallery of one person gives False.
    """
    impostor_distances = distances[person_ids[:, None] != person_ids]
    if not len(impostor_distances):
        return False
    expected_median = min(calibration.compute_quantiles(np.zeros(1), fraction)[0] for fraction in (None, 1.0))
    # In units of the scale: the effect of a shared camera, and the sampling errors of gallery and model.
    tolerance = 0.35 + 2 / (len(set(person_ids)) - 1) ** 0.5 + 3 / calibration.impostors_.n_pairs_**0.5
    return bool(np.median(impostor_distances) < expected_median - tolerance * calibration.compute_scale(None))
