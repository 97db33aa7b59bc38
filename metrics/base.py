"""The base class of all metrics, learned or fixed."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from reidfuse.data.utils.errors import InputError
from reidfuse.metrics.descriptors import CameraLabels, Descriptors, IndexArray, PairwiseFunction


class Factors(NamedTuple):
    """A distance in inner-product form: ``biases[i] + biases[j] - 2 * vectors[i] @ vectors[j]``.

    If `is_squared`, that expression is the square of the distance.
    """

    vectors: np.ndarray
    biases: np.ndarray
    is_squared: bool = False

    @classmethod
    def from_unit_vectors(cls, vectors: np.ndarray, is_squared: bool = False) -> Self:
        """Return the factors of one minus the cosine."""
        return cls(vectors * 0.5**0.5, np.full(len(vectors), 0.5, vectors.dtype), is_squared)


class Metric(BaseEstimator):
    """A distance between descriptors, optionally learned from person labels.

    A subclass implements `distances` and, where needed, `learn`, `encode` and `comparison`. These methods
    take `Descriptors` and skip input validation, which `fit` and `pairwise` perform.

    Attributes
    ----------
    supervised : bool
        Whether `fit` uses the person labels. If True, training-set distances are optimistically biased,
        so fusion weights must be fitted on held-out identities.
    seconds_per_pair : float
        Approximate CPU time per pair, for metrics that are too slow for a large gallery; otherwise 0.
    required_feature_count : int or None
        The descriptor length, for a metric that is specific to one extractor.
    n_features_in_ : int
        The descriptor length seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`. Defined only if `X` was a data frame with string column names.
    """

    supervised: ClassVar[bool] = True
    seconds_per_pair: ClassVar[float] = 0.0
    required_feature_count: ClassVar[int | None] = None
    # With metadata routing enabled, a meta-estimator passes `cameras` without a `set_fit_request` call.
    __metadata_request__fit: ClassVar = {"cameras": True}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # The inherited `factorize` describes the parent's distance, so overriding `distances` resets it.
        if "distances" in vars(cls) and "factorize" not in vars(cls):
            cls.factorize = Metric.factorize  # type: ignore[method-assign]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = tags.target_tags.required = self.supervised
        return tags

    def fit(self, X: Any, y: Any = None, cameras: ArrayLike | None = None, *, persons: Any = None) -> Self:
        """Validate the parameters and fit the metric.

        Parameters
        ----------
        X : array-like or `Descriptors` of shape (n_images, n_features)
        y : array-like of shape (n_images,)
            The person label of each image. Required if the metric is `supervised`.
        cameras : array-like of shape (n_images,), optional
            The camera label of each image. If given, pair-based learners use cross-camera pairs.
        persons : array-like of shape (n_images,), optional
            The person labels as a keyword argument, instead of `y`.
        """
        self._check_parameters()
        if y is not None and persons is not None:
            raise InputError("Pass the person labels as either `y` or `persons`, not both.")
        descriptors = self._convert_input(X, cameras)
        self.learn(descriptors, self._encode_labels(persons if y is None else y, len(descriptors)))
        self.n_features_in_ = descriptors.width
        validate_data(self, X, skip_check_array=True, ensure_2d=False)  # Only sets `feature_names_in_`.
        return self

    def pairwise(
        self,
        probes: Any,
        gallery: Any,
        probe_cameras: ArrayLike | None = None,
        gallery_cameras: ArrayLike | None = None,
    ) -> np.ndarray:
        """Return the distance from each probe to each gallery image; smaller is closer.

        Parameters
        ----------
        probes : array-like of shape (n_probes, n_features)
        gallery : array-like of shape (n_gallery, n_features)
        probe_cameras, gallery_cameras : array-like, optional
            An image whose camera is omitted, or was not seen in `fit`, is encoded camera-independently.

        Returns
        -------
        ndarray of shape (n_probes, n_gallery)
        """
        probes = self._check_input(probes, probe_cameras)
        gallery = self._check_input(gallery, gallery_cameras)
        if probes.width != gallery.width:
            raise InputError(f"`probes` has {probes.width} features, but `gallery` has {gallery.width}.")
        return self.distances(self.encode(probes), self.encode(gallery))

    @property
    def comparison(self) -> PairwiseFunction | None:
        """The pairwise function that does not depend on fitted state, so folds can share its results."""
        return None

    @property
    def accepts_projection(self) -> bool:
        """Whether `learn` needs only inner products, so a Gram table or a PCA projection can replace `X`."""
        return False

    @property
    def overfits_training_rows(self) -> bool:
        """Whether distances between training rows are biased, so that each inner fold needs its own fit."""
        return self.supervised

    @property
    def discriminant_parameters(self) -> dict[str, Any]:
        """The parameters of the `HeldOutDiscriminant` that replaces this metric in self-training."""
        return {}

    def estimate_memory(
        self, feature_count: int, persons: IndexArray, cameras: CameraLabels, encoded_count: int
    ) -> tuple[int, int]:
        """Estimate the memory to fit on `persons` and `cameras`, and then to encode `encoded_count` rows.

        Returns the number of float32 values that stay allocated, and the peak number of temporary values.
        """
        return encoded_count * feature_count, 3 * len(persons) * feature_count

    def learn(self, X: Descriptors, persons: IndexArray) -> None:
        """Set the fitted attributes. `persons` holds 0-based indices, and `X.cameras` the camera labels."""

    def encode(self, X: Descriptors) -> Descriptors:
        """Apply the per-image part of the metric. A gallery is stored in this form."""
        return X

    def distances(self, probes: Descriptors, gallery: Descriptors) -> np.ndarray:
        """Return a newly allocated distance matrix between two results of `encode`."""
        raise NotImplementedError

    def factorize(self, X: Descriptors) -> Factors | None:
        """Return the inner-product form of `distances` for a result of `encode`, or None if it has none."""
        return None

    def estimate_covariance_factor(self) -> np.ndarray | None:
        """Return R such that ``R.T @ R`` estimates the covariance of the centered vectors of `factorize`."""
        return None

    def compact(self) -> None:
        """Release references to the training descriptors. `pairwise` results do not change."""

    def _check_parameters(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""

    def _encode_labels(self, y: ArrayLike | None, row_count: int) -> IndexArray:
        """Validate the person labels and convert them to 0-based indices."""
        class_name = type(self).__name__
        if y is None and self.supervised:
            raise InputError(
                f"{class_name} requires y to be passed, but the target y is None. Pass person labels."
            )
        labels = np.arange(row_count) if y is None else np.asarray(y)
        if labels.shape != (row_count,):
            raise InputError(f"`y` must have one person per row, shape ({row_count},), got {labels.shape}.")
        _, person_indices, image_counts = np.unique(labels, return_inverse=True, return_counts=True)
        if self.supervised and (len(image_counts) < 2 or image_counts.max() < 2):
            raise InputError(
                f"{class_name} requires at least 2 persons, one of them with at least 2 images, "
                f"but `y` has {len(image_counts)} class(es) in {row_count} sample(s)."
            )
        return person_indices

    def _convert_input(self, X: Any, cameras: ArrayLike | None) -> Descriptors:
        """Convert `X` to `Descriptors`, independently of the fitted state."""
        if not isinstance(X, Descriptors):
            with _convert_value_errors():
                matrix = check_array(X, ensure_all_finite=False, input_name="X")
            X = Descriptors(_convert_to_finite_floats(matrix))
        self._check_feature_count(X, self.required_feature_count)
        return X if cameras is None else X.with_cameras(cameras)

    def _check_input(self, X: Any, cameras: ArrayLike | None) -> Descriptors:
        """Convert `X` to `Descriptors`, and check its feature names and count against those of `fit`."""
        check_is_fitted(self)
        expected_count = getattr(self, "n_features_in_", None)
        if expected_count and not isinstance(X, Descriptors):
            with _convert_value_errors():
                validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        descriptors = self._convert_input(X, cameras)
        self._check_feature_count(descriptors, expected_count)
        return descriptors

    def _check_feature_count(self, X: Descriptors, expected_count: int | None) -> None:
        if expected_count not in (None, X.width):
            raise InputError(
                f"X has {X.width} features, but {type(self).__name__} is expecting {expected_count} features "
                "as input. Pass descriptors from the extractor that this metric expects."
            )


@contextmanager
def _convert_value_errors() -> Iterator[None]:
    """Re-raise the `ValueError` of a scikit-learn input check as an `InputError`."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from error


def _convert_to_finite_floats(matrix: np.ndarray) -> np.ndarray:
    """Convert `matrix` to float32 unless it is float64, and reject NaN and infinity."""
    matrix = matrix.astype(np.float64 if matrix.dtype == np.float64 else np.float32, copy=False)
    # NaN and infinity propagate to the row sum, and a BLAS product is faster than elementwise isfinite.
    with np.errstate(invalid="ignore", over="ignore"):
        invalid_rows = np.flatnonzero(~np.isfinite(matrix @ np.ones(matrix.shape[1], matrix.dtype)))
    if len(invalid_rows):
        raise InputError(f"`X` contains NaN or infinity in row {invalid_rows[0]}. Remove or correct the row.")
    return matrix
