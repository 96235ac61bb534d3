"""A record of how a game behaves, which tells whether another game has the same rules.

Names and source code cannot tell: a constructor's argument changes the rules and neither of them,
and a comment changes the source and not the rules. So the record holds a few random games. A rule
that none of them meets goes unnoticed.
"""

import functools
import math
import random
import zlib
from dataclasses import dataclass
from time import monotonic
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymcts.games.environment import Environment
from pymcts.games.game import CHANCE, Game, State, drawn_outcome, samples_chance
from pymcts.games.playthrough import random_move

_MOST_GAMES = 100
_ENOUGH_MOVES = 2000  # No further game begins after this many moves, or `_ENOUGH_SECONDS`.
_ENOUGH_SECONDS = 1
_LONGEST_GAME = 10_000  # A game is cut short after this many moves, or `_MOST_SECONDS`.
_MOST_SECONDS = 5
_ROUNDING = 1e-5  # relative; well above what two processors differ by in float32
_MOVES_SHOWN = 30

Answers: TypeAlias = dict[str, Any]
"""What a game says of one state, by the method's name."""


@dataclass(frozen=True)
class Rules:
    """Holds only what JSON can."""

    attributes: dict[str, Any]
    games: list[dict[str, list[Any]]]
    """Each has its `moves`, and the `answers` for the initial state and after every move."""

    @classmethod
    def of(cls, game: Game) -> Self:
        if not _repeats(game):
            return cls(_attributes(game), [])
        rng, began = random.Random(0), monotonic()
        games, moves = [], 0
        for _ in range(_MOST_GAMES):
            games.append(_play(game, rng, deadline=began + _MOST_SECONDS))
            moves += len(games[-1]["moves"])
            if moves >= _ENOUGH_MOVES or monotonic() > began + _ENOUGH_SECONDS:
                break
        return cls(_attributes(game), games)

    def difference(self, game: Game) -> str | None:
        """The first thing that `game` does otherwise, in words."""
        for name, value in _attributes(game).items():
            if not _alike(name, value, self.attributes[name]):
                return f"{name} is {value}, not {self.attributes[name]}"
        for recorded in self.games if _repeats(game) else ():
            state, moves = game.initial_state(), recorded["moves"]
            for ply, expected in enumerate(recorded["answers"]):
                if ply:
                    state = game.next_state(state, moves[ply - 1])
                if fault := _first_difference(_answers(game, state), expected):
                    return f"{fault} {_place(moves[:ply])}"
        return None


def _repeats(game: Game) -> bool:
    return not isinstance(game, Environment) or game.repeats


def _attributes(game: Game) -> dict[str, Any]:
    """The symmetries and the grid are left out, because declaring them changes no rule."""
    return {
        "num_players": int(game.num_players),
        "num_actions": int(game.num_actions),
        "observation_shape": [int(extent) for extent in game.observation_shape],
        "value_range": None if game.value_range is None else list(map(float, game.value_range)),
        "zero_sum": bool(game.zero_sum),
        "step_rewards": bool(game.step_rewards),
        "discount": float(game.discount),
    }


def _play(game: Game, rng: random.Random, deadline: float) -> dict[str, list[Any]]:
    state = game.initial_state()
    moves: list[int] = []
    answers = [_answers(game, state)]
    while not answers[-1]["is_terminal"] and len(moves) < _LONGEST_GAME:
        moves.append(random_move(game, state, rng))
        state = game.next_state(state, moves[-1])
        answers.append(_answers(game, state))
        if monotonic() > deadline:
            break
    return {"moves": moves, "answers": answers}


def _answers(game: Game, state: State) -> Answers:
    over = bool(game.is_terminal(state))
    answers: Answers = {"is_terminal": over}
    if over or game.step_rewards:
        answers["rewards"] = [float(reward) for reward in game.rewards(state)]
    if over:
        return answers
    answers["player"] = int(game.player(state))
    if answers["player"] == CHANCE and samples_chance(game):
        return answers | {"sample_outcome": [drawn_outcome(game, state, seed) for seed in range(4)]}
    if answers["player"] == CHANCE:
        outcomes, chances = zip(*sorted(map(tuple, game.chance_outcomes(state))), strict=True)
        return answers | {"chance_outcomes": [_checksum(outcomes), *_digest(chances)]}
    legal = _checksum(game.legal_actions(state))
    return answers | {"legal_actions": legal, "observe": _digest(game.observe(state))}


def _checksum(actions: Any) -> int:
    """The same in any order."""
    return zlib.crc32(str(sorted(map(int, actions))).encode())


def _digest(numbers: ArrayLike) -> list[float]:
    """Their total size, and a weighted sum. Unlike a hash, it changes little with rounding."""
    flat = np.asarray(numbers, np.float64).ravel()
    return [float(np.abs(flat).sum()), float((flat * _weights(flat.size)).sum())]


@functools.lru_cache
def _weights(count: int) -> NDArray[np.float64]:
    """Stored records depend on these. NumPy keeps RandomState's numbers the same for good."""
    return np.random.RandomState(0).uniform(-1, 1, count)


def _first_difference(found: Answers, expected: Answers) -> str | None:
    """In words. Until an answer differs, both hold the answers of the same methods."""
    for method, answer in found.items():
        if method not in expected or not _alike(method, answer, expected[method]):
            if method in ("is_terminal", "rewards", "player"):
                return f"{method} gives {answer}, not {expected[method]},"
            return f"{method} gives another answer"
    return None


def _alike(name: str, found: Any, expected: Any) -> bool:
    if name == "chance_outcomes":
        return found[0] == expected[0] and _are_close(found[1:], expected[1:])
    if name in ("value_range", "rewards", "observe") and found and expected:
        return _are_close(found, expected)
    return bool(found == expected)


def _are_close(found: list[float], expected: list[float]) -> bool:
    slack = _ROUNDING * max(map(abs, expected))
    return len(found) == len(expected) and all(
        math.isclose(a, b, abs_tol=slack) for a, b in zip(found, expected, strict=True)
    )


def _place(moves: list[int]) -> str:
    if len(moves) > _MOVES_SHOWN:
        return f"after {len(moves):,} moves that begin {moves[:_MOVES_SHOWN]}"
    return f"after the moves {moves}" if moves else "in the initial state"
