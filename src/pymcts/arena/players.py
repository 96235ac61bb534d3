"""Who plays, and the game as each player sees it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from pymcts._support.signals import fatal_signals_as_sigterm
from pymcts.games import Game
from pymcts.games.environment import AnyGame, Environment, with_bins, with_channels
from pymcts.games.game import State
from pymcts.games.gomoku import as_seen_by
from pymcts.protocols.opponent import Opponent
from pymcts.search import MCTS, SearchConfig
from pymcts.search.evaluators import NetworkEvaluator


@dataclass(frozen=True)
class Player:
    name: str
    evaluator: Any = field(default=None, repr=False)
    """Anything that `MCTS` takes. With None, the moves come from `choose`, or at random."""
    config: SearchConfig = field(default_factory=SearchConfig)
    _: KW_ONLY
    choose: Callable[[State], int] | None = field(default=None, repr=False)
    """From a state to an action. Its calls alternate between several games."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str):
            raise TypeError(f"a player's name must be a string, not {type(self.name).__name__}")
        if not isinstance(self.config, SearchConfig):
            raise TypeError(f"config must be a SearchConfig, not {self.config!r}")
        if not (self.choose is None or callable(self.choose)):
            raise TypeError(f"choose must be a function of a state, not {self.choose!r}")
        if self.choose is not None and self.evaluator is not None:
            raise ValueError("a player has an evaluator or chooses by a function, but not both")


@dataclass(frozen=True, kw_only=True)
class OutsidePlayer(Player):
    """Another program, which is told the moves of one game at a time."""

    program: Opponent = field(repr=False)


def model_spec(evaluator: Any) -> Any:
    """The `ModelSpec` of a model, or of the model within an evaluator. Otherwise None."""
    return getattr(evaluator, "_spec" if isinstance(evaluator, NetworkEvaluator) else "spec", None)


def trained_discount(player: Player) -> float | None:
    """None unless the player is a model of MuZero, or of an environment that is no board game."""
    return getattr(model_spec(player.evaluator), "discount", None)


def game_for(player: Player, game: Game) -> Game:
    """The game to search: the same, but with the planes and the discount of a model's training."""
    discount = trained_discount(player)
    if isinstance(game, Environment) and discount not in (None, game.discount):
        game = copy.copy(game)
        game.discount = discount or game.discount
    spec = model_spec(player.evaluator)
    if not isinstance(getattr(spec, "game", None), str):
        return game
    return as_seen_by(with_channels(game, spec.channels_last), spec.game)


def with_bins_of(player: Player, game: AnyGame) -> AnyGame:
    """The game with a model's bins. They renumber the actions, so all of the play must use it."""
    return with_bins(game, getattr(model_spec(player.evaluator), "action_bins", None))


def make_search(player: Player, game: Game, **options: Any) -> MCTS:
    """For a player that has an evaluator. `options` are the keywords of `MCTS`."""
    return MCTS(game_for(player, game), player.evaluator, player.config, **options)


@contextmanager
def closing_programs(*players: Player) -> Iterator[None]:
    """Ends the outside players' programs after the block. Each restarts if asked for a move."""
    programs = [player.program for player in players if isinstance(player, OutsidePlayer)]
    with ExitStack() as stack:
        # A program runs in a session of its own, so a closed terminal sends it no SIGHUP. That
        # signal must therefore leave this block as SIGTERM does.
        if programs:
            stack.enter_context(fatal_signals_as_sigterm())
        for program in programs:
            stack.callback(program.close)
        yield
