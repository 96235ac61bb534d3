"""Turns a module into a list of layers, by what its `forward` does. It is exact or is refused."""

import pickle
import random
import threading
from collections.abc import Sequence
from inspect import isfunction
from itertools import chain
from types import BuiltinMethodType, MethodType
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from pymcts.nn.devices import without_autocast
from pymcts.nn.layers.layer import Lowered, Shape, Target
from pymcts.nn.layers.recording import record
from pymcts.nn.model import Model
from pymcts.nn.runtimes.copying import attributes_of, has_users_code, holdings, outside_variables
from pymcts.search.evaluators import NotCoveredError

_GENERATORS = random.Random, np.random.Generator, np.random.RandomState


def lower(module: nn.Module, observation_shape: Sequence[int], target: Target) -> Lowered:
    """`module` is called, so it should be a private copy, in the mode that the target needs.

    If `preprocesses(module)`, and in training, this takes only the net inside a `Model`.
    """
    shape = tuple(map(int, observation_shape))
    if isinstance(module, Model) and (preprocesses(module) or target == "training"):
        shape, module = module.spec.net_sizes().inputs, module.net
    if not any(map(has_users_code, module.modules())):
        return record_once(module, shape, target)
    state, generators = _state(module), _generators(module)
    before = list(map(_position_of, generators))
    # Batches of two sizes show what depends on the size, or on how often it has been called.
    first, second = (record_once(module, shape, target, rows) for rows in (3, 1))
    if list(map(_position_of, generators)) != before:
        raise NotCoveredError("it draws from a generator of Python's or NumPy's")
    if _state(module) != state:
        raise NotCoveredError("its forward changes the module")
    if first.design() != second.design() or not _have_equal_weights(first, second):
        raise NotCoveredError("its forward does not do the same for every batch")
    return first


def record_once(net: nn.Module, shape: Shape, target: Target, rows: int = 2) -> Lowered:
    """The layers of one call. It does not check that another call would do the same."""
    _check_parts(net, target)
    weights = next(chain(net.parameters(), net.buffers()), None)
    device = torch.device("cpu") if weights is None else weights.device
    is_training = target == "training"
    with torch.inference_mode(False), torch.set_grad_enabled(is_training), without_autocast(device):
        return record(net, shape, rows, device, target)


def preprocesses(module: nn.Module) -> bool:
    """Whether it is a `Model` that works on its observations in torch before its net gets them."""
    return isinstance(module, Model) and bool(module.spec.slap or module.spec.planes)


def with_net(module: nn.Module, lowered: nn.Module) -> nn.Module:
    """Puts the preprocessing of `module`, if it has any, round the net that runs its layers."""
    return cast(Model, module).with_net(lowered) if preprocesses(module) else lowered


def _check_parts(module: nn.Module, target: Target) -> None:
    """Hooks are there to see every batch, and compiled code would hide its calls."""
    everywhere = nn.modules.module
    hooks = [everywhere._global_forward_hooks, everywhere._global_forward_pre_hooks]
    if target == "training":
        hooks += [everywhere._global_backward_hooks, everywhere._global_backward_pre_hooks]
    if any(hooks):
        raise NotCoveredError("a hook is registered for all modules")
    for each in module.modules():
        is_compiled = hasattr(each, "_orig_mod") or each._compiled_call_impl is not None
        if is_compiled or isinstance(each, torch.jit.ScriptModule):
            raise NotCoveredError("it is compiled, by TorchScript or torch.compile")
        hooks = [each._forward_hooks, each._forward_pre_hooks]
        hooks += [each._backward_hooks, each._backward_pre_hooks] if target == "training" else []
        if any(hooks):
            raise NotCoveredError(f"its {type(each).__name__} has a hook")


def _generators(module: nn.Module) -> list[object]:
    """Those that the module's code could draw from.

    Another thread may be drawing from the global ones, so beside one they count only if named.
    """
    classes = {kind for each in module.modules() for kind in type(each).__mro__}
    members = (member for kind in classes for member in vars(kind).items())
    methods = (value for name, value in members if isfunction(value) and name != "__init__")
    held = outside_variables([*methods, *holdings(module)])
    owners = (x.__self__ if isinstance(x, MethodType | BuiltinMethodType) else x for x in held)
    found: list[object] = [each for each in owners if isinstance(each, _GENERATORS)]
    is_named = any("random" in each.__code__.co_names for each in held if isfunction(each))
    return [*found, random, np.random] if is_named or threading.active_count() == 1 else found


def _position_of(generator: Any) -> bytes:
    if isinstance(generator, random.SystemRandom):  # It has no state, so any use may be a draw.
        return generator.randbytes(16)
    if isinstance(generator, np.random.Generator):
        return pickle.dumps(generator.bit_generator.state)
    return pickle.dumps((getattr(generator, "get_state", None) or generator.getstate)())


def _state(module: nn.Module) -> object:
    weights = chain(module.parameters(), module.buffers())
    return attributes_of(module), [(id(each), each._version) for each in weights]


def _have_equal_weights(first: Lowered, second: Lowered) -> bool:
    pairs = zip(first.parameters, second.parameters, strict=True)
    return all(
        ours is theirs or torch.equal(ours, theirs) or ours.isnan().any() for ours, theirs in pairs
    )
