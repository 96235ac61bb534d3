"""OpenSpiel's games and evaluators, as the engine must see them to search as its bot does."""

from dataclasses import dataclass
from typing import Any, Final, Literal

import numpy as np
import pyspiel
from numpy.typing import NDArray
from open_spiel.python.algorithms.mcts import RandomRolloutEvaluator

from pymcts import _core
from pymcts.errors import EvaluatorError
from pymcts.games import CHANCE, Game
from pymcts.games.adapters.openspiel import OpenSpielGame
from pymcts.search.replies import check_priors, numbers

PLACEHOLDER: Final = 0
"""The one action before chance. It also stands for a node's actions until they are asked for."""
_ROLL_OUT = RandomRolloutEvaluator.evaluate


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
            self._adapter = OpenSpielGame(str(game))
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


class Evaluation:
    """Asks one of OpenSpiel's evaluators for one search, drawing the original's random numbers."""

    def __init__(
        self,
        rules: Rules,
        evaluator: Any,
        random_state: np.random.RandomState,
        root: Position,
        noise: tuple[float, float] | None,
    ) -> None:
        self._seats = rules.num_players
        self._prior = evaluator.prior
        self._evaluate = evaluator.evaluate
        if _plays_plain_rollouts(evaluator):
            self._evaluate = _Rollouts(evaluator, rules.num_players)
        self._random_state = random_state
        self._root = root
        self._noise = noise
        self._placeholder = np.ones(rules.num_actions)

    def reply(self, scheduler: _core.Scheduler) -> tuple[NDArray[Any], NDArray[Any]]:
        """Gives a new leaf its values. Its moves wait until it is visited again."""
        (position,) = scheduler.states()
        values = numbers("evaluate", self._evaluate(position.state.clone()))
        if values.shape != (self._seats,):
            raise EvaluatorError(f"evaluate gave the shape {values.shape}, not ({self._seats},)")
        from_mover = np.concatenate((values[position.seat :], values[: position.seat]))
        return self._placeholder, from_mover

    def moves(self, position: Position) -> list[tuple[int, float]]:
        if position.kind == "before chance":
            return [(PLACEHOLDER, 1.0)]
        moves = list(self._prior(position.state.clone()))
        try:
            priors = dict(moves)
        except (TypeError, ValueError):
            raise EvaluatorError("prior must give pairs of action and probability") from None
        if not 0 < len(priors) == len(moves) or priors.keys() - position.state.legal_actions():
            raise EvaluatorError("prior must give at least one action, each legal and only once")
        weights = numbers("prior", list(priors.values())).astype(float).ravel()
        check_priors("prior", weights)
        if position is self._root and self._noise:
            epsilon, alpha = self._noise
            noise = self._random_state.dirichlet([alpha] * len(moves))
            weights = (1 - epsilon) * weights + epsilon * noise
        moves = list(zip(map(int, priors), weights.tolist(), strict=True))
        self._random_state.shuffle(moves)
        return moves


def _plays_plain_rollouts(evaluator: Any) -> bool:
    """Not if a subclass, an attribute or a patch has changed how it plays them."""
    return (
        type(evaluator) is RandomRolloutEvaluator
        and getattr(evaluator.evaluate, "__func__", None) is _ROLL_OUT
        and type(evaluator._random_state) is np.random.RandomState
        and evaluator.max_length is None
    )


class _Rollouts:
    """What `RandomRolloutEvaluator` computes, with the games played by OpenSpiel's C++ bots."""

    def __init__(self, evaluator: Any, seats: int) -> None:
        self._count = evaluator.n_rollouts
        self._seeds = np.random.default_rng(evaluator._random_state.randint(2**31 - 1))
        self._bots = [pyspiel.make_uniform_random_bot(seat, self._seed()) for seat in range(seats)]

    def __call__(self, state: Any) -> Any:
        games = [
            pyspiel.evaluate_bots(state.clone(), self._bots, self._seed())
            for _ in range(self._count)
        ]
        return games[0] if len(games) == 1 else np.mean(games, axis=0)

    def _seed(self) -> int:
        return int(self._seeds.random() * 2**31)
