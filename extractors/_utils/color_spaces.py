"""Color conversions that extractors share. Call them as ``crop.derive(convert_to_lab)``."""

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors.crop import Crop

_RGB_TO_OPPONENT = np.array([[1 / 3, 1 / 3, 1 / 3], [2, -2, 0], [1, 1, -2]], np.float32)


def convert_to_float_rgb(crop: Crop) -> NDArray[np.float32]:
    """Return R, G and B in 0..1, of shape (128, 48, 3)."""
    # scikit-image's img_as_float32 multiplies by 1 / 255. That rounds differently, and changes bin indices.
    return np.divide(crop.rgb, 255, dtype=np.float32)


def convert_to_lab(crop: Crop) -> NDArray[np.float32]:
    """Return CIELAB under D65, of shape (3, 128, 48): L in 0..100, a and b within ±127."""
    return split_planes(cv2.cvtColor(crop.derive(convert_to_float_rgb), cv2.COLOR_RGB2Lab))


def convert_to_hsv(crop: Crop) -> NDArray[np.float32]:
    """Return hue, saturation and value, each in 0..1, of shape (3, 128, 48)."""
    channels = split_planes(cv2.cvtColor(crop.derive(convert_to_float_rgb), cv2.COLOR_RGB2HSV))
    channels[0] /= 360
    return channels


def convert_to_opponent(rgb: NDArray[np.float32]) -> NDArray[np.float32]:
    """Convert R, G and B planes in 0..1 to lightness, red-green and yellow-blue, all 0 at gray 0.25."""
    sqrt_rgb = np.sqrt(rgb)  # Expands the dark range, which contains most clothing colors.
    opponent_planes = _RGB_TO_OPPONENT @ sqrt_rgb.reshape(3, -1)
    opponent_planes[0] -= 0.5
    return opponent_planes.reshape(rgb.shape)


def convert_to_gray(crop: Crop) -> NDArray[np.uint8]:
    """Return the BT.601 luma in 0..255, of shape (128, 48)."""
    return np.asarray(cv2.cvtColor(crop.rgb, cv2.COLOR_RGB2GRAY))


def split_planes(image: np.ndarray) -> NDArray[np.float32]:
    """Convert (height, width, n_channels) to contiguous float32 (n_channels, height, width)."""
    height, width, n_channels = image.shape
    planes = np.empty((n_channels, height, width), image.dtype)
    cv2.split(image, list(planes))
    return planes.astype(np.float32, copy=False)
