"""Reading the files of ``reidfuse query`` on a second core, while the first imports the libraries."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.gallery.entry_table import prefetch_table
from reidfuse.pipeline.runtime.io import read_arrays


class Prefetcher:
    """Reads the arrays of the file `model` and the table of the file `gallery`, unless `jobs` is 1."""

    def __init__(self, model: Path, gallery: Path | None, jobs: int | None) -> None:
        self._futures: dict[str, Future] = {}
        if jobs != 1:
            executor = ThreadPoolExecutor(1)
            if model.is_file():  # A pipe can be read only once.
                self._futures["model"] = executor.submit(read_arrays, model, "")
            if gallery is not None:
                self._futures["gallery"] = executor.submit(prefetch_table, gallery)
            executor.shutdown(wait=False)

    def pop_result(self, name: str) -> Any:
        """Wait for "model" or "gallery". After an error return None: the regular read then reports it."""
        with suppress(InputError, OSError):
            return self._futures.pop(name).result() if name in self._futures else None
        return None
