"""Loading, validating and overriding presets."""

import os
import tomllib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from reidfuse.data import expand_user_path, read_text
from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.presets.networks import add_network, resolve_network_paths
from reidfuse.pipeline.presets.schema import Feature, Group, Preset
from reidfuse.pipeline.registry import resolve_name
from reidfuse.pipeline.runtime.io import PathLike

BUILT_IN_DIRECTORY = Path(__file__).parent


def list_preset_names() -> list[str]:
    """Return the names of the built-in presets."""
    return sorted(path.stem for path in BUILT_IN_DIRECTORY.glob("*.toml"))


def load_preset(
    preset: PathLike | Preset = "classic",
    *,
    features: str | Sequence[str] | None = None,
    learner: str | None = None,
    normalizer: str | None = None,
    weighting: str | None = None,
    network: PathLike | None = None,
    network_input: str | None = None,
) -> Preset:
    """Read a built-in preset or a TOML file, and apply the given overrides.

    Parameters
    ----------
    preset : str, path or Preset, default="classic"
    features : list of str, or comma-separated str, optional
        Replace the groups with one for each name, with default parameters.
    learner : str, optional
        The learner of every group outside the prior, with default parameters. With `features` it defaults
        to "xqda".
    normalizer, weighting : str, optional
    network : path, optional
        An ONNX or OpenVINO IR file, to add as the feature and the group "network".
    network_input : {"imagenet", "rgb255", "bgr255"}, optional
        The input convention of `network`, which requires it.
    """
    if not isinstance(preset, str | os.PathLike | Preset):
        raise InputError(f"`preset` must be a name, a path or a Preset, got {preset!r}.")
    base_preset = preset if isinstance(preset, Preset) else _read_preset(_find_preset_file(preset), ())
    table = base_preset.model_dump()
    if features is not None:
        table |= {"features": {}, "groups": [{"feature": name} for name in parse_feature_names(features)]}
    if network is not None or network_input is not None:
        add_network(table, network, network_input)
    if learner is not None:
        override = {"learner": resolve_name("learner", learner), "learner_parameters": {}}
        table["groups"] = [
            group if group.get("prior_weight") else group | override for group in table["groups"]
        ]
    for kind, name in ("normalizer", normalizer), ("weighting", weighting):
        if name is not None:
            table[kind] = resolve_name(kind, name)
    if table != base_preset.model_dump():
        table |= {"name": f"{base_preset.name}, changed" if features is None else "custom", "description": ""}
    return validate_preset(table, "The preset")


def iter_preset_files(*presets: PathLike | Preset) -> Iterator[PathLike]:
    """Yield the files that `presets` read: their own, those that they extend, descriptors and weights."""
    for preset in presets:
        if not isinstance(preset, Preset):
            path = _find_preset_file(preset)
            preset = _read_preset(path, ())
            yield path
            if "extends" in (table := _read_table(path)):
                yield from iter_preset_files(_find_preset_file(str(table["extends"]), path))
        yield from (feature.file for feature in preset.features.values() if feature.file is not None)
        parameter_tables = [feature.parameters for feature in preset.features.values()]
        parameter_tables += [
            table for group in preset.groups for table in (group.parameters, group.learner_parameters)
        ]
        for value in (value for table in parameter_tables for value in table.values()):
            if isinstance(value, str | os.PathLike):  # It may name a network, or a checkpoint directory.
                yield value
                yield from (Path(value, name) for name in ("config.json", "model.safetensors"))


def parse_feature_names(features: str | Sequence[str]) -> list[str]:
    """Return the registered names in a list or a comma-separated string, each once."""
    names = features.split(",") if isinstance(features, str) else features
    names = [name for name in names if name.strip()] or [""]
    return list(dict.fromkeys(resolve_name("feature", name) for name in names))


def validate_preset(table: object, source: object) -> Preset:
    """Return the preset that a table describes, or raise an `InputError` with the invalid key."""
    try:
        return Preset.model_validate(table)
    except ValidationError as error:
        first_error = next(
            (detail for detail in error.errors() if detail["type"] == "extra_forbidden"), error.errors()[0]
        )
        error_location = " ".join(str(key + 1 if isinstance(key, int) else key) for key in first_error["loc"])
        message = first_error["msg"].removeprefix("Value error, ").rstrip(".")
        if first_error["type"] == "extra_forbidden":
            model_class = {"groups": Group, "features": Feature}.get(str(first_error["loc"][0]), Preset)
            valid_keys = ["extends"] * (model_class is Preset) + list(model_class.model_fields)  # type: ignore[attr-defined]
            message = f"Unknown key. Choose from: {', '.join(valid_keys)}"
        raise InputError(f"{source}: {f'{error_location}: ' if error_location else ''}{message}.") from None


def _find_preset_file(preset: PathLike, referrer: Path | None = None) -> Path:
    if isinstance(preset, str) and preset.lower() in list_preset_names():
        return BUILT_IN_DIRECTORY / f"{preset.lower()}.toml"
    path = (referrer.parent if referrer else Path()) / expand_user_path(preset)
    if not path.is_file():
        raise InputError(
            f"{f'{referrer}: extends: ' if referrer else ''}Unknown preset {str(preset)!r}. "
            f"Choose from: {', '.join(list_preset_names())}, or pass a TOML file."
        )
    return path


def _read_table(path: Path) -> dict[str, Any]:
    # Built-in presets are UTF-8, so they avoid the slow import in `read_text`.
    text = path.read_text(encoding="utf-8") if path.parent == BUILT_IN_DIRECTORY else read_text(path)
    try:
        return {"name": path.stem} | tomllib.loads("\n".join(text.splitlines()))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None


def _read_preset(path: Path, ancestors: tuple[Path, ...]) -> Preset:
    if path.resolve() in ancestors:
        raise InputError(f"{path} extends itself. Remove or change its `extends`.")
    table = _read_table(path)
    inherited_groups: list[Group] = []
    if "extends" in table:
        base_preset = _read_preset(
            _find_preset_file(str(table.pop("extends")), path), (*ancestors, path.resolve())
        )
        if isinstance(table.setdefault("features", {}), dict):
            table["features"] = base_preset.features | table["features"]
        if table.get("groups", []) == []:
            table["groups"] = base_preset.groups
        else:
            inherited_groups = base_preset.groups
        table = dict(base_preset) | table
    preset = validate_preset(table, path)
    preset.groups[:0] = inherited_groups  # After validation, so that errors use the file's group indices.
    _resolve_features(preset, path)
    resolve_network_paths(preset, path.parent)
    return preset


def _resolve_features(preset: Preset, path: Path) -> None:
    """Make each feature's `file` absolute, validate its name, and match group features case-insensitively."""
    for name, feature in preset.features.items():
        if feature.file is not None:
            feature.file = str((path.parent / expand_user_path(feature.file)).absolute())
        try:
            preset.resolve_feature(name)
        except InputError as error:
            raise InputError(f"{path}: features {name}: {error}") from None
    feature_keys = {name.strip().lower(): name for name in preset.features}
    for group in preset.groups:
        feature_names = [
            name if name in preset.features else feature_keys.get(name.strip().lower(), name)
            for name in group.feature_names
        ]
        group.feature = feature_names[0] if isinstance(group.feature, str) else feature_names
