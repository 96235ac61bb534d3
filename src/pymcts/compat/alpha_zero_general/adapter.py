"""A `Game` of alpha-zero-general as a `pymcts.Game`, with the symmetries that it lists."""

import contextlib
import io
import logging
import math
import random
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts.compat.alpha_zero_general.boards import canonical, copied, exchanges_sides
from pymcts.errors import GameError
from pymcts.games import CHANCE, Game, Symmetry
from pymcts.games.game import State

log = logging.getLogger(__name__)
_START_DRAWS = 256
_TINY = 0.01  # A result below this is a draw, whatever sign it has for either player.
_TRIAL_MOVES = 120
_LARGEST_GROUP = 384  # that of a hypercube


@dataclass(frozen=True, eq=False, slots=True)
class _State:
    board: Any
    """Canonical: as the mover sees it."""
    seat: int
    """`CHANCE` until a random initial board has been drawn."""
    moves: int
    result: float | None
    """For the mover, once the game is over."""


class GameAdapter(Game):
    """Lets pymcts's own search, trainer and arena use the game.

    The observation is the canonical board, with a first axis of 1 if it has two. So the torch
    module inside the usual wrapper serves as an evaluator.
    """

    def __init__(self, game: Any) -> None:
        if isinstance(game, type) or not hasattr(game, "getCanonicalForm"):
            raise TypeError(f"game must be an instance of a Game class, not {game!r}")
        self.game = game
        self.num_actions = int(game.getActionSize())
        self._starts = [
            (self._state(board, 1, seat=0, moves=0), share)
            for board, share in _initial_boards(game)
        ]
        shape = _numbers(self._starts[0][0].board).shape
        self.observation_shape = (1, *shape) if len(shape) == 2 else shape
        self.symmetries = _find_symmetries(game, self, [start for start, _ in self._starts], shape)

    def initial_state(self) -> _State:
        first = self._starts[0][0]
        return _State(copied(first.board), 0 if len(self._starts) == 1 else CHANCE, 0, first.result)

    def chance_outcomes(self, state: _State) -> list[tuple[int, float]]:
        return [(number, share) for number, (_, share) in enumerate(self._starts)]

    def next_state(self, state: _State, action: int) -> _State:
        if state.seat == CHANCE:
            return self._starts[action][0]
        board, player = self.game.getNextState(copied(state.board), 1, action)
        seat = state.seat if player == 1 else 1 - state.seat
        return self._state(board, player, seat, state.moves + 1)

    def legal_actions(self, state: _State) -> list[int]:
        mask = [] if self.is_terminal(state) else self.game.getValidMoves(copied(state.board), 1)
        return [int(action) for action in np.flatnonzero(mask)]

    def player(self, state: _State) -> int:
        return state.seat

    def is_terminal(self, state: _State) -> bool:
        return state.result is not None

    def rewards(self, state: _State) -> tuple[float, float]:
        if not state.result:
            return 0, 0
        return (-state.result, state.result) if state.seat else (state.result, -state.result)

    def observe(self, state: _State) -> NDArray[np.float32]:
        return _numbers(state.board).reshape(self.observation_shape)

    def key(self, state: _State) -> Hashable:
        # An object may hold a clock that its string leaves out, as Tafl's board does.
        clock = None if isinstance(state.board, np.ndarray) else state.moves
        return self.game.stringRepresentation(state.board), state.seat, clock

    def render(self, state: _State) -> str:
        board = canonical(self.game, state.board, -1 if state.seat == 1 else 1)
        if not hasattr(self.game, "display"):
            printable = str(board) != object.__repr__(board)
            return str(board if printable else _numbers(board))
        with contextlib.redirect_stdout(io.StringIO()) as text:
            self.game.display(board)
        return text.getvalue().rstrip()

    def _state(self, board: Any, player: int, seat: int, moves: int) -> _State:
        board = copied(self.game.getCanonicalForm(board, player))
        over = self.game.getGameEnded(copied(board), 1) != 0
        return _State(board, seat, moves, self._result(board, seat) if over else None)

    def _result(self, board: Any, seat: int) -> float:
        """For the mover. In the original, 0 means unfinished, so a draw is some other number."""
        game, opposite = self.game, canonical(self.game, board, -1)
        sided = exchanges_sides(game, board)
        player = -1 if seat and not sided else 1
        result: float = np.asarray(game.getGameEnded(copied(board), player), float).item()
        if abs(result) == 1:
            return result
        # One side's margin is the other's loss, whereas a draw is the same for both.
        theirs = game.getGameEnded(opposite, 1 if sided else -player)
        return result if abs(result) >= _TINY and theirs == -result else 0


def _initial_boards(game: Any) -> list[tuple[Any, float]]:
    """The boards that `getInitBoard` gives, each with its share of the draws."""
    with _seeded_generators():
        draws = [copied(game.getInitBoard()) for _ in range(_START_DRAWS)]
    keys = [game.stringRepresentation(board) for board in draws]
    boards, counts = dict(zip(keys, draws, strict=True)), Counter(keys)
    if len(boards) > 1:
        actions = game.getActionSize()
        images = game.getSymmetries(copied(draws[0]), [1 / actions] * actions)
        # Santorini's two are mirror images, so they are one game.
        if boards.keys() <= {keys[0], *(game.stringRepresentation(each) for each, _ in images)}:
            return [(draws[0], 1.0)]
        log.warning(
            "%s.getInitBoard is random, so chance opens each game with one of the %d boards "
            "that %d calls gave.",
            type(game).__name__,
            len(boards),
            _START_DRAWS,
        )
    return [(boards[key], count / _START_DRAWS) for key, count in counts.items()]


@contextlib.contextmanager
def _seeded_generators() -> Iterator[None]:
    """Seeds the global generators, so that every worker and resumed run draws the same boards."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(0)
    np.random.seed(0)
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _numbers(board: Any) -> NDArray[np.float32]:
    """The usual wrapper calls `astype`, which some board classes define for it."""
    try:
        return np.array(board.astype(np.float32) if hasattr(board, "astype") else board, "f4")
    except (TypeError, ValueError):
        raise GameError(
            f"a {type(board).__name__} is no array of numbers: give it a method astype(dtype)"
        ) from None


def _find_symmetries(
    game: Any, adapted: Game, starts: list[State], shape: tuple[int, ...]
) -> list[Symmetry]:
    """Those that `game` lists, and all that they give together. `shape` is that of its boards.

    pymcts needs each to keep the initial board, and to commute with moves. The original only
    makes more examples with them, so it never notices one that does not.
    """
    name = f"{type(game).__name__}.getSymmetries"
    cells = np.arange(math.prod(shape)).reshape(shape)
    try:
        images = game.getSymmetries(cells, list(range(adapted.num_actions)))
        listed = {_symmetry_key(each): each for each in (Symmetry(*image) for image in images)}
        if any(each.observation.size != cells.size for each in listed.values()):
            raise ValueError("it changes the size of the board")
        if any(each.actions.size != adapted.num_actions for each in listed.values()):
            raise ValueError("it changes the length of the policy")
    except Exception as error:  # A board of cell numbers can fail in any way.
        log.warning("%s is not used, as it does more than move cells about: %s", name, error)
        return []
    boards = np.array([np.ravel(adapted.observe(start)) for start in starts])
    fitting = [
        each for each in listed.values() if np.array_equal(boards[:, each.observation], boards)
    ]
    sound = _commuting(adapted, starts[0], fitting)
    if len(sound) < len(fitting):
        log.warning(
            "%d of the images from %s are not used: after the images of some moves, the game "
            "does not reach the image of the position. Turn the policy as the board is turned, "
            "with any directions that its actions hold.",
            len(fitting) - len(sound),
            name,
        )
    group = _generated(sound)
    if len(group) > _LARGEST_GROUP:
        log.warning("%s is not used, as it makes over %d symmetries.", name, _LARGEST_GROUP)
        return []
    return group


def _commuting(game: Game, start: State, symmetries: list[Symmetry]) -> list[Symmetry]:
    """Plays random games, and beside each its image under every symmetry that has held so far."""
    if all(np.all(np.diff(order) > 0) for s in symmetries for order in (s.observation, s.actions)):
        return symmetries  # The identity needs no trial.
    rng = random.Random(0)
    state, images = start, dict.fromkeys(symmetries, start)
    for _ in range(_TRIAL_MOVES):
        summary = _summary(game, state)
        images = {
            symmetry: image
            for symmetry, image in images.items()
            if _is_image(_summary(game, image), summary, symmetry)
        }
        if not (actions := game.legal_actions(state)):
            state, images = start, dict.fromkeys(images, start)
            continue
        action = rng.choice(actions)
        state = game.next_state(state, action)
        images = {
            symmetry: game.next_state(image, symmetry.actions.tolist().index(action))
            for symmetry, image in images.items()
        }
    return list(images)


def _summary(game: Game, state: State) -> tuple[Any, ...]:
    legal = np.zeros(game.num_actions, bool)
    legal[game.legal_actions(state)] = True
    return np.ravel(game.observe(state)), legal, (game.player(state), game.rewards(state))


def _is_image(image: tuple[Any, ...], summary: tuple[Any, ...], symmetry: Symmetry) -> bool:
    cells, legal, rest = summary
    expected = cells[symmetry.observation], legal[symmetry.actions]
    return all(map(np.array_equal, image[:2], expected)) and image[2] == rest


def _generated(symmetries: list[Symmetry]) -> list[Symmetry]:
    """The group that they generate; or a part of it, if it is too large."""
    group, known = list(symmetries), set(map(_symmetry_key, symmetries))
    for first in group:
        for second in symmetries:
            both = Symmetry(first.observation[second.observation], first.actions[second.actions])
            if _symmetry_key(both) not in known and len(group) <= _LARGEST_GROUP:
                known.add(_symmetry_key(both))
                group.append(both)
    return group


def _symmetry_key(symmetry: Symmetry) -> tuple[bytes, bytes]:
    return symmetry.observation.tobytes(), symmetry.actions.tobytes()
