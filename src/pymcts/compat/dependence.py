"""How a value in a wrapper depends on the board, and what library calls do with it."""

import inspect
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Code from these packages is not read. Its functions are judged by their names.
_LIBRARIES = sys.stdlib_module_names | _words(
    "einops jax keras lasagne numpy onnxruntime pymcts scipy tensorflow tf_keras theano torch"
)
# Functions that compare, choose, look up or write by index.
SELECTING = _words(
    """all allclose any argmax argmin argsort argwhere array_equal array_equiv bool ceil choose
    clamp clamp_max clamp_min clip compress contains copyto count count_nonzero difference eq equal
    eval exec filter flatnonzero floor fmax fmin frozenset ge get getattr getitem greater
    greater_equal gt heaviside index index_fill index_put int intersection isclose isdisjoint isin
    issubset issuperset le less less_equal logical_and logical_not logical_or lt masked_fill
    masked_scatter masked_select maximum minimum nan_to_num ne nonzero not_equal piecewise place pop
    put putmask round scatter searchsorted select set setattr setdefault setitem sign sort sorted
    startswith topk trunc unique where"""
)
# Methods that put their argument into their object.
STORING = _words("add append appendleft copy extend insert update")
SAME_FOR_ALL_BOARDS = _words(
    "device dim dtype height is_cuda is_tensor isinstance n_in_row ndim type width"
)
SIZES = _words("len numel shape size")


class Depends(IntEnum):
    """How much of a value depends on the board."""

    NOTHING = 0
    CONTENTS = 1
    SIZE = 2
    """Its length does too, as that of `board.availables`."""


# These stand for objects that exist only while the wrapper runs.
BOARD, DATA, LOCAL_FUNCTION, UNKNOWN = object(), object(), object(), object()


@dataclass(frozen=True, eq=False)
class Value:
    """What is known of an expression."""

    depends: Depends = Depends.NOTHING
    objects: tuple[Any, ...] = (DATA,)
    """Everything that it may be. This tells which function a call reaches."""


def join(values: Iterable[Value]) -> Value:
    """A value that may be any of `values`."""
    values = list(values)
    objects = {identity(each): each for value in values for each in value.objects}
    return Value(derived(values).depends, tuple(objects.values()))


def derived(values: Iterable[Value]) -> Value:
    """Data that is computed from `values`."""
    return Value(max((value.depends for value in values), default=Depends.NOTHING))


def is_library(thing: Any) -> bool:
    if isinstance(thing, MethodType | partial):
        return is_library(thing.__func__ if isinstance(thing, MethodType) else thing.func)
    if isinstance(thing, FunctionType):
        module = thing.__globals__.get("__name__", "")
    elif isinstance(thing, type) or "cython" in type(thing).__name__:
        module = thing.__module__ or ""
    else:
        module = type(thing).__module__
    return module.partition(".")[0] in _LIBRARIES


def undecorated(function: Any) -> Any:
    """What a library's decorator holds, such as the method under `@torch.no_grad()`."""
    return inspect.unwrap(function, stop=lambda outer: not is_library(outer))


def is_standard(attribute: str) -> bool:
    """Whether arrays, tensors, lists or dicts have the attribute."""
    tensor = getattr(sys.modules.get("torch"), "Tensor", None)
    return any(hasattr(kind, attribute) for kind in (np.ndarray, tensor, list, dict))


def elements(container: Value) -> tuple[Any, ...]:
    """What comes out of the user's own containers could be anything, such as a function."""
    return (DATA,) if all(each is DATA for each in container.objects) else (DATA, UNKNOWN)


def has(value: Value, wanted: object) -> bool:
    return any(each is wanted for each in value.objects)


def identity(thing: Any) -> object:
    """Equal for the same object, and for bound methods and `super()`s that are made anew."""
    if isinstance(thing, super):
        return id(thing.__thisclass__), id(thing.__self__)  # type: ignore[attr-defined]
    return thing if isinstance(thing, MethodType | BuiltinMethodType) else id(thing)
