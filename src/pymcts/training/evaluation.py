"""Matches that measure the net: the gate, the reference net and the ladder.

This plays and scores them. The trainer acts on the scores.
"""

import random
import statistics
from collections.abc import Callable
from dataclasses import replace

from pymcts.arena import Player, make_player
from pymcts.arena.referee import games_per_opening
from pymcts.games import Game
from pymcts.games.length import MOST_MOVES, move_limit
from pymcts.games.playthrough import draw_opening
from pymcts.nn import load_model
from pymcts.nn.model import Model
from pymcts.nn.runtimes.copying import copy_module
from pymcts.runs.metrics import Row
from pymcts.search import PUCT, SearchConfig
from pymcts.training.config import TrainConfig
from pymcts.training.folder import TrainingFolder
from pymcts.training.lanes.jobs import Advance, MatchJob
from pymcts.training.lanes.pool import Lanes

Progress = Callable[[str, int], Advance]
"""Announces a phase of an iteration, given its name and the amount of work in it."""


class Evaluation:
    def __init__(
        self, game: Game, config: TrainConfig, folder: TrainingFolder, lanes: Lanes
    ) -> None:
        self._config = config.evaluation
        self._max_moves = match_max_moves(game, config)
        self._openings = range(-(-self._config.games // games_per_opening(game)))
        self._search = match_search(config)
        self._folder = folder
        self._game, self._lanes = game, lanes
        self._opponents = {f"pure{n}": make_player(f"pure:{n}", game) for n in self._config.ladder}
        if isinstance(reference := self._config.reference, str):
            self._opponents["reference"] = make_player(reference, game)
        if moves := self._config.opening_moves:  # If too many, fail now and not in a match.
            draw_opening(game, moves, self._max_moves, random.Random(0))

    def gate(
        self, candidate: Model, accepted: Model, seed: int, progress: Progress
    ) -> tuple[Row, bool]:
        """The metrics of the gate's match, if the run has one, and whether the candidate passes."""
        if self._config.gate is None:
            return {}, True
        row = self._match("gate", candidate, Player("best", accepted, self._search), seed, progress)
        return row, row["gate_score"] >= self._config.gate

    def measure(
        self, candidate: Model, iteration: int, seed: int, progress: Progress
    ) -> tuple[Row, float | None]:
        """The metrics of the reference and the ladder, if they are due, and the mean score."""
        row, scores = Row(), []
        for name, opponent in self._opponents_due(candidate, iteration).items():
            row |= self._match(name, candidate, opponent, seed, progress)
            scores.append(row[f"{name}_score"])
        return row, statistics.fmean(scores) if scores else None

    def _opponents_due(self, candidate: Model, iteration: int) -> dict[str, Player]:
        if iteration % self._config.every:
            return {}
        reference = self._config.reference
        is_saved = isinstance(reference, int) and reference < iteration
        if is_saved and "reference" not in self._opponents:
            path = self._folder.reference if reference else self._folder.untrained
            module = None if candidate.spec.net else copy_module(candidate.net)
            model = load_model(path, module=module, game=self._game)
            self._opponents["reference"] = Player("reference", model, self._search)
        return self._opponents

    def _match(
        self, name: str, model: Model, opponent: Player, seed: int, progress: Progress
    ) -> Row:
        searches = self._search, opponent.config
        job = MatchJob(self._openings, seed, searches, self._config.opening_moves, self._max_moves)
        pending = self._lanes.start(job, model, opponent.evaluator)
        match = pending(progress(f"{name} match", len(job.ids)))
        low, high = match.score_interval
        return {f"{name}_score": match.score, f"{name}_low": low, f"{name}_high": high}


def match_max_moves(game: Game, config: TrainConfig) -> int:
    return min(move_limit(game, config.play.max_moves), MOST_MOVES)


def match_search(config: TrainConfig) -> SearchConfig:
    """Self-play's search without its exploration."""
    search = replace(config.search, noise=None, temperature=None)
    if isinstance(search.rule, PUCT):
        caution = search.rule.caution or 0  # as in self-play
        search = replace(search, rule=replace(search.rule, forced_playouts=0, caution=caution))
    if config.evaluation.simulations is not None:
        search = replace(search, simulations=config.evaluation.simulations, seconds=None)
    return search
