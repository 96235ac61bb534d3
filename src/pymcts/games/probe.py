"""Asks a game all about one state, and checks each answer against the contract."""

import pickle
import random
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

import numpy as np

from pymcts._support.dice import new_generator
from pymcts.errors import GameError
from pymcts.games.answers import (
    read_action_cells,
    read_actions,
    read_array,
    read_cells,
    read_drawn,
    read_numbers,
    read_outcomes,
    read_rewards,
)
from pymcts.games.game import CHANCE, Game, State, defines_chance, samples_chance
from pymcts.games.grid import ActionCells, GridSpec
from pymcts.games.playthrough import random_move

_MAX_MOVES_SHOWN = 1000
_DRAWS_COMPARED = 3

_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class View:
    """What the search can learn about a state. A field is named after the method that gave it."""

    is_terminal: bool
    rewards: tuple[float, ...]
    player: int | None = None
    legal_actions: tuple[int, ...] = ()
    chance_outcomes: tuple[tuple[int, float], ...] = ()
    sample_outcome: tuple[int, ...] = ()
    """With a few fixed seeds."""
    observe: bytes = b""

    def difference(self, other: "View") -> str | None:
        """The first method whose answers differ."""
        return next((name for name, mine in vars(self).items() if mine != vars(other)[name]), None)


class Probe:
    """Follows one line of play, so that a fault can name the moves that lead to it."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self.moves: list[int] = []

    def fail(self, method: str, problem: str) -> NoReturn:
        raise GameError(f"{method} {problem}. {self._how_to_reproduce()}")

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.game, method)(*arguments)
        except GameError as error:  # a native game's own checks
            self.fail(method, f"failed: {error}")
        except Exception as error:
            error.add_note(f"Raised by {method}. {self._how_to_reproduce()}")
            raise

    def view(self, state: State) -> View:
        over = self.call("is_terminal", state)
        if not isinstance(over, int | np.bool_ | np.integer) or over not in (0, 1):
            self.fail("is_terminal", f"gave {over!r}, not True or False")
        rewards = self._rewards(state, bool(over))
        if over:
            return View(True, rewards)
        given = self.call("player", state)
        (player,) = self._read(read_numbers, "player", [given], CHANCE, self.game.num_players - 1)
        if player == CHANCE and samples_chance(self.game):
            drawn = tuple(self._draw(state, seed) for seed in range(_DRAWS_COMPARED))
            return View(False, rewards, player, sample_outcome=drawn)
        if player == CHANCE:
            return View(False, rewards, player, chance_outcomes=self._outcomes(state))
        return View(False, rewards, player, self._actions(state), observe=self._observation(state))

    def _draw(self, state: State, seed: int) -> int:
        given = self.call("sample_outcome", state, new_generator(seed))
        return self._read(read_drawn, given)

    def random_move(self, state: State, rng: random.Random) -> int:
        return self._read(random_move, self.game, state, rng)

    def key(self, state: State) -> Hashable | None:
        """None when the game leaves `key` to the default and its states cannot be hashed."""
        key: Hashable = self.call("key", state)
        try:
            hash(key)
        except TypeError:
            if samples_chance(self.game):
                self.fail("key", "must give something hashable, by which equal outcomes are merged")
            if type(self.game).key is Game.key:
                return None
            self.fail("key", f"gave a {type(key).__name__}, which cannot be hashed")
        return key

    def cells(self, state: State, grid: GridSpec) -> str:
        return self._read(read_cells, self.call("grid_cells", state), grid)

    def action_cells(self, state: State, action: int, grid: GridSpec) -> ActionCells:
        return self._read(read_action_cells, self.call("action_cells", state, action), grid)

    def find_mutator(self, methods: Iterable[str]) -> str | None:
        """The first of `methods` to change the state that the moves so far lead to."""
        state = self.call("initial_state")
        for move in self.moves:
            state = self.call("next_state", state, move)
        for method in methods:
            before = snapshot(state)
            self._draw(state, 0) if method == "sample_outcome" else self.call(method, state)
            if snapshot(state) != before:
                return method
        return None

    def _how_to_reproduce(self) -> str:
        if not self.moves:
            return "To reproduce it, take the initial state"
        if len(self.moves) > _MAX_MOVES_SHOWN:
            return (
                f"To reproduce it, check again with this seed; the {len(self.moves):,} moves "
                f"begin {self.moves[:20]}"
            )
        return f"To reproduce it, play {self.moves}"

    def _rewards(self, state: State, over: bool) -> tuple[float, ...]:
        given = self.call("rewards", state)
        rewards = self._read(read_rewards, given, self.game.num_players, np.float32)
        if any(rewards) and not (over or self.game.step_rewards):
            self.fail(
                "rewards", f"gave {given} before the end; give zeros, or set step_rewards = True"
            )
        return rewards

    def _actions(self, state: State) -> tuple[int, ...]:
        given = self.call("legal_actions", state)
        return tuple(sorted(self._read(read_actions, given, self.game.num_actions)))

    def _outcomes(self, state: State) -> tuple[tuple[int, float], ...]:
        method = "chance_outcomes"
        if not defines_chance(self.game):
            self.fail(method, "is missing, though player gave CHANCE (-1); seats count from 0")
        return tuple(sorted(self._read(read_outcomes, self.call(method, state))))

    def _observation(self, state: State) -> bytes:
        given, shape = self.call("observe", state), tuple(self.game.observation_shape)
        array = self._read(read_array, "observe", given, shape, np.float32)
        # Adding 0 turns -0.0, which a board times -1 is full of, into 0.0.
        return bytes((array + 0).tobytes())

    def _read(self, reader: Callable[..., _Answer], *arguments: Any) -> _Answer:
        try:
            return reader(*arguments)
        except GameError as error:
            raise GameError(f"{error}. {self._how_to_reproduce()}") from None


def snapshot(state: State) -> bytes | str:
    try:
        return pickle.dumps(state)
    except (pickle.PicklingError, TypeError, AttributeError):
        return repr(state)
