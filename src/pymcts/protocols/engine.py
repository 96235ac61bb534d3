"""What pymcts does as an engine, whichever protocol gives the orders."""

import time
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pymcts.games import Game
from pymcts.games.go_setup import Avoided, go_avoiding
from pymcts.games.grid import EMPTY
from pymcts.games.playthrough import Playthrough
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


class Limits(NamedTuple):
    """What a search may try."""

    root: list[int]
    """Legal actions, at least one."""
    avoided: tuple[Avoided, ...] = ()
    """Moves of Go that are left out below the root too."""


def share_of(seconds: float, line: Playthrough) -> float:
    """What one move may take of the time for all the rest, which that way never runs out."""
    empty = line.game.grid_cells(line.state).count(EMPTY)
    return seconds / max(empty / 2, _FEWEST_MOVES_LEFT)


def _copying_time(mcts: MCTS, actions: tuple[int, ...]) -> float | None:
    """At most, for moving the root on by those actions. None if the tree does not reach so far."""
    node, visits = mcts.root, 0
    for action in actions:
        if (child := node.children.get(action)) is None:
            return None
        node, visits = child, visits + child.visits
    return visits / _COPIED_VISITS_PER_SECOND


class Engine:
    """Plays from `line`, which the caller sets. The tree is kept while each continues the last."""

    line: Playthrough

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

    @property
    def searches(self) -> bool:
        return self._mcts is not None

    @contextmanager
    def looking_at(self, line: Playthrough) -> Iterator[None]:
        """For a search of another position than the game's."""
        before, self.line = self.line, line
        try:
            yield
        finally:
            self.line = before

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

    def best_move(self, seconds: float | None, limits: Limits | None = None) -> int:
        """Answers within `seconds`, or as soon as it can."""
        if self._mcts is None:
            action = self._contestant.choose(self.line)
            assert action is not None
            return action if limits is None or action in limits.root else limits.root[0]
        began, start = time.monotonic(), self._follow(seconds, limits)
        return self.require_search().search(*start, **self._budget(seconds, began)).action

    def analyse(
        self, every: float, seconds: float | None, limits: Limits | None, *, endless: bool
    ) -> Generator[SearchResult, None, None]:
        """Snapshots of a search, which ends as that of `best_move` does unless it is `endless`."""
        began, start = time.monotonic(), self._follow(seconds, limits)
        budget = {} if endless else self._budget(seconds, began)
        return self.require_search().analyse(*start, every=every, **budget)

    def require_search(self) -> MCTS:
        assert self._mcts is not None
        return self._mcts

    def _use(self, contestant: Contestant, avoided: tuple[Avoided, ...] = ()) -> None:
        mcts, config = None, contestant.config
        if contestant.evaluator is not None:
            memory = min(self._memory_mb or _MOST_MEMORY_MB, _MOST_MEMORY_MB)
            config = replace(config, memory_mb=memory, cache_mb=min(config.cache_mb, memory))
            game = go_avoiding(contestant.searched, avoided) if avoided else contestant.searched
            mcts = MCTS(game, contestant.evaluator, config, threads=self._threads, seed=self._seed)
            # A first search is slow, so it is made before the clock runs.
            mcts.search(game.initial_state(), simulations=2)
        self._contestant, self._mcts, self._avoided = contestant, mcts, avoided
        self._root: Playthrough | None = None

    def _follow(self, seconds: float | None, limits: Limits | None) -> list[Any]:
        """The arguments for `search`: none if the kept tree reaches `line`, and else its state."""
        if (avoided := limits.avoided if limits else ()) != self._avoided:
            self._use(self._contestant, avoided)
        mcts, line = self.require_search(), self.line
        mcts._limit_roots(limits.root if limits else [])
        actions = line.actions_since(self._root) if self._root and not limits else None
        self._root = None if limits else line
        if actions is None or (cost := _copying_time(mcts, actions)) is None:
            return [line.state]
        if seconds is not None and cost > seconds:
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
