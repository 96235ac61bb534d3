"""A `pyspiel.Game` as the engine must see it to search as OpenSpiel's bot does."""

from dataclasses import dataclass
from typing import Any, Final

import numpy as np

from pymcts.games import CHANCE, Game, OpenSpielGame

ONWARD: Final = 0
"""The one action of a pause, and what stands for a node's actions until they are asked for."""


@dataclass(eq=False, slots=True)
class Spot:
    state: Any
    """A pyspiel.State."""
    seat: int
    """Of the latest player who had a choice, this one included."""
    kind: str
    """"choice", "chance", "end", or "pause": OpenSpiel evaluates a chance node at its first visit,
    and the engine never does. So a node with a single action comes first, to be evaluated."""


class Rules(Game):
    """For OpenSpiel's evaluators, which are given states, and list the actions themselves."""

    observation_shape: tuple[int, ...] = (0,)

    def __init__(self, game: Any, *, pauses: bool) -> None:
        self._game = game
        self._before_chance = "pause" if pauses else "chance"
        self.num_players = game.num_players()
        self.num_actions = game.num_distinct_actions()
        self.value_range = game.min_utility(), game.max_utility()
        self.zero_sum = False

    def spot(self, state: Any, seat: int = 0) -> Spot:
        if state.is_terminal():
            return Spot(state, seat, "end")
        player = int(state.current_player())
        return (
            Spot(state, seat, self._before_chance) if player < 0 else Spot(state, player, "choice")
        )

    def initial_state(self) -> Spot:
        return self.spot(self._game.new_initial_state())

    def next_state(self, spot: Spot, action: int) -> Spot:
        if spot.kind == "pause":
            return Spot(spot.state, spot.seat, "chance")
        return self.spot(spot.state.child(action), spot.seat)

    def legal_actions(self, spot: Spot) -> Any:
        return (ONWARD,)

    def player(self, spot: Spot) -> int:
        return CHANCE if spot.kind == "chance" else spot.seat

    def is_terminal(self, spot: Spot) -> bool:
        return spot.kind == "end"

    def rewards(self, spot: Spot) -> Any:
        return spot.state.returns()

    def observe(self, spot: Spot) -> Any:
        return ()

    def chance_outcomes(self, spot: Spot) -> Any:
        return spot.state.chance_outcomes()


class ObservedRules(Rules):
    """For a net: it sees `observation_tensor`, or what pymcts trained it on."""

    def __init__(self, game: Any, net: Any) -> None:
        super().__init__(game, pauses=False)
        self.zero_sum = game.get_type().utility.name == "ZERO_SUM"
        self._adapter: Any = None
        if getattr(getattr(net, "spec", None), "game", "").startswith("openspiel:"):
            self._adapter = OpenSpielGame(str(game))
            if reason := net.spec.mismatch(self._adapter):
                raise ValueError(reason)
            self.observation_shape = self._adapter.observation_shape
        elif game.get_type().provides_observation_tensor:
            self.observation_shape = tuple(game.observation_tensor_shape())
        else:
            raise ValueError(f"{game} has no observation tensor to show a net")

    def legal_actions(self, spot: Spot) -> Any:
        return spot.state.legal_actions()

    def observe(self, spot: Spot) -> Any:
        if self._adapter is not None:
            return self._adapter.observe_state(spot.state)
        tensor = spot.state.observation_tensor(spot.seat)
        return np.fromiter(tensor, np.float32, len(tensor)).reshape(self.observation_shape)
