import numpy as np
from scipy.ndimage import gaussian_filter

from reidfuse.extractors import Crop
from reidfuse.extractors._utils.color_spaces import convert_to_opponent
from reidfuse.extractors.dense.gog import COLOR_SPACES


def test_opponent_colors_match_known_values():
    gray, red, blue = convert_to_opponent(np.float32([[0.25, 1, 0], [0.25, 0, 0], [0.25, 0, 0.25]])).T
    np.testing.assert_allclose([gray, red, blue], [[0, 0, 0], [-1 / 6, 2, 1], [-1 / 3, 0, -1]], atol=1e-6)


def test_gog_blurs_before_opponent_conversion():
    image = np.random.default_rng(0).integers(256, size=(128, 48, 3), dtype=np.uint8)
    blurred_planes = gaussian_filter(image.transpose(2, 0, 1) / 255, (0, 0.8, 0.8), mode="mirror")
    np.testing.assert_allclose(
        COLOR_SPACES["opponent"](Crop(image)), 1.5 * convert_to_opponent(blurred_planes), atol=1e-3
    )
