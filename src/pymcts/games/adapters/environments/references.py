"""Follows what an object refers to, including the closures and globals of the user's functions."""

import dis
import functools
import gc
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from gymnasium.envs.registration import EnvSpec

from pymcts._support.optional import installed_folders

_DEAD_ENDS = ModuleType, FrameType, EnvSpec  # A spec keeps the wrappers' arguments, unused.


def reachable(
    root: object, parts: Callable[[Any], Iterable[Any]], skipped: Iterable[object] = ()
) -> Iterator[Any]:
    """`root`, its `parts`, their parts and so on, each once."""
    seen, pending = set(map(id, skipped)), [root]
    while pending:
        if id(value := pending.pop()) not in seen:
            seen.add(id(value))
            yield value
            pending += parts(value)


def leads_to(root: object, targets: Collection[int]) -> bool:
    """Whether `root`, or the user's code in it, refers to an object with one of these ids."""
    holders = reachable(root, lambda value: filter(gc.is_tracked, references(value)))
    return any(id(each) in targets for each in holders)


def references(value: object) -> Iterable[Any]:
    """What `value` refers to. For a class, that is the methods which an instance may still call."""
    if isinstance(value, FunctionType):
        named = named_globals(value).values()
        modules = [vars(each) for each in named if isinstance(each, ModuleType)]
        members = [module.get(name) for module in modules for name in value.__code__.co_names]
        bound = *(value.__closure__ or ()), *(value.__defaults__ or ()), value.__kwdefaults__
        return *bound, *named, *members
    if isinstance(value, type):
        members = [member for name, member in users_members(value) if name != "__init__"]
        return [member for member in members if hasattr(type(member), "__get__")]
    return () if isinstance(value, _DEAD_ENDS) else gc.get_referents(value)


def users_members(kind: type) -> list[tuple[str, Any]]:
    """The names and members of a class and its bases, without those that a library defines."""
    bases = [base for base in kind.__mro__ if not is_library(base.__module__)]
    return [pair for base in bases for pair in vars(base).items()]


def named_globals(function: FunctionType) -> dict[str, Any]:
    """The globals that a function reads, unless it is a library's, which cannot name the user's."""
    scope = function.__globals__
    if is_library(scope.get("__name__", "")):
        return {}
    names = names_used(function.__code__, "LOAD_GLOBAL")
    return {name: scope[name] for name in names if name in scope}


@functools.lru_cache(maxsize=4096)
def names_used(code: CodeType, *instructions: str) -> list[str]:
    """The names that those instructions take, here and in nested functions.

    `co_names` will not do, since it lists the attribute in `self.env` like the global `env`.
    """
    names = {each.argval for each in dis.get_instructions(code) if each.opname in instructions}
    nested = [each for each in code.co_consts if isinstance(each, CodeType)]
    return sorted(names.union(*(names_used(each, *instructions) for each in nested)))


@functools.cache
def is_library(module: str) -> bool:
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return module in sys.builtin_module_names or any(map(file.is_relative_to, installed_folders()))
