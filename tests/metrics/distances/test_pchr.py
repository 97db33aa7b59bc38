import numpy as np
import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import PCHRDistance


def make_descriptor(points, color_map):
    padded_points = np.full((36, 5), -1.0)
    padded_points[: len(points)] = points
    return np.concatenate([padded_points.ravel(), np.broadcast_to(color_map, (128, 48, 3)).ravel()])


@pytest.mark.parametrize(
    ("position", "expected_cost"),
    [((54, 28), 5), ((46, 12), 5), ((55, 20), 40), ((50, 29), 40), ((50, 11), 40)],
)
def test_search_radius_is_4_rows_and_8_columns(position, expected_cost):
    color_map = np.zeros((128, 48, 3))
    color_map[position] = (90, 3, 4)
    probe, candidate = (
        make_descriptor([(50, 20, 90, 0, 0)], (10, 0, 0)),
        make_descriptor([(0, 0, 12, 0, 0), (127, 47, 14, 0, 0)], color_map),
    )

    assert PCHRDistance().pairwise([probe], [candidate]) == pytest.approx((expected_cost + (2 + 4) / 2) / 2)


def test_distances_are_symmetric_and_batch_independent():
    rng = np.random.default_rng(0)
    X = np.array(
        [make_descriptor(rng.uniform(0, 47, (30, 5)), rng.uniform(0, 47, (128, 48, 3))) for _ in range(70)]
    )

    distances = PCHRDistance().pairwise(X[:3], X)

    np.testing.assert_array_equal(distances, PCHRDistance().pairwise(X, X[:3]).T)
    assert distances[1, 67] == PCHRDistance().pairwise(X[[1]], X[[67]])


def test_invalid_feature_count_raises():
    with pytest.raises(InputError, match="PCHRDistance is expecting 18612 features"):
        PCHRDistance().pairwise(np.ones((2, 30)), np.ones((2, 30)))
