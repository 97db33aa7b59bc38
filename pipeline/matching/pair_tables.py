"""Pair tables: Gram matrices and other pairwise comparisons, computed once and shared by all folds."""

from collections.abc import Iterator, Mapping

import numpy as np
from numpy.typing import NDArray

from reidfuse.data.utils.batching import split_evenly
from reidfuse.metrics import Descriptors, Metric
from reidfuse.metrics.descriptors import PairwiseFunction, reverse_pairs
from reidfuse.metrics.pairwise import compute_inner_products
from reidfuse.pipeline.runtime.workspace import Workspace

MAX_TABLE_ROWS, MAX_TABLE_BYTES = 4000, 10**9
MAX_TILE_ROWS, MAX_TILE_VALUES = 640, 2**25
MAX_UNTILED_VALUES = 2**23

Rows = NDArray[np.intp]


def build_pair_tables(
    inputs: Mapping[int, tuple[Metric, Descriptors]], workspace: Workspace, threads: bool = False
) -> dict[int, Descriptors]:
    """Return each set of descriptors with a table of its metric's `comparison`, under the same key.

    Narrow descriptors are also loaded into memory, and a set that is too large for a table gets none.
    Worker processes compute a table in tiles. With `threads`, each table is one task that reads `X` once.
    """
    descriptors = {key: X.load() if _should_load(metric, X) else X for key, (metric, X) in inputs.items()}
    builders = {
        key: builder
        for key, X in descriptors.items()
        if (builder := _TableBuilder.from_metric(inputs[key][0], X)) is not None
    }
    tiles = [(builder, *tile) for builder in builders.values() for tile in builder.iter_tiles(threads)]
    tiles.sort(key=lambda tile: (-tile[0].X.width, tile[1] == tile[2]))  # Slowest first, to balance the load.
    tasks = [builder.build_task(rows, columns) for builder, rows, columns in tiles]
    outputs = workspace.map(_compute_tile, tasks, "Comparing pairs", threads)
    for output, (builder, rows, columns) in zip(outputs, tiles, strict=True):
        builder.set_tile(rows, columns, *output)
    return descriptors | {key: builder.attach_table() for key, builder in builders.items()}


class _TableBuilder:
    """The comparison of ``X[row_indices]`` with ``X[column_indices]``, filled tile by tile."""

    def __init__(
        self, X: Descriptors, comparison: PairwiseFunction, row_indices: Rows, column_indices: Rows
    ) -> None:
        self.X, self.comparison = X, comparison
        self.row_indices, self.column_indices = row_indices, column_indices
        sample = X[:1].values
        entry = comparison(sample, sample)
        self.entries = np.empty((len(row_indices), len(column_indices), *entry.shape[2:]), entry.dtype)
        self.squared_norms = np.zeros(len(X), np.float32)

    @classmethod
    def from_metric(cls, metric: Metric, X: Descriptors) -> _TableBuilder | None:
        if metric.comparison is None or len(X) > MAX_TABLE_ROWS:
            return None
        row_indices = column_indices = np.arange(len(X))
        # With two cameras, an unsupervised metric compares cross-camera pairs only.
        if not metric.supervised and X.cameras is not None and len(camera_names := np.unique(X.cameras)) == 2:
            row_indices, column_indices = (np.flatnonzero(X.cameras == name) for name in camera_names)
        builder = cls(X, metric.comparison, row_indices, column_indices)
        return builder if builder.entries.nbytes <= MAX_TABLE_BYTES else None

    def iter_tiles(self, use_single_tile: bool) -> Iterator[tuple[slice, slice]]:
        # For a small Gram matrix, reading the rows once per tile would cost more than the products.
        is_small = len(self.X) * self.X.width <= MAX_UNTILED_VALUES
        use_single_tile = use_single_tile or (is_small and self.comparison is compute_inner_products)
        max_tile_rows = (
            len(self.X) if use_single_tile else min(MAX_TILE_ROWS, MAX_TILE_VALUES // self.X.width)
        )
        for rows in split_evenly(len(self.row_indices), max_tile_rows):
            for columns in split_evenly(len(self.column_indices), max_tile_rows):
                if self.row_indices is not self.column_indices or rows.start <= columns.start:
                    yield rows, columns

    def build_task(
        self, rows: slice, columns: slice
    ) -> tuple[PairwiseFunction, Descriptors, Descriptors | None]:
        is_diagonal = self.row_indices is self.column_indices and rows == columns
        column_descriptors = None if is_diagonal else self.X[self.column_indices[columns]]
        return self.comparison, self.X[self.row_indices[rows]], column_descriptors

    def set_tile(self, rows: slice, columns: slice, entries: np.ndarray, *norms: np.ndarray) -> None:
        self.entries[rows, columns] = entries
        if self.row_indices is self.column_indices and rows != columns:
            self.entries[columns, rows] = reverse_pairs(entries)
        self.squared_norms[self.row_indices[rows]], self.squared_norms[self.column_indices[columns]] = norms

    def attach_table(self) -> Descriptors:
        return self.X.with_table(
            self.comparison, self.entries, self.squared_norms, (self.row_indices, self.column_indices)
        )


def _should_load(metric: Metric, X: Descriptors) -> bool:
    max_width = len(X) if metric.comparison else MAX_TILE_VALUES // len(X)
    return len(X) <= MAX_TABLE_ROWS and X.width <= max_width


def _compute_tile(
    comparison: PairwiseFunction, row_descriptors: Descriptors, column_descriptors: Descriptors | None
) -> tuple[np.ndarray, ...]:
    # Load the values into a copy, so that the task list does not keep them in memory.
    row_descriptors = row_descriptors[:]
    column_descriptors = row_descriptors if column_descriptors is None else column_descriptors[:]
    return (
        comparison(row_descriptors.values, column_descriptors.values),
        row_descriptors.squared_norms,
        column_descriptors.squared_norms,
    )
