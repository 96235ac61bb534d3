"""The two kinds of work. Each covers a range of ids, and any part of it can run anywhere."""

import os
import socket
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from torch import nn

from pymcts.arena import Match, Player, games_per_opening, play_match
from pymcts.errors import EvaluatorError
from pymcts.games import Game, as_seen_by
from pymcts.nn import Model, Runtime, make_evaluator
from pymcts.search import Episode, PlayConfig, SearchConfig, self_play

Advance: TypeAlias = Callable[[float], None]
"""Reports progress. It takes the amount of work that was done since the last call."""


@dataclass(frozen=True, eq=False)
class WorkerSetup:
    """What one worker plays with."""

    game: Game
    threads: int
    device: str
    runtime: Runtime | None = None

    def evaluator(self, given: Any, search: SearchConfig) -> Any:
        """Puts a net on this worker's device and runtime. Other evaluators need no change."""
        if not isinstance(given, nn.Module):
            return given
        if isinstance(given, Model):
            if as_seen_by(self.game, given.spec.game) is not self.game:
                return given  # It needs other planes, which the arena gives only to a bare model.
            if search.canonical is not False:
                given = given.for_canonical_input()
        return make_evaluator(self.runtime, given, self.game, self.device)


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


@dataclass(frozen=True)
class MatchJob:
    """A match. The ids number its openings, each of which is played from every seat."""

    ids: range
    seed: int
    searches: tuple[SearchConfig, SearchConfig]
    opening_moves: int | None
    max_moves: int

    def run(self, setup: WorkerSetup, evaluators: Sequence[Any], advance: Advance) -> Match:
        first, second = (
            Player(name, setup.evaluator(evaluator, search), search)
            for name, evaluator, search in zip(
                ("net", "opponent"), evaluators, self.searches, strict=True
            )
        )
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


Job: TypeAlias = SelfPlayJob | MatchJob


def check_episodes(episodes: Iterable[Episode], worker: str) -> None:
    """One NaN in the replay would spoil every later net."""
    for episode in episodes:
        for name in ("observations", "policies", "values", "search_values"):
            if not np.isfinite(getattr(episode, name)).all():
                raise EvaluatorError(f"game {episode.id} from {worker} has non-finite {name}")
