import numpy as np
import pytest

from reidfuse.pipeline.linking.agglomeration import Candidates, Clustering, agglomerate_tracks
from reidfuse.pipeline.matching.labels import TrainingLabels

PROBABILITIES = [[0, 0.95, 0.7, 0.1], [0.95, 0, 0.5, 0.1], [0.7, 0.5, 0, 0.4], [0.1, 0.1, 0.4, 0]]


def cluster_by_mean(probabilities, persons=None, conflicts=None, min_probability=0.5):
    """Cluster with the mean of the pair `probabilities` as the probability of a merge."""

    def score_clusters(clusters):
        weights = np.eye(clusters.max() + 1)[clusters] / np.bincount(clusters)
        first_clusters, second_clusters = np.triu_indices(clusters.max() + 1, 1)
        return Candidates(
            np.column_stack([first_clusters, second_clusters]),
            (weights.T @ probabilities @ weights)[first_clusters, second_clusters],
        )

    track_count = len(probabilities)
    persons = np.full(track_count, -1) if persons is None else np.array(persons)
    labels = TrainingLabels(persons, np.arange(track_count), None, conflicts)
    return agglomerate_tracks(score_clusters, labels, Clustering.from_labels(labels), min_probability)


def test_probabilities_match_manually_computed_values():
    clustering = cluster_by_mean(PROBABILITIES)
    assert clustering.cluster_ids.tolist() == [0, 0, 0, 1]
    assert clustering.probabilities == pytest.approx([0.95, 0.95, 0.6, 0.8])


def test_min_probability_rejects_a_merge():
    assert cluster_by_mean(PROBABILITIES, min_probability=0.65).cluster_ids.tolist() == [0, 0, 1, 2]


@pytest.mark.parametrize("seed", range(10))
def test_constraints_hold_with_tied_scores(seed):
    rng = np.random.default_rng(seed)
    upper_triangle = np.triu(rng.choice([0.3, 0.8, 0.95], (20, 20)), 1)
    persons = [0, 0, 1, 2, *[-1] * 16]
    conflicts = np.array([rng.choice(np.arange(1, 20), 2, replace=False) for _ in range(15)])
    clustering = cluster_by_mean(upper_triangle + upper_triangle.T, persons, conflicts)
    clusters = clustering.cluster_ids
    assert clusters[0] == clusters[1]
    assert len(set(clusters[1:4])) == 3
    assert (clusters[conflicts[:, 0]] != clusters[conflicts[:, 1]]).all()
    assert clusters.max() < 10
    assert clustering.probabilities.min() >= 0.5
    assert (clustering.probabilities[:2] == 1).all()


def test_detaching_restores_initial_clusters_and_their_probabilities():
    initial_clustering = Clustering(
        np.array([0, 0, 1, 2, 3, 4]), np.array([0.9, 0.9, 1, 1, 1, 1]), np.zeros(6)
    )
    linked_clustering = Clustering(np.array([0, 0, 0, 1, 1, 1]), np.full(6, 0.7), np.zeros(6))
    detached_clustering = linked_clustering.detach_tracks(
        np.array([True, True, False, True, False, False]), initial_clustering
    )
    assert detached_clustering.cluster_ids.tolist() == [2, 2, 0, 3, 1, 1]
    assert detached_clustering.merge_probabilities.tolist() == [0.9, 0.9, 1, 1, 0.7, 0.7]
