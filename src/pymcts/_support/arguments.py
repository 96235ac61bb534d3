"""Checks for the numbers, flags and settings that users pass in."""

import inspect
import math
import numbers
import operator
import warnings
from typing import Any


def whole(name: str, value: Any, low: int = 0, high: int = 2**31 - 1) -> int:
    """`value` as an int from `low` to `high`. Refuses booleans and floats, which int() takes."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = operator.index(value)
    if not low <= number <= high:
        raise ValueError(f"{name} must be from {low} to {high:,}, not {number}")
    return number


def checked_seed(value: Any, name: str = "seed") -> int:
    return whole(name, value, 0, 2**64 - 1)


def real(
    name: str, value: Any, low: float = 0, high: float = 1e30, *, exclusive: bool = False
) -> float:
    """`value` as a finite float from `low` to `high`; `exclusive` rules out `low` itself."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    number: Any = value
    if not (low <= number <= high and math.isfinite(number)) or (exclusive and number == low):
        least = f"above {low:g}" if exclusive else f"at least {low:g}"
        raise ValueError(f"{name} must be {least} and at most {high:g}, not {value}")
    return float(value)


def check_subclass(settings: object) -> None:
    """Objects to the parts of a user's subclass of a settings class that would have no effect.

    The search reads only the fields. `__call__` and a new default outside a dataclass are refused,
    since they can only be meant to change the search. Any other method just gets a warning, since
    the user may call it themselves.
    """
    for kind in type(settings).__mro__:
        if kind.__module__.startswith("pymcts.") or kind in (object, bool, type(None)):
            return
        for name, member in vars(kind).items():
            label = f"{kind.__name__}.{name}"
            if inspect.isfunction(member) and (name == "__call__" or not name.startswith("__")):
                text = f"{label} is never called: the search runs in C++, and reads only the fields"
                if name == "__call__":
                    raise TypeError(f"{text}. Pass a function, or for a rule CustomRule(function)")
                warnings.warn(text, RuntimeWarning, stacklevel=4)
            elif name in vars(settings) and "__dataclass_fields__" not in vars(kind):
                raise TypeError(
                    f"{label} is ignored: only a dataclass can change the default of a field"
                )


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return value
