"""Two rewrites that speed up a convolutional net: folded batch norm, and channels last.

Neither traces the module, which keeps its own `forward`. If a rewrite does not suit that `forward`,
the call raises an error, and the plain module answers instead. The rewritten module is also
compared with the plain one on real batches.
"""

import logging
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from pymcts.nn.model import Pair, tensor_pair
from pymcts.nn.runtimes.checks import Watch, agree
from pymcts.nn.runtimes.copying import copy_module, copy_weights, has_users_code

log = logging.getLogger(__name__)

_POSITIONS_COMPARED = 32


class FastestForm:
    """Runs `plain` with as many of the rewrites as leave its answers as they are."""

    def __init__(self, plain: nn.Module) -> None:
        self.net = self._plain = plain
        layers = list(plain.modules())
        has_convolutions = any(type(layer) is nn.Conv2d for layer in layers)
        is_compiled = any(hasattr(layer, "_orig_mod") for layer in layers)
        self._candidates = _CANDIDATES if has_convolutions and not is_compiled else ()
        """The sets of rewrites that have not failed yet. A rewritten `net` uses the first."""
        self._runs_users_code = any(map(has_users_code, layers))
        self._failed: list[nn.Module] = []  # A CUDA graph may still read their weights.
        self._values: list[Tensor] = []  # What the plain module gave in each comparison.
        self._positions = self._most_rows = 0

    def __call__(self, rows: Tensor) -> Pair:
        """Several threads may call this at once."""
        net = self.net
        if net is self._plain:
            return tensor_pair(net(rows))
        try:
            return _answer(net, rows)
        except Exception as error:
            answer = tensor_pair(self._plain(rows))  # An error of the module's own leaves here.
            self._give_up(net, repr(error))
            return answer

    def take_weights(self, source: nn.Module) -> None:
        """Copies in the weights of another copy of the plain module, and folds them again."""
        with torch.inference_mode(False), torch.no_grad():
            for net in {self._plain, self.net, *self._failed}:
                copy_weights(source, net)
                layers = list(net.modules())
                norms = {each.norm_id: each for each in layers if isinstance(each, _FoldedNorm)}
                for layer in (each for each in layers if isinstance(each, _FoldedConv)):
                    weight, bias = _folded(layer, norms[layer.norm_id])
                    layer.folded_weight.copy_(weight)
                    layer.folded_bias.copy_(bias)

    def wants_to_compare(self, rows: int) -> bool:
        """A user's code is compared on the first positions, and on each largest batch so far."""
        if not self._candidates:
            return False
        is_new = self._positions < _POSITIONS_COMPARED or rows > self._most_rows
        return self.net is self._plain or (is_new and self._runs_users_code)

    def compare(self, rows: Tensor) -> None:
        """Settles on the fastest form that answers `rows` as the plain module does."""
        with torch.inference_mode(False), torch.no_grad():
            expected = _answer(self._plain, rows)
            self._values.append(expected[1].flatten())
            if (net := self.net) is not self._plain and not self._agrees(net, rows, expected):
                self._give_up(net, "its answers differ")
            if self.net is self._plain:
                self._choose(rows, expected)
        self._positions += len({row.tobytes() for row in rows.float().cpu().numpy()})
        self._most_rows = max(self._most_rows, len(rows))

    def _choose(self, rows: Tensor, expected: Pair) -> None:
        # A batch of one row allows views that no other does, so each form meets both kinds.
        others = rows[:1] if len(rows) > 1 else torch.cat([rows, rows])
        candidates = self._candidates
        for index, rewrites in enumerate(candidates):
            with suppress(Exception):
                net = copy_module(self._plain)
                if (
                    all(rewrite(net, others) for rewrite in rewrites)
                    and self._agrees(net, rows, expected)
                    and self._agrees(net, others, _answer(self._plain, others))
                ):
                    self.net, self._candidates = net, candidates[index:]
                    return
        self._candidates = ()

    def _agrees(self, net: nn.Module, rows: Tensor, expected: Pair) -> bool:
        tolerance = 1e-3 if rows.is_cpu else 1e-2  # cuDNN convolves in TF32, which has 10 bits.
        with suppress(Exception):
            return agree(_answer(net, rows), expected, torch.cat(self._values), tolerance)
        return False

    def _give_up(self, net: nn.Module, reason: str) -> None:
        if net is self.net:  # Otherwise another thread has given it up already.
            self.net, self._candidates, self._positions = self._plain, self._candidates[1:], 0
            self._failed.append(net)
            log.info("a faster form of %s was given up: %s", type(net).__name__, reason)


def _answer(net: nn.Module, rows: Tensor) -> Pair:
    return tensor_pair(net(rows.clone()))  # A `forward` may write to its input.


class _Sealed:
    """A folded convolution's output. It is no tensor, so any use but its batch norm's fails."""

    __slots__ = ("_contents",)

    def __init__(self, norm_id: object, features: Tensor) -> None:
        self._contents = {norm_id: features}

    def open(self, norm_id: object) -> Tensor:
        """Works once, and only for the batch norm that was folded in."""
        return self._contents.pop(norm_id)


class _FoldedConv(nn.Conv2d):
    """Does its batch norm's work too. `weight` and `bias` are as before, for whoever reads them."""

    folded_weight: Tensor
    folded_bias: Tensor
    norm_id: int

    def forward(self, features: Tensor) -> Any:
        normalised = self._conv_forward(features, self.folded_weight, self.folded_bias)
        return _Sealed(self.norm_id, normalised)


class _FoldedNorm(nn.BatchNorm2d, nn.Identity):
    norm_id: int

    def forward(self, sealed: Any) -> Tensor:
        return _Sealed.open(sealed, self.norm_id)


def _fold_batch_norm(net: nn.Module, rows: Tensor) -> bool:
    """Folds each batch norm that alone reads a convolution's output. Says whether any does."""
    pairs = _convolutions_and_norms(net, rows)
    if pairs and _fold(net, pairs, rows):
        return True
    return sum(_fold(net, [pair], rows) for pair in pairs) > 0


def _convolutions_and_norms(net: nn.Module, rows: Tensor) -> list[tuple[Any, Any]]:
    """Each batch norm that is seen to take a convolution's output, with that convolution."""
    outputs: dict[nn.Module, Tensor] = {}
    sources: dict[nn.Module, nn.Module] = {}

    def note(layer: nn.Module, inputs: tuple[Any, ...], output: Tensor) -> None:
        if type(layer) is nn.Conv2d:
            outputs[layer] = output
        elif inputs and not layer.training and layer.running_mean is not None:
            sources.update({source: layer for source in outputs if outputs[source] is inputs[0]})

    hooks = [
        layer.register_forward_hook(note)
        for layer in net.modules()
        if type(layer) in (nn.Conv2d, nn.BatchNorm2d) and not has_users_code(layer)
    ]
    _answer(net, rows)
    for hook in hooks:
        hook.remove()
    norms = list(sources.values())
    return [(source, norm) for source, norm in sources.items() if norms.count(norm) == 1]


def _fold(net: nn.Module, pairs: list[tuple[Any, Any]], rows: Tensor) -> bool:
    """Folds all of `pairs`, or none if `net` then fails.

    The layers change class in place, so that every reference to them sees the change.
    """
    for convolution, norm in pairs:
        convolution.folded_weight, convolution.folded_bias = _folded(convolution, norm)
        convolution.norm_id = norm.norm_id = id(norm)
        convolution.__class__, norm.__class__ = _FoldedConv, _FoldedNorm
    with suppress(Exception):
        _answer(net, rows)
        return True
    for convolution, norm in pairs:
        convolution.__class__, norm.__class__ = nn.Conv2d, nn.BatchNorm2d
    return False


def _folded(convolution: nn.Conv2d, norm: Any) -> Pair:
    statistics = norm.running_mean, norm.running_var, norm.eps
    return fuse_conv_bn_weights(
        convolution.weight, convolution.bias, *statistics, norm.weight, norm.bias
    )


def _channels_last(net: nn.Module, rows: Tensor) -> bool:
    """Refuses a net that reads strides, or that may hide such a thing behind a branch."""
    with Watch() as watch:
        _answer(net, rows)
    for layer in net.modules():
        if type(layer) in (nn.Conv2d, _FoldedConv):
            for weight in layer.parameters():
                if weight.dim() == 4:
                    weight.data = weight.data.to(memory_format=torch.channels_last)
    return not (watch.read_layout or watch.read)


_CANDIDATES: tuple[tuple[Callable[[nn.Module, Tensor], bool], ...], ...] = (
    (_fold_batch_norm, _channels_last),
    (_fold_batch_norm,),
    (_channels_last,),
)
