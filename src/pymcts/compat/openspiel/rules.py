"""OpenSpiel's games, as the engine must see them to search as its bot does."""

from dataclasses import dataclass
from typing import Any, Final, Literal

import numpy as np

from pymcts.games import CHANCE, Game
from pymcts.games.adapters.openspiel import OpenSpielGame

PLACEHOLDER: Final = 0
"""The only action "before chance", and of any node until the evaluator has listed its actions."""


@dataclass(eq=False, slots=True)
class Position:
    state: Any
    """A pyspiel.State."""
    seat: int
    """The mover, or else the last player who had a choice."""
    kind: Literal["choice", "chance", "end", "before chance"]
    """OpenSpiel evaluates a chance node at its first visit, which the engine never does. So a node
    "before chance", with a single action, is put in front of it and evaluated in its place."""


class Rules(Game):
    """For OpenSpiel's evaluators, which are given states, and list the actions themselves."""

    observation_shape: tuple[int, ...] = (0,)

    def __init__(self, game: Any, *, evaluates_chance: bool) -> None:
        self._game = game
        self._chance_kind: Final = "before chance" if evaluates_chance else "chance"
        self.num_players = game.num_players()
        self.num_actions = game.num_distinct_actions()
        self.value_range = game.min_utility(), game.max_utility()
        self.zero_sum = False

    def wrap(self, state: Any, seat: int = 0) -> Position:
        if state.is_terminal():
            return Position(state, seat, "end")
        player = int(state.current_player())
        return (
            Position(state, seat, self._chance_kind)
            if player < 0
            else Position(state, player, "choice")
        )

    def initial_state(self) -> Position:
        return self.wrap(self._game.new_initial_state())

    def next_state(self, position: Position, action: int) -> Position:
        if position.kind == "before chance":
            return Position(position.state, position.seat, "chance")
        return self.wrap(position.state.child(action), position.seat)

    def legal_actions(self, position: Position) -> Any:
        return (PLACEHOLDER,)

    def player(self, position: Position) -> int:
        return CHANCE if position.kind == "chance" else position.seat

    def is_terminal(self, position: Position) -> bool:
        return position.kind == "end"

    def rewards(self, position: Position) -> Any:
        return position.state.returns()

    def observe(self, position: Position) -> Any:
        return ()

    def chance_outcomes(self, position: Position) -> Any:
        return position.state.chance_outcomes()


class ObservedRules(Rules):
    """For a net: it sees `observation_tensor`, or what pymcts trained it on."""

    def __init__(self, game: Any, net: Any) -> None:
        super().__init__(game, evaluates_chance=False)
        self.zero_sum = game.get_type().utility.name == "ZERO_SUM"
        self._adapter: Any = None
        if getattr(getattr(net, "spec", None), "game", "").startswith("openspiel:"):
            self._adapter = OpenSpielGame(game)
            if reason := net.spec.mismatch(self._adapter):
                raise ValueError(reason)
            self.observation_shape = self._adapter.observation_shape
        elif game.get_type().provides_observation_tensor:
            self.observation_shape = tuple(game.observation_tensor_shape())
        else:
            raise ValueError(f"{game} has no observation tensor to show a net")

    def legal_actions(self, position: Position) -> Any:
        return position.state.legal_actions()

    def observe(self, position: Position) -> Any:
        if self._adapter is not None:
            return self._adapter.observe_state(position.state)
        tensor = position.state.observation_tensor(position.seat)
        return np.fromiter(tensor, np.float32, len(tensor)).reshape(self.observation_shape)
