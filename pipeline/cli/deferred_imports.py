"""Deferral of modules that dependencies import and a search does not use. Only the command line calls it."""

import sys
import threading
from collections.abc import Iterable
from importlib.util import find_spec, module_from_spec
from types import ModuleType

# SciPy, scikit-learn, joblib and numba import these. A package precedes its deferred submodules.
UNUSED_MODULES = (
    "asyncio",
    "narwhals",
    "narwhals.stable",
    "narwhals.stable.v2",
    "numpy.f2py",
    "numpy.testing",
    "psutil",
    "pydoc",
    "yaml",
)

_lock = threading.RLock()


def defer_modules(names: Iterable[str]) -> None:
    """Register modules that are executed when an attribute or submodule is first used, not when imported.

    A module that is already imported or not installed is skipped. `importlib.util.LazyLoader` is no
    substitute, because an ``import`` statement executes its module.
    """
    modules = []
    for name in names:
        parent_name, _, child_name = name.rpartition(".")
        if parent_name and parent_name not in sys.modules and not find_spec(parent_name):
            continue
        if name not in sys.modules and (spec := find_spec(name)):
            modules.append(sys.modules.setdefault(name, module_from_spec(spec)))
            if parent_name:
                setattr(sys.modules[parent_name], child_name, sys.modules[name])
    for module in modules:
        _install_trigger(module)


def _install_trigger(module: ModuleType) -> None:
    namespace, is_started = vars(module), False
    # Without `__path__`, importing a submodule executes the package first, as it normally does.
    package_attributes = {"__path__": namespace.pop("__path__")} if "__path__" in namespace else {}

    def get_missing_attribute(name: str) -> object:
        nonlocal is_started
        with _lock:
            if parent_name := module.__name__.rpartition(".")[0]:
                _ = sys.modules[parent_name].__path__  # It executes a deferred parent.
            if not is_started:
                is_started = True
                namespace.update(package_attributes)
                namespace["__loader__"].exec_module(module)
        if name in namespace or namespace["__getattr__"] is not get_missing_attribute:
            return getattr(module, name)
        raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")

    namespace["__getattr__"] = get_missing_attribute
