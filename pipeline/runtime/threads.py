"""Limits on the thread pools of native libraries."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import cv2
from threadpoolctl import LibController, get_cached_controller

_lock = threading.Lock()
_active_blocks: set[object] = set()
_restore_callbacks: dict[str, Callable[[], object]] = {}


@contextmanager
def limit_threads() -> Iterator[None]:
    """Limit BLAS, OpenMP, OpenCV and torch to one thread each. Blocks may be nested or concurrent.

    A process-wide limit is restored when the last block in any thread ends, and a thread-local limit when
    its own block ends.
    """
    import scipy.linalg  # noqa: F401  (It bundles a second BLAS, which threadpoolctl finds only once loaded.)

    with ExitStack() as stack:
        with _lock_limits():
            _active_blocks.add(stack)
            stack.callback(_release_block, stack)
            pools = {"cv2": (cv2.getNumThreads(), cv2.setNumThreads)}
            if hasattr(torch := sys.modules.get("torch"), "set_num_threads"):
                pools["torch"] = torch.get_num_threads(), torch.set_num_threads  # type: ignore[union-attr]
            for library in get_cached_controller().lib_controllers:  # It rescans after an import.
                if _is_thread_local(library):
                    stack.callback(library.set_num_threads, library.num_threads)
                    library.set_num_threads(1)
                else:
                    pools[library.filepath] = library.num_threads, library.set_num_threads
            for name, (thread_count, set_thread_count) in pools.items():
                _restore_callbacks.setdefault(name, partial(set_thread_count, thread_count))
                set_thread_count(1)
        yield


def _release_block(block: object) -> None:
    with _lock_limits():
        _active_blocks.remove(block)
        while _restore_callbacks and not _active_blocks:
            _restore_callbacks.popitem()[1]()


@contextmanager
def _lock_limits() -> Iterator[None]:
    with _lock:
        yield
        # threadpoolctl lets only one thread set OpenBLAS's limit, until that thread exits a `limit` block.
        with get_cached_controller().select(user_api=[]).limit():
            pass


def _is_thread_local(library: LibController) -> bool:
    layer = getattr(library, "threading_layer", None)
    return library.internal_api in ("openmp", "mkl") or layer == "openmp"
