"""Removing each camera's appearance from the track vectors, by regression on the current links."""

import numpy as np
from scipy.linalg import solve

from reidfuse.data.tracks import group_indices
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.pipeline.matching.labels import Indices

RIDGE = 10.0
# The cosine between a track and its matches is about 0.5, so at this scale the map preserves its length.
TARGET_SCALE = 2.0


def adapt_to_cameras(vectors: np.ndarray, camera_ids: Indices, clusters: Indices) -> np.ndarray:
    """Map the unit `vectors` of each camera toward the centroids of their clusters' other cameras.

    The map is the identity plus a ridge regression. Each linked track gets the prediction of the regression
    that excludes it, because it would otherwise confirm its own link.
    """
    cluster_sums = sum_by_class(vectors, clusters)
    cluster_sizes = np.bincount(clusters)
    adapted_vectors = vectors.copy()
    for rows in group_indices(camera_ids):
        local_clusters = np.unique(clusters[rows], return_inverse=True)[1]
        is_linked = cluster_sizes[clusters[rows]] > np.bincount(local_clusters)[local_clusters]
        if not is_linked.any():
            continue
        other_camera_sums = (
            cluster_sums[clusters[rows]] - sum_by_class(vectors[rows], local_clusters)[local_clusters]
        )
        inputs = vectors[rows[is_linked]]
        targets = TARGET_SCALE * normalize_rows(other_camera_sums[is_linked]) - inputs
        gram = inputs.T @ inputs + RIDGE * np.eye(inputs.shape[1], dtype=inputs.dtype)
        projection = solve(gram, inputs.T, assume_a="pos")
        predictions = vectors[rows] @ (projection @ targets)
        leverages = np.vecdot(inputs, projection.T)[:, None]
        predictions[is_linked] = (predictions[is_linked] - leverages * targets) / (1 - leverages)
        adapted_vectors[rows] += predictions
    return normalize_rows(adapted_vectors)
