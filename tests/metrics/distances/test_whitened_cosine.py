import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.spatial.distance import cdist

from reidfuse.metrics import WhitenedCosine


@pytest.mark.parametrize("shape", [(12, 30), (60, 5)])
def test_distances_equal_cosine_after_explicit_whitening(shape):
    rng = np.random.default_rng(0)
    X, test_X = rng.normal(size=shape) * np.arange(1, shape[1] + 1) + 3, rng.normal(size=(7, shape[1]))

    distances = WhitenedCosine(ridge=100).fit(X).pairwise(test_X, test_X)

    covariance = np.cov(X.T, bias=True)
    whitening_matrix = fractional_matrix_power(
        np.eye(shape[1]) + covariance / (0.1 * covariance.trace()), -0.5
    )
    whitened_X = (test_X - X.mean(axis=0)) @ whitening_matrix
    np.testing.assert_allclose(distances, cdist(whitened_X, whitened_X, "cosine"), atol=1e-4)


def test_camera_mean_is_shrunk_toward_overall_mean():
    metric = WhitenedCosine().fit([[4.0, 1], [4, -1], [-4, 1], [-4, -1]], cameras=["a", "a", "b", "b"])

    assert metric.means_.tolist() == [[0, 0], [2, 0], [-2, 0]]
    np.testing.assert_allclose(
        metric.pairwise([[2, 1]], [[-2, 5], [0, 5]], ["a"], ["b", "new"]), 0, atol=1e-6
    )
