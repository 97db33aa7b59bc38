"""A data-independent projection that approximately preserves inner products."""

from typing import Self

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator

from reidfuse.data.utils.batching import split_evenly
from reidfuse.metrics.descriptors import Descriptors

BLOCK_ROWS = 64


class CountSketch(BaseEstimator):
    """Multiply each column by a random sign, and add column j to output j mod `n_components` [1]_.

    Unlike principal components, it also preserves the directions that no training descriptor has. The
    error of a cosine has a standard deviation of about 1 / sqrt(`n_components`).

    Parameters
    ----------
    n_components : int, default=4093
        A prime number avoids collisions between the same bin of different stripes.

    References
    ----------
    .. [1] K. Weinberger et al., "Feature Hashing for Large Scale Multitask Learning", ICML 2009.
    """

    def __init__(self, *, n_components: int = 4093) -> None:
        self.n_components = n_components

    def fit(self, X: Descriptors, jobs: int = 1) -> Self:
        """Draw the signs. Only the width of `X` is used."""
        self.signs_ = np.random.default_rng(0).choice(np.array([-1, 1], np.int8), X.width)
        return self

    def transform(self, X: Descriptors, jobs: int = 1) -> Descriptors:
        """Return the sketch of `X`, computed by `jobs` threads."""
        sketch = np.zeros((len(X), min(X.width, self.n_components)), np.float32)

        def sketch_block(rows: slice) -> None:
            signed_values = X[rows].values * self.signs_
            for start in range(0, X.width, self.n_components):
                columns = signed_values[:, start : start + self.n_components]
                sketch[rows, : columns.shape[1]] += columns

        Parallel(jobs, "threading")(map(delayed(sketch_block), split_evenly(len(X), BLOCK_ROWS)))
        return Descriptors(sketch, X.cameras)
