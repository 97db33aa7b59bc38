"""A joblib backend that runs tasks on a dask cluster."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from joblib.parallel import ParallelBackendBase

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.runtime.versions import get_versions

CONNECT_TIMEOUT_SECONDS = 10
WORKER_TIMEOUT_SECONDS = 60


class DaskBackend(ParallelBackendBase):
    """A joblib backend that reschedules the tasks of a failed dask worker.

    joblib's dask backend scatters a large argument to one worker, and blocks indefinitely if that worker
    dies. Here the scheduler stores each task with its arguments, so it can resubmit the task.
    """

    supports_retrieve_callback = True

    def __init__(self, client: Any) -> None:
        super().__init__(nesting_level=0)
        self.client = client

    def effective_n_jobs(self, n_jobs: int) -> int:
        return max(2, sum(self.client.nthreads().values()))  # With n_jobs=1, joblib runs tasks locally.

    def submit(self, func: Callable[[], Any], callback: Callable[[Any], None]) -> Any:
        future = self.client.submit(_run_task, func, Path.cwd(), pure=False)
        future.add_done_callback(callback)
        return future

    def retrieve_result_callback(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker as error:
            raise InputError(
                "One task killed every dask worker that ran it. See the workers' logs: they may need a "
                "higher memory limit."
            ) from error
        except CancelledError as error:
            raise InputError(
                "The dask scheduler disconnected or canceled the job. Rerun it to resume from the cache."
            ) from error

    def check_package_versions(self) -> None:
        """Raise `InputError` if a node cannot import reidfuse, or a worker has other package versions."""
        hint = "Install the same reidfuse, with the same dependencies, for the scheduler and every worker."
        try:
            self.client.run_on_scheduler(get_versions)
            worker_versions = self.client.run(get_versions)
        except ImportError as error:
            raise InputError(f"The dask cluster cannot load reidfuse ({error}). {hint}") from error
        for worker, versions in worker_versions.items():
            for name, local_version in get_versions().items():
                if name != "python" and versions.get(name) != local_version:
                    raise InputError(
                        f"The dask worker {worker} has {name} {versions.get(name)}, not {local_version}. "
                        f"{hint}"
                    )

    def check_shared_directory(self, directory: Path) -> None:
        """Raise `InputError` if a worker cannot access the cache `directory`, which holds its results."""
        with NamedTemporaryFile(dir=directory, prefix=".marker-") as marker:
            exists_by_worker = self.client.run(os.path.exists, marker.name, on_error="ignore")
        if workers := [worker for worker, exists in exists_by_worker.items() if not exists]:
            raise InputError(
                f"The dask worker {workers[0]} does not share the cache in {directory}. Set `cache` to "
                "a directory that has the same path on every machine."
            )


@contextmanager
def connect_scheduler(scheduler: str) -> Iterator[DaskBackend]:
    """Yield a backend that sends tasks to the address `scheduler`."""
    try:
        import dask
        from distributed import Client
    except ImportError as error:
        raise InputError('`scheduler` needs dask. In a clone, run: pip install ".[dask]"') from error
    try:
        client = Client(scheduler, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No dask scheduler responds at {scheduler}. Start one with `dask scheduler`, and use the "
            "address that it prints."
        ) from error
    # Tasks include their arguments by design, so suppress dask's warning to scatter them.
    with client, dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        try:
            client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            raise InputError(
                f"The dask scheduler has no workers. Start some with `dask worker {scheduler} --nthreads 1`."
            ) from error
        backend = DaskBackend(client)
        backend.check_package_versions()
        yield backend


def _run_task(task: Callable[[], Any], working_directory: Path) -> Any:
    with suppress(OSError):  # Only relative paths need it, and they raise their own errors.
        os.chdir(working_directory)
    return task()
