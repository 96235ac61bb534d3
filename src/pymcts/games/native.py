"""The border with C++: a C++ game as Python sees it, and any game as the engine sees it."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts._support.arguments import whole
from pymcts._support.dice import new_generator
from pymcts.errors import GameError
from pymcts.games.environment import Environment
from pymcts.games.game import (
    CHANCE,
    NO_OBSERVATION,
    Game,
    State,
    Symmetry,
    has_observe,
    hides_information,
    legal_action,
    require_chance,
    samples_chance,
)
from pymcts.games.grid import ActionCells, GridSpec

BUILTIN: Final[tuple[str, ...]] = _core.BUILTIN

_RULES = {*Game.__abstractmethods__, "chance_outcomes", "observe"}

Recreate = tuple[Callable[..., Game], tuple[Any, ...]]
"""For pickle: a function that makes the game again, and its arguments."""


@dataclass(frozen=True, slots=True)
class NativeState:
    """The bytes of a C++ state, with the name of the game that can read them."""

    game: str
    data: bytes = field(repr=False)


class NativeGame(Game):
    """A C++ game behind its table. The search calls the table directly, never these methods."""

    def __init__(self, name: str, table: int, options: dict[str, str], recreate: Recreate) -> None:
        self.core = _core.NativeGame(table, options)
        self._recreate = recreate
        self._name = name
        spec = self.core.spec
        self.num_players = spec.num_players
        self.num_actions = spec.num_actions
        self.observation_shape = tuple(spec.observation_shape)
        bounds = spec.value_range
        self.value_range = None if bounds is None else (bounds.low, bounds.high)
        self.zero_sum = spec.zero_sum
        self.step_rewards = spec.step_rewards
        self.discount = spec.discount
        self.symmetries = tuple(Symmetry(*orders) for orders in self.core.symmetries())
        grid = self.core.grid_spec()
        self.grid_spec = None if grid is None else GridSpec(**grid)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or name in _RULES:  # the search would go on with the old value
            raise AttributeError(f"{name} is fixed in the C++ game {self._name}")
        super().__setattr__(name, value)

    def __reduce__(self) -> Recreate:
        return self._recreate

    def __repr__(self) -> str:
        return f"<game {self._name}>"

    def wrap(self, data: bytes) -> NativeState:
        return NativeState(self._name, data)

    def unwrap(self, state: State) -> bytes:
        if not isinstance(state, NativeState):
            raise TypeError(f"expected a state of {self._name}, not {type(state).__name__}")
        if state.game != self._name:
            raise ValueError(f"this state is from another game: {state.game}, not {self._name}")
        return state.data

    def initial_state(self) -> NativeState:
        return self.wrap(self.core.initial_state())

    def next_state(self, state: State, action: int) -> NativeState:
        action = legal_action(self, state, action)
        return self.wrap(self.core.next_state(state.data, action))

    def legal_actions(self, state: State) -> list[int]:
        return self.core.legal_actions(self.unwrap(state))

    def chance_outcomes(self, state: State) -> list[tuple[int, float]]:
        return self.core.chance_outcomes(self.unwrap(state))

    def player(self, state: State) -> int:
        return self.core.player(self.unwrap(state))

    def is_terminal(self, state: State) -> bool:
        return self.core.is_terminal(self.unwrap(state))

    def rewards(self, state: State) -> list[float]:
        return self.core.rewards(self.unwrap(state))

    def observe(self, state: State) -> NDArray[np.float32]:
        return self.core.observe(self.unwrap(state))

    def key(self, state: State) -> int:
        return self.core.key(self.unwrap(state))

    def render(self, state: State) -> str:
        text = self.core.render(self.unwrap(state))
        if text is not None:
            return text
        return super().render(state) if self.grid_spec else str(self.observe(state))

    def action_name(self, state: State, action: int) -> str:
        data = self.unwrap(state)
        if self.core.chance_outcomes(data):
            action = legal_action(self, state, action)
        else:
            action = whole("action", action, 0, self.num_actions - 1)
        return self.core.action_name(data, action) or super().action_name(state, action)

    def parse_state(self, text: str) -> NativeState:
        if not self.core.has_text:
            super().parse_state(text)
        if not isinstance(text, str):
            raise TypeError(f"a position is a string, not {text!r:.80}")
        return self.wrap(self.core.parse_state(text.encode(errors="replace")))

    def state_text(self, state: State) -> str:
        data = self.unwrap(state)
        return self.core.state_text(data) if self.core.has_text else super().state_text(state)

    def grid_cells(self, state: State) -> str:
        cells = self.core.grid_cells(self.unwrap(state))
        if cells is None:
            raise GameError(f"{self._name} states no grid")
        return cells

    def action_cells(self, state: State, action: int) -> ActionCells:
        action = legal_action(self, state, action)
        if self.player(state) == CHANCE:
            raise ValueError("chance moves next in this state, and its outcomes have no cells")
        return self.core.action_cells(state.data, action) or super().action_cells(state, action)


def core_game(game: Game) -> _core.Game:
    """The engine's view of `game`, which the caller must keep alive."""
    if isinstance(game, NativeGame):
        return game.core
    if not isinstance(game, Game):
        raise TypeError(f"game must be an instance of pymcts.Game, not {game!r}{_hint(game)}")
    spec = _read_spec(game)
    # Built only to check the spec, before the game's symmetries can read a bad one.
    _core.PythonGame(game, spec, [], new_generator)
    listed = game.symmetries
    if not isinstance(listed, Sequence) or not all(isinstance(s, Symmetry) for s in listed):
        raise GameError("symmetries must be a sequence of pymcts.Symmetry")
    orders = [(s.observation.tolist(), s.actions.tolist()) for s in listed]
    return _core.PythonGame(
        game,
        spec,
        orders,
        new_generator,
        draws=samples_chance(game),
        is_environment=isinstance(game, Environment),
        hides=hides_information(game),
    )


def core_start(game: Game, state: State) -> Any:
    """The engine's form of a state to play on from."""
    if isinstance(state, NativeState) and not isinstance(game.initial_state(), NativeState):
        raise ValueError(f"this state is from another game: {state.game}")
    if game.is_terminal(state):
        raise ValueError("the game is over in this state, so there is nothing to search")
    return game.unwrap(state) if isinstance(game, NativeGame) else state


def core_root(game: Game, state: State) -> Any:
    """The engine's form of a state to search from."""
    start = core_start(game, state)
    if game.player(state) == CHANCE:
        require_chance(game)
        raise ValueError("chance moves next in this state: play an outcome, and then search")
    return start


def user_state(game: Game, state: Any) -> State:
    """The game's own form of a state that the engine hands back."""
    return game.wrap(state) if isinstance(game, NativeGame) else state


def _hint(given: object) -> str:
    if isinstance(given, type) and issubclass(given, Game):
        return f"; {given.__name__}() makes one"
    if hasattr(given, "step") and hasattr(given, "reset"):
        return "; make_game(env) makes one"
    return f"; make_game({given!r}) makes one" if isinstance(given, str) else ""


def _count(given: Any) -> int:
    if not isinstance(given, Integral):  # An array of one number would not repeat a list.
        raise TypeError
    return int(given)


def _truth(given: Any) -> bool:
    if given not in (False, True):  # bool("no") would be True
        raise ValueError
    return bool(given)


def _read_spec(game: Game) -> _core.Spec:
    readers: dict[str, Any] = {
        "num_players": _count,
        "num_actions": _count,
        # An extent that fits no C++ int is past the limit too, and should be told so.
        "observation_shape": lambda shape: [min(operator.index(n), 2**31 - 1) for n in shape],
        "value_range": lambda bounds: None if bounds is None else _core.Range(*bounds),
        "zero_sum": _truth,
        "step_rewards": _truth,
        "discount": float,
    }
    if has_observe(game) and game.observation_shape is NO_OBSERVATION:
        raise GameError(f"{type(game).__name__} must set observation_shape")
    spec = _core.Spec()
    for name, read in readers.items():
        if not hasattr(game, name):
            raise GameError(f"{type(game).__name__} must set {name}")
        try:
            setattr(spec, name, read(getattr(game, name)))
        except (TypeError, ValueError, OverflowError):
            raise GameError(f"{name} cannot be {getattr(game, name)!r}") from None
    return spec
