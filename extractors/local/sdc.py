"""Dense color and SIFT patches, for matching by salience."""

import cv2
import numpy as np
from numba import njit
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from reidfuse.extractors._utils.color_spaces import convert_to_lab
from reidfuse.extractors.base import Extractor
from reidfuse.extractors.body.equalization import equalize_crop
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop

PATCH_SIDE, PATCH_STRIDE = 10, 4
N_ROWS, N_COLUMNS = (HEIGHT - PATCH_SIDE) // PATCH_STRIDE + 1, (WIDTH - PATCH_SIDE) // PATCH_STRIDE + 1
SCALES, N_BINS, CLIP_LIMIT = (0.5, 0.75, 1.0), 32, 0.2
N_CELLS, N_ORIENTATIONS, GRADIENT_SIGMA = 4, 8, 1.0
COLOR_LENGTH, SIFT_LENGTH = len(SCALES) * 3 * N_BINS, N_CELLS**2 * N_ORIENTATIONS
PATCH_LENGTH = COLOR_LENGTH + 3 * SIFT_LENGTH
FLAGS_START = N_ROWS * N_COLUMNS * PATCH_LENGTH

_CELL_OFFSETS = (np.arange(PATCH_SIDE) + 0.5) * N_CELLS / PATCH_SIDE - (np.arange(N_CELLS)[:, None] + 0.5)
_CELL_WEIGHTS = np.maximum(1 - np.abs(_CELL_OFFSETS), 0).astype(np.float32)


class SDC(Extractor):
    """The patches of salience and dense correspondence [1]_.

    A grid of 30 × 10 patches, row by row, gives 201,600 values. Each patch has a 32-bin histogram for
    3 scales × 3 Lab channels and then a SIFT descriptor for each channel, each of unit L2 norm.
    The last 300 values are flags: 1 if a patch's center is in the person mask, otherwise 0. The brightness
    is equalized first, over the person mask; the authors' code equalizes over the whole crop.

    `reidfuse.metrics.SDCDistance` compares the descriptors.

    References
    ----------
    .. [1] R. Zhao, W. Ouyang and X. Wang, "Unsupervised Salience Learning for Person
       Re-identification", CVPR 2013.
    """

    version = 2
    native_distance = "sdc"

    def describe(self, crop: Crop) -> NDArray[np.float32]:
        descriptor = np.zeros(FLAGS_START + N_ROWS * N_COLUMNS, np.float32)
        patches = descriptor[:FLAGS_START].reshape(N_ROWS, N_COLUMNS, PATCH_LENGTH)
        lab_image = np.asarray(cv2.merge(list(crop.derive(equalize_crop).derive(convert_to_lab))))
        for index, scale in enumerate(SCALES):
            scaled_image = cv2.resize(lab_image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            _write_histograms(scaled_image, scale, index * 3 * N_BINS, patches)
        _write_sift(_compute_oriented_gradients(lab_image), patches)
        patch_centers = slice(PATCH_SIDE // 2, None, PATCH_STRIDE)
        is_foreground = crop.derive(find_body).mask[patch_centers, patch_centers]
        descriptor[FLAGS_START:] = is_foreground[:N_ROWS, :N_COLUMNS].ravel()
        return descriptor

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of the patches, without the flags."""
        return {"whole": np.arange(FLAGS_START)}


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def _normalize_vector(vector: np.ndarray) -> None:
    squared_norm = np.float32(0)
    for index in range(len(vector)):
        squared_norm += vector[index] * vector[index]
    # A squared norm of at most 1e-8 is rounding noise.
    inverse_norm = np.float32(1) / np.sqrt(squared_norm) if squared_norm > 1e-8 else np.float32(0)
    for index in range(len(vector)):
        vector[index] *= inverse_norm


@njit(cache=True, nogil=True, fastmath=True)
def _write_histograms(lab_image: np.ndarray, scale: float, start_index: int, patches: np.ndarray) -> None:
    bins = np.empty(lab_image.shape, np.uint8)
    for y in range(lab_image.shape[0]):
        for x in range(lab_image.shape[1]):
            for channel in range(3):
                # As in 8-bit Lab, a and b are rounded, so that all grays fall into one bin.
                level = lab_image[y, x, 0] * 2.55 if channel == 0 else lab_image[y, x, channel] + 128
                bins[y, x, channel] = channel * N_BINS + min(max(int(level + 0.5), 0), 255) * N_BINS // 256

    patch_side, stride = int(PATCH_SIDE * scale), int(PATCH_STRIDE * scale)
    for row in range(N_ROWS):
        for column in range(N_COLUMNS):
            bin_counts = patches[row, column, start_index:]
            for y in range(row * stride, row * stride + patch_side):
                bin_row = bins[y, column * stride :]
                for x in range(patch_side):
                    for channel in range(3):
                        bin_counts[bin_row[x, channel]] += np.float32(1)
            for channel in range(3):
                histogram = bin_counts[channel * N_BINS : (channel + 1) * N_BINS]
                _normalize_vector(histogram)
                for bin_index in range(len(histogram)):
                    histogram[bin_index] = min(histogram[bin_index], np.float32(CLIP_LIMIT))
                _normalize_vector(histogram)


def _compute_oriented_gradients(lab_image: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return the gradient in each cell of each patch: (row, cell row, column, cell column, 3, 8)."""
    smoothed_image = cv2.GaussianBlur(lab_image, (0, 0), GRADIENT_SIGMA)
    gradient_x, gradient_y = (cv2.Sobel(smoothed_image, cv2.CV_32F, dx, 1 - dx, ksize=1) for dx in (1, 0))
    magnitudes, angles = cv2.cartToPolar(gradient_x, gradient_y)
    votes = _bin_orientations(magnitudes.ravel(), angles.ravel()).reshape(HEIGHT, -1)
    cells = _pool_cells(_pool_cells(votes).reshape(N_ROWS * N_CELLS, WIDTH, -1))
    return cells.reshape(N_ROWS, N_CELLS, N_COLUMNS, N_CELLS, 3, N_ORIENTATIONS)


@njit(cache=True, nogil=True)
def _bin_orientations(magnitudes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Distribute each gradient over the two nearest orientations."""
    votes = np.zeros((len(angles), N_ORIENTATIONS), np.float32)
    for index in range(len(angles)):
        bin_position = angles[index] * (N_ORIENTATIONS / (2 * np.pi))
        lower_bin = int(bin_position)
        votes[index, lower_bin % N_ORIENTATIONS] = magnitudes[index] * (lower_bin + 1 - bin_position)
        votes[index, (lower_bin + 1) % N_ORIENTATIONS] = magnitudes[index] * (bin_position - lower_bin)
    return votes


def _pool_cells(votes: NDArray[np.float32]) -> NDArray[np.float32]:
    """Reduce (..., pixel, value) to (..., patch, cell, value) along one axis, with bilinear weights."""
    patches = sliding_window_view(votes, PATCH_SIDE, axis=-2)[..., ::PATCH_STRIDE, :, :]
    return np.asarray(_CELL_WEIGHTS @ patches.swapaxes(-1, -2))


@njit(cache=True, nogil=True, fastmath=True)
def _write_sift(cells: np.ndarray, patches: np.ndarray) -> None:
    for row in range(N_ROWS):
        for column in range(N_COLUMNS):
            for channel in range(3):
                start_index = COLOR_LENGTH + channel * SIFT_LENGTH
                sift = patches[row, column, start_index : start_index + SIFT_LENGTH]
                for y in range(N_CELLS):
                    for x in range(N_CELLS):
                        for orientation in range(N_ORIENTATIONS):
                            sift_index = (y * N_CELLS + x) * N_ORIENTATIONS + orientation
                            sift[sift_index] = cells[row, y, column, x, channel, orientation]
                _normalize_vector(sift)
