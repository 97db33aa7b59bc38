"""Validation of output paths, before any work starts."""

import os
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from reidfuse.data import Dataset, Record, expand_user_path, read_dataset, read_images
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.runtime.io import PathLike


def check_output_path(path: PathLike, *inputs: object, is_directory: bool = False) -> None:
    """Raise `InputError` if `path` is not writable, or is equal to or inside one of `inputs`."""
    resolved_path = _resolve_path(path)
    input_paths = [input_path for input_path in inputs if isinstance(input_path, str | os.PathLike)]
    for input_path in input_paths:
        if resolved_path.is_relative_to(_resolve_path(input_path)):
            raise _create_overwrite_error(path, input_path)
    check_inputs_preserved([path], input_paths)  # A file system may ignore case.
    if resolved_path.exists() and resolved_path.is_dir() != is_directory:
        actual_kind, expected_kind = ("file", "directory") if is_directory else ("directory", "file")
        raise InputError(f"{path} is a {actual_kind}. Expected the path of an output {expected_kind}.")
    if (
        resolved_path.exists()
        and not is_directory
        and not (resolved_path.is_file() and os.access(resolved_path, os.W_OK))
    ):
        raise InputError(f"{path} is write-protected or is not a regular file. Choose another path.")
    directory = next(
        parent for parent in (resolved_path, *resolved_path.parents)[not is_directory :] if parent.exists()
    )
    if not directory.is_dir() or not os.access(directory, os.W_OK):
        raise InputError(f"Cannot write {path}: {directory} is not a writable directory.")


def check_inputs_preserved(outputs: Iterable[PathLike], *inputs: Iterable[PathLike | None]) -> None:
    """Raise `InputError` if one of `outputs` is the same file as a path in `inputs`, also through a link.

    `inputs` are iterated only if an output exists, so a generator may be slow.
    """
    output_by_id = {file_id: path for path in outputs if (file_id := _get_file_id(path))}
    for paths in inputs if output_by_id else ():
        for path in paths:
            if path is not None and (file_id := _get_file_id(path)) in output_by_id:
                raise _create_overwrite_error(output_by_id[file_id], path)


def find_outputs(directory: PathLike, patterns: Iterable[str]) -> list[Path]:
    """Return the existing files in the output `directory` that match one of the glob `patterns`."""
    return [path for pattern in patterns for path in expand_user_path(directory).glob(pattern)]


def iter_data_files(*sources: PathLike | Dataset, layout: str | None = None) -> Iterator[PathLike]:
    """Yield each source and the files that it lists, including unreadable ones, which a run may skip."""
    for source in sources:
        if isinstance(source, Dataset):
            yield from (record.path for record in source.records)
            continue
        yield source
        if not expand_user_path(source).is_fifo():  # A pipe can be read only once.
            yield from dict.fromkeys(record.path for record in _list_records(source, layout))


def _list_records(source: PathLike, layout: str | None) -> list[Record]:
    """Return the records of `source`, or none if it is invalid. The command reports that error later."""
    for candidate_layout in dict.fromkeys([layout, None]):
        with suppress(InputError, OSError):
            return read_images([source], layout=candidate_layout, skip_unreadable=True, check=False).records
    with suppress(InputError, OSError):
        return read_dataset(source, layout=layout, skip_unreadable=True, check=False).records
    return []


def _get_file_id(path: PathLike) -> Hashable:
    """Return a key that is equal for all names of one file, or None if it does not exist."""
    try:
        stat_result = expand_user_path(path).stat()
    except OSError, ValueError:
        return None
    # Network drives report the inode number 0.
    return (stat_result.st_dev, stat_result.st_ino) if stat_result.st_ino else _resolve_path(path)


def _create_overwrite_error(path: PathLike, input_path: PathLike) -> InputError:
    return InputError(f"Writing {path} would change the input {input_path}. Choose another path.")


def _resolve_path(path: PathLike) -> Path:
    return Path(os.path.realpath(expand_user_path(path)))  # Path.resolve raises on a symlink loop.
