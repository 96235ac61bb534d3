"""The two kinds of work. Each covers a range of ids, and any part of it can run anywhere."""

import os
import socket
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from torch import nn

from pymcts.arena import Match, Player, games_per_opening, play_match
from pymcts.errors import EvaluatorError
from pymcts.games import Game, as_seen_by
from pymcts.nn import Model, Runtime, choose_runtime, make_evaluator
from pymcts.search import Episode, PlayConfig, SearchConfig, is_learned, self_play

Advance: TypeAlias = Callable[[float], None]
"""Reports progress. It takes the amount of work that was done since the last call."""


@dataclass(frozen=True, eq=False)
class WorkerSetup:
    """What one worker plays with. On an accelerator it belongs to one thread."""

    game: Game
    threads: int
    device: str
    runtime: Runtime | None = None
    imagines: bool = False
    """Whether the nets are MuZero's, whose searches hold the GIL whatever the game."""
    _kept: dict[tuple[int, Runtime], Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def accelerated(self) -> bool:
        return self.device != "cpu" and self.runtime in (None, "torch", "half")

    def runtime_for(self, net: nn.Module) -> Runtime:
        if is_learned(net):
            return self.runtime or "torch"
        if self.runtime is None and self.accelerated and _suits_half(net):
            return "half"
        return self.runtime or choose_runtime(net, self.game, self.device)

    def evaluator(self, given: Any, search: SearchConfig, side: int = 0) -> Any:
        """Puts a net on this worker's device and runtime. Other evaluators need no change.

        An accelerator has one evaluator for each side of a match, which takes in every later net of
        that side. So what this returns lasts only until the next call.
        """
        if not isinstance(given, nn.Module):
            return given
        if isinstance(given, Model):
            if as_seen_by(self.game, given.spec.game) is not self.game:
                return given  # It needs other planes, which the arena gives only to a bare model.
            if search.canonical is not False:
                given = given.for_canonical_input()
        runtime = self.runtime_for(given)
        if evaluator := self._kept.get((side, runtime)):
            evaluator._follow(given)
            evaluator.refresh()
            return evaluator
        evaluator = make_evaluator(runtime, given, self.game, self.device)
        if self.accelerated:
            self._kept[side, runtime] = evaluator
        return evaluator

    def evaluators(self, given: Sequence[Any], searches: Sequence[SearchConfig]) -> list[Any]:
        return list(map(self.evaluator, given, searches, range(len(given))))


def _suits_half(net: nn.Module) -> bool:
    """Whether it is a built-in net, whose values float16 holds to a thousandth of their range."""
    if not (isinstance(net, Model) and net.spec.net and net.spec.value_range):
        return False
    low, high = net.spec.value_range
    return 0.1 <= max(-low, high) <= min(high - low, 1000)


@dataclass(frozen=True)
class SelfPlayJob:
    """Games of self-play. The ids number the games of the whole run."""

    ids: range
    seed: int
    search: SearchConfig
    play: PlayConfig
    batch_size: int | None = None

    @property
    def searches(self) -> tuple[SearchConfig]:
        return (self.search,)

    def run(self, setup: WorkerSetup, evaluators: Sequence[Any], advance: Advance) -> list[Episode]:
        episodes = self_play(
            setup.game,
            setup.evaluator(evaluators[0], self.search),
            self.search,
            games=len(self.ids),
            first_game=self.ids.start,
            play=self.play,
            batch_size=self.batch_size,
            threads=setup.threads,
            seed=self.seed,
            on_episode=lambda _: advance(1),
        )
        check_episodes(episodes, f"process {os.getpid()} on {socket.gethostname()}")
        return episodes

    @staticmethod
    def join(parts: Sequence[list[Episode]]) -> list[Episode]:
        return [episode for part in parts for episode in part]


@dataclass(frozen=True)
class MatchJob:
    """A match. The ids number its openings, each of which is played from every seat."""

    ids: range
    seed: int
    searches: tuple[SearchConfig, SearchConfig]
    opening_moves: int | None
    max_moves: int

    def run(self, setup: WorkerSetup, evaluators: Sequence[Any], advance: Advance) -> Match:
        placed = setup.evaluators(evaluators, self.searches)
        first, second = map(Player, ("net", "opponent"), placed, self.searches)
        each = games_per_opening(setup.game)
        return play_match(
            setup.game,
            first,
            second,
            games=len(self.ids) * each,
            first_opening=self.ids.start,
            opening_moves=self.opening_moves,
            max_moves=self.max_moves,
            seed=self.seed,
            threads=setup.threads,
            on_game=lambda _: advance(1 / each),
        )

    @staticmethod
    def join(parts: Sequence[Match]) -> Match:
        return Match.merge(parts)


Job: TypeAlias = SelfPlayJob | MatchJob


def check_episodes(episodes: Iterable[Episode], worker: str) -> None:
    """One NaN in the replay would spoil every later net."""
    for episode in episodes:
        for name in ("observations", "policies", "values", "search_values"):
            if not np.isfinite(getattr(episode, name)).all():
                raise EvaluatorError(f"game {episode.id} from {worker} has non-finite {name}")
