import numpy as np
from scipy.ndimage import uniform_filter
from skimage.color import rgb2lab

from reidfuse.extractors import PCHR
from reidfuse.extractors.tables import get_average_mask


def describe_image(image):
    (descriptor,) = PCHR().transform([image])
    points = descriptor[:180].reshape(36, 5)
    return points[points[:, 0] >= 0], descriptor[180:].reshape(128, 48, 3)


def make_noise_image():
    return np.random.default_rng(0).integers(0, 256, (128, 48, 3), np.uint8)


def test_color_map_and_points_equal_window_means():
    points, window_means = describe_image(make_noise_image())

    np.testing.assert_allclose(
        window_means, uniform_filter(rgb2lab(make_noise_image()), (5, 5, 1), mode="mirror"), atol=0.3
    )
    rows, columns = points[:, :2].T.astype(int)
    np.testing.assert_array_equal(points[:, 2:], window_means[rows, columns])
    assert (get_average_mask()[rows, columns] > 0.5).all()
    assert 24 <= len(set(zip(rows, columns, strict=True))) == len(points)


def test_min_variance_window_is_selected():
    image = make_noise_image()
    image[48:53, 22:27] = (0, 200, 0)

    points, _ = describe_image(image)

    assert [50, 24] in points[:, :2].tolist()
