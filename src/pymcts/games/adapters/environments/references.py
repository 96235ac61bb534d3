"""Finds the routes by which a copy could still reach its original, such as a global's name."""

import dis
import functools
import gc
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from gymnasium.envs.registration import EnvSpec

from pymcts._support.optional import installed_folders

_DEAD_ENDS = ModuleType, FrameType, EnvSpec  # A spec keeps the wrappers' arguments, unused.


def leads_to(root: object, targets: Collection[int]) -> bool:
    """Whether `root`, or the user's code in it, refers to an object with one of these ids."""
    seen, pending = set(), [root]
    while pending:
        value = pending.pop()
        if id(value) in targets:
            return True
        if id(value) not in seen:
            seen.add(id(value))
            pending += filter(gc.is_tracked, references(value))
    return False


def named_globals(function: FunctionType) -> dict[str, Any]:
    """Those that a function of the user's reads. A library cannot name the user's objects."""
    scope = function.__globals__
    if is_library(scope.get("__name__", "")):
        return {}
    return {name: scope[name] for name in _global_names(function.__code__) if name in scope}


def references(value: object) -> Iterable[Any]:
    if isinstance(value, FunctionType):
        named = named_globals(value).values()
        modules = [vars(each) for each in named if isinstance(each, ModuleType)]
        members = [module.get(name) for module in modules for name in value.__code__.co_names]
        bound = *(value.__closure__ or ()), *(value.__defaults__ or ()), value.__kwdefaults__
        return *bound, *named, *members
    if isinstance(value, type):
        return _methods(value)
    return () if isinstance(value, _DEAD_ENDS) else gc.get_referents(value)


def _methods(kind: type) -> Iterator[object]:
    for base in kind.__mro__:
        if not is_library(base.__module__):
            for name, member in vars(base).items():
                if name != "__init__" and hasattr(type(member), "__get__"):
                    yield member


@functools.lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> list[str]:
    names = [each.argval for each in dis.get_instructions(code) if each.opname == "LOAD_GLOBAL"]
    inner = (_global_names(each) for each in code.co_consts if isinstance(each, CodeType))
    return sorted(set(names).union(*inner))


@functools.cache
def is_library(module: str) -> bool:
    file = Path(getattr(sys.modules.get(module), "__file__", None) or "")
    return module in sys.builtin_module_names or any(map(file.is_relative_to, installed_folders()))
