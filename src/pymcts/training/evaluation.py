"""Matches that measure the net: the gate, the reference net and the ladder."""

import random
import statistics
from collections.abc import Callable
from dataclasses import replace

from pymcts.arena import MOST_MOVES, Match, Player, draw_opening, games_per_opening, make_player
from pymcts.games import Game
from pymcts.nn import Model, TensorFile, load_weights, save_model
from pymcts.runs.metrics import Row
from pymcts.search import PUCT, SearchConfig
from pymcts.training.config import TrainConfig
from pymcts.training.state import State
from pymcts.training.workers.jobs import Openings

Play = Callable[..., list[Match]]
"""Takes a label, a job and its evaluators; returns the job's parts."""


class Evaluation:
    def __init__(self, game: Game, config: TrainConfig, state: State, play: Play) -> None:
        self._config = config.evaluation
        self._max_moves = min(config.play.max_moves, MOST_MOVES)
        self._openings = range(-(-self._config.games // games_per_opening(game)))
        self._search = _match_search(config)
        self._state = state
        self._play = play
        self._opponents = {f"pure{n}": make_player(f"pure:{n}", game) for n in self._config.ladder}
        if isinstance(reference := self._config.reference, str):
            self._opponents["reference"] = make_player(reference, game)
        if moves := self._config.opening_moves:  # Too many fail now, not at the first match.
            draw_opening(game, moves, self._max_moves, random.Random(0))

    def judge(self, candidate: Model, iteration: int, seed: int) -> Row:
        """Accepts the candidate unless the gate bars it, and plays the matches that are due."""
        state, counters, config = self._state, self._state.counters, self._config
        row: Row = {}
        if config.gate is not None and iteration % config.gate_every == 0:
            row |= self._match(
                "gate", candidate, Player("best", state.accepted, self._search), seed
            )
        state.earlier = state.accepted
        if config.gate is None or row.get("gate_score", 0) >= config.gate:
            state.accepted, counters.accepted = candidate, iteration

        opponents = self._due(iteration)
        for name, opponent in opponents.items():
            row |= self._match(name, candidate, opponent, seed)
        if config.gate is not None:
            counters.best = counters.accepted
        elif opponents:
            score = statistics.fmean(row[f"{name}_score"] for name in opponents)
            if score >= counters.best_score:
                counters.best, counters.best_score = iteration, score
        if config.reference == iteration:
            save_model(candidate, state.folder.reference)
        return row | {"accepted": counters.accepted}

    def _due(self, iteration: int) -> dict[str, Player]:
        if iteration % self._config.every:
            return {}
        reference, folder = self._config.reference, self._state.folder
        is_saved = isinstance(reference, int) and reference < iteration
        if is_saved and "reference" not in self._opponents:
            path = folder.reference if reference else folder.untrained
            model = self._state.snapshot()
            load_weights(model, TensorFile.read(path, "model").group("model"), str(path))
            self._opponents["reference"] = Player("reference", model, self._search)
        return self._opponents

    def _match(self, name: str, model: Model, opponent: Player, seed: int) -> Row:
        searches = self._search, opponent.config
        job = Openings(self._openings, seed, searches, self._config.opening_moves, self._max_moves)
        match = Match.merge(self._play(f"{name} match", job, model, opponent.evaluator))
        low, high = match.score_interval
        return {f"{name}_score": match.score, f"{name}_low": low, f"{name}_high": high}


def _match_search(config: TrainConfig) -> SearchConfig:
    """Self-play's search without its exploration."""
    search = replace(config.search, noise=None, temperature=None)
    if isinstance(search.rule, PUCT):
        search = replace(search, rule=replace(search.rule, forced_playouts=0))
    if config.evaluation.simulations is not None:
        search = replace(search, simulations=config.evaluation.simulations, seconds=None)
    return search
