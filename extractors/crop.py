"""The crop of one person, with a cache of intermediate results that extractors share."""

from collections.abc import Callable, Hashable
from typing import Any, Self

import cv2
import numpy as np

from reidfuse.data import ImageLike, read_image

HEIGHT, WIDTH = 128, 48


class Crop:
    """An image of one person, which caches the intermediate results of extractors.

    Pass the same crops to several extractors, and a mask, a color conversion or a filter
    response that they have in common is computed once.

    Parameters
    ----------
    image : path, PIL image or RGB array
        The image may have any size.

    Attributes
    ----------
    source : path, PIL image or RGB array
        The `image` argument, unchanged.
    original : uint8 ndarray of shape (height, width, 3)
        The decoded image at its original size.
    rgb : uint8 ndarray of shape (128, 48, 3)
        The image at the input size of the hand-crafted descriptors.
    """

    def __init__(self, image: ImageLike) -> None:
        self.source = image
        self.original = read_image(image)
        self.rgb = resize_image(self.original, HEIGHT, WIDTH)
        self._cache: dict[Hashable, Any] = {}

    def derive[Result](self, function: Callable[..., Result], *arguments: Hashable) -> Result:
        """Return ``function(self, *arguments)``, cached after the first call. Do not mutate the result."""
        cache_key = (function, arguments)
        if cache_key not in self._cache:
            self._cache[cache_key] = function(self, *arguments)
        return self._cache[cache_key]

    def set_cached_result[Result](self, function: Callable[..., Result], result: Result) -> Self:
        """Store `result` as the value of ``derive(function)``, and return the crop."""
        self._cache[function, ()] = result
        return self


def resize_image(
    rgb: np.ndarray, height: int, width: int, interpolation: int = cv2.INTER_LINEAR
) -> np.ndarray:
    """Resize an image, with `interpolation` for upscaling and with area averaging for downscaling."""
    if rgb.shape[:2] == (height, width):
        return rgb.copy()
    # INTER_AREA averages only if neither axis is upscaled, so downscale first.
    downscaled_size = min(rgb.shape[1], width), min(rgb.shape[0], height)
    downscaled_image = cv2.resize(rgb, downscaled_size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(downscaled_image, (width, height), interpolation=interpolation))
