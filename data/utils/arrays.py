"""Normalize arrays for compiled kernels, because numba recompiles for each memory layout."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def as_read_only(array: ArrayLike, dtype: type) -> np.ndarray:
    """Return a read-only contiguous view, without a copy if `array` is contiguous and of `dtype`."""
    view: np.ndarray = np.asarray(array, dtype, order="C").view()
    view.flags.writeable = False
    return view


def as_float_array(array: ArrayLike) -> NDArray[np.floating]:
    """Return a read-only contiguous view, float32 or else float64, so a kernel compiles twice at most."""
    array = np.asarray(array)
    return as_read_only(array, np.float32 if array.dtype == np.float32 else np.float64)
