"""Read and hash one image, given as a path, a record, a PIL image or an array."""

import hashlib
import os

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

from reidfuse.data.crop_store import hash_pixels
from reidfuse.data.decoding.pixels import convert_array, convert_pil_image, decode_file
from reidfuse.data.decoding.video import VideoReader
from reidfuse.data.records import MIN_BOX_SIDE, Box, Record
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.paths import expand_user_path

ImageLike = str | os.PathLike[str] | Image.Image | np.ndarray | Record
Frame = Image.Image | NDArray[np.uint8]


def read_image(image: ImageLike) -> NDArray[np.uint8]:
    """Return an image in RGB, with its EXIF orientation applied and its alpha composited over white.

    Parameters
    ----------
    image : path, Record, PIL image or array
        An array is gray, RGB or RGBA with its channels last, and contains 8-bit or 16-bit integers,
        or floats in 0..1. For OpenCV's BGR pass ``image[..., ::-1]``. A record is cropped to its box.

    Returns
    -------
    uint8 ndarray of shape (height, width, 3)
        Contiguous and writable, at the image's own size. Such an array is returned without a copy.
    """
    if isinstance(image, np.ndarray):
        return convert_array(np.asarray(image))
    if isinstance(image, Image.Image):
        return convert_pil_image(image)
    record = _convert_to_record(image)
    if record.decoded_crop and (pixels := record.decoded_crop.read_pixels()) is not None:
        return pixels
    try:
        if record.video_frame is None:
            return crop_frame(decode_file(record.path), record.box)
        with VideoReader(record.path) as video:
            return crop_frame(video.read_frame(record.video_frame), record.box)
    except InputError as cause:
        raise InputError(f"{record.path}: {cause}. Replace or remove it.") from cause


def hash_image(image: ImageLike) -> str:
    """Return a hexadecimal key that changes with the content.

    A whole image file is hashed by its bytes, without decoding. Any other input is hashed by its pixels.
    """
    if isinstance(image, np.ndarray | Image.Image):
        return hash_pixels(read_image(image))
    record = _convert_to_record(image)
    if record.is_whole_file:
        return hashlib.sha256(b"file None" + record.path.read_bytes()).hexdigest()[:32]
    return record.decoded_crop.digest if record.decoded_crop else hash_pixels(read_image(record))


def crop_frame(frame: Frame, box: Box | None) -> NDArray[np.uint8]:
    """Return a copy of the pixels of `box`, clipped to `frame`, or of all of `frame` if `box` is None."""
    if box is None:
        return np.array(frame, order="C")
    x, y, width, height = box
    if min(width, height) < MIN_BOX_SIDE:
        raise InputError(f"the box is empty ({width} wide and {height} high)")
    frame_size = frame.size if isinstance(frame, Image.Image) else frame.shape[1::-1]
    left, top = max(x, 0), max(y, 0)
    right, bottom = min(x + width, frame_size[0]), min(y + height, frame_size[1])
    if left >= right or top >= bottom:
        raise InputError(f"the box {box} lies outside the {frame_size[0]}x{frame_size[1]} image")
    if isinstance(frame, Image.Image):
        return np.array(frame.crop((left, top, right, bottom)))
    return frame[top:bottom, left:right].copy()


def crop_boxes(image: ImageLike, boxes: ArrayLike) -> list[NDArray[np.uint8]]:
    """Return the pixels of each (left, top, right, bottom) box, rounded and clipped to `image`.

    A box that is empty or outside the image is clamped to the nearest region with sides of `MIN_BOX_SIDE`.
    """
    error_prefix = "`boxes` must be finite numbers of shape (n_boxes, 4): left, top, right and bottom"
    try:
        corners = np.asarray(boxes, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{error_prefix} ({error}).") from error
    if corners.shape != (0,) and (corners.shape[1:] != (4,) or not np.isfinite(corners).all()):
        raise InputError(
            f"{error_prefix}, got {np.array2string(corners, threshold=8)} of shape {corners.shape}."
        )
    corners, pixels = corners.reshape(-1, 4), read_image(image)
    if len(inverted_boxes := corners[(corners[:, 2:] < corners[:, :2]).any(axis=1)]):
        raise InputError(
            f"{error_prefix}, got {inverted_boxes[0].tolist()}. Convert widths and heights to corners."
        )
    image_size = np.array(pixels.shape[1::-1])
    top_left_corners = np.rint(corners[:, :2]).clip(0, np.maximum(image_size - MIN_BOX_SIDE, 0)).astype(int)
    bottom_right_corners = (
        np.rint(corners[:, 2:]).clip(top_left_corners + MIN_BOX_SIDE, image_size).astype(int)
    )
    return [
        pixels[top:bottom, left:right].copy()
        for left, top, right, bottom in np.hstack([top_left_corners, bottom_right_corners])
    ]


def _convert_to_record(image: str | os.PathLike[str] | Record) -> Record:
    if isinstance(image, Record):
        return image
    if isinstance(image, str | os.PathLike):
        return Record(expand_user_path(image), str(image))
    raise InputError(f"`image` must be a path, a PIL image or an RGB array, not {type(image).__name__}.")
