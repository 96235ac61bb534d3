"""Makes learning independent of the unit and the zero of a game's returns.

A game with a `value_range` needs none of this: the built-in nets squash their values into that
range. Without one, their last layer is linear. It is stored in the game's units, and is trained in
standard ones, which leaves its outputs as they are (PopArt; van Hasselt et al., 2016).
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from pymcts.games import Game
from pymcts.nn import Model, value_layer
from pymcts.search import QuietPlay, SearchConfig, Uniform, self_play

RANDOM_GAMES = 16
_LARGE_INPUT = 2  # The mean size of a layer's inputs. In a new net it is below 1.


def unbounded_value_layer(model: Model) -> nn.Linear | None:
    """None if the game is bounded, if the net is a user's, or if its values are categorical."""
    spec = model.spec
    has_none = spec.value_range or spec.net is None or spec.algorithm == "muzero"
    return None if has_none else value_layer(model.net)


def calibrate(model: Model, game: Game, max_moves: int) -> None:
    """Moves an untrained net's values from around 0 to around the returns of random play."""
    if (layer := unbounded_value_layer(model)) is None:
        return
    search, play = SearchConfig(0, noise=False), QuietPlay(max_moves=max_moves)
    episodes = self_play(game, Uniform(), search, games=RANDOM_GAMES, play=play, threads=1, seed=0)
    returns = [each.values for each in episodes if game.step_rewards or not each.truncated]
    values = torch.from_numpy(np.concatenate(returns or [episodes[0].values]))
    values = values.reshape(-1, layer.out_features)
    if len(values):
        _transform(layer, spread(values), _mean(values))


def spread(values: Tensor) -> float:
    """The standard deviation of [N, values], pooled over the columns."""
    return float(values.double().var(0, correction=0).mean().sqrt())


@contextmanager
def standard_units(layer: nn.Linear, values: Tensor, scale: float) -> Iterator[Tensor]:
    """Yields `values` less their mean and over `scale`. Meanwhile `layer` gives its outputs so."""
    mean = _mean(values)
    _transform(layer, 1 / scale, -mean / scale)
    try:
        yield ((values - mean) / scale).float()
    finally:
        _transform(layer, scale, mean)


@contextmanager
def small_inputs(net: nn.Module, observations: Tensor) -> Iterator[None]:
    """Meanwhile, a linear layer with large inputs gets them scaled down, and its weights up.

    A net of release 0.1 reached large returns by growing all its features, and on those, one step
    of the usual size would throw its outputs far off.
    """
    sizes: dict[nn.Module, float] = {}

    def measure(layer: nn.Module, given: tuple[Tensor]) -> None:
        sizes[layer] = float(given[0].abs().mean())

    layers = [layer for layer in net.modules() if isinstance(layer, nn.Linear)]
    with ExitStack() as hooks, torch.no_grad():
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(measure))
        net.eval()(observations)
    with ExitStack() as undo:
        for layer in layers:
            if (size := sizes[layer]) > _LARGE_INPUT:
                layer.weight.data.mul_(size)
                undo.callback(layer.weight.data.div_, size)
                undo.enter_context(layer.register_forward_pre_hook(lambda _, x, by=size: x[0] / by))
        yield


def _mean(values: Tensor) -> Tensor:
    return values.double().mean(0)


@torch.no_grad()
def _transform(layer: nn.Linear, factor: float, offset: Tensor) -> None:
    """Makes the layer's output `factor * output + offset`."""
    layer.weight.mul_(factor)
    layer.bias.copy_(layer.bias.cpu().double() * factor + offset)
