"""What the search needs to know about a game."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, Final, SupportsIndex, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pymcts import _core
from pymcts._support.arguments import whole
from pymcts._support.dice import new_generator
from pymcts.errors import GameError
from pymcts.games.answers import MAX_DRAWN_OUTCOME, read_action_cells, read_cells, read_drawn
from pymcts.games.grid import ActionCells, GridSpec, cell_name, draw_grid

State: TypeAlias = Any

CHANCE: Final = -1
"""What `Game.player` returns when dice or cards decide."""

NO_OBSERVATION: Final = (0,)


@dataclass(frozen=True, eq=False, init=False)
class Symmetry:
    """A rearrangement that leaves the rules and the initial state as they are.

    The image of an observation is `x.flat[observation]` and that of a policy is `p[actions]`, so
    each array is the transformation applied to `np.arange`. To mirror a board:

        cells = np.arange(math.prod(shape)).reshape(shape)
        Symmetry(cells[..., ::-1], np.arange(num_actions)[::-1])
    """

    observation: NDArray[np.intp]
    actions: NDArray[np.intp]

    def __init__(self, observation: ArrayLike, actions: ArrayLike) -> None:
        for name, given in (("observation", observation), ("actions", actions)):
            order = np.ravel(given)
            if not np.array_equal(np.sort(order), np.arange(order.size)):
                raise ValueError(f"{name} must hold each of 0 to {order.size - 1} once")
            object.__setattr__(self, name, order.astype(np.intp))


class Game(ABC):
    """A sequential game. States are any objects, and are never changed."""

    num_players: int = 2
    num_actions: int
    observation_shape: tuple[int, ...] = NO_OBSERVATION
    value_range: tuple[float, float] | None = (-1, 1)
    """The least and greatest return of a seat; None when unbounded."""
    step_rewards: bool = False
    """Whether rewards also come before the end."""
    discount: float = 1.0
    symmetries: Sequence[Symmetry] = ()
    """All of them (a group); listing the identity is optional."""
    grid_spec: GridSpec | None = None
    """The board, if the game has one. Such a game also needs `grid_cells`."""
    may_hide: bool = True
    """False vouches that every seat sees every move and outcome, even where `observe` omits it."""
    partnerships: Sequence[Sequence[int]] | None = None
    """The seats of each side, such as ((0, 2), (1, 3)). A match gives a side to one player."""
    _if_hidden = (
        "If the players do see it, show it in observe, or set may_hide = False. If they do not, "
        "give the game the methods information and resample"
    )

    @property
    def zero_sum(self) -> bool:
        """Whether one seat gains what the others lose. True for two players unless set."""
        return bool(vars(self).get("zero_sum", self.num_players == 2))

    @zero_sum.setter
    def zero_sum(self, value: bool) -> None:
        vars(self)["zero_sum"] = value

    @abstractmethod
    def initial_state(self) -> State: ...

    @abstractmethod
    def next_state(self, state: State, action: int) -> State:
        """A new state, after an action or a chance outcome."""

    @abstractmethod
    def legal_actions(self, state: State) -> Sequence[int]:
        """At least one in every unfinished state where a seat moves."""

    @abstractmethod
    def player(self, state: State) -> int:
        """The seat to move, from 0, or `CHANCE`."""

    @abstractmethod
    def is_terminal(self, state: State) -> bool: ...

    @abstractmethod
    def rewards(self, state: State) -> Sequence[float]:
        """What each seat gets on arriving at this state."""

    def observe(self, state: State) -> ArrayLike:
        """A network's input, of `observation_shape`, as the mover sees it. Only nets need it."""
        return np.zeros(self.observation_shape, np.float32)

    def chance_outcomes(self, state: State) -> Sequence[tuple[int, float]]:
        """Pairs of outcome and probability, where `player` is `CHANCE`."""
        raise _no_chance(self)

    def sample_outcome(self, state: State, rng: np.random.Generator) -> int:
        """In place of `chance_outcomes`: one outcome, from 0 to 2**31 - 1, drawn with `rng` alone.

        Where chance is more than a number, return a seed, and draw from that in `next_state`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no sample_outcome method")

    def information(self, state: State, seat: int) -> Hashable:
        """All that the seat knows. A game with this and `resample` has hidden information."""
        raise NotImplementedError(f"{type(self).__name__} has no information method")

    def resample(self, state: State, seat: int, rng: np.random.Generator) -> State:
        """A random state with the same `information` for the seat, drawn with `rng` alone."""
        raise NotImplementedError(f"{type(self).__name__} has no resample method")

    def render_information(self, state: State, seat: int) -> str:
        """With hidden information: all that a person in that seat is shown."""
        return str(self.information(state, seat))

    def key(self, state: State) -> Hashable:
        """Equal only for states from which play goes on alike. By default, the state itself."""
        key: Hashable = state
        return key

    def render(self, state: State) -> str:
        """By default, a drawing of the grid, or the state itself if the game has no grid."""
        grid = stated_grid(self)
        if grid is None:
            return str(state)
        return draw_grid(grid, read_cells(self.grid_cells(state), grid))

    def action_name(self, state: State, action: int) -> str:
        """Of a legal action. By default its cells on the grid, such as a1-b2, or its number."""
        grid = stated_grid(self)
        if grid is None or self.player(state) == CHANCE:
            return str(action)
        cells = read_action_cells(self.action_cells(state, action), grid)
        return "-".join(cell_name(grid, cell) for cell in cells if cell is not None) or "pass"

    def parse_state(self, text: str) -> State:
        """The state that a text such as a FEN describes. ValueError says why if there is none."""
        raise _no_text()

    def state_text(self, state: State) -> str:
        """One line that `parse_state` reads. It may leave out how the position came about."""
        raise _no_text()

    def grid_cells(self, state: State) -> str:
        """A character for each cell: "." if empty, " " if never used, or else a piece's letter."""
        raise GameError(f"{type(self).__name__} has no grid_cells method")

    def action_cells(self, state: State, action: int) -> ActionCells:
        """The cell that a legal action takes a piece from, and the cell that it puts one on.

        Either may be None. By default, action n fills cell n, and any later action is a pass.
        """
        grid = stated_grid(self)
        return None, action if grid and action < grid.rows * grid.columns else None

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        # The class of a game from `make_game` may be in a file that no import finds.
        origin = vars(self).get("_origin")
        return origin.reduce(self) if origin else super().__reduce_ex__(protocol)


def _no_chance(game: Game) -> GameError:
    return GameError(
        f"player gave CHANCE (-1), but {type(game).__name__} has no chance_outcomes method; "
        "seats count from 0"
    )


def _no_text() -> GameError:
    return GameError("this game has no positions as text, which take parse_state and state_text")


def has_text(game: Game) -> bool:
    core = getattr(game, "core", None)
    return core.has_text if isinstance(core, _core.NativeGame) else _has_own(game, "parse_state")


def defines_chance(game: Game) -> bool:
    return _has_own(game, "chance_outcomes") or _has_own(game, "sample_outcome")


def require_chance(game: Game) -> None:
    """For a game whose `player` has given CHANCE."""
    if not defines_chance(game):
        raise _no_chance(game)


def samples_chance(game: Game) -> bool:
    """A game that has both methods lists its outcomes."""
    return _has_own(game, "sample_outcome") and not _has_own(game, "chance_outcomes")


def hides_information(game: Game) -> bool:
    methods = "information", "resample"
    if len(missing := [name for name in methods if not _has_own(game, name)]) == 1:
        raise GameError(
            f"{type(game).__name__} has no {missing[0]} method. Hidden information takes both "
            "information(state, seat) and resample(state, seat, rng)"
        )
    return not missing


def sides_of(game: Game) -> list[int]:
    """Each seat's side, counted from 0. Without partnerships, each seat is one."""
    seats, stated = list(range(game.num_players)), game.partnerships
    if stated is None:
        return seats
    is_listed = isinstance(stated, Sequence) and all(x and isinstance(x, Sequence) for x in stated)
    if not (is_listed and len(stated) > 1 and Counter(chain(*stated)) == Counter(seats)):
        raise GameError(
            f"partnerships must share the seats out among two sides or more, as ((0, 2), (1, 3)) "
            f"does, and not be {stated!r:.80}"
        )
    sides = {seat: side for side, partners in enumerate(stated) for seat in partners}
    return [sides[seat] for seat in seats]


def drawn_outcome(game: Game, state: State, seed: int) -> int:
    return read_drawn(game.sample_outcome(state, new_generator(seed)))


def _has_own(game: Game, method: str) -> bool:
    return getattr(getattr(game, method), "__func__", None) is not getattr(Game, method)


def stated_grid(game: Game) -> GridSpec | None:
    if not isinstance(game.grid_spec, GridSpec | None):
        raise GameError(f"grid_spec must be a pymcts.GridSpec or None, not {game.grid_spec!r:.80}")
    return game.grid_spec


def has_observe(game: Game) -> bool:
    return _has_own(game, "observe")


def require_observe(game: Game) -> None:
    if not has_observe(game):
        raise GameError(
            f"{type(game).__name__} has no observe method, which a network needs for its input"
        )


def legal_action(game: Game, state: State, action: int) -> int:
    """`action` as an int, if a seat or chance can take it in `state`."""
    action = whole("action", action, -(2**63), 2**63)
    if game.is_terminal(state):
        raise ValueError(f"action {action} is illegal: the game is over")
    if game.player(state) == CHANCE:
        if samples_chance(game):
            return whole("a sampled outcome", action, 0, MAX_DRAWN_OUTCOME)
        legal = [outcome for outcome, _ in game.chance_outcomes(state)]
    else:
        legal = list(game.legal_actions(state))
    if action not in legal:
        shown = ", ".join(map(str, legal[:30])) + (", ..." if len(legal) > 30 else "")
        raise ValueError(f"action {action} is illegal here; the legal ones are {shown}")
    return action


def is_duel(game: Game) -> bool:
    """Whether two seats play, and one gains what the other loses."""
    return game.num_players == 2 and game.zero_sum


def value_size(game: Game) -> int:
    """How many values an evaluator gives per position: the mover's, or one for each seat."""
    return 1 if is_duel(game) else game.num_players


def symmetry_group(game: Game) -> list[Symmetry]:
    """The game's symmetries with the identity first, whether or not it was listed."""
    identity = Symmetry(np.arange(math.prod(game.observation_shape)), np.arange(game.num_actions))
    return [identity] + [
        symmetry
        for symmetry in game.symmetries
        if not np.array_equal(symmetry.observation, identity.observation)
        or not np.array_equal(symmetry.actions, identity.actions)
    ]
