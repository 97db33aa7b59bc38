"""Discriminant embeddings of the training images, with each image's own class held out."""

import numpy as np
from scipy.linalg import cholesky, eigh, solve_triangular

from reidfuse.metrics.descriptors import Descriptors, IndexArray
from reidfuse.metrics.learners.camera_lda import compute_discriminant_axes
from reidfuse.metrics.pairwise import compute_inner_products, normalize_rows
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.metrics.subspace.span import EPSILON, MAX_ANCHORS


class HeldOutDiscriminant:
    """The ridge regression of `CameraLDA`, factorized once and then solved for any assignment of classes.

    A discriminant maps the images of a training class to nearly one point, whether or not they show one
    person, so wrong merges would persist. `embed` removes each image's own class from its predictions.

    Parameters
    ----------
    X : Descriptors
    cameras : int ndarray of shape (n_images,)
        Each camera's mean is subtracted. Up to 2,000 images, each camera also has its own projection.
    ridge, specificity, max_outputs
        See `CameraLDA`.
    """

    def __init__(
        self,
        X: Descriptors,
        cameras: IndexArray,
        *,
        ridge: float = 0.1,
        specificity: float = 0.35,
        max_outputs: int | None = 256,
    ) -> None:
        self.max_outputs = max_outputs
        is_dual = len(X) <= MAX_ANCHORS
        if is_dual:
            product_matrix = _center_cameras(
                _center_cameras(X.compare(X, compute_inner_products), cameras).T, cameras
            )
            product_matrix *= np.where(cameras[:, None] == cameras, 1, np.float32(1 - specificity))
        else:
            points = _center_cameras(X.values, cameras)
            product_matrix = points.T @ points
        ridge = ridge / 1000 * float(product_matrix.trace()) + EPSILON
        # Inner products of the rows of `self.points` form the hat matrix of the regression.
        if is_dual:
            eigenvalues, eigenvectors = eigh(
                product_matrix, driver="evd", overwrite_a=True, check_finite=False
            )
            self.points = eigenvectors * np.sqrt(eigenvalues.clip(0) / (eigenvalues.clip(0) + ridge))
        else:
            product_matrix[np.diag_indices_from(product_matrix)] += ridge
            cholesky_factor = cholesky(product_matrix, lower=True, overwrite_a=True, check_finite=False)
            self.points = solve_triangular(cholesky_factor, points.T, lower=True, overwrite_b=True).T

    def embed(self, classes: IndexArray) -> np.ndarray:
        """Return a unit vector for each image. At least two `classes` must have two or more images."""
        class_sizes = np.bincount(classes)
        rows = np.flatnonzero(class_sizes[classes] > 1)
        classes = np.unique(classes[rows], return_inverse=True)[1]
        points = self.points[rows]
        class_sizes = class_sizes[class_sizes > 1].astype(np.float32)
        class_weights = sum_by_class(points, classes) / np.sqrt(class_sizes)[:, None]
        if len(class_weights) <= class_weights.shape[1]:
            axes = compute_discriminant_axes(class_weights @ class_weights.T, self.max_outputs)
        else:
            # Both products have the same eigenvalues; `class_weights` converts between their eigenvectors.
            directions = compute_discriminant_axes(class_weights.T @ class_weights, self.max_outputs)
            axes = normalize_rows((class_weights @ directions).T).T * np.linalg.norm(directions, axis=0)
        vectors = self.points @ (class_weights.T @ axes)
        # Centering makes the predictions sum to 0, so a 0 for the own class would still identify it.
        # It gets the mean prediction of the other classes instead.
        own_predictions, own_class_sizes = np.vecdot(points, class_weights[classes]), class_sizes[classes]
        mean_other_predictions = (
            points @ points.sum(axis=0) * np.sqrt(own_class_sizes) - own_predictions * own_class_sizes
        ) / (len(rows) - own_class_sizes)
        vectors[rows] += (mean_other_predictions - own_predictions)[:, None] * axes[classes]
        return normalize_rows(vectors)


def _center_cameras(matrix: np.ndarray, cameras: IndexArray) -> np.ndarray:
    camera_means = sum_by_class(matrix, cameras) / np.bincount(cameras)[:, None]
    return np.subtract(matrix, camera_means.astype(np.float32)[cameras], dtype=np.float32)
