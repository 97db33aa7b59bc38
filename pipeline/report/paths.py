"""Remove local directories from the text of a report, which is meant to be shared."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from reidfuse.data import expand_user_path
from reidfuse.pipeline.runtime.io import PathLike


def remove_parent_directories(texts: Iterable[str], input_paths: Iterable[PathLike | None]) -> list[str]:
    """Make each absolute path in `texts` relative to the deepest parent directory of any of `input_paths`."""
    paths = [expand_user_path(path).absolute() for path in input_paths if path is not None]
    paths += [Path(os.path.realpath(path)) for path in paths]
    parents = {parent for path in paths for parent in path.parents if parent.name}
    prefixes = {prefix for parent in parents for prefix in (f"{parent}{os.sep}", f"{parent.as_posix()}/")}
    alternatives = "|".join(map(re.escape, sorted(prefixes, key=len, reverse=True)))
    return [re.sub(rf"(?<![\w.])(?:{alternatives})", "", text) for text in texts]
