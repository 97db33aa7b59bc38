import numpy as np
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA

from reidfuse.metrics import Descriptors, RandomizedPCA


def make_low_rank_matrix(image_count, feature_count, rank):
    rng = np.random.default_rng(0)
    mixing_matrix = rng.normal(size=(rank, feature_count)) / np.arange(1, rank + 1)[:, None]
    return (3 + rng.normal(size=(image_count, rank)) @ mixing_matrix).astype(np.float32)


def test_explained_variance_is_close_to_exact_pca():
    matrix = make_low_rank_matrix(2500, 300, 200)
    projected_X = (
        RandomizedPCA(n_components=30).fit(Descriptors(matrix)).transform(Descriptors(matrix)).values
    )
    exact_components = PCA(30, svd_solver="full").fit_transform(matrix)
    assert projected_X.shape == (2500, 30)
    assert 0.99 < projected_X.var(axis=0).sum() / exact_components.var(axis=0).sum() < 1.001


def test_preserves_distances_of_low_rank_data():
    X = Descriptors(make_low_rank_matrix(100, 300, 5))
    projected_X = RandomizedPCA(n_components=40).fit(X).transform(X).values
    np.testing.assert_allclose(pdist(projected_X), pdist(X.values), rtol=1e-3)


def test_identical_descriptors_give_finite_coordinates():
    X = Descriptors(np.ones((30, 50), np.float32))
    assert np.isfinite(RandomizedPCA(n_components=10).fit(X).transform(X).values).all()


def test_result_is_independent_of_jobs():
    X = Descriptors(make_low_rank_matrix(1200, 5000, 50))
    serial_X, parallel_X = (
        RandomizedPCA(n_components=20).fit(X, jobs).transform(X, jobs).values for jobs in (1, 2)
    )
    np.testing.assert_array_equal(serial_X, parallel_X)
