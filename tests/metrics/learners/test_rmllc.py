import numpy as np
import pytest
from scipy.optimize import approx_fprime

from reidfuse.metrics import RMLLC


def test_loss_matches_definition_and_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    points, projection = rng.normal(size=(12, 4)), rng.normal(size=(4, 4)) / 2
    matches, impostors = rng.integers(12, size=(10, 2)), rng.integers(12, size=(30, 2))

    def compute_reference_loss(flat_projection):
        mapped_points = points @ flat_projection.reshape(4, 4)
        similarities = mapped_points @ mapped_points.T
        match_hinges, impostor_hinges = (
            np.maximum(0, 1 - similarities[*matches.T]),
            np.maximum(0, similarities[*impostors.T]),
        )
        return np.mean(match_hinges**2) + np.mean(impostor_hinges**2) + 0.1 * np.sum(flat_projection**2)

    loss, gradient = RMLLC(regularization=0.1).make_objective(points, matches, impostors)(projection)

    assert loss == pytest.approx(compute_reference_loss(projection), rel=1e-5)
    np.testing.assert_allclose(
        gradient.ravel(), approx_fprime(projection.ravel(), compute_reference_loss), atol=1e-4
    )


def test_distance_is_negative_inner_product():
    X = np.random.default_rng(0).random((12, 5))
    learner = RMLLC().fit(X, np.arange(12) // 2)

    np.testing.assert_allclose(
        learner.pairwise(X, X), -learner.transform(X) @ learner.transform(X).T, atol=1e-5
    )
