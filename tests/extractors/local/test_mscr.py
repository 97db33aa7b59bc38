import numpy as np
import pytest

from reidfuse.extractors import MSCR
from reidfuse.extractors.local.mscr import find_blobs

FULL_MASK = np.ones((128, 48), bool)


def draw_person():
    """Return an image of a head, a red torso with a yellow square, and blue legs, on a gray background."""
    image = np.full((128, 48, 3), 120, np.uint8)
    image[4:20, 18:30] = (225, 170, 140)
    image[20:64, 10:38] = (200, 30, 30)
    image[28:40, 18:30] = (240, 220, 40)
    image[64:124, 14:34] = (30, 50, 170)
    return image


def find_nearest_blob(blobs, color):
    return blobs[np.abs(blobs[:, 6:] - np.divide(color, 255)).sum(axis=1).argmin()]


def test_rectangle_blob_has_expected_moments_and_color():
    blobs = find_blobs(draw_person() / np.float32(255), FULL_MASK)

    area, row, column, row_variance, covariance, column_variance, *color = find_nearest_blob(
        blobs, (30, 50, 170)
    )
    assert 58 * 18 <= area <= 60 * 20  # Smoothing the edges may remove the outermost pixels.
    assert (row, column, covariance) == pytest.approx((93.5, 23.5, 0), abs=0.1)
    assert (row_variance, column_variance) == pytest.approx((59**2 / 12, 19**2 / 12), rel=0.12)
    assert color == pytest.approx(np.divide((30, 50, 170), 255), abs=0.01)


def test_synthetic_person_has_expected_blobs():
    (blobs,) = MSCR().transform([draw_person()])

    red, green, blue = blobs[:, 6:].T
    for has_color, expected_center in [
        ((red > 3 * green) & (red > 3 * blue), (43, 23.5)),
        ((green > 2 * blue) & (red > 2 * blue), (33.5, 23.5)),
        ((blue > 2 * red) & (blue > 2 * green), (93.5, 23.5)),
    ]:
        assert np.abs(blobs[has_color, 1:3] - expected_center).max(axis=1).min() < 3


def test_small_and_thin_regions_are_dropped():
    image = np.full((128, 48, 3), 0.5, np.float32)
    image[10:13, 10:13] = image[40:100, 20:22] = (1, 0, 0)

    assert find_blobs(image, FULL_MASK)[:, 6].max() < 0.6


def test_blobs_respect_mask_and_part_boundaries():
    mask = np.zeros((128, 48), bool)
    mask[10:110, 8:28] = True

    blobs = find_blobs(np.full((128, 48, 3), 0.5, np.float32), mask, boundary_rows=(5, 50))

    assert sorted(blobs[:, :3].tolist()) == [[40 * 20, 29.5, 17.5], [60 * 20, 79.5, 17.5]]


@pytest.mark.parametrize("max_level", [1, 8, 256])
def test_blobs_are_finite_and_distinct(max_level):
    coarse_image = np.random.default_rng(max_level).integers(0, max_level, (16, 6, 3), np.uint8)

    (blobs,) = MSCR().transform([coarse_image.repeat(8, axis=0).repeat(8, axis=1)])

    assert blobs.dtype == np.float32 and blobs.shape[1] == 9 and np.isfinite(blobs).all()
    assert len(blobs) > 0 and blobs[:, 0].min() > 15
    for index, blob in enumerate(blobs):
        previous_blobs = blobs[:index]
        is_near = np.linalg.norm(previous_blobs[:, 1:3] - blob[1:3], axis=1) < 10
        has_similar_color = np.linalg.norm(previous_blobs[:, 6:] - blob[6:], axis=1) < 0.1
        assert not (is_near & has_similar_color & (np.abs(blob[0] / previous_blobs[:, 0] - 1) < 0.4)).any()
