"""The command line."""

import atexit
import functools
import gc
import io
import os
import re
import sys
from collections.abc import Sequence
from copy import copy
from typing import Any

import typer

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.files import DISK_FULL_ERRNOS
from reidfuse.pipeline.cli import (
    cache,
    compare,
    evaluate,
    extract,
    fit,
    fuse,
    gallery,
    link,
    listing,
    query,
    reproduce,
)
from reidfuse.pipeline.cli.deferred_imports import UNUSED_MODULES, defer_modules
from reidfuse.pipeline.runtime.temporary import exit_on_termination

INPUT_ERROR_STATUS = 2

app = typer.Typer(
    help="Person re-identification from little data, on a CPU. Start with `reidfuse demo`.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("demo")(evaluate.run_demo)
app.command()(link.link)
app.command()(evaluate.evaluate)
app.command()(compare.compare)
app.command()(extract.extract)
app.command()(fit.fit)
app.command()(query.query)
app.add_typer(gallery.app, name="gallery")
app.command()(fuse.fuse)
app.command()(reproduce.reproduce)
app.command("list")(listing.list_names)
app.command("cache")(cache.manage_cache)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. Invalid input prints one message and exits with status 2; a bug prints a traceback."""
    if arguments is None:
        _configure_process()
    try:
        with exit_on_termination():
            _build_group(*(sys.argv[1:] if arguments is None else arguments)[:1])(arguments, "reidfuse")
    except (InputError, OSError, MemoryError) as error:
        from reidfuse.pipeline.cli.terminal import escape_control_characters

        message = str(error)
        if isinstance(error, MemoryError):
            message = "Out of memory. Reduce `jobs`, or use `preset='fast'` or fewer images."
        elif isinstance(error, OSError) and error.errno in DISK_FULL_ERRNOS:  # Raised by a library.
            target = error.filename or "standard output, numba's cache (NUMBA_CACHE_DIR) or a file in TMPDIR"
            message = f"Cannot write {target} ({error.strerror}). Free some space on that disk."
        elif isinstance(error, OSError) and error.filename is not None:
            message = f"{error.filename}: {error.strerror}. Check the path."
        message = replace_parameter_names(message, sys.argv[1:] if arguments is None else arguments)
        print(f"error: {escape_control_characters(message)}", file=sys.stderr)
        sys.exit(INPUT_ERROR_STATUS)


def replace_parameter_names(message: str, arguments: Sequence[str]) -> str:
    """Replace each parameter in backticks with its option, if the command in `arguments` has one.

    Examples
    --------
    >>> replace_parameter_names("`n_folds`, `preset='fast'`, `cache=False`, `rerank=True`, `X`", ["evaluate"])
    '--folds, --preset fast, --no-cache, --rerank, `X`'
    """
    command: Any = _build_group(*arguments[:1])
    for argument in arguments:
        command = getattr(command, "commands", {}).get(argument, command)
    options = {option for parameter in command.params for option in parameter.opts}

    def replace_match(match: re.Match[str]) -> str:
        name, value = match[1].removeprefix("n_").replace("_", "-"), match[2]
        option = f"--no-{name}" if value == "False" else f"--{name}"
        suffix = "" if value in (None, "True", "False") else " " + value.strip("'\"")
        return option + suffix if option in options else match[0]

    return re.sub(r"`(\w+)(?:=([^`]+))?`", replace_match, message)


@functools.cache
def _build_group(command_name: str = "") -> Any:
    """Return the root command. To start faster, it omits the other subcommands if `command_name` is one."""
    selected_app = copy(app)
    commands = [
        command
        for command in app.registered_commands
        if command_name == (command.name or command.callback.__name__)  # type: ignore[union-attr]
    ]
    if commands:
        selected_app.registered_commands, selected_app.registered_groups = commands, []
    return typer.main.get_group(selected_app)


def _skip_final_collection() -> None:
    if "triton" not in sys.modules:  # torch imports it, and it prints its uncollected objects as leaks.
        gc.freeze()


def _configure_process() -> None:
    # Imports allocate many objects and no cycles. Garbage collection, now and at exit, would delay a query.
    gc.set_threshold(500_000)
    atexit.register(_skip_final_collection)
    if sys.argv[1:2] in (["query"], ["gallery"]):
        # Each task uses one thread. Idle OpenBLAS threads would spin on the core that prefetches the files.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        defer_modules(UNUSED_MODULES)
        sys.setswitchinterval(0.0005)  # The prefetch thread needs the GIL after each of its many reads.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For names outside the terminal's encoding.
