"""The base class of all extractors."""

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import chain, islice
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, TransformerTags

from reidfuse.data import ImageLike
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors.crop import HEIGHT, WIDTH, Crop

BATCH_SIZE = 16


class Extractor(TransformerMixin, BaseEstimator):
    """A stateless scikit-learn transformer from person crops to descriptors.

    A subclass implements `describe`, or `describe_batch` if batching is faster. If it has parameters, it
    validates them in `check_parameters`.

    Attributes
    ----------
    version : int
        Part of the cache key. Increment it when the descriptor changes for the same parameters.
    native_distance : str
        The name of the distance that compares descriptors without learning.
    needs_centering : bool
        Whether the published method subtracts the training mean and normalizes before metric learning.
    """

    version: ClassVar[int] = 1
    native_distance: ClassVar[str] = "bhattacharyya"
    needs_centering: ClassVar[bool] = False

    def __sklearn_tags__(self) -> Tags:
        tags: Tags = super().__sklearn_tags__()
        tags.requires_fit = tags.input_tags.two_d_array = False
        tags.input_tags.string = True
        tags.transformer_tags = TransformerTags(preserves_dtype=[])
        return tags

    def fit(self, X: object = None, y: object = None) -> Self:
        """Validate the parameters and return the extractor. `X` and `y` are ignored."""
        self.check_parameters()
        return self

    def transform(self, X: Iterable[ImageLike | Crop]) -> Any:
        """Compute the descriptor of each image, independently of the other images. It needs no `fit`.

        Parameters
        ----------
        X : iterable of paths, PIL images, uint8 RGB arrays or `Crop`
            One person per image, of any size.

        Returns
        -------
        float32 ndarray of shape (n_images, n_features)
        """
        self.check_parameters()
        if is_single_image(X):
            raise InputError(
                f"`X` must be a list of images, got a single {type(X).__name__}. Call transform([image])."
            )
        rows = self._generate_rows(image if isinstance(image, Crop) else Crop(image) for image in X)
        if (first_row := next(rows, None)) is None:
            return self.unpack_rows(np.empty((0, self.get_descriptor_length()), np.float32))
        row_dtype = np.dtype((np.float32, np.shape(first_row)))
        row_count = len(X) if isinstance(X, Sized) else -1
        return self.unpack_rows(np.fromiter(chain([first_row], rows), row_dtype, row_count))

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """Return the column names: the lowercase class name and the index. `input_features` is ignored."""
        prefix = type(self).__name__.lower()
        return np.array([f"{prefix}{index}" for index in range(self.get_descriptor_length())], object)

    def check_parameters(self) -> None:
        """Raise `InputError` if a constructor parameter is invalid."""

    def describe(self, crop: Crop) -> np.ndarray:
        """Return the descriptor of one crop, as a vector whose length depends only on the parameters."""
        raise NotImplementedError

    def describe_batch(self, crops: Sequence[Crop]) -> NDArray[np.float32]:
        """Return the descriptors of `crops`, one per row."""
        return np.stack([self.describe(crop) for crop in crops], dtype=np.float32)

    def unpack_rows(self, rows: NDArray[np.float32]) -> Any:
        """Convert fixed-length rows to the output of `transform`. Override it to remove padding."""
        return rows

    def get_environment(self) -> dict[str, str]:
        """Return the non-parameter inputs that affect a descriptor, such as the device or the weights' hash.

        They are part of the cache key. A saved model stores the entry "revision" and rejects a different one.
        """
        return {}

    def get_descriptor_length(self) -> int:
        """Return the length of a descriptor."""
        self.check_parameters()
        return int(self.describe_batch([Crop(np.zeros((HEIGHT, WIDTH, 3), np.uint8))]).shape[1])

    def regions(self) -> dict[str, NDArray[np.intp]]:
        """Return the columns that describe each body part or stripe, from top to bottom."""
        return {"whole": np.arange(self.get_descriptor_length())}

    def _generate_rows(self, crops: Iterator[Crop]) -> Iterator[np.ndarray]:
        if type(self).describe_batch is Extractor.describe_batch:
            # Without batching, each crop reuses the previous crop's memory. Fast extractors run 2× faster.
            yield from map(self.describe, crops)
        else:
            while batch := list(islice(crops, BATCH_SIZE)):
                yield from self.describe_batch(batch)


def is_single_image(X: object) -> bool:
    """Return whether `X` is a single image rather than a sequence of images."""
    if isinstance(X, str | PathLike | Image.Image | Crop):
        return True
    return isinstance(X, np.ndarray) and (X.ndim == 2 or (X.ndim == 3 and X.shape[2] in (3, 4)))


def get_stripe_names(n_stripes: int) -> list[str]:
    """Return the region names of `n_stripes` stripes, from top to bottom."""
    return [f"stripe{index + 1}" for index in range(n_stripes)]


def split_columns_evenly(region_names: Sequence[str], n_columns: int) -> dict[str, NDArray[np.intp]]:
    """Assign an equal, contiguous range of `n_columns` column indices to each of `region_names`, in order."""
    return dict(zip(region_names, np.arange(n_columns).reshape(len(region_names), -1), strict=True))


def group_columns_by_stripe(stripe_indices: np.ndarray) -> dict[str, NDArray[np.intp]]:
    """Return the columns of each stripe, given the stripe index of each column."""
    region_names = get_stripe_names(stripe_indices.max() + 1)
    return {
        region_name: np.flatnonzero(stripe_indices == stripe_index)
        for stripe_index, region_name in enumerate(region_names)
    }
