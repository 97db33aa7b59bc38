"""A notice that explains the compilation delay of the first run after an install."""

import sys
from functools import cache

from numba.core import event


class _CompileListener(event.Listener):
    is_printed = False

    def on_start(self, _: object) -> None:
        if not self.is_printed:
            self.is_printed = True
            print("Compiling for this machine with numba. Later runs start faster.", file=sys.stderr)

    def on_end(self, _: object) -> None:
        pass


@cache
def install_compile_notice() -> None:
    """Print a notice the first time that numba compiles a function that is not in its cache."""
    event.register("numba:compile", _CompileListener())
