"""An iteration's self-play: played by the workers, or read back if it was played before."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from pymcts.games import Game
from pymcts.nn import Model, Symmetries, canonical_openings
from pymcts.runs.metrics import Row
from pymcts.search import Episode, QuietPlay, warn_if_cut_off
from pymcts.training.config import TrainConfig
from pymcts.training.samples import Samples
from pymcts.training.state import State
from pymcts.training.workers.base import Pending, Workers
from pymcts.training.workers.jobs import Advance, SelfPlay


class Generation:
    def __init__(self, game: Game, config: TrainConfig, state: State, workers: Workers) -> None:
        self._config = config
        self._state = state
        self._workers = workers
        self._symmetries = Symmetries.of(game) if config.symmetry.mode == "replace" else None
        self._openings = canonical_openings(game) if config.symmetry.canonical_openings else None
        self._ahead: Pending | None = None
        self._since = time.perf_counter()  # From when the workers could play the games now due.

    def samples(
        self, iteration: int, is_last: bool, progress: Callable[[int], Advance]
    ) -> tuple[Samples, Row]:
        """With `overlap`, this also starts the next iteration's games, on today's weights."""
        state, overlap = self._state, self._config.workers.overlap
        stored = None
        if state.folder.replay.path(iteration).exists():
            stored = state.folder.load_samples(iteration, "playing its games again")
        games = (
            int(stored[1]["new_games"]) if stored else self._config.at(iteration).self_play.games
        )
        pending, self._ahead = self._ahead, None
        if not (stored or pending):
            self._since = time.perf_counter()
            pending = self._start(iteration, state.earlier if overlap else state.accepted)
        state.counters.games += games
        if overlap and not is_last and not state.folder.replay.path(iteration + 1).exists():
            self._ahead = self._start(iteration + 1, state.accepted)
        if stored:
            return stored
        assert pending is not None
        return self._collect(iteration, pending, progress(games))

    def _start(self, iteration: int, model: Model) -> Pending:
        config, first = self._config.at(iteration), self._state.counters.games
        play = QuietPlay.like(config.play)  # `_collect` warns, in the trainer's own process.
        play = replace(play, first_moves=self._openings) if self._openings else play
        ids = range(first, first + config.self_play.games)
        job = SelfPlay(ids, config.seed, config.search, play, config.self_play.batch_size)
        return self._workers.start(job, model)

    def _collect(self, iteration: int, pending: Pending, advance: Advance) -> tuple[Samples, Row]:
        began = time.perf_counter()
        episodes = [episode for part in pending(advance) for episode in part]
        warn_if_cut_off(episodes)
        samples = Samples.of(
            episodes, iteration, self._config.at(iteration).data.search_value_weight
        )
        if self._symmetries:
            samples = samples.canonical(self._symmetries)
        ended = time.perf_counter()
        figures = _figures(episodes, ended - self._since) | {"self_play_seconds": ended - began}
        self._since = ended
        self._state.folder.save_samples(iteration, samples, figures)
        return samples, figures


def _figures(episodes: Sequence[Episode], seconds: float) -> Row:
    games = len(episodes)
    return {
        "new_games": games,
        "new_samples": sum(len(episode.values) for episode in episodes),
        "game_length": sum(len(episode.actions) for episode in episodes) / games,
        "first_seat_return": sum(float(episode.returns[0]) for episode in episodes) / games,
        "truncated": sum(episode.truncated for episode in episodes),
        "games_per_second": games / seconds,
        "simulations_per_second": sum(episode.simulations for episode in episodes) / seconds,
        "evaluations_per_second": sum(episode.evaluations for episode in episodes) / seconds,
    }
