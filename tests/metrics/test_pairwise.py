import numpy as np
from sklearn.metrics.pairwise import additive_chi2_kernel

from reidfuse.metrics.pairwise import compute_chi2_distances, compute_chi2_similarities


def test_chi2_distances_match_scikit_learn():
    X = np.random.default_rng(0).random((40, 9)).round(1) * (np.arange(9) > 0)
    np.testing.assert_allclose(compute_chi2_distances(X, X), -additive_chi2_kernel(X), atol=1e-5)


def test_chi2_similarity_matches_hand_computed_value():
    np.testing.assert_allclose(compute_chi2_similarities(np.array([[1.0, 0]]), np.array([[3.0, 0]])), [[1.5]])
