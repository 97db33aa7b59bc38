"""Properties that hold for every learner."""

import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import LEARNERS, Descriptors, Euclidean

pytestmark = pytest.mark.parametrize("learner_name", LEARNERS)


def make_dataset(person_count, images_per_person=4, camera_count=2, feature_count=24, seed=0):
    """Return non-negative descriptors: half of the features encode the person, and half the illumination."""
    rng = np.random.default_rng(seed)
    persons = np.repeat(np.arange(person_count), images_per_person)
    X = 0.1 * rng.random((len(persons), feature_count))
    X[:, ::2] += 0.4 * rng.random((person_count, feature_count // 2))[persons]
    X[:, 1::2] += rng.random((len(persons), 4))[:, np.arange(feature_count // 2) % 4]
    cameras = np.tile(np.arange(images_per_person) % camera_count, person_count).astype(str)
    return (X / np.sqrt(feature_count / 6)).astype(np.float32), persons, cameras


def fit_learner(learner_name, **dataset_options):
    return LEARNERS[learner_name]().fit(*make_dataset(20, **dataset_options))


def assert_distances_close(actual, expected, tolerance=1e-3):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def compute_mean_rank(distances):
    return (distances <= distances.diagonal()[:, None]).sum(axis=1).mean()


@pytest.mark.parametrize(("images_per_person", "camera_count"), [(2, 2), (6, 3), (4, 1), (4, None)])
def test_outperforms_euclidean_on_unseen_persons(learner_name, images_per_person, camera_count):
    X, persons, cameras = make_dataset(
        240 // images_per_person, images_per_person, camera_count or 1, feature_count=120
    )
    learner = LEARNERS[learner_name]().fit(X, persons, cameras if camera_count else None)
    test_X, _, cameras = make_dataset(50, 2, min(camera_count or 1, 2), feature_count=120, seed=1)

    learned_distances = learner.pairwise(test_X[::2], test_X[1::2], cameras[::2], cameras[1::2])

    euclidean_distances = Euclidean().pairwise(test_X[::2], test_X[1::2])
    assert compute_mean_rank(learned_distances) < 0.5 * compute_mean_rank(euclidean_distances)


def test_pairwise_distance_is_batch_independent(learner_name):
    learner, (X, _, cameras) = fit_learner(learner_name), make_dataset(6, seed=1)
    rows, columns = [7, 2, 11], np.random.default_rng(0).permutation(len(X))[:9]

    full_matrix = learner.pairwise(X, X, cameras, cameras)

    assert_distances_close(
        learner.pairwise(X[rows], X[columns], cameras[rows], cameras[columns]), full_matrix[rows][:, columns]
    )
    single_pair = learner.pairwise(X[:1], X[5:6], cameras[:1], cameras[5:6])
    assert single_pair.item() == pytest.approx(full_matrix[0, 5], abs=1e-3 * np.abs(full_matrix).max().item())


def test_unknown_camera_is_equivalent_to_no_camera(learner_name):
    learner, X = fit_learner(learner_name), make_dataset(3, seed=1)[0]

    actual = learner.pairwise(X, X, ["unseen"] * len(X), [""] * len(X))

    np.testing.assert_array_equal(actual, learner.pairwise(X, X))


def test_refit_resets_state_and_does_not_mutate_input(learner_name):
    X, persons, cameras = make_dataset(20)
    X.flags.writeable = False
    refitted_learner = fit_learner(
        learner_name, images_per_person=3, camera_count=3, feature_count=90, seed=2
    ).fit(X, persons, cameras)
    X, _, cameras = make_dataset(5, seed=1)

    np.testing.assert_array_equal(
        refitted_learner.pairwise(X, X, cameras, cameras),
        fit_learner(learner_name).pairwise(X, X, cameras, cameras),
    )


def test_clone_copies_parameters_and_is_unfitted(learner_name):
    learner = fit_learner(learner_name)

    cloned_learner = clone(learner)

    assert cloned_learner.get_params() == learner.get_params()
    with pytest.raises(NotFittedError):
        cloned_learner.pairwise(np.ones((1, 24)), np.ones((1, 24)))


@pytest.mark.parametrize("feature_count", [24, 200])
def test_compact_preserves_distances(learner_name, feature_count):
    learner, (X, _, cameras) = (
        fit_learner(learner_name, feature_count=feature_count),
        make_dataset(5, feature_count=feature_count, seed=1),
    )
    expected = learner.pairwise(X, X, cameras, cameras)

    learner.compact()

    assert_distances_close(learner.pairwise(X, X, cameras, cameras), expected)


def test_precomputed_table_preserves_ranking(learner_name):
    X, persons, cameras = make_dataset(30, feature_count=200)
    learner = LEARNERS[learner_name]()
    expected = clone(learner).fit(X[:80], persons[:80], cameras[:80]).pairwise(X[80::2], X[81::2])
    descriptors = (
        Descriptors(X) if learner.comparison is None else Descriptors(X).build_table(learner.comparison)
    )

    actual = learner.fit(descriptors[:80], persons[:80], cameras[:80]).pairwise(
        descriptors[80::2], descriptors[81::2]
    )

    assert np.corrcoef(actual.ravel(), expected.ravel())[0, 1] > 0.99


@pytest.mark.parametrize("person_count", [4, 10])
def test_high_dimensional_fit_allocates_no_square_matrix(learner_name, person_count):
    X, persons, cameras = make_dataset(person_count, images_per_person=2, feature_count=27_000)
    X[:, ::3] = 0
    X[1] = X[0]  # A duplicate image of one person.
    X[4] = X[2]  # The same image under two person labels.
    # Compile and import outside the measurement.
    warmup_learner = fit_learner(learner_name, feature_count=200)
    warmup_learner.pairwise(X[:, :200], X[:, :200])

    tracemalloc.start()
    learner = LEARNERS[learner_name]().fit(X, persons, cameras)
    distances = learner.pairwise(X, X, cameras, cameras)
    learner.compact()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert np.isfinite(distances).all()
    assert np.ptp(distances) > 0
    assert peak_bytes < 27_000**2 / 10


@pytest.mark.parametrize("fill_value", [0.0, 0.5])
@pytest.mark.filterwarnings("error")
def test_identical_descriptors_give_finite_distances(learner_name, fill_value):
    X, persons, cameras = make_dataset(4)

    learner = LEARNERS[learner_name]().fit(np.full_like(X, fill_value), persons, cameras)

    assert np.isfinite(learner.pairwise(X, X)).all()


def test_accepts_persons_with_one_image_or_one_camera(learner_name):
    X = make_dataset(5, images_per_person=2)[0]

    learner = LEARNERS[learner_name]().fit(
        X, list("aaaaabbcde"), ["1", "1", "2", "3", "", "1", "1", "2", "4", "1"]
    )

    assert np.isfinite(learner.pairwise(X, X)).all()


def test_single_person_raises_with_minimum_count(learner_name):
    if not LEARNERS[learner_name].supervised:
        pytest.skip("The learner is unsupervised.")
    with pytest.raises(InputError, match="at least 2 persons"):
        LEARNERS[learner_name]().fit(np.eye(3), ["a", "a", "a"])
