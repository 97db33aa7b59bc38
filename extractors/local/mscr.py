"""Maximally stable color regions."""

from itertools import pairwise

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray
from scipy.special import chdtri

from reidfuse.extractors._utils.color_spaces import split_planes
from reidfuse.extractors.base import Extractor
from reidfuse.extractors.body.equalization import rank_brightness, scale_by_level
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop

BLOB_COLUMNS = "area row column row_variance covariance column_variance red green blue"
MAX_BLOBS, BLOB_LENGTH = 128, 9
CHANNEL_MEAN = 98
N_STEPS, MAX_EDGE_STRENGTH = 200, 3**0.5
MAX_AREA_GROWTH, WARMUP_STEPS = 1.05, 2
MIN_THRESHOLD_SPAN, MIN_AREA, MIN_SEMI_AXIS = 0.003, 15, 1.5
MIN_CENTROID_DISTANCE, MIN_AREA_DIFFERENCE, MIN_COLOR_DISTANCE = 10, 0.4, 0.1

# χ² quantiles divided by their mean, so that each step merges a similar number of edges.
_RELATIVE_THRESHOLDS = chdtri(3, 1 - np.arange(1, N_STEPS) / N_STEPS) / 3
# The edge below each pixel, then the edge to its right.
_EDGE_INDICES = np.arange(2 * HEIGHT * WIDTH).reshape(2, HEIGHT, WIDTH)


class MSCR(Extractor, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Blobs that are stable over a range of color thresholds [1]_, with the parameters of [2]_.

    The head, torso and legs are searched separately, inside the person's mask. `transform` returns a list
    with an array of shape (n_blobs, 9) for each image, the most stable blob first and at most 128.
    Its columns are the area, the centroid's row and column, the row variance, the covariance and the
    column variance, and the mean R, G and B in 0..1 after the illumination has been normalized.

    `reidfuse.metrics.MSCRDistance` compares the descriptors. They are ragged, so there is no `set_output`.

    References
    ----------
    .. [1] P.-E. Forssén, "Maximally Stable Colour Regions for Recognition and Matching", CVPR 2007.
    .. [2] M. Farenzena, L. Bazzani, A. Perina, V. Murino and M. Cristani, "Person Re-Identification
       by Symmetry-Driven Accumulation of Local Features", CVPR 2010.
    """

    native_distance = "mscr"

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        body = crop.derive(find_body)
        blobs = find_blobs(_normalize_illumination(crop.rgb, body.mask), body.mask, (body.neck, body.waist))
        descriptor = np.zeros(MAX_BLOBS * BLOB_LENGTH, np.float32)
        descriptor[: blobs.size] = blobs.ravel()
        return descriptor

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the names of the nine columns of each image's array."""
        return np.array(BLOB_COLUMNS.split(), object)

    def unpack_rows(self, rows: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        """Return each image's blobs, without the padding."""
        return [blobs[blobs[:, 0] > 0] for blobs in rows.reshape(len(rows), MAX_BLOBS, BLOB_LENGTH)]


def find_blobs(rgb: np.ndarray, mask: np.ndarray, boundary_rows: tuple[int, ...] = ()) -> np.ndarray:
    """Return the blobs inside the mask of a 128×48 float32 RGB image in 0..1.

    No blob crosses a row in `boundary_rows`.
    """
    strengths = _compute_edge_strengths(split_planes(rgb))
    is_inside = np.zeros((2, HEIGHT, WIDTH), bool)
    is_inside[0, :-1], is_inside[1, :, :-1] = mask[:-1] & mask[1:], mask[:, :-1] & mask[:, 1:]
    is_inside[0, [row - 1 for row in boundary_rows]] = False
    row_ranges = pairwise((0, *boundary_rows, HEIGHT))
    part_edges = [_EDGE_INDICES[:, top:bottom][is_inside[:, top:bottom]] for top, bottom in row_ranges]
    part_blobs_and_spans = [_find_stable_regions(rgb, *_sort_edges(strengths, edges)) for edges in part_edges]
    blobs, spans = (np.concatenate(arrays) for arrays in zip(*part_blobs_and_spans, strict=True))
    return np.asarray(_remove_duplicates(blobs[np.argsort(-spans, kind="stable")]), np.float32)


def _normalize_illumination(rgb: NDArray[np.uint8], mask: NDArray[np.bool_]) -> NDArray[np.float32]:
    """Scale each channel to `CHANNEL_MEAN`, then equalize the brightness inside the mask."""
    gains = CHANNEL_MEAN / np.maximum(cv2.mean(rgb)[:3], 1)
    balanced_rgb = np.asarray(cv2.max(cv2.transform(rgb, np.diag(gains)), (1, 1, 1)))
    return scale_by_level(balanced_rgb, *rank_brightness(balanced_rgb, mask, tie_weight=1.0))


def _compute_edge_strengths(rgb_planes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the smoothed χ² distance along each of `_EDGE_INDICES`, given the R, G and B planes."""
    strengths = np.zeros((2, HEIGHT, WIDTH), np.float32)
    strengths[0, :-1] = _compute_contrast(rgb_planes[:, :-1], rgb_planes[:, 1:])
    strengths[1, :, :-1] = _compute_contrast(rgb_planes[:, :, :-1].copy(), rgb_planes[:, :, 1:].copy())
    return strengths


def _compute_contrast(
    planes: NDArray[np.float32], neighbor_planes: NDArray[np.float32]
) -> NDArray[np.float32]:
    red, green, blue = (planes - neighbor_planes) ** 2 / (planes + neighbor_planes + np.float32(1e-12))
    return np.asarray(cv2.GaussianBlur(np.sqrt(red + green + blue), (3, 3), 0))


def _sort_edges(all_strengths: NDArray[np.float32], edges: NDArray[np.int64]) -> tuple[np.ndarray, ...]:
    """Return `edges` in ascending order of strength, and each step's threshold and end index in them."""
    strengths = all_strengths.take(edges)
    mean_strength = max(float(strengths.sum() / max(len(strengths), 1)), 1e-6)
    thresholds = mean_strength * _RELATIVE_THRESHOLDS
    thresholds = np.append(thresholds, MAX_EDGE_STRENGTH + thresholds[-1])
    # Positive floats have the same order as their bit patterns. The edge index in the low bits breaks ties.
    edges = np.sort(strengths.view(np.int32).astype(np.int64) << 16 | edges) & 0xFFFF
    return edges, thresholds, all_strengths.take(edges).searchsorted(thresholds)


@njit(cache=True, nogil=True)
def _find_stable_regions(
    rgb: np.ndarray, edges: np.ndarray, thresholds: np.ndarray, step_ends: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Merge pixels at increasing `thresholds`, and return the blobs and the threshold span of each.

    A run is a sequence of steps in which a region's area grows by at most `MAX_AREA_GROWTH` per step.
    Each run that spans more than `MIN_THRESHOLD_SPAN` gives one blob: the region at its minimum growth rate.
    """
    parents, moment_sums = np.arange(HEIGHT * WIDTH), np.empty((HEIGHT * WIDTH, BLOB_LENGTH))
    for edge in edges:
        for pixel in _get_edge_pixels(edge):
            _initialize_region(rgb, pixel, moment_sums)

    # Only regions larger than MIN_AREA are tracked, as a smaller one starts a new run with every merge.
    capacity = HEIGHT * WIDTH // MIN_AREA
    roots, start_steps = np.empty(capacity, np.int64), np.empty(capacity, np.int64)
    start_areas, previous_areas, min_slopes = np.empty(capacity), np.empty(capacity), np.empty(capacity)
    best_sums = np.empty((capacity, BLOB_LENGTH))
    blobs, spans = np.empty((len(edges), BLOB_LENGTH)), np.empty(len(edges))  # Each run begins with a merge.
    tracked_count = blob_count = 0

    for step in range(N_STEPS + 1):  # The extra step closes the open runs.
        is_last_step = step == N_STEPS
        threshold = thresholds[min(step, N_STEPS - 1)]
        for edge_index in range(step_ends[step - 1] if step else 0, step_ends[min(step, N_STEPS - 1)]):
            first_pixel, second_pixel = _get_edge_pixels(edges[edge_index])
            large_root, small_root = _find_root(parents, first_pixel), _find_root(parents, second_pixel)
            if large_root == small_root:
                continue
            if moment_sums[large_root, 0] < moment_sums[small_root, 0]:
                large_root, small_root = small_root, large_root
            if (
                moment_sums[large_root, 0]
                <= MIN_AREA
                < moment_sums[large_root, 0] + moment_sums[small_root, 0]
            ):
                roots[tracked_count], start_steps[tracked_count] = large_root, step
                previous_areas[tracked_count], min_slopes[tracked_count] = 0, np.inf
                tracked_count += 1
            parents[small_root] = large_root
            for moment_index in range(BLOB_LENGTH):
                moment_sums[large_root, moment_index] += moment_sums[small_root, moment_index]

        for run in range(tracked_count):
            root = roots[run]
            if root < 0:
                continue
            area, span = moment_sums[root, 0], threshold - thresholds[start_steps[run]]
            is_merged = parents[root] != root
            if is_merged or is_last_step or area > MAX_AREA_GROWTH * previous_areas[run]:
                is_stable = min_slopes[run] < np.inf and span > MIN_THRESHOLD_SPAN
                if is_stable and _write_blob(best_sums[run], blobs[blob_count]):
                    spans[blob_count] = span
                    blob_count += 1
                roots[run] = -1 if is_merged else root
                start_steps[run], start_areas[run], min_slopes[run] = step, area, np.inf
            elif step > start_steps[run] + WARMUP_STEPS and area - start_areas[run] < min_slopes[run] * span:
                min_slopes[run] = (area - start_areas[run]) / span
                for moment_index in range(BLOB_LENGTH):
                    best_sums[run, moment_index] = moment_sums[root, moment_index]
            previous_areas[run] = area
    return blobs[:blob_count], spans[:blob_count]


@njit(cache=True, nogil=True, inline="always")
def _get_edge_pixels(edge: int) -> tuple[int, int]:
    pixel = edge - HEIGHT * WIDTH
    return (edge, edge + WIDTH) if pixel < 0 else (pixel, pixel + 1)


@njit(cache=True, nogil=True, inline="always")
def _initialize_region(rgb: np.ndarray, pixel: int, moment_sums: np.ndarray) -> None:
    row, column = pixel // WIDTH, pixel % WIDTH
    moment_sums[pixel, 0], moment_sums[pixel, 1], moment_sums[pixel, 2] = 1, row, column
    moment_sums[pixel, 3], moment_sums[pixel, 4], moment_sums[pixel, 5] = (
        row * row,
        row * column,
        column * column,
    )
    for channel in range(3):
        moment_sums[pixel, 6 + channel] = rgb[row, column, channel]


@njit(cache=True, nogil=True, inline="always")
def _find_root(parents: np.ndarray, pixel: int) -> int:
    while parents[pixel] != pixel:
        parents[pixel] = parents[parents[pixel]]
        pixel = parents[pixel]
    return pixel


@njit(cache=True, nogil=True)
def _write_blob(moment_sums: np.ndarray, blob: np.ndarray) -> bool:
    """Convert a region's sums to a blob, and return whether its minor semi-axis exceeds `MIN_SEMI_AXIS`."""
    for moment_index in range(1, BLOB_LENGTH):
        blob[moment_index] = moment_sums[moment_index] / moment_sums[0]
    blob[0] = moment_sums[0]
    blob[3] -= blob[1] * blob[1]
    blob[4] -= blob[1] * blob[2]
    blob[5] -= blob[2] * blob[2]
    min_variance = (blob[3] + blob[5]) / 2 - np.hypot((blob[3] - blob[5]) / 2, blob[4])
    return bool(4 * min_variance > MIN_SEMI_AXIS**2)


@njit(cache=True, nogil=True)
def _remove_duplicates(blobs: np.ndarray) -> np.ndarray:
    """Drop, in place, each blob that duplicates an earlier one in position, area and color."""
    kept_count = 0
    for blob in blobs:
        for kept_blob in blobs[:kept_count]:
            squared_offset = (blob[1] - kept_blob[1]) ** 2 + (blob[2] - kept_blob[2]) ** 2
            squared_contrast = (
                (blob[6] - kept_blob[6]) ** 2 + (blob[7] - kept_blob[7]) ** 2 + (blob[8] - kept_blob[8]) ** 2
            )
            has_similar_area = abs(blob[0] / kept_blob[0] - 1) < MIN_AREA_DIFFERENCE
            is_near = squared_offset < MIN_CENTROID_DISTANCE**2
            if has_similar_area and is_near and squared_contrast < MIN_COLOR_DISTANCE**2:
                break
        else:
            for column in range(BLOB_LENGTH):
                blobs[kept_count, column] = blob[column]
            kept_count += 1
    return blobs[: min(kept_count, MAX_BLOBS)]
