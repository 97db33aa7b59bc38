"""Covariances of the differences between pairs of images, without enumerating the pairs."""

import numpy as np
from scipy.sparse import csr_array

from reidfuse.metrics.descriptors import CameraLabels, IndexArray
from reidfuse.metrics.evaluation.masks import get_view_indices


def pair_covariances(
    points: np.ndarray, persons: IndexArray, cameras: CameraLabels
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean of v vᵀ over the within-person differences v, and over the between-person differences.

    Same-camera pairs are excluded, unless `cameras` is None or no person appears in two cameras.
    """
    views = get_view_indices(persons, cameras)
    person_views = np.unique(persons * (views.max() + 1) + views, return_inverse=True)[1]
    within_scatter, within_count = _compute_pair_scatter(points, persons, person_views)
    total_scatter, total_count = _compute_pair_scatter(points, np.zeros_like(persons), views)
    between_scatter = np.subtract(total_scatter, within_scatter, out=total_scatter)
    between_scatter /= total_count - within_count
    within_scatter /= within_count
    return within_scatter, between_scatter


def sum_by_class(points: np.ndarray, classes: IndexArray) -> np.ndarray:
    """Return the sum of the points of each class."""
    membership_matrix = csr_array((np.ones(len(classes), points.dtype), (classes, np.arange(len(classes)))))
    return np.asarray(membership_matrix @ points)


def _compute_pair_scatter(
    points: np.ndarray, classes: IndexArray, subclasses: IndexArray
) -> tuple[np.ndarray, float]:
    """Sum v vᵀ over the pairs that share a class but not a subclass, and count those pairs.

    Over all pairs of a set of n points with sum s, the sum is n Σ x xᵀ - s sᵀ.
    """
    class_sizes, subclass_sizes = np.bincount(classes), np.bincount(subclasses)
    partner_counts = class_sizes[classes] - subclass_sizes[subclasses]
    has_multiple_points = subclass_sizes > 1
    # The sum of a single-point subclass is that point, so its term is added to the point's weight.
    point_weights = np.sqrt(partner_counts + ~has_multiple_points[subclasses], dtype=points.dtype)
    weighted_points = points * point_weights[:, None]
    if has_multiple_points.any():
        subclass_sums = sum_by_class(points, subclasses)[has_multiple_points]
        weighted_points = np.concatenate([weighted_points, subclass_sums])
    class_sums = sum_by_class(points, classes)
    return weighted_points.T @ weighted_points - class_sums.T @ class_sums, float(partner_counts.sum() / 2)
