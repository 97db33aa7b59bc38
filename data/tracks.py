"""Select the best crops of each track, and find the tracks that share a frame."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.records import MIN_BOX_SIDE, Indices, Mask, Timeline, get_natural_sort_key

CROPS_PER_TRACK = 8

# The visibility threshold, relative to the track's maximum. It is lowered from the preferred value
# towards the minimum if fewer than `max_crop_count` boxes pass.
_PREFERRED_VISIBILITY, _MIN_VISIBILITY = 0.9, 0.6
# The height threshold, relative to the 90th percentile of the candidates' heights.
_MIN_RELATIVE_HEIGHT = 0.5
# The weight of an overlapping box with a higher bottom edge, which is probably background, not an occluder.
_BACKGROUND_OVERLAP_WEIGHT = 0.5


def encode_labels(labels: Iterable[Hashable]) -> NDArray[np.int64]:
    """Number the distinct labels from 0, in order of appearance."""
    codes_by_label: dict[Hashable, int] = {}
    return np.array([codes_by_label.setdefault(label, len(codes_by_label)) for label in labels], np.int64)


def group_indices(codes: NDArray[np.integer]) -> list[Indices]:
    """Return the ascending indices of each distinct code, in ascending order of the codes."""
    sort_order = np.argsort(codes, kind="stable")
    return np.split(sort_order, np.flatnonzero(np.diff(codes[sort_order])) + 1) if len(sort_order) else []


def clip_boxes(boxes: NDArray[np.int64], frame_size: ArrayLike) -> tuple[NDArray[np.float64], Mask]:
    """Clip (x, y, width, height) boxes to corners (x0, y0, x1, y1), and return a mask of non-empty boxes."""
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]).astype(np.float64)
    corners = np.clip(corners, 0, np.tile(frame_size, 2))
    return corners, (corners[:, 2:] - corners[:, :2] >= MIN_BOX_SIDE).all(axis=1)


def estimate_visibility(
    boxes: NDArray[np.int64], corners: NDArray[np.float64], frame_ids: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Estimate the fraction of each box that is inside its frame and not occluded by another box."""
    clipped_areas = (corners[:, 2:] - corners[:, :2]).clip(0).prod(axis=1)
    occluded_areas = np.zeros(len(boxes))
    for rows in group_indices(frame_ids):
        if len(rows) > 1:
            target_corners, occluder_corners = corners[rows, None], corners[None, rows]
            overlap_starts = np.maximum(target_corners[..., :2], occluder_corners[..., :2])
            overlap_ends = np.minimum(target_corners[..., 2:], occluder_corners[..., 2:])
            overlap_areas = (overlap_ends - overlap_starts).clip(0).prod(axis=2)
            overlap_areas[occluder_corners[..., 3] < target_corners[..., 3]] *= _BACKGROUND_OVERLAP_WEIGHT
            np.fill_diagonal(overlap_areas, 0)
            occluded_areas[rows] = overlap_areas.sum(axis=1)
    return (clipped_areas - occluded_areas).clip(0) / boxes[:, 2:].clip(1).prod(axis=1)


def select_crops(
    visibility: NDArray[np.float64], heights: NDArray[np.int64], max_crop_count: int | None
) -> Indices:
    """Return the indices of up to `max_crop_count` boxes that are visible, large and evenly spaced in time.

    `visibility` and `heights` describe the boxes of one track, in frame order.

    Examples
    --------
    >>> visibility = np.array([1, 1, 1, 0.2, 0.3, 1, 1, 1])
    >>> select_crops(visibility, np.array([90, 99, 95, 99, 99, 80, 85, 20]), max_crop_count=2).tolist()
    [1, 6]
    """
    if max_crop_count is None or len(visibility) <= max_crop_count:
        return np.arange(len(visibility))
    sorted_visibility = np.sort(visibility)
    visibility_threshold = np.clip(
        sorted_visibility[-max_crop_count],
        _MIN_VISIBILITY * sorted_visibility[-1],
        _PREFERRED_VISIBILITY * sorted_visibility[-1],
    )
    candidates = np.flatnonzero(visibility >= visibility_threshold)
    min_height = _MIN_RELATIVE_HEIGHT * np.quantile(heights[candidates], 0.9)
    candidates = candidates[heights[candidates] >= min_height]
    scores = visibility * heights
    intervals = np.array_split(candidates, min(max_crop_count, len(candidates)))
    return np.array([interval[scores[interval].argmax()] for interval in intervals], np.intp)


def build_timeline(camera: str | None, track: str, frames: ArrayLike, frame_ids: ArrayLike) -> Timeline:
    """Return a timeline from unordered frames that may repeat."""
    unique_frames, unique_ids = np.unique(np.array([frames, frame_ids], np.int64), axis=1)
    return Timeline(camera, track, unique_frames, unique_ids)


def sort_timelines(timelines: Iterable[Timeline]) -> list[Timeline]:
    """Sort timelines by camera and track, in natural order."""
    return sorted(
        timelines,
        key=lambda timeline: (get_natural_sort_key(timeline.camera), get_natural_sort_key(timeline.track)),
    )


def find_concurrent_tracks(timelines: Sequence[Timeline]) -> NDArray[np.intp]:
    """Return the pairs of tracks that share a frame of one camera, and so show different people.

    Parameters
    ----------
    timelines : sequence of Timeline
        Usually `Dataset.timelines`.

    Returns
    -------
    int ndarray of shape (n_pairs, 2)
        Indices into `timelines`, the smaller one first, in ascending order.
    """
    from scipy import sparse  # Slow to import.

    frame_counts = [len(timeline.frame_ids) for timeline in timelines]
    if not any(frame_counts):
        return np.empty((0, 2), np.intp)
    rows = np.repeat(np.arange(len(timelines)), frame_counts)
    camera_codes = encode_labels(timeline.camera for timeline in timelines)
    frame_ids = np.concatenate([timeline.frame_ids for timeline in timelines])
    columns = np.unique(frame_ids * len(timelines) + camera_codes[rows], return_inverse=True)[1]
    incidence = sparse.csr_array((np.ones(len(rows), np.bool_), (rows, columns)))
    return np.unique(np.column_stack(sparse.triu(incidence @ incidence.T, 1).nonzero()), axis=0).astype(
        np.intp
    )
