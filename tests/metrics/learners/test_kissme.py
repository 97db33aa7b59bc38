import numpy as np
import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import KISSME
from reidfuse.metrics.learners.kissme import compute_kiss_projection


def test_negative_eigenvalues_are_clipped():
    projection = compute_kiss_projection(
        within_covariance=np.diag([0.5, 4.0]), between_covariance=np.diag([2.0, 1.0])
    )
    np.testing.assert_allclose(projection @ projection.T, np.diag([2 - 0.5, 0]), atol=1e-12)


def test_one_dimension_matches_hand_computed_value():
    # The cross-camera differences are 1 and 1 within persons, and 11 and 9 between persons.
    learner = KISSME().fit([[0.0], [1.0], [10.0], [11.0]], list("aabb"), cameras=[0, 1, 0, 1])
    np.testing.assert_allclose(learner.pairwise([[0.0]], [[3.0]]), [[9 * (1 - 1 / 101)]], rtol=1e-3)


def test_metric_matches_reference_implementation(shared_directory):
    reference = np.load(shared_directory / "reference/kissme.npz")
    differences = reference["train"][reference["pairs"][:, 0]] - reference["train"][reference["pairs"][:, 1]]
    is_same_person = reference["same"].astype(bool).ravel()
    projection = compute_kiss_projection(
        *(
            pair_differences.T @ pair_differences / len(pair_differences)
            for pair_differences in (differences[is_same_person], differences[~is_same_person])
        )
    )
    assert np.linalg.norm(projection @ projection.T - reference["M"]) < 1e-6 * np.linalg.norm(reference["M"])


@pytest.mark.parametrize("feature_count", [8, 80])
def test_row_with_outlier_norm_raises(feature_count):
    X = np.random.default_rng(0).random((40, feature_count))
    X[7] *= 255

    with pytest.raises(InputError, match="times the median"):
        KISSME().fit(X, np.arange(40) // 2)
