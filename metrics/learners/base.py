"""The base class of learners whose distance is computed from projected descriptors."""

from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, TransformerTags

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics.base import Factors, Metric
from reidfuse.metrics.descriptors import CameraLabels, Descriptors, IndexArray, PairwiseFunction
from reidfuse.metrics.pairwise import compute_inner_products, compute_squared_distances
from reidfuse.metrics.subspace.span import Span


class ProjectionLearner(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Metric):
    """A learned projection, followed by the squared Euclidean distance.

    A subclass implements `directions` on low-dimensional coordinates. The `Span` that `make_span` returns
    computes the coordinates, so no learner allocates an (n_features, n_features) matrix. A subclass that
    learns one projection per camera lists those cameras in the fitted attribute `cameras_`.
    """

    __metadata_request__transform: ClassVar = {"cameras": True}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags = TransformerTags(preserves_dtype=["float32"])
        tags.input_tags.positive_only = self.make_span().kernel in ("chi2", "rbf-chi2")
        return tags

    def make_span(self) -> Span:
        """Return the unfitted subspace in which `directions` is computed."""
        return Span()

    def directions(self, coordinates: np.ndarray, persons: IndexArray, cameras: CameraLabels) -> np.ndarray:
        """Return the projection, of shape (n_coordinates, n_outputs), for centered training coordinates."""
        raise NotImplementedError

    def transform(self, X: Any, cameras: ArrayLike | None = None) -> np.ndarray:
        """Project descriptors. The squared Euclidean distance between the results equals `pairwise`.

        There are two exceptions. `CameraLDA` omits its hubness penalty, which `compute_penalties` returns.
        For `RMLLC`, `pairwise` returns the negative inner product of the results.

        Parameters
        ----------
        X : array-like or `Descriptors` of shape (n_images, n_features)
        cameras : array-like of shape (n_images,), optional
            Required if `fit` learned one projection per camera. The label "", like any label that was not
            seen in `fit`, selects the camera-independent projection.

        Returns
        -------
        float32 ndarray of shape (n_images, n_outputs)
        """
        return self._project_descriptors(self._check_transform_input(X, cameras))

    def fit_transform(self, X: Any, y: Any = None, cameras: ArrayLike | None = None, **params: Any) -> Any:
        """Call `fit` and then `transform`, passing `cameras` to both."""
        return self.fit(X, y, cameras, **params).transform(X, cameras)

    @property
    def comparison(self) -> PairwiseFunction:
        return self.make_span().comparison

    @property
    def accepts_projection(self) -> bool:
        return self.comparison is compute_inner_products

    def estimate_memory(
        self, feature_count: int, persons: IndexArray, cameras: CameraLabels, encoded_count: int
    ) -> tuple[int, int]:
        row_count, person_count = len(persons), int(persons.max()) + 1
        output_count = min(feature_count, person_count, getattr(self, "max_outputs", None) or feature_count)
        projection_count, rank = self._count_projections(persons, cameras), min(feature_count, row_count)
        covariance_size = rank * rank if row_count > 2 * rank else 0
        fit_peak = 3 * (
            row_count * feature_count + projection_count * (rank * person_count + covariance_size)
        )
        encode_peak = 2 * projection_count * encoded_count * output_count
        return (projection_count * feature_count + encoded_count) * output_count, max(fit_peak, encode_peak)

    def _count_projections(self, persons: IndexArray, cameras: CameraLabels) -> int:
        return 1

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        self.span_ = self.make_span().fit(X, lambda points: self.directions(points, persons, X.cameras))

    def encode(self, X: Descriptors) -> Descriptors:
        return Descriptors(self.span_.transform(X), X.cameras)

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        return compute_squared_distances(probes, gallery)

    def factorize(self, X: Descriptors) -> Factors:
        return Factors(X.values, X.squared_norms)

    def compact(self) -> None:
        self.span_.compact()

    @property
    def _n_features_out(self) -> int:
        """The output dimension, for `get_feature_names_out`. Model files do not store it."""
        return self._project_descriptors(Descriptors(np.zeros((1, self.n_features_in_), np.float32))).shape[1]

    def _project_descriptors(self, X: Descriptors) -> np.ndarray:
        """Return the projected coordinates: the encoding of `X` without any penalty columns."""
        return self.encode(X).values

    def _check_transform_input(self, X: Any, cameras: ArrayLike | None) -> Descriptors:
        descriptors = self._check_input(X, cameras)
        if descriptors.cameras is None and len(getattr(self, "cameras_", ())):
            raise InputError(
                f"{type(self).__name__} was fitted with one projection per camera, so `cameras` is required; "
                'use "" for an unknown camera. In a Pipeline, enable metadata routing to pass `cameras`.'
            )
        return descriptors
