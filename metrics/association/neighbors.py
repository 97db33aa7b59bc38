"""A sparse graph of each item's nearest neighbors in each camera, with locally scaled similarities."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from joblib import Parallel, delayed

from reidfuse.data.utils.batching import sample_evenly, split_evenly
from reidfuse.metrics.descriptors import IndexArray

NEIGHBOR_COUNT = 4
SIMILARITIES_PER_BLOCK = 2**23
STD_SAMPLE_ROWS = 500


@dataclass(frozen=True, eq=False)
class NeighborGraph:
    """Undirected edges between items, each listed once with ``lower_indices < upper_indices``.

    Attributes
    ----------
    lower_indices, upper_indices : int ndarrays of shape (n_edges,)
    scores : ndarray of shape (n_edges,)
        Larger is more similar.
    """

    lower_indices: IndexArray
    upper_indices: IndexArray
    scores: np.ndarray


def estimate_similarity_std(vectors: np.ndarray) -> float:
    """Return the standard deviation of the inner products between different rows, from a sample."""
    sample = vectors[sample_evenly(len(vectors), STD_SAMPLE_ROWS)]
    similarities = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
    return max(float(similarities.std()), 1e-6) if len(similarities) > 1 else 1.0


def build_neighbor_graph(vectors: np.ndarray, cameras: IndexArray, jobs: int = 1) -> NeighborGraph:
    """Connect each row to its `NEIGHBOR_COUNT` nearest rows in each camera, by inner product.

    An edge's score is its similarity minus the mean of two baselines: each endpoint's mean similarity to
    its neighbors in the other endpoint's camera [1]_. This removes the bias of hubs and of camera pairs.
    Scores are in standard deviations of all similarities. The similarities are computed in blocks of rows.

    References
    ----------
    .. [1] A. Conneau et al., "Word Translation Without Parallel Data", ICLR 2018.
    """
    order = np.argsort(cameras, kind="stable")
    vectors, cameras, row_count = vectors[order], cameras[order], len(order)
    camera_bounds = np.r_[0, np.bincount(cameras).cumsum()]
    baselines = np.zeros((row_count, len(camera_bounds) - 1), np.float32)

    def find_neighbors(block: slice) -> list[tuple[np.ndarray, ...]]:
        rows, similarities = np.arange(block.start, block.stop), vectors[block] @ vectors.T
        edges: list[tuple[np.ndarray, ...]] = []
        similarities[rows - block.start, rows] = -np.inf
        for camera, (start, stop) in enumerate(pairwise(camera_bounds)):
            neighbor_count = min(NEIGHBOR_COUNT, stop - start)
            columns = (
                start
                + np.argpartition(similarities[:, start:stop], -neighbor_count, axis=1)[:, -neighbor_count:]
            )
            edge_similarities = np.take_along_axis(similarities, columns, axis=1)
            is_distinct = columns != rows[:, None]
            # In a camera with too few items, each missing neighbor counts as a similarity of 0.
            baselines[block, camera] = edge_similarities.sum(axis=1, where=is_distinct) / NEIGHBOR_COUNT
            edges.append(
                (
                    np.repeat(rows, is_distinct.sum(axis=1)),
                    columns[is_distinct],
                    edge_similarities[is_distinct],
                )
            )
        return edges

    blocks = split_evenly(row_count, SIMILARITIES_PER_BLOCK // row_count)
    edges_by_block = Parallel(jobs, "threading")(map(delayed(find_neighbors), blocks))
    rows, columns, edge_similarities = map(
        np.concatenate, zip(*(edges for block_edges in edges_by_block for edges in block_edges), strict=True)
    )
    scores = edge_similarities - (baselines[rows, cameras[columns]] + baselines[columns, cameras[rows]]) / 2
    lower_indices, upper_indices = np.sort([order[rows], order[columns]], axis=0)
    unique_edges = np.unique(lower_indices * row_count + upper_indices, return_index=True)[1]
    return NeighborGraph(
        lower_indices[unique_edges],
        upper_indices[unique_edges],
        scores[unique_edges] / estimate_similarity_std(vectors),
    )
