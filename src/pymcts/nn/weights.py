"""Puts stored tensors into a module."""

import re
from collections.abc import Mapping
from itertools import chain
from typing import TypeVar

from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from pymcts.errors import FileError

_Value = TypeVar("_Value")

# What DataParallel and its kin, torch.compile, FSDP and activation checkpointing add to a name.
_WRAPPER = re.compile(r"(?<![^.])(module|_orig_mod|_(fsdp|checkpoint)_wrapped_module)\.")


def load_weights(
    module: nn.Module, weights: Mapping[str, Tensor], name: str, assign: bool = False
) -> None:
    """`load_state_dict` that changes nothing unless everything fits.

    The weights may have been saved with other wrappers round the module or its layers.
    """
    require_weights(module)
    wanted = module.state_dict()
    for key, value in wanted.items():
        if not isinstance(value, Tensor):
            raise FileError(f"{name} does not fit the network, whose {key} is no tensor")
    if wanted.keys() != weights.keys():
        names = unwrapped({key: key for key in wanted})
        weights = {names.get(key, key): tensor for key, tensor in unwrapped(weights).items()}
    for key in sorted(wanted.keys() | weights.keys()):
        ours, theirs = (
            list(side[key].shape) if key in side else None for side in (wanted, weights)
        )
        if ours != theirs:
            raise FileError(
                f"{name} does not fit the network: {key} is {theirs or 'absent'} in the file "
                f"and {ours or 'absent'} in the network"
            )
        if weights[key].is_complex() and not wanted[key].is_complex():
            raise FileError(f"{name} does not fit the network: {key} is complex in the file")
    module.load_state_dict({k: v.to(wanted[k].dtype) for k, v in weights.items()}, assign=assign)


def unwrapped(weights: Mapping[str, _Value]) -> dict[str, _Value]:
    """Under the names that they have without wrappers, unless two would then share one."""
    renamed = {_WRAPPER.sub("", key): value for key, value in weights.items()}
    return renamed if len(renamed) == len(weights) else dict(weights)


def require_weights(module: nn.Module) -> None:
    for key, weight in chain(module.named_parameters(), module.named_buffers()):
        if is_lazy(weight):
            raise ValueError(
                f"the module's {key} is lazy, and has no shape yet; "
                "call the module once on a batch of observations first"
            )
