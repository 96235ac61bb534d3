"""What a server offers: one game, one player, and the snapshots of that player's run."""

import math
import random
import time
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal, TypeAlias

from pymcts.arena import Player
from pymcts.arena.live import move_without_search
from pymcts.arena.parser import default_player
from pymcts.arena.players import OutsidePlayer, game_for
from pymcts.games import CHANCE, Game
from pymcts.games.playthrough import Playthrough
from pymcts.runs.metrics import MetricsFollower, Row
from pymcts.runs.report import summary
from pymcts.search import MCTS
from pymcts.web.views import View, game_view, position_view, replayed, search_view

MOST_SIMULATIONS = 1_000_000
MOST_SECONDS = 60.0
MOST_MEMORY_MB = 512

_SLICE = 0.12  # seconds for which a search runs before it reports, and lets another have a turn
_TREE_PERIOD = 1.5  # seconds; a tree takes longer to describe
_MOST_ROWS = 400
_RATINGS = {"elo", "elo_low", "elo_high", "mean_return"}
_CURVES = {"seconds", "policy_loss", "value_loss", *_RATINGS}

Snapshot: TypeAlias = int | Literal["latest"]


def _curves_view(rows: list[Row]) -> View:
    """The curves have every rating, but of a long run's other rows only some."""
    step = max(-(-len(rows) // _MOST_ROWS), 1)
    shown = (row for n, row in enumerate(rows) if n % step == 0 or row.keys() & _RATINGS)
    return {
        "summary": summary(rows),
        "rows": [
            {name: row[name] for name in row.keys() & _CURVES if math.isfinite(row[name])}
            for row in shown
        ],
    }


class Host:
    """One thread at a time may use it, since neither a game nor a net need allow more.

    `training` touches neither, so one further thread may call it meanwhile.
    """

    def __init__(
        self,
        game: Game,
        player: Player,
        *,
        threads: int | None = None,
        run: Path | None = None,
        load: Callable[[Path], Player] | None = None,
    ) -> None:
        """`run` is the player's folder, and `load` makes that player of one of its files."""
        self._game, self._player, self._threads = game, player, threads
        self._run, self._load = None, load
        if run is not None:
            from pymcts.runs.run import RunFolder  # which loads torch

            self._run = RunFolder(run)
        self._metrics = None if self._run is None else MetricsFollower(self._run.metrics)
        self._curves = _curves_view([])
        self._adviser = default_player(game) if player.evaluator is None else player
        self._rng, self._messenger = random.Random(), ThreadPoolExecutor(1, "pymcts-opponent")
        self._loaded = lru_cache(4)(self._read)
        self._new_search(self._adviser)  # What cannot be searched is refused before serving.

    def describe(self) -> View:
        config = self._player.config
        budget = f"{config.seconds:g} s" if config.seconds else f"{config.simulations:,}"
        return game_view(self._game) | {
            "player": self._player.name,
            "budget": None if self._player.evaluator is None else budget,
            "has_run": self._run is not None,
        }

    def position(self, actions: list[int]) -> View:
        return position_view(replayed(self._game, actions), self._rng)

    def training(self) -> View:
        if self._run is None or self._metrics is None:
            raise LookupError("this server's player is not a run folder")
        if self._metrics.has_changed and self._run.metrics.exists():
            self._curves = _curves_view(self._metrics.rows())
        return self._curves | {"snapshots": self._run.checkpoints.iterations()}

    def search(
        self, actions: list[int], is_move: bool, simulations: int | None, snapshot: Snapshot
    ) -> Generator[View, None, None]:
        """Checks the request at once. An analysis goes on to the limits, unless it is closed."""
        line = replayed(self._game, actions)[-1]
        if line.mover in (None, CHANCE):
            raise ValueError("no seat is to move after those moves")
        if is_move and self._player.evaluator is None:
            return self._unsearched(line)
        player = self._player_of(snapshot)
        seconds: float | None = MOST_SECONDS
        if not is_move:
            simulations = MOST_SIMULATIONS
        elif simulations is None:  # Whoever started the server chose this budget.
            simulations, seconds = player.config.simulations, player.config.seconds
        return self._views(line, self._new_search(player), simulations, seconds, not is_move)

    def _unsearched(self, line: Playthrough) -> Generator[View, None, None]:
        """An outside program may think for long, so another thread waits for it."""
        choose = partial(move_without_search, self._player, line, self._rng)
        if isinstance(self._player, OutsidePlayer):
            asked = self._messenger.submit(choose)
            try:
                while wait([asked], _SLICE).not_done:
                    yield {"action": None}
            finally:
                asked.cancel()
            choose = partial(asked.result)
        action = choose()
        yield {"action": action, "resigns": action is None}

    def _views(
        self,
        line: Playthrough,
        mcts: MCTS,
        simulations: int | None,
        seconds: float | None,
        with_tree: bool,
    ) -> Generator[View, None, None]:
        tree_due = 0.0
        for result in mcts.analyse(
            line.state, every=_SLICE, simulations=simulations, seconds=seconds
        ):
            is_due = time.monotonic() >= tree_due or result.stats.stopped_by is not None
            if is_due:
                tree_due = time.monotonic() + _TREE_PERIOD
            yield search_view(line, mcts, result, with_tree and is_due)

    def _new_search(self, player: Player) -> MCTS:
        config = replace(player.config, memory_mb=MOST_MEMORY_MB)
        return MCTS(game_for(player, self._game), player.evaluator, config, threads=self._threads)

    def _player_of(self, snapshot: Snapshot) -> Player:
        if self._run is None and snapshot == "latest":
            return self._adviser
        if self._run is None or snapshot not in ("latest", *self._run.checkpoints.iterations()):
            raise LookupError(f"there is no snapshot {snapshot}; a run keeps only its latest few")
        path = self._run.model if snapshot == "latest" else self._run.checkpoints.path(snapshot)
        return self._loaded(path, path.stat().st_mtime_ns)

    def _read(self, path: Path, _changed_at: int) -> Player:
        assert self._load is not None
        return self._load(path)
