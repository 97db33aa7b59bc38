"""The names that presets, models and the command line may use."""

import json
from functools import cache
from importlib.metadata import entry_points
from inspect import formatannotation
from typing import Any, get_type_hints

from pydantic import PydanticUserError, TypeAdapter

from reidfuse.data.utils.errors import InputError
from reidfuse.extractors import EXTRACTORS
from reidfuse.fusion import NORMALIZERS, WEIGHTINGS
from reidfuse.metrics import LEARNERS

NO_LEARNER = "none"

REGISTRIES: dict[str, dict[str, Any]] = {
    "feature": EXTRACTORS,
    "learner": LEARNERS,
    "normalizer": NORMALIZERS,
    "weighting": WEIGHTINGS,
}


def register(kind: str, name: str, method: type) -> None:
    """Register a user-defined class under a name that presets can use.

    An installed package does the same with an entry point in the group ``reidfuse.<kind>s``.

    Parameters
    ----------
    kind : {"feature", "learner", "normalizer", "weighting"}
    name : str
    method : class
        For a feature, an `Extractor` or any scikit-learn transformer that takes a list of RGB arrays.
        For a learner, a `Metric` or any scikit-learn transformer, which is fitted on the person labels.
    """
    if kind not in REGISTRIES:
        raise InputError(f"Unknown kind {kind!r}. Choose from: {', '.join(REGISTRIES)}.")
    if not (isinstance(method, type) and hasattr(method, "get_params")):
        raise InputError(f"`method` must be a subclass of scikit-learn's BaseEstimator, got {method!r}.")
    REGISTRIES[kind][name] = method


def list_method_names(method_kind: str) -> list[str]:
    """Return the registered and entry-point names of `method_kind`."""
    return list(dict.fromkeys([*_list_registered_names(method_kind), *_find_entry_points(method_kind)]))


def resolve_name(method_kind: str, name: str) -> str:
    """Return the registered spelling of a name, or raise an error that lists the valid ones."""
    for spelling in name, name.strip().lower():
        if spelling in _list_registered_names(method_kind) or spelling in _find_entry_points(method_kind):
            return spelling
    raise InputError(
        f"Unknown {method_kind} {name!r}. Choose from: {', '.join(list_method_names(method_kind))}."
    )


def get_class(method_kind: str, name: str) -> Any:
    """Return the class that is registered as `name` under `method_kind`."""
    name = resolve_name(method_kind, name)
    try:
        return REGISTRIES[method_kind].get(name) or _find_entry_points(method_kind)[name].load()
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"The {method_kind} {name} cannot be imported ({error}). Fix its package."
        ) from error


def create_estimator(estimator_class: Any, parameters: dict[str, Any], name: str) -> Any:
    """Return an instance of a scikit-learn style class, or raise an error that lists its parameters."""
    estimator = estimator_class()
    defaults = estimator.get_params(deep=False)
    for key, value in parameters.items():
        if key not in defaults:
            hint = f"Choose from: {', '.join(defaults)}" if defaults else "It takes none"
            raise InputError(f"Unknown parameter {key!r} of {name}. {hint}.")
        if expected_type := _describe_type_mismatch(estimator_class, key, value):
            raise InputError(f"{key} of {name} must be {expected_type}, got {value!r}.")
    return estimator.set_params(**parameters)


def _describe_type_mismatch(estimator_class: Any, key: str, value: object) -> str | None:
    """Return a description of the annotated type of parameter `key`, or None if `value` has that type."""
    try:
        annotation = get_type_hints(estimator_class.__init__)[key]
        adapter = TypeAdapter(annotation)
    except KeyError, NameError, PydanticUserError:
        return None
    try:
        # In JSON mode, a list is valid as a tuple and 1 as a float.
        adapter.validate_json(json.dumps(value, default=str, allow_nan=False), strict=True)
    except ValueError:
        default = estimator_class().get_params()[key]
        type_name = formatannotation(annotation)
        return f"a value of type {type_name}" if default is None else f"a value like {default!r}"
    return None


def _list_registered_names(method_kind: str) -> list[str]:
    return [NO_LEARNER] * (method_kind == "learner") + list(REGISTRIES[method_kind])


@cache
def _find_entry_points(method_kind: str) -> dict[str, Any]:
    """Scan the installed packages. This is slow, so it runs only for a name that is not registered."""
    return {entry_point.name: entry_point for entry_point in entry_points(group=f"reidfuse.{method_kind}s")}
