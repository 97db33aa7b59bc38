"""Adapters for scikit-learn transformers."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import Crop, Extractor
from reidfuse.metrics import Descriptors, ProjectionLearner


class LearnerAdapter(ProjectionLearner):
    """A scikit-learn transformer as a learner. The distance is squared Euclidean on its output.

    Like any `ProjectionLearner`, it is fitted on centered coordinates in the span of the training set.
    Its fitted attributes are kept in `state_`, which a model file can store.
    """

    def __init__(self, transformer: Any = None) -> None:
        self.transformer = transformer

    def directions(
        self, coordinates: np.ndarray, persons: NDArray[np.intp], cameras: NDArray[np.str_] | None
    ) -> np.ndarray:
        try:
            state = vars(clone(self.transformer).fit(coordinates, persons))
        except ValueError as error:  # scikit-learn's exception for an invalid parameter or input.
            raise InputError(f"The learner {self.transformer!r} cannot be fitted: {error}") from error
        self.state_ = {key: value for key, value in state.items() if type(value) is not np.random.RandomState}
        return np.eye(coordinates.shape[1])

    def encode(self, X: Descriptors) -> Descriptors:
        transformer = copy(self.transformer)
        vars(transformer).update(self.state_)
        return Descriptors(np.asarray(transformer.transform(super().encode(X).values), np.float32), X.cameras)


class ExtractorAdapter(Extractor):
    """A stateless scikit-learn transformer that takes a list of RGB arrays, as an extractor."""

    native_distance = "euclidean"

    def __init__(self, transformer: Any = None) -> None:
        self.transformer = transformer

    def describe_batch(self, crops: Sequence[Crop]) -> NDArray[np.float32]:
        descriptors = np.asarray(self.transformer.transform([crop.original for crop in crops]), np.float32)
        return descriptors.reshape(len(crops), -1)
