"""Average-linkage clustering of a sparse graph, under must-link and cannot-link constraints."""

import numpy as np
from scipy.sparse import csr_array

from reidfuse.metrics.association.neighbors import NeighborGraph
from reidfuse.metrics.descriptors import IndexArray


def cluster_graph(
    graph: NeighborGraph,
    labels: IndexArray,
    threshold: float,
    min_score: float,
    conflicts: csr_array | None = None,
) -> IndexArray:
    """Merge mutually nearest clusters while the mean score of their item pairs exceeds `threshold`.

    Parameters
    ----------
    graph : NeighborGraph
    labels : int ndarray of shape (n_items,)
        Items with the same non-negative label start in one cluster, and two labels are never merged.
        An unlabelled item has -1.
    threshold : float
    min_score : float
        The score of a pair that has no edge, and the lower limit of all scores. Less than `threshold`.
    conflicts : sparse array of shape (n_items, n_items), optional
        A nonzero entry keeps its two items in different clusters.

    Returns
    -------
    int ndarray of shape (n_items,)
        Cluster indices from 0.
    """
    shape = len(labels), len(labels)
    score_sums = csr_array(
        (np.maximum(graph.scores - min_score, 0, dtype=float), (graph.lower_indices, graph.upper_indices)),
        shape,
    )
    conflicts = csr_array(shape) if conflicts is None else conflicts
    score_sums, conflicts = score_sums + score_sums.T, (conflicts + conflicts.T).astype(float)
    clusters = np.arange(len(labels))
    merge_targets = np.where(labels < 0, clusters + labels.max() + 1, labels)
    while True:
        merged_indices = np.unique(merge_targets, return_inverse=True)[1]
        membership_matrix = csr_array(
            (np.ones(len(merged_indices)), (np.arange(len(merged_indices)), merged_indices))
        )
        score_sums, conflicts = (
            membership_matrix.T @ score_sums @ membership_matrix,
            membership_matrix.T @ conflicts @ membership_matrix,
        )
        clusters = merged_indices[clusters]
        cluster_sizes, is_labelled = np.bincount(clusters), np.bincount(clusters, labels >= 0) > 0

        edges = (score_sums - score_sums.multiply(conflicts > 0)).tocoo()
        rows, columns = edges.row, edges.col
        mean_scores = edges.data / (cluster_sizes[rows] * cluster_sizes[columns]) + min_score
        is_mergeable = (
            (mean_scores > threshold) & (rows != columns) & ~(is_labelled[rows] & is_labelled[columns])
        )
        rows, columns, mean_scores = rows[is_mergeable], columns[is_mergeable], mean_scores[is_mergeable]
        cluster_indices, nearest_clusters = np.arange(len(cluster_sizes)), np.arange(len(cluster_sizes))
        # Both directions of an edge sort together, so the best edge of the graph is always mutual.
        order = np.lexsort((rows + columns, np.minimum(rows, columns), mean_scores.astype(np.float32), rows))
        is_best_edge = np.diff(rows[order], append=-1) != 0
        nearest_clusters[rows[order][is_best_edge]] = columns[order][is_best_edge]
        merge_targets = np.where(
            nearest_clusters[nearest_clusters] == cluster_indices,
            np.minimum(cluster_indices, nearest_clusters),
            cluster_indices,
        )
        if (merge_targets == cluster_indices).all():
            return clusters
