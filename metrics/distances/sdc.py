"""Patch matching, weighted by salience."""

from typing import Any, ClassVar

import numpy as np
from numba import njit
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.arrays import as_read_only
from reidfuse.data.utils.batching import sample_evenly, split_evenly
from reidfuse.data.utils.validation import check_integer
from reidfuse.metrics.base import Metric
from reidfuse.metrics.descriptors import Descriptors, IndexArray, PairwiseFunction

N_ROWS, N_COLUMNS, PATCH_LENGTH = 30, 10, 672
N_PATCHES = N_ROWS * N_COLUMNS
FLAGS_START = N_PATCHES * PATCH_LENGTH
BANDWIDTH = 2.8
TILE_SIZE = 320

# Values are quantized to multiples of 1/255. Their inner products are then exact in float32, so that a match
# depends neither on the order in which BLAS adds nor on the other images in the batch.
MAX_LEVEL = 255

# A match takes 16 bits: 11 for the squared distance, 1 for the foreground flag, 4 for the matched column.
DISTANCE_SHIFT, FOREGROUND_BIT, COLUMN_MASK = 5, 16, 15
DISTANCE_BITS, DISTANCE_UNIT = 11, 1024
SQUARED_DISTANCES = np.arange(2**DISTANCE_BITS, dtype=np.float32) * DISTANCE_UNIT / MAX_LEVEL**2


class SDCDistance(Metric):
    """Salience and dense correspondence [1]_.

    Each foreground patch of the probe is matched with the nearest patch in the same row of the gallery
    image. A match at distance d adds exp(-2 d² / 2.8²) times the salience of both patches, and the
    distance is 1 - sum / 300. A patch's salience increases with its median distance to its matches
    in training images from other cameras. An image whose camera is unknown is compared with the training
    images of all cameras. Before `fit`, all patches have salience 1.

    The input is the output of `reidfuse.extractors.SDC`. No labels are required.

    Parameters
    ----------
    n_references : int, default=100
        The maximum number of training images with which a patch is compared.

    Attributes
    ----------
    references_ : `Descriptors`, or uint8 ndarray after `compact`
    reference_cameras_ : ndarray of shape (n_reference_images,)
    limits_ : ndarray of shape (2,)
        The median distances that map to salience 0 and 1: the extremes over the references.

    References
    ----------
    .. [1] R. Zhao, W. Ouyang and X. Wang, "Unsupervised Salience Learning for Person
       Re-identification", CVPR 2013.
    """

    supervised: ClassVar[bool] = False
    seconds_per_pair: ClassVar[float] = 3e-5
    required_feature_count: ClassVar[int] = FLAGS_START + N_PATCHES

    def __init__(self, *, n_references: int = 100) -> None:
        self.n_references = n_references

    @property
    def comparison(self) -> PairwiseFunction:
        return match_patches

    def _check_parameters(self) -> None:
        check_integer(1, n_references=self.n_references)

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        cameras = _get_cameras(X)
        camera_names = np.unique(cameras)
        images_per_camera = max(1, self.n_references // max(1, len(camera_names) - 1))
        camera_rows = [np.flatnonzero(cameras == camera) for camera in camera_names]
        reference_rows = np.concatenate(
            [rows[sample_evenly(len(rows), images_per_camera)] for rows in camera_rows]
        )
        self.references_: Descriptors | NDArray[np.uint8] = X[reference_rows]
        self.reference_cameras_ = cameras[reference_rows]
        medians = self._compute_median_distances(X[reference_rows])
        self.limits_ = np.array([medians.min(), medians.max()])

    def compute_salience(self, X: Any, cameras: ArrayLike | None = None) -> NDArray[np.float32]:
        """Return the salience of each patch in 0..1, of shape (n_images, 30, 10)."""
        descriptors = self._convert_input(X, cameras)
        min_median, max_median = getattr(self, "limits_", (0, 0))
        if max_median <= min_median:
            return np.ones((len(descriptors), N_ROWS, N_COLUMNS), np.float32)
        salience = (self._compute_median_distances(descriptors) - min_median) / (max_median - min_median)
        return np.asarray(salience.clip(0, 1), np.float32).reshape(-1, N_ROWS, N_COLUMNS)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        probe_salience, gallery_salience = self.compute_salience(probes), self.compute_salience(gallery)
        similarities = np.exp(-2 * SQUARED_DISTANCES / BANDWIDTH**2)
        similarity_sums = np.empty((len(probes), len(gallery)), np.float32)
        for rows in split_evenly(len(probes), TILE_SIZE):
            for columns in split_evenly(len(gallery), TILE_SIZE):
                matches = _get_matches(probes[rows], gallery[columns])
                salience = probe_salience[rows], gallery_salience[columns]
                similarity_sums[rows, columns] = _sum_similarities(matches, similarities, *salience)
        return np.asarray(1 - similarity_sums / N_PATCHES)

    def compact(self) -> None:
        if isinstance(references := getattr(self, "references_", None), Descriptors):
            self.references_ = np.rint(references.values * MAX_LEVEL).astype(np.uint8)

    def _compute_median_distances(self, X: Descriptors) -> NDArray[np.float32]:
        """Return each patch's median distance to its matches in the references of other cameras."""
        references = self.references_
        if not isinstance(references, Descriptors):
            references = Descriptors(references / np.float32(MAX_LEVEL))
        cameras, medians = _get_cameras(X), np.empty((len(X), N_PATCHES), np.uint16)
        for camera in np.unique(cameras):
            is_other_camera = self.reference_cameras_ != camera
            candidates = references[is_other_camera] if camera and is_other_camera.any() else references
            image_indices = np.flatnonzero(cameras == camera)
            for tile in split_evenly(len(image_indices), TILE_SIZE):
                medians[image_indices[tile]] = _compute_median_levels(
                    _get_matches(X[image_indices[tile]], candidates)
                )
        return np.asarray(np.sqrt(SQUARED_DISTANCES)[medians])


def match_patches(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """Return each patch's match in the other image, packed in uint16 of shape (n, m, direction, 300)."""
    matches = np.empty((len(X), len(Y), 2, N_PATCHES), np.uint16)
    X, Y = as_read_only(X, np.float32), as_read_only(Y, np.float32)
    for row in range(N_ROWS):
        for rows in split_evenly(len(X), TILE_SIZE):
            # Most Lab a and b bins are zero in all patches, and do not contribute to an inner product.
            stripes = X[rows, row * N_COLUMNS * PATCH_LENGTH : (row + 1) * N_COLUMNS * PATCH_LENGTH]
            is_active = stripes.max(axis=0).reshape(N_COLUMNS, -1).any(axis=0)
            active_bins = np.flatnonzero(is_active).astype(np.uint16)
            patches_a, keys_a = _quantize_grid_row(X[rows], row, active_bins)
            for columns in split_evenly(len(Y), 64):  # The products then fit in the CPU cache.
                patches_b, keys_b = _quantize_grid_row(Y[columns], row, active_bins)
                products = (patches_a @ patches_b.T).reshape(N_COLUMNS, -1, N_COLUMNS, keys_b.shape[1])
                _store_nearest_patches(products, keys_a, keys_b, rows.start, columns.start, row, matches)
    return matches


def _get_matches(X: Descriptors, Y: Descriptors) -> NDArray[np.uint16]:
    """Return the matches of the patches of `X`, of shape (n, m, 300), C-contiguous for numba."""
    return np.ascontiguousarray(X.compare(Y, match_patches)[:, :, 0])


def _get_cameras(X: Descriptors) -> NDArray[np.str_]:
    return np.full(len(X), "") if X.cameras is None else X.cameras


@njit(cache=True, nogil=True, fastmath={"reassoc", "nsz"})
def _quantize_grid_row(
    images: np.ndarray, row: int, active_bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantized patches of `row`, by column, and keys of 2 × squared norm + foreground flag."""
    patches = np.empty((N_COLUMNS * len(images), len(active_bins)), np.float32)
    keys, levels = np.empty((N_COLUMNS, len(images)), np.int32), np.empty(PATCH_LENGTH, np.float32)
    for i in range(len(images)):
        for column in range(N_COLUMNS):
            patch = row * N_COLUMNS + column
            patch_values, active_levels = images[i, patch * PATCH_LENGTH :], patches[column * len(images) + i]
            squared_norm = np.float32(0)
            for k in range(PATCH_LENGTH):
                levels[k] = np.rint(patch_values[k] * np.float32(MAX_LEVEL))
                squared_norm += levels[k] * levels[k]
            for k in range(len(active_bins)):
                active_levels[k] = levels[active_bins[k]]
            keys[column, i] = 2 * int(squared_norm) + (images[i, FLAGS_START + patch] > 0)
    return patches, keys


@njit(cache=True, nogil=True)
def _store_nearest_patches(
    products: np.ndarray,
    keys_a: np.ndarray,
    keys_b: np.ndarray,
    start_a: int,
    start_b: int,
    row: int,
    out: np.ndarray,
) -> None:
    image_count_b = keys_b.shape[1]
    forward_matches = np.empty((N_COLUMNS, image_count_b), np.int32)
    backward_matches = np.empty((N_COLUMNS, image_count_b), np.int32)
    for i in range(keys_a.shape[1]):
        forward_matches.fill(2**30)
        backward_matches.fill(2**30)
        for column_a in range(N_COLUMNS):
            squared_norm = keys_a[column_a, i] >> 1
            for column_b in range(N_COLUMNS):
                # With the column in the low bits, min is also an argmin.
                for j in range(image_count_b):
                    squared_distance = (
                        squared_norm
                        + (keys_b[column_b, j] >> 1)
                        - 2 * np.int32(products[column_a, i, column_b, j])
                    )
                    forward_matches[column_a, j] = min(
                        forward_matches[column_a, j], np.int32(squared_distance << 4 | column_b)
                    )
                    backward_matches[column_b, j] = min(
                        backward_matches[column_b, j], np.int32(squared_distance << 4 | column_a)
                    )
        for j in range(image_count_b):
            pair_matches = out[start_a + i, start_b + j, :, row * N_COLUMNS :]
            for column_a in range(N_COLUMNS):
                pair_matches[0, column_a] = _pack_match(forward_matches[column_a, j], keys_a[column_a, i] & 1)
                pair_matches[1, column_a] = _pack_match(
                    backward_matches[column_a, j], keys_b[column_a, j] & 1
                )


@njit(cache=True, nogil=True, inline="always")
def _pack_match(match_key: int, is_foreground: int) -> int:
    level = min(((match_key >> 4) + DISTANCE_UNIT // 2) // DISTANCE_UNIT, 2**DISTANCE_BITS - 1)
    return int(level << DISTANCE_SHIFT | is_foreground * FOREGROUND_BIT | match_key & COLUMN_MASK)


@njit(cache=True, nogil=True)
def _compute_median_levels(matches: np.ndarray) -> np.ndarray:
    """Find the lower median bit by bit; unlike a selection algorithm, this vectorizes over the patches."""
    image_count, reference_count, _ = matches.shape
    medians, lower_counts = np.zeros((image_count, N_PATCHES), np.uint16), np.empty(N_PATCHES, np.int32)
    for i in range(image_count):
        for bit in range(DISTANCE_BITS - 1, -1, -1):
            lower_counts.fill(0)
            for j in range(reference_count):
                for patch in range(N_PATCHES):
                    level = np.uint16(matches[i, j, patch] >> DISTANCE_SHIFT)
                    lower_counts[patch] += level < np.uint16(medians[i, patch] | 1 << bit)
            for patch in range(N_PATCHES):
                medians[i, patch] |= (2 * lower_counts[patch] < reference_count) << bit
    return medians


@njit(cache=True, nogil=True)
def _sum_similarities(
    matches: np.ndarray, similarities: np.ndarray, salience_a: np.ndarray, salience_b: np.ndarray
) -> np.ndarray:
    similarity_sums = np.empty((len(salience_a), len(salience_b)), np.float32)
    for i in range(len(salience_a)):
        for j in range(len(salience_b)):
            similarity_sum = np.float32(0)
            for row in range(N_ROWS):
                row_sum = np.float32(0)
                for column in range(N_COLUMNS):
                    match = matches[i, j, row * N_COLUMNS + column]
                    if match & FOREGROUND_BIT:
                        weight = salience_a[i, row, column] * salience_b[j, row, match & COLUMN_MASK]
                        row_sum += weight * similarities[match >> DISTANCE_SHIFT]
                similarity_sum += row_sum
            similarity_sums[i, j] = similarity_sum
    return similarity_sums
