import numpy as np
from scipy.ndimage import gaussian_filter

from reidfuse.extractors import Crop
from reidfuse.extractors.dense._retinex import apply_retinex


def test_retinex_matches_scipy_gaussian_filter():
    rng = np.random.default_rng(0)
    image = rng.integers(0, 256, (8, 3, 3), np.uint8).repeat(16, axis=0).repeat(16, axis=1)
    intensities = image + 1.0
    surround = np.mean([np.log(gaussian_filter(intensities, (sigma, sigma, 0))) for sigma in (5, 20)], axis=0)
    contrast = np.log(intensities) - surround / 2

    expected = np.clip(128 + 64 * (contrast - contrast.mean()) / contrast.std(), 0, 255)

    np.testing.assert_allclose(apply_retinex(Crop(image)), expected, atol=0.51)


def test_retinex_is_nearly_exposure_invariant():
    dark_image = np.random.default_rng(0).integers(40, 128, (128, 48, 3), np.uint8)

    np.testing.assert_allclose(
        apply_retinex(Crop(dark_image)).astype(int), apply_retinex(Crop(2 * dark_image)), atol=2
    )
