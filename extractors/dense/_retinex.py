"""Multiscale Retinex, which normalizes illumination by dividing each pixel by its blurred surround.

The standard form divides by the whole surround. On a crop that is mostly one garment this removes the
garment's color, and LOMO is then less accurate than without Retinex. This one divides by its square root.

D. Jobson, Z. Rahman and G. Woodell, "A Multiscale Retinex for Bridging the Gap Between Color Images and the
Human Observation of Scenes", IEEE Transactions on Image Processing, 1997.
"""

from functools import cache

import cv2
import numpy as np
from numpy.typing import NDArray

from reidfuse.extractors._utils.color_spaces import split_planes
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop

SIGMAS = (5, 20)
SURROUND_POWER = 0.5
CLIP_DEVIATIONS = 2  # The range around the mean, in standard deviations, that is mapped to 0..255.
MIN_DEVIATION = 0.01  # Avoids amplifying the rounding errors of a uniform image.


def apply_retinex(crop: Crop) -> NDArray[np.uint8]:
    """Return the crop with normalized illumination and contrast, as RGB. Call it through `derive`."""
    intensities = split_planes(crop.rgb) + 1
    surrounds = np.ones_like(intensities)
    for sigma in SIGMAS:
        surrounds *= _build_blur_matrix(HEIGHT, sigma).T @ (intensities @ _build_blur_matrix(WIDTH, sigma))
    contrast = np.log(intensities) - SURROUND_POWER / len(SIGMAS) * np.log(surrounds)
    gain = 128 / (CLIP_DEVIATIONS * max(contrast.std(), MIN_DEVIATION))
    scaled_contrast = (contrast - contrast.mean()) * gain + 128.5
    return np.asarray(cv2.merge(list(scaled_contrast.clip(0, 255).astype(np.uint8))))


@cache
def _build_blur_matrix(length: int, sigma: float) -> NDArray[np.float32]:
    """Return the matrix that blurs a row. For such a wide kernel, it is faster than a convolution."""
    kernel = cv2.getGaussianKernel(int(8 * sigma) + 1, sigma)
    matrix = cv2.sepFilter2D(np.eye(length), -1, kernel, np.ones(1), borderType=cv2.BORDER_REFLECT)
    return matrix.astype(np.float32)
