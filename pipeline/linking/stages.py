"""The stages of clustering a site: within each camera, across cameras, and a reassignment."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from reidfuse.metrics import Descriptors, RandomizedPCA
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.subspace.eigensolver import compute_leading_eigenpairs
from reidfuse.pipeline.linking.agglomeration import Clustering, agglomerate_tracks
from reidfuse.pipeline.linking.camera_adaptation import adapt_to_cameras
from reidfuse.pipeline.linking.scoring import SiteScorer, Stage
from reidfuse.pipeline.matching.labels import MISSING, Indices, TrainingLabels

WITHIN_AXES, ACROSS_AXES = 512, 256
# The whitening ridge is the variance of this many tracks, and at least this fraction of the total variance.
RIDGE_TRACKS, MIN_RIDGE = 3, 0.003
# The lowest probability of the links that the first camera adaptation is fitted on.
ADAPTATION_PROBABILITY = 0.5
MAX_REASSIGNMENT_STEPS = 6


class TrackVectors(NamedTuple):
    """The unit vectors of the tracks, for comparison within a camera and across cameras."""

    within_camera: np.ndarray
    cross_camera: np.ndarray

    @classmethod
    def from_embeddings(cls, within_camera: np.ndarray, cross_camera: np.ndarray) -> Self:
        """Reduce and whiten two embeddings with one row for each track."""
        return cls(whiten_vectors(within_camera, WITHIN_AXES), whiten_vectors(cross_camera, ACROSS_AXES))


def whiten_vectors(vectors: np.ndarray, axis_count: int) -> np.ndarray:
    """Return unit vectors of up to `axis_count` principal components, with the largest ones scaled down.

    A few directions, such as dark against light clothes, dominate the variance but are not discriminative.
    """
    X = Descriptors(vectors - vectors.mean(axis=0))
    coordinates = RandomizedPCA(n_components=2 * axis_count).fit(X).transform(X).values
    coordinates -= coordinates.mean(axis=0)
    eigenvalues, axes = compute_leading_eigenpairs(coordinates.T @ coordinates, axis_count)
    ridge = float(np.vdot(X.values, X.values)) * max(MIN_RIDGE, RIDGE_TRACKS / len(X)) + 1e-30
    return normalize_rows(coordinates @ (axes / np.sqrt(1 + eigenvalues / ridge)).astype(np.float32))


def cluster_site(
    vectors: TrackVectors,
    labels: TrainingLabels,
    min_probability: float,
    create_scorer: Callable[[Stage, np.ndarray, TrainingLabels, Indices], SiteScorer] = SiteScorer,
) -> Clustering:
    """Cluster the tracks. `labels` has one row for each."""
    camera_ids, label_clustering = labels.camera_ids, Clustering.from_labels(labels)
    scorer = create_scorer("within", vectors.within_camera, labels, label_clustering.cluster_ids)
    within_clustering = agglomerate_tracks(scorer, labels, label_clustering, min_probability)
    if not camera_ids.any():
        return within_clustering

    scorer = create_scorer("across", vectors.cross_camera, labels, within_clustering.cluster_ids)
    clustering = within_clustering
    for threshold in ADAPTATION_PROBABILITY, min_probability:
        clustering = agglomerate_tracks(scorer, labels, within_clustering, threshold)
        scorer.set_vectors(adapt_to_cameras(vectors.cross_camera, camera_ids, clustering.cluster_ids))

    # An early merge compared two single tracks. Each is now compared with the other cameras' whole clusters.
    is_unlabelled = (
        np.bincount(within_clustering.cluster_ids, labels.persons != MISSING)[within_clustering.cluster_ids]
        == 0
    )
    track_steps = camera_ids % MAX_REASSIGNMENT_STEPS
    for step in np.unique(track_steps):
        detached_clustering = clustering.detach_tracks(
            is_unlabelled & (track_steps == step), within_clustering
        )
        clustering = agglomerate_tracks(scorer, labels, detached_clustering, min_probability)
    return clustering
