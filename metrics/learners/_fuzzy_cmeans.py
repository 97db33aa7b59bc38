"""Fuzzy c-means clustering, with the fuzzifier 2."""

import numpy as np
from numpy.typing import ArrayLike


def fit_fuzzy_cmeans(
    points: ArrayLike, initial_centers: ArrayLike, *, tolerance: float = 1e-5, max_iterations: int = 100
) -> tuple[np.ndarray, np.ndarray]:
    """Compute a fuzzy clustering of `points` [1]_.

    Parameters
    ----------
    points : array of shape (n_points, n_features)
    initial_centers : array of shape (n_centers, n_features)
    tolerance : float, default=1e-5
        Stop when the maximum change of a membership in one iteration is below this value.
    max_iterations : int, default=100

    Returns
    -------
    centers : ndarray of shape (n_centers, n_features)
        The means of the points, weighted by their squared memberships.
    memberships : ndarray of shape (n_points, n_centers)
        Each row sums to 1.

    References
    ----------
    .. [1] J. C. Bezdek, "Pattern Recognition with Fuzzy Objective Function Algorithms", Plenum 1981.

    Examples
    --------
    >>> fit_fuzzy_cmeans([[0], [0], [4], [4]], [[1], [2]])[0].round(3).tolist()
    [[0.0], [4.0]]
    """
    points, centers = np.asarray(points, np.float64), np.asarray(initial_centers, np.float64)
    squared_norms = np.einsum("ij,ij->i", points, points)[:, None]
    min_distance = 1e-14 * squared_norms.max() + 1e-100  # A point on a center has membership 1.
    memberships = np.zeros((len(points), len(centers)))
    for _ in range(max_iterations):
        distances = squared_norms + np.einsum("ij,ij->i", centers, centers) - 2 * (points @ centers.T)
        similarities = 1 / np.maximum(distances, min_distance)
        previous_memberships = memberships
        memberships = similarities / similarities.sum(axis=1, keepdims=True)
        weights = memberships * memberships
        centers = (weights / weights.sum(axis=0)).T @ points
        if np.abs(memberships - previous_memberships).max() < tolerance:
            break
    return centers, memberships


def compute_center_weights(points: np.ndarray, center_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each point's weight in up to `center_count` centers, initialized at distinct random points."""
    centered_points = points - points.mean(axis=0, dtype=np.float64)
    # Identical points have identical projections, which are faster to sort than the points.
    projections = (centered_points * rng.random(points.shape[1])).sum(axis=1)
    distinct_rows = np.unique(projections, return_index=True)[1]
    if len(points) < points.shape[1]:  # Reduce the dimension; distances are preserved.
        eigenvalues, eigenvectors = np.linalg.eigh(centered_points @ centered_points.T)
        centered_points = eigenvectors * np.sqrt(np.maximum(eigenvalues, 0))
    initial_centers = centered_points[rng.permutation(np.sort(distinct_rows))[:center_count]]
    return np.square(fit_fuzzy_cmeans(centered_points, initial_centers)[1])
