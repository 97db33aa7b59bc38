"""64-bit digests of images, which a model stores to identify its training images."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from reidfuse.data import ImageLike, Record, read_image
from reidfuse.data.crop_store import hash_pixels


def compute_image_digests(images: Iterable[ImageLike]) -> NDArray[np.uint64]:
    """Return a 64-bit hash of each image's pixels, which is equal for a file, a copy and an array."""
    return np.array([int(_hash_image_pixels(image)[:16], 16) for image in images], np.uint64)


def _hash_image_pixels(image: ImageLike) -> str:
    if isinstance(image, Record) and image.decoded_crop is not None:
        return image.decoded_crop.digest
    return hash_pixels(read_image(image))
