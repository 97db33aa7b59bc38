import numpy as np
import pytest
from skimage.feature import local_binary_pattern

from reidfuse.extractors import LBP, Crop
from reidfuse.extractors._utils.color_spaces import convert_to_gray
from reidfuse.extractors.body.parts import find_body
from reidfuse.extractors.histogram.lbp import compute_lbp_codes


def test_codes_match_scikit_image():
    image = np.random.default_rng(0).integers(0, 256, (128, 48), np.uint8)

    codes = compute_lbp_codes(image)

    assert len(np.unique(codes)) == 59
    np.testing.assert_array_equal(codes, local_binary_pattern(image, 8, 1, "nri_uniform"))


def test_codes_of_real_crops_match_scikit_image(shared_directory):
    for path in sorted((shared_directory / "data/VIPeR/cam_a").glob("*.bmp"))[::40]:
        image = convert_to_gray(Crop(path))
        assert np.mean(compute_lbp_codes(image) == local_binary_pattern(image, 8, 1, "nri_uniform")) > 0.999


@pytest.mark.parametrize("level", [0, 7, 255])
def test_neighbor_equal_to_center_sets_bit(level):
    assert (compute_lbp_codes(np.full((5, 5), level, np.uint8))[1:-1, 1:-1] == 57).all()


def test_part_histograms_match_scikit_image():
    crop = Crop(np.random.default_rng(1).integers(0, 256, (128, 48, 3), np.uint8))
    codes = local_binary_pattern(convert_to_gray(crop), 8, 1, "nri_uniform").astype(int)

    expected = [
        np.bincount(codes[part_mask], minlength=59) / part_mask.sum()
        for part_mask in find_body(crop).parts.values()
    ]
    np.testing.assert_allclose(LBP().transform([crop])[0], np.ravel(expected), atol=1e-6)
