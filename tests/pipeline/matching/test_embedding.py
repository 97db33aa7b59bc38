from dataclasses import replace

import numpy as np
import pytest

from reidfuse.data import InputError, draw_people
from reidfuse.metrics import (
    L1,
    RMLLC,
    XQDA,
    Bhattacharyya,
    CameraLDA,
    Cosine,
    Descriptors,
    Euclidean,
    WhitenedCosine,
)
from reidfuse.pipeline import Matcher, Workspace, load_preset
from reidfuse.pipeline.matching.camera_offset import CameraOffset
from reidfuse.pipeline.matching.embedding import MAX_WIDTH


@pytest.fixture(scope="module")
def matcher():
    """It has prior groups, so its vectors are projected."""
    return Matcher("fast", workspace=Workspace(jobs=1, cache=False)).fit(*draw_people(20, seed=1))


@pytest.fixture(scope="module")
def people():
    return draw_people(8, seed=2)


@pytest.mark.parametrize(
    "metric_class", [Bhattacharyya, CameraLDA, Cosine, Euclidean, RMLLC, WhitenedCosine, XQDA]
)
def test_factors_reproduce_the_distances_of_a_metric(metric_class):
    X = np.random.default_rng(0).random((40, 6))
    metric = metric_class().fit(X[:30], np.arange(30) // 2)

    vectors, biases, is_squared = metric.factorize(metric.encode(Descriptors(X[30:])))

    expected = metric.pairwise(X[30:], X[30:]) ** (2 if is_squared else 1)
    np.testing.assert_allclose(biases[:, None] + biases - 2 * vectors @ vectors.T, expected, atol=1e-4)


def test_metric_that_overrides_distances_inherits_no_factors():
    class Manhattan(XQDA):
        def distances(self, probes, gallery):
            return L1().distances(probes, gallery)

    assert Manhattan().factorize(Descriptors(np.eye(2))) is None


def test_roles_give_negative_pairwise_distances_with_camera_offset(matcher, people):
    images, _, cameras = people
    model = replace(matcher.model_, camera_offset=CameraOffset(0.7, tuple(sorted(set(map(str, cameras))))))
    matcher, cameras = Matcher.from_model(model, matcher.workspace), [*cameras[:-2], "other", ""]

    probe_vectors, gallery_vectors = (
        matcher.embed(images, cameras, role=role) for role in ("probe", "gallery")
    )

    assert probe_vectors.dtype == gallery_vectors.dtype == np.float32
    np.testing.assert_allclose(
        probe_vectors @ gallery_vectors.T, -matcher.pairwise(images, images, cameras, cameras), atol=1e-4
    )


def test_unit_vector_cosines_correlate_with_pairwise_distances(matcher, people):
    images, _, cameras = people

    vectors = matcher.embed(images, cameras)

    assert (vectors.shape, vectors.dtype) == ((16, MAX_WIDTH), np.float32)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    distances = matcher.pairwise(images[::2], images[1::2], cameras[::2], cameras[1::2])
    assert np.corrcoef((vectors[::2] @ vectors[1::2].T).ravel(), distances.ravel())[0, 1] < -0.95


def test_embedding_does_not_depend_on_batch_or_model_file(matcher, people, tmp_path):
    images, _, cameras = people
    expected = matcher.embed(images[:4], cameras[:4])
    matcher.save(tmp_path / "a.model")

    np.testing.assert_allclose(matcher.embed(images[2:3], cameras[2:3])[0], expected[2], atol=1e-5)
    loaded_matcher = Matcher.load(tmp_path / "a.model", matcher.workspace)
    np.testing.assert_allclose(loaded_matcher.embed(images[:4], cameras[:4]), expected, atol=1e-3)


def test_square_root_distance_is_approximated(tmp_path, people):
    (tmp_path / "a.toml").write_text('normalizer = "zscore"\n[[groups]]\nfeature = "lab"\nlearner = "none"')
    matcher, images = Matcher(tmp_path / "a.toml", workspace=Workspace(jobs=1)).fit(*people), people[0]

    scores = matcher.embed(images[::2], role="probe") @ matcher.embed(images[1::2], role="gallery").T

    np.testing.assert_array_equal(
        np.argsort(-scores), np.argsort(matcher.pairwise(images[::2], images[1::2]))
    )


def test_embed_boxes_rounds_and_clips(matcher, people):
    frame = np.hstack(people[0][:2])
    height, width = people[0][0].shape[:2]
    boxes = [[-5, -5, width + 0.2, height + 9], [width, 0, 1e12, height], [900, 900, 910, 910], [3, 3, 3, 3]]

    vectors = matcher.embed_boxes(frame, boxes, camera=people[2][0])

    crops = [*people[0][:2], frame[-2:, -2:], frame[3:5, 3:5]]
    np.testing.assert_allclose(vectors, matcher.embed(crops, [people[2][0]] * 4), atol=1e-5)
    for empty_boxes in [], np.zeros((0, 4)):
        assert matcher.embed_boxes(frame, empty_boxes).shape == (0, MAX_WIDTH)


@pytest.mark.parametrize("boxes", [[0, 0, 9, 9], [[0, 0, 9]], [[0, 0, np.nan, 9]], [[20, 20, 9, 9]], "box"])
def test_invalid_boxes_are_rejected(matcher, people, boxes):
    with pytest.raises(InputError, match="`boxes` must be"):
        matcher.embed_boxes(people[0][0], boxes)


def test_unknown_role_is_rejected(matcher, people):
    with pytest.raises(InputError, match="role"):
        matcher.embed(people[0], role="query")


def test_saturating_normalizer_has_no_embedding(small_preset_path, people):
    preset = load_preset(small_preset_path).model_copy(update={"normalizer": "tanh"})
    matcher = Matcher(preset, workspace=Workspace(jobs=1)).fit(*people)

    with pytest.raises(InputError, match="no embedding, because its normalizer tanh"):
        matcher.embed(people[0])


def test_extract_writes_embeddings(run_cli, run_failing_cli, crops_directory, model_path, tmp_path):
    assert (
        run_cli("extract", crops_directory, "--model", model_path, "--out", tmp_path / "a.npz").exit_code == 0
    )

    arrays = np.load(tmp_path / "a.npz")
    expected = Matcher.load(model_path).embed(
        [crops_directory / path for path in arrays["paths"]], arrays["cameras"]
    )
    np.testing.assert_allclose(arrays["embeddings"], expected, atol=1e-5)
    assert len(arrays["persons"]) == 48
    assert "--features" in run_failing_cli("extract", crops_directory, "--out", tmp_path / "b.npz")
