"""Turns the module of a built-in net into a list of layers.

It reads the modules and not their settings, since a user may have changed a net after building it.
Whatever it cannot reproduce exactly is refused.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import torch
from torch import nn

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
from pymcts.nn.runtimes.layers import Features, LayerList, Lowered, NoLayerError, require
from pymcts.search.evaluators import NotCoveredError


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


class _Lowering:
    def __init__(self, shape: tuple[int, ...], training: bool) -> None:
        self._list = LayerList(shape, lambda weight: weight.new_zeros(len(weight)))
        self._training = training

    def net(self, net: nn.Module) -> Lowered:
        if type(net) is PlainNet:
            tower, policy, value = _parts_of(net)
        elif type(net) is ResidualNet or type(net) is DenseNet:
            tower, policy, value = net.tower, net.policy, net.value
        else:
            raise NotCoveredError(f"{type(net).__name__} is not one of pymcts's built-in nets")
        features = self._list.shared(self._add(tower, self._list.observation))
        if type(policy) is SpatialPolicy:
            with _naming(policy):
                logits = self._spatial_policy(policy, features)
        else:
            logits = [self._add(policy, features)]
        return self._list.finish(features, logits, self._add(value, features))

    def _add(self, module: nn.Module, x: Features) -> Features:
        with _naming(module):
            return self._output(module, x)

    def _output(self, module: nn.Module, x: Features) -> Features:
        """A subclass may do anything, so only the exact types count."""
        if type(module) is nn.Sequential:
            for each in module:
                x = self._add(each, x)
            return x
        if type(module) is nn.Dropout and not (self._training and module.p):
            return x
        if type(module) is nn.Conv2d and _keeps_board(module):
            return self._list.convolution(x, module.weight, module.bias)
        if type(module) is nn.Linear:
            return self._list.linear(x, module.weight, module.bias)
        if type(module) is nn.BatchNorm2d and not self._training:
            return self._batch_norm(module, x)
        if type(module) is nn.ReLU:
            return self._list.relu(x)
        if type(module) is Residual:
            return self._list.residual(x, partial(self._add, module.layers))
        if type(module) is nn.Flatten and (module.start_dim, module.end_dim) == (1, -1):
            return self._list.flatten(x)
        if type(module) is Pooled:
            return self._list.pooled(x, "mean", "maximum")
        if type(module) is Bounded:
            return self._list.bounded(x, module.value_range)
        raise NoLayerError

    def _batch_norm(self, norm: nn.BatchNorm2d, x: Features) -> Features:
        mean, variance = norm.running_mean, norm.running_var
        if mean is None or variance is None or not norm.affine:
            raise NoLayerError
        inverse_std = (variance.float() + norm.eps).rsqrt()
        return self._list.batch_norm(x, norm.weight, norm.bias, mean.float(), inverse_std)

    def _spatial_policy(self, head: SpatialPolicy, x: Features) -> list[Features]:
        cells = self._add(head.cells, x)
        require(len(cells.shape) == 3)
        logits = [self._list.column_sums(cells) if head.by_column else self._list.flatten(cells)]
        if head.others is not None:
            logits.append(self._add(head.others, self._list.pooled(x, "mean")))
        return logits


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


def _keeps_board(layer: nn.Conv2d) -> bool:
    """By the size of its weights, since pruning may have changed those and not its attributes."""
    margin = layer.weight.shape[-1] // 2
    settings = layer.padding, layer.stride, layer.dilation, layer.groups, layer.padding_mode
    return settings == ((margin, margin), (1, 1), (1, 1), 1, "zeros")


@contextmanager
def _naming(module: nn.Module) -> Iterator[None]:
    try:
        yield
    except NoLayerError:
        raise NotCoveredError(
            f"it has no layer for this {type(module).__name__}({module.extra_repr()})"
        ) from None
