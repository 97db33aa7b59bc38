import numpy as np
import pytest
from skimage.color import hsv2rgb, rgb2hsv, rgb2lab

from reidfuse.extractors import SDC, Crop
from reidfuse.extractors.body.equalization import rank_foreground_brightness
from reidfuse.extractors.body.parts import find_body


def describe_image(image):
    (descriptor,) = SDC().transform([image])
    patches = descriptor[:201_600].reshape(30, 10, 672)
    color_histograms, sift = (
        patches[..., :288].reshape(30, 10, 3, 3, 32),
        patches[..., 288:].reshape(30, 10, 3, 4, 4, 8),
    )
    return color_histograms, sift, descriptor[201_600:].reshape(30, 10)


def make_noise_crop():
    return Crop(np.random.default_rng(0).integers(0, 256, (128, 48, 3), np.uint8))


def test_histograms_and_sift_descriptors_have_unit_norm():
    color_histograms, sift, _ = describe_image(make_noise_crop())

    np.testing.assert_allclose(np.linalg.norm(color_histograms, axis=-1), 1, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(sift.reshape(900, 128), axis=-1), 1, atol=1e-5)


def test_full_scale_histograms_match_numpy():
    crop = make_noise_crop()
    channels = rgb2hsv(crop.rgb)
    brightness = crop.derive(rank_foreground_brightness)
    channels[..., 2] = brightness.ranks[brightness.levels]
    levels = np.rint(rgb2lab(hsv2rgb(channels)) * [2.55, 1, 1] + [0, 128, 128])[28:38, 12:22]

    color_histograms, _, _ = describe_image(crop)

    for channel in range(3):
        bin_counts = np.histogram(levels[..., channel], 32, (0, 256))[0]
        clipped_histogram = np.minimum(bin_counts / np.linalg.norm(bin_counts), 0.2)
        expected = clipped_histogram / np.linalg.norm(clipped_histogram)
        assert color_histograms[7, 3, 2, channel] @ expected > 0.98  # OpenCV rounds Lab.


@pytest.mark.parametrize(
    ("bright_region", "orientation"), [(np.s_[:, 21:], 0), (np.s_[65:], 2), (np.s_[:, :21], 4)]
)
def test_step_edge_maps_to_expected_orientation_bin(bright_region, orientation):
    image = np.full((128, 48, 3), 40, np.uint8)
    image[bright_region] = 200

    _, sift, _ = describe_image(image)

    edge_patch = sift[15, 4, 0]
    assert np.linalg.norm(edge_patch[..., orientation]) == pytest.approx(1, abs=1e-3)
    assert np.linalg.norm(edge_patch[1:3, 1:3]) > 0.7
    assert not sift[0, 9].any()


def test_flags_mark_foreground_patches():
    crop = make_noise_crop()

    _, _, foreground_flags = describe_image(crop)

    np.testing.assert_array_equal(foreground_flags, crop.derive(find_body).mask[5:122:4, 5:42:4])
