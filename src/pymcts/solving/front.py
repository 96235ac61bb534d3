"""`solve`: its arguments, its progress and Ctrl-C."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Final

from pymcts._support.arguments import real, whole
from pymcts._support.dice import resolve_seed
from pymcts.games import Game
from pymcts.games.environment import as_solved
from pymcts.games.game import State
from pymcts.search.evaluators import Evaluator, Rollout
from pymcts.search.settings import Resources
from pymcts.solving.problem import Expansion, Problem
from pymcts.solving.sequences import sequence_solver
from pymcts.solving.solution import Allowance, Solution, Solver

_USUAL_SIMULATIONS, _USUAL_CHILDREN = 20_000, 100


class _Initial:
    def __repr__(self) -> str:
        return "<the initial state>"


_INITIAL: Final = _Initial()  # a default argument, since None could be a game's state


def solve(
    game: Game | Problem,
    evaluator: Evaluator = Rollout(),
    *,
    simulations: int | None = None,
    seconds: float | None = None,
    state: State = _INITIAL,
    runners_up: int = 4,
    batch_size: int | None = None,
    threads: int | None = None,
    seed: int | None = None,
    on_progress: Callable[[int, float], object] | None = None,
) -> Solution:
    """The best solution met, in a `Problem` or in a game for one without chance.

    It stops at either limit. With neither, a game gets 20,000 simulations, and a `Problem` 100
    children. `on_progress(simulations so far, best total)` is called whenever the best has risen.
    Ctrl-C returns the best so far, if there is one.
    """
    if simulations is None and seconds is None:
        simulations = _USUAL_CHILDREN if isinstance(game, Problem) else _USUAL_SIMULATIONS
    allowance = Allowance(
        math.inf if simulations is None else whole("simulations", simulations, 1, 2**53),
        math.inf if seconds is None else real("seconds", seconds, high=1e9, exclusive=True),
    )
    if isinstance(game, Game):
        game = as_solved(game, 0 if seed is None else resolve_seed(seed))
    kept, seed = 1 + whole("runners_up", runners_up, 0, 1000), resolve_seed(seed)
    resources, starts = Resources(batch_size, threads), () if state is _INITIAL else (state,)
    solver: Solver
    if not isinstance(game, Problem):
        solver = sequence_solver(game, evaluator, starts, allowance, resources, kept, seed)
    elif starts or not isinstance(evaluator, Rollout):
        raise ValueError("a Problem has its own root and scores, so it takes no state or evaluator")
    else:
        solver = Expansion(game, allowance, batch_size, kept, seed)

    try:
        _run(solver, allowance, on_progress)
        interrupted = False
    except KeyboardInterrupt:
        if solver.best_total() is None:
            raise
        interrupted = True
    best, *others = solver.solutions()
    return replace(best, runners_up=others, simulations=allowance.spent, interrupted=interrupted)


def _run(
    solver: Solver, allowance: Allowance, on_progress: Callable[[int, float], object] | None
) -> None:
    from pymcts._support.terminal import progress  # which loads rich

    reported = None
    with progress("Solving", 1) as bar, closing(solver.steps()) as steps:
        for _ in steps:
            if (total := solver.best_total()) is None:
                continue
            bar.status(f"best {total:g} after {allowance.spent:,}", allowance.share_used)
            if on_progress and total != reported:
                on_progress(allowance.spent, reported := total)
