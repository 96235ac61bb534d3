"""The torch calls that have layers, by name, each with torch's own parameters.

A tensor that depends on the observation arrives as `Features`, and any other as itself. Whatever a
function here cannot reproduce exactly raises NoLayerError, or TypeError for an unknown argument.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from pymcts.nn.layers.builder import Features, LayerList, Reduction, require
from pymcts.nn.layers.layer import RELU, Map, Shape, Window

Operand: TypeAlias = Features | Tensor | float
Operation: TypeAlias = Callable[..., Features]


def _conv2d(
    net: LayerList,
    input: Features,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Features:
    require(_are_weights(weight, bias))
    if groups > 1:  # as one convolution, with zeros between the groups
        blocks = weight.chunk(groups)
        width = weight.shape[1]
        weight = torch.cat(
            [
                F.pad(block, (0, 0, 0, 0, group * width, (groups - 1 - group) * width))
                for group, block in enumerate(blocks)
            ]
        )
    if padding == "same":  # An even kernel has more of it after the board than before.
        totals = [
            apart * (size - 1)
            for apart, size in zip(_pair(dilation), weight.shape[2:], strict=True)
        ]
        padding = [total // 2 for total in totals]
        input = np.pad(input, [(0, 0), *((0, total % 2) for total in totals)])
    window = Window(_pair(stride), _pair(0 if padding == "valid" else padding), _pair(dilation))
    return net.convolution(input, weight, bias, window)


def _linear(
    net: LayerList, input: Features, weight: Tensor, bias: Tensor | None = None
) -> Features:
    require(_are_weights(weight, bias))
    return net.linear(input, weight, bias)


def _matmul(net: LayerList, input: Features, other: Tensor) -> Features:
    require(_are_weights(other) and other.ndim in (1, 2))
    if other.ndim == 1:
        return net.linear(input, other[None], None).squeeze(-1)
    return net.linear(input, other.T, None)


def _batch_norm(
    net: LayerList,
    input: Features,
    running_mean: Tensor,
    running_var: Tensor,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Features:
    require(not training and _are_weights(running_mean, running_var, weight, bias))
    scale, shift = 1 if weight is None else weight, 0 if bias is None else bias
    return net.batch_norm(input, scale, shift, running_mean, (running_var + eps).rsqrt())


def _add(net: LayerList, input: Operand, other: Operand, *, alpha: float = 1) -> Features:
    other = other if alpha == 1 else _times(net, other, alpha)
    x, y = (input, other) if isinstance(input, np.ndarray) else (other, input)
    assert isinstance(x, np.ndarray)
    if isinstance(y, np.ndarray):
        return net.combine("sum", x, y)
    if isinstance(y, Tensor):
        shift = _for_one_row(y, x)
        return net.affine(x, torch.ones_like(shift), shift)
    return net.map(x, Map(shift=_number(y)))


def _mul(net: LayerList, input: Operand, other: Operand) -> Features:
    x, y = (input, other) if isinstance(input, np.ndarray) else (other, input)
    assert isinstance(x, np.ndarray)
    if isinstance(y, np.ndarray):
        return net.combine("product", x, y)
    if isinstance(y, Tensor):
        scale = _for_one_row(y, x)
        return net.affine(x, scale, torch.zeros_like(scale))
    return net.map(x, Map(scale=_number(y)))


def _times(net: LayerList, x: Operand, factor: float) -> Operand:
    return _mul(net, x, factor) if isinstance(x, np.ndarray) else x * float(factor)


def _div(net: LayerList, input: Features, other: Tensor | float) -> Features:
    require(not isinstance(other, np.ndarray))
    return _mul(net, input, 1 / other)


def _clamp(net: LayerList, input: Features, min: Any = None, max: Any = None) -> Features:
    low, high = (
        -math.inf if min is None else _number(min),
        math.inf if max is None else _number(max),
    )
    return net.map(input, Map("clamp", low, high))


def _pow(net: LayerList, input: Features, exponent: float) -> Features:
    require(_number(exponent) == 2)
    return net.combine("product", input, input)


def _filled(number: float, net: LayerList, input: Features) -> Features:
    return net.map(np.zeros_like(input), Map(shift=number))


def _hardsigmoid(net: LayerList, input: Features) -> Features:
    return net.map(input, Map("clamp", -3, 3, scale=1 / 6, shift=0.5))


def _prelu(net: LayerList, input: Features, weight: Tensor) -> Features:
    slopes = weight.reshape(-1, *[1] * (input.ndim - 1))
    return _add(net, _mul(net, net.relu(input), 1 - slopes), _mul(net, input, slopes))


def _log_softmax(
    net: LayerList, input: Features, dim: int | None = None, dtype: Any = None, _stacklevel: int = 0
) -> Features:
    require(dtype in (None, torch.float32) and (dim is not None or input.ndim == 1))
    (axis,) = _axes(input, 1 if dim is None else dim)
    require(input.shape[axis] == input.size)
    return net.log_softmax(input)


def _softmax(net: LayerList, input: Features, *args: Any, **kwargs: Any) -> Features:
    return net.map(_log_softmax(net, input, *args, **kwargs), Map("exp"))


def _reduce(
    kind: Reduction, net: LayerList, input: Features, dim: Any, keepdim: bool = False
) -> Features:
    axes = _axes(input, dim)
    reduced = net.reduce(kind, input, axes)
    return reduced if keepdim else reduced.squeeze(axes)


def _max_pool2d(
    net: LayerList,
    input: Features,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Features:
    require(not ceil_mode and not return_indices)
    window = Window(_pair(stride or kernel_size), _pair(padding), _pair(dilation))
    return net.pool("maximum", input, _pair(kernel_size), window)


def _avg_pool2d(
    net: LayerList,
    input: Features,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Features:
    window = Window(_pair(stride or kernel_size), _pair(padding))
    require(not (ceil_mode or divisor_override) and (count_include_pad or not any(window.padding)))
    return net.pool("mean", input, _pair(kernel_size), window)


def _adaptive_pool(
    kind: Reduction, net: LayerList, input: Features, output_size: Any, return_indices: bool = False
) -> Features:
    (_, height, width), (down, across) = input.shape, _pair(output_size)
    require(not return_indices and height % down == width % across == 0)
    kernel = height // down, width // across
    return net.pool(kind, input, kernel, Window(kernel))


def _activation(describe: Callable[..., Map]) -> Operation:
    return lambda net, input, *args, **kwargs: net.map(input, describe(*args, **kwargs))


_GELUS = {"none": Map("gelu"), "tanh": Map("gelu_by_tanh")}
_SELU = Map("elu", 1.6732632423543772, scale=1.0507009873554805)
_ACTIVATIONS: dict[str, Any] = {
    "relu": lambda: RELU,
    "relu6": lambda: Map("clamp", 0, 6),
    "hardtanh": lambda min_val=-1, max_val=1: Map("clamp", _number(min_val), _number(max_val)),
    "leaky_relu": lambda negative_slope=0.01: Map("leaky_relu", _number(negative_slope)),
    "elu": lambda alpha=1: Map("elu", _number(alpha)),
    "selu": lambda: _SELU,
    "gelu": lambda approximate="none": _GELUS[approximate],
    "neg": lambda: Map(scale=-1),
    "tanh": lambda: Map("tanh"),
    "sigmoid": lambda: Map("sigmoid"),
    "silu": lambda: Map("silu"),
    "mish": lambda: Map("mish"),
    "exp": lambda: Map("exp"),
}

OPERATIONS: dict[str, Operation] = {
    **{name: _activation(describe) for name, describe in _ACTIVATIONS.items()},
    "conv2d": _conv2d,
    "linear": _linear,
    "matmul": _matmul,
    "batch_norm": _batch_norm,
    "add": _add,
    "sub": lambda net, input, other, *, alpha=1: _add(net, input, other, alpha=-alpha),
    "__rsub__": lambda net, input, other: _add(net, other, input, alpha=-1),
    "mul": _mul,
    "div": _div,
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda net, input, max: _clamp(net, input, None, max),
    "pow": _pow,
    "square": partial(_pow, exponent=2),
    "zeros_like": partial(_filled, 0),
    "ones_like": partial(_filled, 1),
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda net, input: net.combine("product", input, _hardsigmoid(net, input)),
    "prelu": _prelu,
    "log_softmax": _log_softmax,
    "softmax": _softmax,
    "sum": partial(_reduce, "sum"),
    "mean": partial(_reduce, "mean"),
    "amax": partial(_reduce, "maximum"),
    "max_pool2d": _max_pool2d,
    "avg_pool2d": _avg_pool2d,
    "adaptive_avg_pool2d": partial(_adaptive_pool, "mean"),
    "adaptive_max_pool2d": partial(_adaptive_pool, "maximum"),
}


def _are_weights(*given: object) -> bool:
    return all(x is None or (isinstance(x, Tensor) and x.dtype == torch.float32) for x in given)


def _for_one_row(constant: Tensor, x: Features) -> Tensor:
    """With the axes of `x`, as torch would broadcast it. It must be the same for every row."""
    shape = (1,) * (x.ndim + 1 - constant.ndim) + constant.shape
    require(len(shape) == x.ndim + 1 and shape[0] == 1)
    require(
        constant.ndim == 0 or torch.promote_types(constant.dtype, torch.float32) == torch.float32
    )
    return constant.reshape(shape[1:]).float()


def _number(given: object) -> float:
    require(isinstance(given, int | float | np.integer | np.floating))
    return float(given)  # type: ignore[arg-type]


def _pair(given: Any) -> Shape:
    sizes = given if isinstance(given, tuple | list) else (given,)
    require(len(sizes) <= 2)
    return int(sizes[0]), int(sizes[-1])


def _axes(x: Features, dim: Any) -> Shape:
    """From torch's, which count the batch's axis, to those of one row."""
    axes = tuple(int(each) % (x.ndim + 1) - 1 for each in np.atleast_1d(dim))
    require(axes and min(axes) >= 0)
    return axes
