from itertools import combinations

import numpy as np

from reidfuse.data import find_concurrent_tracks
from reidfuse.data.tracks import build_timeline, clip_boxes, estimate_visibility, select_crops


def test_estimate_visibility_matches_expected_fractions():
    # The second box is in front of the first; the third is half outside; the fourth is in another frame.
    boxes = np.array([[0, 0, 10, 20], [5, 10, 10, 20], [95, 0, 10, 20], [0, 0, 10, 20]])
    corners, _ = clip_boxes(boxes, (100, 50))
    visibility = estimate_visibility(boxes, corners, np.array([1, 1, 1, 2]))
    np.testing.assert_allclose(visibility, [150 / 200, 175 / 200, 0.5, 1])


def test_select_crops_spaces_evenly_and_skips_occluded_and_small_boxes():
    visibility, heights = np.ones(100), np.full(100, 100)
    visibility[30:50], heights[90:] = 0.5, 30
    selected_indices = select_crops(visibility, heights, 7)
    assert selected_indices.tolist() == [0, 10, 20, 50, 60, 70, 80]


def test_select_crops_returns_one_to_max_crop_count_ascending_indices():
    rng = np.random.default_rng(0)
    for box_count in range(1, 40):
        visibility = rng.random(box_count) * rng.integers(2, size=box_count)
        selected_indices = select_crops(visibility, rng.integers(2, 200, box_count), 4)
        assert 1 <= len(selected_indices) <= 4 and (np.diff(selected_indices) > 0).all()


def test_concurrent_tracks_match_set_intersection():
    rng = np.random.default_rng(0)
    frames = [rng.integers(30, size=rng.integers(5)) for _ in range(40)]
    timelines = [
        build_timeline("ab"[index % 2], str(index), frames[index], frames[index]) for index in range(40)
    ]
    index_pairs = combinations(range(40), 2)
    expected_pairs = [
        [first_index, second_index]
        for first_index, second_index in index_pairs
        if first_index % 2 == second_index % 2 and set(frames[first_index]) & set(frames[second_index])
    ]
    assert expected_pairs and find_concurrent_tracks(timelines).tolist() == expected_pairs
    assert find_concurrent_tracks([]).shape == find_concurrent_tracks(timelines[:1]).shape == (0, 2)
