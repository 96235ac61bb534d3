"""Turns a module into a list of layers, by what its `forward` does. It is exact or is refused."""

import pickle
import random
import threading
from collections.abc import Sequence
from itertools import chain
from typing import cast
from weakref import WeakSet

import numpy as np
import torch
from torch import nn

from pymcts.nn.devices import without_autocast
from pymcts.nn.layers.layer import Lowered, Shape, Target
from pymcts.nn.layers.recording import record
from pymcts.nn.model import Model
from pymcts.nn.runtimes.copying import attributes_of, has_users_code
from pymcts.search.evaluators import NotCoveredError

_TRIES = 3  # to see Python's generators at rest, since another thread may draw from them
_seen_not_to_draw: WeakSet[type] = WeakSet()


def lower(module: nn.Module, observation_shape: Sequence[int], target: Target) -> Lowered:
    """`module` is called, so it should be a private copy, in the mode that the target needs.

    If `preprocesses(module)`, and in training, this takes only the net inside a `Model`.
    """
    shape = tuple(map(int, observation_shape))
    if isinstance(module, Model) and (preprocesses(module) or target == "training"):
        shape, module = module.spec.net_sizes().inputs, module.net
    _check_parts(module, target)
    users_classes = {type(each) for each in module.modules() if has_users_code(each)}
    if not users_classes:
        return record_once(module, shape, target)
    for _ in range(_TRIES):
        generators, lowered = _generators(), _record_twice(module, shape, target)
        if _generators() == generators:
            _seen_not_to_draw.update(users_classes)
            return lowered
    if threading.active_count() > 1 and users_classes <= set(_seen_not_to_draw):
        return lowered
    raise NotCoveredError("Python's or NumPy's generator is drawn from while it runs")


def record_once(net: nn.Module, shape: Shape, target: Target, rows: int = 2) -> Lowered:
    """What one call does, whatever the next might."""
    weights = next(chain(net.parameters(), net.buffers()), None)
    device = torch.device("cpu") if weights is None else weights.device
    is_training = target == "training"
    with torch.inference_mode(False), torch.set_grad_enabled(is_training), without_autocast(device):
        return record(net, shape, rows, device, target)


def preprocesses(module: nn.Module) -> bool:
    """Whether it is a `Model` that works on its observations in torch before its net gets them."""
    return isinstance(module, Model) and bool(module.spec.slap or module.spec.planes)


def with_net(module: nn.Module, lowered: nn.Module) -> nn.Module:
    """What answers as `module` does, given what runs its list."""
    return cast(Model, module).with_net(lowered) if preprocesses(module) else lowered


def _record_twice(net: nn.Module, shape: Shape, target: Target) -> Lowered:
    """Batches of two sizes show what depends on the size, or on how often it has been called."""
    state = _state(net)
    first, second = (record_once(net, shape, target, rows) for rows in (2, 3))
    if _state(net) != state:
        raise NotCoveredError("its forward changes the module")
    if first.design() != second.design() or not _have_equal_weights(first, second):
        raise NotCoveredError("its forward does not do the same for every batch")
    return first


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


def _generators() -> object:
    return random.getstate(), pickle.dumps(np.random.get_state())


def _state(module: nn.Module) -> object:
    weights = chain(module.parameters(), module.buffers())
    return attributes_of(module), [(id(each), each._version) for each in weights]


def _have_equal_weights(first: Lowered, second: Lowered) -> bool:
    pairs = zip(first.parameters, second.parameters, strict=True)
    return all(
        ours is theirs or torch.equal(ours, theirs) or ours.isnan().any() for ours, theirs in pairs
    )
