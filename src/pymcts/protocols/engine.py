"""What pymcts does as an engine, whichever protocol gives the orders."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pymcts.games import EMPTY, Game, Playthrough
from pymcts.search import MCTS, SearchConfig, SearchResult

# What is kept back from a move's time: for the last batch, the pipe, and a busy machine.
_USED_SHARE = 0.85
_SPARE_SECONDS = 0.04
_FEWEST_MOVES_LEFT = 12
# A tree is copied as its root moves on, and freed when it is dropped, both on the mover's clock.
_COPIED_VISITS_PER_SECOND = 500_000  # A slow core copies several times as many.
_MOST_MEMORY_MB = 1024


@dataclass(frozen=True, kw_only=True)
class Contestant:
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


def share_of(seconds: float, line: Playthrough) -> float:
    """What one move may take of the time for all the rest, which that way never runs out."""
    empty = line.game.grid_cells(line.state).count(EMPTY)
    return seconds / max(empty / 2, _FEWEST_MOVES_LEFT)


def _copying_time(mcts: MCTS, actions: Iterable[int]) -> float:
    """At most, for moving the root on by those actions."""
    node, visits = mcts.root, 0
    for action in actions:
        if (child := node.children.get(action)) is None:
            break
        node, visits = child, visits + child.visits
    return visits / _COPIED_VISITS_PER_SECOND


class Engine:
    """Plays from `line`, which the caller sets. The tree is kept while each continues the last."""

    def __init__(
        self, prepare: Callable[[Mapping[str, object]], Contestant], threads: int | None, seed: int
    ) -> None:
        """`prepare` gets the game's options that the controller has set, or removed with None."""
        self._prepare, self._threads, self._seed = prepare, threads, seed
        self._options: dict[str, object] = {}
        self._memory_mb: float | None = None
        self.change_rules()

    @property
    def game(self) -> Game:
        return self._contestant.game

    def change_rules(self, **options: object) -> None:
        """Starts a new game. If the game or the player refuses the options, nothing changes."""
        changed = self._options | options
        self._use(self._prepare(changed))
        self._options, self.line = changed, Playthrough.start(self.game)

    def resize(self, width: int, height: int) -> None:
        if width == height:
            self.change_rules(size=width, width=None, height=None)
        else:
            self.change_rules(size=None, width=width, height=height)

    def limit_memory(self, megabytes: float | None) -> None:
        if megabytes != self._memory_mb:
            self._memory_mb = megabytes
            self._use(self._contestant)

    def best_move(self, seconds: float | None, barred: int | None = None) -> int:
        """Answers within `seconds`, or as soon as it can. A search avoids the action `barred`."""
        if self._mcts is None:
            action = self._contestant.choose(self.line)
            assert action is not None
            return action
        began, start = time.monotonic(), self._follow(seconds, barred)
        return self._mcts.search(*start, **self._budget(seconds, began)).action

    def analyse(
        self, every: float, seconds: float | None, barred: int | None, *, endless: bool
    ) -> Generator[SearchResult, None, None]:
        """Snapshots of a search, which ends as that of `best_move` does unless it is `endless`."""
        began, start = time.monotonic(), self._follow(seconds, barred)
        budget = {} if endless else self._budget(seconds, began)
        return self.require_search().analyse(*start, every=every, **budget)

    def require_search(self) -> MCTS:
        if self._mcts is None:
            raise ValueError("this player does not search, so it has no analysis")
        return self._mcts

    def _use(self, contestant: Contestant) -> None:
        mcts, config = None, contestant.config
        if contestant.evaluator is not None:
            memory = min(self._memory_mb or _MOST_MEMORY_MB, _MOST_MEMORY_MB)
            config = replace(config, memory_mb=memory, cache_mb=min(config.cache_mb, memory))
            game, evaluator = contestant.searched, contestant.evaluator
            mcts = MCTS(game, evaluator, config, threads=self._threads, seed=self._seed)
            # A first search is slow, so it is made before the clock runs.
            mcts.search(game.initial_state(), simulations=2)
        self._contestant, self._mcts = contestant, mcts
        self._root: Playthrough | None = None

    def _follow(self, seconds: float | None, barred: int | None) -> list[Any]:
        """The arguments for `search`: none if the kept tree reaches `line`, and else its state."""
        mcts, line = self.require_search(), self.line
        mcts._limit_roots([] if barred is None else [a for a in line.options() if a != barred])
        actions = line.actions_since(self._root) if self._root and barred is None else None
        self._root = line if barred is None else None
        if actions is None or (seconds is not None and _copying_time(mcts, actions) > seconds):
            return [line.state]
        for action in actions:
            mcts.advance(action)
        return []

    def _budget(self, seconds: float | None, began: float) -> dict[str, Any]:
        own = self._contestant.config
        if seconds is None:
            return {"simulations": own.simulations, "seconds": own.seconds}
        seconds = _USED_SHARE * min(seconds, 1e6) - _SPARE_SECONDS - (time.monotonic() - began)
        seconds = max(seconds, 1e-3)
        if not self._contestant.has_budget:
            return {"seconds": seconds}
        return {"simulations": own.simulations, "seconds": min(seconds, own.seconds or seconds)}
