"""Gaussian of Gaussians: patches are Gaussians of pixels, and stripes are Gaussians of patches.

The kernels divide a crop into 32 bands of four pixel rows (two patch rows), one for each SIMD lane.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numba import njit
from numpy.typing import NDArray

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_boolean
from reidfuse.extractors._utils.color_spaces import (
    convert_to_float_rgb,
    convert_to_hsv,
    convert_to_opponent,
    split_planes,
)
from reidfuse.extractors.base import Extractor, group_columns_by_stripe
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop
from reidfuse.extractors.dense._log_euclidean import embed_gaussians, embed_in_place
from reidfuse.extractors.dense._simd import (
    LANES,
    allocate_aligned,
    allocate_lanes,
    shift_lanes,
    splat,
    view_as_lanes,
)

FloatArray = NDArray[np.float32]

PATCH_SIZE, PATCH_STEP = 5, 2
PATCH_ROWS, PATCH_COLUMNS = HEIGHT // PATCH_STEP, WIDTH // PATCH_STEP
BAND_HEIGHT = HEIGHT // LANES
PATCHES_PER_BAND = PATCH_ROWS * PATCH_COLUMNS // LANES
MARGIN = PATCH_SIZE // 2
BAND_SHAPE = (BAND_HEIGHT - PATCH_STEP + PATCH_SIZE, WIDTH + 2 * MARGIN)  # With the margins.
N_FIXED_FEATURES = 5  # The row, then the gradient downward, leftward, upward and rightward.
MAX_LUMA = 219  # BT.601 luma, minus the black level.

# The published pooling: seven stripes as (top, bottom) pixel rows, and most weight on the middle columns.
STRIPES = tuple((top, top + 32) for top in range(0, 97, 16))
_COLUMN_OFFSETS = np.arange(PATCH_COLUMNS, dtype=np.float32) - 11
CENTER_WEIGHTS = np.tile(np.exp(-(_COLUMN_OFFSETS**2) / 72), (PATCH_ROWS, 1))

_LEVELS = np.arange(256) / 255
_RGB_TO_XYZ = [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
_RGB_TO_RELATIVE_XYZ = np.divide(_RGB_TO_XYZ, [[0.95047], [1.0], [1.08883]]).astype(np.float32)
_SRGB_TO_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)


def _convert_to_rgb_planes(crop: Crop) -> FloatArray:
    return split_planes(crop.derive(convert_to_float_rgb))


def _convert_to_exact_lab(crop: Crop) -> FloatArray:
    # OpenCV interpolates its Lab in a coarse table, which changes the descriptor by 2 %.
    xyz = _RGB_TO_RELATIVE_XYZ @ cv2.LUT(crop.rgb, _SRGB_TO_LINEAR.astype(np.float32)).reshape(-1, 3).T
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).reshape(3, HEIGHT, WIDTH)
    return np.stack([1.16 * y - 0.16, 5 * (x - y) + 0.5, 2 * (y - z) + 0.5])


def _convert_to_nrng(crop: Crop) -> FloatArray:
    rgb = split_planes(crop.rgb)
    return np.divide(rgb[:2], np.maximum(rgb.sum(axis=0), 1), dtype=np.float32)


def _convert_to_blurred_opponent(crop: Crop) -> FloatArray:
    # The blur suppresses compression noise in the patches' covariances.
    blurred_rgb = cv2.GaussianBlur(crop.derive(convert_to_float_rgb), (0, 0), 0.8)
    return 1.5 * convert_to_opponent(blurred_rgb.transpose(2, 0, 1))


# Each returns planes of shape (n_channels, 128, 48), with a range of about 1.
COLOR_SPACES: dict[str, Callable[[Crop], FloatArray]] = {
    "rgb": _convert_to_rgb_planes,
    "lab": _convert_to_exact_lab,
    "hsv": lambda crop: crop.derive(convert_to_hsv),
    "nrng": _convert_to_nrng,
    "opponent": _convert_to_blurred_opponent,
}


@dataclass(kw_only=True, eq=False, repr=False)
class GOG(Extractor):
    """The hierarchical Gaussian descriptor of [1]_: 27,622 signed values.

    A pixel's features are its row, four directional gradients and its color. A 5 × 5 patch is a Gaussian of
    its pixels, each of seven overlapping stripes a Gaussian of its patches, and at both levels a matrix
    logarithm maps the Gaussian to a vector. Values are ordered by color space, then stripe.

    Parameters
    ----------
    color_spaces : sequence of {"rgb", "lab", "hsv", "nrng", "opponent"}, default=the first four
        Each gives 1,081 values per stripe, except for the two channels of "nrng": 703. The paper has
        the first four; "opponent" is an addition, and alone nearly as accurate as those together.
    normalize : bool, default=True
        Scale each color space to unit length. The paper first subtracts the training mean, which is
        left to the metric.
    mirror : bool, default=False
        Average with the descriptor of the mirrored crop, before normalizing. That one is a permutation of
        the crop's own, and approximate in that the patches and their weights are mirrored along with the
        image: they center on pixel column 25 instead of 22.

    References
    ----------
    .. [1] T. Matsukawa, T. Okabe, E. Suzuki and Y. Sato, "Hierarchical Gaussian Descriptor for Person
       Re-Identification", CVPR 2016.
    """

    native_distance = "euclidean"
    needs_centering = True

    color_spaces: Sequence[str] = ("rgb", "lab", "hsv", "nrng")
    normalize: bool = True
    mirror: bool = False

    def check_parameters(self) -> None:
        check_boolean(normalize=self.normalize, mirror=self.mirror)
        spaces, choices = self.color_spaces, list(COLOR_SPACES)
        if (
            np.ndim(spaces) != 1
            or len(spaces) == 0
            or any(color_space not in choices for color_space in spaces)
        ):
            raise InputError(f"`color_spaces` must list one or more of {', '.join(choices)}, got {spaces!r}.")

    def describe_batch(self, crops: Sequence[Crop]) -> FloatArray:
        """Return one row for each crop. The stripes of several crops fill the SIMD lanes."""
        return np.hstack(
            [self._describe_color_space(crops, color_space) for color_space in self.color_spaces]
        )

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns of each stripe, over all color spaces."""
        self.check_parameters()
        blank_crops = [Crop(np.zeros((HEIGHT, WIDTH, 3), np.uint8))]
        stripe_lengths = [
            self._describe_color_space(blank_crops, color_space).size // len(STRIPES)
            for color_space in self.color_spaces
        ]
        return group_columns_by_stripe(
            np.concatenate([np.arange(len(STRIPES)).repeat(length) for length in stripe_lengths])
        )

    def _describe_color_space(self, crops: Sequence[Crop], color_space: str) -> FloatArray:
        # A generator, so that each crop reuses the memory of the previous crop's patches.
        patches_by_crop = (compute_patch_vectors(crop, color_space) for crop in crops)
        vectors = embed_gaussians(
            np.stack([pool_stripes(patches, CENTER_WEIGHTS, STRIPES) for patches in patches_by_crop])
        )
        if self.mirror:
            vectors += vectors.take(compute_mirror_permutation(2 if color_space == "nrng" else 3), axis=-1)
            vectors /= 2
        rows = vectors.reshape(len(crops), -1)
        return rows / np.linalg.norm(rows, axis=1, keepdims=True) if self.normalize else rows


def compute_patch_vectors(crop: Crop, color_space: str) -> FloatArray:
    """Return all patch vectors, in shape (PATCHES_PER_BAND, n_values, LANES)."""
    color_planes = COLOR_SPACES[color_space](crop)
    feature_count = N_FIXED_FEATURES + len(color_planes)
    bands = allocate_aligned(feature_count + 1, *BAND_SHAPE)
    _write_pixel_features(crop.derive(_compute_padded_luma), color_planes, _build_gradient_table(), bands)
    patches = allocate_aligned(PATCHES_PER_BAND, _get_packed_size(feature_count))
    _fit_patches(bands, patches)
    embed_in_place(patches)
    return patches


def pool_stripes(
    patches: FloatArray, weights: np.ndarray, stripes: tuple[tuple[int, int], ...]
) -> FloatArray:
    """Fit a Gaussian to the patches of each stripe.

    Parameters
    ----------
    patches : ndarray
        From `compute_patch_vectors`.
    weights : ndarray of shape (64, 24)
        The weight of each patch. The sum over each stripe must be positive.
    stripes : tuple of (top, bottom)
        Pixel rows, in multiples of 4.

    Returns
    -------
    float32 ndarray of shape (n_stripes, n_values)
        Packed Gaussians, for `embed_gaussians`.
    """
    n_values = patches.shape[1]
    band_weights = np.ascontiguousarray(weights.reshape(LANES, PATCHES_PER_BAND).T, np.float32)
    # Moments about a point among the patches lose less precision than moments about zero.
    origin = patches[PATCHES_PER_BAND // 4].mean(axis=1)
    moments = allocate_aligned(_get_packed_size(n_values))
    _sum_moments(patches, band_weights, origin, moments)
    gaussians = _build_band_membership(stripes) @ moments.T
    _center_moments(gaussians, origin)
    return gaussians


@cache
def compute_mirror_permutation(n_color_channels: int) -> NDArray[np.intp]:
    """Return the permutation that maps a stripe's vector to that of the mirrored stripe."""
    permutation = np.r_[0, 1, 4, 3, 2, 5 : 5 + n_color_channels]  # Swap the left and right gradients.
    for _level in "patch", "stripe":
        permutation = np.append(permutation, len(permutation))
        i, j = np.triu_indices(len(permutation))
        packed_indices = np.empty((len(permutation), len(permutation)), np.intp)
        packed_indices[i, j] = packed_indices[j, i] = np.arange(len(i))
        permutation = packed_indices[permutation[i], permutation[j]]
    return permutation


def _get_packed_size(dimension: int) -> int:
    return (dimension + 1) * (dimension + 2) // 2


@cache
def _build_band_membership(stripes: tuple[tuple[int, int], ...]) -> FloatArray:
    rows = np.arange(0, HEIGHT, BAND_HEIGHT)
    return np.array([(top <= rows) & (rows < bottom) for top, bottom in stripes], np.float32)


def _compute_padded_luma(crop: Crop) -> NDArray[np.int32]:
    """Return the luma, rounded to integers, with a border of one zero."""
    weighted_sums = (crop.rgb.reshape(-1, 3) @ np.array([299, 587, 114], np.float32)).astype(np.int32)
    luma = np.zeros((HEIGHT + 2, WIDTH + 2), np.int32)
    luma[1:-1, 1:-1] = ((MAX_LUMA * weighted_sums + 127_500) // 255_000).reshape(HEIGHT, WIDTH)
    return luma


@cache
def _build_gradient_table() -> FloatArray:
    """Return a gradient's vertical and horizontal magnitude, indexed by its two absolute luma differences."""
    up_difference, right_difference = np.indices((MAX_LUMA + 1, MAX_LUMA + 1), np.float32)
    magnitude = np.sqrt(right_difference**2 + up_difference**2) / 235
    horizontal_magnitude = magnitude * np.arctan2(right_difference, up_difference) / (np.pi / 2)
    return np.stack([magnitude - horizontal_magnitude, horizontal_magnitude], axis=-1)


@njit(cache=True, nogil=True)
def _write_pixel_features(
    luma: np.ndarray, color_planes: FloatArray, gradient_table: FloatArray, band_buffer: FloatArray
) -> None:
    """Write each band, with its margins, to a lane. The last plane is 1 inside the image; padding is 0."""
    bands = view_as_lanes(band_buffer)
    for y in range(BAND_HEIGHT):
        i = y + MARGIN
        for plane in range(len(band_buffer)):
            for j in range(MARGIN):
                bands[plane, i, j] = bands[plane, i, j + MARGIN + WIDTH] = splat(0)
        for x in range(WIDTH):
            j = x + MARGIN
            bands[len(band_buffer) - 1, i, j] = splat(1)
            for lane in range(LANES):
                row = lane * BAND_HEIGHT + y
                up_difference, right_difference = (
                    luma[row, x + 1] - luma[row + 2, x + 1],
                    luma[row + 1, x + 2] - luma[row + 1, x],
                )
                vertical_magnitude = gradient_table[abs(up_difference), abs(right_difference), 0]
                horizontal_magnitude = gradient_table[abs(up_difference), abs(right_difference), 1]
                band_buffer[0, i, j, lane] = np.float32(row + 1) * np.float32(1 / HEIGHT)
                band_buffer[1, i, j, lane] = vertical_magnitude * np.float32(up_difference < 0)
                band_buffer[2, i, j, lane] = horizontal_magnitude * np.float32(right_difference < 0)
                band_buffer[3, i, j, lane] = vertical_magnitude * np.float32(up_difference > 0)
                band_buffer[4, i, j, lane] = horizontal_magnitude * np.float32(right_difference > 0)
            for channel in range(len(color_planes)):
                for lane in range(LANES):
                    band_buffer[N_FIXED_FEATURES + channel, i, j, lane] = color_planes[
                        channel, lane * BAND_HEIGHT + y, x
                    ]
    # The top and bottom margins are rows of the neighboring lanes.
    for plane in range(len(band_buffer)):
        for j in range(BAND_SHAPE[1]):
            for i in range(MARGIN):
                bands[plane, i, j] = shift_lanes(bands[plane, i + BAND_HEIGHT, j], 1)
            for i in range(MARGIN + BAND_HEIGHT, BAND_SHAPE[0]):
                bands[plane, i, j] = shift_lanes(bands[plane, i - BAND_HEIGHT, j], -1)


@njit(cache=True, nogil=True)
def _fit_patches(bands: FloatArray, gaussian_buffer: FloatArray) -> None:
    """Write the packed Gaussian of each patch. Patches are truncated at the border."""
    pixels, gaussians = view_as_lanes(bands), view_as_lanes(gaussian_buffer)
    dimension = len(pixels) - 1
    feature_sums, deviations = (
        allocate_lanes((dimension + 1,)),
        allocate_lanes((dimension, PATCH_SIZE, PATCH_SIZE)),
    )
    for patch in range(PATCHES_PER_BAND):
        top, left = patch // PATCH_COLUMNS * PATCH_STEP, patch % PATCH_COLUMNS * PATCH_STEP
        for feature in range(dimension + 1):
            window_sum = splat(0)
            for y in range(PATCH_SIZE):
                for x in range(PATCH_SIZE):
                    window_sum += pixels[feature, top + y, left + x]
            feature_sums[feature] = window_sum
        pixel_count = feature_sums[dimension]
        for feature in range(dimension):
            mean = feature_sums[feature] / pixel_count
            for y in range(PATCH_SIZE):
                for x in range(PATCH_SIZE):
                    deviations[feature, y, x] = (
                        pixels[feature, top + y, left + x] - mean * pixels[dimension, top + y, left + x]
                    )
        index = 0
        for i in range(dimension):
            for j in range(i, dimension):
                window_sum = splat(0)
                for y in range(PATCH_SIZE):
                    for x in range(PATCH_SIZE):
                        window_sum += deviations[i, y, x] * deviations[j, y, x]
                gaussians[patch, index] = window_sum / (pixel_count - 1)
                index += 1
            gaussians[patch, index] = feature_sums[i] / pixel_count
            index += 1


@njit(cache=True, nogil=True)
def _sum_moments(
    patches: FloatArray, weights: FloatArray, origin: FloatArray, moment_buffer: FloatArray
) -> None:
    """Write each band's weighted sum of zz', packed, where z is (patch vector - origin, 1)."""
    vectors, patch_weights, moments = (
        view_as_lanes(patches),
        view_as_lanes(weights),
        view_as_lanes(moment_buffer),
    )
    d = len(origin)
    z = allocate_lanes((d + 3, PATCHES_PER_BAND))  # Two rows of padding, for the last group of three.
    for patch in range(PATCHES_PER_BAND):
        z[d, patch] = weight_root = math.sqrt(patch_weights[patch])
        z[d + 1, patch] = z[d + 2, patch] = splat(0)
        for i in range(d):
            z[i, patch] = weight_root * (vectors[patch, i] - origin[i])
    for i in range(0, d + 1, 3):  # Three rows fit in the L1 cache, and share each load of row j.
        row_offset = i * (2 * d + 1 - i) // 2
        for j in range(i, d + 1):
            first_row_sum = second_row_sum = third_row_sum = splat(0)
            for patch in range(PATCHES_PER_BAND):
                z_j = z[j, patch]
                first_row_sum += z[i, patch] * z_j
                second_row_sum += z[i + 1, patch] * z_j
                third_row_sum += z[i + 2, patch] * z_j
            moments[row_offset + j] = first_row_sum
            if j > i:
                moments[row_offset + d - i + j] = second_row_sum
            if j > i + 1:
                moments[row_offset + 2 * (d - i) - 1 + j] = third_row_sum


@njit(cache=True, nogil=True)
def _center_moments(moments: FloatArray, origin: FloatArray) -> None:
    """Convert each row of sums from `_sum_moments` to a packed Gaussian."""
    dimension = len(origin)
    mean = np.empty(dimension, np.float32)
    for row in moments:
        scale = np.float32(1) / row[-1]
        index = 0
        for i in range(dimension):
            index += dimension + 1 - i
            mean[i] = row[index - 1] * scale
        index = 0
        for i in range(dimension):
            for j in range(i, dimension):
                row[index] = row[index] * scale - mean[i] * mean[j]
                index += 1
            row[index] = mean[i] + origin[i]
            index += 1
