"""OpenSpiel's sequential games of perfect information."""

import hashlib
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.errors import GameError
from pymcts.games.game import CHANCE, Game
from pymcts.games.native import legal_action
from pymcts.games.openspiel_loader import load_openspiel

_USE_REGRET = "a tree search cannot play it; see `pymcts regret`"
# Registered as games of perfect information, though the state holds what the player must guess.
_SECRETLY_HIDDEN = "python_hangman"
# Its clones read the memory of their original, even once that is freed.
_UNSAFE_TO_CLONE = "morpion_solitaire"
# With three or four players it lists a jump twice, if either of two pawns can be jumped.
_REPEATS_ACTIONS = "quoridor"


@dataclass(eq=False, slots=True)
class _Position:
    game: str
    state: Any
    """A pyspiel.State."""
    earlier_returns: Sequence[float]
    """What each seat had gathered before arriving here."""
    key: bytes = b""
    """A digest of the moves that led here, which unlike their list does not grow."""
    _moves: list[int] | None = None

    def moves(self) -> list[int]:
        """The legal actions or chance outcomes. Kept, since every move is checked against them."""
        if self._moves is None:
            self._moves = self.state.legal_actions()
            if _REPEATS_ACTIONS in self.game:
                self._moves = sorted(set(self._moves))
        return self._moves


class OpenSpielGame(Game):
    """Adapts the game that `pyspiel.load_game(name)` gives.

    Most of OpenSpiel's observations do not say whose turn it is, which a network must know. So the
    mover is added, one-hot: as planes after a stack of planes, else after the flat observation.
    A game that has no observation is shown as the number of times each action has been played.
    """

    def __init__(self, name: str) -> None:
        self._game = game = load_openspiel(name, refuse_unsearchable)
        kind = game.get_type()
        self.name = str(game).removesuffix("()")
        self.num_players = game.num_players()
        self.num_actions = game.num_distinct_actions()
        self.zero_sum = kind.utility.name == "ZERO_SUM"
        self.step_rewards = kind.reward_model.name == "REWARDS"
        # OpenSpiel bounds the return of a whole game, not what is still to come.
        self.value_range = None if self.step_rewards else (game.min_utility(), game.max_utility())
        self._no_rewards: Sequence[float] = (0.0,) * self.num_players

        self._has_tensor = kind.provides_observation_tensor
        shape = game.observation_tensor_shape() if self._has_tensor else [self.num_actions]
        seats = self.num_players if self.num_players > 1 else 0
        first, *rest = shape if len(shape) == 3 or not seats else [math.prod(shape)]
        self.observation_shape = (first + seats, *rest)
        self._tensor_size = math.prod(shape)
        self._mover_offset = first if seats else None

    def initial_state(self) -> _Position:
        return _Position(self.name, self._game.new_initial_state(), self._no_rewards)

    def next_state(self, position: _Position, action: int) -> _Position:
        action = self._legal(position, action)
        returns = position.state.returns() if self.step_rewards else self._no_rewards
        key = hashlib.blake2b(b"%b%d" % (position.key, action), digest_size=16).digest()
        if _UNSAFE_TO_CLONE not in self.name:
            return _Position(self.name, position.state.child(action), returns, key)
        state = self._game.new_initial_state()
        for move in [*position.state.history(), action]:
            state.apply_action(move)
        return _Position(self.name, state, returns, key)

    def legal_actions(self, position: _Position) -> list[int]:
        return list(self._own(position).moves())

    def player(self, position: _Position) -> int:
        state = self._own(position).state
        return CHANCE if state.is_chance_node() else int(state.current_player())

    def is_terminal(self, position: _Position) -> bool:
        return bool(self._own(position).state.is_terminal())

    def rewards(self, position: _Position) -> Sequence[float]:
        # From the returns, because some games repeat `rewards()` at the chance nodes that follow.
        if not (self.is_terminal(position) or self.step_rewards):
            return self._no_rewards
        pairs = zip(position.state.returns(), position.earlier_returns, strict=True)
        return [now - before for now, before in pairs]

    def observe(self, position: _Position) -> NDArray[np.float32]:
        return self.observe_state(self._own(position).state)

    def observe_state(self, state: Any) -> NDArray[np.float32]:
        """Of a pyspiel.State."""
        mover = max(state.current_player(), 0)
        observation = np.zeros(self.observation_shape, np.float32)
        observation.reshape(-1)[: self._tensor_size] = self._tensor(state, mover)
        if self._mover_offset is not None:
            observation[self._mover_offset + mover] = 1
        return observation

    def chance_outcomes(self, position: _Position) -> list[tuple[int, float]]:
        state = self._own(position).state
        return list(state.chance_outcomes()) if state.is_chance_node() else []

    def key(self, position: _Position) -> Hashable:
        # Only the moves are safe to go by: a state's text omits repetitions and move counters.
        return self._own(position).key

    def render(self, position: _Position) -> str:
        return str(self._own(position).state).rstrip()

    def action_name(self, position: _Position, action: int) -> str:
        action = self._legal(position, action)
        return str(position.state.action_to_string(position.state.current_player(), action))

    def _legal(self, position: _Position, action: int) -> int:
        """OpenSpiel trusts an action, even only to name it, and may crash on a false one."""
        if type(action) is int and action in self._own(position).moves():
            return action
        return legal_action(self, position, action)

    def _own(self, position: object) -> _Position:
        if not isinstance(position, _Position):
            raise TypeError(
                f"expected a state of openspiel:{self.name}, made by its initial_state and "
                f"next_state, not {type(position).__name__}"
            )
        if position.game != self.name:
            raise ValueError(f"this state is from another game: {position.game}, not {self.name}")
        return position

    def _tensor(self, state: Any, mover: int) -> Any:
        if self._has_tensor:
            return state.observation_tensor(mover)
        played = [step.action for step in state.full_history() if step.player >= 0]
        return np.bincount(played, minlength=self.num_actions)


def refuse_unsearchable(name: str, kind: Any) -> None:
    if kind.dynamics.name == "MEAN_FIELD":
        reason = "is a mean-field game, in which a population moves and not a player"
    elif kind.dynamics.name == "SIMULTANEOUS":
        reason = f"has simultaneous moves, so {_USE_REGRET}"
    elif kind.information.name != "PERFECT_INFORMATION" or _SECRETLY_HIDDEN in name:
        reason = f"has hidden information, so {_USE_REGRET}"
    elif kind.chance_mode.name == "SAMPLED_STOCHASTIC":
        reason = "samples its own chance events, so a search cannot list or weigh them"
    else:
        return
    raise GameError(f"openspiel:{name} {reason}")
