import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import Descriptors, SDCDistance
from reidfuse.metrics.distances.sdc import match_patches

CAMERAS = np.array(list("abababababab"))


@pytest.fixture(scope="module")
def X():
    rng = np.random.default_rng(0)
    levels = rng.random((12, 300, 672)) * rng.uniform(20, 70, (12, 300, 1)) * (rng.random((12, 1, 672)) < 0.6)
    return np.hstack([levels.reshape(12, -1).round() / 255, rng.random((12, 300)) < 0.5], dtype=np.float32)


def find_nearest_patches(probe, candidate):
    grids = (row[:201_600].reshape(30, 10, 672) for row in (probe, candidate))
    distances = np.array([cdist(patches_a, patches_b) for patches_a, patches_b in zip(*grids, strict=True)])
    return distances.min(axis=2), distances.argmin(axis=2)


def compute_reference_distance(probe, candidate, probe_salience, candidate_salience):
    min_distances, matches = find_nearest_patches(probe, candidate)
    similarities = (
        probe_salience
        * np.exp(-2 * min_distances**2 / 2.8**2)
        * np.take_along_axis(candidate_salience, matches, 1)
    )
    return 1 - similarities.ravel() @ probe[201_600:] / 300


def test_unfitted_salience_is_uniform(X):
    uniform_salience = np.ones((30, 10))
    expected = [
        [
            compute_reference_distance(probe, candidate, uniform_salience, uniform_salience)
            for candidate in X[:3]
        ]
        for probe in X[:2]
    ]

    np.testing.assert_allclose(SDCDistance().pairwise(X[:2], X[:3]), expected, atol=1e-4)


def test_fitted_distances_match_definition(X):
    def compute_medians(image_index):
        references = X[:8][CAMERAS[:8] != CAMERAS[image_index]]
        return np.sort(
            [find_nearest_patches(X[image_index], candidate)[0] for candidate in references], axis=0
        )[1]

    medians = np.array([compute_medians(image_index) for image_index in range(10)])
    salience = ((medians - medians[:8].min()) / np.ptp(medians[:8])).clip(0, 1)

    metric = SDCDistance().fit(X[:8], cameras=CAMERAS[:8])

    np.testing.assert_allclose(metric.compute_salience(X[:10], CAMERAS[:10]), salience, atol=0.01)
    expected = compute_reference_distance(X[9], X[8], salience[9], salience[8])
    assert 1 - metric.pairwise(X[[9]], X[[8]], ["b"], ["a"]) == pytest.approx(1 - expected, rel=0.01)


def test_table_preserves_distances_without_reading_descriptors(X):
    class UnreadableSource:
        shape = X.shape

    index_sets = np.arange(1, 12, 2), np.arange(0, 12, 2)
    entries = np.concatenate([match_patches(X[[probe]], X[index_sets[1]]) for probe in index_sets[0]])
    table_descriptors = Descriptors(UnreadableSource(), CAMERAS).with_table(
        match_patches, entries, np.zeros(12), index_sets
    )
    reference_metric = SDCDistance(n_references=3).fit(X[:8], cameras=CAMERAS[:8])
    reference_metric.compact()

    actual = (
        SDCDistance(n_references=3)
        .fit(table_descriptors[:8])
        .pairwise(table_descriptors[8::2], table_descriptors[9::2])
    )

    np.testing.assert_array_equal(actual, reference_metric.pairwise(X[8::2], X[9::2], ["a", "a"], ["b", "b"]))
    assert reference_metric.references_.shape == (6, X.shape[1])


@pytest.mark.parametrize(("image_count", "cameras"), [(1, None), (6, None), (6, "aaaaaa"), (6, "abcabc")])
def test_unknown_camera_is_equivalent_to_no_camera(X, image_count, cameras):
    metric = SDCDistance().fit(X[:image_count], cameras=cameras and list(cameras))

    distances = metric.pairwise(X[8:10], X[8:11])

    np.testing.assert_array_equal(distances, metric.pairwise(X[8:10], X[8:11], ["z", ""], ["y", "z", ""]))
    assert distances.argmin(axis=1).tolist() == [0, 1]


def test_invalid_input_raises(X):
    with pytest.raises(InputError, match="SDCDistance is expecting 201900 features"):
        SDCDistance().fit(X[:, :100])
    with pytest.raises(InputError, match="n_references"):
        SDCDistance(n_references=0).fit(X)
