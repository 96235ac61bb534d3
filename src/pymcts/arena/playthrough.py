"""A game under way."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias, TypeVar

from pymcts.errors import GameError
from pymcts.games import CHANCE, Game, State, read_actions, read_outcomes, read_rewards

_ACTIONS_SHOWN = 1000

_Answer = TypeVar("_Answer")
_Trail: TypeAlias = "tuple[_Trail, int] | None"
"""The earlier actions and the last one. Positions share their past, so a move copies nothing."""


@dataclass(frozen=True, slots=True, eq=False)
class Playthrough:
    game: Game
    state: State
    returns: tuple[float, ...]
    """The sum of each seat's rewards so far."""
    mover: int | None
    """A seat, `CHANCE`, or None once the game is over."""
    plies: int = 0
    """The number of `actions`."""
    _trail: _Trail = field(default=None, repr=False)

    @classmethod
    def start(cls, game: Game) -> Self:
        state = game.initial_state()
        return cls(game, state, (0.0,) * game.num_players, _mover(game, state))

    @property
    def actions(self) -> tuple[int, ...]:
        """Chance outcomes included. It walks the whole game, so it is not for every move."""
        backwards, trail = [], self._trail
        while trail:
            trail, action = trail
            backwards.append(action)
        return tuple(reversed(backwards))

    def after(self, action: int) -> "Playthrough":
        game, returns = self.game, self.returns
        state = game.next_state(self.state, action)
        mover = _mover(game, state)
        if mover is None or game.step_rewards:
            rewards = read_rewards(_listed(game.rewards(state)), len(returns), float)
            returns = tuple(a + b for a, b in zip(returns, rewards, strict=True))
        return Playthrough(game, state, returns, mover, self.plies + 1, (self._trail, int(action)))

    def options(self) -> list[int]:
        """The legal actions, or chance's outcomes; none once the game is over."""
        if self.mover is None:
            return []
        if self.mover == CHANCE:
            return [outcome for outcome, _ in self._outcomes()]
        return self._read(read_actions, self.game.legal_actions(self.state), self.game.num_actions)

    def random_action(self, rng: random.Random) -> int:
        """Uniform over a seat's moves, and by their probabilities over chance's."""
        if self.mover != CHANCE:
            return rng.choice(self.options())
        outcomes, chances = zip(*self._outcomes(), strict=True)
        return int(rng.choices(outcomes, chances)[0])

    def at_random(self, rng: random.Random, most_actions: int) -> Iterator["Playthrough"]:
        """The unfinished positions of a random game from here, up to that many actions in all."""
        line = self
        while line.mover is not None and line.plies < most_actions:
            yield line
            line = line.after(line.random_action(rng))

    def _outcomes(self) -> list[tuple[int, float]]:
        return self._read(read_outcomes, self.game.chance_outcomes(self.state))

    def _read(self, reader: Callable[..., _Answer], given: Any, *details: Any) -> _Answer:
        try:
            return reader(_listed(given), *details)
        except GameError as error:
            moves = list(self.actions) if self.plies <= _ACTIONS_SHOWN else f"{self.plies:,} moves"
            place = f"after {moves}" if self.plies else "in the initial state"
            raise GameError(f"{error}. That was {place}") from None


def _listed(given: Any) -> Any:
    return list(given) if isinstance(given, Iterator) else given


def _mover(game: Game, state: State) -> int | None:
    if game.is_terminal(state):
        return None
    mover = game.player(state)
    if mover != CHANCE and mover not in range(game.num_players):
        raise GameError(f"player must return CHANCE or a seat below {game.num_players}: {mover!r}")
    return int(mover)
