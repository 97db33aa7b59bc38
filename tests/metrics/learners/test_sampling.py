from itertools import combinations

import numpy as np
import pytest

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import LEARNERS
from reidfuse.metrics.learners._sampling import sample_genuine_pairs, sample_impostor_rows

PERSONS, VIEWS = np.random.default_rng(0).integers([[6], [3]], size=(2, 30))
ALL_PAIRS = {
    (i, j) for i, j in combinations(range(30), 2) if PERSONS[i] == PERSONS[j] and VIEWS[i] != VIEWS[j]
}


def sample_pairs(max_pairs):
    pairs = np.column_stack(sample_genuine_pairs(PERSONS, VIEWS, max_pairs, np.random.default_rng(0)))
    return [tuple(sorted(pair)) for pair in pairs.tolist()]


def test_each_cross_view_pair_occurs_once():
    assert sorted(sample_pairs(1000)) == sorted(ALL_PAIRS)


def test_pairs_are_sampled_without_replacement():
    assert len(set(sample_pairs(20)) & ALL_PAIRS) == 20


def test_impostors_cover_all_other_persons_in_other_views():
    impostors = sample_impostor_rows(PERSONS, VIEWS, PERSONS, VIEWS, 300, np.random.default_rng(0))

    for person, view, rows in zip(PERSONS, VIEWS, impostors, strict=True):
        assert set(rows) == set(np.flatnonzero((person != PERSONS) & (view != VIEWS)))


def test_impostor_sampling_falls_back_to_same_view():
    persons, views = np.array([0, 0, 1]), np.array([0, 1, 0])

    assert (
        sample_impostor_rows(persons[:1], views[:1], persons, views, 4, np.random.default_rng(0)) == 2
    ).all()


@pytest.mark.parametrize("learner_name", ["itml", "lmnn", "prdc", "rdml", "rmllc"])
@pytest.mark.parametrize("seed", [-1, 0.5, "a", None])
def test_invalid_seed_raises(learner_name, seed):
    with pytest.raises(InputError, match="seed"):
        LEARNERS[learner_name](seed=seed).fit(np.eye(4), list("aabb"))
