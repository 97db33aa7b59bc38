"""Input validation in `Metric`."""

import numpy as np
import pandas as pd
import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import XQDA, Descriptors, Euclidean, base

X = np.random.default_rng(0).random((12, 3))
PERSONS = np.arange(12) // 2


def test_persons_keyword_is_equivalent_to_y():
    expected = XQDA().fit(X, PERSONS).transform(X)

    np.testing.assert_array_equal(XQDA().fit(X, y=PERSONS).transform(X), expected)
    np.testing.assert_array_equal(XQDA().fit(X, persons=PERSONS).transform(X), expected)
    np.testing.assert_array_equal(XQDA().fit_transform(X, persons=PERSONS), expected)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"y": PERSONS, "persons": PERSONS}, "either `y` or `persons`"),
        ({}, "requires y"),
        ({"y": PERSONS[:5]}, r"`y`.*\(12,\), got \(5,\)"),
        ({"y": PERSONS, "cameras": ["a"]}, r"`cameras`.*\(12,\), got \(1,\)"),
    ],
)
def test_invalid_labels_raise(arguments, message):
    with pytest.raises(InputError, match=message):
        XQDA().fit(X, **arguments)


@pytest.mark.parametrize(
    ("probes", "message"),
    [
        ([[0.0], [np.nan]], "NaN or infinity in row 1"),
        ([0.0, 1.0], "Expected 2D array"),
        (np.empty((0, 1)), "0 sample"),
        ([[0.0, 1.0]], "`probes` has 2 features, but `gallery` has 1"),
    ],
)
def test_invalid_matrix_raises(probes, message):
    with pytest.raises(InputError, match=message):
        Euclidean().pairwise(probes, [[1.0]])


def test_pairwise_rejects_reordered_data_frame_columns():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    learner = XQDA().fit(frame, PERSONS)

    with pytest.raises(InputError, match="same order"):
        learner.pairwise(frame, frame[["c", "b", "a"]])


def test_refit_on_descriptors_removes_feature_names():
    learner = XQDA().fit(pd.DataFrame(X, columns=["a", "b", "c"]), PERSONS)

    assert not hasattr(learner.fit(Descriptors(X), PERSONS), "feature_names_in_")


@pytest.mark.filterwarnings("error")
def test_unfitted_fixed_distance_accepts_data_frames():
    frame = pd.DataFrame([[0.0, 0.0], [3.0, 4.0]], columns=["a", "b"])

    assert Euclidean().pairwise(frame, frame).tolist() == [[0, 5], [5, 0]]


def test_descriptors_input_skips_scikit_learn_validation(monkeypatch):
    learner = XQDA().fit(X, PERSONS)
    expected = learner.pairwise(X, X)
    monkeypatch.delattr(base, "check_array")
    monkeypatch.delattr(base, "validate_data")

    np.testing.assert_array_equal(learner.pairwise(Descriptors(X), Descriptors(X)), expected)
