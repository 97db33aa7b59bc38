import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.pipeline.linking import scoring
from reidfuse.pipeline.matching.labels import TrainingLabels


@pytest.mark.parametrize("stage", ["within", "across"])
def test_block_search_matches_all_cosines(monkeypatch, stage):
    monkeypatch.setattr(scoring, "MAX_BLOCK_PAIRS", 200)
    vectors, camera_ids = normalize_rows(np.random.default_rng(0).normal(size=(60, 50))), np.arange(60) % 3
    scorer = scoring.SiteScorer(
        stage, vectors, TrainingLabels.from_arrays(60, cameras=camera_ids), np.arange(60)
    )
    is_scored = ((camera_ids[:, None] == camera_ids) == (stage == "within")) & ~np.eye(60, dtype=bool)
    cosines = np.where(is_scored, 1 - cdist(vectors, vectors, "cosine"), -1)
    nearest_indices = np.argsort(-cosines)[:, : scoring.CANDIDATE_COUNT]

    pairs, features = scorer.compute_features(np.arange(60))

    assert set(map(frozenset, pairs)) == {
        frozenset((row, column)) for row in range(60) for column in nearest_indices[row]
    }
    assert scorer.std == pytest.approx(50**-0.5, rel=0.1)
    expected = ((cosines[*pairs.T] - np.median(cosines[is_scored])) / scorer.std).clip(0)
    assert np.expm1(features["similarity"]) == pytest.approx(expected)
