"""Constrained agglomerative clustering with a probability for each merge."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from reidfuse.pipeline.matching.labels import MISSING, Indices, TrainingLabels

# The threshold of each round. Likely merges come first, so that the others compare the largest clusters.
PROBABILITY_SCHEDULE = (0.97, 0.95, 0.92, 0.88, 0.84, 0.8, 0.75, 0.7, 0.65, 0.6, 0.55)


class Candidates(NamedTuple):
    """Pairs of clusters, each listed once, with the probability that they are one person."""

    pairs: Indices  # Of shape (n_pairs, 2).
    probabilities: np.ndarray


Scorer = Callable[[Indices], Candidates]
"""Takes the cluster of each track."""


@dataclass(frozen=True, eq=False)
class Clustering:
    """A partition of the tracks.

    Attributes
    ----------
    cluster_ids : int ndarray of shape (n_tracks,)
        Consecutive indices from 0.
    merge_probabilities : ndarray of shape (n_tracks,)
        The lowest probability of a merge that added the track to a labelled cluster, or to one of at least
        its own cluster's size. It is 1 if there was none.
    candidate_probabilities : ndarray of shape (n_tracks,)
        The probability of the best merge that was rejected for the track's cluster.
    """

    cluster_ids: Indices
    merge_probabilities: np.ndarray
    candidate_probabilities: np.ndarray

    @classmethod
    def from_labels(cls, labels: TrainingLabels) -> Self:
        """Return a cluster for each labelled person, and one for each other track."""
        return cls(labels.known_identities, np.ones(len(labels)), np.zeros(len(labels)))

    @property
    def track_sizes(self) -> Indices:
        """The size of each track's cluster."""
        return np.bincount(self.cluster_ids)[self.cluster_ids]

    @property
    def probabilities(self) -> np.ndarray:
        """The probability that each track belongs to its cluster or, for a singleton, to no other."""
        return np.where(self.track_sizes == 1, 1 - self.candidate_probabilities, self.merge_probabilities)

    def detach_tracks(self, is_detached: np.ndarray, initial_clustering: Clustering) -> Self:
        """Return a copy with the tracks of the mask `is_detached` reset to `initial_clustering`."""
        keys = np.where(is_detached, len(self.cluster_ids) + initial_clustering.cluster_ids, self.cluster_ids)
        clusters = np.unique(keys, return_inverse=True)[1]
        is_initial = np.bincount(clusters)[clusters] == initial_clustering.track_sizes
        probabilities = np.where(is_initial, initial_clustering.merge_probabilities, self.merge_probabilities)
        return type(self)(clusters, probabilities, initial_clustering.candidate_probabilities)


def agglomerate_tracks(
    scorer: Scorer, labels: TrainingLabels, initial_clustering: Clustering, min_probability: float
) -> Clustering:
    """Merge mutually best clusters, and score them again, until no merge reaches `min_probability`.

    Two persons, or the two tracks of a conflict, are never merged. `labels` has one row for each track.
    """
    clusters, merge_probabilities = initial_clustering.cluster_ids, initial_clustering.merge_probabilities
    thresholds = iter(PROBABILITY_SCHEDULE)
    while True:
        cluster_sizes = np.bincount(clusters)
        is_labelled = np.bincount(clusters, labels.persons != MISSING) > 0
        pairs, probabilities = scorer(clusters)
        is_allowed = ~is_labelled[pairs].all(axis=1)
        if labels.conflicts is not None:
            conflict_keys, pair_keys = (
                np.sort(cluster_pairs) @ [len(cluster_sizes), 1]
                for cluster_pairs in (clusters[labels.conflicts], pairs)
            )
            is_allowed &= ~np.isin(pair_keys, conflict_keys)
        best_matches, best_probabilities = find_best_matches(
            Candidates(pairs[is_allowed], probabilities[is_allowed]), len(cluster_sizes)
        )
        if best_probabilities.max() < min_probability:
            rejected_probabilities = np.maximum(
                best_probabilities[clusters], initial_clustering.candidate_probabilities
            )
            return Clustering(clusters, merge_probabilities, rejected_probabilities)

        threshold = max(
            next(
                (
                    round_threshold
                    for round_threshold in thresholds
                    if round_threshold <= best_probabilities.max()
                ),
                0,
            ),
            min_probability,
        )
        indices = np.arange(len(cluster_sizes))
        is_merged = (best_matches[best_matches] == indices) & (best_probabilities >= threshold)
        is_added = is_merged & (
            is_labelled[best_matches] | (~is_labelled & (cluster_sizes <= cluster_sizes[best_matches]))
        )
        merge_probabilities = np.minimum(
            merge_probabilities, np.where(is_added, best_probabilities, 1)[clusters]
        )
        target_clusters = np.where(is_merged, np.minimum(indices, best_matches), indices)
        clusters = np.unique(target_clusters, return_inverse=True)[1][clusters]


def find_best_matches(candidates: Candidates, cluster_count: int) -> tuple[Indices, np.ndarray]:
    """Return each cluster's best candidate and its probability, or its own index and 0 if it has none."""
    matches, probabilities = np.arange(cluster_count), np.zeros(cluster_count)
    # All clusters use one sort order, even with ties, so the most probable pair is always mutual.
    order = np.argsort(-candidates.probabilities, kind="stable")
    pairs = candidates.pairs[order]
    clusters, offsets = np.unique(pairs, return_index=True)
    matches[clusters] = pairs[:, ::-1].ravel()[offsets]
    probabilities[clusters] = candidates.probabilities[order][offsets // 2]
    return matches, probabilities
