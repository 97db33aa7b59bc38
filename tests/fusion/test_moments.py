from statistics import fmean, pvariance

import numpy as np
import pytest

from reidfuse.fusion.moments import compute_moments


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("mean", "std"), [(0, 1), (1e5, 1), (0, 1e30)])
def test_moments_match_numpy_float64_on_concatenation(dtype, mean, std):
    scores = np.random.default_rng(0).normal(mean, std, 300_000).astype(dtype)

    actual_mean, variance = compute_moments(scores[:7], scores[7:])

    assert actual_mean == pytest.approx(scores.mean(dtype=np.float64), abs=1e-5 * std)
    assert variance == pytest.approx(scores.var(dtype=np.float64), rel=1e-4)


def test_arrays_may_have_different_dtypes():
    expected = fmean([1, 2, 6]), pvariance([1, 2, 6])
    assert compute_moments(np.float32([1, 2]), np.float64([6])) == pytest.approx(expected)
