import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.metrics.learners._fuzzy_cmeans import compute_center_weights, fit_fuzzy_cmeans


@pytest.mark.parametrize("iteration_count", [1, 3, 50])
def test_matches_scikit_fuzzy_with_same_initialization(iteration_count):
    cmeans = pytest.importorskip("skfuzzy.cluster").cmeans
    rng = np.random.default_rng(0)
    points, initial_centers = (
        rng.normal(size=(40, 3)) + 3 * np.eye(3)[np.arange(40) % 3],
        rng.normal(size=(3, 3)),
    )
    # scikit-fuzzy is initialized with memberships instead of centers.
    similarities = 1 / cdist(initial_centers, points, "sqeuclidean")
    expected = cmeans(
        points.T, 3, m=2, error=0, maxiter=iteration_count + 1, init=similarities / similarities.sum(axis=0)
    )
    completed_count = int(expected[5])

    np.testing.assert_allclose(
        fit_fuzzy_cmeans(points, initial_centers, tolerance=0, max_iterations=completed_count)[0], expected[0]
    )
    _, memberships = fit_fuzzy_cmeans(
        points, initial_centers, tolerance=0, max_iterations=completed_count + 1
    )
    np.testing.assert_allclose(memberships, expected[1].T)


def test_one_iteration_matches_hand_computed_values():
    centers, memberships = fit_fuzzy_cmeans([[0], [1], [3]], initial_centers=[[0], [3]], max_iterations=1)

    np.testing.assert_allclose(memberships, [[1, 0], [0.8, 0.2], [0, 1]], atol=1e-12)
    np.testing.assert_allclose(centers, [[0.64 / 1.64], [3.04 / 1.04]])


def test_duplicate_points_give_one_center_per_distinct_point():
    points = np.random.default_rng(0).random((2, 500))[[0, 1, 0, 0]]

    weights = compute_center_weights(points, 3, np.random.default_rng(0))

    assert sorted(weights.T.round(6).tolist()) == [[0, 1, 0, 0], [1, 0, 1, 1]]
