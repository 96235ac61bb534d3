"""Notices a Python game whose `next_state` samples, as an environment's `step` does.

The tree keeps the first sample of each move, so it would take a lucky result for a certain one.
The check is to play the search's main line again. That costs steps, and a step may take seconds, so
it is only done if a proof rests on the line, or if a random generator was used during the search.
The replays keep within `spare_steps`, unless `next_state` is then seen to use a generator.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pymcts._support.dice import generator_states
from pymcts.errors import GameError
from pymcts.games import CHANCE, Game
from pymcts.games.environment import Environment
from pymcts.games.game import State, samples_chance
from pymcts.games.native import NativeGame

# How many moves the first check replays. If 5% of moves differ, only 1 check in 700 misses that.
_FIRST_STEPS = 128


def spare_steps(limit: int, simulations: int) -> int:
    """What a search may spend on replays: the simulations that it left over, and a third more."""
    return limit - simulations + limit // 3


class DeterminismCheck:
    """Watches the searches of one game. Its first check is long, and later ones replay twice."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._steps = _FIRST_STEPS
        is_trusted = isinstance(game, NativeGame | Environment)  # An adapter runs its own check.
        self._generators = None if is_trusted else generator_states(game)

    def check(
        self,
        state: State,
        line: Sequence[int],
        allowance: int | None = None,
        *,
        proven: bool = False,
        is_root: bool = True,
    ) -> None:
        """Plays `line` again if it is proven or may be random. Raises GameError if it differs.

        `allowance` limits the steps of a game that uses no generator. With `is_root`, the line is
        known to start at `state`, so an illegal move in it is a fault. A game of self-play may have
        started elsewhere, if `initial_state` samples.
        """
        game = self._game
        if self._generators is None or not (proven or self._steps):
            return
        generators = generator_states(game) if self._steps else None
        if not proven and generators == self._generators:
            return
        allowance = 2 * len(line) if allowance is None else allowance
        line = line[: max(allowance // 2, 1)]
        first, spent = _replay(game, state, line), len(line)
        is_sound = not is_root or len(first.states) == len(line)
        while is_sound:
            # The search's draws may have been the evaluator's, so see whether the replay drew.
            before, generators = generators, generators and generator_states(game)
            has_drawn = before != generators
            most = max(self._steps if has_drawn else min(self._steps, allowance), 2 * len(line))
            if not line or not (has_drawn or proven) or spent + len(line) > most:
                self._steps = 0
                return
            other, spent = _replay(game, state, line), spent + len(line)
            # States may differ in what does not matter, so they count only if `next_state` drew.
            is_sound = other.answers == first.answers and (
                other.states == first.states or not has_drawn
            )
        raise GameError(
            f"next_state gave two results for one move of the line {list(line)!r:.200}, so "
            "the search's values and proofs would be false. Keep all that changes in the "
            "state, and leave randomness to CHANCE and chance_outcomes, or sample_outcome"
        )


class _Replay(NamedTuple):
    answers: list[object]
    """The movers, moves and rewards along the line."""
    states: list[State]
    """The state after each move, or None for one that may not compare by its content."""


def _replay(game: Game, state: State, line: Sequence[int]) -> _Replay:
    """Plays `line` from `state`, as far as its moves are legal."""
    replay = _Replay([], [])
    for action in line:
        if game.is_terminal(state):
            break
        if (player := game.player(state)) == CHANCE:
            listed = [(action, 1.0)] if samples_chance(game) else game.chance_outcomes(state)
            moves = {int(outcome) for outcome, _ in listed}
        else:
            moves = set(map(int, game.legal_actions(state)))
        replay.answers.append((player, moves))
        if action not in moves:
            break
        state = game.next_state(state, action)
        if game.step_rewards or game.is_terminal(state):
            replay.answers.append(np.ravel(game.rewards(state)).tolist())
        replay.states.append(state if _is_plain(state) else None)
    return replay


def _is_plain(state: State) -> bool:
    """Whether it is sure to compare by its content."""
    if isinstance(state, tuple):
        return all(map(_is_plain, state))
    return isinstance(state, int | str | bytes | np.integer)
