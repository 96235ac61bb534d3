"""Makes learning independent of the unit and the zero of a game's returns.

A built-in net squashes its values into the game's range, or else has a last layer that `transform`
rescales. A user's net cannot be changed inside, so its model scales its values where they need it.
"""

import logging

import numpy as np
import torch
from torch import Tensor, nn

from pymcts.games import Game
from pymcts.nn.devices import seeded
from pymcts.nn.model import Model
from pymcts.nn.runtimes.copying import copy_module
from pymcts.search import Episode, SearchConfig, Uniform, self_play
from pymcts.search.config import TrialPlay

log = logging.getLogger("pymcts")

RANDOM_GAMES = 16
_TRIAL_ROWS, _TRIAL_STEPS, _TRIAL_RATE = 16, 40, 3e-3
_TRIAL_TARGET = 0.7  # of the way from the middle of the values to each end
_NEAR_ENOUGH = 0.2  # an error, as a share of that same way


def random_returns(game: Game, max_moves: int) -> tuple[Tensor, Tensor]:
    """Some observations of random play, and [N, values]: the returns of all its positions."""
    episodes = _random_episodes(game, max_moves)
    whole = [each for each in episodes if game.step_rewards or not each.truncated] or episodes[:1]
    returns = torch.from_numpy(np.concatenate([each.values for each in whole]))
    observations = np.concatenate([each.observations[-1:] for each in episodes])
    return torch.from_numpy(observations), returns if returns.dim() > 1 else returns.unsqueeze(1)


def typical_return(game: Game, max_moves: int) -> float:
    """The mean return of random play in a game for one, if every step had paid the median reward.

    To a net that starts at this level, only unusual rewards are a surprise. The plain mean would
    also count accidents that a search avoids, and be far too low. The states that are visited most
    would then rise first, and the agent would stay among them.
    """
    returns = [each.values.ravel() for each in _random_episodes(game, max_moves)]
    rewards = [each - game.discount * np.pad(each[1:], (0, 1)) for each in returns]
    steps_left = [np.cumsum(game.discount ** np.arange(len(each))) for each in returns]
    return float(np.median(np.concatenate(rewards)) * np.concatenate(steps_left).mean())


def _random_episodes(game: Game, max_moves: int) -> list[Episode]:
    search, play = SearchConfig(0, noise=False), TrialPlay(max_moves=max_moves)
    return self_play(game, Uniform(), search, games=RANDOM_GAMES, play=play, threads=1, seed=0)


def spread(values: Tensor) -> float:
    """The standard deviation of [N, values], pooled over the columns."""
    return float(values.cpu().double().var(0, correction=0).mean().sqrt())


def column_means(values: Tensor) -> Tensor:
    return values.cpu().double().mean(0)


def root_mean_square(numbers: Tensor) -> float:
    return float(numbers.cpu().double().square().mean().sqrt())


@torch.no_grad()
def transform(layer: nn.Linear, factor: float, offset: Tensor) -> None:
    """Makes the layer's output `factor * output + offset`."""
    layer.weight.mul_(factor)
    layer.bias.copy_((layer.bias.cpu().double() * factor + offset).float())


def fit_own_net(model: Model, observations: Tensor, returns: Tensor) -> None:
    """Sets the model's `value_units`, unless its net can give the game's own.

    Copies of the net are trained towards a high and a low value, once with its outputs read in the
    game's units, and once read as numbers from -1 to 1. The reading that gets nearer is kept.
    While all returns are equal no unit is known, which a scale of 0 records.
    """
    if not len(observations):
        return
    if ends := model.spec.value_range:
        standard = [(ends[1] - ends[0]) / 2, (ends[1] + ends[0]) / 2]
    else:
        standard = [2 * spread(returns), float(column_means(returns).mean())]
    units: list[float] | None = standard
    if standard == [1, 0]:
        units = None
    elif standard[0]:
        error = _trial_error(model, None, standard, observations)
        if error < _NEAR_ENOUGH or error <= _trial_error(model, standard, standard, observations):
            units = None
        else:
            log.info("your net's values are trained as (return - %.4g) / %.4g", *standard[::-1])
    model.spec = model.spec.model_copy(update={"value_units": units})


def _trial_error(
    model: Model, units: list[float] | None, standard: list[float], observations: Tensor
) -> float:
    """How far the values stay from their targets, in standard units."""
    (scale, middle), errors = standard, []
    device = next(model.parameters()).device
    for target in (-_TRIAL_TARGET, _TRIAL_TARGET):
        spare = copy_module(model).eval()
        spare.spec = model.spec.model_copy(update={"value_units": units})
        optimizer = torch.optim.Adam(each for each in spare.parameters() if each.requires_grad)
        with seeded(0, device), torch.backends.cudnn.flags(enabled=False):  # for an RNN's gradient
            for step in range(_TRIAL_STEPS):
                values = spare(observations[:_TRIAL_ROWS].to(device, copy=True))[1].float()
                error = ((values - middle) / scale - target).square().mean()
                if not error.requires_grad:
                    return 0
                optimizer.param_groups[0]["lr"] = 2 * _TRIAL_RATE * (1 - step / _TRIAL_STEPS)
                optimizer.zero_grad()
                torch.autograd.backward(error)
                optimizer.step()
        errors.append(error.sqrt().item())
    return float(max(errors))
