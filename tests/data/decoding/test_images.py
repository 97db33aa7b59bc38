import io
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, PngImagePlugin
from skimage.util import img_as_ubyte

from reidfuse.data import InputError, Record, hash_image, read_image, read_images

RGB_PIXELS = np.random.default_rng(0).integers(256, size=(16, 8, 3), dtype=np.uint8)
GRAY_PIXELS = RGB_PIXELS[..., 0]
GRAY_AS_RGB = np.dstack([GRAY_PIXELS] * 3)


def make_palette_image():
    pil_image = Image.fromarray(np.arange(128, dtype=np.uint8).reshape(16, 8))
    pil_image.putpalette(RGB_PIXELS.tobytes())
    return pil_image


@pytest.mark.parametrize(
    ("pil_image", "file_name", "expected_pixels"),
    [
        (Image.fromarray(RGB_PIXELS), "a.bmp", RGB_PIXELS),
        (Image.fromarray(RGB_PIXELS), "a.tif", RGB_PIXELS),
        (Image.fromarray(RGB_PIXELS), "a.webp", RGB_PIXELS),
        (Image.fromarray(GRAY_PIXELS), "a.png", GRAY_AS_RGB),
        (Image.fromarray(GRAY_PIXELS > 127), "a.png", (GRAY_AS_RGB > 127) * 255),
        (make_palette_image(), "a.png", RGB_PIXELS),
        (make_palette_image(), "a.gif", RGB_PIXELS),
        (Image.fromarray(RGB_PIXELS).convert("RGBA"), "a.png", RGB_PIXELS),
        (
            Image.frombytes("CMYK", (8, 16), np.dstack([255 - RGB_PIXELS, 0 * GRAY_PIXELS]).tobytes()),
            "a.tif",
            RGB_PIXELS,
        ),
        (Image.fromarray(GRAY_PIXELS.astype(np.uint16) * 257), "a.png", GRAY_AS_RGB),
        (Image.fromarray(GRAY_PIXELS.astype(np.uint16)), "8-bit.png", GRAY_AS_RGB),
        (Image.fromarray(RGB_PIXELS), "a.qoi", RGB_PIXELS),
        (Image.fromarray(RGB_PIXELS), "a.jp2", RGB_PIXELS),
        (Image.fromarray(RGB_PIXELS), "a.tga", RGB_PIXELS),
        (Image.fromarray(GRAY_PIXELS).convert("LA"), "a.png", GRAY_AS_RGB),
        (Image.fromarray(GRAY_PIXELS.astype(">u2") * np.uint16(257)), "a.tif", GRAY_AS_RGB),
        (Image.fromarray(GRAY_PIXELS.astype(np.uint16) * 257), "a.pgm", GRAY_AS_RGB),
        (Image.fromarray(GRAY_PIXELS.astype(np.float32) / 255), "a.tif", GRAY_AS_RGB),
    ],
)
def test_read_image_converts_each_mode_to_rgb(tmp_path, pil_image, file_name, expected_pixels):
    pil_image.save(tmp_path / file_name, lossless=True)
    with Image.open(tmp_path / file_name) as opened_image:
        for image in (tmp_path / file_name, str(tmp_path / file_name), opened_image, pil_image):
            pixels = read_image(image)
            np.testing.assert_array_equal(pixels, expected_pixels)
            assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous and pixels.flags.writeable


def test_cmyk_jpeg_is_not_inverted(tmp_path):
    Image.new("CMYK", (8, 16), (0, 255, 255, 0)).save(tmp_path / "red.jpg")
    np.testing.assert_allclose(read_image(tmp_path / "red.jpg")[0, 0], [255, 0, 0], atol=2)


@pytest.mark.parametrize("file_name", ["a.jpg", "a.png", "a.webp", "a.tif"])
def test_exif_rotation_is_applied_once_before_cropping(tmp_path, file_name):
    upright_pixels = np.zeros((32, 16, 3), dtype=np.uint8)
    upright_pixels[:16] = 255
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation 6: rotate the stored pixels 90 degrees clockwise.
    Image.fromarray(np.rot90(upright_pixels)).save(tmp_path / file_name, exif=exif, lossless=True)

    np.testing.assert_allclose(read_image(tmp_path / file_name), upright_pixels, atol=3)
    with Image.open(tmp_path / file_name) as opened_image:
        np.testing.assert_allclose(read_image(opened_image), upright_pixels, atol=3)
    assert read_image(Record(tmp_path / file_name, file_name, box=(0, 20, 16, 12))).max() <= 3


@pytest.mark.parametrize("file_name", ["a.png", "a.webp"])
def test_corrupt_exif_is_ignored(tmp_path, file_name):
    Image.fromarray(RGB_PIXELS).save(tmp_path / file_name, exif=b"Exif\0\0not a table", lossless=True)
    with Image.open(tmp_path / file_name) as opened_image:
        np.testing.assert_array_equal(
            [read_image(tmp_path / file_name), read_image(opened_image)], [RGB_PIXELS, RGB_PIXELS]
        )


def test_transparent_palette_entry_is_white(tmp_path):
    make_palette_image().save(tmp_path / "a.png", transparency=0)
    assert read_image(tmp_path / "a.png")[0, :2].tolist() == [[255] * 3, RGB_PIXELS[0, 1].tolist()]


def test_transparent_pixels_are_white():
    rgba_pixels = np.array([[[9, 9, 9, 0], [9, 9, 9, 255]]], dtype=np.uint8)
    assert (
        read_image(rgba_pixels).tolist()
        == read_image(Image.fromarray(rgba_pixels)).tolist()
        == [[[255] * 3, [9] * 3]]
    )


def test_pixels_and_digest_are_independent_of_memory_layout():
    read_only_pixels = RGB_PIXELS.copy()
    read_only_pixels.flags.writeable = False
    for image in (
        RGB_PIXELS[..., ::-1].copy()[..., ::-1],
        np.asfortranarray(RGB_PIXELS),
        read_only_pixels,
        RGB_PIXELS.astype(int),
        RGB_PIXELS.astype(np.uint16),
    ):
        pixels = read_image(image)
        np.testing.assert_array_equal(pixels, RGB_PIXELS)
        assert pixels.flags.c_contiguous and pixels.flags.writeable
        assert hash_image(image) == hash_image(Image.fromarray(RGB_PIXELS))


def test_float_conversion_matches_scikit_image():
    float_pixels = np.random.default_rng(0).random((16, 8, 3))
    np.testing.assert_array_equal(read_image(float_pixels), img_as_ubyte(float_pixels))


@pytest.mark.parametrize(
    ("image", "expected_hint"),
    [
        (RGB_PIXELS.astype(float), "0..1"),
        (np.full((16, 8, 3), np.nan), "0..1"),
        (RGB_PIXELS.astype(int) - 128, "0..255"),
        (RGB_PIXELS.transpose(2, 0, 1), "height, width, 3"),
        (RGB_PIXELS[:0], "height, width, 3"),
        (np.full((2, 2, 3), "a"), "numbers"),
        (None, "a path, a PIL image or an RGB array"),
    ],
)
def test_invalid_array_raises_with_hint(image, expected_hint):
    with pytest.raises(InputError, match=expected_hint):
        read_image(image)


@pytest.mark.parametrize("side_length", [7_100, 60_000])
def test_oversized_image_is_rejected_from_header(tmp_path, small_png, side_length):
    header = b"IHDR" + struct.pack(">II", side_length, side_length) + small_png[24:29]
    (tmp_path / "a.png").write_bytes(
        small_png[:12] + header + zlib.crc32(header).to_bytes(4) + small_png[33:]
    )
    with pytest.raises(InputError, match=r"a\.png.*50 megapixels"):
        read_image(tmp_path / "a.png")


def test_box_is_clipped_to_image(tmp_path):
    path = tmp_path / "a.png"
    Image.fromarray(RGB_PIXELS).save(path)
    np.testing.assert_array_equal(read_image(Record(path, "a", box=(1, 2, 3, 4))), RGB_PIXELS[2:6, 1:4])
    np.testing.assert_array_equal(read_image(Record(path, "a", box=(-2, 10, 5, 99))), RGB_PIXELS[10:, :3])
    with pytest.raises(InputError, match="outside the 8x16"):
        read_image(Record(path, "a", box=(8, 0, 4, 4)))


def test_digest_depends_on_content_box_and_shape_but_not_name(write_tree):
    directory = write_tree(["a.png"])
    (directory / "a.png").copy(directory / "b.png")
    original_digest = hash_image(directory / "a.png")
    assert original_digest == hash_image(Record(directory / "b.png", "b", "someone"))
    assert original_digest != hash_image(Record(directory / "a.png", "a", box=(0, 0, 4, 4)))
    (directory / "a.png").write_bytes(b"overwritten, and never decoded")
    assert original_digest != hash_image(directory / "a.png")
    assert hash_image(RGB_PIXELS) != hash_image(RGB_PIXELS.reshape(8, 16, 3))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP"])
def test_corrupt_file_returns_pixels_or_raises_with_path(tmp_path, corrupt_bytes, image_format):
    rng, buffer, path = np.random.default_rng(0), io.BytesIO(), tmp_path / "corrupt.jpg"
    Image.fromarray(RGB_PIXELS).save(buffer, image_format)
    error_count = 0
    for _ in range(100):
        path.write_bytes(corrupt_bytes(buffer.getvalue(), rng))
        try:
            assert read_image(path).shape[2] == 3
        except InputError as error:
            assert "corrupt.jpg" in str(error)
            error_count += 1
    assert 0 < error_count < 100


def test_import_loads_no_slow_dependencies():
    child_script = "import sys; from reidfuse.data import read_dataset; print(*sys.modules)"
    module_names = subprocess.check_output([sys.executable, "-c", child_script], text=True).split()
    assert not {"bs4", "cv2", "numba", "scipy", "skimage", "sklearn"} & set(module_names)


@pytest.mark.parametrize(
    ("file_name", "image_format"), [("a.avif", "AVIF"), ("a.jpg", "AVIF"), ("a.JPE", "JPEG")]
)
def test_lossy_formats_are_listed_and_decoded(tmp_path, file_name, image_format):
    Image.new("RGB", (16, 32), (200, 82, 30)).save(tmp_path / file_name, image_format)
    (record,) = read_images([tmp_path]).records
    np.testing.assert_allclose(read_image(record)[8, 8], [200, 82, 30], atol=4)


def test_png_with_large_compressed_metadata_is_decoded(tmp_path):
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("history", "x" * 3_000_000, zip=True)
    Image.fromarray(RGB_PIXELS).save(tmp_path / "a.png", pnginfo=metadata, icc_profile=bytes(2_000_000))
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), RGB_PIXELS)


@pytest.mark.filterwarnings("ignore")
def test_jpeg_with_truncated_exif_is_read_at_every_length(tmp_path):
    exif = Image.Exif()
    exif.update({0x010F: "camera maker", 0x0112: 6, 0x011A: 72.0, 0x011B: 72.0, 0x0128: 2})
    exif_bytes = exif.tobytes()
    for exif_length in range(6, len(exif_bytes)):
        Image.new("L", (8, 16), 82).save(tmp_path / "a.jpg", exif=exif_bytes[:exif_length])
        pixels = read_image(tmp_path / "a.jpg")
        assert pixels.size == 8 * 16 * 3 and (pixels == 82).all()
    assert pixels.shape == (8, 16, 3)  # The orientation precedes the truncation.


def encode_gray_tiff(bit_depth, photometric, row_bytes):
    """Return an uncompressed little-endian TIFF of 2x1 pixels."""
    tags = {256: 2, 257: 1, 258: bit_depth, 259: 1, 262: photometric, 273: 110, 278: 1, 279: len(row_bytes)}
    ifd_entries = b"".join(struct.pack("<HHII", tag, 3, 1, tag_value) for tag, tag_value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + ifd_entries + bytes(4) + row_bytes


@pytest.mark.parametrize(
    "content",
    [
        encode_gray_tiff(12, 1, (82 * 16 << 12 | 82 * 16).to_bytes(3)),
        encode_gray_tiff(16, 0, struct.pack("<2H", *[173 * 257] * 2)),
        encode_gray_tiff(16, 0, struct.pack("<2H", 173, 173)),
        encode_gray_tiff(16, 1, struct.pack("<2H", 82, 82)),
    ],
    ids=["12-bit", "white is zero", "8-bit values, white is zero", "8-bit values"],
)
def test_tiff_bit_depth_and_photometric_tags_are_applied(tmp_path, content):
    (tmp_path / "a.tif").write_bytes(content)
    with Image.open(tmp_path / "a.tif") as opened_image:
        assert (
            read_image(tmp_path / "a.tif").tolist() == read_image(opened_image).tolist() == [[[82] * 3] * 2]
        )


@pytest.mark.parametrize("file_name", ["a.png", "a.tif", "a.ppm"])
@pytest.mark.parametrize("scale", [1, 257])
def test_16_bit_color_file_and_array_decode_equally(tmp_path, file_name, scale):
    array = RGB_PIXELS.astype(np.uint16) * scale
    cv2.imwrite(str(tmp_path / file_name), array[..., ::-1])
    np.testing.assert_array_equal(
        [read_image(tmp_path / file_name), read_image(array)], [RGB_PIXELS, RGB_PIXELS]
    )


@pytest.mark.parametrize("pixels", [GRAY_PIXELS, RGB_PIXELS[..., ::-1]], ids=["gray", "color"])
def test_untagged_12_bit_values_raise_for_file_and_array(tmp_path, pixels):
    array = pixels.astype(np.uint16) * 16
    cv2.imwrite(str(tmp_path / "a.png"), array)
    for image in (array, tmp_path / "a.png"):
        with pytest.raises(InputError, match="12-bit"):
            read_image(image)


def test_dark_box_of_16_bit_frame_is_not_rescaled(tmp_path):
    Image.fromarray(np.repeat([[200], [60_000]], 4, axis=0).repeat(4, axis=1).astype(np.uint16)).save(
        tmp_path / "a.png"
    )
    assert read_image(Record(tmp_path / "a.png", "a", box=(0, 0, 4, 4))).max() == 0
