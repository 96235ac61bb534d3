"""What pymcts does as an engine, whichever protocol gives the orders."""

import time
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pymcts.games import Game
from pymcts.games.go_setup import Avoided, go_avoiding
from pymcts.games.grid import EMPTY
from pymcts.games.playthrough import Playthrough
from pymcts.search import MCTS, SearchConfig, SearchResult
from pymcts.search.settings import available_cores

# What is kept back from a move's time: for the last batch, the pipe, and a busy machine.
_USED_SHARE = 0.85
_SPARE_SECONDS = 0.04
_FEWEST_MOVES_LEFT = 12
# Copying a tree as its root advances, and freeing it, both use up the move's time.
_COPIED_VISITS_PER_SECOND = 500_000  # a cautious figure: even a slow core is several times faster
_MOST_MEMORY_MB = 1024


@dataclass(frozen=True, kw_only=True)
class EnginePlayer:
    """A player, set up for one board size and komi."""

    game: Game
    evaluator: Any
    config: SearchConfig
    has_budget: bool
    """Whether the user gave one, which then holds even if the clock would allow more."""
    choose: Callable[[Playthrough], int | None]
    """Moves for a player without an evaluator."""
    searched: Game
    """`game` as the evaluator sees it."""


class AllowedMoves(NamedTuple):
    """What a search may try."""

    root: list[int]
    """Legal actions, at least one."""
    avoided: tuple[Avoided, ...] = ()
    """Moves of Go that are left out below the root too."""


def time_for_move(seconds: float, line: Playthrough) -> float:
    """One move's share of the `seconds` that are left for the game. It always leaves some."""
    empty = line.game.grid_cells(line.state).count(EMPTY)
    return seconds / max(empty / 2, _FEWEST_MOVES_LEFT)


def _copying_time(mcts: MCTS, actions: tuple[int, ...]) -> float | None:
    """The most seconds that advancing by those actions takes. None if the tree ends before."""
    node, visits = mcts.root, 0
    for action in actions:
        if (child := node.children.get(action)) is None:
            return None
        node, visits = child, visits + child.visits
    return visits / _COPIED_VISITS_PER_SECOND


class Engine:
    """The tree is kept for as long as each position that is searched follows from the last."""

    line: Playthrough
    """The controller's game so far, which the protocol keeps up to date."""
    keeps_margin = True
    """Whether a search ends well before its time is up, for the reply's way to the controller."""

    def __init__(
        self,
        prepare: Callable[[Mapping[str, object]], EnginePlayer],
        threads: int | None,
        seed: int,
    ) -> None:
        """`prepare` makes the player, given the game's options that the controller has changed."""
        self._prepare, self._threads, self._seed = prepare, threads, seed
        self._options: dict[str, object] = {}
        self._memory_mb: float | None = None
        self._root: Playthrough | None = None  # of the kept tree
        self.change_rules()

    @property
    def game(self) -> Game:
        return self._player.game

    @property
    def threads(self) -> int:
        return self._threads or available_cores()

    @property
    def searches(self) -> bool:
        return self._mcts is not None

    @property
    def mcts(self) -> MCTS:
        """Only if the player `searches`."""
        assert self._mcts is not None
        return self._mcts

    def change_rules(self, **options: object) -> None:
        """Starts a new game. None removes an option. If they are refused, nothing changes."""
        changed = self._options | options
        self._make_search(self._prepare(changed))
        self._options, self.line = changed, Playthrough.start(self.game)

    def resize(self, width: int, height: int) -> None:
        if width == height:
            self.change_rules(size=width, width=None, height=None)
        else:
            self.change_rules(size=None, width=width, height=height)

    def limit_memory(self, megabytes: float | None) -> None:
        if megabytes != self._memory_mb:
            self._memory_mb = megabytes
            self._make_search(self._player)

    def use_threads(self, threads: int) -> None:
        if threads != self._threads:
            self._threads = threads
            self._make_search(self._player)

    def forget_tree(self) -> None:
        """Frees it now, and not on the next move's time."""
        if self._mcts is not None and self._root is not None:
            self._root = None
            self._mcts._limit_roots([])
            self._mcts.search(self.game.initial_state(), simulations=0)

    def best_move(
        self, line: Playthrough, seconds: float | None, allowed: AllowedMoves | None = None
    ) -> int:
        """Answers within `seconds`, or as soon as it can."""
        if not self.searches:
            action = self._player.choose(line)
            assert action is not None
            return action if allowed is None or action in allowed.root else allowed.root[0]
        began = time.monotonic()
        state = () if self._reuse_tree(line, seconds, allowed) else (line.state,)
        return self.mcts.search(*state, **self._budget(seconds, began)).action

    def analyse(
        self,
        line: Playthrough,
        every: float,
        seconds: float | None,
        allowed: AllowedMoves | None,
        *,
        endless: bool,
        simulations: int | None = None,
    ) -> Generator[SearchResult, None, None]:
        """Snapshots of a search, which ends as that of `best_move` does unless it is `endless`.

        `simulations` takes the place of the player's own limit on those.
        """
        began = time.monotonic()
        state = () if self._reuse_tree(line, seconds, allowed) else (line.state,)
        budget = {} if endless else self._budget(seconds, began)
        if simulations is not None:
            budget["simulations"] = simulations
        return self.mcts.analyse(*state, every=every, **budget)

    def _make_search(self, player: EnginePlayer, avoided: tuple[Avoided, ...] = ()) -> None:
        mcts, config = None, player.config
        if player.evaluator is not None:
            memory = min(self._memory_mb or _MOST_MEMORY_MB, _MOST_MEMORY_MB)
            config = replace(config, memory_mb=memory, cache_mb=min(config.cache_mb, memory))
            game = go_avoiding(player.searched, avoided) if avoided else player.searched
            mcts = MCTS(game, player.evaluator, config, threads=self._threads, seed=self._seed)
            # A first search is slow, so it is made before the clock runs.
            mcts.search(game.initial_state(), simulations=2)
        self._player, self._mcts, self._avoided = player, mcts, avoided
        self._root = None

    def _reuse_tree(
        self, line: Playthrough, seconds: float | None, allowed: AllowedMoves | None
    ) -> bool:
        """Prepares a search of `line`. True if the kept tree's root has been moved there.

        A search with restricted moves neither inherits a tree nor passes its own on.
        """
        if (avoided := allowed.avoided if allowed else ()) != self._avoided:
            self._make_search(self._player, avoided)
        self.mcts._limit_roots(allowed.root if allowed else [])
        actions = line.actions_since(self._root) if self._root and not allowed else None
        self._root = None if allowed else line
        if actions is None or (cost := _copying_time(self.mcts, actions)) is None:
            return False
        if seconds is not None and cost > seconds:
            return False
        for action in actions:
            self.mcts.advance(action)
        return True

    def _budget(self, seconds: float | None, began: float) -> dict[str, Any]:
        """The limits of a search that must end within `seconds` of the time `began`."""
        own = self._player.config
        if seconds is None:
            return {"simulations": own.simulations, "seconds": own.seconds}
        if self.keeps_margin:
            seconds = _USED_SHARE * seconds - _SPARE_SECONDS
        seconds = max(min(seconds, 1e6) - (time.monotonic() - began), 1e-3)
        if not self._player.has_budget:
            return {"seconds": seconds}
        return {"simulations": own.simulations, "seconds": min(seconds, own.seconds or seconds)}
