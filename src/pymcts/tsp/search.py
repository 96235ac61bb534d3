"""Tree search over the policy: a tree for each view of each instance, on the one engine."""

import math
from dataclasses import dataclass

import numpy as np

from pymcts import _core
from pymcts.games import NativeGame
from pymcts.search import MCTS, PUCT, SearchConfig, core_rule
from pymcts.tsp.batch import Batch
from pymcts.tsp.evaluator import Completions

# Pending over all trees. Few leaves need a rollout, so it takes this many to fill a batch of those.
LEAVES = 1024
LEAST_LEAVES = 32  # in one tree
MEMORY_MB = 2048  # over all trees


@dataclass(frozen=True)
class Maximum(PUCT):
    """Backs up the best return, not the mean: src/cpp/search/rules/maximum.h."""

    c: float = 1.0
    fpu: float = 0.1
    width: float = 0.02
    """A tour that is longer by this share than the best below its parent has the lowest Q."""


@core_rule.register
def _maximum(rule: Maximum) -> _core.Maximum:
    core = _core.Maximum()
    core.c, core.width, core.fpu = rule.c, rule.width, rule.fpu
    return core


def tsp_game(distances: np.ndarray, forms: int) -> NativeGame:
    """The game of src/cpp/games/tsp.cpp, for distances [instances, from, to]."""
    instances, cities, _ = distances.shape
    options = {
        "cities": str(cities),
        "instances": str(instances),
        "forms": str(forms),
        "distances": distances.astype(">f4").tobytes().hex(),
    }
    return NativeGame(_core.tsp_table(cities), options, (_recreate, ("tsp", distances, forms)))


def search(batch: Batch, starts: np.ndarray, lengths: np.ndarray, simulations: int) -> None:
    """Improves on the greedy tours from `starts`. The batch records every tour that is built."""
    evaluator = Completions(batch, starts, lengths)
    game = tsp_game(batch.distances / evaluator.unit[:, None, None], batch.forms)
    roots = [game.next_state(game.initial_state(), view) for view in range(batch.views)]
    seconds = batch.encoding.deadline.check()
    leaves = max(LEAST_LEAVES, LEAVES // batch.views)
    config = SearchConfig(
        -(-simulations // batch.forms),
        rule=Maximum(),
        leaves=leaves,
        seconds=seconds if math.isfinite(seconds) else None,
        memory_mb=MEMORY_MB / batch.views,
        cache_mb=0,  # no two leaves are the same
    )
    # One thread: the cost is torch's overhead on small steps, and a second only fights for the GIL.
    mcts = MCTS(game, evaluator, config, batch_size=leaves * batch.views, threads=1, seed=0)
    mcts.search_many(roots)


def _recreate(_name: str, distances: np.ndarray, forms: int) -> NativeGame:
    return tsp_game(distances, forms)
