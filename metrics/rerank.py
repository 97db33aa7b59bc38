"""Re-ranking by k-reciprocal neighbors, on sparse matrices."""

from collections.abc import Callable
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from reidfuse.data.utils.batching import split_evenly
from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_fraction, check_integer

DistanceReader = Callable[[slice], np.ndarray]

MAX_BLOCK_VALUES = 2**23
# The number of distances stored per image. Few expanded neighborhoods are larger, so few rows are read twice.
STORED_NEIGHBOR_COUNT = 1024
# Rows that are read a second time share one call if their indices differ by at most this value.
MAX_ROW_GAP = 8


class KReciprocal(BaseEstimator):
    """Combine distances with the Jaccard distance between k-reciprocal neighborhoods, after [1]_.

    Memory grows linearly with the number of images. A pair's result depends on all the other images.

    Parameters
    ----------
    k1 : int, default=20
        Two images are reciprocal neighbors if each is among the other's `k1` nearest.
    k2 : int, default=6
        An image's neighborhood is averaged over its `k2` nearest images, itself included.
    weight : float, default=0.3
        The weight of the original distance in the result.

    References
    ----------
    .. [1] Z. Zhong, L. Zheng, D. Cao and S. Li, "Re-ranking Person Re-identification with k-reciprocal
       Encoding", CVPR 2017.
    """

    def __init__(self, k1: int = 20, k2: int = 6, weight: float = 0.3) -> None:
        self.k1 = k1
        self.k2 = k2
        self.weight = weight

    def fit(self, distance_rows: DistanceReader, n_images: int) -> Self:
        """Encode the neighborhood of every image.

        Parameters
        ----------
        distance_rows : callable
            Given a slice of the images, returns their distances to all `n_images`, which are treated as
            squared and may be negative. Each row is requested once, and a few rows a second time.
        n_images : int
            The total number of probes and gallery images.
        """
        check_integer(1, k1=self.k1, k2=self.k2, n_images=n_images)
        check_fraction(weight=self.weight)

        row_slices = split_evenly(n_images, MAX_BLOCK_VALUES // n_images)
        stored_count = min(n_images, max(STORED_NEIGHBOR_COUNT, self.k1 + 1, self.k2))
        block_neighbors = (
            _find_nearest_neighbors(_read_rows(distance_rows, rows, n_images), rows, stored_count)
            for rows in row_slices
        )
        neighbors, stored_distances, max_distances = map(np.concatenate, zip(*block_neighbors, strict=True))
        self.origin_ = min(0.0, float(stored_distances.min()))
        self.ranges_ = np.maximum(max_distances.astype(np.float64) - self.origin_, 1e-12)

        neighborhoods = _expand_neighbors(neighbors, self.k1)
        entry_rows = np.arange(n_images).repeat(np.diff(neighborhoods.indptr))
        distances = np.concatenate(
            [
                _gather_distances(neighborhoods, neighbors, stored_distances, distance_rows, rows)
                for rows in row_slices
            ]
        )
        weights = np.exp((self.origin_ - distances) / self.ranges_[entry_rows])
        neighborhoods.data = weights / np.bincount(entry_rows, weights)[entry_rows]
        expansion_graph = _build_neighbor_graph(neighbors[:, : self.k2])
        self.encodings_ = expansion_graph @ neighborhoods / min(self.k2, n_images)
        self.inverted_index_ = self.encodings_.T.tocsr()
        return self

    def rerank(
        self, distances: ArrayLike, probe_indices: ArrayLike | slice, gallery_indices: ArrayLike | slice
    ) -> NDArray[np.float32]:
        """Return the re-ranked distances of a block of probes.

        Parameters
        ----------
        distances : array of shape (n_probes, n_gallery)
            On the same scale as the distances passed to `fit`.
        probe_indices, gallery_indices : integer arrays or slices
            The image indices, as in `fit`, of the rows and columns of `distances`.
        """
        check_is_fitted(self)
        image_indices = np.arange(len(self.ranges_))
        probes = _select_indices(image_indices, probe_indices)
        gallery = _select_indices(image_indices, gallery_indices)
        distances = np.asarray(distances)
        if distances.shape != (len(probes), len(gallery)):
            raise InputError(
                f"`distances` has shape {distances.shape}, but `probe_indices` and `gallery_indices` select "
                f"{len(probes)} probes and {len(gallery)} gallery images. Pass one index per row and column."
            )
        reranked_distances = np.empty(distances.shape, np.float32)
        for row, probe in enumerate(probes):
            intersection = self._compute_intersections(probe)[gallery]
            # Encodings sum to 1, so the sum of their maxima is 2 minus the sum of their minima.
            jaccard_distances = 1 - intersection / (2 - intersection)
            scaled_distances = (distances[row] - self.origin_) / self.ranges_[probe]
            reranked_distances[row] = (1 - self.weight) * jaccard_distances + self.weight * scaled_distances
        return reranked_distances

    def _compute_intersections(self, image_index: int) -> np.ndarray:
        """Return, for every image, the sum of the elementwise minima of its encoding and this image's."""
        entry_slice = slice(*self.encodings_.indptr[image_index : image_index + 2])
        postings = self.inverted_index_[self.encodings_.indices[entry_slice]]
        minima = np.minimum(postings.data, self.encodings_.data[entry_slice].repeat(np.diff(postings.indptr)))
        return np.bincount(postings.indices, minima, len(self.ranges_))


def _select_indices(image_indices: np.ndarray, indices: ArrayLike | slice) -> np.ndarray:
    return image_indices[indices if isinstance(indices, slice) else np.asarray(indices)]


def _read_rows(distance_rows: DistanceReader, rows: slice, n_images: int) -> np.ndarray:
    block = np.asarray(distance_rows(rows))
    expected_shape = (rows.stop - rows.start, n_images)
    if block.shape != expected_shape:
        raise InputError(f"`distance_rows({rows})` must return shape {expected_shape}, got {block.shape}.")
    if not np.isfinite(block).all():
        row, column = np.argwhere(~np.isfinite(block))[0]
        raise InputError(
            f"`distance_rows` returned {block[row, column]} for the distance from image {rows.start + row} "
            f"to image {column}. Distances must be finite."
        )
    return block


def _find_nearest_neighbors(
    block: np.ndarray, rows: slice, stored_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's nearest images in ascending order, their distances, and its maximum distance."""
    neighbors = np.empty((len(block), stored_count), np.int32)
    for row, distances in enumerate(block):
        sort_keys = distances.astype(np.float64)
        sort_keys[rows.start + row] = -np.inf  # An image ranks before its duplicates.
        candidates = np.flatnonzero(sort_keys <= np.partition(sort_keys, stored_count - 1)[stored_count - 1])
        neighbors[row] = candidates[sort_keys[candidates].argsort(kind="stable")[:stored_count]]
    return neighbors, np.take_along_axis(block, neighbors, axis=1), block.max(axis=1)


def _build_neighbor_graph(neighbors: np.ndarray) -> csr_array:
    n_images, neighbor_count = neighbors.shape
    row_starts = np.arange(n_images + 1) * neighbor_count
    return csr_array((np.ones(neighbors.size), neighbors.flatten(), row_starts), shape=(n_images, n_images))


def _find_reciprocal_neighbors(neighbors: np.ndarray, neighbor_count: int) -> csr_array:
    graph = _build_neighbor_graph(neighbors[:, : neighbor_count + 1])
    return graph.multiply(graph.T).tocsr()


def _expand_neighbors(neighbors: np.ndarray, neighbor_count: int) -> csr_array:
    """Add to each reciprocal set its members' sets at `neighbor_count` / 2 that overlap it by over 2/3."""
    full_sets = _find_reciprocal_neighbors(neighbors, neighbor_count)
    half_sets = _find_reciprocal_neighbors(neighbors, round(neighbor_count / 2))
    overlaps = (full_sets @ half_sets).multiply(full_sets).tocsr()
    overlaps.data = (3 * overlaps.data > 2 * np.diff(half_sets.indptr)[overlaps.indices]).astype(np.float64)
    overlaps.eliminate_zeros()
    return full_sets + overlaps @ half_sets


def _gather_distances(
    neighborhoods: csr_array,
    neighbors: np.ndarray,
    stored_distances: np.ndarray,
    distance_rows: DistanceReader,
    rows: slice,
) -> np.ndarray:
    """Return the distance of each entry of ``neighborhoods[rows]``. Rereads rows with unstored entries."""
    n_images = len(neighbors)
    row_starts = neighborhoods.indptr[rows.start : rows.stop + 1]
    entry_rows = np.arange(len(row_starts) - 1).repeat(np.diff(row_starts))
    columns = neighborhoods.indices[row_starts[0] : row_starts[-1]]
    block_distances = np.full(
        (len(row_starts) - 1, n_images), np.nan, np.result_type(stored_distances, np.float32)
    )
    np.put_along_axis(block_distances, neighbors[rows], stored_distances[rows], axis=1)

    missing_rows = np.unique(entry_rows[np.isnan(block_distances[entry_rows, columns])])
    run_boundaries = np.flatnonzero(np.diff(missing_rows, prepend=-np.inf, append=np.inf) > MAX_ROW_GAP)
    for run_start, run_end in pairwise(run_boundaries):
        start_row, end_row = int(missing_rows[run_start]), int(missing_rows[run_end - 1]) + 1
        block_distances[start_row:end_row] = _read_rows(
            distance_rows, slice(rows.start + start_row, rows.start + end_row), n_images
        )
    return block_distances[entry_rows, columns]
