"""The two kinds of work that a session is given: positions to search, and games to play."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from pymcts import _core
from pymcts._support.arguments import flag, whole
from pymcts._support.dice import resolve_seed
from pymcts.games import Game
from pymcts.games.environment import require_searchable
from pymcts.games.game import State
from pymcts.games.native import core_start
from pymcts.search.audit import BatchAudit
from pymcts.search.config import PlayConfig, TrialPlay
from pymcts.search.determinism import DeterminismCheck, spare_steps
from pymcts.search.results import Episode, SearchResult, SearchStats, warn_if_cut_off
from pymcts.search.session import Session
from pymcts.search.settings import Budget

MAX_GAMES = 1_000_000

_Result = TypeVar("_Result")


class Work(NamedTuple):
    """The arguments of `Session.run` and `Session.start`."""

    tasks: Sequence[_core.Task]
    on_finished: Callable[[int], None]
    audit: BatchAudit | None = None


class Job(ABC, Generic[_Result]):
    """Numbered tasks, and the results of those that have ended, which outlast an error."""

    def __init__(self, session: Session, count: int) -> None:
        self.session = session
        self._count = count
        self._results: dict[int, _Result] = {}

    @abstractmethod
    def remaining(self) -> Work:
        """A fresh task for each number that has no result."""

    def results(self) -> list[_Result]:
        return [self._results[number] for number in range(self._count)]

    def _unfinished(self) -> list[int]:
        return [number for number in range(self._count) if number not in self._results]


class Searches(Job[SearchResult]):
    """A search of each state, whose tree is freed as soon as it ends."""

    def __init__(
        self,
        session: Session,
        sampling: DeterminismCheck,
        states: Sequence[State],
        seed: int,
        streams: Sequence[int],
        budget: Budget | None = None,
    ) -> None:
        super().__init__(session, len(states))
        self._sampling, self._budget = sampling, budget
        self._states, self._seed, self._streams = states, seed, streams

    def remaining(self) -> Work:
        numbers, tree_at = self._unfinished(), self.session.tree_at
        limit = (self._budget or self.session.settings).simulations
        tasks = []
        for number in numbers:
            tree = tree_at(self._states[number], self._seed, self._streams[number])
            if self._budget is not None:
                tree.set_budget(*self._budget)
            tasks.append(_core.SearchTask(tree, keep_tree=False))

        def collect(index: int) -> None:
            number, fields = numbers[index], tasks[index].fields()
            self._results[number] = read_result(fields, self._states[number], self._sampling, limit)

        return Work(tasks, collect)


def read_result(
    fields: dict[str, Any], root: State, sampling: DeterminismCheck, limit: int
) -> SearchResult:
    """`limit` is the most simulations that the search was allowed."""
    result = SearchResult(stats=SearchStats(**fields.pop("stats")), **fields)
    allowance = spare_steps(limit, result.stats.simulations)
    sampling.check(root, result.principal_variation, allowance, proven=result.proven is not None)
    return result


class Games(Job[Episode]):
    """Games of self-play."""

    def __init__(
        self,
        session: Session,
        play: PlayConfig,
        *,
        games: int,
        first_game: int,
        starts: Iterable[State] | None,
        seed: int | None,
        audit: bool,
        on_episode: Callable[[Episode], None] | None = None,
    ) -> None:
        super().__init__(session, whole("games", games, 0, MAX_GAMES))
        if on_episode is not None and not callable(on_episode):
            raise TypeError(f"on_episode must be a function or None, not {on_episode!r}")
        self._first = whole("first_game", first_game, 0, 2**63 - MAX_GAMES)
        self._seed = resolve_seed(seed)
        self._settings = session.play_settings(play)
        self._starts = [] if starts is None else _checked_starts(session.game, starts, play)
        self._on_episode = on_episode
        session.reports_to_user = on_episode is not None
        self._sampling = DeterminismCheck(session.game)
        self._warns = not isinstance(play, TrialPlay)
        self._cut_off = 0
        session.scheduling.audit = flag("audit", audit)

    def results(self) -> list[Episode]:
        episodes = super().results()
        if self._warns:
            warn_if_cut_off(self._cut_off, len(episodes))
        return episodes

    def remaining(self) -> Work:
        session = self.session
        tasks = dict(enumerate(self._task(self._first + n) for n in self._unfinished()))
        auditor = BatchAudit(session.game) if session.scheduling.audit else None

        def collect(index: int) -> None:
            task = tasks.pop(index)
            episode = Episode(**task.fields())
            if auditor is not None:
                auditor.finished(episode, self._start(episode.id))
            if not self._results:  # The first game to end is enough for this check.
                self._sampling.check(self._start(episode.id), episode.actions, is_root=False)
            self._results[episode.id - self._first] = episode
            self._cut_off += task.is_cut_off
            if self._on_episode is not None:
                self._on_episode(episode)

        return Work(list(tasks.values()), collect, auditor)

    def _task(self, game_id: int) -> _core.EpisodeTask:
        task = _core.EpisodeTask(self.session.core, self._settings, self._seed, game_id)
        if self._starts:
            task.start_at(core_start(self.session.game, self._start(game_id)))
        return task

    def _start(self, game_id: int) -> State:
        starts = self._starts or [self.session.game.initial_state()]
        return starts[game_id % len(starts)]


def _checked_starts(game: Game, starts: Iterable[State], play: PlayConfig) -> list[State]:
    require_searchable(game)  # Several games can share a start only if its state can be copied.
    if not isinstance(starts, Iterable):
        raise TypeError(f"starts must be a list of states, not a {type(starts).__name__}")
    if play.first_moves:
        raise ValueError("first_moves is for the initial state, so it cannot be used with starts")
    if not (states := list(starts)):
        raise ValueError("starts is empty; give at least one state, or None for the initial one")
    for index, state in enumerate(states):
        if game.is_terminal(state):
            raise ValueError(f"the game is over in starts[{index}]")
    return states
