"""Self-play, and a short audited run of it that needs no network."""

import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymcts._core import Exclusive, GameRange
from pymcts.games import Game
from pymcts.games.game import State, value_size
from pymcts.search.config import PlayConfig, SearchConfig, TrialPlay
from pymcts.search.determinism import DeterminismCheck
from pymcts.search.evaluators import Evaluator, Observations, Rollout, as_evaluator
from pymcts.search.jobs import Games
from pymcts.search.results import Episode
from pymcts.search.session import Session
from pymcts.search.settings import Resources
from pymcts.search.windows import training_windows

_REPORT_PERIOD = 0.25  # seconds


def self_play(
    game: Game,
    evaluator: Evaluator = Rollout(),
    config: SearchConfig = SearchConfig(),
    *,
    games: int = 1,
    first_game: int = 0,
    starts: Iterable[State] | None = None,
    play: PlayConfig = PlayConfig(),
    batch_size: int | None = None,
    threads: int | None = None,
    seed: int | None = None,
    pipeline: bool | None = None,
    audit: bool = False,
    on_episode: Callable[[Episode], None] | None = None,
) -> list[Episode]:
    """Plays `games` games side by side, and returns them in order of their ids.

    Ids count from `first_game`, and a game's random numbers depend only on its id and `seed`.
    With `starts`, the game whose id is i begins at `starts[i % len(starts)]`. `on_episode` sees
    each game as it ends. `audit` checks every batch against the engine's log.
    """
    resources = Resources(batch_size, threads, pipeline)
    evaluator = as_evaluator(evaluator, game)
    session = Session.configured(game, evaluator, config, resources, self_play=True, audit=audit)
    with Exclusive("self_play").hold():
        session.refresh()
        playing = Games(
            session,
            play,
            games=games,
            first_game=first_game,
            starts=starts,
            seed=seed,
            audit=audit,
            on_episode=on_episode,
        )
        session.run(*playing.remaining())
        return playing.results()


def play_range(
    session: Session, play: PlayConfig, ids: range, seed: int, advance: Callable[[int], None]
) -> dict[str, Any]:
    """The games of `self_play`, as the packed arrays of src/cpp/engine/samples.h.

    No game becomes a Python object. `advance` gets the number of games that have ended since
    it was last called.
    """
    game, sampling = session.game, DeterminismCheck(session.game)
    games = GameRange(session.core, session.play_settings(play), seed, ids.start, len(ids))
    with Exclusive("self_play").hold():
        with closing(session.start(games)) as loop:
            is_over = False
            while not is_over:
                is_over = loop.go_on(until=time.monotonic() + _REPORT_PERIOD)
                advance(len(loop.scheduler.drain_finished()))
        arrays = games.samples()
    sampling.check(game.initial_state(), arrays.pop("first_actions"), is_root=False)
    return arrays


class Audited(NamedTuple):
    games: int
    evaluations: int
    windows: int


def audit_trial(game: Game, seed: int = 0) -> Audited:
    """Raises AuditError, or says how much was audited."""
    low, high = game.value_range or (-1, 1)

    def evaluate(observations: Observations) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        # A different value for each position, so that a misdirected reply shows.
        shares = np.array([zlib.crc32(row.tobytes()) / 2**32 for row in observations])
        values = np.repeat(low + (high - low) * shares[:, None], value_size(game), axis=1)
        return np.zeros((len(observations), game.num_actions), np.float32), values

    # More games than slots and two batches in flight: the most ways for a leaf to go astray.
    episodes = self_play(
        game,
        evaluate,
        SearchConfig(simulations=8, leaves=2),
        games=12,
        play=TrialPlay(max_moves=100),
        batch_size=8,
        pipeline=True,
        seed=seed,
        audit=True,
    )
    windows = sum(1 for _ in training_windows(episodes, 6, 4, audit=True))
    return Audited(len(episodes), sum(episode.evaluations for episode in episodes), windows)
