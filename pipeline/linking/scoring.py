"""The probability that two clusters of tracks are one person."""

from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from reidfuse.data.utils.batching import sample_evenly, split_evenly
from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.metrics.scatter import sum_by_class
from reidfuse.pipeline.linking.agglomeration import Candidates
from reidfuse.pipeline.matching.labels import MISSING, Indices, TrainingLabels

Stage = Literal["within", "across"]
"""The pairs to score: those whose tracks are all in one camera, or all others."""

# Logistic regressions on `SiteScorer.compute_features`. benchmarks/linking_weights.py fits them.
WEIGHTS: dict[Stage, dict[str, float]] = {
    "within": {
        "intercept": -13.48,
        "similarity": 7.08,
        "runner_up": -1.53,
        "deficit": -1.35,
        "size": -1.33,
        "site_gap": 8.28,
        "site_size": -1.13,
    },
    "across": {
        "intercept": -10.54,
        "similarity": 3.57,
        "runner_up": -1.49,
        "deficit": -2.59,
        "shared_cameras": 0.96,
        "site_gap": 7.86,
        "large": 0.49,
        "large_similarity": 1.6,
        "large_density": -1.96,
    },
}
NEIGHBOR_COUNT, CANDIDATE_COUNT = 10, 5
# A gap is the log ratio of two consecutive scores plus this offset, which suppresses the gaps of low scores.
GAP_OFFSET = 8
# At these mean gaps the site certainly has true matches. A larger one must not lower the threshold further.
MAX_SITE_GAPS = {"within": 0.22, "across": 0.15}
# A larger site has more similar impostors, which narrow the gaps. Across cameras, this power of the number of
# clusters converts the mean gap of a larger site to that of one of the reference size.
GAP_EXPONENTS, REFERENCE_SIZE = {"within": 0, "across": 0.13}, 100
# The feature "deficit" is the amount by which a similarity is more than this below `site_similarity`.
DEFICIT_MARGIN = 0.5
MIN_REPEAT_FRACTION = 0.01
IMPOSTOR_SAMPLE_TRACKS, MIN_IMPOSTOR_STD = 1000, 0.01
MAX_BLOCK_PAIRS = 2**22


class Neighbors(NamedTuple):
    """The nearest clusters of each cluster, in descending order of their scores.

    Attributes
    ----------
    indices : int ndarray of shape (n_clusters, NEIGHBOR_COUNT)
        A missing neighbor has the row's own index.
    scores : ndarray of shape (n_clusters, NEIGHBOR_COUNT)
        The cosine of the centroids, in standard deviations above the median impostor, and at least 0.
    camera_bits : uint8 ndarray of shape (n_clusters, n_bytes)
        The set of each cluster's cameras.
    """

    indices: Indices
    scores: np.ndarray
    camera_bits: np.ndarray

    def get_runner_up_scores(self, clusters: Indices, matches: Indices) -> np.ndarray:
        """Return, for each of `clusters`, the score of its best other neighbor in its match's cameras."""
        indices, scores = self.indices[clusters], self.scores[clusters]
        shares_camera = (self.camera_bits[indices] & self.camera_bits[matches, None]).any(axis=2)
        is_runner_up = shares_camera & (indices != matches[:, None])
        return np.asarray(np.where(is_runner_up, scores, scores[:, -1:]).max(axis=1))


class SiteScorer:
    """Scores pairs of clusters by the cosine of their centroids, relative to the other pairs of the site.

    Parameters
    ----------
    stage : {"within", "across"}
    vectors : ndarray of shape (n_tracks, n_values)
    labels : TrainingLabels
        With one row for each track.
    initial_clusters : int ndarray of shape (n_tracks,)
        The clusters before this stage, from which the features of the site are computed.
    """

    def __init__(
        self, stage: Stage, vectors: np.ndarray, labels: TrainingLabels, initial_clusters: Indices
    ) -> None:
        self.stage, self.weights, self.camera_ids = stage, WEIGHTS[stage], labels.camera_ids
        self.set_vectors(vectors)
        neighbors = self._find_neighbors(initial_clusters)
        rows = np.unique(initial_clusters[labels.persons == MISSING])
        rows = rows[neighbors.indices[rows, 0] != rows]
        scores = neighbors.scores[rows] if len(rows) else np.zeros((1, NEIGHBOR_COUNT))
        # The true matches of a cluster are followed by a gap in its scores. Impostors decline gradually.
        gaps = -np.diff(np.log(GAP_OFFSET + scores)).min(axis=1)
        gaps *= max(len(neighbors.scores) / REFERENCE_SIZE, 1) ** GAP_EXPONENTS[stage]
        self.site_gap = min(gaps.mean() / MAX_SITE_GAPS[stage], 1)
        self.site_similarity = np.log1p(np.quantile(scores[:, 0], 0.75))
        self.site_size = np.log(len(neighbors.scores))
        # The fraction of the tracks that repeat a person in a camera.
        self.repeat_fraction = 1 - np.bitwise_count(neighbors.camera_bits).sum() / len(vectors)

    def set_vectors(self, vectors: np.ndarray) -> None:
        """Replace the vectors and estimate their impostor cosines. The features of the site do not change."""
        self.vectors = vectors
        # Nearly all pairs are impostors, so the quartiles of all pairs describe them.
        rows = sample_evenly(len(vectors), IMPOSTOR_SAMPLE_TRACKS)
        first_indices, second_indices = np.triu_indices(len(rows), 1)
        cosines = (vectors[rows] @ vectors[rows].T)[first_indices, second_indices]
        is_same_camera = self.camera_ids[rows[first_indices]] == self.camera_ids[rows[second_indices]]
        within_median, across_median = (
            np.median(cosines[mask]) if mask.any() else 0 for mask in (is_same_camera, ~is_same_camera)
        )
        self.median = float(within_median if self.stage == "within" else across_median)
        lower_quartile, upper_quartile = np.quantile(
            cosines - np.where(is_same_camera, within_median, across_median), [0.25, 0.75]
        )
        self.std = max(float((upper_quartile - lower_quartile) / (2 * ndtri(0.75))), MIN_IMPOSTOR_STD)

    def __call__(self, clusters: Indices) -> Candidates:
        return self.apply_weights(*self.compute_features(clusters))

    def apply_weights(self, pairs: Indices, features: dict[str, np.ndarray]) -> Candidates:
        """Return the candidates for the result of `compute_features`."""
        log_odds = np.sum([weight * features[name] for name, weight in self.weights.items()], axis=0)
        return Candidates(pairs, expit(log_odds))

    def compute_features(self, clusters: Indices) -> tuple[Indices, dict[str, np.ndarray]]:
        """Pair each cluster with its `CANDIDATE_COUNT` nearest, and return the pairs and their features."""
        neighbors, cluster_sizes = self._find_neighbors(clusters), np.bincount(clusters)
        rows, ranks = np.nonzero(
            neighbors.indices[:, :CANDIDATE_COUNT] != np.arange(len(cluster_sizes))[:, None]
        )
        pairs = np.sort(np.column_stack([rows, neighbors.indices[rows, ranks]]))
        unique_indices = np.unique(pairs @ [len(cluster_sizes), 1], return_index=True)[1]
        pairs, scores = pairs[unique_indices], neighbors.scores[rows[unique_indices], ranks[unique_indices]]
        first_clusters, second_clusters = pairs.T
        runner_up_scores = np.maximum(
            *(neighbors.get_runner_up_scores(*endpoints) for endpoints in (pairs.T, pairs.T[::-1]))
        )
        shared_bits = neighbors.camera_bits[first_clusters] & neighbors.camera_bits[second_clusters]
        ones = np.ones(len(pairs))
        # In a large site many impostors are similar, so a score counts relative to those of its neighbors.
        excess_size = max(self.site_size - np.log(REFERENCE_SIZE), 0)
        densities = np.log1p(neighbors.scores[:, 1:CANDIDATE_COUNT].mean(axis=1))[pairs].mean(axis=1)
        return pairs, {
            "intercept": ones,
            "similarity": np.log1p(scores),
            "runner_up": np.log1p(runner_up_scores),
            "deficit": (self.site_similarity - DEFICIT_MARGIN - np.log1p(scores)).clip(0),
            "size": np.log(cluster_sizes[pairs].max(axis=1)),
            "shared_cameras": np.bitwise_count(shared_bits).sum(axis=1)
            * np.log(self.repeat_fraction + MIN_REPEAT_FRACTION),
            "site_gap": self.site_gap * ones,
            "site_size": self.site_size * ones,
            "large": excess_size * ones,
            "large_similarity": excess_size * np.log1p(scores),
            "large_density": excess_size * densities,
        }

    def _find_neighbors(self, clusters: Indices) -> Neighbors:
        """Search the pairs of this stage in blocks of rows, so that memory is linear in the clusters."""
        centroids = normalize_rows(sum_by_class(self.vectors, clusters))
        rows, neighbor_count = np.arange(len(centroids)), min(NEIGHBOR_COUNT, len(centroids))
        has_camera = np.zeros((len(rows), self.camera_ids.max() + 1), bool)
        has_camera[clusters, self.camera_ids] = True
        # A cluster with several cameras gets a unique negative id.
        camera_ids = np.where(has_camera.sum(axis=1) == 1, has_camera.argmax(axis=1), -1 - rows)
        indices = np.repeat(rows[:, None], NEIGHBOR_COUNT, axis=1)
        scores = np.zeros(indices.shape)
        for block in split_evenly(len(rows), MAX_BLOCK_PAIRS // len(rows)):
            distances = -centroids[block] @ centroids.T
            distances[(camera_ids[block, None] == camera_ids) != (self.stage == "within")] = np.inf
            distances[rows[block] - block.start, rows[block]] = np.inf
            nearest_indices = np.argpartition(distances, neighbor_count - 1, axis=1)[:, :neighbor_count]
            order = np.argsort(np.take_along_axis(distances, nearest_indices, axis=1), axis=1, kind="stable")
            nearest_indices = np.take_along_axis(nearest_indices, order, axis=1)
            cosines = -np.take_along_axis(distances, nearest_indices, axis=1)
            indices[block, :neighbor_count] = np.where(
                np.isfinite(cosines), nearest_indices, rows[block, None]
            )
            scores[block, :neighbor_count] = ((cosines - self.median) / self.std).clip(0)
        return Neighbors(indices, scores, np.packbits(has_camera, axis=1))
