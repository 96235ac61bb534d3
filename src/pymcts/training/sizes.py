"""The one rule by which the net, the search, the window and the batches follow the compute.

A recipe's own sizes suit a few minutes of two cores. A run's *effort* is how many times that much
it has, allowing for the size of the board.
"""

import math
from typing import Any, NamedTuple

from pymcts.games import Game
from pymcts.games.game import hides_information
from pymcts.games.native import NativeGame
from pymcts.search.jobs import MAX_GAMES
from pymcts.training.config import TrainConfig

USUAL_MINUTES = 2  # for a run to a number of iterations, whose sizes must not depend on that number
_USUAL_CORES = 2
_USUAL_CELLS = 64
_CORES_PER_BATCH = 4  # As many as a recipe's step of 128 rows can use, at 32 rows a thread.
# On an accelerator, learning from a sample costs about as much as this many simulations.
_FEWEST_ON_ACCELERATOR = 16
# How many cores an accelerator counts as: for each core that feeds it, and in all at most.
_CORE_EQUIVALENTS = {"cuda": (60, 1000), "mps": (4, 40)}


class Compute(NamedTuple):
    device: str
    """Its type, such as "cuda"."""
    cores: int
    minutes: float
    """Of the whole run, with its earlier starts."""


class _Tier(NamedTuple):
    effort: float
    """The least effort that gets this tier."""
    blocks: int
    channels: int
    fewest_simulations: int
    search: int
    """The factor on the recipe's simulations."""
    batch: int
    """The factor on the recipe's games in an iteration, and on its rows in a step."""
    window_share: float


_TIERS = (
    _Tier(0, 0, 0, 0, 1, 1, 0.0),
    _Tier(1.4, 3, 32, 12, 1, 1, 0.15),
    _Tier(6, 4, 32, 16, 1, 2, 0.2),
    _Tier(20, 4, 48, 24, 1, 2, 0.2),
    _Tier(100, 4, 64, 24, 1, 2, 0.3),
    _Tier(400, 6, 96, 32, 2, 4, 0.3),
    _Tier(3000, 6, 128, 32, 2, 4, 0.3),
    _Tier(10_000, 10, 128, 64, 4, 4, 0.3),
)
_MOST_REUSE = 3.0  # A longer search makes each sample dearer, so it is used more often.


def sizes_for(recipe: TrainConfig, game: Game, compute: Compute) -> dict[str, Any]:
    """Settings to lay over the recipe."""
    shape, cores = game.observation_shape, compute.cores
    cells = shape[1] * shape[2] if len(shape) == 3 else _USUAL_CELLS
    each, most = _CORE_EQUIVALENTS.get(compute.device, _CORE_EQUIVALENTS["cuda"])
    power = cores if compute.device == "cpu" else min(each * cores, most)
    effort = power / _USUAL_CORES * compute.minutes / USUAL_MINUTES
    # A larger board costs more, but it also needs a deeper net to see across it.
    effort /= max(cells / _USUAL_CELLS, 1) ** 0.5
    # Only the recipes for environments and MuZero fix their steps.
    has_fixed_steps = recipe.optimizer.steps is not None
    if has_fixed_steps or hides_information(game):  # Such games are far slower.
        effort /= 10
    tier = [each for each in _TIERS if each.effort <= effort][-1]

    usual, reuse = recipe.search.simulations or 1, recipe.optimizer.reuse
    simulations = max(tier.search * usual, tier.fewest_simulations)
    times = max(tier.batch, cores // _CORES_PER_BATCH)
    sizes: dict[str, Any] = {
        "net.blocks": max(recipe.net.blocks, tier.blocks // (2 if has_fixed_steps else 1)),
        "net.channels": max(recipe.net.channels, tier.channels),
        "net.hidden": max(recipe.net.hidden, 2 * tier.channels),
        "search.simulations": simulations,
        "self_play.games": min(times * recipe.self_play.games, MAX_GAMES),
        "data.window_share": max(recipe.data.window_share, tier.window_share),
        "optimizer.batch_size": times * recipe.optimizer.batch_size,
        "optimizer.reuse": max(min(reuse * simulations / usual, _MOST_REUSE), reuse),
    }
    if compute.device != "cpu" and not has_fixed_steps:
        sizes |= _for_accelerator(game, compute, cells, simulations)
    return sizes


def _for_accelerator(game: Game, compute: Compute, cells: int, simulations: int) -> dict[str, Any]:
    """An iteration is one lane's games, and is meant to take under a second of a large card.

    As many iterations are in play as there are lanes, so new weights start that often too.
    """
    simulations = max(simulations, _FEWEST_ON_ACCELERATOR)
    if compute.device == "mps":  # The lane and the learner take turns there.
        ahead, games, rows = 1, 1024, 512
    elif isinstance(game, NativeGame):
        # 2,048 games of Connect Four (42 cells) at 48 simulations take about a second. A larger
        # board has more moves, and each costs more.
        fitting = 2048 * (42 / cells) ** 2.5 * 48 / simulations
        games = rows = 2 ** min(max(round(math.log2(fitting)), 9), 11)
        ahead = min(max(compute.cores // (4 if games > 1024 else 2), 2), 8)
    else:
        ahead, games, rows = min(compute.cores, 8), 256 * -(-compute.cores // 8), 256
    return {
        "net.batch_norm": True,  # It costs an accelerator little, and self-play folds it away.
        "net.symmetry": None,
        "search.simulations": simulations,
        "search.canonical": False,  # Turning a position would take longer than evaluating it.
        "search.cache_mb": 16,
        "workers.overlap": ahead,
        "self_play.games": games,
        "self_play.batch_size": rows // 2,  # Two batches are in flight.
        "optimizer.batch_size": 1024,
        "optimizer.rate": 0.004,
        "optimizer.reuse": 1.0,
        "optimizer.average": 0.5,  # The weights that play are some iterations old already.
        "log.checkpoint_every": 10,
        "evaluation.every": 100,
    }
