"""Lookup, hashing and loading of pretrained weights. Importing this module does not import torch."""

import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from reidfuse.data.utils.errors import InputError
from reidfuse.data.utils.validation import check_choice

CONFIG_FILE, WEIGHTS_FILE = CHECKPOINT_FILES = ("config.json", "model.safetensors")
WEIGHTS_VARIABLE = "REIDFUSE_WEIGHTS"
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def check_dependencies(extra: str, *packages: str) -> None:
    """Raise `InputError` with the command that installs `extra` if one of its `packages` is missing."""
    if missing_packages := [package for package in packages if find_spec(package) is None]:
        error_hint = f'Run pip install ".[{extra}]" in a clone of reidfuse.'
        raise InputError(f"This feature requires {' and '.join(missing_packages)}. {error_hint}")


def get_search_paths(weights_name: str) -> list[Path]:
    """Return the local paths to try for the weights `weights_name`: itself, then under $REIDFUSE_WEIGHTS."""
    return [
        Path(root_directory, weights_name).expanduser()
        for root_directory in ("", os.environ.get(WEIGHTS_VARIABLE, ""))
    ]


def resolve_checkpoint(model: str) -> Path:
    """Return the directory of `model`: a local path, a path under $REIDFUSE_WEIGHTS, or a hub snapshot."""
    for directory in get_search_paths(model):
        if directory.is_dir():
            if missing_files := _format_missing_files(directory):
                raise InputError(
                    f"{directory} does not contain {missing_files}. No other format is supported."
                )
            return directory.resolve()
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(model)):
        raise InputError(f"`model` must be a directory or a hub id (owner/name), got {model!r}.")
    return _download_checkpoint(model)


@cache
def hash_weights(directory: Path) -> str:
    """Return the SHA-256 of the weights, which does not depend on their location."""
    with (directory / WEIGHTS_FILE).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def read_config(architecture: str, directory: Path) -> Any:
    """Return the configuration of the image encoder in `directory`, which must match `architecture`."""
    import transformers

    config_class = getattr(transformers, architecture).config_class
    try:
        config = json.loads((directory / CONFIG_FILE).read_bytes())
        config = config.get("vision_config", config)
        model_type = config["model_type"]
    except (ValueError, KeyError, AttributeError) as error:
        raise InputError(f"{directory / CONFIG_FILE} is invalid. Download it again.") from error
    if model_type != config_class.model_type:
        raise InputError(f"`model` must be {config_class.model_type!r}, but {directory} is {model_type!r}.")
    return config_class.from_dict(config)


@lru_cache(maxsize=4)
def load_network(architecture: str, directory: Path, depth: int, device: Any, precision: str) -> Any:
    """Return the network with its first `depth` blocks, cached per process."""
    import torch
    import transformers
    from safetensors import SafetensorError

    config = copy(read_config(architecture, directory))
    config.num_hidden_layers = depth
    load_options = {"use_safetensors": True, "ignore_mismatched_sizes": True, "output_loading_info": True}
    model_class, dtype = getattr(transformers, architecture), getattr(torch, precision)
    try:
        with _suppress_logging():
            network, loading_info = model_class.from_pretrained(
                directory, config=config, dtype=dtype, **load_options
            )
    except SafetensorError as error:
        raise InputError(f"{directory / WEIGHTS_FILE} is corrupt ({error}). Download it again.") from error
    if (
        loading_info["missing_keys"] or loading_info["mismatched_keys"]
    ):  # transformers initializes those randomly.
        raise InputError(f"{directory / WEIGHTS_FILE} does not match its {CONFIG_FILE}. Download both again.")
    return network.to(device)


def resolve_device(device_name: str) -> Any:
    """Return the torch device for the `device` parameter `device_name`."""
    import torch

    # device_count also counts GPUs that this build of torch cannot use, such as those with an older driver.
    gpu_names = [
        f"cuda:{index}" for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
    ]
    available_devices = (
        ["cuda"] * bool(gpu_names) + gpu_names + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    )
    check_choice(["auto", *available_devices], device=device_name)
    return torch.device(available_devices[0] if device_name == "auto" else device_name)


def resolve_precision(precision: str, device: Any) -> str:
    """Return "float32" or "bfloat16". "auto" selects bfloat16 only if it is not emulated."""
    import torch
    from llvmlite.binding import get_host_cpu_features

    if precision != "auto":
        return precision
    if device.type == "cuda":
        is_native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        is_native = device.type == "cpu" and get_host_cpu_features().get("avx512bf16", False)
    return "bfloat16" if is_native else "float32"


@cache
def _download_checkpoint(model: str) -> Path:
    from huggingface_hub import snapshot_download

    # Prefer the cached snapshot, so that a run needs no connection and the weights are stable.
    with suppress(OSError):
        directory = Path(
            snapshot_download(model, allow_patterns=list(CHECKPOINT_FILES), local_files_only=True)
        )
        if not _format_missing_files(directory):
            return directory
    download_description = f"{CONFIG_FILE} and {WEIGHTS_FILE} from https://huggingface.co/{model}"
    error_hint = (
        f"Put {download_description} into DIR/{model}, "
        f"and set the environment variable {WEIGHTS_VARIABLE} to DIR."
    )
    try:
        directory = Path(snapshot_download(model, allow_patterns=list(CHECKPOINT_FILES)))
    except Exception as error:  # The hub's HTTP client raises exception types that vary by version.
        raise InputError(f"Cannot download {model} ({type(error).__name__}). {error_hint}") from error
    if missing_files := _format_missing_files(directory):
        raise InputError(f"Cannot download {missing_files} of {model}. {error_hint}")
    return directory


def _format_missing_files(directory: Path) -> str:
    return " and ".join(file_name for file_name in CHECKPOINT_FILES if not (directory / file_name).is_file())


@contextmanager
def _suppress_logging() -> Iterator[None]:
    """Suppress the progress bar, and the warning about the weights of the omitted blocks."""
    from transformers.utils import logging

    verbosity, progress_bar_enabled = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if progress_bar_enabled:
            logging.enable_progress_bar()
