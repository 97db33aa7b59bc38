import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from reidfuse.metrics import XQDA


def make_dataset(person_count, images_per_person, feature_count, seed=0):
    rng = np.random.default_rng(seed)
    persons = np.repeat(np.arange(person_count), images_per_person)
    X = rng.normal(size=(person_count, feature_count))[persons] + 0.7 * rng.normal(
        size=(len(persons), feature_count)
    )
    return X / np.sqrt(feature_count), persons, rng.integers(3, size=len(persons))


def compute_reference_distances(X, persons, cameras, probes, gallery, ridge=1e-3):
    i, j = np.triu_indices(len(X), 1)
    differences = (X[i] - X[j])[cameras[i] != cameras[j]]
    is_same_person = (persons[i] == persons[j])[cameras[i] != cameras[j]]
    within_covariance, between_covariance = (
        pair_differences.T @ pair_differences / len(pair_differences)
        for pair_differences in (differences[is_same_person], differences[~is_same_person])
    )
    within_covariance += ridge * np.eye(len(within_covariance))
    ratios, directions = eigh(between_covariance, within_covariance)
    directions = directions[:, ratios > 1]
    metric_matrix = (
        directions
        @ (
            np.linalg.inv(directions.T @ within_covariance @ directions)
            - np.linalg.inv(directions.T @ between_covariance @ directions)
        )
        @ directions.T
    )
    return cdist(probes, gallery, "mahalanobis", VI=metric_matrix) ** 2


@pytest.mark.parametrize(
    "feature_count", [12, 200], ids=["fewer features than images", "more features than images"]
)
def test_matches_definition_on_enumerated_pairs(feature_count):
    X, persons, cameras = make_dataset(20, 3, feature_count)
    probes, gallery = make_dataset(5, 1, feature_count, 1)[0], make_dataset(7, 1, feature_count, 2)[0]
    expected = compute_reference_distances(X, persons, cameras, probes, gallery)
    actual = XQDA().fit(X, persons, cameras=cameras).pairwise(probes, gallery)
    np.testing.assert_allclose(actual, expected, rtol=2e-3)


def test_uses_all_pairs_without_cameras():
    X, persons, _ = make_dataset(20, 3, 12)
    expected = compute_reference_distances(X, persons, np.arange(len(X)), X[:4], X[4:9])
    np.testing.assert_allclose(XQDA().fit(X, persons).pairwise(X[:4], X[4:9]), expected, rtol=1e-3)


@pytest.mark.parametrize("feature_count", [12, 200])
def test_sphere_equals_explicit_centering_and_scaling(feature_count):
    X, persons, cameras = make_dataset(20, 3, feature_count)
    X, probes = X + 0.3, make_dataset(6, 1, feature_count, 1)[0] + 0.3

    def project_onto_sphere(rows):
        centered_rows = rows - X.mean(0)
        return (
            centered_rows
            / np.linalg.norm(centered_rows, axis=1, keepdims=True)
            * np.sqrt((X**2).sum(1).mean())
        )

    expected = compute_reference_distances(
        project_onto_sphere(X), persons, cameras, *np.split(project_onto_sphere(probes), 2)
    )
    actual = XQDA(sphere=True).fit(X, persons, cameras).pairwise(*np.split(probes, 2))
    np.testing.assert_allclose(actual, expected, rtol=5e-3)


def test_large_kernel_width_approximates_linear_kernel():
    X, persons, cameras = make_dataset(20, 2, 200)
    probes = make_dataset(6, 1, 200, 1)[0]
    slope = 2 / (1000 * cdist(X, X, "sqeuclidean").mean())  # exp(-D / s) is about 1 - D / s.
    rbf_learner = XQDA(kernel="rbf", kernel_width=1000, ridge=0.01 * slope).fit(X, persons, cameras)
    linear_learner = XQDA(ridge=0.01).fit(X, persons, cameras)
    np.testing.assert_allclose(rbf_learner.pairwise(probes, X), linear_learner.pairwise(probes, X), rtol=0.02)


@pytest.mark.parametrize("prefix", ["", "multi_"])
def test_matches_reference_implementation(shared_directory, prefix):
    archive = np.load(shared_directory / "reference/xqda.npz")
    reference = {key.removeprefix(prefix): archive[key] for key in archive if key.startswith(prefix)}
    X = np.vstack([reference["train_a"], reference["train_b"]])
    persons = np.concatenate([reference["labels_a"].ravel(), reference["labels_b"].ravel()])
    cameras = np.arange(len(X)) < len(reference["train_a"])
    actual = XQDA().fit(X, persons, cameras=cameras).pairwise(reference["test_a"], reference["test_b"])
    assert np.abs(actual - reference["dist"]).max() < 0.06 * reference["dist"].max()
