"""Turns a built-in net into a list of layers, which the native runtime and `fused` both run.

It reads the modules and not their settings, since a user may have changed a net after building it.
Whatever it cannot reproduce exactly is refused.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

import torch
from torch import Tensor, nn

from pymcts.nn.model import Model
from pymcts.nn.networks import (
    Bounded,
    DenseNet,
    PlainNet,
    Pooled,
    Residual,
    ResidualNet,
    SpatialPolicy,
)
from pymcts.search.evaluators import NotCoveredError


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
    parameters: list[Tensor]
    """The weights and the bias of each layer. In training, they are views of the module's own."""
    inputs: tuple[int, ...]
    logits: int
    values: int
    value_range: tuple[float, float] | None


def lower(module: nn.Module, observation_shape: Sequence[int], training: bool = False) -> Lowered:
    """Of a `Model`, this takes the net inside, and leaves the preprocessing to the caller."""
    net, shape = module, tuple(map(int, observation_shape))
    if type(module) is Model:
        net, shape = module.net, module.spec.net_sizes().inputs
    with torch.set_grad_enabled(training):
        lowered = _Lowering(shape, training).net(net)
    everywhere = nn.modules.module
    hooks = [everywhere._global_forward_hooks, everywhere._global_forward_pre_hooks]
    if training:
        hooks += [everywhere._global_backward_hooks, everywhere._global_backward_pre_hooks]
    if any(hooks):
        raise NotCoveredError("a hook is registered for all modules")
    for each in module.modules():
        hooks = [each._forward_hooks, each._forward_pre_hooks]
        hooks += [each._backward_hooks, each._backward_pre_hooks] if training else []
        if any(hooks) or any(callable(value) for value in vars(each).values()):
            raise NotCoveredError(f"its {type(each).__name__} has a hook, or a method of its own")
    return lowered


def can_lower(module: nn.Module, observation_shape: Sequence[int], training: bool = False) -> bool:
    try:
        lower(module, observation_shape, training)
    except NotCoveredError:
        return False
    return True


class _Features(NamedTuple):
    """What a module takes or gives, for one row."""

    tensors: tuple[int, ...]
    """One of the native net's tensors, or several flat ones of equal size side by side."""
    shape: tuple[int, ...]
    """As torch has it."""


_OBSERVATION = (0,)


class _Lowering:
    def __init__(self, shape: tuple[int, ...], training: bool) -> None:
        self._observation = _Features(_OBSERVATION, shape)
        self._training = training
        self._layers: list[Layer] = []
        self._parameters: list[Tensor] = []
        self._value_range: tuple[float, float] | None = None
        self._open: _Features | None = None
        """The last layer's output, while it has no other reader and nothing has been added to it.
        A batch norm, a skip or a ReLU that reads it then becomes part of that layer."""

    def net(self, net: nn.Module) -> Lowered:
        if type(net) is PlainNet:
            tower, policy, value = _parts_of(net)
        elif type(net) is ResidualNet or type(net) is DenseNet:
            tower, policy, value = net.tower, net.policy, net.value
        else:
            raise NotCoveredError(f"{type(net).__name__} is not one of pymcts's built-in nets")
        features = self._shared(self._add(tower, self._observation))
        if type(policy) is SpatialPolicy:
            logits = self._spatial_policy(policy, features)
        else:
            logits = [self._add(policy, features)]
        values = self._add(value, features)
        if any(
            len(each.shape) > 1 or each.tensors <= features.tensors for each in (*logits, values)
        ):
            raise NotCoveredError("its heads do not end in a row of numbers")
        outputs = [*(t for each in logits for t in each.tensors), self._single(values, value)]
        sizes = self._observation.shape, sum(each.shape[0] for each in logits), values.shape[0]
        return Lowered(self._layers, outputs, self._parameters, *sizes, self._value_range)

    def _add(self, module: nn.Module, x: _Features) -> _Features:
        """The output of `module`. A subclass may do anything, so only the exact types count."""
        if type(module) is nn.Sequential:
            for each in module:
                x = self._add(each, x)
            return x
        if type(module) is nn.Dropout and not (self._training and module.p):
            return x
        if type(module) is nn.Conv2d:
            return self._convolution(module, x)
        if type(module) is nn.Linear and x.shape == (module.in_features,):
            return self._linear(module, x)
        if type(module) is nn.BatchNorm2d and x == self._open and not self._training:
            return self._fold(module, x)
        if type(module) is nn.ReLU and x == self._open:
            self._layers[-1].relu = True
            return self._shared(x)
        if type(module) is Residual:
            return self._residual(module, self._shared(x))
        if type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1):
            flat = (math.prod(x.shape),)
            if x.tensors == _OBSERVATION or x.shape == flat:
                return _Features(x.tensors, flat)
            return self._layer("flatten", self._single(x, module), flat)
        if type(module) is Pooled:
            pools = self._pool("mean", x, module).tensors + self._pool("maximum", x, module).tensors
            return _Features(pools, (2 * x.shape[0],))
        if type(module) is Bounded and len(x.shape) == 1:
            return self._bounded(module, x)
        return _refuse(module)

    def _convolution(self, layer: nn.Conv2d, x: _Features) -> _Features:
        size = layer.kernel_size[0]
        settings = layer.kernel_size, layer.padding, layer.stride, layer.dilation
        is_usual = settings == ((size, size), (size // 2, size // 2), (1, 1), (1, 1)) and size % 2
        is_usual = is_usual and layer.groups == 1 and layer.padding_mode == "zeros"
        if not is_usual or len(x.shape) != 3:
            _refuse(layer)
        _require_shape(layer, layer.out_channels, x.shape[0], size, size)
        kind, source = "linear", self._single(x, layer)
        if x.tensors == _OBSERVATION:  # It has too few planes to fill the lanes of a vector.
            (source,) = self._layer("patches", source, x.shape, size).tensors
        elif size == 3:
            kind = "convolution"
        elif size != 1:
            _refuse(layer)
        shape = layer.out_channels, *x.shape[1:]
        return self._weighted(kind, source, shape, layer.weight, layer.bias)

    def _linear(self, layer: nn.Linear, x: _Features) -> _Features:
        """A layer for each of the tensors in `x`, which adds the one before."""
        _require_shape(layer, layer.out_features, layer.in_features)
        first, *others = x.tensors
        weights = [layer.weight]
        if others:
            width = layer.in_features // len(x.tensors)
            weights = [layer.weight.narrow(1, at * width, width) for at in range(len(x.tensors))]
        total = self._weighted("linear", first, (layer.out_features,), weights[0], layer.bias)
        for source, weight in zip(others, weights[1:], strict=True):
            (earlier,) = total.tensors
            total = self._weighted("linear", source, total.shape, weight, None)
            self._layers[-1].skip = earlier
        return total

    def _fold(self, norm: nn.BatchNorm2d, x: _Features) -> _Features:
        mean, variance = norm.running_mean, norm.running_var
        if mean is None or variance is None or not norm.affine:
            _refuse(norm)
        if len(x.shape) != 3 or any(t.shape != x.shape[:1] for t in (mean, variance, norm.weight)):
            _refuse(norm)
        weight, bias = self._parameters[-2:]
        scale = norm.weight * (variance.float() + norm.eps).rsqrt()
        shift = (bias - mean.float()) * scale + norm.bias
        self._parameters[-2:] = weight * scale.view(-1, 1, 1, 1), shift
        return x

    def _residual(self, block: Residual, x: _Features) -> _Features:
        output = self._add(block.layers, x)
        fits = output == self._open and output.shape == x.shape and self._layers[-1].skip < 0
        if not fits or x.tensors == _OBSERVATION:
            _refuse(block)
        self._layers[-1].skip, self._layers[-1].relu = self._single(x, block), True
        return self._shared(output)

    def _spatial_policy(self, head: SpatialPolicy, x: _Features) -> list[_Features]:
        cells = self._add(head.cells, x)
        if len(cells.shape) != 3:
            _refuse(head)
        channels, height, width = cells.shape
        kind, size = ("columns", width) if head.by_column else ("flatten", height * width)
        logits = [self._layer(kind, self._single(cells, head), (channels * size,))]
        if head.others is not None:
            logits.append(self._add(head.others, self._pool("mean", x, head)))
        return logits

    def _pool(self, kind: str, x: _Features, module: nn.Module) -> _Features:
        if len(x.shape) != 3 or x.tensors == _OBSERVATION:
            _refuse(module)
        return self._layer(kind, self._single(x, module), x.shape[:1])

    def _bounded(self, module: Bounded, x: _Features) -> _Features:
        if module.value_range is None:
            return x
        low, high = module.value_range
        output = self._layer("squash", self._single(x, module), x.shape)
        self._layers[-1].scale, self._layers[-1].shift = (high - low) / 2, (high + low) / 2
        self._value_range = low, high
        return output

    def _weighted(
        self, kind: str, source: int, shape: tuple[int, ...], weight: Tensor, bias: Tensor | None
    ) -> _Features:
        self._parameters += weight, weight.new_zeros(len(weight)) if bias is None else bias
        self._open = self._layer(kind, source, shape, shape[0])
        return self._open

    def _layer(self, kind: str, source: int, shape: tuple[int, ...], size: int = 0) -> _Features:
        self._layers.append(Layer(kind, source, size))
        self._open = self._value_range = None
        return _Features((len(self._layers),), shape)

    def _shared(self, x: _Features) -> _Features:
        self._open = None
        return x

    @staticmethod
    def _single(x: _Features, reader: nn.Module) -> int:
        if len(x.tensors) > 1:
            _refuse(reader)
        return x.tensors[0]


def _parts_of(net: PlainNet) -> tuple[nn.Module, nn.Module, nn.Module]:
    """The tower and the two heads, as `PlainNet.forward` runs them."""
    relu, flatten, dropout = nn.ReLU(), nn.Flatten(), net.dropout
    extra = [] if net.act_fc2 is None else [relu, dropout, net.act_fc2]
    value = [net.val_fc1, relu, dropout, net.val_fc2, net.bounded]
    return (
        nn.Sequential(net.conv1, relu, net.conv2, relu, net.conv3, relu),
        nn.Sequential(net.act_conv1, relu, flatten, dropout, net.act_fc1, *extra),
        nn.Sequential(net.val_conv1, relu, flatten, dropout, *value),
    )


def _require_shape(layer: nn.Conv2d | nn.Linear, *shape: int) -> None:
    """Pruning may have changed a layer's weights and not its attributes."""
    if layer.weight.shape != shape or (layer.bias is not None and layer.bias.shape != shape[:1]):
        _refuse(layer)


def _refuse(module: nn.Module) -> NoReturn:
    raise NotCoveredError(
        f"it has no layer for this {type(module).__name__}({module.extra_repr()})"
    )
