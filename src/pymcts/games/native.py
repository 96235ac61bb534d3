"""Games written in C++, built in or plugged in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Final

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts._support.arguments import whole
from pymcts.games.game import CHANCE, Game, State, Symmetry

BUILTIN: Final[tuple[str, ...]] = _core.BUILTIN

_RULES = {*Game.__abstractmethods__, "chance_outcomes"}

Recipe = tuple[Callable[..., Game], tuple[Any, ...]]


@dataclass(frozen=True, slots=True)
class NativeState:
    """The bytes of a C++ state, with the name of the game that can read them."""

    game: str
    data: bytes = field(repr=False)


class NativeGame(Game):
    """A C++ game behind its table. The search calls the table directly, never these methods."""

    def __init__(self, table: int, options: dict[str, str], recreate: Recipe) -> None:
        """`recreate` is a function and its arguments, the first being the game's name."""
        self.core = _core.NativeGame(table, options)
        self._recreate = recreate
        self._name = str(recreate[1][0])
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

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self) or name in _RULES:  # the search would go on with the old value
            raise AttributeError(f"{name} is fixed in the C++ game {self._name}")
        super().__setattr__(name, value)

    def __reduce__(self) -> Recipe:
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
        return str(self.observe(state)) if text is None else text

    def action_name(self, state: State, action: int) -> str:
        data = self.unwrap(state)
        if self.core.chance_outcomes(data):
            action = legal_action(self, state, action)
        else:
            action = whole("action", action, 0, self.num_actions - 1)
        return self.core.action_name(data, action) or str(action)


def legal_action(game: Game, state: State, action: int) -> int:
    """`action` as an int, if a seat or chance can take it in `state`."""
    action = whole("action", action, -(2**63), 2**63)
    if game.is_terminal(state):
        raise ValueError(f"action {action} is illegal: the game is over")
    if game.player(state) == CHANCE:
        legal = [outcome for outcome, _ in game.chance_outcomes(state)]
    else:
        legal = list(game.legal_actions(state))
    if action not in legal:
        shown = ", ".join(map(str, legal[:30])) + (", ..." if len(legal) > 30 else "")
        raise ValueError(f"action {action} is illegal here; the legal ones are {shown}")
    return action
