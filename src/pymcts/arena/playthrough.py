"""A game under way."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from pymcts.errors import GameError
from pymcts.games.game import CHANCE, Game, State


@dataclass(frozen=True, slots=True)
class Playthrough:
    game: Game
    state: State
    actions: tuple[int, ...]
    """Chance outcomes included."""
    returns: tuple[float, ...]
    """The sum of each seat's rewards so far."""
    mover: int | None
    """A seat, `CHANCE`, or None once the game is over."""

    @classmethod
    def start(cls, game: Game) -> Self:
        state = game.initial_state()
        return cls(game, state, (), (0.0,) * game.num_players, _mover(game, state))

    def after(self, action: int) -> "Playthrough":
        game, returns = self.game, self.returns
        state = game.next_state(self.state, action)
        mover = _mover(game, state)
        if mover is None or game.step_rewards:
            rewards = [float(reward) for reward in game.rewards(state)]
            if len(rewards) != len(returns) or not all(map(math.isfinite, rewards)):
                raise GameError(f"rewards must be {len(returns)} finite numbers, not {rewards}")
            returns = tuple(a + b for a, b in zip(returns, rewards, strict=True))
        return Playthrough(game, state, (*self.actions, int(action)), returns, mover)

    def options(self) -> list[int]:
        """The legal actions, or chance's outcomes; none once the game is over."""
        if self.mover is None:
            return []
        if self.mover == CHANCE:
            options = [outcome for outcome, _ in self.game.chance_outcomes(self.state)]
        else:
            options = list(self.game.legal_actions(self.state))
        if not options:
            raise GameError(
                f"the game is not over after the actions {list(self.actions)}, but has no legal "
                "action; add a pass action"
            )
        return options

    def random_action(self, rng: random.Random) -> int:
        """Uniform over a seat's moves, and by their probabilities over chance's."""
        options = self.options()
        if self.mover != CHANCE:
            return rng.choice(options)
        return rng.choices(options, [p for _, p in self.game.chance_outcomes(self.state)])[0]

    def at_random(self, rng: random.Random, most_actions: int) -> Iterator["Playthrough"]:
        """The unfinished positions of a random game from here, up to that many actions in all."""
        line = self
        while line.mover is not None and len(line.actions) < most_actions:
            yield line
            line = line.after(line.random_action(rng))


def _mover(game: Game, state: State) -> int | None:
    if game.is_terminal(state):
        return None
    mover = game.player(state)
    if mover != CHANCE and mover not in range(game.num_players):
        raise GameError(f"player must return CHANCE or a seat below {game.num_players}: {mover!r}")
    return int(mover)
