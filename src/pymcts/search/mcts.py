"""Searching positions."""

from collections.abc import Iterable
from typing import Final

from pymcts import _core
from pymcts._core import Exclusive
from pymcts._support.arguments import whole
from pymcts.games import Game, State, core_root, legal_action, user_state
from pymcts.search.config import SearchConfig
from pymcts.search.evaluators import Evaluator, NotCoveredError, Rollout, as_evaluator
from pymcts.search.jobs import Searches, read_result
from pymcts.search.results import SearchResult
from pymcts.search.sampling import SamplingWatch
from pymcts.search.session import Session
from pymcts.search.settings import Resources, resolve_seed


class _KeptTree:
    def __repr__(self) -> str:
        return "<the kept tree>"


_KEPT_TREE: Final = _KeptTree()  # None could be a game's state


class MCTS:
    """Monte Carlo tree search over one game, with one evaluator.

    `batch_size` is the most positions in one call of the evaluator, and `threads` the most cores
    in use. With `pipeline`, the next batch is gathered while one is evaluated. One thread at a
    time may use an instance.
    """

    def __init__(
        self,
        game: Game,
        evaluator: Evaluator = Rollout(),
        config: SearchConfig = SearchConfig(),
        *,
        batch_size: int | None = None,
        threads: int | None = None,
        seed: int | None = None,
        pipeline: bool | None = None,
    ) -> None:
        self._game = game
        self._config = config
        self._resources = Resources(batch_size, threads, pipeline)
        self._seed = resolve_seed(seed)
        self._streams_used = 0
        self._exclusive = Exclusive("MCTS")
        self._tree: _core.Search | None = None
        self.set_evaluator(evaluator)
        self._sampling = SamplingWatch(game)

    @property
    def game(self) -> Game:
        return self._game

    @property
    def config(self) -> SearchConfig:
        return self._config

    def search(self, state: State = _KEPT_TREE) -> SearchResult:
        """Searches `state` with a fresh tree or, without one, goes on from the kept tree."""
        with self._exclusive:
            self._notice_new_weights()
            if state is _KEPT_TREE:
                core_root(self._game, self._root_state("search"))
            else:
                self._tree = self._session.tree_at(state, self._seed, *self._new_streams(1))
            assert self._tree is not None
            task = _core.SearchTask(self._tree, keep_tree=True)
            self._session.run([task])
            return read_result(task, self._root_state("search"), self._sampling)

    def advance(self, action: int) -> None:
        """Moves the kept tree's root on by an action or chance outcome, keeping that subtree."""
        with self._exclusive:
            action = legal_action(self._game, self._root_state("advance"), action)
            assert self._tree is not None
            self._tree.advance(action)

    def search_many(
        self, states: Iterable[State], *, streams: Iterable[int] | None = None
    ) -> list[SearchResult]:
        """Searches each state with a tree of its own, in shared batches. The kept tree stays.

        `streams` gives each state the number of its random sequence under the seed. Otherwise
        every search takes the next one.
        """
        with self._exclusive:
            states = list(states)
            streams = self._new_streams(len(states)) if streams is None else streams
            numbers = [whole("each stream", stream, 0, 2**64 - 1) for stream in streams]
            if len(numbers) != len(states):
                raise ValueError(f"there are {len(states)} states but {len(numbers)} streams")
            self._notice_new_weights()
            searches = Searches(self._session, self._sampling, states, self._seed, numbers)
            self._session.run(*searches.remaining())
            return searches.results()

    def set_evaluator(self, evaluator: Evaluator) -> None:
        """Drops the cache and the tree, but keeps the root's position."""
        with self._exclusive:
            self._use(evaluator)

    def _use(self, evaluator: Evaluator) -> None:
        self._session = Session.configured(
            self._game, as_evaluator(evaluator, self._game), self._config, self._resources
        )
        self._given = evaluator
        if self._tree is not None:
            self._tree.discard_tree()
            self._tree.configure(self._session.settings)

    def _notice_new_weights(self) -> None:
        try:
            changed = self._session.refresh()
        except NotCoveredError:  # A bare module has changed its layers, and needs another runtime.
            self._use(self._given)
            changed = self._session.refresh()
        if changed and self._tree is not None:
            self._tree.discard_tree()

    def _root_state(self, method: str) -> State:
        if self._tree is None:
            raise ValueError(f"{method}() has no tree to go on from: call search(state) first")
        return user_state(self._game, self._tree.root_state())

    def _new_streams(self, count: int) -> range:
        self._streams_used += count
        return range(self._streams_used - count, self._streams_used)
