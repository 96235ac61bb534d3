"""The list of layers. src/cpp/backends/native/layer.h describes each kind and each field."""

import math
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Weights: TypeAlias = Any
"""A tensor of torch's or an array of NumPy's."""
Shape: TypeAlias = tuple[int, ...]
"""Of one row, without the batch's axis."""
Target: TypeAlias = Literal["native", "training", "fused"]
"""What will run the list. `training` is the native runtime, forwards and backwards."""

_RANGES = {"tanh": (-1, 1), "sigmoid": (0, 1), "exp": (0, math.inf)}


class Map(NamedTuple):
    """scale * function(x) + shift"""

    function: str = "identity"
    low: float = 0
    high: float = 0
    scale: float = 1
    shift: float = 0

    def bounds(self) -> tuple[float, float]:
        ends = _RANGES.get(self.function, (-math.inf, math.inf))
        ends = (self.low, self.high) if self.function == "clamp" else ends
        low, high = sorted(end * self.scale + self.shift for end in ends)
        return low, high


RELU = Map("clamp", 0, math.inf)


class Window(NamedTuple):
    """How a kernel moves over the board. Each pair is down, and then across."""

    stride: Shape = (1, 1)
    padding: Shape = (0, 0)
    dilation: Shape = (1, 1)


class Layer(NamedTuple):
    kind: str
    input: int
    shape: Shape
    """Of its output: [channels, height, width], or flat."""
    other: int = -1
    relu: bool = False
    sources: NDArray[np.int32] = np.empty(0, np.int32)
    map: Map = Map()
    window: Window = Window()
    parameters: tuple[Weights, ...] = ()
    """Its weights and its bias, if it has them."""

    def design(self) -> dict[str, object]:
        """All but the numbers of its parameters."""
        shapes = [tuple(each.shape) for each in self.parameters]
        return self._asdict() | {"sources": self.sources.tobytes(), "parameters": shapes}


class Lowered(NamedTuple):
    layers: list[Layer]
    """Tensor 0 is the flat observation, and tensor i + 1 is the output of layer i."""
    inputs: Shape
    outputs: tuple[int, int]
    """The flat tensors of the logits and of the values."""
    output_shapes: tuple[Shape, Shape]
    """As the net gives them."""

    @property
    def parameters(self) -> list[Weights]:
        return [each for layer in self.layers for each in layer.parameters]

    def design(self) -> object:
        """Is equal for two nets that differ only in the numbers of their weights."""
        return [layer.design() for layer in self.layers], self[1:]

    def bounds(self, tensor: int) -> tuple[float, float]:
        """The range that its last activation gives a tensor."""
        layer = self.layers[tensor - 1] if tensor else None
        if layer and layer.kind == "gather" and layer.other < 0:
            only_picks = layer.sources.shape[1] == 1 and layer.sources.min() >= 0
            return self.bounds(layer.input if only_picks else 0)
        return (layer.map if layer else Map()).bounds()
