import numpy as np
import pytest
from skimage.color import rgb2lab

from reidfuse.extractors import BVT, Crop, LabHistogram, SDALFWeightedHSV, WeightedHSV
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.tables import get_bin_edges


def make_uniform_image(color):
    return np.full((128, 48, 3), color, np.uint8)


def test_lab_histogram_matches_scikit_image():
    crop = Crop(np.random.default_rng(0).integers(0, 256, (128, 48, 3), np.uint8))
    lab_image = rgb2lab(crop.rgb)

    descriptor = LabHistogram().transform([crop])[0]

    for part_name, columns in LabHistogram().regions().items():
        pixels = lab_image[crop.derive(find_body).parts[part_name]]
        bin_counts = [
            np.histogram(pixels[:, channel], [-200, *get_bin_edges("lab")[channel], 200])[0]
            for channel in range(3)
        ]
        np.testing.assert_allclose(descriptor[columns], np.ravel(bin_counts) / len(pixels), atol=0.015)


@pytest.mark.parametrize(
    ("color", "expected_bin"),
    [
        ((0, 0, 0), 0),
        ((50, 0, 0), 0),  # V is just under 0.2.
        ((52, 0, 0), 9 + 3),
        ((200, 195, 190), 1 + 4),  # A uniform gray has the middle rank.
        ((200, 180, 180), 9),
        ((0, 0, 255), 9 + 4 * 10 + 3),  # 240° is in hue bin 10.
        ((120, 200, 120), 9 + 4 * 5 + 1),  # 120° and S = 0.4
    ],
)
def test_bvt_maps_uniform_image_to_expected_bin(color, expected_bin):
    np.testing.assert_array_equal(
        BVT().transform([make_uniform_image(color)])[0], np.tile(np.eye(73)[expected_bin], 6)
    )


def test_whsv_maps_uniform_image_to_expected_bins():
    part_histogram = np.zeros(36)
    part_histogram[[5, 16 + 6, 32 + 2]] = 1 / 3  # 120°, S = 0.4 and the middle rank of V

    np.testing.assert_allclose(
        WeightedHSV().transform([make_uniform_image((120, 200, 120))])[0],
        np.tile(part_histogram, 6),
        atol=1e-5,
    )


def test_sdalf_weights_by_axis_distance_and_excludes_head():
    image = make_uniform_image((0, 255, 0))
    image[:, 16:32] = 255, 0, 0
    image[:12] = 0, 0, 255
    weights = np.exp(-0.5 * ((np.arange(48) - 23.5) / 9.6) ** 2)
    red_fraction = weights[16:32].sum() / weights.sum()
    expected_hues = np.zeros(16)
    expected_hues[[0, 5]] = red_fraction, 1 - red_fraction

    descriptor = SDALFWeightedHSV().transform([image])[0]

    assert descriptor.sum() == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(
        6 * descriptor.reshape(2, 36)[:, :16], [expected_hues, expected_hues], atol=1e-4
    )
