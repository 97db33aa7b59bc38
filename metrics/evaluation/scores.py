"""Ranking measures of a distance matrix: CMC, mAP, nAUC, expected rank and NDCG.

A tied impostor ranks before a true match, so the gallery order does not affect a result. Gallery images with
both the person and the camera of the probe are excluded, and so are probes without a true match.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.validation import check_integer
from reidfuse.metrics.evaluation.masks import match_masks
from reidfuse.metrics.evaluation.ranking import check_scored_count, count_preceding_images, rank_matches


def cmc(
    distances: ArrayLike,
    probe_persons: ArrayLike,
    gallery_persons: ArrayLike,
    probe_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
    max_rank: int | None = None,
) -> NDArray[np.float64]:
    """Return the cumulative match characteristic: the fraction of probes matched within each rank.

    Parameters
    ----------
    distances : array of shape (n_probes, n_gallery)
        Smaller is closer.
    probe_persons, gallery_persons, probe_cameras, gallery_cameras
        See `match_masks`.
    max_rank : int, default=n_gallery
        The length of the curve. It is constant beyond the gallery size.

    Examples
    --------
    >>> cmc([[0.1, 0.9], [0.2, 0.8]], ["ann", "bo"], ["ann", "bo"], max_rank=3).tolist()
    [0.5, 1.0, 1.0]
    """
    masks = match_masks(probe_persons, gallery_persons, probe_cameras, gallery_cameras)
    curve = rank_matches(distances, *masks).cmc
    if max_rank is None:
        return curve
    check_integer(1, max_rank=max_rank)
    return curve.take(np.arange(max_rank), mode="clip")


def mean_average_precision(
    distances: ArrayLike,
    probe_persons: ArrayLike,
    gallery_persons: ArrayLike,
    probe_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
) -> float:
    """Return the mean over probes of the mean precision at each true match. Arguments are as for `cmc`.

    This is the non-interpolated average precision, as in torchreid and in scikit-learn's
    `average_precision_score`. The authors of Market-1501 integrate the precision-recall curve by the
    trapezoidal rule instead, so their evaluation code gives slightly lower values.
    """
    masks = match_masks(probe_persons, gallery_persons, probe_cameras, gallery_cameras)
    return rank_matches(distances, *masks).map


def nauc(
    distances: ArrayLike,
    probe_persons: ArrayLike,
    gallery_persons: ArrayLike,
    probe_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
) -> float:
    """Return the mean of the CMC over all ranks. Arguments are as for `cmc`."""
    masks = match_masks(probe_persons, gallery_persons, probe_cameras, gallery_cameras)
    return rank_matches(distances, *masks).nauc


def expected_rank(
    distances: ArrayLike,
    probe_persons: ArrayLike,
    gallery_persons: ArrayLike,
    probe_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
) -> float:
    """Return the mean rank of the first true match. Arguments are as for `cmc`."""
    masks = match_masks(probe_persons, gallery_persons, probe_cameras, gallery_cameras)
    return rank_matches(distances, *masks).expected_rank


def ndcg(
    distances: ArrayLike,
    probe_persons: ArrayLike,
    gallery_persons: ArrayLike,
    probe_cameras: ArrayLike | None = None,
    gallery_cameras: ArrayLike | None = None,
    k: int = 30,
) -> float:
    """Return the mean normalized discounted cumulative gain of the first `k` ranks.

    A true match has relevance 1 and an impostor 0. The other arguments are as for `cmc`.
    """
    check_integer(1, k=k)
    masks = match_masks(probe_persons, gallery_persons, probe_cameras, gallery_cameras)
    match_counts, _, preceding_impostors = count_preceding_images(distances, *masks)
    match_counts = match_counts[match_counts > 0]
    check_scored_count(len(match_counts))
    match_starts = match_counts.cumsum() - match_counts
    ideal_ranks = np.arange(len(preceding_impostors)) - match_starts.repeat(match_counts) + 1

    def compute_dcg(ranks: np.ndarray) -> np.ndarray:
        return np.add.reduceat((ranks <= k) / np.log2(ranks + 1), match_starts)

    return float(np.mean(compute_dcg(ideal_ranks + preceding_impostors) / compute_dcg(ideal_ranks)))
