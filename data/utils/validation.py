"""Validate parameters, given as keyword arguments."""

from collections.abc import Collection
from numbers import Integral

from reidfuse.data.utils.errors import InputError


def check_minimum(minimum: float, **parameters: float) -> None:
    """Raise `InputError` if a parameter is below `minimum`."""
    for parameter_name, value in parameters.items():
        if not value >= minimum:
            raise InputError(f"Set `{parameter_name}` to {minimum} or more, not {value}.")


def check_positive(**parameters: float) -> None:
    """Raise `InputError` if a parameter is not positive."""
    for parameter_name, value in parameters.items():
        if not value > 0:
            raise InputError(f"Set `{parameter_name}` above 0, not {value}.")


def check_fraction(**parameters: float) -> None:
    """Raise `InputError` if a parameter is outside 0..1."""
    for parameter_name, value in parameters.items():
        if not 0 <= value <= 1:
            raise InputError(f"Set `{parameter_name}` between 0 and 1, not {value}.")


def check_choice(choices: Collection[str], **parameters: str) -> None:
    """Raise `InputError` if a parameter is not in `choices`."""
    for parameter_name, value in parameters.items():
        if value not in choices:
            raise InputError(f"Unknown `{parameter_name}` {value!r}. Choose from: {', '.join(choices)}.")


def check_integer(minimum: int, **parameters: object) -> None:
    """Raise `InputError` if a parameter is not an integer, or is below `minimum`."""
    for parameter_name, value in parameters.items():
        if not isinstance(value, Integral) or int(value) < minimum:
            raise InputError(f"Set `{parameter_name}` to an integer of {minimum} or more, not {value!r}.")


def check_boolean(**parameters: object) -> None:
    """Raise `InputError` if a parameter is neither True nor False."""
    for parameter_name, value in parameters.items():
        if value not in (True, False):
            raise InputError(f"Set `{parameter_name}` to True or False, not {value!r}.")
