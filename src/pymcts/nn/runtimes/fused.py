"""Runs a lowered net in float16 on an accelerator, each convolution with its skip and its ReLU.

Batch norm is folded away, and channels come last. The layers after the board stay in float32, since
they cost little and carry the game's units.
"""

import math
import warnings
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pymcts._support.text import first_line
from pymcts.nn.layers.layer import Layer, Lowered, Map, Shape, Window
from pymcts.nn.layers.lowering import lower, with_net
from pymcts.nn.model import Pair, tensor_pair
from pymcts.nn.runtimes.checks import agree
from pymcts.nn.runtimes.copying import copy_weights
from pymcts.nn.spec import ModelSpec
from pymcts.search.evaluators import NotCoveredError

_CHANNEL_STEP = 8  # Tensor cores take channels in multiples of this.
_ROWS_COMPARED = 64
_TOLERANCE = 0.1  # Far above float16's rounding in a deep tower, and far below any wrong kernel.


_FUNCTIONS: dict[str, Callable[[Tensor, Map], Tensor]] = {
    "identity": lambda x, _: x,
    "clamp": lambda x, map: x.clamp(map.low, map.high),
    "leaky_relu": lambda x, map: F.leaky_relu(x, map.low),
    "elu": lambda x, map: F.elu(x, map.low),
    "tanh": lambda x, _: x.tanh(),
    "sigmoid": lambda x, _: x.sigmoid(),
    "silu": lambda x, _: F.silu(x),
    "gelu": lambda x, _: F.gelu(x),
    "gelu_by_tanh": lambda x, _: F.gelu(x, approximate="tanh"),
    "mish": lambda x, _: F.mish(x),
    "exp": lambda x, _: x.exp(),
}


class FusedNet(nn.Module):
    """Takes the place of the net that it was lowered from."""

    def __init__(self, lowered: Lowered, device: torch.device) -> None:
        super().__init__()
        self._layers = [
            layer._replace(parameters=tuple(each.clone() for each in _converted(layer)))
            for layer in lowered.layers
        ]
        self._outputs = list(zip(lowered.outputs, lowered.output_shapes, strict=True))
        sizes = [math.prod(lowered.inputs), *(math.prod(each.shape) for each in lowered.layers), 0]
        self._gathers = [
            _Gather(each, sizes[each.input] + sizes[each.other], device) for each in self._layers
        ]

    def load(self, lowered: Lowered) -> None:
        """In place, so that a graph of `forward` sees the new weights."""
        ours = [each for layer in self._layers for each in layer.parameters]
        torch._foreach_copy_(ours, [each for layer in lowered.layers for each in _converted(layer)])

    def forward(self, observations: Tensor) -> Pair:
        tensors = [observations.flatten(1)]
        for layer, gather in zip(self._layers, self._gathers, strict=True):
            x, other = tensors[layer.input], tensors[layer.other] if layer.other >= 0 else None
            tensors.append(gather(x, other) if layer.sources.size else _run(layer, x, other))
        logits, values = (tensors[index].reshape(-1, *shape) for index, shape in self._outputs)
        return logits, values


def _converted(layer: Layer) -> list[Tensor]:
    """Its parameters as `FusedNet` holds them."""
    parameters = [each.detach() for each in layer.parameters]
    if layer.kind == "convolution":
        weight, bias = parameters
        return [_on_board(_padded(weight) if weight.shape[-1] > 1 else weight), bias.half()]
    return [_on_board(each[None]) if each.dim() == 3 else each for each in parameters]


def _on_board(x: Tensor) -> Tensor:
    return x.to(torch.float16, memory_format=torch.channels_last)


def _padded(planes: Tensor) -> Tensor:
    missing = -planes.shape[1] % _CHANNEL_STEP
    return F.pad(planes, (0, 0, 0, 0, 0, missing)) if missing else planes


def _run(layer: Layer, x: Tensor, other: Tensor | None) -> Tensor:
    if other is not None and other.dim() < x.dim():
        other = other.half()[:, :, None, None]
    match layer.kind:
        case "convolution":
            weight, bias = layer.parameters
            return _convolve(x, weight, bias, other, layer.relu, layer.window)
        case "linear":
            return _finish(F.linear(x, *layer.parameters), other, layer.relu)
        case "affine":
            weight, bias = layer.parameters
            return _finish(torch.addcmul(bias, x, weight), other, layer.relu)
        case "sum" if other is not None:
            return _finish(x + other, None, layer.relu)
        case "product" if other is not None:
            return x * other
        case "mean":
            return x.mean((2, 3), dtype=torch.float32)
        case "maximum":
            return x.amax((2, 3)).float()
        case "log_softmax":
            return x.log_softmax(1)
    x = _FUNCTIONS[layer.map.function](x, layer.map)
    x = x * layer.map.scale if layer.map.scale != 1 else x
    return x + layer.map.shift if layer.map.shift else x


def _convolve(
    x: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, relu: bool, window: Window
) -> Tensor:
    x = x if x.shape[1] == weight.shape[1] else _on_board(_padded(x))
    if not (relu and _has_fused_kernel(x, weight, window)):
        return _finish(F.conv2d(x, weight, bias, *window), skip, relu)
    if skip is None:
        return torch.cudnn_convolution_relu(x, weight, bias, *window, 1)
    return torch.cudnn_convolution_add_relu(x, weight, skip, 1.0, bias, *window, 1)


def _finish(x: Tensor, skip: Tensor | None, relu: bool) -> Tensor:
    x = x if skip is None else x.add_(skip)
    return x.relu_() if relu else x


def _has_fused_kernel(x: Tensor, weight: Tensor, window: Window) -> bool:
    """Only for the shapes that are known to work on a card."""
    outputs, _, *kernel = weight.shape
    fits = kernel == [3, 3] and outputs % _CHANNEL_STEP == 0 and window == Window(padding=(1, 1))
    return fits and bool(torch.backends.cudnn.is_acceptable(x))  # type: ignore[no-untyped-call]


class _Gather:
    """Runs a layer that has `sources`, from inputs of this many numbers."""

    def __init__(self, layer: Layer, inputs: int, device: torch.device) -> None:
        self._shape, self._is_largest = layer.shape, layer.kind == "largest"
        self._has_gaps = bool((layer.sources < 0).any())
        self._terms = layer.sources.shape[-1]
        self._sources = None
        if layer.sources.size and not np.array_equal(layer.sources.ravel(), np.arange(inputs)):
            self._sources = torch.from_numpy(layer.sources.ravel() % (inputs + 1)).to(device)

    def __call__(self, x: Tensor, other: Tensor | None) -> Tensor:
        x = x.flatten(1) if other is None else torch.cat([x.flatten(1), other.flatten(1)], 1)
        if self._has_gaps:
            x = F.pad(x, (0, 1), value=-math.inf if self._is_largest else 0)
        if self._sources is not None:
            x = x.index_select(1, self._sources)
        if self._terms > 1:
            x = x.reshape(len(x), -1, self._terms)
            x = x.amax(2) if self._is_largest else x.sum(2, dtype=torch.float32)
        return _on_board(x.reshape(-1, *self._shape)) if len(self._shape) == 3 else x.float()


class FusedForm:
    """Runs `plain` fused, unless that changes its answers. It has the methods of `FastestForm`.

    The two are compared on the first batch of the 1st, 2nd, 4th, 8th... set of weights, since an
    untrained net is full of zeros, which hide mistakes.
    """

    def __init__(self, plain: nn.Module, shape: Shape, device: torch.device) -> None:
        """Raises NotCoveredError if `plain` cannot be lowered for observations of this shape."""
        self._plain, self._shape = plain, shape
        lowered = lower(plain, shape, "fused")
        self._fused, self._design = FusedNet(lowered, device), lowered.design()
        self._ends = [end for end in lowered.bounds(lowered.outputs[1]) if math.isfinite(end)]
        self.net = with_net(plain, self._fused)
        self._loads, self._is_due = 1, True

    def __call__(self, rows: Tensor) -> Pair:
        return tensor_pair((self.net if rows.shape[1:] == self._shape else self._plain)(rows))

    @property
    def is_fused(self) -> bool:
        return self.net is not self._plain

    def is_like(self, module: nn.Module) -> bool:
        """Whether it is a built-in net that differs from this one only in its weights."""
        ours, theirs = (getattr(each, "spec", None) for each in (self._plain, module))
        return self.is_fused and isinstance(ours, ModelSpec) and bool(ours.net) and ours == theirs

    def take_weights(self, source: nn.Module) -> None:
        """Raises NotCoveredError if the net now needs other layers."""
        with torch.inference_mode(False), torch.no_grad():
            copy_weights(source, self._plain)
            lowered = lower(self._plain, self._shape, "fused")
            if lowered.design() != self._design:
                raise NotCoveredError("its forward has changed")
            self._fused.load(lowered)
        self._loads += 1
        self._is_due |= self._loads.bit_count() == 1

    def wants_to_compare(self, rows: int) -> bool:
        return self._is_due and self.is_fused

    def compare(self, rows: Tensor) -> None:
        self._is_due, rows = False, rows[:_ROWS_COMPARED]
        with torch.inference_mode():
            expected = tensor_pair(self._plain(rows))
            ends = torch.tensor(self._ends)
            usual_values = torch.cat([expected[1].flatten().cpu(), ends])
            try:
                if agree(self(rows), expected, usual_values, _TOLERANCE):
                    return
                cause = "its answers differ in float16"
            except RuntimeError as error:
                cause = first_line(error)
        self.net = self._plain
        warnings.warn(f"this net runs unfused, in float32: {cause}", RuntimeWarning, stacklevel=1)
