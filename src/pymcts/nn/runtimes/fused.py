"""Runs a lowered net in float16 on an accelerator, each convolution with its skip and its ReLU.

Batch norm is folded away, and channels come last. The layers after the board stay in float32, since
they cost little and carry the game's units.
"""

import warnings

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from pymcts._support.text import first_line
from pymcts.nn.model import Model, Pair, tensor_pair
from pymcts.nn.runtimes.checks import agree
from pymcts.nn.runtimes.layers import Layer, Lowered
from pymcts.nn.runtimes.lowering import lower

_CHANNEL_STEP = 8  # Tensor cores take channels in multiples of this.
_ROWS_COMPARED = 64
_TOLERANCE = 0.1  # Far above float16's rounding in a deep tower, and far below any wrong kernel.


class FusedNet(nn.Module):
    """Takes the place of the net that it was lowered from."""

    def __init__(self, lowered: Lowered) -> None:
        super().__init__()
        self._layers, self._outputs = lowered.layers, lowered.outputs
        self._parameters_in_order = [each.clone() for each in _converted(lowered)]

    def load(self, lowered: Lowered) -> None:
        """In place, so that a graph of `forward` sees the new weights."""
        torch._foreach_copy_(self._parameters_in_order, _converted(lowered))

    def forward(self, observations: Tensor) -> Pair:
        tensors, parameters = [observations], iter(self._parameters_in_order)
        for layer in self._layers:
            x = tensors[layer.input]
            if layer.kind in ("linear", "convolution"):
                skip = tensors[layer.skip] if layer.skip >= 0 else None
                tensors.append(_weighted(x, next(parameters), next(parameters), skip, layer.relu))
            else:
                tensors.append(_unweighted(layer, x))
        *logits, values = (tensors[index] for index in self._outputs)
        return logits[0] if len(logits) == 1 else torch.cat(logits, 1), values


def _converted(lowered: Lowered) -> list[Tensor]:
    """The parameters as `FusedNet` holds them. The first kernel is padded, as the input is."""
    converted: list[Tensor] = []
    for weight, bias in zip(lowered.parameters[::2], lowered.parameters[1::2], strict=True):
        if weight.dim() == 4:
            weight = weight if converted else _padded(weight)
            weight, bias = weight.half().contiguous(memory_format=torch.channels_last), bias.half()
        converted += weight.detach(), bias.detach()
    return converted


def _padded(planes: Tensor) -> Tensor:
    return F.pad(planes, (0, 0, 0, 0, 0, -planes.shape[1] % _CHANNEL_STEP))


def _weighted(x: Tensor, weight: Tensor, bias: Tensor, skip: Tensor | None, relu: bool) -> Tensor:
    if weight.dim() == 2:
        x = F.linear(x.flatten(1).float(), weight, bias)
    elif relu and _has_fused_kernel(x, weight):
        one = 1, 1
        if skip is None:
            return torch.cudnn_convolution_relu(x, weight, bias, one, one, one, 1)
        return torch.cudnn_convolution_add_relu(x, weight, skip, 1.0, bias, one, one, one, 1)
    else:
        x = F.conv2d(x, weight, bias, padding=weight.shape[2] // 2)
    x = x if skip is None else x.add_(skip)
    return x.relu_() if relu else x


def _has_fused_kernel(x: Tensor, weight: Tensor) -> bool:
    outputs, inputs, size, _ = weight.shape
    fits = size == 3 and outputs % _CHANNEL_STEP == inputs % _CHANNEL_STEP == 0
    return fits and bool(torch.backends.cudnn.is_acceptable(x))  # type: ignore[no-untyped-call]


def _unweighted(layer: Layer, x: Tensor) -> Tensor:
    match layer.kind:
        case "patches":  # The convolution that follows reads the patches itself.
            return _padded(x.half()).contiguous(memory_format=torch.channels_last)
        case "flatten":
            return x.flatten(1).float()
        case "columns":
            return x.sum(2, dtype=torch.float32).flatten(1)
        case "mean":
            return x.mean((2, 3), dtype=torch.float32)
        case "maximum":
            return x.amax((2, 3)).float()
        case _:
            return x.tanh() * layer.scale + layer.shift


class FusedForm:
    """Runs `plain` fused, unless that changes its answers. It has the methods of `FastestForm`.

    The two are compared on the first batch of the 1st, 2nd, 4th, 8th... set of weights, since an
    untrained net is full of zeros, which hide mistakes.
    """

    def __init__(self, plain: Model) -> None:
        self._plain = plain
        self._fused = FusedNet(self._lowered(plain))
        self.net: nn.Module = plain.with_net(self._fused)
        self._loads, self._is_due = 1, True

    def __call__(self, rows: Tensor) -> Pair:
        return tensor_pair(self.net(rows))

    @property
    def is_fused(self) -> bool:
        return self.net is not self._plain

    def is_like(self, model: Model) -> bool:
        return self.is_fused and model.spec == self._plain.spec

    def take_weights(self, source: nn.Module) -> None:
        with torch.inference_mode(False), torch.no_grad():
            self._plain.load_state_dict(source.state_dict())
            self._fused.load(self._lowered(self._plain))
        self._loads += 1
        self._is_due |= self._loads.bit_count() == 1

    def wants_to_compare(self, rows: int) -> bool:
        return self._is_due and self.is_fused

    def compare(self, rows: Tensor) -> None:
        self._is_due, rows = False, rows[:_ROWS_COMPARED]
        with torch.inference_mode():
            expected = tensor_pair(self._plain(rows))
            ends = torch.tensor(self._plain.spec.value_range or [])
            usual_values = torch.cat([expected[1].flatten().cpu(), ends])
            try:
                if agree(self(rows), expected, usual_values, _TOLERANCE):
                    return
                cause = "its answers differ in float16"
            except RuntimeError as error:
                cause = first_line(error)
        self.net = self._plain
        warnings.warn(f"this net runs unfused, in float32: {cause}", RuntimeWarning, stacklevel=1)

    @staticmethod
    def _lowered(model: Model) -> Lowered:
        return lower(model, model.spec.observation_shape)
