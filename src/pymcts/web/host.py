"""What a server offers: the positions of one game, and one player's moves and analysis."""

import random
import time
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from pymcts.arena import Player
from pymcts.arena.live import move_without_search
from pymcts.arena.parser import default_player
from pymcts.arena.players import OutsidePlayer, make_search
from pymcts.games import CHANCE, Game
from pymcts.games.game import hides_information
from pymcts.games.playthrough import Playthrough
from pymcts.search import MCTS
from pymcts.web.tables import Tables
from pymcts.web.views import View, game_view, position_view, replayed, search_view
from pymcts.web.watched_run import Snapshot, WatchedRun

MOST_SIMULATIONS = 1_000_000
MOST_SECONDS = 60.0
MOST_MEMORY_MB = 512

_SLICE = 0.12  # seconds for which a search runs before it reports, and lets another have a turn
_TREE_PERIOD = 1.5  # seconds; a tree takes longer to describe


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
        run: WatchedRun | None = None,
    ) -> None:
        self._game, self._player, self._threads, self._run = game, player, threads, run
        self._adviser = default_player(game) if player.evaluator is None else player  # analyses
        self._rng = random.Random()
        self._program_thread = ThreadPoolExecutor(1, "pymcts-opponent")
        self._new_search(self._adviser)  # What cannot be searched is refused before serving.
        self.tables = Tables(game, self._search_at_table) if hides_information(game) else None

    def describe(self) -> View:
        config = self._player.config
        budget = f"{config.seconds:g} s" if config.seconds else f"{config.simulations:,}"
        return game_view(self._game) | {
            "player": self._player.name,
            "budget": None if self._player.evaluator is None else budget,
            "has_run": self._run is not None,
        }

    def position(self, actions: list[int], start: str | None = None) -> View:
        return position_view(replayed(self._game, actions, start), self._rng)

    def training(self) -> View:
        if self._run is None:
            raise LookupError("this server's player is not a run folder")
        return self._run.view()

    def search(
        self,
        actions: list[int],
        is_move: bool,
        simulations: int | None,
        snapshot: Snapshot,
        start: str | None = None,
    ) -> Generator[View, None, None]:
        """The views of a search as it goes on. A bad request raises before the first view.

        An analysis runs to the server's limits, unless the generator is closed.
        """
        line = replayed(self._game, actions, start)[-1]
        if line.mover in (None, CHANCE):
            raise ValueError("no seat is to move after those moves")
        if is_move and self._player.evaluator is None:
            return self._move_without_search(line)
        player = self._player_of(snapshot)
        seconds: float | None = MOST_SECONDS
        if not is_move:
            simulations = MOST_SIMULATIONS
        elif simulations is None:  # Whoever started the server chose this budget.
            simulations, seconds = player.config.simulations, player.config.seconds
        return self._search_views(line, self._new_search(player), simulations, seconds, not is_move)

    def _search_at_table(self, line: Playthrough, is_hint: bool) -> Generator[View, None, None]:
        if not is_hint and self._player.evaluator is None:
            return self._move_without_search(line)
        player = self._player_of("latest")
        budget = player.config.simulations, player.config.seconds
        return self._search_views(line, self._new_search(player), *budget, with_tree=False)

    def _move_without_search(self, line: Playthrough) -> Generator[View, None, None]:
        """An outside program may think for long, so another thread waits for it."""
        if isinstance(self._player, OutsidePlayer):
            asked = self._program_thread.submit(move_without_search, self._player, line, self._rng)
            try:
                while wait([asked], _SLICE).not_done:
                    yield {"action": None}  # This lets other requests have a turn.
            finally:
                asked.cancel()
            action = asked.result()
        else:
            action = move_without_search(self._player, line, self._rng)
        yield {"action": action, "resigns": action is None}

    def _search_views(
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
        return make_search(replace(player, config=config), self._game, threads=self._threads)

    def _player_of(self, snapshot: Snapshot) -> Player:
        if self._run is not None:
            return self._run.player(snapshot)
        if snapshot != "latest":
            raise LookupError(f"there is no snapshot {snapshot}, since the player is not a run")
        return self._adviser
