import numpy as np
import pytest

from reidfuse.extractors.dense._log_euclidean import embed_gaussians
from reidfuse.extractors.dense._simd import LANES, allocate_aligned


def generate_gaussians(dimension, rank, scale, gaussian_count=LANES + 5):
    rng = np.random.default_rng(dimension + rank)
    factors = scale * rng.normal(size=(gaussian_count, dimension, rank))
    blocks = np.zeros((gaussian_count, dimension + 1, dimension + 1), np.float32)
    blocks[:, :-1, :-1] = factors @ factors.swapaxes(1, 2)
    blocks[:, :-1, -1] = rng.random((gaussian_count, dimension))
    return blocks


def pack_gaussians(blocks):
    return blocks[:, *np.triu_indices(blocks.shape[1])]


def embed_by_eigenvectors(block):
    covariance, mean = block[:-1, :-1].astype(float), block[:-1, -1:].astype(float)
    covariance += 0.001 * max(np.trace(covariance), 0.01) * np.eye(len(mean))
    matrix = np.block([[covariance + mean @ mean.T, mean], [mean.T, 1]])
    eigenvalues, eigenvectors = np.linalg.eigh(matrix / np.linalg.det(covariance) ** (1 / len(matrix)))
    i, j = np.triu_indices(len(matrix))
    return (eigenvectors * np.log(eigenvalues) @ eigenvectors.T)[i, j] * np.where(i == j, 1, np.sqrt(2))


@pytest.mark.parametrize("dimension", [1, 2, 8, 45])
@pytest.mark.parametrize(("rank", "scale"), [(50, 1), (50, 0.01), (1, 0.1), (3, 10), (1, 0)])
def test_embedding_matches_float64_eigendecomposition(dimension, rank, scale):
    blocks = generate_gaussians(dimension, rank, scale)

    expected = np.array([embed_by_eigenvectors(block) for block in blocks])

    errors = np.linalg.norm(embed_gaussians(pack_gaussians(blocks)) - expected, axis=1)
    assert (errors < 1e-3 * np.maximum(np.linalg.norm(expected, axis=1), 1)).all()


def test_diagonal_matrix_matches_analytic_value():
    variance = np.exp(2) / 1.001  # the ridge makes it e², so log G is diag(2, 0) minus half its trace

    np.testing.assert_allclose(embed_gaussians(np.float32([variance, 0, 0])), [1, 0, -1], atol=2e-4)


def test_lanes_are_independent():
    gaussians = pack_gaussians(generate_gaussians(8, 8, 1))
    unbatched_vectors = np.array([embed_gaussians(gaussian) for gaussian in gaussians])
    gaussians[0] = np.nan

    np.testing.assert_array_equal(embed_gaussians(gaussians)[1:], unbatched_vectors[1:])


def test_lane_arrays_are_cache_line_aligned():
    assert all(allocate_aligned(length).ctypes.data % 64 == 0 for length in range(1, 20))
