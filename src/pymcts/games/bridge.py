"""Carries a game and its states over to the C++ engine."""

import operator
from collections.abc import Sequence
from typing import Any

from pymcts import _core
from pymcts.errors import GameError
from pymcts.games.game import CHANCE, Game, State, Symmetry, symmetry_group
from pymcts.games.native import NativeGame, NativeState


def core_game(game: Game) -> _core.Game:
    """The engine's view of `game`, which the caller must keep alive."""
    if isinstance(game, NativeGame):
        return game.core
    if not isinstance(game, Game):
        raise TypeError(f"game must be an instance of pymcts.Game, not {game!r}{_hint(game)}")
    spec = _read_spec(game)
    _core.PythonGame(game, spec, [])  # checks the spec, which symmetry_group relies on
    listed = game.symmetries
    if not isinstance(listed, Sequence) or not all(isinstance(s, Symmetry) for s in listed):
        raise GameError("symmetries must be a sequence of pymcts.Symmetry")
    group = symmetry_group(game) if listed else []
    orders = [(s.observation.tolist(), s.actions.tolist()) for s in group]
    return _core.PythonGame(game, spec, orders)


def core_root(game: Game, state: State) -> Any:
    """The engine's form of a state to search from."""
    if isinstance(state, NativeState) and not isinstance(game.initial_state(), NativeState):
        raise ValueError(f"this state is from another game: {state.game}")
    if game.is_terminal(state):
        raise ValueError("the game is over in this state, so there is nothing to search")
    if game.player(state) == CHANCE:
        raise ValueError("chance moves next in this state: play an outcome, and then search")
    return game.unwrap(state) if isinstance(game, NativeGame) else state


def user_state(game: Game, state: Any) -> State:
    """The reverse, for a state that the engine hands back."""
    return game.wrap(state) if isinstance(game, NativeGame) else state


def _hint(given: object) -> str:
    if isinstance(given, type) and issubclass(given, Game):
        return f"; {given.__name__}() makes one"
    return f"; make_game({given!r}) makes one" if isinstance(given, str) else ""


def _truth(given: Any) -> bool:
    return bool((False, True).index(given))  # bool("no") would be True


def _read_spec(game: Game) -> _core.Spec:
    readers: dict[str, Any] = {
        "num_players": operator.index,
        "num_actions": operator.index,
        "observation_shape": lambda shape: [operator.index(extent) for extent in shape],
        "value_range": lambda bounds: None if bounds is None else _core.Range(*bounds),
        "zero_sum": _truth,
        "step_rewards": _truth,
        "discount": float,
    }
    spec = _core.Spec()
    for name, read in readers.items():
        if not hasattr(game, name):
            raise GameError(f"{type(game).__name__} must set {name}")
        try:
            setattr(spec, name, read(getattr(game, name)))
        except (TypeError, ValueError, OverflowError):
            raise GameError(f"{name} cannot be {getattr(game, name)!r}") from None
    return spec
