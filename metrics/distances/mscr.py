"""The distance between two sets of maximally stable color regions."""

from typing import Any, ClassVar

import cv2
import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics.base import Metric
from reidfuse.metrics.descriptors import Descriptors, IndexArray, PairwiseFunction

MAX_BLOBS, BLOB_LENGTH = 128, 9
ROW_WEIGHT, COLOR_WEIGHT = 0.4, 0.6
OUTLIER_DEVIATIONS = 3.5
DEFAULT_MAXIMA = (30.0, 35.0)
MAX_TRAINING_IMAGES = 400


class MSCRDistance(Metric):
    """Match each blob of the smaller set with a blob of similar row and color [1]_.

    The distance is 0.4 × the mean difference in rows plus 0.6 × the mean distance in Lab, each as a
    fraction of its maximum over training pairs. It is 1 if either image has no blob. Before `fit`, the maxima
    are 30 rows and 35 Lab units.

    The input is the output of `reidfuse.extractors.MSCR`: a list of arrays of shape (n_blobs, 9).

    Attributes
    ----------
    maxima_ : ndarray of shape (2,)
        The largest mean difference in rows and in color between training images.

    References
    ----------
    .. [1] M. Farenzena, L. Bazzani, A. Perina, V. Murino and M. Cristani, "Person Re-Identification
       by Symmetry-Driven Accumulation of Local Features", CVPR 2010.
    """

    supervised: ClassVar[bool] = False
    seconds_per_pair: ClassVar[float] = 3e-6
    required_feature_count: ClassVar[int] = MAX_BLOBS * BLOB_LENGTH

    @property
    def comparison(self) -> PairwiseFunction:
        return compute_blob_differences

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        probes = gallery = X
        if X.cameras is not None and not (is_first_camera := X.cameras == X.cameras[0]).all():
            probes, gallery = X[is_first_camera], X[~is_first_camera]
        probes, gallery = probes[:MAX_TRAINING_IMAGES], gallery[:MAX_TRAINING_IMAGES]
        differences = probes.compare(gallery, compute_blob_differences)
        maxima = np.array([np.nanmax(differences[..., term], initial=0) for term in range(2)])
        self.maxima_ = np.where(maxima > 0, maxima, DEFAULT_MAXIMA)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        differences = probes.compare(gallery, compute_blob_differences)[:, :, 0]
        max_row_delta, max_color_delta = map(float, getattr(self, "maxima_", DEFAULT_MAXIMA))
        row_terms, color_terms = differences[..., 0] / max_row_delta, differences[..., 1] / max_color_delta
        distances = ROW_WEIGHT * row_terms + COLOR_WEIGHT * color_terms
        return np.asarray(np.nan_to_num(distances, copy=False, nan=1))

    def _convert_input(self, X: Any, cameras: ArrayLike | None) -> Descriptors:
        if not isinstance(X, Descriptors) and len(X) and np.ndim(X[0]) == 2:
            X = np.stack([_pad_blobs(np.asarray(blobs)) for blobs in X])
        return super()._convert_input(X, cameras)


def compute_blob_differences(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return the mean difference of matched blobs, of shape (n, m, 2, 2).

    The last two axes are the direction and the term (row, then color).
    The directions differ only between sets of equal size. A pair with an empty set gives NaN.
    """
    differences = np.full((len(X), len(Y), 2, 2), np.nan, np.float32)
    _match_images(*_extract_rows_and_colors(X), *_extract_rows_and_colors(Y), differences)
    return differences


def _pad_blobs(blobs: np.ndarray) -> NDArray[np.float32]:
    if blobs.ndim != 2 or blobs.shape[1] != BLOB_LENGTH or len(blobs) > MAX_BLOBS:
        raise InputError(
            f"Each item of `X` must have at most {MAX_BLOBS} blobs of {BLOB_LENGTH} values, "
            f"got shape {blobs.shape}."
        )
    return np.pad(blobs.ravel().astype(np.float32), (0, MAX_BLOBS * BLOB_LENGTH - blobs.size))


def _extract_rows_and_colors(X: np.ndarray) -> tuple[NDArray[np.float32], IndexArray]:
    """Return the blobs' row, L, a and b, of shape (n_images, 4, MAX_BLOBS), and the blob counts."""
    blobs = X.reshape(len(X), MAX_BLOBS, BLOB_LENGTH).astype(np.float32, copy=False)
    rows_and_colors = np.dstack([blobs[..., 1], cv2.cvtColor(blobs[..., 6:], cv2.COLOR_RGB2Lab)])
    return rows_and_colors.transpose(0, 2, 1).copy(), np.count_nonzero(blobs[..., 0], axis=1)


@njit(cache=True, nogil=True)
def _match_images(
    x_blobs: np.ndarray, x_counts: np.ndarray, y_blobs: np.ndarray, y_counts: np.ndarray, out: np.ndarray
) -> None:
    deltas = np.empty((2, MAX_BLOBS, MAX_BLOBS), np.float32)
    match_deltas, min_deltas = np.empty((2, MAX_BLOBS), np.float32), np.empty((2, MAX_BLOBS), np.float32)
    for i, x_count in enumerate(x_counts):
        for j, y_count in enumerate(y_counts):
            if x_count == 0 or y_count == 0:
                continue
            if x_count <= y_count:
                _match_blobs(x_blobs[i], x_count, y_blobs[j], y_count, deltas, match_deltas, min_deltas)
                out[i, j, 0, 0], out[i, j, 0, 1] = _compute_inlier_means(match_deltas, min_deltas, x_count)
            if y_count <= x_count:
                _match_blobs(y_blobs[j], y_count, x_blobs[i], x_count, deltas, match_deltas, min_deltas)
                out[i, j, 1, 0], out[i, j, 1, 1] = _compute_inlier_means(match_deltas, min_deltas, y_count)
            if x_count != y_count:
                direction = int(y_count < x_count)
                out[i, j, 1 - direction, 0] = out[i, j, direction, 0]
                out[i, j, 1 - direction, 1] = out[i, j, direction, 1]


@njit(cache=True, nogil=True, fastmath={"nnan", "nsz"}, error_model="numpy")
def _match_blobs(
    blobs: np.ndarray,
    blob_count: int,
    candidates: np.ndarray,
    candidate_count: int,
    deltas: np.ndarray,
    match_deltas: np.ndarray,
    min_deltas: np.ndarray,
) -> None:
    """Store each blob's row and color differences to its match among `candidates`, and their minima.

    `blob_count` must not exceed `candidate_count`.
    """
    max_row_delta = max_color_delta = np.float32(1e-6)
    for blob in range(blob_count):
        row, lightness, lab_a, lab_b = blobs[0, blob], blobs[1, blob], blobs[2, blob], blobs[3, blob]
        for candidate in range(candidate_count):
            deltas[0, blob, candidate] = abs(candidates[0, candidate] - row)
            deltas[1, blob, candidate] = np.sqrt(
                (candidates[1, candidate] - lightness) ** 2
                + (candidates[2, candidate] - lab_a) ** 2
                + (candidates[3, candidate] - lab_b) ** 2
            )
        min_row_delta = min_color_delta = np.float32(1e30)
        for candidate in range(candidate_count):
            min_row_delta = min(min_row_delta, deltas[0, blob, candidate])
            max_row_delta = max(max_row_delta, deltas[0, blob, candidate])
            min_color_delta = min(min_color_delta, deltas[1, blob, candidate])
            max_color_delta = max(max_color_delta, deltas[1, blob, candidate])
        min_deltas[0, blob], min_deltas[1, blob] = min_row_delta, min_color_delta

    row_weight = np.float32(ROW_WEIGHT / max_row_delta)
    color_weight = np.float32(COLOR_WEIGHT / max_color_delta)
    for blob in range(blob_count):
        match, min_cost = 0, np.float32(1e30)
        for candidate in range(candidate_count):
            cost = row_weight * deltas[0, blob, candidate] + color_weight * deltas[1, blob, candidate]
            match = candidate if cost < min_cost else match
            min_cost = min(cost, min_cost)
        match_deltas[0, blob], match_deltas[1, blob] = deltas[0, blob, match], deltas[1, blob, match]


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_inlier_means(
    match_deltas: np.ndarray, min_deltas: np.ndarray, blob_count: int
) -> tuple[float, float]:
    """Average the differences to the matches, excluding blobs whose minimum differences are outliers."""
    row_limit = _compute_outlier_limit(min_deltas[0], blob_count)
    color_limit = _compute_outlier_limit(min_deltas[1], blob_count)
    row_sum = color_sum = inlier_count = 0.0
    for blob in range(blob_count):
        if min_deltas[0, blob] <= row_limit and min_deltas[1, blob] <= color_limit:
            row_sum += match_deltas[0, blob]
            color_sum += match_deltas[1, blob]
            inlier_count += 1
    return row_sum / inlier_count, color_sum / inlier_count


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_outlier_limit(deltas: np.ndarray, blob_count: int) -> float:
    delta_sum = squared_error_sum = 0.0
    for blob in range(blob_count):
        delta_sum += deltas[blob]
    for blob in range(blob_count):
        squared_error_sum += (deltas[blob] - delta_sum / blob_count) ** 2
    return float(delta_sum / blob_count + OUTLIER_DEVIATIONS * np.sqrt(squared_error_sum / blob_count))
