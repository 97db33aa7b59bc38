"""The bundled tables, which `reidfuse.extractors.fit_tables` fits on Market-1501's training crops."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

TABLES_FILE = Path(__file__).with_name("tables.npz")

_table_accesses: ContextVar[list[str] | None] = ContextVar("table_accesses", default=None)


def cache_table_values[Result](function: Callable[[], Result]) -> Callable[[], Result]:
    """Cache a function of the tables, so that `record_table_accesses` also records the cache hits."""
    cached_function = cache(function)

    @wraps(function)
    def call_function() -> Result:
        if (accesses := _table_accesses.get()) is not None:
            accesses.append(function.__name__)
        return cached_function()

    return call_function


@contextmanager
def record_table_accesses() -> Iterator[list[str]]:
    """Yield a list to which every table access by this thread inside the block appends an entry."""
    accesses: list[str] = []
    with _table_accesses.set(accesses):
        yield accesses


def hash_tables() -> str:
    """Return a digest of the tables' values, which does not depend on how the file is compressed."""
    digest = hashlib.sha256()
    for table_name, table in sorted(_load_tables().items()):
        digest.update(f"{table_name} {table.shape}".encode() + table.astype("<f4").tobytes())
    return digest.hexdigest()[:32]


def get_average_mask() -> NDArray[np.float32]:
    """Return each pixel's mean foreground probability, of shape (128, 48). Do not mutate it."""
    return _load_tables()["average_mask"]


def get_bin_edges(feature: str) -> NDArray[np.float32]:
    """Return the inner edges, of shape (n_channels, n_bins - 1), for "lab", "mr8" or "elf".

    The edges are quantiles: on the training crops, all bins of a channel have the same frequency.
    """
    return _load_tables()[f"{feature}_edges"]


@cache_table_values
def _load_tables() -> dict[str, NDArray[np.float32]]:
    with np.load(TABLES_FILE) as archive:
        return {table_name: archive[table_name].astype(np.float32) for table_name in archive.files}
