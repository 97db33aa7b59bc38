import numpy as np
import pytest

from reidfuse.metrics.pairwise import normalize_rows
from reidfuse.pipeline.linking.camera_adaptation import RIDGE, TARGET_SCALE, adapt_to_cameras


def test_predictions_match_regressions_that_exclude_each_track():
    vectors = normalize_rows(np.random.default_rng(0).normal(size=(24, 5)))
    # Tracks 2i and 2i + 1 are linked for i < 10. Camera 2 has no link.
    camera_ids, clusters = np.r_[np.arange(22) % 2, 2, 2], np.r_[np.arange(20) // 2, 10, 11, 12, 12]
    expected = vectors.copy()
    for track in range(22):
        rows = np.setdiff1d(np.arange(track % 2, 20, 2), track)
        inputs = np.vstack([vectors[rows], RIDGE**0.5 * np.eye(5)])
        targets = np.vstack([TARGET_SCALE * vectors[rows ^ 1] - vectors[rows], np.zeros((5, 5))])
        expected[track] += vectors[track] @ np.linalg.lstsq(inputs, targets)[0]

    assert adapt_to_cameras(vectors, camera_ids, clusters) == pytest.approx(
        normalize_rows(expected), abs=1e-6
    )
