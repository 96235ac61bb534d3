"""The file that holds every stored array. Reading it as NumPy's arrays needs no torch.

A file is in the safetensors format, with a kind, a version and a checksum in its metadata.
"""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from pymcts._support.files import NewerFormatError, check_version
from pymcts.errors import FileError

VERSION = 1
_LATER_VERSIONS = {"replay": 2}  # the current version of each kind that is past VERSION
MAX_BYTES = 8 << 30


class _Array(Protocol):
    @property
    def dtype(self) -> object: ...
    @property
    def shape(self) -> tuple[int, ...]: ...


Array = TypeVar("Array", bound=_Array)


class NotContainerError(FileError):
    """The file cannot even be parsed, so it may be of another format."""


class Contents(NamedTuple, Generic[Array]):
    kind: str
    arrays: dict[str, Array]
    info: dict[str, Any]
    version: int


def read_arrays(path: Path, *kinds: str) -> Contents[NDArray[Any]]:
    """Raises FileError unless the file is whole and of one of `kinds`."""
    return unpack(
        read_content(path), str(path), kinds, safetensors.numpy.load, lambda x: np.ravel(x).data
    )


def read_content(path: Path) -> bytes:
    try:
        check_size(path)
        return path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error


def check_size(path: Path, more_bytes: int = 0) -> None:
    """`more_bytes` are in other files that belong to it."""
    if path.stat().st_size + more_bytes > MAX_BYTES:
        raise FileError(f"{path} is larger than the limit of {MAX_BYTES >> 30} GB")


def unpack(
    content: bytes,
    name: str,
    kinds: Sequence[str],
    load: Callable[[bytes], dict[str, Array]],
    memory: Callable[[Array], memoryview],
) -> Contents[Array]:
    """`load` is safetensors' reader for one library's arrays, and `memory` gives their bytes."""
    try:
        length = int.from_bytes(content[:8], "little")
        metadata = json.loads(content[8 : 8 + length])["__metadata__"]
        header = json.loads(metadata["pymcts"])
        # The version is checked first, since a newer file may differ in all else.
        current = _LATER_VERSIONS.get(str(header.get("kind")), VERSION)
        check_version(header["version"], current, name)
        kind, info, arrays = header["kind"], {**header["info"]}, load(content)
        is_intact = metadata["sha256"] == _digest(metadata["pymcts"], arrays, memory)
    except NewerFormatError:
        raise
    except Exception as error:  # The kind of error depends on where the damage is.
        raise NotContainerError(f"{name} is damaged, or is not a pymcts {kinds[0]} file") from error
    if not is_intact:
        raise FileError(f"{name} is damaged: its checksum does not match")
    if kind not in kinds:
        raise FileError(f"{name} is a {kind!s:.40} file, not a {kinds[0]} file")
    return Contents(kind, arrays, info, header["version"])


def metadata_for(
    kind: str,
    version: int,
    info: Mapping[str, Any],
    arrays: Mapping[str, Array],
    memory: Callable[[Array], memoryview],
) -> dict[str, str]:
    header = json.dumps({"kind": kind, "version": version, "info": info})
    return {"pymcts": header, "sha256": _digest(header, arrays, memory)}


def _digest(header: str, arrays: Mapping[str, Array], memory: Callable[[Array], memoryview]) -> str:
    digest = hashlib.sha256(header.encode())
    for name, array in sorted(arrays.items()):
        dtype = str(array.dtype).removeprefix("torch.")
        digest.update(json.dumps([name, dtype, list(array.shape)]).encode())
        if all(array.shape):
            digest.update(memory(array))
    return digest.hexdigest()
