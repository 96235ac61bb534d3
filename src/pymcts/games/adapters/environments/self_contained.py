"""Whether an environment that declares nothing is self-contained, and so can hold no secret.

Self-contained means that all its state comes from its own code and a few plain settings. Play
cannot show that: a secret that the constructor drew, or a series of prices that it was given, is
the same in every episode. So nothing that it refers to may draw random numbers or load data, and
each *table* (more numbers than a setting has) must be one that a new instance builds too.

Any doubt only asks the user for the declaration.
"""

import inspect
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from pymcts.games.adapters.environments.copies import Copy, contents_of
from pymcts.games.adapters.environments.layers import (
    LIBRARIES,
    how_to_declare,
    layers,
    library_of,
    users_attributes,
)
from pymcts.games.adapters.environments.references import (
    is_library,
    names_used,
    reachable,
    references,
    users_members,
)

_CONTAINERS = "builtins", "collections", "functools", "types"  # Their objects may hold the user's.
# The libraries that neither draw random numbers nor load data, except through _DICE_AND_FILES.
_PLAIN = {
    *(*_CONTAINERS, *LIBRARIES, "abc", "bisect", "chess", "contextlib", "copy", "dataclasses"),
    *("enum", "fractions", "heapq", "itertools", "logging", "math", "matplotlib", "numpy"),
    *("operator", "pygame", "re", "string", "thread", "threading", "typing", "warnings"),
}
_DICE_AND_FILES = {
    *("random", "np_random", "_np_random", "seeding", "sample"),
    *("fromfile", "genfromtxt", "loadtxt", "memmap"),
}
_OPEN_ENDED_BUILTINS = {"open", "input", "eval", "exec", "__import__"}
_NO_EFFECT_ON_PLAY = "close", "seed", "metadata", "spec", "_cached_spec", "_np_random"
_ROWS = list, tuple, set, frozenset, deque, bytes, bytearray
_NUMBERS_IN_A_SETTING = 4  # as in a place, a size or a colour


def why_not_self_contained(
    stack: list[Any], num_actions: int, logs: Collection[str] = ()
) -> str | None:
    """`stack` holds layers of a copy that has just been reset with the seed 0.

    `logs` names the attributes that play itself fills, as in `Class.attribute`. They are no data.
    """
    longest = max(num_actions, _NUMBERS_IN_A_SETTING)
    held: list[set[str]] = [set() for _ in stack]  # the names of each layer's tables
    for layer, tables in zip(stack, held, strict=True):
        skipped = [each for other in layers(stack[0]) for each in (other, type(other))]
        for name, value, is_held in _members(layer):
            label = f"{type(layer).__name__}.{name}"
            for each in () if label in logs else reachable(value, _parts, skipped):
                if source := _dice_or_data_in(each):
                    return f"{label} uses {source}, which may draw random numbers or load data"
                if not _is_table(each, longest):
                    continue
                if is_held:
                    tables.add(name)
                elif not _is_text(each):
                    return f"{label} reads a table from outside the object"
        if library := _unknown_library(type(layer).__module__):
            return f"pymcts does not know the environments of {library}"
    # No constructor opens a file, as the loop above has shown, so calling one again does no harm.
    for layer, tables in zip(stack, held, strict=True):
        if given := tables and tables - _built_again(layer, tables):
            return f"{type(layer).__name__}.{min(given)} holds a table that it was given"
    return None


def might_hide(doubt: str, layer_name: str) -> str:
    return (
        f"{doubt}, so a copy could reveal what {layer_name} keeps hidden from a player. "
        f"If its observations show all of its state, {how_to_declare('perfect_information')}"
    )


def _members(layer: Any) -> Iterator[tuple[str, Any, bool]]:
    """The user's code and data in a layer, and whether each is data that the object holds."""
    for name, value in _class_members(type(layer)):
        yield name, value, False
    for name, value in users_attributes(layer).items():
        if _affects_play(name):
            yield name, value, not callable(value)


def _class_members(kind: type) -> Iterator[tuple[str, Any]]:
    for name, member in users_members(kind):
        is_bookkeeping = name.startswith("_abc_") or name[0] == name[-1] == "_"
        if _affects_play(name) and (inspect.isfunction(member) or not is_bookkeeping):
            yield name, member


def _affects_play(name: str) -> bool:
    return name not in _NO_EFFECT_ON_PLAY and "render" not in name


def _parts(value: Any) -> list[Any]:
    """What `value` refers to, unless it is a library's object. Numbers and strings are left out."""
    if isinstance(value, type):
        parts: Iterable[Any] = [member for _, member in _class_members(value)]
    elif library_of(type(value)) in _CONTAINERS or not is_library(type(value).__module__):
        parts = references(value)
    else:
        return []
    return [each for each in parts if type(each) not in (int, float, str)]


def _dice_or_data_in(value: Any) -> str | None:
    """The name of a library or a function in `value` that may draw random numbers or load data."""
    if isinstance(value, FunctionType) and not is_library(value.__module__ or ""):
        return _dice_or_data_named_in(value.__code__)
    if value is np.load:
        return "numpy.load"
    if isinstance(value, ModuleType):
        return _unknown_library(value.__name__)
    owner = value if isinstance(value, type) or inspect.isroutine(value) else type(value)
    return _unknown_library(getattr(owner, "__module__", None) or "")


def _dice_or_data_named_in(code: CodeType) -> str | None:
    found = _DICE_AND_FILES.intersection(
        names_used(code, "LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
    )
    found |= _OPEN_ENDED_BUILTINS.intersection(names_used(code, "LOAD_GLOBAL"))
    found |= {module for module in names_used(code, "IMPORT_NAME") if not _is_plain(module)}
    return min(found, default=None)


def _unknown_library(module: str) -> str | None:
    return module if is_library(module) and not _is_plain(module) else None


def _is_plain(module: str) -> bool:
    library, *inner = module.lstrip("_").split(".")
    return library in _PLAIN and _DICE_AND_FILES.isdisjoint(inner)


def _is_table(value: Any, longest: int) -> bool:
    """Whether it has more than `longest` rows, or more numbers than a pair for each of those."""
    if isinstance(value, np.ndarray):
        is_large = max(value.shape, default=0) > longest or value.size > 2 * longest
        return is_large and value.size > 0 and bool((value != value.flat[0]).any())
    if isinstance(value, dict):  # One with names for keys holds settings or attributes.
        value = [pair for pair in value.items() if not str(pair[0]).isidentifier()]
    if not isinstance(value, _ROWS):
        return False
    size = sum(len(row) if isinstance(row, _ROWS) else 1 for row in value)
    return (len(value) > longest or size > 2 * longest) and len(set(map(id, value))) > 1


def _is_text(table: Any) -> bool:
    """Rows of text on a class or in a module are taken as rules, such as a maze's map."""
    return not isinstance(table, dict) and all(isinstance(row, str) for row in table)


def _built_again(layer: Any, tables: set[str]) -> set[str]:
    """Those of the tables that a new instance holds too, if it is given only the settings."""

    def contents(owner: Any, name: str) -> list[Any]:
        return contents_of(vars(owner).get(name), [owner])

    with suppress(Exception):  # The constructor needs a table, or something that was not kept.
        settings = inspect.signature(type(layer)).parameters.keys() - tables
        kept = {name: value for name, value in vars(layer).items() if name in settings}
        new = type(layer)(**Copy(kept, 0).result)
        new.reset(seed=0)
        return {name for name in tables if contents(new, name) == contents(layer, name)}
    return set()
