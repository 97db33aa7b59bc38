"""Lookup and hashing of the files of an ONNX or OpenVINO IR network."""

import hashlib
import os
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors.deep._checkpoints import WEIGHTS_VARIABLE, check_dependencies, get_search_paths

type FileVersion = tuple[Path, int, int, int]


def resolve_network_path(model: str | os.PathLike[str]) -> Path:
    """Return the absolute path of `model`, which may be relative to $REIDFUSE_WEIGHTS."""
    path = next((path for path in get_search_paths(os.fspath(model)) if path.is_file()), None)
    if path is None:
        raise InputError(f"The network {model} is not a file, and is not under ${WEIGHTS_VARIABLE}.")
    if path.suffix.lower() not in (".onnx", ".xml"):
        raise InputError(f"{path} is not an .onnx or OpenVINO IR .xml file. Export the network to ONNX.")
    # Symbolic links stay unresolved: the weights files are relative to the link.
    return path.absolute()


def hash_network(path: Path) -> str:
    """Return the SHA-256 of the concatenation of a network file and its weights files."""
    check_dependencies("network", "openvino", "onnx")
    file_version = _get_file_version(path)
    weights_paths = _list_weights_files(file_version)
    if missing_paths := [weights_path for weights_path in weights_paths if not weights_path.is_file()]:
        raise InputError(f"{missing_paths[0]} is missing. It contains the weights of the network {path}.")
    return _hash_files(file_version, *map(_get_file_version, weights_paths))


def _get_file_version(path: Path) -> FileVersion:
    """Return a cache key that changes when the file is modified or replaced."""
    stat_result = path.stat()
    return path, stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


@lru_cache(maxsize=16)
def _hash_files(*file_versions: FileVersion) -> str:
    digest = hashlib.sha256()
    for path, *_ in file_versions:
        with path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


@lru_cache(maxsize=16)
def _list_weights_files(file_version: FileVersion) -> list[Path]:
    """Return the .bin file of an IR network, or the external data files of an ONNX network."""
    path = file_version[0]
    if path.suffix.lower() == ".xml":
        return [path.with_suffix(".bin")]
    import onnx
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise InputError(f"{path} is not an ONNX file, or is truncated. Download it again.") from error
    return [path.parent / location for location in sorted(set(_find_external_locations(model)))]


def _find_external_locations(message: Any) -> Iterator[str]:
    """Yield the external data location of each tensor in an ONNX message, including those in subgraphs."""
    if hasattr(message, "external_data"):
        yield from (entry.value for entry in message.external_data if entry.key == "location")
        return
    for field, field_value in message.ListFields():
        if field.message_type is not None:
            for child_message in [field_value] if hasattr(field_value, "ListFields") else field_value:
                yield from _find_external_locations(child_message)
