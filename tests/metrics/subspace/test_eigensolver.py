import numpy as np
import pytest
from scipy.spatial.distance import pdist
from sklearn.decomposition import PCA, KernelPCA

from reidfuse.metrics import Descriptors, Span
from reidfuse.metrics.subspace.eigensolver import compute_leading_eigenpairs

SPECTRA = {
    "decaying": 1 / np.arange(1, 301),
    "flat": np.linspace(2, 1, 300),
    "repeated": np.ones(300),
    "rank 3": np.r_[3.0, 2.0, 1.0, np.zeros(297)],
}


@pytest.mark.parametrize("spectrum", SPECTRA)
@pytest.mark.parametrize("eigenpair_count", [1, 20, 100])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_recovers_known_spectrum_deterministically(spectrum, eigenpair_count, dtype, tolerance):
    rotation = np.linalg.qr(np.random.default_rng(1).normal(size=(300, 300)))[0]
    scatter = ((rotation * SPECTRA[spectrum]) @ rotation.T).astype(dtype)

    eigenvalues, eigenvectors = compute_leading_eigenpairs(scatter, eigenpair_count)

    np.testing.assert_allclose(
        eigenvalues, np.trim_zeros(SPECTRA[spectrum][:eigenpair_count]), atol=tolerance
    )
    np.testing.assert_allclose(scatter @ eigenvectors, eigenvectors * eigenvalues, atol=tolerance)
    np.testing.assert_allclose(eigenvectors.T @ eigenvectors, np.eye(len(eigenvalues)), atol=tolerance)
    np.testing.assert_array_equal(compute_leading_eigenpairs(scatter, eigenpair_count)[1], eigenvectors)


@pytest.mark.parametrize("shape", [(40, 90), (250, 400), (400, 250), (90, 40)])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_span_components_match_scikit_learn(shape, kernel):
    rng = np.random.default_rng(0)
    X, test_X = np.split(1 + rng.normal(size=(shape[0] + 9, shape[1])) / np.arange(1, shape[1] + 1), [-9])
    gamma = 1 / (2 * X.var(axis=0).sum())
    reference = PCA(8, svd_solver="full") if kernel == "linear" else KernelPCA(8, kernel="rbf", gamma=gamma)

    span = Span(kernel=kernel, n_components=8).fit(Descriptors(X.astype(np.float32)), lambda _: np.eye(8))

    actual = span.transform(Descriptors(test_X.astype(np.float32)))
    np.testing.assert_allclose(pdist(actual), pdist(reference.fit(X).transform(test_X)), atol=2e-3)
