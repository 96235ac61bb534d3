"""Containers of torch's tensors, and the loading of weights into a module."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from pymcts._support.files import write_atomically
from pymcts.errors import FileError
from pymcts.nn.storage.container import VERSION, check_size, metadata_for, read_content, unpack

_Value = TypeVar("_Value")

# What DataParallel and its kin, torch.compile, FSDP and activation checkpointing add to a name.
_WRAPPER = re.compile(r"(?<![^.])(module|_orig_mod|_(fsdp|checkpoint)_wrapped_module)\.")


class MisfitError(FileError):
    """The weights are whole, but are those of another architecture."""


@dataclass(frozen=True)
class TensorFile:
    kind: str
    tensors: Mapping[str, Tensor]
    info: Mapping[str, Any]
    """Anything that JSON holds."""
    version: int | None = None
    """None is written as VERSION."""

    def group(self, prefix: str) -> dict[str, Tensor]:
        """The tensors that `prefixed(prefix, ...)` named, under their own names."""
        start = f"{prefix}."
        return {k.removeprefix(start): v for k, v in self.tensors.items() if k.startswith(start)}

    def write(self, path: Path) -> None:
        write_atomically(path, self.to_bytes())

    def to_bytes(self) -> bytes:
        # Copies, because safetensors refuses tied weights and channels-last strides.
        tensors = {
            name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
            for name, tensor in self.tensors.items()
        }
        version = self.version or VERSION
        metadata = metadata_for(self.kind, version, self.info, tensors, _memory)
        return safetensors.torch.save(tensors, metadata)

    @classmethod
    def read(cls, path: Path, *kinds: str) -> "TensorFile":
        """Raises FileError unless the file is whole and of one of `kinds`."""
        return cls.from_bytes(read_content(path), str(path), *kinds)

    @classmethod
    def from_bytes(cls, content: bytes, name: str, *kinds: str) -> "TensorFile":
        return cls(*unpack(content, name, kinds, safetensors.torch.load, _memory))


def read_plain(path: Path) -> dict[str, Tensor] | None:
    """The tensors of a safetensors file that another program wrote. None for any other file."""
    try:
        check_size(path)
        with safetensors.safe_open(path, "pt") as file:
            if {"pymcts", "sha256"} & (file.metadata() or {}).keys():
                return None
            return {name: file.get_tensor(name).clone() for name in file.offset_keys()}
    except (safetensors.SafetensorError, OSError, TypeError, ValueError):
        return None  # `TensorFile.read` says what is wrong with it.


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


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
            raise MisfitError(
                f"{name} does not fit the network: {key} is {theirs or 'absent'} in the file "
                f"and {ours or 'absent'} in the network"
            )
        if weights[key].is_complex() and not wanted[key].is_complex():
            raise FileError(f"{name} does not fit the network: {key} is complex in the file")
    module.load_state_dict({k: v.to(wanted[k].dtype) for k, v in weights.items()}, assign=assign)


def unwrapped(weights: Mapping[str, _Value]) -> dict[str, _Value]:
    """Strips the wrappers' prefixes from the names, unless two names would then be equal."""
    renamed = {_WRAPPER.sub("", key): value for key, value in weights.items()}
    return renamed if len(renamed) == len(weights) else dict(weights)


def require_weights(module: nn.Module) -> None:
    for key, weight in chain(module.named_parameters(), module.named_buffers()):
        if is_lazy(weight):
            raise ValueError(
                f"the module's {key} is lazy, and has no shape yet; "
                "call the module once on a batch of observations first"
            )


def _memory(tensor: Tensor) -> memoryview:
    return tensor.reshape(-1).view(torch.uint8).numpy().data
