"""The execution context of a job: workers, cache, progress output and timing."""

import gc
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from joblib import Parallel, cpu_count, delayed, parallel_config

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_integer
from reidfuse.pipeline.runtime.cache import FeatureCache
from reidfuse.pipeline.runtime.io import PathLike
from reidfuse.pipeline.runtime.temporary import create_temporary_directory
from reidfuse.pipeline.runtime.threads import limit_threads

if TYPE_CHECKING:
    from reidfuse.pipeline.runtime.dask_backend import DaskBackend

_job_lock = threading.RLock()  # Not an attribute, so that a workspace can be pickled.


class Workspace:
    """Execution settings. None of them changes a result.

    Every task runs on one thread, so that its arithmetic does not depend on `jobs`.

    Parameters
    ----------
    jobs : int, optional
        Cores to use; all by default.
    cache : bool or path, default=True
        Store descriptors in the user's cache directory, in this directory, or (False) in a temporary one.
    device : str, default="auto"
        For pretrained backbones: "cpu", "cuda", "mps", or "auto" for a GPU if there is one.
    scheduler : str, optional
        The address of a dask scheduler, to run extraction and folds on its workers.
    verbose : bool, default=False
        Show notes and progress bars on standard error.

    Attributes
    ----------
    seconds : dict
        Wall time by stage, since the outermost ``with`` block began.
    """

    def __init__(
        self,
        *,
        jobs: int | None = None,
        cache: bool | PathLike = True,
        device: str = "auto",
        scheduler: str | None = None,
        verbose: bool = False,
    ) -> None:
        if jobs is not None:
            check_integer(1, jobs=jobs)
        self.jobs = min(jobs or cpu_count(), 4 * cpu_count())
        self.cache = cache
        self.device = device
        self.scheduler = scheduler
        self.verbose = verbose
        self.seconds: dict[str, float] = defaultdict(float)
        self._job_stack = ExitStack()
        self._stacks_by_thread: dict[int, list[ExitStack]] = {}
        self._block_count = 0
        self._feature_cache: FeatureCache | None = None
        self._dask_backend: DaskBackend | None = None

    def __enter__(self) -> Self:
        """Begin a job, or join the running one. Its descriptors can be read until the last block ends."""
        with ExitStack() as stack:
            stack.callback(self._leave_job)
            self._join_job()
            stack.enter_context(limit_threads())
            if self._dask_backend is None:  # joblib's configuration is thread-local.
                stack.enter_context(parallel_config("loky", n_jobs=self.jobs, inner_max_num_threads=1))
            else:
                stack.enter_context(parallel_config(self._dask_backend, n_jobs=-1))
            self._stacks_by_thread.setdefault(threading.get_ident(), []).append(stack.pop_all())
        return self

    def __exit__(self, *exc_info: object) -> None:
        stacks = self._stacks_by_thread[threading.get_ident()]
        with stacks.pop():
            if not stacks:
                del self._stacks_by_thread[threading.get_ident()]

    def _join_job(self) -> None:
        with _job_lock:
            self._block_count += 1
            if self._block_count == 1:
                self.seconds = defaultdict(float)
            if self.scheduler is not None and self._dask_backend is None:
                from reidfuse.pipeline.runtime.dask_backend import connect_scheduler

                self._dask_backend = self._job_stack.enter_context(connect_scheduler(self.scheduler))

    def _leave_job(self) -> None:
        with ExitStack() as stack, _job_lock:  # The lock is released before the callbacks run.
            self._block_count -= 1
            if not self._block_count:
                self._feature_cache = self._dask_backend = None
                stack.push(self._job_stack.pop_all())

    @property
    def feature_cache(self) -> FeatureCache:
        """The cache of the running job."""
        with _job_lock:
            if self._feature_cache is None:
                self._feature_cache = self._open_feature_cache()
                if self._dask_backend is not None:
                    self._dask_backend.check_shared_directory(self._feature_cache.directory)
            return self._feature_cache

    def _open_feature_cache(self) -> FeatureCache:
        if self.cache is not False:
            feature_cache = FeatureCache(None if self.cache is True else self.cache)
            try:
                feature_cache.create()
                return feature_cache
            except InputError:
                if self.cache is not True:
                    raise
                self.log_info(
                    f"Descriptors are not cached, because {feature_cache.directory} is not writable."
                )
        feature_cache = FeatureCache(
            self._job_stack.enter_context(create_temporary_directory()), is_temporary=True
        )
        feature_cache.create()
        return feature_cache

    def preload_module(self, module_name: str) -> None:
        """Start the local workers and import `module_name` in them, without blocking the caller."""
        if self.jobs > 1 and self.scheduler is None:
            tasks = (delayed(_import_in_worker)(module_name) for _ in range(self.jobs))
            pending_results = Parallel(return_as="generator", batch_size=1)(tasks)
            self.call_at_exit(lambda: list(pending_results))

    def warm_up_workers(self, function: Callable[..., object], *arguments: Any) -> None:
        """Call `function` on the local workers, so that their startup is timed as the stage "start"."""
        if self.jobs > 1 and self.scheduler is None:
            with self.time_stage("start"):
                list(self.map(function, [arguments] * self.jobs, "Starting workers"))

    def call_at_exit(self, callback: Callable[[], object]) -> None:
        """Call `callback` when the outermost ``with`` block ends."""
        self._job_stack.callback(callback)

    def map[Result](
        self, function: Callable[..., Result], tasks: Iterable[tuple], label: str, threads: bool = False
    ) -> Iterator[Result]:
        """Yield ``function(*task)`` for each task in order, from worker processes or `threads`."""
        tasks = list(tasks)
        results: Iterable[Result]
        if len(tasks) < 2 or (self.jobs == 1 and self.scheduler is None):
            results = (function(*task) for task in tasks)
        elif threads:
            parallel = Parallel(self.jobs, "threading", return_as="generator")
            results = parallel(delayed(function)(*task) for task in tasks)
        else:
            parallel = Parallel(return_as="generator", batch_size=1)
            results = parallel(delayed(_run_single_threaded)(function, *task) for task in tasks)
        if self.verbose and tasks and sys.stderr.isatty():
            from rich.console import Console
            from rich.progress import track

            results = track(results, label, len(tasks), console=Console(stderr=True), transient=True)
        try:
            yield from results
        except BrokenProcessPool as error:
            if error.__cause__ is not None:  # An exception in serialization, and not a killed worker.
                raise
            raise InputError(
                "A worker process was killed, probably by the out-of-memory killer. Reduce `jobs`."
            ) from error

    @contextmanager
    def time_stage(self, name: str) -> Iterator[None]:
        """Add the time of a block to `seconds`."""
        start_time = time.perf_counter()
        yield
        self.seconds[name] += time.perf_counter() - start_time

    def log_info(self, *messages: str) -> None:
        """Print `messages` to standard error if `verbose` is set."""
        if self.verbose:
            for message in messages:
                print(message, file=sys.stderr)


def _import_in_worker(module_name: str) -> None:
    # Disable garbage collection during the import, then freeze its objects so that collections skip them.
    gc.disable()
    import_module(module_name)
    gc.freeze()
    gc.enable()


def _run_single_threaded[Result](function: Callable[..., Result], *task: Any) -> Result:
    with limit_threads():
        return function(*task)
