import numpy as np
from scipy.linalg import block_diag, eigh
from scipy.spatial.distance import cdist

from reidfuse.metrics import CVDCA


def test_two_camera_distances_match_definition():
    rng = np.random.default_rng(0)
    X_a = rng.normal(size=(15, 4))
    X_b = X_a @ rng.normal(size=(4, 4)) + rng.normal(size=(15, 4)) + 3
    X = np.concatenate([X_a, X_b])
    points_a, points_b = ((view - view.mean(axis=0)) / np.sqrt(X.var(axis=0).mean()) for view in (X_a, X_b))
    differences = np.array([[np.concatenate([x, -y]) for y in points_b] for x in points_a])
    is_same_person = np.eye(15, dtype=bool)
    within_covariance, between_covariance = (
        pair_differences.T @ pair_differences / len(pair_differences)
        for pair_differences in (differences[is_same_person], differences[~is_same_person])
    )
    cost_matrix = within_covariance - 0.1 * between_covariance + 0.5 * np.kron([[1, -1], [-1, 1]], np.eye(4))
    eigenvectors = eigh(
        cost_matrix, block_diag(points_a.T @ points_a, points_b.T @ points_b) / 15 + 0.01 * np.eye(8)
    )[1][:, :3]

    learner = CVDCA(n_outputs=3, separation=0.1, consistency=0.5, ridge=0.01)
    learner.fit(X, np.tile(np.arange(15), 2), np.repeat(["a", "b"], 15))

    expected = cdist(points_a @ eigenvectors[:4], points_b @ eigenvectors[4:], "sqeuclidean")
    np.testing.assert_allclose(learner.pairwise(X_a, X_b, ["a"] * 15, ["b"] * 15), expected, atol=1e-4)


def test_inverts_rigid_transforms_of_four_cameras():
    rng = np.random.default_rng(0)
    latents = rng.normal(size=(80, 6))
    views = [latents @ np.linalg.qr(rng.normal(size=(6, 6)))[0] + rng.normal(size=6) for _ in range(4)]
    training_X = np.concatenate([images[:60] for images in views])

    learner = CVDCA(consistency=0.01).fit(training_X, np.tile(np.arange(60), 4), np.repeat(list("abcd"), 60))

    camera_aware_distances = learner.pairwise(views[1][60:], views[3][60:], ["b"] * 20, ["d"] * 20)
    assert (camera_aware_distances.argmin(axis=1) == np.arange(20)).all()
    assert (learner.pairwise(views[1][60:], views[3][60:]).argmin(axis=1) == np.arange(20)).mean() < 0.5


def test_unknown_camera_uses_mean_projection():
    X = np.random.default_rng(0).normal(size=(30, 4))
    learner = CVDCA().fit(X, np.arange(30) // 3, np.tile(["a", "b", "c"], 10))

    differences = [np.diff(learner.transform(X[:2], [camera] * 2), axis=0) for camera in "abcz"]

    np.testing.assert_allclose(differences[3], np.mean(differences[:3], axis=0), atol=1e-6)
