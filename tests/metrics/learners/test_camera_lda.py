import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import CameraLDA, Descriptors
from reidfuse.metrics.learners._coupled_ridge import DualRidge, PrimalRidge
from reidfuse.metrics.learners.camera_lda import DAMPING


def make_dataset(person_count, feature_count, seed=0):
    """Return two or three images of each person, from cameras a and b."""
    rng = np.random.default_rng(seed)
    persons = np.r_[np.repeat(np.arange(person_count), 2), np.arange(person_count // 2)]
    X = rng.normal(size=(person_count, feature_count))[persons] + 0.7 * rng.normal(
        size=(len(persons), feature_count)
    )
    return X, persons, np.resize(["a", "b"], len(persons))


def compute_reference_projection(X, persons, ridge):
    """Return Fisher's directions for centered rows, from the two scatter matrices."""
    person_means = np.array([X[persons == person].mean(0) for person in persons])
    within_scatter = (X - person_means).T @ (X - person_means) + ridge * np.eye(X.shape[1])
    ratios, directions = eigh(person_means.T @ person_means, within_scatter)
    ratios, directions = ratios[ratios > 1e-4], directions[:, ratios > 1e-4]
    return directions * np.sqrt(ratios / (ratios + DAMPING))


@pytest.mark.parametrize(
    "feature_count", [10, 50, 200], ids=["more persons than coordinates", "primal", "dual"]
)
@pytest.mark.parametrize(("specificity", "camera_count"), [(0, 2), (0.3, 2), (1, 2), (0.6, 3)])
def test_equals_fisher_analysis_of_descriptors_padded_by_camera(feature_count, specificity, camera_count):
    X, persons, cameras = make_dataset(40, feature_count)
    test_X, _, test_cameras = make_dataset(4, feature_count, 1)
    if camera_count == 3:
        cameras[80:], test_cameras[1] = "c", "c"
    # Cameras a and b have all persons in common; c has half of them in common with each.
    effective_specificity = specificity * (1 if camera_count == 2 else (2 / 3) ** 2)

    def pad_by_camera(matrix, row_cameras):
        centered_rows = matrix - X.mean(0)
        camera_masks = np.unique(cameras)[:, None] == row_cameras
        camera_blocks = [effective_specificity**0.5 * centered_rows * mask[:, None] for mask in camera_masks]
        return np.hstack([(1 - effective_specificity) ** 0.5 * centered_rows, *camera_blocks])

    training_X = pad_by_camera(X, cameras)
    projection = compute_reference_projection(training_X, persons, 0.5 / 1000 * len(X) * X.var(0).sum())
    points = pad_by_camera(test_X, test_cameras) @ projection
    person_means = np.array([training_X[persons == person].mean(0) for person in range(40)]) @ projection
    penalties = np.sort(1 - cdist(points, person_means, "cosine"))[:, -2:].mean(1)  # 4 % of 40 persons
    expected = 2 * cdist(points, points, "cosine") + 1.25 * (penalties[:, None] + penalties)

    learner = CameraLDA(specificity=specificity, hubness=1.25, ridge=0.5).fit(X, persons, cameras)
    np.testing.assert_allclose(
        learner.pairwise(test_X, test_X, test_cameras, test_cameras), expected, atol=5e-3
    )


@pytest.mark.parametrize("camera_names", [list("abcdefg"), ["a", ""], ["a"]])
def test_sparse_unknown_or_single_cameras_give_one_projection(camera_names):
    X, persons, _ = make_dataset(20, 30)
    cameras = np.resize(camera_names, len(X))
    actual = CameraLDA().fit(X, persons, cameras).pairwise(X, X, cameras, cameras)
    np.testing.assert_allclose(actual, CameraLDA().fit(X, persons).pairwise(X, X), atol=1e-5)


def test_cameras_without_common_persons_give_one_projection():
    X, persons, _ = make_dataset(20, 30)
    assert CameraLDA().fit(X, persons, np.where(persons < 10, "a", "b")).cameras_ == []


def test_per_camera_projections_invert_feature_permutation():
    X, persons, cameras = make_dataset(300, 24)
    X[cameras == "b"] = X[cameras == "b", ::-1]
    is_training, probes, gallery = persons < 250, slice(500, 600, 2), slice(501, 600, 2)

    def compute_rank1(**parameters):
        learner = CameraLDA(**parameters).fit(X[is_training], persons[is_training], cameras[is_training])
        distances = learner.pairwise(X[probes], X[gallery], cameras[probes], cameras[gallery])
        return np.mean(distances.argmin(1) == np.arange(50))

    assert compute_rank1() > 0.85 and compute_rank1(specificity=0) < 0.7


def test_unknown_camera_accuracy_matches_fit_without_cameras():
    X, persons, cameras = make_dataset(200, 60)
    X[cameras == "b"] += 3 * np.random.default_rng(1).normal(size=(250, 3)) @ X[:3]  # Camera-specific noise.
    is_training, probes, gallery = persons < 150, X[300:400:2], X[301:400:2]
    learner = CameraLDA().fit(X[is_training], persons[is_training], cameras[is_training])
    unknown_camera_distances = learner.pairwise(probes, gallery)
    np.testing.assert_array_equal(
        learner.pairwise(probes, gallery, ["z"] * 50, [""] * 50), unknown_camera_distances
    )
    baseline_distances = CameraLDA().fit(X[is_training], persons[is_training]).pairwise(probes, gallery)
    assert (
        np.mean(unknown_camera_distances.argmin(1) == np.arange(50))
        >= np.mean(baseline_distances.argmin(1) == np.arange(50)) - 0.04
    )


def test_is_scale_invariant_and_respects_max_outputs():
    X, persons, cameras = make_dataset(20, 30)
    downscaled_distances, upscaled_distances = (
        CameraLDA(max_outputs=5).fit(X * scale, persons, cameras).pairwise(X * scale, X * scale)
        for scale in (1e-3, 1e3)
    )
    np.testing.assert_allclose(downscaled_distances, upscaled_distances, rtol=1e-3)  # The fit is in float32.
    assert CameraLDA(max_outputs=5).fit(X, persons).transform(X).shape == (len(X), 5)


@pytest.mark.parametrize(
    ("parameter_name", "invalid_value"),
    [("ridge", 0), ("specificity", 1.5), ("hubness", -1), ("max_outputs", 0)],
)
def test_invalid_parameter_raises(parameter_name, invalid_value):
    with pytest.raises(InputError, match=parameter_name):
        CameraLDA(**{parameter_name: invalid_value}).fit(*make_dataset(6, 4))


@pytest.mark.parametrize("parameters", [{}, {"sphere": True}, {"kernel": "rbf"}])
def test_small_ridge_is_stable_for_float32_with_large_offset(parameters):
    X, persons, cameras = make_dataset(150, 12)
    X = X @ np.random.default_rng(1).normal(size=(12, 400))
    is_training = persons < 120

    def compute_rank1(matrix):
        learner = CameraLDA(ridge=0.001, **parameters).fit(
            matrix[is_training], persons[is_training], cameras[is_training]
        )
        return np.mean(learner.pairwise(matrix[240:300:2], matrix[241:300:2]).argmin(1) == np.arange(30))

    assert compute_rank1((X + 300).astype(np.float32)) >= compute_rank1(X) - 0.15


def test_max_outputs_selects_leading_directions():
    rng = np.random.default_rng(0)
    persons = np.repeat(np.arange(240), 2)
    X = rng.normal(size=(240, 60))[persons] * np.linspace(0.2, 2, 60) + rng.normal(size=(480, 60))

    transform_10, transform_50 = (
        CameraLDA(max_outputs=output_count).fit(X, persons).span_.transform for output_count in (10, 50)
    )

    np.testing.assert_allclose(
        abs(transform_10(Descriptors(X))), abs(transform_50(Descriptors(X))[:, -10:]), atol=2e-3
    )


@pytest.mark.parametrize("feature_count", [50, 200], ids=["primal", "dual"])
@pytest.mark.parametrize("camera_count", [1, 2, 3])
def test_cholesky_axes_give_the_distances_of_eigenvectors(monkeypatch, feature_count, camera_count):
    X, persons, _ = make_dataset(40, feature_count)
    cameras, test_X = np.resize(list("abc")[:camera_count], len(X)), make_dataset(4, feature_count, 1)[0]
    test_cameras = np.resize(["a", "b", ""], len(test_X))

    def compute_distances():
        learner = CameraLDA(ridge=0.5).fit(X, persons, cameras)
        return learner.pairwise(test_X, test_X, test_cameras, test_cameras)

    expected = compute_distances()
    monkeypatch.setattr("reidfuse.metrics.learners.camera_lda.MIN_CHOLESKY_SIZE", 1)
    monkeypatch.setattr("reidfuse.metrics.learners.camera_lda.compute_discriminant_axes", None)

    np.testing.assert_allclose(compute_distances(), expected, atol=2e-3)


@pytest.mark.parametrize("feature_count", [7, 40], ids=["more persons than coordinates", "fewer persons"])
@pytest.mark.parametrize(("view_count", "specificity"), [(1, 0), (2, 0.3), (2, 1), (4, 0.3), (4, 1)])
def test_primal_and_dual_regression_agree(feature_count, view_count, specificity):
    X, persons, _ = make_dataset(40, feature_count)
    points, views = (X / feature_count**0.5).astype(np.float32), np.arange(len(X)) % view_count

    primal = PrimalRidge(points, persons, views, specificity, 0.2)
    dual = DualRidge(points @ points.T, persons, views, specificity, 0.2)

    factor = primal.fitted_factor
    assert (factor is None) == (feature_count == 40)
    np.testing.assert_allclose(
        primal.fitted_scatter if factor is None else factor.T @ factor, dual.fitted_scatter, atol=1e-4
    )
    np.testing.assert_allclose(primal.compute_maps(np.copy), points.T @ dual.compute_maps(np.copy), atol=1e-3)
