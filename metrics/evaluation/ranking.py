"""The ranks of each probe's true matches among its impostors. A tied impostor ranks before a true match."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.arrays import as_float_array
from reidfuse.data.utils.batching import split_evenly
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_integer
from reidfuse.metrics.evaluation.masks import Mask, find_true_pairs

PAIRS_PER_BLOCK = 2**17  # Small enough to stay in the CPU cache.


@dataclass(frozen=True, eq=False)
class Ranking:
    """The ranks of the true matches of a set of probes in one gallery.

    Attributes
    ----------
    ranks : int ndarray of shape (n_scored,)
        The 1-based rank of each scored probe's first true match.
    average_precisions : ndarray of shape (n_scored,)
    gallery_size : int
    unmatched_count : int
        The number of probes without a true match. They are excluded from all measures.
    """

    ranks: NDArray[np.int64]
    average_precisions: NDArray[np.float64]
    gallery_size: int
    unmatched_count: int = 0

    @classmethod
    def concatenate(cls, blocks: Iterable[Self]) -> Self:
        """Concatenate the rankings of blocks of probes in one gallery."""
        blocks = list(blocks)
        return cls(
            np.concatenate([block.ranks for block in blocks]),
            np.concatenate([block.average_precisions for block in blocks]),
            max(block.gallery_size for block in blocks),
            sum(block.unmatched_count for block in blocks),
        )

    @property
    def cmc(self) -> NDArray[np.float64]:
        """The fraction of probes matched within each rank, from 1 to the size of the gallery."""
        return np.bincount(self.ranks - 1, minlength=self.gallery_size).cumsum() / self._count_scored_probes()

    @property
    def expected_rank(self) -> float:
        """The mean rank of the first true match."""
        return float(self.ranks.sum()) / self._count_scored_probes()

    @property
    def nauc(self) -> float:
        """The normalized area under the CMC."""
        return (self.gallery_size - self.expected_rank + 1) / self.gallery_size

    @property
    def map(self) -> float:
        """The mean of the non-interpolated average precisions; see `mean_average_precision`."""
        return float(self.average_precisions.sum()) / self._count_scored_probes()

    def rank(self, k: int) -> float:
        """Return the CMC at rank `k`. It is constant beyond the gallery size."""
        check_integer(1, k=k)
        return float(np.count_nonzero(self.ranks <= k)) / self._count_scored_probes()

    def _count_scored_probes(self) -> int:
        check_scored_count(len(self.ranks))
        return len(self.ranks)


def rank_matches(distances: ArrayLike, genuine: Mask, impostor: Mask) -> Ranking:
    """Rank each probe's true matches among its impostors.

    Parameters
    ----------
    distances : array of shape (n_probes, n_gallery)
        Smaller is closer.
    genuine, impostor : bool ndarrays of the same shape
        The result of `match_masks`.
    """
    match_counts, preceding_matches, preceding_impostors = count_preceding_images(
        distances, genuine, impostor
    )
    scored_counts = match_counts[match_counts > 0]
    match_starts = scored_counts.cumsum() - scored_counts
    match_precisions = preceding_matches / (preceding_matches + preceding_impostors)
    precisions = np.add.reduceat(match_precisions, match_starts) / scored_counts
    unmatched_count = len(match_counts) - len(scored_counts)
    return Ranking(preceding_impostors[match_starts] + 1, precisions, np.shape(genuine)[1], unmatched_count)


def check_scored_count(scored_count: int) -> None:
    """Raise `InputError` if no probe has a true match."""
    if not scored_count:
        raise InputError(
            "No probe has a true match in the gallery. Check that the probes and the gallery use the same "
            "person labels and, if cameras are given, that at least one person appears in two cameras."
        )


def count_preceding_images(distances: ArrayLike, genuine: Mask, impostor: Mask) -> tuple[np.ndarray, ...]:
    """Return the number of true matches per probe, and two counts for each true match.

    The two counts are the numbers of true matches and of impostors at the same or a smaller distance. The
    true matches are ordered by probe, then by distance.
    """
    distances = as_float_array(distances)
    genuine, impostor = np.asarray(genuine, bool), np.asarray(impostor, bool)
    if distances.ndim != 2 or not distances.shape == genuine.shape == impostor.shape:
        raise InputError(
            f"`distances` has shape {distances.shape}, but the labels require shape {genuine.shape}. "
            "Pass one row for each probe and one column for each gallery image."
        )
    rows, columns = find_true_pairs(genuine)
    match_distances, match_counts = distances[rows, columns], np.bincount(rows, minlength=len(distances))
    match_ends = match_counts.cumsum()
    max_distances = np.full(len(distances), -np.inf, distances.dtype)
    has_match = match_counts > 0
    max_distances[has_match] = np.maximum.reduceat(match_distances, (match_ends - match_counts)[has_match])
    preceding_matches, preceding_impostors = np.ones((2, len(rows)), np.int64)

    # Only impostors up to the farthest true match affect a rank. With one true match, counting them suffices.
    for block in split_evenly(len(distances), PAIRS_PER_BLOCK // max(1, distances.shape[1])):
        if np.isnan(distances[block].min(initial=0)):
            row, column = np.argwhere(np.isnan(distances))[0]
            raise InputError(f"`distances` contains NaN at row {row}, column {column}. Replace the value.")
        is_close_impostor = (distances[block] <= max_distances[block, None]) & impostor[block]
        has_one_match = match_counts[block] == 1
        packed_bits = np.packbits(is_close_impostor[has_one_match], axis=1)
        preceding_impostors[match_ends[block][has_one_match] - 1] = np.bitwise_count(packed_bits).sum(axis=1)
        for probe in block.start + np.flatnonzero(match_counts[block] > 1):
            match_slice = slice(match_ends[probe] - match_counts[probe], match_ends[probe])
            sorted_matches = np.sort(match_distances[match_slice])
            sorted_impostors = np.sort(distances[probe].compress(is_close_impostor[probe - block.start]))
            preceding_matches[match_slice] = sorted_matches.searchsorted(sorted_matches, "right")
            preceding_impostors[match_slice] = sorted_impostors.searchsorted(sorted_matches, "right")
    return match_counts, preceding_matches, preceding_impostors
