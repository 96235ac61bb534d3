"""The two kinds of work. Each covers a range of ids, and any part of it can run anywhere."""

import os
import socket
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from torch import nn

from pymcts.arena import Match, Player, games_per_opening, play_match
from pymcts.games import Game, as_seen_by
from pymcts.nn import Model, Runtime, make_evaluator
from pymcts.search import Episode, PlayConfig, SearchConfig, self_play
from pymcts.training.samples import check_episodes

Advance: TypeAlias = Callable[[float], None]
"""Takes how many more of a job's ids are done."""


@dataclass(frozen=True, eq=False)
class Bench:
    """What one worker plays with."""

    game: Game
    threads: int
    device: str
    runtime: Runtime = "torch"

    def evaluator(self, given: Any, search: SearchConfig) -> Any:
        if not isinstance(given, nn.Module):
            return given
        if isinstance(given, Model):
            if as_seen_by(self.game, given.spec.game) is not self.game:
                return given  # The arena shows a model its own planes, but not an evaluator.
            if search.canonical is not False:
                given = given.for_canonical_input()
        return make_evaluator(self.runtime, given, self.game, self.device)


@dataclass(frozen=True)
class SelfPlay:
    ids: range
    seed: int
    search: SearchConfig
    play: PlayConfig
    batch_size: int | None = None

    @property
    def searches(self) -> tuple[SearchConfig]:
        return (self.search,)

    def run(self, bench: Bench, evaluators: Sequence[Any], advance: Advance) -> list[Episode]:
        episodes = self_play(
            bench.game,
            bench.evaluator(evaluators[0], self.search),
            self.search,
            games=len(self.ids),
            first_game=self.ids.start,
            play=self.play,
            batch_size=self.batch_size,
            threads=bench.threads,
            seed=self.seed,
            on_episode=lambda _: advance(1),
        )
        check_episodes(episodes, f"process {os.getpid()} on {socket.gethostname()}")
        return episodes


@dataclass(frozen=True)
class Openings:
    """A match's openings, each played from every seat."""

    ids: range
    seed: int
    searches: tuple[SearchConfig, SearchConfig]
    opening_moves: int | None
    max_moves: int

    def run(self, bench: Bench, evaluators: Sequence[Any], advance: Advance) -> Match:
        first, second = (
            Player(name, bench.evaluator(evaluator, search), search)
            for name, evaluator, search in zip(
                ("net", "opponent"), evaluators, self.searches, strict=True
            )
        )
        each = games_per_opening(bench.game)
        return play_match(
            bench.game,
            first,
            second,
            games=len(self.ids) * each,
            first_opening=self.ids.start,
            opening_moves=self.opening_moves,
            max_moves=self.max_moves,
            seed=self.seed,
            threads=bench.threads,
            on_game=lambda _: advance(1 / each),
        )


Job: TypeAlias = SelfPlay | Openings
