"""Convert image files, PIL images and arrays to uint8 RGB. `InputError` messages omit the path."""

import io
import re
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, ImageOps, PngImagePlugin, UnidentifiedImageError

from reidfuse.data.utils.errors import InputError

IMAGE_EXTENSIONS = (
    "apng", "avif", "bmp", "dib", "gif", "j2k", "jfif", "jif", "jp2", "jpe", "jpeg", "jpf", "jpg", "jpx",
    "pbm", "pcx", "pgm", "png", "pnm", "ppm", "qoi", "tga", "tif", "tiff", "webp",
)  # fmt: skip
MAX_PIXEL_COUNT = 50_000_000

# Pillow detects the format from the content, not the extension. Pillow's other formats include EPS,
# which runs an external program.
_PILLOW_FORMATS = (
    "JPEG",
    "PNG",
    "BMP",
    "GIF",
    "PPM",
    "TIFF",
    "WEBP",
    "AVIF",
    "JPEG2000",
    "QOI",
    "DIB",
    "PCX",
    "TGA",
)
_SIZE_ERROR_MESSAGE = f"it has more than {MAX_PIXEL_COUNT // 10**6} megapixels"
_EXIF_MARKER = b"Exif\0\0"
_WHITE_IS_ZERO = 0

# Editors write metadata chunks above Pillow's default limit of 1 MB. Its limit on their total still applies.
PngImagePlugin.MAX_TEXT_CHUNK = max(PngImagePlugin.MAX_TEXT_CHUNK, PngImagePlugin.MAX_TEXT_MEMORY)


def decode_file(path: Path) -> Image.Image:
    """Return an image file as an upright RGB image. Cropping it is cheaper than converting it to an array."""
    try:
        with _open_image_file(path) as image:
            if image.width * image.height > MAX_PIXEL_COUNT:
                raise Image.DecompressionBombError
            is_16_bit = any(re.search(";16|65535", str(tile.args)) for tile in image.tile)
            image.load()
            _apply_exif_orientation(image)
    except Image.DecompressionBombError as error:
        raise InputError(_SIZE_ERROR_MESSAGE) from error
    except UnidentifiedImageError as error:
        cause = "it is not an image in a supported format, or its header is corrupt"
        raise InputError(cause if path.stat().st_size else "it is empty") from error
    except Exception as error:  # Pillow's decoders raise many exception types on corrupt files.
        system_cause = error.strerror if isinstance(error, OSError) else None
        cause = f"it cannot be opened ({system_cause})" if system_cause else f"it is corrupt ({error})"
        raise InputError(cause) from error
    if is_16_bit and image.mode in ("RGB", "RGBA") and np.asarray(image)[..., :3].max() < 16:
        import cv2  # Pillow keeps only the high byte of 16-bit color, which is below 16 here.

        bgr_pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
        if bgr_pixels is not None:
            return Image.fromarray(convert_array(bgr_pixels[..., ::-1]))
    return _convert_upright_image(image, image)


def read_image_size(path: Path) -> tuple[int, int] | None:
    """Return the upright width and height from a file's header, or None if it is unreadable."""
    with suppress(Exception), _open_image_file(path) as image:
        # The base class's method reads only the header. Pillow already transposes the size of a TIFF.
        orientation = (
            1 if image.format == "TIFF" else Image.Image.getexif(image).get(ExifTags.Base.Orientation)
        )
        return (image.height, image.width) if orientation in (5, 6, 7, 8) else image.size
    return None


def convert_pil_image(image: Image.Image) -> NDArray[np.uint8]:
    """Return the upright RGB pixels of a PIL image, without modifying it."""
    if image.width * image.height > MAX_PIXEL_COUNT:
        raise InputError(
            f"Cannot use the {image.width}x{image.height} image: {_SIZE_ERROR_MESSAGE}. "
            "Crop it to the person."
        )
    upright_image = image.copy()
    _apply_exif_orientation(upright_image)
    return np.array(_convert_upright_image(upright_image, image))


def convert_array(array: np.ndarray) -> NDArray[np.uint8]:
    """Return a gray, RGB or RGBA array as contiguous, writable uint8 RGB."""
    if array.ndim == 2:
        array = array[..., np.newaxis]
    if array.ndim != 3 or array.shape[2] not in (1, 3, 4) or array.size == 0:
        raise InputError(f"An image array must have the shape (height, width, 3), not {array.shape}")
    if array.shape[2] == 4:
        rgba_image = Image.fromarray(
            np.dstack([_convert_to_uint8(channels) for channels in np.dsplit(array, [3])])
        )
        return np.array(_convert_upright_image(rgba_image, rgba_image))
    pixels = _convert_to_uint8(array)
    if pixels.shape[2] == 1:
        pixels = pixels.repeat(3, axis=2)
    return pixels if pixels.flags.carray else pixels.copy()


def _open_image_file(path: Path) -> ImageFile.ImageFile:
    Image.preinit()  # Otherwise `formats` makes Pillow import all of its plugins, for any file but a JPEG.
    try:
        return Image.open(path, formats=_PILLOW_FORMATS)
    except UnidentifiedImageError:
        with path.open("rb") as file:
            header = file.read(1 << 16)
            if not (header.startswith(b"\xff\xd8") and _EXIF_MARKER in header):
                raise
            content = header.replace(_EXIF_MARKER, bytes(len(_EXIF_MARKER)), 1) + file.read()
    # Pillow rejects a JPEG whose EXIF resolution is truncated. Open it without EXIF, then restore the EXIF.
    image = Image.open(io.BytesIO(content), formats=["JPEG"])
    image.info["exif"] = header[header.index(_EXIF_MARKER) :]
    return image


def _apply_exif_orientation(image: Image.Image) -> None:
    with suppress(Exception):  # Ignore corrupt EXIF, on which Pillow raises many exception types.
        ImageOps.exif_transpose(image, in_place=True)


def _convert_upright_image(image: Image.Image, original_image: Image.Image) -> Image.Image:
    """Convert `image` to RGB, using the TIFF tags of `original_image`, which a copy does not have."""
    if image.mode[0] not in "IF":
        if image.has_transparency_data:
            image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
        return image if image.mode == "RGB" else image.convert("RGB")
    # Pillow's own conversion clips 16-bit and float pixels, and applies neither of these tags to them.
    gray_pixels, tiff_tags = np.array(image), getattr(original_image, "tag_v2", {})
    if tiff_tags.get(ExifTags.Base.BitsPerSample) == (12,):
        gray_pixels = (gray_pixels >> 4).astype(np.uint8)
    pixels = convert_array(gray_pixels)
    is_inverted = tiff_tags.get(ExifTags.Base.PhotometricInterpretation) == _WHITE_IS_ZERO
    return Image.fromarray(255 - pixels if is_inverted else pixels)


def _convert_to_uint8(array: np.ndarray) -> NDArray[np.uint8]:
    if array.dtype == np.uint8:
        return array
    dtype_kind = array.dtype.kind
    if dtype_kind not in "bfiu":
        raise InputError(f"An image array must contain numbers, not {array.dtype}")
    min_value, max_value = array.min(), array.max()
    if dtype_kind in "bf" and min_value >= 0 and max_value <= 1:
        from skimage.util import img_as_ubyte  # Slow to import, and rarely needed.

        return img_as_ubyte(array.astype(np.float64))
    range_description = f"The {array.dtype.name} pixels span {min_value!s}..{max_value!s}"
    error_hint = "scale them to floats in 0..1 or to uint8 in 0..255"
    if not (dtype_kind in "iu" and min_value >= 0 and max_value <= 65535):
        raise InputError(f"{range_description}; {error_hint}")
    # Multiples of 257 are 8-bit values that were scaled to 16 bits.
    if 255 < max_value < 4096 and (array % 257).any():
        raise InputError(
            f"{range_description}, which could be 10-bit, 12-bit or dark 16-bit values; {error_hint}"
        )
    # As in scikit-image, wider integers that contain 8-bit values are not rescaled.
    return (array >> 8 if max_value > 255 else array).astype(np.uint8)
