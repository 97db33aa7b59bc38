import numpy as np
import pytest
from sklearn.metrics import average_precision_score, ndcg_score

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import (
    Ranking,
    cmc,
    expected_rank,
    match_masks,
    mean_average_precision,
    nauc,
    ndcg,
    rank_matches,
)


def make_random_distances(seed, level_count=None, dtype=np.float64):
    rng = np.random.default_rng(seed)
    distances = rng.random((40, 70)) if level_count is None else rng.integers(level_count, size=(40, 70))
    labels = (
        rng.integers(14, size=40),
        rng.integers(12, size=70),
        rng.integers(3, size=40),
        rng.integers(3, size=70),
    )
    return distances.astype(dtype), labels


def test_map_and_ndcg_match_hand_computed_values():
    arguments = [[0.1, 0.2, 0.3, 0.4]], ["a"], ["a", "b", "a", "c"]
    assert mean_average_precision(*arguments) == pytest.approx(5 / 6)
    assert ndcg(*arguments) == pytest.approx((1 + 1 / 2) / (1 + 1 / np.log2(3)))
    assert ndcg(*arguments, k=2) == pytest.approx(1 / (1 + 1 / np.log2(3)))


def test_cmc_expected_rank_and_nauc_match_hand_computed_values():
    arguments = [[1, 2, 3, 4], [1, 3, 2, 4]], [0, 1], [0, 1, 2, 3]  # ranks 1 and 3
    assert cmc(*arguments).tolist() == [0.5, 0.5, 1, 1]
    assert expected_rank(*arguments) == 2
    assert nauc(*arguments) == 0.75


def test_tied_distances_rank_true_match_last():
    arguments = np.ones((3, 3)), list("abc"), list("abc")
    assert cmc(*arguments).tolist() == [0, 0, 1]
    assert ndcg(*arguments) == pytest.approx(1 / 2)


def test_cmc_is_constant_beyond_gallery_size():
    assert cmc([[2, 1]], [7], [7, 8], max_rank=4).tolist() == [0, 1, 1, 1]
    assert rank_matches([[2, 1]], *match_masks([7], [7, 8])).rank(20) == 1


def test_same_person_same_camera_pair_is_excluded_from_both_masks():
    genuine, impostor = match_masks(["007"], ["007", "007", "7", "7"], ["a"], ["a", "b", "a", "b"])
    assert genuine.tolist() == [[False, True, False, False]]
    assert impostor.tolist() == [[False, False, True, True]]


def test_integer_labels_match_equal_string_labels():
    assert match_masks([1, 2], ["2", "1"])[0].tolist() == [[False, True], [True, False]]


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
@pytest.mark.parametrize("level_count", [None, 2, 9])
def test_ranking_matches_scikit_learn_and_lexsort(level_count, dtype):
    distances, labels = make_random_distances(0, level_count, dtype)
    genuine, impostor = match_masks(*labels)
    ranking = rank_matches(np.asfortranarray(distances), genuine, impostor)

    scored_rows = [
        (row[is_valid], is_match[is_valid])
        for row, is_match, is_valid in zip(distances, genuine, genuine | impostor, strict=True)
        if is_match.any()
    ]
    assert ranking.unmatched_count == 40 - len(scored_rows) > 0
    assert ranking.ranks.tolist() == [
        is_match[np.lexsort((is_match, row))].argmax() + 1 for row, is_match in scored_rows
    ]
    np.testing.assert_allclose(
        ranking.average_precisions, [average_precision_score(is_match, -row) for row, is_match in scored_rows]
    )
    assert ranking.nauc == pytest.approx(ranking.cmc.mean())


def test_ndcg_matches_scikit_learn():
    distances, labels = make_random_distances(1)
    genuine, _ = match_masks(*labels[:2])
    has_match = genuine.any(axis=1)
    assert ndcg(distances, *labels[:2]) == pytest.approx(
        ndcg_score(genuine[has_match], -distances[has_match], k=30)
    )


def test_concatenated_blocks_equal_full_ranking():
    distances, labels = make_random_distances(2)
    genuine, impostor = match_masks(*labels)
    expected = rank_matches(distances, genuine, impostor)
    actual = Ranking.concatenate(
        rank_matches(distances[[row]], genuine[[row]], impostor[[row]]) for row in range(40)
    )
    assert (actual.map, actual.unmatched_count) == (expected.map, expected.unmatched_count)
    np.testing.assert_array_equal(actual.cmc, expected.cmc)


@pytest.mark.parametrize("measure", [cmc, mean_average_precision, nauc, expected_rank, ndcg])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, np.nan]], [1], [1, 2]), "NaN at row 0, column 1"),
        (([[1, 2, 3]], [1], [1, 2]), r"shape \(1, 3\).*\(1, 2\)"),
        (([[1, 2]], [3], [1, 2]), "No probe has a true match"),
        (([[1, 2]], [1], [1, 2], ["a"]), "both `probe_cameras` and `gallery_cameras`"),
        (([[1, 2]], [1], [1, 2], ["a"], ["b"]), "one camera for each"),
    ],
)
def test_invalid_input_raises(measure, arguments, message):
    with pytest.raises(InputError, match=message):
        measure(*arguments)


def test_blockwise_ranks_match_argsort_for_any_match_count():
    rng = np.random.default_rng(0)
    distances = rng.random((12, 40_000))
    genuine, impostor = match_masks(np.arange(12) % 4, np.r_[1, 2, 2, rng.integers(3, 9, 39_997)])
    distances[1, 0] = np.inf

    ranking = rank_matches(distances, genuine, impostor)

    expected = [
        is_match[row.argsort()].argmax() + 1
        for row, is_match in zip(distances, genuine, strict=True)
        if is_match.any()
    ]
    assert (ranking.ranks.tolist(), ranking.unmatched_count) == (expected, 3)
