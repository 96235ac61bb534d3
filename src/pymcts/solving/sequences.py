"""The best sequence of actions in a game for one."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Any, cast

import numpy as np

from pymcts import _core
from pymcts.errors import GameError
from pymcts.games import CHANCE, Game
from pymcts.games.environment import require_searchable
from pymcts.games.game import State, hides_information
from pymcts.games.native import NativeGame, core_game, core_start
from pymcts.search import MCTS, Rollout, SearchConfig, SearchResult
from pymcts.search.evaluators import Evaluator, Observations
from pymcts.search.learned import is_learned
from pymcts.search.settings import Resources, available_cores
from pymcts.solving.completion import Completer, Maximum
from pymcts.solving.solution import Allowance, Solution, Solver

_SLICE = 0.1  # seconds between reports, and so also until Ctrl-C is answered
_PILOT_SHARE = 0.02  # of the seconds, to find the pace
_LONGEST_CLIMB = 20_000  # rollouts in the two lowest levels. By then their policy has settled.
_CLIMBS_IN_A_RUN = 100
_ROLLOUTS_PER_RUN = 500_000  # A larger budget is cut into runs, which threads can share.
_MOST_RUNS = 64
_MOST_PLIES = 10_000  # as in a rollout
_SMALLEST_REWARD = 1e-37  # The engine has float32, which rounds smaller ones badly.
_COMPLETIONS_MB = 2048
_BROAD_ROOT = 100  # The first moves then share the visits almost as their priors do.

_Actions = tuple[int, ...]


def sequence_solver(
    game: Game,
    evaluator: Evaluator,
    starts: tuple[State, ...],
    allowance: Allowance,
    resources: Resources,
    kept: int,
    seed: int,
) -> Solver:
    """`starts` has the state to begin at, or is empty for the initial one."""
    core_game(game)  # checks the attributes
    require_searchable(game)
    if game.num_players != 1:
        raise ValueError(f"solve is for one player, and this game has {game.num_players}")
    if hides_information(game) or is_learned(evaluator):
        raise ValueError("solve needs the true states, so no hidden information or learned model")
    (start,) = starts or (game.initial_state(),)
    core_start(game, start)  # refuses a finished game
    _refuse_chance(game, start)
    kind: type[_Sequences] = _Committing
    if isinstance(evaluator, Rollout):
        kind = _Adapting
    elif isinstance(evaluator, Completer):
        kind = _Completing
    return kind(game, evaluator, start, allowance, resources, kept, seed)


def _refuse_chance(game: Game, state: State) -> None:
    if game.player(state) == CHANCE:
        raise GameError(_core.CHANCE_HAS_NO_SOLUTION)


class _Sequences(ABC):
    """Keeps the best that it is offered, and plays them again at the end."""

    def __init__(
        self,
        game: Game,
        evaluator: Evaluator,
        start: State,
        allowance: Allowance,
        resources: Resources,
        kept: int,
        seed: int,
    ) -> None:
        self._game, self._evaluator, self._start = game, evaluator, start
        self._allowance, self._resources, self._kept, self._seed = allowance, resources, kept, seed
        self._best: list[tuple[float, _Actions]] = []

    @abstractmethod
    def steps(self) -> Generator[None, None, None]: ...

    def best_total(self) -> float | None:
        return self._best[0][0] if self._best else None

    def solutions(self) -> list[Solution]:
        if not self._best:
            raise GameError("the search met no end of the game; give the game a limit of moves")
        found = [self._replayed(*each) for each in self._best]
        return sorted(found, key=lambda solution: -solution.total)

    def _offer(self, found: Iterable[tuple[float, _Actions]]) -> None:
        totals = {actions: total for total, actions in (*found, *self._best)}
        ranked = sorted(totals.items(), key=lambda pair: (-pair[1], len(pair[0]), pair[0]))
        self._best = [(total, actions) for actions, total in ranked[: self._kept]]

    def _reward(self, state: State, ply: int) -> float:
        """For arriving there with that ply, discounted to the start."""
        game = self._game
        is_paid = game.step_rewards or game.is_terminal(state)
        return float(game.rewards(state)[0]) * game.discount**ply if is_paid else 0.0

    def _replayed(self, total: float, actions: _Actions) -> Solution:
        """The engine's total is rounded, and in a game that draws numbers it may be luck."""
        game, state, rewards = self._game, self._start, []
        for ply, action in enumerate(actions):
            if game.is_terminal(state) or action not in game.legal_actions(state):
                break
            state = game.next_state(state, action)
            rewards.append(self._reward(state, ply))
        if 0 < sum(map(abs, rewards)) < _SMALLEST_REWARD:
            raise GameError(f"a total of {sum(rewards):g} is too small for float32; pay logarithms")
        is_whole = len(rewards) == len(actions) and game.is_terminal(state)
        if not is_whole or abs(sum(rewards) - total) > 1e-5 * sum(map(abs, rewards)):
            raise GameError(
                f"next_state gave two results for the actions {list(actions)!r:.200}. Keep all "
                "that changes in the state, and draw no random numbers"
            )
        return Solution(actions=list(actions), state=state, total=sum(rewards))


class _Adapting(_Sequences):
    """Runs of src/cpp/search/adaptation.h."""

    def steps(self) -> Generator[None, None, None]:
        self._runs: list[_core.AdaptiveRollouts] = []
        try:
            for _ in self._slices():
                self._collect()
                yield
        finally:  # Ctrl-C may strike within a slice.
            self._collect()

    def _slices(self) -> Generator[None, None, None]:
        allowance, is_native = self._allowance, isinstance(self._game, NativeGame)
        threads = (self._resources.threads or available_cores()) if is_native else 1
        count = int(min(max(allowance.simulations / _ROLLOUTS_PER_RUN, 1), _MOST_RUNS))
        if math.isfinite(allowance.seconds):
            pilot, count = self._new_run(_LONGEST_CLIMB), threads
            seconds = min(_PILOT_SHARE * allowance.seconds, _SLICE)
            pilot.roll_out(int(min(allowance.simulations, _LONGEST_CLIMB)), seconds)
            yield
        each = max(allowance.expected_simulations - allowance.spent, 1) / count
        left = int(min(allowance.simulations_left, 2**53))
        shares = {self._new_run(each): (left + number) // count for number in range(count)}

        def advance(run: _core.AdaptiveRollouts) -> None:
            run.roll_out(shares[run] - run.played, min(allowance.seconds_left, _SLICE))

        with ThreadPoolExecutor(threads, "pymcts-solve") as pool:
            while not allowance.is_used_up:
                due = [run for run, share in shares.items() if run.played < share][:threads]
                list(pool.map(advance, due) if len(due) > 1 else map(advance, due))
                yield

    def _new_run(self, rollouts: float) -> _core.AdaptiveRollouts:
        climb = min(rollouts, _LONGEST_CLIMB)
        inner = math.ceil(math.sqrt(climb / 2))
        rounds = [inner, math.ceil(climb / inner), _CLIMBS_IN_A_RUN]
        core, root = core_game(self._game), core_start(self._game, self._start)
        stream = len(self._runs)
        self._runs.append(
            _core.AdaptiveRollouts(core, root, rounds, self._seed, stream, self._kept)
        )
        return self._runs[-1]

    def _collect(self) -> None:
        """From scratch, so that no result depends on where the slices ended."""
        self._allowance.spent, self._best = sum(run.played for run in self._runs), []
        self._offer(found for run in self._runs for found in run.best())


class _Committing(_Sequences):
    """Searches a move, plays it, and goes on in the kept tree. Every ending in a tree counts."""

    def steps(self) -> Generator[None, None, None]:
        rows, threads = self._resources.batch_size, self._resources.threads
        mcts = MCTS(self._game, self._evaluator, batch_size=rows, threads=threads, seed=self._seed)
        mcts._trusts_evaluator = True  # so that the cache outlasts a move
        # The priors alone play first. That gives a solution at once, and the length of one.
        length = yield from self._play(mcts, expected_length=None)
        yield from self._play(mcts, length)

    def _play(self, mcts: MCTS, expected_length: int | None) -> Generator[None, None, int]:
        game, state, total = self._game, self._start, 0.0
        actions: list[int] = []
        while not game.is_terminal(state) and len(actions) < _MOST_PLIES:
            _refuse_chance(game, state)
            ply, options, limits = len(actions), len(game.legal_actions(state)), {"simulations": 0}
            if expected_length and options > 1:
                # Earlier moves get more, since they leave more open.
                moves_left = max(expected_length - ply, expected_length / 8, 1)
                limits = _limits(self._allowance, 2 / (moves_left + 1))
            # PUCT alone may go on revisiting the first good ending that it meets.
            mcts._try_at_least(min(options, limits["simulations"] // 4))
            search = mcts.analyse(*(() if actions else (state,)), every=_SLICE, **limits)
            action = yield from self._watch(mcts, search, actions, total)
            mcts.advance(action)
            actions.append(action)
            state = game.next_state(state, action)
            total += self._reward(state, ply)
        if game.is_terminal(state):
            self._offer([(total, tuple(actions))])
            yield
        return len(actions)

    def _watch(
        self,
        mcts: MCTS,
        search: Generator[SearchResult, None, None],
        actions: list[int],
        total: float,
    ) -> Generator[None, None, int]:
        """Collects the tree's endings during a search after `actions`, and returns its move."""
        spent, discount = self._allowance.spent, self._game.discount ** len(actions)

        def collect() -> None:
            tails = _core.best_endings(mcts._tree, self._kept) if mcts._tree else []
            self._offer((total + discount * rest, (*actions, *tail)) for rest, tail in tails)

        try:
            with closing(search):
                for result in search:
                    self._allowance.spent = spent + result.stats.simulations
                    collect()
                    yield
        except KeyboardInterrupt:
            collect()
            raise
        return result.action


class _Completing(_Sequences):
    """One tree that backs up the maximum. The solutions are its evaluator's completions."""

    def steps(self) -> Generator[None, None, None]:
        allowance, rows = self._allowance, self._resources.batch_size
        rule = Maximum(root_factor=_BROAD_ROOT)
        # No two leaves are the same, so a cache would find nothing.
        config = SearchConfig(rule=rule, leaves=rows, memory_mb=_COMPLETIONS_MB, cache_mb=0)
        options: dict[str, Any] = {"threads": self._resources.threads, "seed": self._seed}
        mcts = MCTS(self._game, self._evaluate, config, batch_size=rows, **options)
        search = mcts.analyse(self._start, every=_SLICE, **_limits(allowance, 1))
        with closing(search), suppress(TimeoutError):
            for result in search:
                allowance.spent = result.stats.simulations
                yield

    def _evaluate(self, observations: Observations) -> tuple[Any, Any]:
        logits, values, solutions, totals = cast(Completer, self._evaluator)(observations)
        best = np.argsort(-totals, kind="stable")[: self._kept]
        self._offer(zip(totals[best].tolist(), map(tuple, solutions[best].tolist()), strict=True))
        return logits, values


def _limits(allowance: Allowance, share: float) -> dict[str, Any]:
    """For a search that is to take this share of what is left."""
    if allowance.is_used_up:
        return {"simulations": 0}
    simulations = math.ceil(min(share * allowance.simulations_left, _core.ENDLESS))
    seconds = max(share * allowance.seconds_left, 1e-6)
    return {"simulations": simulations, "seconds": seconds if math.isfinite(seconds) else None}
