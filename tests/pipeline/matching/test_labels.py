import numpy as np
import pytest

from reidfuse.data import InputError
from reidfuse.pipeline.matching.labels import TrainingLabels


def make_images(image_count):
    return [np.full((16, 8, 3), (index % 256, index // 256, 0), np.uint8) for index in range(image_count)]


def test_missing_value_markers_are_indexed_as_missing():
    labels = TrainingLabels.from_arrays(9, [None, "", np.nan, -1, "-2", -1.0, "0", "a-1", "-a"])

    assert labels.persons.tolist() == [-1, -1, -1, -1, -1, -1, 1, 2, 0]


def test_track_ids_are_scoped_by_camera():
    labels = TrainingLabels.from_arrays(5, None, ["a", "b", "a", "a", "a"], [7, 7, 7, None, None])

    assert labels.item_ids.tolist() == [0, 1, 0, 2, 3]


def test_person_label_propagates_only_in_single_person_track():
    labels = TrainingLabels.from_arrays(5, ["ann", "", "ann", "bo", ""], None, [1, 1, 2, 2, 2])

    assert labels.persons.tolist() == [0, 0, 0, 1, -1]


def test_long_track_is_sampled_evenly():
    labels = TrainingLabels.from_arrays(163, tracks=[0] * 160 + [1] * 3)

    assert sorted(labels.select_rows(make_images(163))) == [*range(0, 160, 10), 160, 161, 162]


def test_overrepresented_person_is_limited_and_keeps_every_camera():
    persons, cameras = [0] * 2001 + [1, 1, 2, 2], ["a"] * 2000 + ["b", "a", "b", "a", "b"]

    rows = TrainingLabels.from_arrays(2005, persons, cameras).select_rows(make_images(2005))

    assert rows.tolist() == [0, 500, 1000, 1500, 2000, 2001, 2002, 2003, 2004]


@pytest.mark.parametrize(
    ("persons", "message"), [([""] * 11, "minimum is 12"), ([*range(10), *range(5)], "Only 5 persons")]
)
def test_training_size_error_states_minimum(persons, message):
    with pytest.raises(InputError, match=message):
        TrainingLabels.from_arrays(len(persons), persons).check_size()
