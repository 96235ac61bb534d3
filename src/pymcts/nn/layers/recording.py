"""Runs a `forward` on stand-ins for tensors, and turns each torch call on them into layers.

A stand-in has a shape and no numbers, so nothing is computed, and a `forward` that looks at its
input is found out. The mode that catches the calls holds only for the thread that entered it.
"""

import gc
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map_only

from pymcts.nn.devices import is_autocasting
from pymcts.nn.layers.builder import Features, LayerList, require
from pymcts.nn.layers.layer import Lowered, Shape, Target
from pymcts.nn.layers.operations import OPERATIONS
from pymcts.nn.runtimes.checks import reads_numbers
from pymcts.search.evaluators import NotCoveredError

# These only move numbers about, so running them on the numbers' places shows what they do.
_COPIES = {"cat", "concat", "concatenate", "stack", "clone", "repeat"}
_COPIES |= {"flip", "rot90", "roll", "pad"}
_VIEWS = {"view", "view_as", "reshape", "reshape_as", "flatten", "unflatten"}
_VIEWS |= {"squeeze", "unsqueeze", "permute", "transpose", "swapaxes", "movedim"}
_VIEWS |= {"expand", "expand_as", "__getitem__", "narrow", "select", "split", "chunk", "unbind"}
_CONVERSIONS = {
    "to",
    "float",
    "type",
    "type_as",
    "cpu",
    "cuda",
    "as_tensor",
    "contiguous",
    "detach",
}
_DROPOUTS = {"dropout", "dropout1d", "dropout2d", "alpha_dropout"}
_FACTS = {"dim", "ndim", "ndimension", "dtype", "device", "is_cuda", "is_cpu", "is_floating_point"}
_SYNONYMS = {"axis": "dim", "keepdims": "keepdim"}
_ROW_BITS = 56  # In a whole batch of places, the bits from this one up hold the row's number.


@dataclass
class _Memory:
    """What a tensor shares with its views."""

    writes: int = 0


class _StandIn(Tensor):
    features: Features
    memory: _Memory
    writes: int
    """How many of the writes to its memory `features` shows."""
    recorder: "_Recorder"

    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @classmethod
    def __torch_dispatch__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        """Only code that the recorder does not see gets here, such as TorchScript."""
        given = args, kwargs or {}
        if recorders := [x.recorder for x in _stand_ins(*given) if x.recorder.is_open]:
            recorders[0].refuse(f"it calls {func} from outside Python")
        # The `forward` has kept one, perhaps in a log. It then stands for a batch of zeros.
        args, kwargs = tree_map_only(cls, lambda x: torch.zeros(x.shape, device=x.device), given)
        return func(*args, **kwargs)


class _Rows(int):
    """The size of the batch, which a `forward` may use in shapes but not compare."""

    recorder: "_Recorder"

    def _compared(self, other: object) -> bool:
        if not isinstance(other, _Rows):
            self.recorder.refuse("it branches on the size of its batch")
        return True

    def _differs(self, other: object) -> bool:
        return not self._compared(other)

    __eq__ = __le__ = __ge__ = _compared
    __ne__ = __lt__ = __gt__ = _differs
    __hash__ = int.__hash__


class _Maximum(NamedTuple):
    """What `max` gives for an axis. No layer finds the indices, so any use of them fails."""

    values: _StandIn
    indices: None = None


def record(
    forward: Callable[[Tensor], Any], shape: Shape, rows: int, device: torch.device, target: Target
) -> Lowered:
    """What `forward` does to a batch of this many rows, or NotCoveredError."""
    recorder = _Recorder(shape, rows, device, target)
    try:
        lowered = recorder.run(forward)
    except Exception as error:  # A user's code can fail in any way, and torch will tell them how.
        cause = str(error) if isinstance(error, NotCoveredError) else f"it raises {error!r}"
        raise NotCoveredError(recorder.refusal or cause) from None
    finally:
        recorder.is_open = False
    if recorder.refusal:  # The `forward` caught it.
        raise NotCoveredError(recorder.refusal)
    if recorder.has_living_stand_ins():
        raise NotCoveredError("it keeps a tensor for later")
    return lowered


class _Recorder(TorchFunctionMode):
    def __init__(self, shape: Shape, rows: int, device: torch.device, target: Target) -> None:
        super().__init__()
        self.is_open = True
        self.refusal: str | None = None
        self._list = LayerList(shape, target, lambda like, size: like.new_zeros(size))
        self._rows, self._device, self._is_training = rows, device, target == "training"
        self._stand_ins: list[weakref.ref[_StandIn]] = []
        self._weights: list[tuple[Tensor, int]] = []
        """Those that a layer holds, each with its count of writes at that time."""
        self._unused_lens = 0
        """How many more times it has taken `len` of its batch than it has reshaped by that."""

    def run(self, forward: Callable[[Tensor], Any]) -> Lowered:
        observations = self._stand_in(self._list.observation)
        with self:
            output = forward(observations)
        if self._unused_lens:
            self.refuse("it uses len() of its batch for more than a reshape")
        if any(x._version != writes for x, writes in self._weights):
            self.refuse("it changes weights in place after using them")
        is_pair = isinstance(output, tuple | list) and len(output) >= 2
        if not (is_pair and all(isinstance(each, _StandIn) for each in output[:2])):
            self.refuse("it does not return logits and values that depend on its input")
        if self._is_training and (len(output) > 2 or type(output) not in (tuple, list)):
            self.refuse("it returns more than a plain pair")
        return self._list.finish(self._read(output[0]), self._read(output[1]))

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise NotCoveredError(reason)

    def has_living_stand_ins(self) -> bool:
        if any(each() is not None for each in self._stand_ins):
            gc.collect()  # A cycle may be all that holds it.
        return any(each() is not None for each in self._stand_ins)

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        name = func.__self__.__name__ if name == "__get__" else name  # type: ignore[attr-defined]
        if not _stand_ins(args, kwargs):
            self._check_constant(name)
            return func(*args, **kwargs)
        if name in _FACTS:
            return func(*args, **kwargs)
        if name in ("size", "shape"):
            return self._size(*args, **kwargs)
        if name == "numel":
            return func(*args)
        if name == "__len__":  # Python turns the answer into a plain int.
            self._unused_lens += 1
            return self._rows
        if reads_numbers(name):
            self.refuse(f"it reads its input's numbers, by {name}")
        if (self._is_training and not torch.is_grad_enabled()) or is_autocasting(self._device):
            self.refuse(f"it calls {name} under no_grad or autocast")
        try:
            return self._call(name, func, args, kwargs)
        except Exception:
            mode = " in training" if self._is_training else ""
            shape = list(_stand_ins(args, kwargs)[0].features.shape)
            self.refuse(f"there is no layer for its {name}{mode}, on rows of shape {shape}")

    def _check_constant(self, name: str) -> None:
        """A call on weights alone really runs, but must give the same for every batch."""
        if _is_random(name):
            self.refuse(f"it draws random numbers, by {name}")
        if reads_numbers(name):
            self.refuse(f"it reads a tensor's numbers, by {name}")

    def _size(self, x: _StandIn, dim: int | None = None) -> Any:
        rows = _Rows(self._rows)
        rows.recorder = self
        size = torch.Size([rows, *x.features.shape])
        return size if dim is None else tuple(size)[dim]

    def _call(
        self, name: str, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        if name in _COPIES or name in _VIEWS:
            return self._rearrange(name, func, args, kwargs)
        if name in _CONVERSIONS:
            return self._convert(name, func, args, kwargs)
        if name in _DROPOUTS:
            return _idle_dropout(*args, **kwargs)
        plain = name if name.endswith("__") else name.removesuffix("_")
        options = {key: value for key, value in kwargs.items() if key != "inplace"}
        options = {_SYNONYMS.get(key, key): value for key, value in options.items()}
        given = _with_stand_ins(self._read, args, options)
        weights = (x for x in _leaves(*given) if isinstance(x, Tensor) and not x.is_inference())
        self._weights += ((x, x._version) for x in weights)
        if name == "max" and isinstance((*args, None)[1] or options.get("dim"), int):
            return _Maximum(self._stand_in(OPERATIONS["amax"](self._list, *given[0], **given[1])))
        features = OPERATIONS[plain](self._list, *given[0], **given[1])
        if plain == name and not kwargs.get("inplace"):
            return self._stand_in(features)
        x = args[0]
        require(features.shape == x.features.shape)
        x.features, x.writes = features, x.writes + 1
        x.memory.writes += 1
        return x

    def _convert(
        self, name: str, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Tensor:
        """Takes only those that leave a stand-in's numbers as they are."""
        x, empty = args[0], torch.empty(0, dtype=torch.float32, device=self._device)
        require(name != "detach" or not self._is_training)
        if name in ("contiguous", "detach") or (len(args), *kwargs) == (1, "memory_format"):
            return self._stand_in(self._read(x), x.memory)
        given = _with_stand_ins(lambda _: empty, args, kwargs)
        converted: Tensor = func(*given[0], **given[1])
        if not isinstance(x, _StandIn):  # Weights take the type and the device of the input.
            return converted
        require(converted is empty)
        return x

    def _rearrange(
        self, name: str, func: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        first, *others = args
        leaves = _leaves(args, kwargs)
        constants = [x for x in leaves if isinstance(x, Tensor) and not isinstance(x, _StandIn)]
        require(name == "__getitem__" or not constants)  # which may be a table of indices
        if name == "squeeze" and len(leaves) == 1:  # In a batch of one, that would take its axis.
            return self._stand_in(self._read(first).squeeze(), first.memory)
        require(not kwargs.get("value") and "out" not in kwargs)
        if name == "__getitem__":  # `x[:64]` would take all the rows of this batch, but not of any.
            rows = others[0][0] if isinstance(others[0], tuple) else others[0]
            require(rows is ... or (isinstance(rows, slice) and rows == slice(None)))
            require(not _stand_ins(others, {}))
            args = first, tree_map_only(Tensor, Tensor.cpu, others[0])
        if name in ("view", "reshape") and type(leaves[1]) is int and leaves[1] == self._rows:
            self._unused_lens = max(self._unused_lens - 1, 0)

        def places(x: _StandIn) -> Tensor:
            return torch.from_numpy(self._in_rows(self._read(x)))

        def stand_in(result: Tensor) -> _StandIn:
            moved = result.numpy()
            require(moved.dtype == np.int64 and moved.size and moved[0].max() < 1 << _ROW_BITS)
            require(np.array_equal(moved, self._in_rows(moved[0])))
            return self._stand_in(np.array(moved[0]), first.memory if name in _VIEWS else None)

        given = _with_stand_ins(places, args, kwargs)
        result = func(*given[0], **given[1])
        return stand_in(result) if isinstance(result, Tensor) else tuple(map(stand_in, result))

    def _in_rows(self, x: Features) -> Features:
        """A whole batch of places, each marked with its row."""
        rows = np.arange(self._rows, dtype=np.int64).reshape(-1, *[1] * x.ndim) << _ROW_BITS
        return np.ascontiguousarray(np.where(x, x + rows, 0))

    def _read(self, x: _StandIn) -> Features:
        if x.writes != x.memory.writes:
            self.refuse("it writes to a tensor in place, and then reads another view of it")
        return x.features

    def _stand_in(self, features: Features, memory: _Memory | None = None) -> _StandIn:
        shape = self._rows, *features.shape
        x = _StandIn._make_wrapper_subclass(
            _StandIn, shape, dtype=torch.float32, device=self._device
        )
        x.features, x.recorder, x.memory = features, self, memory or _Memory()
        x.writes = x.memory.writes
        self._stand_ins.append(weakref.ref(x))
        return x


def _idle_dropout(
    input: _StandIn, p: float, training: bool = False, inplace: bool = False, *, train: bool = False
) -> _StandIn:
    require(not (p and (training or train)))
    return input


def _leaves(args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
    given = *args, *kwargs.values()
    return [x for each in given for x in (each if isinstance(each, list | tuple) else [each])]


def _stand_ins(args: Sequence[Any], kwargs: dict[str, Any]) -> list[_StandIn]:
    return [x for x in _leaves(args, kwargs) if isinstance(x, _StandIn)]


def _with_stand_ins(
    convert: Callable[[_StandIn], object], args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with each stand-in converted."""

    def each(given: object) -> object:
        require(not isinstance(given, np.ndarray))  # It would pass for features.
        if type(given) in (list, tuple):
            return type(given)(map(each, given))  # type: ignore[call-arg, call-overload]
        if isinstance(given, _Rows):
            return int(given)
        return convert(given) if isinstance(given, _StandIn) else given

    return list(map(each, args)), {key: each(value) for key, value in kwargs.items()}


@cache
def _is_random(name: str) -> bool:
    packet = None if name.startswith("__") else getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, each) for each in getattr(packet, "overloads", list)()]
    return any(torch.Tag.nondeterministic_seeded in each.tags for each in overloads)
