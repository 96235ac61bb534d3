"""What the rest of pymcts knows of a game that is a Gymnasium or PettingZoo environment."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from pymcts.errors import GameError
from pymcts.games.game import Game, State


class Environment(Game):
    """What adapters/environments/ makes of one.

    A move and the draw that finishes it are one step, which is discounted once.
    """

    name: str
    time_limit: int | None
    """In steps."""
    is_random: bool
    """Whether its steps have been seen to draw random numbers."""
    why_unsearchable: str | None = None
    """Set if it can only step forward."""
    repeats = True
    """Whether the same seeds and actions are known to give the same episode."""
    is_single = False
    """Whether there is only one instance, so that games are best played one after another."""

    @abstractmethod
    def _is_truncated(self, state: State) -> bool:
        """Whether only a limit has ended it. The state can then be observed and evaluated."""

    @abstractmethod
    def state_of(self, env: Any, observation: Any, info: Mapping[str, Any]) -> State:
        """The state of the user's own instance, which has just given these."""

    @abstractmethod
    def own_action(self, action: int) -> Any:
        """What the environment's `step` takes for that action."""

    @abstractmethod
    def without_copies(self) -> "Environment":
        """The same, for a player that never looks ahead in it."""


def require_searchable(game: Game) -> None:
    if isinstance(game, Environment) and game.why_unsearchable:
        raise GameError(
            f"{game.name} cannot be searched: {game.why_unsearchable}. MuZero needs no copies: "
            "train with --set algorithm=muzero"
        )


def is_single(game: Game) -> bool:
    return isinstance(game, Environment) and game.is_single


def is_truncated(game: Game, state: State) -> bool:
    return isinstance(game, Environment) and game._is_truncated(state)


def usual_max_moves(game: Game) -> int:
    """Enough for an environment to reach its own limit, with a draw after every action."""
    limit = game.time_limit if isinstance(game, Environment) else None
    return min(max(2 * (limit or 0) + 2, 1000), 100_000)
