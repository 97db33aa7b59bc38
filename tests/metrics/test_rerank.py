import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics import KReciprocal, mean_average_precision, rerank


def make_dataset(person_count=25, images_per_person=6):
    rng = np.random.default_rng(0)
    persons = np.tile(np.arange(person_count), images_per_person)
    points = rng.normal(size=(person_count, 12))[persons] + 0.7 * rng.normal(size=(len(persons), 12))
    return cdist(points, points, "sqeuclidean"), persons


def compute_reference_distances(distances, k1, k2, weight):
    distances = distances - min(distances.min(), 0)
    distances = distances / distances.max(axis=1, keepdims=True)
    order = np.argsort(distances - 9 * np.eye(len(distances)), axis=1, kind="stable")

    def find_reciprocal_neighbors(i, k):
        return {j for j in order[i, : k + 1] if i in order[j, : k + 1]}

    encodings = np.zeros_like(distances)
    for i in range(len(distances)):
        full_set = find_reciprocal_neighbors(i, k1)
        half_sets = [find_reciprocal_neighbors(j, round(k1 / 2)) for j in full_set]
        neighborhood = list(
            full_set.union(
                *(half_set for half_set in half_sets if 3 * len(half_set & full_set) > 2 * len(half_set))
            )
        )
        encodings[i, neighborhood] = (
            np.exp(-distances[i, neighborhood]) / np.exp(-distances[i, neighborhood]).sum()
        )
    encodings = encodings[order[:, :k2]].mean(axis=1)
    jaccard_distances = [
        1 - np.minimum(encoding, encodings).sum(1) / np.maximum(encoding, encodings).sum(1)
        for encoding in encodings
    ]
    return (1 - weight) * np.array(jaccard_distances) + weight * distances


@pytest.mark.parametrize("stored_count", [1, 512])
@pytest.mark.parametrize(
    ("person_count", "parameters"), [(10, (20, 6, 0.3)), (15, (7, 1, 0)), (2, (20, 20, 0.5))]
)
@pytest.mark.parametrize(
    "transform_distances",
    [np.copy, lambda matrix: matrix - 20, lambda matrix: matrix // 8 + np.arange(len(matrix)) % 2],
)
def test_sparse_reranking_matches_dense_reference(
    monkeypatch, stored_count, person_count, parameters, transform_distances
):
    monkeypatch.setattr(rerank, "STORED_NEIGHBOR_COUNT", stored_count)
    monkeypatch.setattr(rerank, "MAX_BLOCK_VALUES", 1500)
    distances = transform_distances(make_dataset(person_count)[0])
    probes, gallery = np.arange(1, 8), np.arange(len(distances) - 1, 7, -1)

    model = KReciprocal(*parameters).fit(distances.__getitem__, len(distances))

    block_indices = np.ix_(probes, gallery)
    expected = compute_reference_distances(distances, *parameters)[block_indices]
    np.testing.assert_allclose(model.rerank(distances[block_indices], probes, gallery), expected, atol=1e-6)


def test_reranking_reads_each_row_once_and_improves_map():
    distances, persons = make_dataset()
    requested_rows = []

    def read_rows(rows):
        requested_rows.extend(range(rows.start, rows.stop))
        return distances[rows]

    model = KReciprocal(k1=8, k2=3).fit(read_rows, 150)
    reranked_distances = model.rerank(distances[:25, 25:], slice(25), slice(25, None))

    assert requested_rows == list(range(150))
    labels = persons[:25], persons[25:]
    assert mean_average_precision(reranked_distances, *labels) > mean_average_precision(
        distances[:25, 25:], *labels
    )


def test_constant_distances_give_finite_output():
    model = KReciprocal().fit(np.zeros((3, 3)).__getitem__, 3)
    assert np.isfinite(model.rerank(np.zeros((1, 2)), [0], [1, 2])).all()


def test_invalid_input_raises():
    distances = np.ones((3, 3))
    with pytest.raises(InputError, match="k1"):
        KReciprocal(k1=0).fit(distances.__getitem__, 3)
    with pytest.raises(InputError, match=r"must return shape \(2, 2\)"):
        KReciprocal().fit(distances.__getitem__, 2)
    with pytest.raises(InputError, match="1 probes and 2 gallery"):
        KReciprocal().fit(distances.__getitem__, 3).rerank(distances, [0], [1, 2])
    distances[1, 2] = np.nan
    with pytest.raises(InputError, match="image 1 to image 2"):
        KReciprocal().fit(distances.__getitem__, 3)
