"""The list of layers of a built-in net, from its settings and its stored weights, without torch.

It follows `nn.networks`, and a test holds it equal to what `lowering` makes of those modules.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pymcts.nn.layers.builder import Features, LayerList, require
from pymcts.nn.layers.layer import Lowered, Map, Weights, Window
from pymcts.nn.spec import ModelSpec, NetConfig, Sizes
from pymcts.search.evaluators import NotCoveredError

_BATCH_NORM_EPSILON = 1e-5  # torch's default

_Arrays: TypeAlias = Mapping[str, NDArray[Any]]


def lower_stored(spec: ModelSpec, state_dict: _Arrays) -> Lowered:
    """`state_dict` is that of the net inside the model."""
    if spec.net is None:
        raise NotCoveredError("it has its owner's architecture")
    if spec.algorithm == "muzero":
        raise NotCoveredError("it is a MuZero model")
    if spec.slap or spec.planes:
        raise NotCoveredError("it preprocesses its input")
    return _Blueprint(spec.net, spec.net_sizes(), state_dict).net()


class _Blueprint:
    def __init__(self, config: NetConfig, sizes: Sizes, state_dict: _Arrays) -> None:
        self._config, self._sizes = config, sizes
        self._list = LayerList(sizes.inputs, "native", lambda _, shape: np.zeros(shape, np.float32))
        parts = ("conv", "act", "val") if config.kind == "plain" else ("tower", "policy", "value")
        self._unused = _layers_in_order(state_dict, parts)

    def net(self) -> Lowered:
        if len(self._sizes.inputs) != 3:
            lowered = self._dense_net()
        else:
            lowered = self._plain_net() if self._config.kind == "plain" else self._residual_net()
        require(not self._unused)
        require(lowered.output_shapes == ((self._sizes.actions,), (self._sizes.values,)))
        return lowered

    def _residual_net(self) -> Lowered:
        config, net = self._config, self._list
        tower = self._blocks(net.relu(self._normalised(net.observation)), self._normalised)
        if config.policy_head == "dense":
            logits = self._linear(net.relu(self._normalised(tower)))
        elif config.policy_head == "moves":
            logits = self._move_logits(tower)
        else:
            logits = self._convolution(tower)
            logits = net.reduce("sum", logits, [1]) if config.policy_head == "columns" else logits
            if logits.size < self._sizes.actions:
                logits = np.append(logits, self._linear(net.reduce("mean", tower, [1, 2])))
        if config.value_head == "dense":
            summary = net.relu(self._normalised(tower))
        else:
            means = net.reduce("mean", tower, [1, 2])
            summary = np.append(means, net.reduce("maximum", tower, [1, 2]))
        return net.finish(logits.ravel(), self._values(net.relu(self._linear(summary))))

    def _move_logits(self, tower: Features) -> Features:
        net, (planes, others, sources) = self._list, self._sizes.move_sources()
        terms = self._convolution(tower).ravel()
        if others:
            terms = np.append(terms, self._linear(net.reduce("mean", tower, [1, 2])))
        require(terms.size == planes * tower[0].size + others)
        return net.reduce("sum", terms[sources], [0])

    def _dense_net(self) -> Lowered:
        net = self._list
        tower = self._blocks(net.relu(self._linear(net.observation)), self._linear)
        return net.finish(self._linear(tower), self._values(tower))

    def _plain_net(self) -> Lowered:
        net = self._list
        tower = net.observation
        for _ in range(3):
            tower = net.relu(self._convolution(tower))
        logits = self._linear(net.relu(self._convolution(tower)))
        if self._config.extra_layer:
            logits = self._linear(net.relu(logits))
        hidden = net.relu(self._linear(net.relu(self._convolution(tower))))
        return net.finish(logits, self._values(hidden))

    def _blocks(self, x: Features, layer: Callable[[Features], Features]) -> Features:
        net = self._list
        for _ in range(self._config.blocks):
            change = layer(net.relu(layer(x)))
            require(change.shape == x.shape)
            x = net.relu(net.combine("sum", change, x))
        return x

    def _values(self, x: Features) -> Features:
        if self._sizes.value_range is None:
            return self._linear(x)
        low, high = self._sizes.value_range
        squash = Map("tanh", scale=(high - low) / 2, shift=(high + low) / 2)
        return self._list.map(self._linear(x), squash)

    def _normalised(self, x: Features) -> Features:
        """A convolution, with its batch norm if the net has those."""
        if not self._config.batch_norm:
            return self._convolution(x)
        (kernel,) = self._take("weight")
        x = self._convolve(x, kernel, None)
        statistics = self._take("weight", "bias", "running_mean", "running_var")
        require(all(each.shape == x.shape[:1] for each in statistics))
        weight, bias, mean, variance = statistics
        inverse_std = 1 / np.sqrt(variance + _BATCH_NORM_EPSILON)
        return self._list.batch_norm(x, weight, bias, mean, inverse_std)

    def _convolution(self, x: Features) -> Features:
        return self._convolve(x, *self._take("weight", "bias"))

    def _convolve(self, x: Features, kernel: Weights, bias: Weights | None) -> Features:
        """With the zero padding that keeps the board's size."""
        require(kernel.ndim == 4 and kernel.shape[2] == kernel.shape[3] and kernel.shape[3] % 2)
        margin = kernel.shape[3] // 2
        return self._list.convolution(x, kernel, bias, Window(padding=(margin, margin)))

    def _linear(self, x: Features) -> Features:
        return self._list.linear(x.ravel(), *self._take("weight", "bias"))

    def _take(self, *names: str) -> list[NDArray[np.float32]]:
        """The arrays of the next layer, which must have just these."""
        layer = self._unused.pop(0) if self._unused else {}
        require(layer.keys() - {"num_batches_tracked"} == set(names))
        return [layer[name].astype(np.float32, copy=False) for name in names]


def _layers_in_order(state_dict: _Arrays, parts: tuple[str, ...]) -> list[_Arrays]:
    """The arrays of each layer: part by part, and within a part by the numbers in their names."""
    layers: dict[str, dict[str, NDArray[Any]]] = defaultdict(dict)
    for key, array in state_dict.items():
        require(key.startswith(parts) and array.dtype.kind != "c")
        layer, _, name = key.rpartition(".")
        layers[re.sub(r"\d+", lambda number: number[0].zfill(4), layer)][name] = array
    return [layers[name] for part in parts for name in sorted(layers) if name.startswith(part)]
