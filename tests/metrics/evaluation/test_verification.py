import numpy as np
import pytest
from sklearn.metrics import roc_curve

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import equal_error_rate


@pytest.mark.parametrize(
    ("genuine", "impostor", "expected"),
    [([1, 2, 3, 6], [4, 7, 8, 9], 0.25), ([1, 2], [3, 4], 0), ([3, 4], [1, 2], 1), ([5, 5], [5, 5, 5], 0.5)],
)
def test_eer_matches_hand_computed_values(genuine, impostor, expected):
    assert equal_error_rate(genuine, impostor) == pytest.approx(expected)


@pytest.mark.parametrize("decimals", [0, 1, 8])
def test_eer_matches_scikit_learn_roc_curve(decimals):
    is_genuine = np.arange(550) < 50
    scores = (np.random.default_rng(0).normal(size=550) - 1.5 * is_genuine).round(decimals)
    false_accepts, true_accepts, _ = roc_curve(is_genuine, -scores)
    expected = np.interp(1, false_accepts + true_accepts, false_accepts)
    assert equal_error_rate(scores[is_genuine], scores[~is_genuine]) == pytest.approx(expected)


@pytest.mark.parametrize("impostor", [[], [1, np.nan]])
def test_empty_or_nan_scores_raise(impostor):
    with pytest.raises(InputError, match="impostor"):
        equal_error_rate([1], impostor)
