"""A net as a list of layers, which the native runtime and `fused` both run. It needs no torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from pymcts.search.evaluators import NotCoveredError

Weights: TypeAlias = Any
"""A tensor of torch's or an array of NumPy's."""


@dataclass
class Layer:
    """src/cpp/backends/native/layer.h describes each kind and each field."""

    kind: str
    input: int
    size: int
    skip: int = -1
    relu: bool = False
    scale: float = 1
    shift: float = 0


class Lowered(NamedTuple):
    layers: list[Layer]
    outputs: list[int]
    """The tensors that are joined to make the logits, and last that of the values."""
    parameters: list[Weights]
    """The weights and the bias of each layer. In training, they are views of the module's own."""
    inputs: tuple[int, ...]
    logits: int
    values: int
    value_range: tuple[float, float] | None


class Features(NamedTuple):
    """What an operation takes or gives, for one row."""

    tensors: tuple[int, ...]
    """One of the list's tensors, or several flat ones of equal size side by side."""
    shape: tuple[int, ...]
    """As torch has it."""


class NoLayerError(NotCoveredError):
    """No layer does this operation on these features. The caller knows the operation's name."""


_OBSERVATION = (0,)


class LayerList:
    """Builds the list from a net's operations, in the order in which the net runs them."""

    def __init__(self, shape: tuple[int, ...], zero_bias: Callable[[Weights], Weights]) -> None:
        """`zero_bias` makes the bias for the weights of a layer that has none."""
        self.observation = Features(_OBSERVATION, shape)
        self._zero_bias = zero_bias
        self._layers: list[Layer] = []
        self._parameters: list[Weights] = []
        self._value_range: tuple[float, float] | None = None
        self._open: Features | None = None
        """The last layer's output, while it has no other reader and nothing has been added to it.
        A batch norm, a skip or a ReLU that reads it then becomes part of that layer."""

    def convolution(self, x: Features, weight: Weights, bias: Weights | None) -> Features:
        """With a square kernel, and the zero padding that keeps the board's size."""
        require(len(x.shape) == 3 and len(weight.shape) == 4)
        channels, size = len(weight), weight.shape[-1]
        require(weight.shape == (channels, x.shape[0], size, size) and size % 2 == 1)
        kind, source = "linear", _single(x)
        if x.tensors == _OBSERVATION:  # It has too few planes to fill the lanes of a vector.
            source = _single(self._layer("patches", source, x.shape, size))
        elif size != 1:
            require(size == 3)
            kind = "convolution"
        return self._weighted(kind, source, (channels, *x.shape[1:]), weight, bias)

    def linear(self, x: Features, weight: Weights, bias: Weights | None) -> Features:
        """A layer for each of the tensors in `x`, which adds the one before."""
        require(len(x.shape) == 1 and weight.shape[1:] == x.shape)
        first, *others = x.tensors
        width, shape = x.shape[0] // len(x.tensors), (len(weight),)
        total = self._weighted(
            "linear", first, shape, weight[:, :width] if others else weight, bias
        )
        for at, source in enumerate(others, 1):
            earlier, part = _single(total), weight[:, at * width : (at + 1) * width]
            total = self._weighted("linear", source, shape, part, None)
            self._layers[-1].skip = earlier
        return total

    def batch_norm(
        self, x: Features, weight: Weights, bias: Weights, mean: Weights, inverse_std: Weights
    ) -> Features:
        """Folds it into the convolution before it."""
        require(x == self._open and len(x.shape) == 3)
        require(all(each.shape == x.shape[:1] for each in (weight, bias, mean, inverse_std)))
        (kernel, offset), scale = self._parameters[-2:], weight * inverse_std
        self._parameters[-2:] = kernel * scale.reshape(-1, 1, 1, 1), (offset - mean) * scale + bias
        return x

    def relu(self, x: Features) -> Features:
        require(x == self._open)
        self._layers[-1].relu = True
        return self.shared(x)

    def residual(self, x: Features, block: Callable[[Features], Features]) -> Features:
        """relu(block(x) + x)"""
        output = block(self.shared(x))
        require(output == self._open and output.shape == x.shape and x.tensors != _OBSERVATION)
        require(self._layers[-1].skip < 0)
        self._layers[-1].skip = _single(x)
        return self.relu(output)

    def flatten(self, x: Features) -> Features:
        flat = (math.prod(x.shape),)
        if x.tensors == _OBSERVATION or x.shape == flat:
            return Features(x.tensors, flat)
        return self._layer("flatten", _single(x), flat)

    def column_sums(self, x: Features) -> Features:
        require(len(x.shape) == 3)
        return self._layer("columns", _single(x), (x.shape[0] * x.shape[2],))

    def pooled(self, x: Features, *kinds: str) -> Features:
        """Each channel's "mean" or "maximum" over the board, or both side by side."""
        require(len(x.shape) == 3 and x.tensors != _OBSERVATION)
        pools = [_single(self._layer(kind, _single(x), x.shape[:1])) for kind in kinds]
        return Features(tuple(pools), (len(pools) * x.shape[0],))

    def bounded(self, x: Features, value_range: tuple[float, float] | None) -> Features:
        require(len(x.shape) == 1)
        if value_range is None:
            return x
        low, high = value_range
        output = self._layer("squash", _single(x), x.shape)
        self._layers[-1].scale, self._layers[-1].shift = (high - low) / 2, (high + low) / 2
        self._value_range = low, high
        return output

    def shared(self, x: Features) -> Features:
        """Says that `x` has several readers, so that none of them may change it."""
        self._open = None
        return x

    def finish(self, tower: Features, logits: list[Features], values: Features) -> Lowered:
        is_row = (len(x.shape) == 1 and x.tensors > tower.tensors for x in (*logits, values))
        if not all(is_row) or len(values.tensors) > 1:
            raise NotCoveredError("its heads do not end in a row of numbers")
        outputs = [tensor for x in (*logits, values) for tensor in x.tensors]
        sizes = self.observation.shape, sum(x.shape[0] for x in logits), values.shape[0]
        return Lowered(self._layers, outputs, self._parameters, *sizes, self._value_range)

    def _weighted(
        self, kind: str, source: int, shape: tuple[int, ...], weight: Weights, bias: Weights | None
    ) -> Features:
        require(bias is None or bias.shape == shape[:1])
        self._parameters += weight, self._zero_bias(weight) if bias is None else bias
        self._open = self._layer(kind, source, shape, shape[0])
        return self._open

    def _layer(self, kind: str, source: int, shape: tuple[int, ...], size: int = 0) -> Features:
        self._layers.append(Layer(kind, source, size))
        self._open = self._value_range = None
        return Features((len(self._layers),), shape)


def require(condition: bool) -> None:
    if not condition:
        raise NoLayerError("its layers do not fit together")


def _single(x: Features) -> int:
    require(len(x.tensors) == 1)
    return x.tensors[0]
