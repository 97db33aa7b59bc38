import numpy as np
import pytest
from scipy.linalg import eigh
from scipy.spatial.distance import cdist

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import KLFDA, LFDA

PERSONS = np.random.default_rng(0).permutation(np.repeat(np.arange(8), [1, 2, 2, 3, 4, 4, 5, 9]))
X, TEST_X = np.split(np.random.default_rng(1).random((36, 6)), [30])
IS_SAME_PERSON = PERSONS[:, None] == PERSONS


def compute_reference_projection(features, affinities, shrinkage, output_count):
    """Return the projection, computed from the n × n weight matrices."""
    row_count, image_counts = len(PERSONS), IS_SAME_PERSON.sum(axis=1)
    weights = (
        IS_SAME_PERSON * affinities / image_counts,
        np.where(IS_SAME_PERSON, affinities * (1 / row_count - 1 / image_counts), 1 / row_count),
    )
    within_scatter, between_scatter = (
        features.T @ (np.diag(weight_matrix.sum(axis=1)) - weight_matrix) @ features
        for weight_matrix in weights
    )
    ridge = shrinkage * np.trace(within_scatter) / row_count
    within_scatter = (1 - shrinkage) * within_scatter + ridge * np.eye(len(within_scatter))
    return eigh(between_scatter, within_scatter)[1][:, -output_count:] * np.sqrt(row_count)


def test_lfda_matches_definition():
    distances = cdist(X, X)
    scales = np.array(
        [np.sort(row[mask])[:4][-1] or 1 for row, mask in zip(distances, IS_SAME_PERSON, strict=True)]
    )
    projected_X = TEST_X @ compute_reference_projection(
        X, np.exp(-(distances**2) / np.outer(scales, scales)), 0.1, 3
    )

    actual = LFDA(n_outputs=3, neighbor=3).fit(X, PERSONS).pairwise(TEST_X, TEST_X)

    np.testing.assert_allclose(actual, cdist(projected_X, projected_X, "sqeuclidean"), rtol=1e-3, atol=1e-3)


def compute_chi2_distances(left_rows, right_rows):
    return ((left_rows[:, None] - right_rows) ** 2 / (left_rows[:, None] + right_rows)).sum(axis=2)


KERNELS = {
    "linear": lambda rows: rows @ X.T,
    "chi2": lambda rows: (2 * rows[:, None] * X / (rows[:, None] + X)).sum(axis=2),
    "rbf-chi2": lambda rows: np.exp(
        -compute_chi2_distances(rows, X) / (2 * compute_chi2_distances(X, X).mean())
    ),
}


@pytest.mark.parametrize("kernel", KERNELS)
def test_klfda_equals_lfda_on_centered_kernel_matrix(kernel):
    kernel_matrix, centering_matrix = KERNELS[kernel](X), np.eye(len(X)) - 1 / len(X)
    distances = np.maximum(
        kernel_matrix.diagonal()[:, None] + kernel_matrix.diagonal() - 2 * kernel_matrix, 0
    )
    scales = np.sqrt(np.sort(distances, axis=1)[:, 6])
    projection = compute_reference_projection(
        kernel_matrix @ centering_matrix, np.exp(-distances / np.outer(scales, scales)), 0.01, 3
    )
    projected_X = KERNELS[kernel](TEST_X) @ centering_matrix @ projection

    actual = KLFDA(kernel=kernel, n_outputs=3).fit(X, PERSONS).pairwise(TEST_X, TEST_X)

    np.testing.assert_allclose(actual, cdist(projected_X, projected_X, "sqeuclidean"), rtol=1e-2, atol=1e-2)


def test_chi2_kernel_rejects_negative_values():
    with pytest.raises(InputError, match=r"Negative values.*minimum of `X` is -0\.\d+.*`kernel`"):
        KLFDA().fit(X - 0.5, PERSONS)
