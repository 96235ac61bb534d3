"""Adapts OpenSpiel's games of hidden information, where it can resample their states."""

from bisect import bisect_left
from collections.abc import Hashable
from itertools import accumulate
from typing import Any

import numpy as np

from pymcts.errors import GameError
from pymcts.games.adapters.openspiel import (
    OpenSpielGame,
    Position,
    is_hidden,
    load_openspiel,
    refuse_unsearchable,
)
from pymcts.games.adapters.openspiel_tricks import OBSERVERS
from pymcts.games.game import CHANCE

_MULTIPLIER = 6364136223846793005  # of Knuth's linear congruential generator
_RESAMPLED = (
    *("bargaining", "blackjack", "bridge", "colored_trails", "euchre", "gin_rummy", "hearts"),
    *("kuhn_poker", "leduc_poker", "oh_hell"),
)
_EUCHRE_SUITS = "clubs", "diamonds", "hearts", "spades"
_PARTNERSHIPS = "bridge", "euchre"  # Seats that face each other are partners.


def openspiel_game(name: str) -> OpenSpielGame:
    game = load_openspiel(name, lambda name, kind: refuse_unsearchable(name, kind, may_hide=True))
    if not is_hidden(name, game.get_type()):
        return OpenSpielGame(game)
    if not _can_resample(game):
        raise GameError(
            f"openspiel:{name} has hidden information, and OpenSpiel cannot resample it. A search "
            "needs information(state, seat) and resample(state, seat, rng), which a game of your "
            "own can have. `pymcts regret` solves small games without them"
        )
    has_tricks = game.get_type().short_name in OBSERVERS
    return TrickGame(game) if has_tricks else HiddenOpenSpielGame(game)


def _can_resample(game: Any) -> bool:
    name = game.get_type().short_name
    return name in _RESAMPLED or (name == "universal_poker" and game.num_players() == 2)


class HiddenOpenSpielGame(OpenSpielGame):
    """A seat knows its information state or, in a game without those, what it sees at present."""

    def __init__(self, game: Any) -> None:
        import pyspiel
        from open_spiel.python.observation import make_observation

        from pymcts.games.adapters.openspiel_worlds import world_drawer

        kind, recall = game.get_type(), pyspiel.IIGObservationType(perfect_recall=True)
        has_own_tensor = kind.provides_information_state_tensor
        self._observer = make_observation(game, recall if has_own_tensor else None)
        super().__init__(game)
        self._draw_world = world_drawer(game)
        self._has_past = kind.provides_information_state_string
        self._is_euchre = kind.short_name == "euchre"
        if kind.short_name in _PARTNERSHIPS:
            self.partnerships = (0, 2), (1, 3)

    def next_state(self, position: Position, action: int) -> Position:
        action = self._legal(position, action)
        return Position(self.name, position.state.child(action), self._no_rewards)

    def information(self, position: Position, seat: int) -> Hashable:
        state, seat = self._own(position).state, self._seat(seat)
        if self._has_past:
            return self._past(state, seat)
        self._observer.set_from(state, seat)
        return (
            state.observation_string(seat),
            bytes(self._observer.tensor),
            *state.legal_actions(seat),
        )

    def resample(self, position: Position, seat: int, rng: np.random.Generator) -> Position:
        seed = rng.bit_generator.random_raw() >> 33
        world = self._draw_world(self._own(position).state, self._seat(seat), seed)
        return Position(self.name, world, self._no_rewards)

    def render_information(self, position: Position, seat: int) -> str:
        state, seat = self._own(position).state, self._seat(seat)
        text = self._past(state, seat) if self._has_past else state.observation_string(seat)
        return str(text).rstrip()

    def _past(self, state: Any, seat: int) -> str:
        text: str = state.information_state_string(seat)
        # OpenSpiel's text for euchre leaves out which suit was named.
        if self._is_euchre and (trumps := int(state.trump_suit())) >= 0:
            return f"Trumps: {_EUCHRE_SUITS[trumps]}\n{text}"
        return text

    def key(self, position: Position) -> Hashable:
        """A resampled state has a made-up history, or none."""
        state = self._own(position).state
        return str(state), *state.history()

    def _tensor_shape(self) -> list[int]:
        return [len(self._observer.tensor)]

    def _tensor(self, state: Any, mover: int) -> Any:
        self._observer.set_from(state, mover)
        return self._observer.tensor

    def _pymcts_rollout(self, position: Position, seed: int) -> list[float]:
        """For the engine. It plays on one copy, which is several times as quick."""
        state = position.state.clone()
        while (mover := state.current_player()) >= CHANCE:
            seed = (seed * _MULTIPLIER + 1) % 2**64
            if mover == CHANCE:
                outcomes, chances = zip(*state.chance_outcomes(), strict=True)
                sums = list(accumulate(chances))
                state.apply_action(outcomes[bisect_left(sums, sums[-1] * (seed / 2**64))])
            else:
                actions = state.legal_actions()
                state.apply_action(actions[seed * len(actions) >> 64])
        returns: list[float] = state.returns()
        return returns

    def _seat(self, seat: int) -> int:
        """OpenSpiel may crash on a false one."""
        if not 0 <= seat < self.num_players:
            raise ValueError(f"seat must be from 0 to {self.num_players - 1}, not {seat}")
        return seat


class TrickGame(HiddenOpenSpielGame):
    """Its observation lays out the deck, in place of OpenSpiel's record of the play."""

    def __init__(self, game: Any) -> None:
        self._observe = OBSERVERS[game.get_type().short_name](game)
        super().__init__(game)
        self.symmetries = self._observe.symmetries(self.observation_shape)

    def _tensor_shape(self) -> list[int]:
        return self._observe.shape

    def _tensor(self, state: Any, mover: int) -> Any:
        return self._observe(state)
