"""Searching positions."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Final

from pymcts import _core
from pymcts._core import Exclusive
from pymcts._support.arguments import checked_seed, real, whole
from pymcts._support.dice import resolve_seed
from pymcts.games import CHANCE, Game
from pymcts.games.game import State, legal_action
from pymcts.games.native import core_root, user_state
from pymcts.search.config import SearchConfig
from pymcts.search.determinism import DeterminismCheck
from pymcts.search.evaluators import Evaluator, NotCoveredError, Rollout, as_evaluator
from pymcts.search.jobs import Searches, read_result
from pymcts.search.loop import BatchLoop
from pymcts.search.results import Line, SearchResult
from pymcts.search.session import Session
from pymcts.search.settings import Budget, Resources
from pymcts.search.view import Lease, Node


class _KeptTree:
    def __repr__(self) -> str:
        return "<the kept tree>"


_KEPT_TREE: Final = _KeptTree()  # a default argument, since None could be a game's state


class MCTS:
    """Monte Carlo tree search over one game, with one evaluator.

    `batch_size` is the most positions in one call of the evaluator, and `threads` the most cores
    in use. With `pipeline`, the next batch is gathered while one is evaluated. One thread at a
    time may use an instance, but any may call `stop`.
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
        self._session: Session
        self._game = game
        self._config = config
        self._resources = Resources(batch_size, threads, pipeline)
        self._seed = resolve_seed(seed)
        self._streams_used = 0
        self._trusts_evaluator = False  # If set, a plain function is assumed never to change.
        self._exclusive = Exclusive("MCTS")
        self._tree: _core.Search | None = None
        self._last_mover = 0  # the seat whose move led to the kept tree's root
        self._lease: Lease | None = None  # shared by all the Nodes that read the kept tree
        self._loop: BatchLoop | None = None  # of a search, or of an analysis until it ends
        self._is_stopping = False  # for a `stop` that comes just before the loop exists
        self.set_evaluator(evaluator)
        self._sampling = DeterminismCheck(game)

    @property
    def game(self) -> Game:
        return self._game

    @property
    def config(self) -> SearchConfig:
        return self._config

    @property
    def root(self) -> Node:
        """The kept tree. Its nodes raise RuntimeError once it is replaced, or the root moves on."""
        with self._exclusive.hold():
            tree = self._kept_tree("root")
            is_learned = isinstance(self._session.core, _core.LearnedGame)
            self._lease = self._lease or Lease(self._game, tree, self._exclusive, is_learned)
            return Node(self._lease, None, seat=self._last_mover)

    def lines(self, k: int = 1) -> list[Line]:
        """The kept tree's `k` best moves, of those that were tried, each with its main line."""
        with self._exclusive.hold():
            core_root(self._game, self._root_state("lines()"))  # refuses a root without moves
            return [Line(*line) for line in self._kept_tree("lines()").lines(whole("k", k))]

    def search(
        self,
        state: State = _KEPT_TREE,
        *,
        simulations: int | None = None,
        seconds: float | None = None,
    ) -> SearchResult:
        """Searches `state` with a fresh tree or, without one, goes on from the kept tree.

        Either limit replaces both of the config's, for this call.
        """
        with self._exclusive.hold():
            budget = self._budget(simulations, seconds)
            task = self._new_task("search()", state, budget)
            self._run([task])
            return read_result(
                task.fields(), self._root_state("search()"), self._sampling, budget.simulations
            )

    def analyse(
        self,
        state: State = _KEPT_TREE,
        *,
        every: float = 0.1,
        simulations: int | None = None,
        seconds: float | None = None,
    ) -> Generator[SearchResult, None, None]:
        """As `search`, but yields a snapshot every so many seconds, and then the result.

        The config's limits of simulations and seconds do not apply. The search waits while a
        snapshot is looked at, though `seconds` run on. It is over once the loop is left, or this
        MCTS advances or begins another search.
        """
        every = real("every", every, high=1e9, exclusive=True)
        with self._exclusive.hold():
            budget = Budget.of(simulations, seconds)
            task = self._new_task("analyse()", state, budget)
            loop = self._start([task])
        return self._snapshots(loop, task, every, budget)

    def stop(self) -> None:
        """Ends the search or analysis that is under way, within a batch. Any thread may call it.

        `search_many` still evaluates each of its states once, so that each has a result.
        """
        self._is_stopping = True
        if (loop := self._loop) is not None:
            loop.scheduler.stop()

    def advance(self, action: int) -> None:
        """Moves the kept tree's root on by an action or chance outcome, keeping that subtree."""
        with self._exclusive.hold():
            state = self._root_state("advance()")
            action = legal_action(self._game, state, action)
            self._end_loop()
            self._end_lease()
            self._kept_tree("advance()").advance(action)
            if (mover := self._game.player(state)) != CHANCE:
                self._last_mover = int(mover)

    def search_many(
        self,
        states: Iterable[State],
        *,
        streams: Iterable[int] | None = None,
        simulations: int | None = None,
        seconds: float | None = None,
    ) -> list[SearchResult]:
        """Searches each state with a tree of its own, in shared batches. The kept tree stays.

        `streams` gives each state the number of its random sequence under the seed. Otherwise
        every search takes the next one.
        """
        with self._exclusive.hold():
            states, budget = list(states), self._budget(simulations, seconds)
            streams = self._new_streams(len(states)) if streams is None else streams
            numbers = [checked_seed(stream, "each stream") for stream in streams]
            if len(numbers) != len(states):
                raise ValueError(f"there are {len(states)} states but {len(numbers)} streams")
            self._prepare()
            searches = Searches(self._session, self._sampling, states, self._seed, numbers, budget)
            work = searches.remaining()
            self._run(work.tasks, work.on_finished)
            return searches.results()

    def set_evaluator(self, evaluator: Evaluator) -> None:
        """Drops the cache and the tree, but keeps the root's position."""
        with self._exclusive.hold():
            self._end_loop()
            self._use(evaluator)

    def _limit_roots(self, actions: list[int]) -> None:
        """New trees have only these legal actions open at their root. With none, all are open."""
        self._session.settings.root_actions = actions

    def _try_at_least(self, moves: int) -> None:
        """Each root tries that many moves, however poor their priors, so that each has a line."""
        self._session.settings.root_breadth = moves
        if self._tree is not None:
            self._tree.configure(self._session.settings)

    def _budget(self, simulations: int | None, seconds: float | None) -> Budget:
        if simulations is None and seconds is None:
            return Budget.of(self._config.simulations, self._config.seconds)
        return Budget.of(simulations, seconds)

    def _new_task(self, caller: str, state: State, budget: Budget) -> _core.SearchTask:
        self._prepare()
        if state is _KEPT_TREE:
            core_root(self._game, self._root_state(caller))  # refuses a root without moves
        else:
            self._tree = self._session.tree_at(state, self._seed, *self._new_streams(1))
            self._end_lease()
        tree = self._kept_tree(caller)
        tree.set_budget(*budget)
        return _core.SearchTask(tree, keep_tree=True)

    def _start(
        self, tasks: Sequence[_core.Task], on_finished: Callable[[int], None] | None = None
    ) -> BatchLoop:
        self._loop = loop = self._session.start(tasks, on_finished)
        if self._is_stopping:
            loop.scheduler.stop()
        return loop

    def _run(
        self, tasks: Sequence[_core.Task], on_finished: Callable[[int], None] | None = None
    ) -> None:
        try:
            self._start(tasks, on_finished).go_on()
        finally:
            self._end_loop()

    def _snapshots(
        self, loop: BatchLoop, task: _core.SearchTask, every: float, budget: Budget
    ) -> Generator[SearchResult, None, None]:
        try:
            while self._loop is loop:
                with self._exclusive.hold():
                    if is_over := loop.go_on(until=time.monotonic() + every):
                        self._end_loop()
                    fields = task.fields() if is_over else loop.scheduler.snapshot(0)
                    root = self._root_state("analyse()")
                if fields is not None:  # There is no snapshot until the root is evaluated.
                    yield read_result(fields, root, self._sampling, budget.simulations)
        finally:
            if self._loop is loop:
                self._end_loop()

    def _prepare(self) -> None:
        """Begins a search: ends any analysis, and catches up with the evaluator's weights."""
        self._end_loop()
        self._is_stopping = False
        try:
            changed = self._session.refresh(trust_functions=self._trusts_evaluator)
        except NotCoveredError:  # The module has new layers, which need another runtime.
            self._use(self._given_evaluator)
            changed = self._session.refresh()
        if changed and self._tree is not None:
            self._end_lease()
            self._tree.discard_tree()

    def _end_loop(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None:
            loop.close()

    def _end_lease(self) -> None:
        if self._lease is not None:
            self._lease.end()
            self._lease = None

    def _use(self, evaluator: Evaluator) -> None:
        session = Session.configured(
            self._game, as_evaluator(evaluator, self._game), self._config, self._resources
        )
        if self._tree is not None and type(session.core) is not type(self._session.core):
            # A tree cannot change between real states and a learned model's, so make a new one.
            root = self._tree.root_state()
            self._tree = session.new_tree(self._seed, *self._new_streams(1))
            self._tree.set_root(root)
        self._session, self._given_evaluator = session, evaluator
        if self._tree is not None:
            self._end_lease()
            self._tree.discard_tree()
            self._tree.configure(self._session.settings)

    def _kept_tree(self, caller: str) -> _core.Search:
        if self._tree is None:
            raise ValueError(f"{caller} has no tree to go on from: call search(state) first")
        return self._tree

    def _root_state(self, caller: str) -> State:
        return user_state(self._game, self._kept_tree(caller).root_state())

    def _new_streams(self, count: int) -> range:
        self._streams_used += count
        return range(self._streams_used - count, self._streams_used)
