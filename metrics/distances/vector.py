"""Fixed distances between descriptor vectors."""

from typing import ClassVar

import numpy as np

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics.base import Factors, Metric
from reidfuse.metrics.descriptors import Descriptors
from reidfuse.metrics.pairwise import (
    compute_inner_products,
    compute_l1_distances,
    compute_squared_distances,
    normalize_rows,
)


class Bhattacharyya(Metric):
    """The distance sqrt(1 - Σ sqrt(p q)) between histograms, each scaled to sum 1.

    References
    ----------
    .. [1] D. Comaniciu, V. Ramesh and P. Meer, "Kernel-Based Object Tracking", TPAMI 2003.

    Examples
    --------
    >>> Bhattacharyya().pairwise([[2, 0]], [[1, 0], [0, 1]]).tolist()
    [[0.0, 1.0]]
    """

    supervised: ClassVar[bool] = False

    def encode(self, X: Descriptors) -> Descriptors:
        if (min_value := X.values.min()) < 0:
            raise InputError(
                "The Bhattacharyya distance requires non-negative values, but the minimum of `X` is "
                f"{min_value:g}. Use another distance or a learner."
            )
        row_sums = X.values.sum(axis=1, keepdims=True)
        frequencies = np.divide(
            X.values, row_sums, out=np.full_like(X.values, 1 / X.width), where=row_sums > 0
        )
        return Descriptors(np.sqrt(frequencies), X.cameras)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return np.sqrt(np.maximum(1 - probes.compare(gallery, compute_inner_products), 0))

    def factorize(self, X: Descriptors) -> Factors:
        return Factors.from_unit_vectors(X.values, is_squared=True)


class L1(Metric):
    """The sum of absolute differences."""

    supervised: ClassVar[bool] = False
    comparison = staticmethod(compute_l1_distances)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return probes.compare(gallery, compute_l1_distances)


class Cosine(Metric):
    """One minus the cosine of the angle between two descriptors."""

    supervised: ClassVar[bool] = False
    comparison = staticmethod(compute_inner_products)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        norm_products = np.outer(np.sqrt(probes.squared_norms), np.sqrt(gallery.squared_norms))
        return np.asarray(
            1 - probes.compare(gallery, compute_inner_products) / np.maximum(norm_products, 1e-30)
        )

    def factorize(self, X: Descriptors) -> Factors:
        return Factors.from_unit_vectors(normalize_rows(X.values))


class Euclidean(Metric):
    """The Euclidean distance."""

    supervised: ClassVar[bool] = False
    comparison = staticmethod(compute_inner_products)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return np.sqrt(compute_squared_distances(probes, gallery))

    def factorize(self, X: Descriptors) -> Factors:
        return Factors(X.values, X.squared_norms, is_squared=True)
