"""A lane, and its two kinds of job. Each covers a range of ids, any part of which runs anywhere."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from torch import nn

from pymcts.arena import Match, Player, play_match
from pymcts.arena.referee import games_per_opening
from pymcts.games import Game
from pymcts.games.gomoku import as_seen_by
from pymcts.nn.model import Model
from pymcts.nn.runtimes import Runtime, uses_device
from pymcts.nn.runtimes.choice import Choice, choose_runtime, make_evaluator
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.search import PlayConfig, SearchConfig
from pymcts.search.evaluators import gets_bytes
from pymcts.search.play import play_range
from pymcts.search.session import Session
from pymcts.search.settings import Resources
from pymcts.training.samples import PackedSamples, Targets

Advance: TypeAlias = Callable[[float], None]
"""Reports progress. It takes the amount of work that was done since the last call."""


@dataclass(eq=False)
class Lane:
    """It belongs to one thread at a time. `dataclasses.replace` gives another like it."""

    game: Game
    threads: int
    device: str
    runtime: Runtime | None = None
    _evaluators: dict[tuple[int, Runtime], Any] = field(default_factory=dict, init=False)
    _choices: dict[object, Choice] = field(default_factory=dict, init=False)
    _session: Session | None = field(default=None, init=False)

    @property
    def accelerated(self) -> bool:
        return self.device != "cpu" and uses_device(self.runtime)

    def choice_for(self, net: nn.Module) -> Choice:
        """Is made once for each architecture, since it copies the net."""
        kind = type(getattr(net, "net", net)), repr(getattr(net, "spec", None))
        if self.runtime is None and kind not in self._choices:
            self._choices[kind] = choose_runtime(net, self.game, self.device)
        return Choice(self.runtime) if self.runtime else self._choices[kind]

    def evaluator(self, given: Any, search: SearchConfig, side: int = 0) -> Any:
        """Puts a net on this lane's device and runtime. Other evaluators need no change.

        On an accelerator, each side of a match has one evaluator, which keeps its graphs and takes
        in every later net of that side. So what this returns lasts only until the next call.
        """
        if not isinstance(given, nn.Module):
            return given
        if isinstance(given, Model):
            if as_seen_by(self.game, given.spec.game) is not self.game:
                return given  # It was trained on other planes, which the arena will give it.
            if search.canonical is not False:
                given = given.for_canonical_input()
        if not self.accelerated:  # A user may have changed the net since its runtime was chosen.
            return make_evaluator(self.runtime, given, self.game, self.device)
        runtime = self.choice_for(given).runtime
        if evaluator := self._evaluators.get((side, runtime)):
            evaluator._switch_to(given)
            return evaluator
        self._evaluators[side, runtime] = make_evaluator(runtime, given, self.game, self.device)
        return self._evaluators[side, runtime]

    def evaluators(self, given: Sequence[Any], searches: Sequence[SearchConfig]) -> list[Any]:
        return list(map(self.evaluator, given, searches, range(len(given))))

    def prepare(self, net: Model, search: SearchConfig, batch_size: int) -> None:
        """Captures its graphs on the caller's thread, since cuDNN tunes itself anew on each."""
        evaluator, positions = self.evaluator(net, search), random_positions(self.game, 16)
        kind = np.uint8 if gets_bytes(evaluator, self.game) else np.float32
        evaluator._prepare(np.resize(positions, (batch_size, *positions.shape[1:])).astype(kind))

    def session(self, evaluator: Any, search: SearchConfig, batch_size: int | None) -> Session:
        resources = Resources(batch_size, self.threads)
        session = Session.configured(self.game, evaluator, search, resources, self_play=True)
        if self._session is not None:
            session.reuse_cache_of(self._session)
        self._session = session
        return session


class Played(NamedTuple):
    samples: PackedSamples
    totals: Counter[str]
    """The games, and the sums over them that `Samples` in src/cpp/engine/samples.h has."""


@dataclass(frozen=True)
class SelfPlayJob:
    """Games of self-play. The ids number the games of the whole run."""

    ids: range
    seed: int
    search: SearchConfig
    play: PlayConfig
    batch_size: int | None = None
    targets: Targets = field(default_factory=Targets)
    iteration: int = 0

    @property
    def searches(self) -> tuple[SearchConfig]:
        return (self.search,)

    def run(self, lane: Lane, evaluators: Sequence[Any], advance: Advance) -> Played:
        session = lane.session(
            lane.evaluator(evaluators[0], self.search), self.search, self.batch_size
        )
        arrays = play_range(session, self.play, self.ids, self.seed, advance)
        samples = self.targets.samples(arrays, lane.game, self.iteration)
        return Played(samples, Counter(arrays["totals"], games=len(self.ids)))

    @staticmethod
    def join(parts: Sequence[Played]) -> Played:
        totals: Counter[str] = Counter()
        for part in parts:
            totals.update(part.totals)
        return Played(PackedSamples.join([part.samples for part in parts]), totals)


@dataclass(frozen=True)
class MatchJob:
    """A match. The ids number its openings, each of which is played from every seat."""

    ids: range
    seed: int
    searches: tuple[SearchConfig, SearchConfig]
    opening_moves: int | None
    max_moves: int

    def run(self, lane: Lane, evaluators: Sequence[Any], advance: Advance) -> Match:
        placed = lane.evaluators(evaluators, self.searches)
        first, second = map(Player, ("net", "opponent"), placed, self.searches)
        each = games_per_opening(lane.game)
        return play_match(
            lane.game,
            first,
            second,
            games=len(self.ids) * each,
            first_opening=self.ids.start,
            opening_moves=self.opening_moves,
            max_moves=self.max_moves,
            seed=self.seed,
            threads=lane.threads,
            on_game=lambda _: advance(1 / each),
        )

    @staticmethod
    def join(parts: Sequence[Match]) -> Match:
        return Match.merge(parts)


Job: TypeAlias = SelfPlayJob | MatchJob
