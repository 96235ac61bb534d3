"""The container of every stored array: safetensors, with a kind, a version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from pymcts._support.files import NewerFormatError, check_version, write_atomically
from pymcts.errors import FileError

VERSION = 1
MAX_BYTES = 8 << 30


@dataclass(frozen=True)
class TensorFile:
    kind: str
    tensors: Mapping[str, Tensor]
    info: Mapping[str, Any]
    """Anything that JSON holds."""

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
        header = {"kind": self.kind, "version": VERSION, "info": self.info}
        text = json.dumps(header)
        return safetensors.torch.save(tensors, {"pymcts": text, "sha256": _digest(text, tensors)})

    @classmethod
    def read(cls, path: Path, *kinds: str) -> "TensorFile":
        """Raises FileError unless the file is whole and of one of `kinds`."""
        try:
            if path.stat().st_size > MAX_BYTES:
                raise FileError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB")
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
            check_version(header["version"], VERSION, name)  # A newer file may differ in all else.
            kind, info, tensors = (
                header["kind"],
                {**header["info"]},
                safetensors.torch.load(content),
            )
            intact = metadata["sha256"] == _digest(metadata["pymcts"], tensors)
        except NewerFormatError:
            raise
        except Exception as error:  # The kind of error depends on where the damage is.
            raise FileError(f"{name} is damaged, or is not a pymcts {kinds[0]} file") from error
        if not intact:
            raise FileError(f"{name} is damaged: its checksum does not match")
        if kind not in kinds:
            raise FileError(f"{name} is a {kind!s:.40} file, not a {kinds[0]} file")
        return cls(kind, tensors, info)


def prefixed(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


def _digest(header: str, tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, tensor in sorted(tensors.items()):
        dtype = str(tensor.dtype).removeprefix("torch.")
        digest.update(json.dumps([name, dtype, list(tensor.shape)]).encode())
        if tensor.numel():
            digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
