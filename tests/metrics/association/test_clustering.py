import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from reidfuse.metrics.association import NeighborGraph, cluster_graph

PATH_GRAPH = NeighborGraph(np.array([0, 1, 2]), np.array([1, 2, 3]), np.array([8.0, 9.0, 7.0]))


@pytest.mark.parametrize("seed", range(5))
def test_complete_graph_gives_scipy_average_linkage(seed):
    rows, columns = np.triu_indices(40, 1)
    scores = np.random.default_rng(seed).uniform(size=len(rows))

    clusters = cluster_graph(
        NeighborGraph(rows, columns, scores), np.full(40, -1), threshold=0.6, min_score=0
    )

    expected = fcluster(linkage(1 - scores, "average"), 0.4, "distance")
    assert 1 < expected.max() < 40
    assert adjusted_rand_score(expected, clusters) == 1


def test_missing_edges_have_min_score():
    # After 1 and 2 merge, the mean scores are 8 / 2 for item 0 and 7 / 2 for item 3.
    assert cluster_graph(PATH_GRAPH, np.full(4, -1), threshold=3.9, min_score=0).tolist() == [0, 0, 0, 1]


def test_labels_are_must_link_and_cannot_link_constraints():
    clusters = cluster_graph(PATH_GRAPH, np.array([5, 2, -1, 5]), threshold=0.1, min_score=0)

    assert clusters[0] == clusters[3] != clusters[1] == clusters[2]


def test_conflict_is_inherited_by_merged_cluster():
    conflicts = csr_array(([1], ([2], [0])), (4, 4))

    assert cluster_graph(PATH_GRAPH, np.full(4, -1), 0.1, 0, conflicts).tolist() == [0, 1, 1, 1]


def test_tied_scores_merge_completely():
    rows, columns = np.triu_indices(9, 1)

    assert not cluster_graph(NeighborGraph(rows, columns, np.ones(36)), np.full(9, -1), 0.5, 0).any()
