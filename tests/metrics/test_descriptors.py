import numpy as np
import pytest

from reidfuse.metrics import XQDA, Descriptors
from reidfuse.metrics.pairwise import compute_inner_products
from reidfuse.metrics.subspace import span

MATRIX = np.random.default_rng(0).random((40, 90)).astype(np.float32)
PERSONS = np.arange(40) // 2


def test_subsets_share_precomputed_table():
    call_row_counts = []

    def record_inner_products(left_matrix, right_matrix):
        call_row_counts.append(len(left_matrix))
        return left_matrix @ right_matrix.T

    X = Descriptors(MATRIX).build_table(record_inner_products)
    actual = X[5:30][[3, 1]].compare(X[[0, 39]], record_inner_products)
    np.testing.assert_allclose(actual, MATRIX[[8, 6]] @ MATRIX[[0, 39]].T, rtol=1e-5)
    assert call_row_counts == [40]


def test_partial_table_supports_both_directions_and_computes_missing_pairs():
    def compute_signed_differences(left_matrix, right_matrix):
        difference = left_matrix[:, None, 0] - right_matrix[None, :, 0]
        return np.stack([difference, -difference], axis=2)

    X = Descriptors(MATRIX).build_table(
        compute_signed_differences, index_sets=(np.arange(10), np.arange(10, 40))
    )
    for left_rows, right_rows in ([1, 2], [11, 30, 12]), ([11, 30, 12], [1, 2]), ([1, 11], [2, 12]):
        np.testing.assert_array_equal(
            X[left_rows].compare(X[right_rows], compute_signed_differences),
            compute_signed_differences(MATRIX[left_rows], MATRIX[right_rows]),
        )


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("sphere", [False, True])
def test_gram_table_and_compact_preserve_distances(kernel, sphere):
    expected = (
        XQDA(kernel=kernel, sphere=sphere).fit(MATRIX[:30], PERSONS[:30]).pairwise(MATRIX[30:35], MATRIX[35:])
    )
    X = Descriptors(MATRIX).build_table(compute_inner_products)
    learner = XQDA(kernel=kernel, sphere=sphere).fit(X[:30], PERSONS[:30])
    np.testing.assert_allclose(learner.pairwise(X[30:35], X[35:]), expected, rtol=5e-3)
    learner.compact()
    np.testing.assert_allclose(learner.pairwise(MATRIX[30:35], MATRIX[35:]), expected, rtol=5e-3)


def test_sampled_anchors_are_exact_when_they_span_the_data(monkeypatch):
    low_rank_matrix = MATRIX[:, :8].astype(float) @ MATRIX[:8]
    expected = XQDA().fit(low_rank_matrix, PERSONS).pairwise(low_rank_matrix[:3], low_rank_matrix[3:9])
    monkeypatch.setattr(span, "MAX_ANCHORS", 15)
    np.testing.assert_allclose(
        XQDA().fit(low_rank_matrix, PERSONS).pairwise(low_rank_matrix[:3], low_rank_matrix[3:9]),
        expected,
        rtol=5e-3,
    )
