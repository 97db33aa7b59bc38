import numpy as np
from scipy.stats import norm

from reidfuse.extractors import GOG, SoftColors
from reidfuse.extractors.dense._bands import compute_band_weights, compute_zone_weights


def test_descriptor_matches_sum_of_triangular_kernels():
    image = np.random.default_rng(0).integers(256, size=(128, 48, 3), dtype=np.uint8)
    log_red, log_green, log_blue = np.log(image / 255 + 0.04).transpose(2, 0, 1)
    chroma = [
        6 * np.clip(0.5 + np.arcsinh(ratio / 0.12) / 6, 0, 1)
        for ratio in (log_red - log_green, (log_red + log_green) / 2 - log_blue)
    ]
    positions = zip([5 * (image.mean(2) / 255) ** 0.7, *chroma], (6, 7, 7), strict=True)
    triangular_weights = [
        np.maximum(1 - np.abs(plane[..., None] - np.arange(bin_count)), 0) for plane, bin_count in positions
    ]
    codes = np.einsum("yxi,yxj,yxk->yxijk", *triangular_weights)
    bands, zones = compute_band_weights(32).repeat(4, 1) / 4, compute_zone_weights(48, (0.0, 0.4, 0.8), 0.22)
    expected = np.einsum("by,zx,yxijk->bzijk", bands, zones, codes, optimize=True)
    np.testing.assert_allclose(SoftColors().transform([image])[0], expected.ravel(), atol=1e-5)


def test_gray_has_exactly_zero_weight_in_other_chroma_bins():
    # A power below 1 would amplify a rounding error.
    image = np.arange(128 * 48 * 3).reshape(128, 48, 3) // 3 % 256
    histograms = SoftColors().transform([image.astype(np.uint8)]).reshape(48, 6, 49)
    assert not np.delete(histograms, 24, axis=2).any()


def test_white_fills_the_brightest_gray_bin():
    histograms = SoftColors().transform([np.full((128, 48, 3), 255, np.uint8)]).reshape(48, 6, 7, 7)
    np.testing.assert_allclose(histograms[:, 5, 3, 3], 1, atol=1e-4)


def test_bands_and_zones_are_gaussian():
    band_weights = norm.pdf(np.arange(64) + 0.5, 22, 2.4)
    np.testing.assert_allclose(compute_band_weights(64)[5], band_weights / band_weights.sum(), atol=1e-5)
    zone_weights = norm.pdf(np.arange(24) + 0.5, 12, 6)
    np.testing.assert_allclose(
        compute_zone_weights(24, (0.0,), 0.5)[0], zone_weights / zone_weights.sum(), atol=1e-6
    )


def test_regions_match_gog_stripes():
    images = np.zeros((2, 128, 48, 3), np.uint8)
    images[1, 112:] = 200
    original_descriptor, modified_descriptor = SoftColors().transform(images)
    regions = SoftColors().regions()
    assert list(regions) == list(GOG().regions())
    is_region_changed = [
        np.abs(modified_descriptor - original_descriptor)[columns].max() > 0.5 for columns in regions.values()
    ]
    assert is_region_changed == [False] * 6 + [True]
