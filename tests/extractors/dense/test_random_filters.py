import numpy as np
import pytest
from scipy.ndimage import correlate, uniform_filter

from reidfuse.extractors import RandomFilters
from reidfuse.extractors.dense._bands import compute_band_weights, compute_zone_weights
from reidfuse.extractors.dense.random_filters import PARITY_BASIS, _generate_filters

IMAGE = np.random.default_rng(0).integers(256, size=(128, 48, 3), dtype=np.uint8)


@pytest.mark.parametrize("n_filters", [6, 40])  # A partial block of SIMD lanes, alone and after a full one.
def test_descriptor_matches_scipy_correlation(n_filters):
    red, green, blue = np.sqrt(IMAGE.reshape(64, 2, 24, 2, 3).mean((1, 3)) / 255).transpose(2, 0, 1)
    opponent_planes = np.stack(
        [(red + green + blue) / 3 - 0.5, 4 * (red - green), 2 * (red + green - 2 * blue)]
    )
    contrast = np.sqrt(uniform_filter((opponent_planes**2).mean(0), 5, mode="nearest") + 0.01)
    filters, thresholds = _generate_filters(n_filters, 0)
    expected = np.zeros((16, n_filters))
    for filter_index in range(n_filters):
        kernel = np.einsum("fx,fcy->cyx", PARITY_BASIS, filters[:, filter_index].reshape(5, 3, 5))
        for oriented_kernel in kernel, kernel[..., ::-1]:
            response = sum(
                correlate(plane, plane_kernel, mode="nearest")
                for plane, plane_kernel in zip(opponent_planes, oriented_kernel, strict=True)
            )
            rectified_response = np.maximum(response / contrast - thresholds[filter_index], 0)
            expected[:, filter_index] += (
                compute_band_weights(64) @ rectified_response @ compute_zone_weights(24, (0.0,), 0.5)[0]
            )
    (descriptor,) = RandomFilters(n_filters=n_filters).transform([IMAGE])
    np.testing.assert_allclose(descriptor, expected.ravel(), atol=1e-4)


def test_descriptor_is_mirror_invariant():
    np.testing.assert_allclose(*RandomFilters().transform([IMAGE, IMAGE[:, ::-1]]), atol=1e-5)


def test_seed_determines_filters():
    # Saved models depend on it. The first number of PCG64(0) is 0.63696...
    assert _generate_filters(4, 0)[1][0] == pytest.approx(1.2 * 0.6369616873)
    assert not np.allclose(_generate_filters(4, 0)[0], _generate_filters(4, 1)[0])


def test_zero_filters_are_rejected():
    with pytest.raises(ValueError, match="n_filters"):
        RandomFilters(n_filters=0).transform([IMAGE])
