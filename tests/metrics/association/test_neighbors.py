import numpy as np

from reidfuse.metrics.association import build_neighbor_graph, neighbors


def test_blocked_graph_equals_dense_local_scaling(monkeypatch):
    monkeypatch.setattr(neighbors, "SIMILARITIES_PER_BLOCK", 200)
    rng = np.random.default_rng(0)
    vectors, cameras = rng.normal(size=(30, 8)), rng.permutation(np.arange(30) % 3)

    graph = build_neighbor_graph(vectors, cameras, jobs=2)

    similarities = vectors @ vectors.T
    similarity_std = similarities[np.triu_indices(30, 1)].std()
    np.fill_diagonal(similarities, -np.inf)
    neighbor_similarities = np.array(
        [[np.sort(row[cameras == camera])[-4:] for camera in cameras] for row in similarities]
    )
    is_neighbor, baselines = similarities >= neighbor_similarities[..., 0], neighbor_similarities.mean(axis=2)
    rows, columns = np.nonzero(np.triu(is_neighbor | is_neighbor.T))
    assert (graph.lower_indices.tolist(), graph.upper_indices.tolist()) == (rows.tolist(), columns.tolist())
    expected = (similarities - (baselines + baselines.T) / 2) / similarity_std
    np.testing.assert_allclose(graph.scores, expected[rows, columns], atol=1e-5)


def test_camera_with_one_item_has_finite_scores_and_no_self_edge():
    graph = build_neighbor_graph(np.random.default_rng(0).normal(size=(3, 4)), np.array([0, 1, 1]))

    assert list(zip(graph.lower_indices, graph.upper_indices, strict=True)) == [(0, 1), (0, 2), (1, 2)]
    assert np.isfinite(graph.scores).all()
