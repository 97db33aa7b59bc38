import numpy as np
import pytest
from scipy.spatial.distance import cdist

from reidfuse.metrics import L1, Bhattacharyya, Cosine, Euclidean


@pytest.mark.parametrize(
    ("metric_class", "scipy_name"), [(L1, "cityblock"), (Cosine, "cosine"), (Euclidean, "euclidean")]
)
def test_distances_match_scipy(metric_class, scipy_name):
    probes, gallery = np.split(np.random.default_rng(0).normal(size=(50, 21)), [19])
    np.testing.assert_allclose(
        metric_class().pairwise(probes, gallery), cdist(probes, gallery, scipy_name), rtol=1e-5
    )


def test_bhattacharyya_treats_empty_histogram_as_uniform():
    expected = np.sqrt(1 - np.sqrt(0.5))
    np.testing.assert_allclose(
        Bhattacharyya().pairwise([[3, 0]], [[1, 1], [0, 0]]), [[expected] * 2], rtol=1e-6
    )
