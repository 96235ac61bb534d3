"""Builds the list of layers from a net's operations, in the order in which the net runs them.

An operation takes and gives `Features`, which only say where each number lies. So a reshape, a
slice or a concatenation needs no layer, until an operation wants its numbers in one tensor.
"""

import math
from collections.abc import Iterable
from typing import Literal, TypeAlias

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from pymcts.nn.layers.folding import Zeros, folded
from pymcts.nn.layers.layer import RELU, Layer, Lowered, Map, Shape, Target, Weights, Window
from pymcts.search.evaluators import NotCoveredError

Features: TypeAlias = NDArray[np.int64]
"""One row of a tensor, in the shape that torch gives it. Each entry is the place of a number:
(tensor + 1) * 2**32 + its index in that tensor. 0 stands for a zero that padding has added."""
Reduction: TypeAlias = Literal["sum", "mean", "maximum"]

_INDEX_BITS = 32
_FEW_PLANES = 16  # Fewer would not fill the lanes of a vector in a Winograd convolution.


class NoLayerError(NotCoveredError):
    """No layer does this operation on these features. The caller knows the operation's name."""


def require(condition: object) -> None:
    if not condition:
        raise NoLayerError("its layers do not fit together")


class LayerList:
    def __init__(self, shape: Shape, target: Target, zeros: Zeros) -> None:
        self._target, self._zeros = target, zeros
        self._layers: list[Layer] = []
        self._tensors = [_places(0, (math.prod(shape),))]
        self._gathered: dict[object, int] = {}
        self.observation = self._tensors[0].reshape(shape)

    def convolution(
        self, x: Features, weight: Weights, bias: Weights | None, window: Window
    ) -> Features:
        require(x.ndim == 3 and weight.ndim == 4 and weight.shape[1] == len(x))
        board = _board_after(x, weight.shape[2:], window)
        if self._target == "fused" or self._suits_winograd(x, weight, window):
            kind, source = "convolution", self._tensor(x, x.shape)
        else:  # Each cell gets its patch as its channels.
            patches = (
                _patches(x, weight.shape[2:], window).transpose(0, 3, 4, 1, 2).reshape(-1, *board)
            )
            kind, source = "linear", self._tensor(patches, patches.shape)
        return self._weighted(kind, source, (len(weight), *board), weight, bias, window)

    def linear(self, x: Features, weight: Weights, bias: Weights | None) -> Features:
        """Over the last axis."""
        require(x.ndim and weight.ndim == 2 and weight.shape[1] == x.shape[-1])
        if x.ndim == 1:
            source = self._tensor(x, x.shape)
            return self._weighted("linear", source, (len(weight),), weight, bias, Window())
        board = np.moveaxis(x, -1, 0).reshape(x.shape[-1], -1, x.shape[-2])
        output = self.convolution(board, weight[:, :, None, None], bias, Window())
        return np.moveaxis(output, 0, -1).reshape(*x.shape[:-1], -1)

    def batch_norm(
        self, x: Features, weight: Weights, bias: Weights, mean: Weights, inverse_std: Weights
    ) -> Features:
        require(mean.shape == inverse_std.shape == x.shape[:1])
        scale, per_channel = weight * inverse_std, (-1, *[1] * (x.ndim - 1))
        return self.affine(
            x, scale.reshape(per_channel), (bias - mean * scale).reshape(per_channel)
        )

    def affine(self, x: Features, scale: Weights, shift: Weights) -> Features:
        """x * scale + shift. Those two have one shape, with as many axes as `x`."""
        x = np.broadcast_to(x, np.broadcast_shapes(x.shape, scale.shape))
        source = self._tensor(x)
        shape = self._tensors[source].shape
        if x.shape[:1] == shape[:1] and math.prod(scale.shape[1:]) == 1:  # It may then be folded.
            full, stored = (len(x), *scale.shape[1:]), (-1, *[1] * (len(shape) - 1))
        else:
            full, stored = x.shape, shape
        parameters = tuple(
            (each if each.shape == full else each + self._zeros(each, full)).reshape(stored)
            for each in (scale, shift)
        )
        return self._add(Layer("affine", source, shape, parameters=parameters)).reshape(x.shape)

    def map(self, x: Features, function: Map) -> Features:
        if function == Map():
            return x
        source = self._tensor(x)
        shape = self._tensors[source].shape
        return self._add(Layer("map", source, shape, map=function)).reshape(x.shape)

    def relu(self, x: Features) -> Features:
        return self.map(x, RELU)

    def combine(self, kind: Literal["sum", "product"], x: Features, y: Features) -> Features:
        require(x.ndim == y.ndim)  # Otherwise torch would broadcast over the batch.
        is_even = x.size == y.size
        x, y = np.broadcast_arrays(*((x, y) if x.size >= y.size else (y, x)))
        source = self._tensor(x)
        shape = self._tensors[source].shape
        y = y.reshape(shape)
        if not is_even and y.ndim == 3 and (y == y[:, :1, :1]).all():
            y = y[:, 0, 0]
        return self._add(Layer(kind, source, shape, self._tensor(y, y.shape))).reshape(x.shape)

    def reduce(self, kind: Reduction, x: Features, axes: Iterable[int]) -> Features:
        """The axes stay, with a size of 1."""
        axes = sorted(axes)
        shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
        x = self._whole(x) if kind == "maximum" else x
        terms = np.moveaxis(x, axes, range(-len(axes), 0)).reshape(math.prod(shape), -1)
        kept = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
        return self._reduce(kind, terms, kept).reshape(shape)

    def pool(self, kind: Reduction, x: Features, kernel: Shape, window: Window) -> Features:
        """A mean counts the padding as zeros, and a maximum leaves it out."""
        require(x.ndim == 3)
        patches = _patches(self._whole(x), kernel, window)
        shape = patches.shape[:3]
        return self._reduce(kind, patches.reshape(math.prod(shape), -1), shape).reshape(shape)

    def log_softmax(self, x: Features) -> Features:
        """Over all of its numbers."""
        shape = (x.size,)
        return self._add(Layer("log_softmax", self._tensor(x, shape), shape)).reshape(x.shape)

    def finish(self, logits: Features, values: Features) -> Lowered:
        if logits.ndim != 1 or values.ndim > 1:
            raise NotCoveredError("its heads do not end in a row of numbers")
        outputs = self._tensor(logits, logits.shape), self._tensor(values, (values.size,))
        shapes = logits.shape, values.shape
        return folded(Lowered(self._layers, self.observation.shape, outputs, shapes), self._zeros)

    def _suits_winograd(self, x: Features, weight: Weights, window: Window) -> bool:
        is_stem = len(x) < _FEW_PLANES and _owner(x.max()) == 0
        keeps_board = window.padding == (1, 1)  # Only then has it a backward pass.
        is_dense = (*weight.shape[2:], *window.stride, *window.dilation) == (3, 3, 1, 1, 1, 1)
        return is_dense and not is_stem and (keeps_board or self._target != "training")

    def _weighted(
        self,
        kind: str,
        source: int,
        shape: Shape,
        weight: Weights,
        bias: Weights | None,
        window: Window,
    ) -> Features:
        require(bias is None or bias.shape == shape[:1])
        parameters = weight, self._zeros(weight, shape[:1]) if bias is None else bias
        return self._add(Layer(kind, source, shape, window=window, parameters=parameters))

    def _reduce(self, kind: Reduction, terms: Features, shape: Shape) -> Features:
        """`terms` has a row for each output."""
        count, source = terms.shape[1], self._holder(terms)
        board = () if source is None else self._tensors[source].shape
        if source and len(board) == 3 and board[0] == len(terms):  # Each channel, over the board.
            pooled = self._add(Layer("maximum" if kind == "maximum" else "mean", source, board[:1]))
            return self.map(pooled, Map(scale=count if kind == "sum" else 1))
        gathering = "largest" if kind == "maximum" else "gather"
        reduced = self._tensors[self._gather(gathering, terms, _layout(shape))]
        return self.map(reduced, Map(scale=1 / count if kind == "mean" else 1))

    def _whole(self, x: Features) -> Features:
        """The same numbers, all in one tensor."""
        return self._tensors[self._tensor(x)].reshape(x.shape)

    def _holder(self, x: Features) -> int | None:
        """The tensor that has just these numbers in this order, if any does."""
        tensor = _owner(x.flat[0])
        is_same = tensor >= 0 and np.array_equal(x.ravel(), self._tensors[tensor].ravel())
        return tensor if is_same else None

    def _tensor(self, x: Features, shape: Shape | None = None) -> int:
        """A tensor that has the numbers of `x` in their order. Without `shape`, any will do."""
        require(x.size)
        tensor = self._holder(x)
        if tensor is not None and shape in (None, self._tensors[tensor].shape):
            return tensor
        return self._gather("gather", x.reshape(-1, 1), shape or _layout(x.shape))

    def _gather(self, kind: str, terms: Features, shape: Shape) -> int:
        key = kind, shape, terms.tobytes()
        if key not in self._gathered:
            owners = (terms >> _INDEX_BITS) - 1
            tensors = np.flatnonzero(np.bincount(owners.ravel() + 1)[1:]).tolist() or [0]
            sources, joined = np.full(terms.shape, -1, np.int32), np.empty(0, np.int64)
            for tensor in tensors:
                before, is_own = joined, owners == tensor
                sources[is_own] = terms[is_own] - self._tensors[tensor].flat[0] + len(before)
                joined = np.append(before, self._tensors[tensor])
            # A layer reads two tensors at most, so all but the last are joined first.
            inputs = [self._tensor(before), tensors[-1]] if len(tensors) > 1 else [*tensors, -1]
            self._add(Layer(kind, inputs[0], shape, inputs[1], sources=sources))
            self._gathered[key] = len(self._layers)
        return self._gathered[key]

    def _add(self, layer: Layer) -> Features:
        self._layers.append(layer)
        self._tensors.append(_places(len(self._layers), layer.shape))
        return self._tensors[-1]


def _places(tensor: int, shape: Shape) -> Features:
    first = (tensor + 1) << _INDEX_BITS
    return np.arange(first, first + math.prod(shape), dtype=np.int64).reshape(shape)


def _owner(place: np.int64) -> int:
    return int(place >> _INDEX_BITS) - 1


def _layout(shape: Shape) -> Shape:
    return shape if len(shape) == 3 else (math.prod(shape),)


def _board_after(x: Features, kernel: Shape, window: Window) -> Shape:
    axes = zip(x.shape[1:], kernel, *window, strict=True)
    board = tuple(
        (cells + 2 * padding - dilation * (size - 1) - 1) // stride + 1
        for cells, size, stride, padding, dilation in axes
    )
    require(min(board) > 0)
    return board


def _patches(x: Features, kernel: Shape, window: Window) -> Features:
    """[channels, height, width, kernel's height, kernel's width], by the output's cells."""
    (down, across), (above, beside), (apart, aside) = window
    padded = np.zeros((len(x), x.shape[1] + 2 * above, x.shape[2] + 2 * beside), np.int64)
    padded[:, above : above + x.shape[1], beside : beside + x.shape[2]] = x
    reach = (kernel[0] - 1) * apart + 1, (kernel[1] - 1) * aside + 1
    return sliding_window_view(padded, reach, (1, 2))[:, ::down, ::across, ::apart, ::aside]
