"""How fast an evaluator searches, for `pymcts bench`."""

import itertools
import random
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pymcts.errors import GameError
from pymcts.games import CHANCE, Game
from pymcts.games.game import State
from pymcts.games.playthrough import Playthrough
from pymcts.search import MCTS, SearchConfig
from pymcts.search.evaluators import Evaluator, NetworkEvaluator

Use = Literal["self_play", "one_position"]

_POSITIONS = 1024
_LONGEST_LINE = 40
_AS_GOOD = 0.95  # A rate above this share of the best is within the noise of the timing.


@dataclass(frozen=True)
class Speed:
    """The rates are evaluations a second."""

    runtime: str
    threads: int
    batch_size: int
    bare_net: float | None
    self_play: float
    one_position: float


class Stopwatch:
    """Times searches of positions from random play, for about `seconds` each."""

    def __init__(self, game: Game, config: SearchConfig, seconds: float, seed: int) -> None:
        self._game = game
        # A proof would end a search early, and leave the batch short of its rows.
        self._config = replace(config, seconds=seconds, solver=False)
        self._seconds = seconds
        self._seed = seed
        self._states = _random_states(game, random.Random(seed))

    def measure(self, runtime: str, evaluator: Evaluator, threads: int, batch_size: int) -> Speed:
        def search(leaves: int | None, trees: int) -> float:
            config = replace(self._config, leaves=leaves)
            mcts = MCTS(
                self._game,
                evaluator,
                config,
                batch_size=batch_size,
                threads=threads,
                seed=self._seed,
            )
            states = itertools.cycle(self._states)

            def work() -> int:
                mcts.set_evaluator(evaluator)  # empties the cache
                results = mcts.search_many(itertools.islice(states, trees))
                return sum(result.stats.evaluations for result in results)

            if trees == 1:
                work()  # A warm-up: one tree's batches vary in size, and torch prepares each size.
            return self._rate(work)

        if isinstance(evaluator, NetworkEvaluator):
            bare = self._bare_net(evaluator, threads, batch_size)
            trees = batch_size * (2 if evaluator.accelerated else 1)  # two batches are in flight
        else:
            bare, trees = None, 4 * threads
        return Speed(runtime, threads, batch_size, bare, search(1, trees), search(None, 1))

    def _bare_net(self, net: NetworkEvaluator, threads: int, batch_size: int) -> float:
        states = itertools.islice(itertools.cycle(self._states), batch_size)
        batch = np.array([self._game.observe(state) for state in states], np.float32)
        with net.using(threads):
            net(batch)  # a warm-up
            return self._rate(lambda: len(net(batch)[0]))

    def _rate(self, work: Callable[[], int]) -> float:
        start, done = time.perf_counter(), work()
        while (spent := time.perf_counter() - start) < self._seconds:
            done += work()
        return done / spent


def best(speeds: Sequence[Speed], use: Use) -> Speed:
    """Of the settings that are about the fastest, the smallest: large batches cost strength."""
    top = max(getattr(speed, use) for speed in speeds)
    fastest = (speed for speed in speeds if getattr(speed, use) >= _AS_GOOD * top)
    return min(fastest, key=lambda speed: (speed.batch_size, speed.threads, -getattr(speed, use)))


def _random_states(game: Game, rng: random.Random) -> list[State]:
    """From the first half of each game, where a tree seldom meets the end."""
    states: list[State] = []
    for _ in range(_POSITIONS):
        positions = Playthrough.start(game).at_random(rng, 10 * _LONGEST_LINE)  # chance's too
        turns = (each.state for each in positions if each.mover != CHANCE)
        line = list(itertools.islice(turns, _LONGEST_LINE))
        states += line[len(line) // 8 : len(line) // 2 + 1]
        if len(states) >= _POSITIONS:
            break
    if not states:
        raise GameError("random play of this game met no position with a move to choose")
    rng.shuffle(states)
    return states
