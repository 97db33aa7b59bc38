import numpy as np
import pytest

from reidfuse.pipeline.linking.measures import measure_links
from reidfuse.pipeline.linking.stages import TrackVectors, cluster_site
from reidfuse.pipeline.matching.labels import TrainingLabels


def cluster_synthetic_tracks(persons, camera_ids, known_persons=None, conflicts=None, scale=1):
    rng, track_count = np.random.default_rng(0), len(persons)
    points = rng.normal(size=(persons.max() + 1, 200))[persons] + 0.7 * rng.normal(size=(track_count, 200))
    points = (scale * points).astype(np.float32)
    known_persons = np.full(track_count, -1) if known_persons is None else known_persons
    labels = TrainingLabels(known_persons, np.arange(track_count), camera_ids.astype(str), conflicts)
    return cluster_site(TrackVectors.from_embeddings(points, points), labels, 0.5)


@pytest.mark.parametrize("camera_count", [1, 2, 3, 10])
def test_matching_tracks_are_linked_and_other_tracks_are_not(camera_count):
    persons = np.r_[np.arange(90) // 3, np.arange(30, 60)]
    clustering = cluster_synthetic_tracks(persons, np.arange(120) % camera_count)
    assert measure_links(clustering.cluster_ids, persons).f1 > 0.9


def test_fragments_are_merged_in_cameras_without_common_persons():
    persons = np.arange(120) // 2
    assert measure_links(cluster_synthetic_tracks(persons, persons % 3).cluster_ids, persons).f1 > 0.95


@pytest.mark.parametrize(("track_count", "camera_count"), [(120, 3), (12, 12), (12, 1)])
def test_tracks_of_different_persons_have_few_links(track_count, camera_count):
    clustering = cluster_synthetic_tracks(np.arange(track_count), np.arange(track_count) % camera_count)
    assert np.mean(clustering.track_sizes > 1) < 0.1


def test_identical_vectors_give_valid_probabilities():
    probabilities = cluster_synthetic_tracks(np.arange(20), np.arange(20) % 2, scale=0).probabilities
    assert ((probabilities >= 0.5) & (probabilities <= 1)).all()


def test_constraints_hold_after_the_reassignment():
    persons, known_persons = np.arange(60) // 3, np.full(60, -1)
    known_persons[[0, 4, 6, 7]] = 0, 0, 1, 2
    clusters = cluster_synthetic_tracks(
        persons, np.arange(60) % 3, known_persons, np.array([[9, 10]])
    ).cluster_ids
    assert clusters[0] == clusters[4]
    assert clusters[6] != clusters[7]
    assert clusters[9] != clusters[10]
    assert measure_links(clusters[12:], persons[12:]).f1 == 1
