import numpy as np
import pytest

from reidfuse.metrics import CameraLDA, Descriptors
from reidfuse.metrics.association import HeldOutDiscriminant, discriminant


def compute_pair_cosine(vectors):
    return np.vecdot(vectors[::2], vectors[1::2]).mean()


def test_held_out_cosine_of_random_pairs_is_near_zero():
    X, classes = np.random.default_rng(0).normal(size=(120, 400)).astype(np.float32), np.arange(120) // 2

    vectors = HeldOutDiscriminant(Descriptors(X), np.zeros(120, int)).embed(classes)

    assert compute_pair_cosine(CameraLDA().fit_transform(X, classes)) > 0.99
    assert abs(compute_pair_cosine(vectors)) < 0.1


@pytest.mark.parametrize("class_size", [2, 10])
def test_primal_and_dual_forms_give_equal_cosines(monkeypatch, class_size):
    X = Descriptors(np.random.default_rng(0).normal(size=(80, 20)).astype(np.float32))
    cameras, classes = np.arange(80) % 2, np.arange(80) // class_size

    dual_vectors = HeldOutDiscriminant(X, cameras, specificity=0, max_outputs=6).embed(classes)
    monkeypatch.setattr(discriminant, "MAX_ANCHORS", 10)
    primal_vectors = HeldOutDiscriminant(X, cameras, max_outputs=6).embed(classes)

    np.testing.assert_allclose(primal_vectors @ primal_vectors.T, dual_vectors @ dual_vectors.T, atol=1e-2)
