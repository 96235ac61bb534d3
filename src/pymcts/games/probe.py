"""Asks a game all about one state, and checks each answer against the contract."""

import math
import operator
import pickle
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import GameError
from pymcts.games.game import CHANCE, Game, State

TOLERANCE = 1e-4
MAX_OUTCOME = 65_534
_MAX_MOVES_SHOWN = 1000


@dataclass(frozen=True)
class View:
    """What the search can learn about a state. A field is named after the method that gave it."""

    is_terminal: bool
    rewards: tuple[float, ...]
    player: int | None = None
    legal_actions: tuple[int, ...] = ()
    chance_outcomes: tuple[tuple[int, float], ...] = ()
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
        raise GameError(f"{method} {problem}. {self._recipe()}")

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return getattr(self.game, method)(*arguments)
        except GameError as error:  # a native game's own checks
            self.fail(method, f"failed: {error}")
        except Exception as error:
            error.add_note(f"Raised by {method}. {self._recipe()}")
            raise

    def view(self, state: State) -> View:
        over = self.call("is_terminal", state)
        if not isinstance(over, int | np.bool_ | np.integer) or over not in (0, 1):
            self.fail("is_terminal", f"gave {over!r}, not True or False")
        rewards = self._rewards(state, bool(over))
        if over:
            return View(True, rewards)
        given = self.call("player", state)
        (player,) = self._numbers("player", [given], CHANCE, self.game.num_players - 1)
        if player == CHANCE:
            return View(False, rewards, player, chance_outcomes=self._outcomes(state))
        return View(False, rewards, player, self._actions(state), observe=self._observation(state))

    def key(self, state: State) -> Hashable | None:
        """None when the game leaves `key` to the default and its states cannot be hashed."""
        key: Hashable = self.call("key", state)
        try:
            hash(key)
        except TypeError:
            if type(self.game).key is Game.key:
                return None
            self.fail("key", f"gave a {type(key).__name__}, which cannot be hashed")
        return key

    def find_mutator(self, methods: Iterable[str]) -> str | None:
        """The first of `methods` to change the state that the moves so far lead to."""
        state = self.call("initial_state")
        for move in self.moves:
            state = self.call("next_state", state, move)
        for method in methods:
            before = _snapshot(state)
            self.call(method, state)
            if _snapshot(state) != before:
                return method
        return None

    def _recipe(self) -> str:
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
        rewards = self._array("rewards", given, (self.game.num_players,)).tolist()
        if any(rewards) and not (over or self.game.step_rewards):
            self.fail(
                "rewards", f"gave {given} before the end; give zeros, or set step_rewards = True"
            )
        if self.game.zero_sum and abs(sum(rewards)) > TOLERANCE * max(1, *map(abs, rewards)):
            self.fail("rewards", f"gave {given}, whose sum is not 0; set zero_sum = False if meant")
        return tuple(rewards)

    def _actions(self, state: State) -> tuple[int, ...]:
        given = self._items("legal_actions", self.call("legal_actions", state))
        if not given:
            self.fail(
                "legal_actions",
                "is empty in an unfinished state; end the game there, or add a pass action",
            )
        return tuple(sorted(self._numbers("legal_actions", given, 0, self.game.num_actions - 1)))

    def _outcomes(self, state: State) -> tuple[tuple[int, float], ...]:
        method = "chance_outcomes"
        if type(self.game).chance_outcomes is Game.chance_outcomes:
            self.fail(method, "is missing, though player gave CHANCE (-1); seats count from 0")
        given = self._items(method, self.call(method, state))
        try:
            pairs = [(outcome, float(probability)) for outcome, probability in given]
        except (TypeError, ValueError):
            self.fail(method, f"gave {given!r:.80}, not pairs of outcome and probability")
        outcomes = self._numbers(method, [outcome for outcome, _ in pairs], 0, MAX_OUTCOME)
        chances = [probability for _, probability in pairs]
        if min(chances, default=0) < 0:
            self.fail(method, f"gave the negative probability {min(chances)}")
        if not math.isclose(sum(chances), 1, abs_tol=TOLERANCE):
            self.fail(method, f"gave probabilities that sum to {sum(chances):.6g}, not 1")
        return tuple(sorted(zip(outcomes, chances, strict=True)))

    def _observation(self, state: State) -> bytes:
        shape = tuple(self.game.observation_shape)
        # Adding 0 turns -0.0, which a board times -1 is full of, into 0.0.
        return (self._array("observe", self.call("observe", state), shape) + 0).tobytes()

    def _items(self, method: str, given: Any) -> list[Any]:
        try:
            len(given)
            return list(given)
        except TypeError:
            self.fail(method, f"gave a {type(given).__name__}, not a list")

    def _numbers(self, method: str, given: Sequence[Any], low: int, high: int) -> list[int]:
        """Whole numbers from `low` to `high`, all different."""
        numbers: dict[int, None] = {}
        for item in given:
            if isinstance(item, bool) or not hasattr(item, "__index__"):
                self.fail(method, f"gave {item!r:.80}, not a whole number")
            number = operator.index(item)
            if not low <= number <= high:
                self.fail(method, f"gave {number}, outside {low} to {high}")
            if number in numbers:
                self.fail(method, f"gave {number} twice")
            numbers[number] = None
        return list(numbers)

    def _array(self, method: str, given: Any, shape: tuple[int, ...]) -> NDArray[np.float32]:
        try:
            with np.errstate(over="ignore"):
                array = np.asarray(given, np.float32)
        except (TypeError, ValueError, OverflowError):
            self.fail(method, f"gave {given!r:.80}, not an array of numbers")
        if array.shape != shape:
            self.fail(method, f"gave the shape {array.shape}, not {shape}")
        if not np.isfinite(array).all():
            self.fail(method, "gave a number that is not finite")
        return array


def _snapshot(state: State) -> bytes | str:
    try:
        return pickle.dumps(state)
    except (pickle.PicklingError, TypeError, AttributeError):
        return repr(state)
