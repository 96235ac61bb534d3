"""Reads state dicts and AlphaZero_Gomoku's pickles, without running anything that they name."""

import io
import itertools
import math
import pickle
import pickletools
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pymcts.errors import FileError
from pymcts.nn.quiet import no_warnings

MAX_BYTES = 256 << 20

_ZIP = b"PK\x03\x04"
_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))
_OLD_TORCH = b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"

# Theano's sixteen arrays take some 500 opcodes, and a state dict about 30 for each tensor. The
# limit bounds the unpickler's memo table, and nesting: hashing a deep tuple overflows the stack.
_MAX_OPCODES = 30_000
_OPCODES = frozenset(
    """PROTO FRAME STOP MARK GLOBAL STACK_GLOBAL REDUCE BUILD MEMOIZE BINPUT LONG_BINPUT BINGET
    LONG_BINGET EMPTY_LIST APPEND APPENDS EMPTY_TUPLE TUPLE TUPLE1 TUPLE2 TUPLE3 NONE NEWTRUE
    NEWFALSE BININT BININT1 BININT2 LONG1 BINSTRING SHORT_BINSTRING BINUNICODE SHORT_BINUNICODE
    BINBYTES SHORT_BINBYTES BYTEARRAY8""".split()  # noqa: SIM905
)


def is_pickle(path: Path) -> bool:
    """Whether it starts as a pickle or a file of `torch.save` does."""
    try:
        with path.open("rb") as file:
            start = file.read(10)
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from error
    # A safetensors file starts with its header's length, whose low bytes can look like those.
    return start.startswith((_ZIP, *_PICKLES)) and not start[4:].startswith(b"\0\0\0\0{")


def read_pickle(path: Path) -> list[NDArray[Any]] | dict[str, Tensor]:
    """Theano's list of arrays, or a torch state dict."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_BYTES >> 20} MB")
        content = path.read_bytes()
        with no_warnings():  # torch warns of a damaged file before it raises
            if content.startswith((_ZIP, _OLD_TORCH)):
                return _state_dict(content)
            return _arrays(content)
    except Exception as error:  # The kind of error depends on where the damage is.
        reason = "".join(filter(str.isprintable, str(error)[:200])) or type(error).__name__
        raise FileError(f"{path} is damaged, or is no model file: {reason}") from error


def _state_dict(content: bytes) -> dict[str, Tensor]:
    for stream in _torch_pickles(content):
        _opcodes(stream)
    try:
        weights = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:  # Its text would suggest loading the file unsafely.
        reason = "it holds more than tensors"
        if not content.startswith(_ZIP):  # torch 2.16 no longer reads this format safely.
            reason += ", or else its format from before torch 1.6 is too old for this torch"
        raise ValueError(reason) from error
    if not isinstance(weights, dict) or not all(
        isinstance(name, str) and isinstance(tensor, Tensor) and tensor.layout == torch.strided
        for name, tensor in weights.items()
    ):
        raise ValueError("it is no bare state dict; save the module's state_dict() by itself")
    # A stride of 0 lets a small file describe a tensor of any size. Tied weights count once.
    distinct = {(tensor.data_ptr(), tensor.numel()) for tensor in weights.values()}
    if sum(size for _, size in distinct) > len(content):
        raise ValueError("its tensors are larger than the file")
    return dict(weights)


def _torch_pickles(content: bytes) -> list[IO[bytes]]:
    if not content.startswith(_ZIP):
        # The old format is five pickles in a row, so one stream is read five times.
        return [io.BytesIO(content)] * 5
    archive = zipfile.ZipFile(io.BytesIO(content))
    entries = archive.infolist()
    if sum(entry.file_size for entry in entries) > MAX_BYTES:
        raise ValueError(f"it unpacks to more than the limit of {MAX_BYTES >> 20} MB")
    if archive.testzip() is not None:  # torch would load the wrong numbers
        raise ValueError("its checksum does not match")
    return [archive.open(entry) for entry in entries if entry.filename.lower().endswith(".pkl")]


def _opcodes(stream: IO[bytes]) -> list[tuple[str, Any]]:
    """Reads one pickle without running it."""
    steps = itertools.islice(pickletools.genops(stream), _MAX_OPCODES + 1)
    opcodes = [(opcode.name, argument) for opcode, argument, _ in steps]
    if len(opcodes) > _MAX_OPCODES:
        raise ValueError("it holds more than a short list of weights")
    return opcodes


def _arrays(content: bytes) -> list[NDArray[Any]]:
    for name, argument in _opcodes(io.BytesIO(content)):
        if name not in _OPCODES or (name == "LONG_BINPUT" and argument > _MAX_OPCODES):
            raise ValueError("it holds more than a short list of NumPy arrays")
    found = _ArraysOnly(io.BytesIO(content), encoding="latin1").load()
    if not isinstance(found, list) or not all(isinstance(each, _Array) for each in found):
        raise ValueError("it is no list of NumPy arrays")
    if len(found) != 16:
        raise ValueError(f"it holds {len(found)} arrays, and the one such net that is known has 16")
    return [each.to_numpy() for each in found]


# NumPy trusts the state that a pickle gives it, and can crash on a false one. So these two stand in
# for its dtype and its array. They only record that state, and `to_numpy` checks it.
class _Type:
    def __init__(self, code: Any, *_: Any) -> None:
        self.code, self.byte_order = code, "<"

    def __setstate__(self, state: Any) -> None:
        self.byte_order = state[1]


class _Array:
    def __init__(self, *_: Any) -> None:
        self.parts: Any = None

    def __setstate__(self, state: Any) -> None:
        _, shape, kind, fortran, data = state
        self.parts = data, kind, shape, "F" if fortran else "C"

    def to_numpy(self) -> NDArray[Any]:
        data, kind, shape, order = self.parts
        if kind.code not in ("f2", "f4", "f8") or kind.byte_order not in ("<", ">"):
            raise ValueError("an array does not hold real numbers")
        if len(shape) > 4 or not all(type(extent) is int for extent in shape):
            raise ValueError("an array has no proper shape")
        data = data.encode("latin1") if isinstance(data, str) else data
        flat = np.frombuffer(data, kind.byte_order + kind.code)
        if flat.size != math.prod(shape):
            raise ValueError("an array does not fit its shape")
        return flat.reshape(shape, order=order)


def _from_buffer(data: Any, kind: Any, shape: Any, order: Any) -> _Array:
    array = _Array()
    array.parts = data, kind, shape, order
    return array


_STAND_INS = {
    ("numpy", "dtype"): _Type,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    ("_codecs", "encode"): lambda text, _: text,  # Python 3's way to write bytes in protocol 2
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get((module.replace("numpy._core.", "numpy.core."), name))
        if stand_in is None:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is no NumPy array")
        return stand_in
