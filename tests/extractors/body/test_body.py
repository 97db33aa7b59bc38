import cv2
import numpy as np
import pytest
from scipy import ndimage
from skimage.color import rgb2hsv, rgb2lab

from reidfuse.extractors import Crop
from reidfuse.extractors._utils.color_spaces import convert_to_hsv, convert_to_lab
from reidfuse.extractors.body import segmentation
from reidfuse.extractors.body.equalization import rank_brightness
from reidfuse.extractors.body.parts import PART_NAMES, find_body
from reidfuse.extractors.tables import get_average_mask


def draw_person(center_column=24, waist_row=64):
    """Return a noisy image of a person with a red torso and blue legs, and its ground-truth mask."""
    image = np.empty((128, 48, 3), np.uint8)
    image[:80], image[80:] = (90, 150, 90), (150, 150, 150)
    background = image.copy()
    image[4:22, center_column - 5 : center_column + 5] = 220, 170, 140
    image[22:waist_row, center_column - 13 : center_column + 13] = 200, 30, 30
    image[waist_row:122, center_column - 10 : center_column + 10] = 30, 30, 160
    noise = np.random.default_rng(0).integers(0, 10, image.shape, np.uint8)
    return image + noise, (image != background).any(axis=2)


def compute_iou(mask, expected_mask):
    return (mask & expected_mask).sum() / (mask | expected_mask).sum()


def test_color_conversions_match_scikit_image():
    pixels = np.random.default_rng(0).integers(0, 256, (128, 48, 3), np.uint8)

    np.testing.assert_allclose(convert_to_lab(Crop(pixels)), rgb2lab(pixels).transpose(2, 0, 1), atol=0.5)
    np.testing.assert_allclose(convert_to_hsv(Crop(pixels)), rgb2hsv(pixels).transpose(2, 0, 1), atol=1e-4)


def test_tied_brightness_levels_use_midrank():
    pixels = np.zeros((128, 48, 3), np.uint8)
    pixels[32:64], pixels[64:] = (0, 10, 5), (200, 0, 0)
    upper_half_mask = pixels[..., 0] == 0

    levels, ranks = rank_brightness(pixels, upper_half_mask)

    np.testing.assert_array_equal(levels, pixels.max(axis=2))
    assert ranks[[0, 10, 200]].tolist() == [1 / 4, 3 / 4, 1]
    max_ranks = rank_brightness(pixels, upper_half_mask, tie_weight=1.0).ranks
    assert max_ranks[[0, 10, 200]].tolist() == [1 / 2, 1, 1]


def test_histogram_blur_matches_scipy():
    histograms = np.random.default_rng(0).random((2, 8, 10, 10, 10), np.float32)
    sigmas, radii = (1, 0.6, 0.6, 0.6), (3, 2, 2, 2)
    expected_histograms = ndimage.gaussian_filter(
        histograms, sigmas, mode="constant", radius=radii, axes=(1, 2, 3, 4)
    )

    actual_histograms = segmentation._blur_histograms(histograms.reshape(2, 8, -1)).reshape(histograms.shape)

    np.testing.assert_allclose(
        actual_histograms / actual_histograms.mean(),
        expected_histograms / expected_histograms.mean(),
        rtol=1e-4,
    )


@pytest.mark.parametrize(("center_column", "waist_row"), [(24, 64), (20, 57), (28, 68)])
def test_find_body_segments_synthetic_person(center_column, waist_row):
    image, expected_mask = draw_person(center_column, waist_row)

    body = find_body(Crop(image))

    assert compute_iou(body.mask, expected_mask) > 0.9 > compute_iou(get_average_mask() > 0.5, expected_mask)
    assert abs(body.neck - 22) <= 2
    assert abs(body.waist - waist_row) <= 2
    assert abs(body.torso_column - center_column) <= 1
    assert abs(body.leg_column - center_column) <= 1


@pytest.mark.parametrize("seed", range(12))
def test_mask_is_connected_and_has_six_parts(seed):
    rng = np.random.default_rng(seed)
    image = cv2.resize(rng.integers(0, 256, (1 + seed**2, 1 + seed, 3), np.uint8), (48, 128))

    body = find_body(Crop(image))

    assert body.foreground.dtype == np.float32
    assert 0 <= body.foreground.min() <= body.foreground.max() <= 1
    assert body.mask.mean() >= 0.15
    assert ndimage.label(body.mask, np.ones((3, 3)))[1] == 1
    np.testing.assert_array_equal(ndimage.binary_fill_holes(body.mask), body.mask)
    assert tuple(body.parts) == PART_NAMES
    assert all(part_mask.sum() >= 20 for part_mask in body.parts.values())
    assert (np.any(list(body.parts.values()), axis=0) >= body.mask).all()


def test_empty_part_falls_back_to_its_box(monkeypatch):
    mask_without_head = np.zeros((128, 48), np.float32)
    mask_without_head[40:, 10:38] = 1
    monkeypatch.setattr("reidfuse.extractors.body.parts.estimate_foreground", lambda *_: mask_without_head)

    body = find_body(Crop(draw_person()[0]))

    assert body.parts["head"].sum() == body.neck * 48
    assert body.parts["torso"].sum() == (body.waist - 40) * 28


def test_empty_mask_falls_back_to_average_mask(monkeypatch):
    monkeypatch.setattr("reidfuse.extractors.body.parts.estimate_foreground", lambda _, prior: 0 * prior.odds)

    np.testing.assert_array_equal(find_body(Crop(draw_person()[0])).mask, get_average_mask() > 0.5)
