"""Ties a residual net's weights, so that it answers a turned board with the turned answer.

Each channel has a direction, and turning the board moves a channel to the one whose direction is
turned alike. Weights that a turn exchanges start equal and share their gradient, so they stay
equal. The net is then a group convolution (Cohen and Welling, 2016): a step on one position
teaches it all eight forms. It is still an ordinary net to its files and its runtimes.
"""

from collections.abc import Iterator
from functools import cache
from itertools import cycle, product
from typing import NamedTuple

import torch
from torch import Tensor, nn

from pymcts.nn.spec import NetSymmetry

Direction = frozenset[tuple[int, int]]
"""Steps of (down, right). A line has two, which are opposite."""

GROUP = 8
"""No turn moves a channel out of its group of this many, so a net can grow by whole groups."""

_NONE: Direction = frozenset()
_LINE, _DIAGONAL_LINE = frozenset({(0, 1), (0, -1)}), frozenset({(1, 1), (-1, -1)})
_STEP, _DIAGONAL_STEP, _KNIGHTS_MOVE = (frozenset({step}) for step in ((0, 1), (1, 1), (1, 2)))
# With their turned forms, the directions of each row fill one group. The rows repeat.
_DIRECTIONS = (
    (_NONE, _NONE, _LINE, _DIAGONAL_LINE, _LINE),
    (_STEP, _DIAGONAL_STEP),
    (_NONE, _NONE, _LINE, _DIAGONAL_LINE, _DIAGONAL_LINE),
    (_STEP, _DIAGONAL_STEP),
    (_KNIGHTS_MOVE,),
)


class _Turn(NamedTuple):
    transposes: bool
    down: int  # -1 mirrors that axis
    right: int

    def of_direction(self, direction: Direction) -> Direction:
        steps = (step[::-1] if self.transposes else step for step in direction)
        return frozenset((down * self.down, right * self.right) for down, right in steps)

    def of_kernels(self, kernels: Tensor) -> Tensor:
        mirrored = [axis for axis, sign in ((-2, self.down), (-1, self.right)) if sign < 0]
        return (kernels.mT if self.transposes else kernels).flip(mirrored)


_TURNS = {
    "mirror": [_Turn(False, 1, 1), _Turn(False, 1, -1)],
    "square": [_Turn(*each) for each in product((False, True), (1, -1), (1, -1))],
}


class Tie(NamedTuple):
    weights: nn.Parameter
    first: Tensor
    """For each number of the flattened `weights`, the place of the first that it is tied to."""
    sizes: Tensor
    """For each of those numbers, how many are tied together with it."""

    @torch.no_grad()
    def make_equal(self) -> None:
        self.weights.copy_(self.weights.flatten()[self.first].view_as(self.weights))

    def shared(self, gradient: Tensor) -> Tensor:
        """Each number's gradient becomes the mean of those that it is tied to."""
        first, sizes = self.first.to(gradient.device), self.sizes.to(gradient)
        sums = torch.zeros_like(sizes).index_add_(0, first, gradient.flatten())
        return sums.index_select(0, first).div_(sizes).view_as(gradient)

    def share_gradient(self) -> None:
        if (gradient := self.weights.grad) is not None:
            gradient.copy_(self.shared(gradient))


class TiedLayer(NamedTuple):
    layer: nn.Module
    inputs: int = 0
    """How many sets of channels it takes: 2 after pooling, or 0 if no turn moves its inputs."""
    outputs: bool = False
    """Whether a turn moves its outputs."""


def ties(layers: list[TiedLayer], symmetry: NetSymmetry) -> Iterator[Tie]:
    for tied in layers:
        for weights in tied.layer.parameters():
            places = torch.arange(weights.numel()).view(weights.shape)
            forms = [_turned(places, tied, turn) for turn in _TURNS[symmetry]]
            first = torch.stack(forms).amin(0).flatten()
            if (sizes := first.bincount()[first]).max() > 1:
                yield Tie(weights, first.to(weights.device), sizes.to(weights))


def _turned(weights: Tensor, tied: TiedLayer, turn: _Turn) -> Tensor:
    if tied.outputs:
        weights = weights[_sources(len(weights), turn), ...]
    if tied.inputs and weights.ndim > 1:
        runs = torch.unflatten(weights, 1, (tied.inputs, -1))
        weights = runs[:, :, _sources(runs.shape[2], turn)].flatten(1, 2)
    return turn.of_kernels(weights) if weights.ndim == 4 else weights


@cache
def _sources(channels: int, turn: _Turn) -> list[int]:
    """For each channel, the one that `turn` moves to it. Any after the last group stay put."""
    sources: list[int] = []
    for _, directions in zip(range(channels // GROUP), cycle(_DIRECTIONS)):
        for direction in directions:
            forms = list(dict.fromkeys(each.of_direction(direction) for each in _TURNS["square"]))
            moved, start = [turn.of_direction(form) for form in forms], len(sources)
            sources += (start + moved.index(form) for form in forms)
    return sources + list(range(len(sources), channels))
