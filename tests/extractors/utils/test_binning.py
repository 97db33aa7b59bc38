import numpy as np

from reidfuse.extractors._utils.binning import compute_histograms, quantize_by_edges, quantize_uniformly
from reidfuse.extractors._utils.regions import build_regions


def test_uniform_bins_clip_out_of_range_values():
    values = np.array([-9, -2, -1.01, -1, 0, 1.99, 2, 9], np.float32)

    assert quantize_uniformly(values, 4, -2, 2).tolist() == [0, 0, 0, 1, 2, 3, 3, 3]


def test_edge_bins_match_searchsorted_including_ties():
    rng = np.random.default_rng(0)
    channels = rng.integers(0, 30, (3, 7, 11)).astype(np.float32)
    edges = np.sort(rng.integers(0, 30, (3, 9))).astype(np.float32)

    expected = [
        np.searchsorted(channel_edges, channel)
        for channel_edges, channel in zip(edges, channels, strict=True)
    ]
    np.testing.assert_array_equal(quantize_by_edges(channels, edges), expected)


def test_histograms_use_pixel_weights():
    rng = np.random.default_rng(0)
    bins, weights = rng.integers(0, 5, (2, 128, 48), np.uint8), rng.random((128, 48), np.float32)
    regions = build_regions(rng.random((128, 48)) > 0.5, (0, 128, 0, 48), (10, 30, 5, 20))

    expected = [
        [np.bincount(channel[mask], weights[mask]) / weights[mask].sum() for channel in bins]
        for mask in regions.build_masks()
    ]
    np.testing.assert_allclose(compute_histograms(bins, 5, regions, weights), expected, rtol=1e-5)


def test_region_below_min_pixel_count_falls_back_to_box():
    mask, box_mask = np.zeros((2, 128, 48), bool)
    mask[-4:, -5:] = box_mask[-8:-1, -10:] = True

    large_region, small_region = build_regions(mask, (120, 128, 38, 48), (120, 127, 38, 48)).build_masks()

    np.testing.assert_array_equal(large_region, mask)
    np.testing.assert_array_equal(small_region, box_mask)
