"""A game under way, and the random openings that start one."""

import random
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, Self, TypeAlias

from pymcts.errors import GameError
from pymcts.games.answers import read_actions, read_outcomes, read_rewards
from pymcts.games.environment import Environment
from pymcts.games.game import CHANCE, Game, State, drawn_outcome, hides_information, samples_chance

_ACTIONS_SHOWN = 1000
_OPENING_ATTEMPTS = 200
_ENOUGH_OPENINGS = 1000
_SAMPLED_GAMES = 15
_SAMPLED_MOVES = 100

_History: TypeAlias = "tuple[_History, int] | None"
"""The earlier actions and the last one. Positions share their past, so a move copies nothing."""


@dataclass(frozen=True, slots=True, eq=False)
class Playthrough:
    """A state with the moves that led to it. `after` returns a new one, so undoing is free."""

    game: Game
    state: State
    returns: tuple[float, ...]
    """The sum of each seat's rewards so far."""
    mover: int | None
    """A seat, `CHANCE`, or None once the game is over."""
    plies: int = 0
    """The number of `actions`."""
    _history: _History = field(default=None, repr=False)
    moves: int = 0
    """What `max_moves` counts: the plies, except that chance is part of an environment's step."""
    position: str | None = None
    """The text of the state that it began from, unless that is the initial one."""

    @classmethod
    def start(cls, game: Game, position: str | None = None) -> Self:
        state = game.initial_state() if position is None else game.parse_state(position)
        mover, returns = _mover(game, state), (0.0,) * game.num_players
        if mover is None and position is not None:
            returns = tuple(read_rewards(_listed(game.rewards(state)), len(returns), float))
        return cls(game, state, returns, mover, position=position)

    @property
    def actions(self) -> tuple[int, ...]:
        """Chance outcomes included. It walks the whole game, so it is not for every move."""
        backwards, history = [], self._history
        while history:
            history, action = history
            backwards.append(action)
        return tuple(reversed(backwards))

    @property
    def is_sampled(self) -> bool:
        """Whether chance is to move, and does not list its outcomes."""
        return self.mover == CHANCE and samples_chance(self.game)

    def after(self, action: int) -> "Playthrough":
        game, returns = self.game, self.returns
        state = game.next_state(self.state, action)
        mover = _mover(game, state)
        if mover is None or game.step_rewards:
            rewards = read_rewards(_listed(game.rewards(state)), len(returns), float)
            returns = tuple(a + b for a, b in zip(returns, rewards, strict=True))
        history, moves = (self._history, int(action)), self.moves + (not self._is_within_step)
        return Playthrough(
            game, state, returns, mover, self.plies + 1, history, moves, self.position
        )

    def has_time(self, max_moves: int) -> bool:
        return self.moves < max_moves or self._is_within_step

    @property
    def _is_within_step(self) -> bool:
        return self.mover == CHANCE and isinstance(self.game, Environment)

    def after_all(self, actions: Iterable[int]) -> "Playthrough":
        return reduce(Playthrough.after, actions, self)

    def actions_since(self, earlier: "Playthrough") -> tuple[int, ...] | None:
        """The actions from `earlier` to here. None if this game did not pass that position."""
        actions = self.actions
        has_passed = (self.position, actions[: earlier.plies]) == (
            earlier.position,
            earlier.actions,
        )
        return actions[earlier.plies :] if has_passed else None

    def options(self) -> list[int]:
        """The legal actions or chance's outcomes. Empty if the game is over, or samples them."""
        if self.mover is None or self.is_sampled:
            return []
        try:
            if self.mover == CHANCE:
                return [outcome for outcome, _ in _outcomes(self.game, self.state)]
            return _actions(self.game, self.state)
        except GameError as error:
            raise self._located(error) from error.__cause__

    def random_action(self, rng: random.Random) -> int:
        try:
            return random_move(self.game, self.state, rng)
        except GameError as error:
            raise self._located(error) from error.__cause__

    def at_random(self, rng: random.Random, most_actions: int) -> Iterator["Playthrough"]:
        """The unfinished positions of a random game from here, up to that many moves in all."""
        line = self
        while line.mover is not None and line.has_time(most_actions):
            yield line
            line = line.after(line.random_action(rng))

    def _located(self, error: GameError) -> GameError:
        """The same error, with the moves that lead to this position."""
        moves = list(self.actions) if self.plies <= _ACTIONS_SHOWN else f"{self.plies:,} moves"
        place = f"after {moves}" if self.plies else "in the initial state"
        if self.position is not None:
            place = f"after {moves} from {self.position!r:.200}"
        return GameError(f"{error}. That was {place}")


def random_move(game: Game, state: State, rng: random.Random) -> int:
    """One of a seat's legal actions, all equally likely, or an outcome by its probability."""
    if game.player(state) != CHANCE:
        return rng.choice(_actions(game, state))
    if samples_chance(game):
        return drawn_outcome(game, state, rng.getrandbits(63))
    outcomes, chances = zip(*_outcomes(game, state), strict=True)
    return int(rng.choices(outcomes, chances)[0])


def _actions(game: Game, state: State) -> list[int]:
    return read_actions(_listed(game.legal_actions(state)), game.num_actions)


def _outcomes(game: Game, state: State) -> list[tuple[int, float]]:
    return read_outcomes(_listed(game.chance_outcomes(state)))


def _listed(given: Any) -> Any:
    return list(given) if isinstance(given, Iterator) else given


def _mover(game: Game, state: State) -> int | None:
    if game.is_terminal(state):
        return None
    mover = game.player(state)
    if mover != CHANCE and mover not in range(game.num_players):
        raise GameError(f"player must return CHANCE or a seat below {game.num_players}: {mover!r}")
    return int(mover)


def draw_opening(game: Game, moves: int, max_moves: int, rng: random.Random) -> Playthrough:
    """The game after `moves` random moves by its seats, which leave it unfinished.

    Without openings, two deterministic players would repeat the same two games.
    """
    if moves == 0:
        return Playthrough.start(game)
    for _ in range(_OPENING_ATTEMPTS):
        left = moves
        for line in Playthrough.start(game).at_random(rng, max_moves):
            if not left:
                return line
            left -= line.mover != CHANCE
    raise ValueError(f"the game is over, or cut off, after {moves} opening moves: ask for fewer")


def default_opening_moves(game: Game, max_moves: int) -> int:
    """Enough for about 1,000 different openings, but at most a fifth of a random game."""
    if hides_information(game) and Playthrough.start(game).mover == CHANCE:
        return 0  # The deals differ.
    rng = random.Random(0)
    lengths, needed = [], []
    for _ in range(_SAMPLED_GAMES):
        length, depth, variety = 0, 0, 1
        for line in Playthrough.start(game).at_random(rng, min(max_moves, _SAMPLED_MOVES)):
            length += line.mover != CHANCE
            if variety < _ENOUGH_OPENINGS:
                variety *= len(line.options()) or 1
                depth = length
        lengths.append(length)
        needed.append(depth)
    return min(statistics.median_low(needed), statistics.median_low(lengths) // 5)
