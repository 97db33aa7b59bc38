"""Descriptor matrices whose row subsets share precomputed pairwise comparisons."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol
from uuid import UUID, uuid4

import numpy as np
from numpy.typing import ArrayLike, NDArray

from reidfuse.data.utils.batching import split_evenly
from reidfuse.data.utils.errors import InputError

type IndexArray = NDArray[np.intp]
type CameraLabels = NDArray[np.str_] | None

PairwiseFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A function of two matrices whose result [i, j] depends only on row i of the first and row j of the second.

The result has shape (n, m) if the function is symmetric, and otherwise (n, m, 2, ...) for both directions.
"""

MAX_BLOCK_VALUES = 2**24


class RowSource(Protocol):
    """A matrix that supports row indexing: an array, or an on-disk store."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


@dataclass(frozen=True)
class PairTable:
    """The precomputed results of `comparison` between two row subsets of a source."""

    comparison: PairwiseFunction
    entries: np.ndarray
    row_indices: IndexArray  # For each row of the source, its row in `entries`, or -1.
    column_indices: IndexArray
    squared_norms: np.ndarray
    # Identifies the table across pickling, which does not preserve object identity.
    uuid: UUID = field(default_factory=uuid4)

    def get_entries(self, left_indices: IndexArray, right_indices: IndexArray) -> np.ndarray | None:
        """Return the entries between two index arrays of source rows, or None if any pair is missing."""
        if (entries := self._take_entries(left_indices, right_indices)) is not None:
            return entries
        if (entries := self._take_entries(right_indices, left_indices)) is None:
            return None
        return reverse_pairs(entries)

    def _take_entries(self, left_indices: IndexArray, right_indices: IndexArray) -> np.ndarray | None:
        rows, columns = self.row_indices[left_indices], self.column_indices[right_indices]
        if (rows < 0).any() or (columns < 0).any():
            return None
        if self.entries.ndim == 2:
            return np.asarray(self.entries).take(rows, axis=0).take(columns, axis=1)
        return np.asarray(self.entries)[np.ix_(rows, columns)]


class Descriptors:
    """A lazily loaded descriptor matrix, with camera labels.

    Every metric accepts it instead of an array, and does not validate its values. After `build_table`, all
    subsets read their inner products (or other comparison) from one table, so the folds of an evaluation
    share one Gram matrix. An entry depends on two images only, so no test data leaks into training.

    Parameters
    ----------
    source : array of shape (n_images, n_features), or any `RowSource`
    cameras : array of shape (n_images,), optional
        The empty string denotes an unknown camera.
    rows : int ndarray, optional
        The indices of the rows of `source` to expose. By default, all rows.
    table : `PairTable`, optional
        Precomputed comparisons between rows of `source`.

    Examples
    --------
    >>> X = Descriptors(np.eye(3)).build_table(lambda a, b: a @ b.T)
    >>> X[[0, 2]].values.tolist()
    [[1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
    """

    def __init__(
        self,
        source: RowSource,
        cameras: ArrayLike | None = None,
        *,
        rows: IndexArray | None = None,
        table: PairTable | None = None,
    ) -> None:
        self._source = source
        self._rows = rows
        self._table = table
        self.cameras = None if cameras is None else np.asarray(cameras).astype(str, copy=False)
        if self.cameras is not None and self.cameras.shape != (len(self),):
            raise InputError(f"`cameras` must have shape ({len(self)},), got {self.cameras.shape}.")

    @classmethod
    def concatenate(cls, blocks: Sequence[Descriptors]) -> Descriptors:
        """Concatenate the rows of `blocks` in memory."""
        if len(blocks) == 1:
            return blocks[0]
        cameras = [block.cameras for block in blocks if block.cameras is not None]
        matrix = np.concatenate([block.values for block in blocks])
        return cls(matrix, np.concatenate(cameras) if cameras else None)

    def __len__(self) -> int:
        return self._source.shape[0] if self._rows is None else len(self._rows)

    def __getitem__(self, subset: Any) -> Descriptors:
        cameras = None if self.cameras is None else self.cameras[subset]
        if isinstance(subset, slice) and self._rows is None and self._table is None and self._is_in_memory:
            return Descriptors(self._source[subset], cameras)
        return Descriptors(self._source, cameras, rows=self._indices[subset], table=self._table)

    @property
    def width(self) -> int:
        """The number of features (columns)."""
        return self._source.shape[1]

    @property
    def is_tabulated(self) -> bool:
        """Whether comparisons are looked up in a table."""
        return self._table is not None

    @cached_property
    def values(self) -> np.ndarray:
        """The descriptors as a matrix in memory. Callers must not modify it."""
        return np.asarray(self._source[slice(None) if self._rows is None else self._rows])

    @cached_property
    def squared_norms(self) -> np.ndarray:
        """The squared L2 norm of each row."""
        if self._table is not None:
            return self._table.squared_norms[self._indices]
        return np.asarray(np.einsum("ij,ij->i", self.values, self.values))

    def load(self) -> Descriptors:
        """Return in-memory descriptors that reference neither the source nor its table."""
        return Descriptors(self[:].values, self.cameras)

    def get_camera_indices(self, known_cameras: Sequence[str]) -> IndexArray:
        """Return, for each row, 1 + the index of its camera in `known_cameras`, or 0 if it is absent."""
        indices = np.zeros(len(self), np.intp)
        for index, camera in enumerate(known_cameras, start=1):
            indices[self.cameras == camera] = index
        return indices

    def with_cameras(self, cameras: ArrayLike | None) -> Descriptors:
        """Return the same rows, and the same table, with `cameras` as the camera labels."""
        return Descriptors(self._source, cameras, rows=self._rows, table=self._table)

    def iter_blocks(self) -> Iterator[Descriptors]:
        """Yield consecutive subsets of at most `MAX_BLOCK_VALUES` values, or `self` if it is tabulated."""
        row_slices = split_evenly(len(self), MAX_BLOCK_VALUES // max(1, self.width))
        if len(row_slices) <= 1 or self._table is not None:
            yield self
        else:
            yield from (self[rows] for rows in row_slices)

    def compare(self, other: Descriptors, comparison: PairwiseFunction) -> np.ndarray:
        """Return ``comparison(self.values, other.values)``, from the shared table if possible."""
        table, other_table = self._table, other._table
        if table and other_table and table.uuid == other_table.uuid and table.comparison is comparison:
            entries = table.get_entries(self._indices, other._indices)
            if entries is not None:
                return entries
        return comparison(self.values, other.values)

    def build_table(
        self, comparison: PairwiseFunction, index_sets: tuple[IndexArray, IndexArray] | None = None
    ) -> Descriptors:
        """Return a copy with `comparison` precomputed for all pairs, or between the two `index_sets`."""
        temporary_copy = self[:]  # Prevents `self` from caching the values.
        if index_sets is None:
            entries = comparison(temporary_copy.values, temporary_copy.values)
            return self.with_table(comparison, entries, temporary_copy.squared_norms)
        left_indices, right_indices = index_sets
        entries = comparison(self[left_indices].values, self[right_indices].values)
        all_squared_norms = np.concatenate([block.squared_norms for block in temporary_copy.iter_blocks()])
        return self.with_table(comparison, entries, all_squared_norms, index_sets)

    def with_table(
        self,
        comparison: PairwiseFunction,
        entries: np.ndarray,
        squared_norms: np.ndarray,
        index_sets: tuple[IndexArray, IndexArray] | None = None,
    ) -> Descriptors:
        """Return a copy that reads the results of `comparison` from the precomputed `entries`."""
        source_row_count = self._source.shape[0]
        row_indices, column_indices = np.full((2, source_row_count), -1)
        all_indices = np.arange(len(self))
        for table_indices, subset in zip(
            (row_indices, column_indices), index_sets or (all_indices, all_indices), strict=True
        ):
            indices = self._indices[subset]
            table_indices[indices] = np.arange(len(indices))
        all_squared_norms = np.zeros(source_row_count, squared_norms.dtype)
        all_squared_norms[self._indices] = squared_norms
        table = PairTable(comparison, entries, row_indices, column_indices, all_squared_norms)
        return Descriptors(self._source, self.cameras, rows=self._rows, table=table)

    @property
    def _indices(self) -> IndexArray:
        return np.arange(len(self)) if self._rows is None else self._rows

    @property
    def _is_in_memory(self) -> bool:
        return isinstance(self._source, np.ndarray)


def reverse_pairs(entries: np.ndarray) -> np.ndarray:
    """Convert the result of ``comparison(a, b)`` to that of ``comparison(b, a)``."""
    return entries.T if entries.ndim == 2 else entries.swapaxes(0, 1)[:, :, ::-1]
