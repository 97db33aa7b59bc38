import numpy as np
import pytest
from scipy.optimize import minimize

from reidfuse.metrics import ITML
from reidfuse.metrics.learners.itml import apply_bregman_projections


def test_single_projection_matches_hand_computed_values():
    metric, bounds = np.eye(2, dtype=np.float32), np.array([1.0])

    apply_bregman_projections(metric, np.float32([[2, 0]]), np.array([1.0]), bounds, 1.0, 1)

    # The distance 4 and the bound 1 both become their harmonic mean.
    np.testing.assert_allclose(metric, np.diag([1.6 / 4, 1]), rtol=1e-6)
    assert bounds[0] == pytest.approx(1.6)


def test_minimum_matches_scipy_minimize():
    differences = np.random.default_rng(0).normal(size=(8, 3))
    signs, bounds = np.tile([1.0, -1.0], 4), np.tile([0.5, 6.0], 4)

    def compute_divergence(factor):
        metric = factor.reshape(3, 3) @ factor.reshape(3, 3).T
        ratios = np.einsum("ij,jk,ik->i", differences, metric, differences) / bounds
        violations = ratios[signs * (ratios - 1) > 0]
        return np.trace(metric) - np.linalg.slogdet(metric)[1] + (violations - np.log(violations) - 1).sum()

    factor = minimize(compute_divergence, np.eye(3).ravel()).x.reshape(3, 3)
    metric = np.eye(3, dtype=np.float32)
    apply_bregman_projections(metric, differences.astype(np.float32), signs, bounds.copy(), 1.0, 1000)

    np.testing.assert_allclose(metric, factor @ factor.T, atol=0.02)


def test_constraints_are_cross_camera_with_correct_signs():
    persons, cameras = np.repeat(np.arange(5), 2), np.tile(["a", "b"], 5)

    pairs, signs = ITML(n_impostors=3).sample_constraints(persons, cameras)

    assert sorted(map(sorted, pairs[signs > 0].tolist())) == np.arange(10).reshape(5, 2).tolist()
    assert (signs < 0).sum() == 15
    assert (cameras[pairs[:, 0]] != cameras[pairs[:, 1]]).all()
