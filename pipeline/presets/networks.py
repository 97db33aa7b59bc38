"""The `network` features of a preset, and the lookup of their files."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path, PureWindowsPath
from typing import Any

from reidfuse.data import expand_user_path
from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import Network
from reidfuse.extractors.deep import WEIGHTS_VARIABLE, get_search_paths
from reidfuse.extractors.deep.network import INPUT_CONVENTIONS
from reidfuse.pipeline.presets.schema import PRIOR_LEARNER, Group, Preset
from reidfuse.pipeline.runtime.io import PathLike

NETWORK_NAME = "network"
NETWORK_GROUP = Group(
    name=NETWORK_NAME,
    feature=NETWORK_NAME,
    learner="camera-lda",
    learner_parameters={"ridge": 1.0, "max_outputs": 256},
)
NETWORK_PRIOR_GROUP = Group(
    name=f"{NETWORK_NAME} prior",
    feature=NETWORK_NAME,
    learner=PRIOR_LEARNER,
    learner_parameters={"ridge": 10.0},
    prior_weight=1.5,
)


def add_network(table: dict[str, Any], network: PathLike | None, network_input: str | None) -> None:
    """Set the feature "network" in the preset `table`, and add a group for it unless a group uses it."""
    if network is None:
        raise InputError("`network_input` describes a network. Set `network` too.")
    if network_input not in INPUT_CONVENTIONS:
        raise InputError(
            f"Set `network_input` to the network's input convention ({', '.join(INPUT_CONVENTIONS)}), "
            f"not {network_input!r}. It cannot be read from the file."
        )
    parameters = {"model": str(Network(network, network_input).resolve_path()), "input": network_input}
    table["features"][NETWORK_NAME] = {"parameters": parameters, "unit_length": True}
    network_groups = [group for group in table["groups"] if NETWORK_NAME in _get_feature_names(group)]
    for group in network_groups:
        group["parameters"] = {}  # They would override the feature's.
    if not network_groups:
        has_prior = any(group.get("prior_weight") for group in table["groups"])
        table["groups"] += [NETWORK_PRIOR_GROUP.model_dump()] * has_prior + [NETWORK_GROUP.model_dump()]
        if table["weighting"] == "equal":  # No fixed weight suits both a weak and a strong network.
            table["weighting"] = "listwise"


def resolve_network_paths(preset: Preset, directory: Path) -> None:
    """Make the path of each network absolute, if it exists relative to `directory` or $REIDFUSE_WEIGHTS."""
    for parameters in _iter_network_parameters(preset):
        paths = [directory / expand_user_path(parameters["model"]), *get_search_paths(parameters["model"])]
        parameters["model"] = next(
            (str(path.absolute()) for path in paths if path.is_file()), parameters["model"]
        )


def locate_networks(preset: Preset, model_path: PathLike, revisions: Collection[str]) -> None:
    """Update the network paths in the `preset` of the model file `model_path`, after the files were moved.

    The candidates are the stored path, and its file name in the model's directory and under
    $REIDFUSE_WEIGHTS. The first whose hash is in `revisions` is used. Without one, the first that exists is
    used, and fails the caller's revision check.
    """
    hashes = {revision.rpartition(" ")[2] for revision in revisions}
    for parameters in _iter_network_parameters(preset):
        file_name = PureWindowsPath(parameters["model"]).name  # It splits at both kinds of separator.
        adjacent_path = expand_user_path(model_path).with_name(file_name)
        candidates = [*get_search_paths(parameters["model"]), adjacent_path, *get_search_paths(file_name)[1:]]
        if not (paths := [path.absolute() for path in candidates if path.is_file()]):
            raise InputError(
                f"{model_path} requires the network {parameters['model']}, which is missing. "
                f"Put {file_name} in the model's directory, or under ${WEIGHTS_VARIABLE}."
            )
        parameters["model"] = str(next((path for path in paths if _has_hash(path, hashes)), paths[0]))


def _has_hash(path: Path, hashes: Collection[str]) -> bool:
    with suppress(InputError):
        return Network(path, "rgb255").get_environment()["revision"] in hashes
    return False


def _get_feature_names(group: dict[str, Any]) -> list[str]:
    return [group["feature"]] if isinstance(group["feature"], str) else group["feature"]


def _iter_network_parameters(preset: Preset) -> Iterator[dict[str, Any]]:
    """Yield each mutable table of parameters that contains the path of a network that a group uses."""
    for group in preset.groups:
        for name in group.feature_names:
            feature = preset.resolve_feature(name)
            parameters = group.parameters if "model" in group.parameters else feature.parameters
            if feature.extractor == NETWORK_NAME and isinstance(parameters.get("model"), str):
                yield parameters
