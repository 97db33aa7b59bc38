"""Single-pass mean and variance of large score vectors."""

import numpy as np

from reidfuse.data.utils.batching import split_evenly

SCORES_PER_BLOCK = 2**17  # Fits the CPU cache, and bounds the rounding error of float32 sums.
ORIGIN_SAMPLE_SIZE = 64


def compute_moments(*arrays: np.ndarray) -> tuple[float, float]:
    """Return the mean and variance of the concatenation of `arrays`, without allocating it."""
    longest_array = max(arrays, key=len)
    # Subtracting an estimate of the mean makes the single-pass variance numerically stable.
    origin = float(
        longest_array.dtype.type(
            longest_array[:: 1 + len(longest_array) // ORIGIN_SAMPLE_SIZE].mean(dtype=np.float64)
        )
    )
    offset_sum = sum_of_squares = 0.0
    for array in arrays:
        for block in split_evenly(len(array), SCORES_PER_BLOCK):
            offsets = array[block] - origin
            offset_sum += float(np.einsum("i->", offsets))
            sum_of_squares += float(np.einsum("i,i", offsets, offsets))
    if sum_of_squares == np.inf and any(array.dtype == np.float32 for array in arrays):
        return compute_moments(*(array.astype(np.float64) for array in arrays))
    score_count = sum(map(len, arrays))
    mean_offset = offset_sum / score_count
    return origin + mean_offset, max(sum_of_squares / score_count - mean_offset * mean_offset, 0.0)
