"""Notices a Python game whose `next_state` samples, as an environment's `step` does.

The tree keeps the first sample of each move, so it would take a lucky result for a certain one.
Playing every move twice would halve the speed of a sound game. So a line is only played again if a
proof rests on it, or if a random generator was used during the search.
"""

import random
from collections.abc import Sequence

import numpy as np

from pymcts.errors import GameError
from pymcts.games import CHANCE, Game, NativeGame, State

# Moves in the first check. If each goes another way 5% of the time, 1 check in 700 misses that.
_FIRST_STEPS = 128


class SamplingWatch:
    """Watches the searches of one game. The first line gets many repeats, and later ones two."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._steps = _FIRST_STEPS
        self._generators = None if isinstance(game, NativeGame) else _generator_states(game)

    def check(self, state: State, line: Sequence[int], *, proven: bool = False) -> None:
        """Plays `line` again if it is proven or may be random. Raises GameError if it differs."""
        if self._generators is None:
            return
        has_drawn = self._steps > 0 and self._generators != _generator_states(self._game)
        if not (proven or has_drawn):
            return
        steps, self._steps = self._steps, 0
        repeats = max(steps // max(len(line), 1), 2)
        first, *others = (_replay(self._game, state, line, has_drawn) for _ in range(repeats))
        if first is None or any(other != first for other in others):
            self._steps = steps
            raise GameError(
                f"next_state gave two results for one move of the line {list(line)!r:.200}, so "
                "the search's values and proofs would be false. Keep all that changes in the "
                "state, and leave randomness to CHANCE and chance_outcomes"
            )


def _replay(game: Game, state: State, line: Sequence[int], by_state: bool) -> list[object] | None:
    """What the search could have seen along the line; None if one of its moves is not open."""
    seen: list[object] = []
    for action in line:
        if game.is_terminal(state):
            return None
        if (player := game.player(state)) == CHANCE:
            moves = {int(outcome) for outcome, _ in game.chance_outcomes(state)}
        else:
            moves = set(map(int, game.legal_actions(state)))
        if action not in moves:
            return None
        state = game.next_state(state, action)
        seen += [player, moves]
        if game.step_rewards or game.is_terminal(state):
            seen.append(np.ravel(game.rewards(state)).tolist())
        if by_state and _is_plain(state):
            seen.append(state)
    return seen


def _is_plain(state: State) -> bool:
    """Whether it is sure to compare by its content."""
    if isinstance(state, tuple):
        return all(map(_is_plain, state))
    return isinstance(state, int | str | bytes | np.integer)


def _generator_states(game: Game) -> list[object]:
    """Of the two global generators, and of those that the game holds."""
    states: list[object] = []
    for source in (random, np.random, *vars(game).values()):
        if source is random or type(source) is random.Random:
            states.append(source.getstate())
        elif source is np.random or isinstance(source, np.random.RandomState):
            _, words, *place = source.get_state()
            states.append((np.asarray(words).tobytes(), place))
        elif isinstance(source, np.random.Generator):
            states.append(repr(source.bit_generator.state))
    return states
