"""Configure numba's cache of compiled kernels. Import this module before defining any kernel.

``njit(cache=True)`` raises on import without a cache directory, so a read-only install with no writable home
gets a temporary one. Cached reidfuse kernels are loaded without initializing numba's compiler.
"""

import atexit
import os
import shutil
import tempfile
import warnings
from typing import Any

import numba
from numba.core.caching import Cache, FunctionCache
from numba.core.runtime import rtsys


def _load_overload(cache: Any, signature: object, context: Any) -> Any:
    """`Cache.load_overload` without ``context.refresh()``, which imports all of numba's implementations.

    Machine code needs only the runtime, unless it hashes strings or is parallel, which no reidfuse kernel
    does. After a cache miss the compiler refreshes the context. Other packages' functions are not affected.
    """
    if not str(cache._py_func.__module__).startswith("reidfuse."):
        return Cache.load_overload(cache, signature, context)
    rtsys.initialize(context)
    with cache._guard_against_spurious_io_errors():
        return cache._load_overload(signature, context)


FunctionCache.load_overload = _load_overload

try:
    numba.njit(cache=True)(lambda: None)
except RuntimeError:
    # Worker processes inherit the environment variable.
    numba.config.CACHE_DIR = os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp(prefix="reidfuse-")
    atexit.register(shutil.rmtree, numba.config.CACHE_DIR, ignore_errors=True)
    warnings.warn(
        "Compiled code cannot be cached. Set NUMBA_CACHE_DIR to a writable directory.", stacklevel=1
    )
