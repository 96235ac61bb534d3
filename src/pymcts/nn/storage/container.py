"""The file that holds every stored array, and the loading of weights into a module.

A file is in the safetensors format, with a kind, a version and a checksum in its metadata.
"""

import hashlib
import json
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

from pymcts._support.files import NewerFormatError, check_version, write_atomically
from pymcts.errors import FileError

VERSION = 1
_LATER_VERSIONS = {"replay": 2}  # the current version of each kind that is past VERSION
MAX_BYTES = 8 << 30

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
        header = {"kind": self.kind, "version": self.version or VERSION, "info": self.info}
        text = json.dumps(header)
        return safetensors.torch.save(tensors, {"pymcts": text, "sha256": _digest(text, tensors)})

    @classmethod
    def read(cls, path: Path, *kinds: str) -> "TensorFile":
        """Raises FileError unless the file is whole and of one of `kinds`."""
        try:
            check_size(path)
            content = path.read_bytes()
        except OSError as error:
            raise FileError(f"cannot read {path}: {error.strerror}") from error
        return cls.from_bytes(content, str(path), *kinds)

    @classmethod
    def from_bytes(cls, content: bytes, name: str, *kinds: str) -> "TensorFile":
        try:
            length = int.from_bytes(content[:8], "little")
            metadata = json.loads(content[8 : 8 + length])["__metadata__"]
            header = json.loads(metadata["pymcts"])
            # The version is checked first, since a newer file may differ in all else.
            check_version(
                header["version"], _LATER_VERSIONS.get(str(header.get("kind")), VERSION), name
            )
            kind, info = header["kind"], {**header["info"]}
            tensors = safetensors.torch.load(content)
            intact = metadata["sha256"] == _digest(metadata["pymcts"], tensors)
        except NewerFormatError:
            raise
        except Exception as error:  # The kind of error depends on where the damage is.
            raise FileError(f"{name} is damaged, or is not a pymcts {kinds[0]} file") from error
        if not intact:
            raise FileError(f"{name} is damaged: its checksum does not match")
        if kind not in kinds:
            raise FileError(f"{name} is a {kind!s:.40} file, not a {kinds[0]} file")
        return cls(kind, tensors, info, header["version"])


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


def check_size(path: Path, more_bytes: int = 0) -> None:
    """`more_bytes` are in other files that belong to it."""
    if path.stat().st_size + more_bytes > MAX_BYTES:
        raise FileError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB")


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


def _digest(header: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        dtype = str(tensor.dtype).removeprefix("torch.")
        digest.update(json.dumps([name, dtype, list(tensor.shape)]).encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
