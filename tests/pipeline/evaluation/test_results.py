import numpy as np
import pytest

from reidfuse.metrics import Ranking
from reidfuse.pipeline.evaluation.results import summarize_folds


def test_rank1_by_person_weights_each_person_equally():
    ranks = np.array([1] * 2000 + [1, 2, 3])
    persons = np.array(["frequent"] * 2000 + ["a", "a", "b"])

    summary = summarize_folds([Ranking(ranks, 1 / ranks, 5)], [persons])

    assert summary["rank1"] == pytest.approx(2001 / 2003)
    assert summary["rank1_by_person"] == summary["folds"][0]["rank1_by_person"] == (1 + 0.5 + 0) / 3
