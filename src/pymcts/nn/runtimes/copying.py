"""Private copies of a user's module, and descriptions that tell when a copy is out of date."""

import copy
import inspect
import operator
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import Enum
from itertools import chain
from logging import Logger
from types import BuiltinFunctionType, CellType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from pymcts._support.settings import Settings
from pymcts.errors import EvaluatorError
from pymcts.games import Game

_Module = TypeVar("_Module", bound=nn.Module)

# `==` tells whether two of these are alike, even in two copies of a module.
_COMPARABLE = (
    *(NoneType, int, float, str, bytes, np.number, set, Enum, Settings),
    *(type, FunctionType, BuiltinFunctionType, ModuleType, torch.dtype, torch.device),
)
_LIBRARIES = "torch", "numpy", "pymcts"
_TORCH_FIELDS = frozenset(vars(nn.Module()))
_MOST_ITEMS, _DEEPEST = 256, 4  # how far `attributes_of` reads into an attribute
# A module may refer to these. They change by themselves, and that is no change of the module.
_NOT_SETTINGS = ModuleType, Logger, Game, Tensor, torch.optim.Optimizer


def inference_copy(module: nn.Module) -> nn.Module:
    """In eval mode, with no gradients, and no denormal weights to slow it down."""
    # A copy made in inference mode could never be changed outside it.
    with torch.inference_mode(False), torch.no_grad():
        try:
            clone = copy_module(module)
        except Exception as error:
            raise EvaluatorError(
                f"the search runs a copy of the module, but copying it failed ({error}); "
                "pass a function that calls the module instead"
            ) from error
        clone.eval()
        for weight in clone.parameters():
            weight.requires_grad_(False)  # one by one, since a ScriptModule lacks this method
            if weight.dtype == torch.float32:
                weight.masked_fill_(weight.abs() < torch.finfo(weight.dtype).tiny, 0)
    return clone


def float32_twin(module: nn.Module) -> nn.Module:
    """An `inference_copy` in float32, to be read at once. It may share the module's weights."""

    def sharing(part: nn.Module) -> nn.Module:
        twin = object.__new__(type(part))
        children = {
            name: None if child is None else sharing(child) for name, child in part._modules.items()
        }
        vars(twin).update(vars(part), training=False, _modules=children)
        return twin

    is_float32 = all(each.dtype == torch.float32 for each in module.parameters())
    if is_float32 and not any(map(has_users_code, module.modules())):
        return sharing(module)  # Only a user's code could write to what is shared.
    return inference_copy(module).float()


def copy_weights(source: nn.Module, target: nn.Module) -> None:
    """In place, and with the buffers that a state dict leaves out."""
    ours = dict(chain(target.named_parameters(), target.named_buffers()))
    for name, weight in chain(source.named_parameters(), source.named_buffers()):
        ours[name].copy_(weight)


def all_but_weights(module: nn.Module, *others: object) -> list[object]:
    """A description that is equal for two copies only if just the numbers in their weights differ.

    It decides whether a CUDA graph may be kept. So it reads everything, and whatever it cannot read
    counts as different. `others` count as further attributes.
    """
    weights = {id(weight) for weight in chain(module.parameters(), module.buffers())}
    numbers: dict[int, int] = {}  # Objects are numbered as they appear, so that a new tie shows.

    def describe(value: Any) -> object:
        if isinstance(value, _COMPARABLE):
            return type(value), value
        if id(value) in numbers:
            return numbers[id(value)]
        numbers[id(value)] = len(numbers)
        if isinstance(value, nn.Module):
            return type(value), describe(vars(value))
        if isinstance(value, dict):
            return [(key, describe(item)) for key, item in dict.items(value)]
        if isinstance(value, list | tuple):
            return type(value), [describe(item) for item in value]
        if id(value) in weights and value.layout == torch.strided:
            return value.shape, value.dtype
        return _checksum(value) or object()

    return list(map(describe, (module, *others)))


def attributes_of(module: nn.Module) -> list[object]:
    """A description that differs from an earlier one once a layer, hook or attribute has changed.

    It decides before every search whether the cache and the tree may be kept, so it must be quick,
    and must stay equal for a module that has not changed. Of torch's own layers it reads only the
    numbers. A function, a game, or a long or deeply nested container is compared by its identity.
    """

    def describe(value: object, depth: int = 0) -> object:
        if isinstance(value, NoneType | int | float | str):
            return repr(value)  # NaN would differ from itself.
        if checksum := _checksum(value):
            return checksum
        if depth < _DEEPEST and (items := _items_of(value)) is not None:
            return type(value), [describe(item, depth + 1) for item in items]
        return _Identity(value)

    described: list[object] = []
    for part in module.modules():
        fields = vars(part)
        described += type(part), *fields["_forward_hooks"], *fields["_forward_pre_hooks"]
        if type(part).__module__.startswith(("torch.", "pymcts.")):
            described += (value for value in fields.values() if type(value) in (int, float))
        else:
            described += (describe(fields[name]) for name in fields if name not in _TORCH_FIELDS)
    return described


def _checksum(value: object) -> object:
    """Of an array or a dense tensor. None for anything else."""
    if isinstance(value, Tensor):
        with suppress(TypeError, RuntimeError):  # NumPy has no sparse or meta tensors.
            tensor = value.detach().cpu()
            value = (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
    if isinstance(value, np.ndarray):
        return value.shape, value.dtype.str, zlib.crc32(value.tobytes())
    return None


def _items_of(value: Any) -> Collection[object] | None:
    """What a short container or an object of settings holds. None for anything else."""
    if isinstance(value, dict | list | tuple | set):
        items = dict.items(value) if isinstance(value, dict) else value
        return items if len(value) <= _MOST_ITEMS else None
    is_settings = not callable(value) and not isinstance(value, _NOT_SETTINGS)
    return _items_of(vars(value)) if is_settings and hasattr(value, "__dict__") else None


class _Identity:
    """Compares by `is`. An `id` would not do, since a later object may be given the same one."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other._value is self._value


def has_users_code(layer: nn.Module) -> bool:
    is_stock = type(layer).__module__.startswith(("torch.nn.modules.", "pymcts.nn."))
    is_changed = layer._forward_hooks or layer._forward_pre_hooks
    return not is_stock or bool(is_changed) or any(map(callable, vars(layer).values()))


def outside_variables(code: Iterable[object]) -> list[object]:
    """The variables from outside that these functions read, and those that their helpers do."""
    held = list(code)
    for each in held:  # The list grows as helpers are found.
        if inspect.isfunction(each) and str(each.__module__).partition(".")[0] not in _LIBRARIES:
            nonlocals, variables, *_ = inspect.getclosurevars(each)
            read = *nonlocals.values(), *variables.values(), *(each.__defaults__ or ())
            held += [x for x in read if not (inspect.isfunction(x) and any(x is y for y in held))]
    return held


def holdings(module: nn.Module) -> list[object]:
    """Every object that its layers hold as an attribute, or in a container that is one."""
    return list(_contents(map(vars, module.modules()), set()))


def copy_module(module: _Module) -> _Module:
    """A deep copy that also deals with three things that modules often hold.

    - Settings in a "dotdict", whose KeyError for any attribute stops a deep copy, are shared.
    - A tensor computed from the weights, such as `weight_norm` keeps, is copied without its graph.
    - A lambda or a hook that closes over a part of the module gets the copy's part instead.
    """
    parts = {id(part) for part in chain(module.modules(), module.parameters(), module.buffers())}
    memo: dict[int, Any] = {}
    functions: dict[FunctionType, FunctionType] = {}  # each with its duplicate
    for value in holdings(module):
        if _is_dotdict(value):
            memo[id(value)] = value
        elif isinstance(value, Tensor) and not value.is_leaf:
            memo[id(value)] = value.detach().clone()
        elif isinstance(value, FunctionType) and (duplicate := _copy_function(value, parts)):
            functions[value] = duplicate
    clone = copy.deepcopy(module, memo)

    # Now that the parts have their copies, the new functions can be pointed at those.
    def in_the_copy(value: object) -> object:
        return copy.deepcopy(value, memo) if _holds_a_part(value, parts) else value

    for function, duplicate in functions.items():
        duplicate.__defaults__ = tuple(map(in_the_copy, function.__defaults__ or ())) or None
        for old, new in zip(function.__closure__ or (), duplicate.__closure__ or (), strict=True):
            if new is not old:
                new.cell_contents = in_the_copy(old.cell_contents)
    if functions:
        _replace_functions(clone, functions)
    for weight in clone.parameters():
        if not weight.is_leaf:  # A ScriptModule's copy would pass gradients to the original.
            weight.detach_().requires_grad_()
    return clone


def _replace_functions(module: nn.Module, new: dict[FunctionType, FunctionType]) -> None:
    """A deep copy cannot do it: since Python 3.14, it does not look for functions in its memo."""

    def replaced(value: object) -> object:
        if isinstance(value, tuple):
            items = list(map(replaced, value))
            is_same = all(map(operator.is_, items, value))
            return value if is_same else tuple.__new__(type(value), items)
        return new.get(value, value) if isinstance(value, FunctionType) else value

    for holder in holdings(module):
        if isinstance(holder, list):
            holder[:] = map(replaced, holder)
        elif isinstance(holder, dict) and not _is_dotdict(holder):
            holder.update({key: replaced(value) for key, value in holder.items()})


def _contents(values: Iterable[object], seen: set[int]) -> Iterator[object]:
    """Each of `values` once, and all that the containers among them hold."""
    for value in values:
        if id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        if isinstance(value, list | tuple):
            yield from _contents(value, seen)
        elif isinstance(value, dict) and value and not _is_dotdict(value):
            yield from _contents(value.values(), seen)


def _is_dotdict(value: object) -> bool:
    return isinstance(value, dict) and hasattr(type(value), "__getattr__")


def _holds_a_part(holder: object, parts: set[int]) -> bool:
    return any(
        id(value.__self__ if isinstance(value, MethodType) else value) in parts
        for value in _contents([holder], set())
    )


def _copy_function(function: FunctionType, parts: set[int]) -> FunctionType | None:
    """A copy whose cells are empty where they held one of `parts`. None if it holds no part."""
    old = function.__closure__ or ()
    new = list(old)
    for index, cell in enumerate(old):
        with suppress(ValueError):  # The cell is empty.
            if _holds_a_part(cell.cell_contents, parts):
                new[index] = CellType()
    if all(map(operator.is_, old, new)) and not _holds_a_part(function.__defaults__, parts):
        return None
    duplicate = FunctionType(function.__code__, function.__globals__, closure=tuple(new))
    duplicate.__kwdefaults__ = function.__kwdefaults__
    return duplicate
