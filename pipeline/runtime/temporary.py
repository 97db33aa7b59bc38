"""Temporary directories that are also deleted when a signal terminates the process."""

import shutil
import signal
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def exit_on_termination() -> Iterator[None]:
    """Raise `SystemExit` on the first SIGTERM or SIGHUP, so that cleanup code runs and workers are stopped.

    A signal that the application handles or ignores, as under ``nohup``, keeps its handler.
    """
    is_exiting = False

    def handle_signal(signal_number: int, _: object) -> None:
        nonlocal is_exiting
        if not is_exiting:  # A second signal must not interrupt the cleanup.
            is_exiting = True
            raise SystemExit(128 + signal_number)

    signal_numbers = [
        signal_number
        for signal_number in TERMINATION_SIGNALS
        if signal.getsignal(signal_number) == signal.SIG_DFL
    ]
    try:
        with suppress(ValueError):  # Only the main thread can set a handler.
            for signal_number in signal_numbers:
                signal.signal(signal_number, handle_signal)
        yield
    finally:
        with suppress(ValueError):
            for signal_number in signal_numbers:
                if signal.getsignal(signal_number) is handle_signal:
                    signal.signal(signal_number, signal.SIG_DFL)


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Create a directory with mode 700, and delete it when the block ends or the process is terminated."""
    with exit_on_termination():
        parent = Path(tempfile.mkdtemp(prefix="reidfuse-"))
        directory = parent / "active"
        try:
            directory.mkdir()
            yield directory
        finally:
            try:
                with suppress(OSError):  # After the rename, a running worker cannot add files.
                    directory.rename(parent / "deleted")
                shutil.rmtree(parent, ignore_errors=True)
            finally:  # The signal may interrupt the first attempt.
                shutil.rmtree(parent, ignore_errors=True)
