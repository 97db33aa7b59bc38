"""``reidfuse list``: the names of the registered methods and presets."""

import re
from inspect import getdoc

from reidfuse.data.utils.errors import InputError
from reidfuse.pipeline.cli import options


def list_names(json: options.Json = False) -> None:
    """List the available methods and presets."""
    from reidfuse.pipeline.presets.loader import list_preset_names
    from reidfuse.pipeline.registry import REGISTRIES, list_method_names
    from reidfuse.pipeline.runtime.io import format_json

    names_by_kind = {kind: list_method_names(kind) for kind in REGISTRIES} | {"preset": list_preset_names()}
    if json:
        print(format_json({f"{kind}s": names for kind, names in names_by_kind.items()}))
        return
    for kind, names in names_by_kind.items():
        lines = [f"  {name:<18}{_get_summary(kind, name)}" for name in names]
        print(f"{kind.capitalize()}s", *lines, "", sep="\n")


def _get_summary(kind: str, name: str) -> str:
    from reidfuse.pipeline.presets.loader import load_preset
    from reidfuse.pipeline.registry import NO_LEARNER, get_class

    if kind == "preset":
        return load_preset(name).description.rstrip(".") + "."
    if name == NO_LEARNER:
        return "The feature's native distance."
    try:
        summary = (getdoc(get_class(kind, name)) or "").partition("\n")[0]
    except InputError as error:  # List the other names even if one plugin cannot be imported.
        return str(error)
    return re.sub(r"(, after|, with the settings of| of)? \[\d\]_| `\w+` describes .*|`", "", summary)
