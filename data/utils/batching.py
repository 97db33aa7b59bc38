"""Split and subsample index ranges."""

import numpy as np
from numpy.typing import NDArray


def split_evenly(length: int, max_size: int) -> list[slice]:
    """Split ``range(length)`` into the fewest slices of at most ``max(max_size, 1)`` items.

    Examples
    --------
    >>> [(batch.start, batch.stop) for batch in split_evenly(10, 4)]
    [(0, 3), (3, 6), (6, 10)]
    """
    slice_count = -(-length // max(1, max_size))
    return [
        slice(index * length // slice_count, (index + 1) * length // slice_count)
        for index in range(slice_count)
    ]


def sample_evenly(length: int, max_count: int) -> NDArray[np.intp]:
    """Return at most `max_count` indices, evenly spaced in ``range(length)``.

    Examples
    --------
    >>> sample_evenly(10, 4).tolist()
    [0, 2, 5, 7]
    """
    sample_count = min(length, max_count)
    return np.arange(sample_count) * length // sample_count
