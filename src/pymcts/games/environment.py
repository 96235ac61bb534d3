"""What the rest of pymcts may ask of an environment, without importing Gymnasium."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

from pymcts.errors import GameError
from pymcts.games.game import Game, State, value_size

ActionBins: TypeAlias = list[list[float]]
"""For each dimension of a continuous action, the values that it may take, in rising order."""

AnyGame = TypeVar("AnyGame", bound=Game)


class Environment(Game):
    """A Gymnasium or PettingZoo environment as a game. adapters/environments/ implements it.

    A move and the draw that finishes it are one step, which is discounted once.
    """

    name: str
    time_limit: int | None
    """In steps."""
    is_random = False
    """Whether its steps have been seen to draw random numbers."""
    why_unsearchable: str | None = None
    """If it can only step forward, the reason."""
    repeats = True
    """Whether the same seeds and actions are known to give the same episode."""
    is_single = False
    """Whether its games must be played one after another, and in this process."""
    channels_last: list[bool] | None = None
    """For each part of its observation with three axes, whether the last is moved to the front.

    A model records this. None stands for the order of the models that record nothing.
    """
    action_bins: ActionBins | None = None
    """None if its actions are discrete. A model records this too."""
    _if_hidden = "Show it in the observation, or declare perfect_information False to train MuZero"

    @abstractmethod
    def _is_truncated(self, state: State) -> bool:
        """Whether only a limit has ended it. The state can then be observed and evaluated."""

    @abstractmethod
    def state_of(self, env: Any, observation: Any, info: Mapping[str, Any]) -> State:
        """The state of the user's own instance, which has just given that observation and info."""

    @abstractmethod
    def own_action(self, action: int) -> Any:
        """What the environment's `step` takes for that action."""

    @abstractmethod
    def without_copies(self) -> "Environment":
        """The same game, for a player that never looks ahead in it, such as MuZero."""

    @abstractmethod
    def with_copies(self) -> "Environment":
        """The same game, for an Agent, which searches from `state_of` and begins no episode."""

    @abstractmethod
    def with_channels(self, channels_last: Sequence[bool] | None) -> "Environment":
        """The same game with the same states, but the order of axes that a model records."""

    def from_reset(self, seed: int) -> "Environment":
        """The game that follows `reset(seed=seed)`, in which only a random step has chance.

        Its time limit is an ending like any other. One that cannot be searched stays as it is.
        """
        return self

    @abstractmethod
    def with_bins(self, count: int) -> "Environment":
        """The same game, with so many bins for each dimension. Its actions have other numbers."""


def as_solved(game: Game, seed: int) -> Game:
    return game.from_reset(seed) if isinstance(game, Environment) else game


def bins_of(game: Game) -> ActionBins | None:
    return game.action_bins if isinstance(game, Environment) else None


def bin_count(bins: ActionBins) -> int:
    return max(2, *map(len, bins))


def with_bins(game: AnyGame, bins: ActionBins | None) -> AnyGame:
    """With as many bins as a model records. They are the same ones unless the bounds differ."""
    if not (isinstance(game, Environment) and bins and game.action_bins):
        return game
    is_other = game.action_bins != bins and len(game.action_bins) == len(bins)
    return cast(AnyGame, game.with_bins(bin_count(bins))) if is_other else game


def with_channels(game: Game, channels_last: Sequence[bool] | None) -> Game:
    return game.with_channels(channels_last) if isinstance(game, Environment) else game


def why_unsearchable(game: Game) -> str | None:
    if isinstance(game, Environment) and game.why_unsearchable:
        return f"{game.name} cannot be searched: {game.why_unsearchable}"
    return None


def require_searchable(game: Game) -> None:
    if why := why_unsearchable(game):
        other = ". MuZero needs no copies: train takes it if given no algorithm, net or loss"
        raise GameError(why + other if value_size(game) == 1 else why)


def is_general_environment(game: Game) -> bool:
    """PettingZoo's board games are trained like any others."""
    return isinstance(game, Environment) and game.step_rewards


def is_single(game: Game) -> bool:
    return isinstance(game, Environment) and game.is_single


def is_truncated(game: Game, state: State) -> bool:
    return isinstance(game, Environment) and game._is_truncated(state)
