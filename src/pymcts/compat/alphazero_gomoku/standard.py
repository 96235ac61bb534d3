"""Telling by its behaviour whether the native Gomoku can stand in for a `Board`."""

import inspect
import itertools
import pickle
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from pymcts.compat.alphazero_gomoku.boards import Board, after, emptied, result_for
from pymcts.games.native import NativeGame
from pymcts.games.registry import builtin_game

_TRIAL_MOVES = 1000
_DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)
_LAYOUTS = "flipped", "slap"
_MOST_REMEMBERED = 64


@dataclass
class Standard:
    """The native game for one kind of board."""

    game: NativeGame
    layouts: dict[str, NativeGame] = field(repr=False)
    """The games whose observations have been the board's `current_state` so far."""
    holds: bool = True
    """False as soon as a board of this kind has broken a rule."""

    def state_of(self, board: Board) -> bytes | None:
        """None for stones that no game could have put there."""
        core = self.game.core
        state, player = core.initial_state(), None
        for move, owner in board.states.items():
            if owner == player or move not in core.legal_actions(state):
                return None
            state, player = core.next_state(state, move), owner
        last_move = next(reversed(board.states), -1)
        in_turn = board.get_current_player() != player and board.last_move == last_move
        return state if in_turn and list(board.availables) == core.legal_actions(state) else None

    def confirm(self, board: Board, state: bytes, moves: Iterable[int]) -> bool:
        """Plays the moves on both, and notes whether they still agree."""
        board = after(board)
        for move in moves:
            if self.holds:
                state = self._play(board, state, move)
        return self.holds

    def examine(self, board: Board) -> None:
        """Plays trial games in which the usual changes to the rules would show."""
        core, rng, played = self.game.core, random.Random(0), 0
        for number, wishes in enumerate(_trials(board, rng)):
            trial, state = emptied(board, number % 2), core.initial_state()
            self.holds = self.state_of(trial) == state
            while self.holds and not core.is_terminal(state):
                move = next(m for m in wishes[core.player(state)] if m not in trial.states)
                state, played = self._play(trial, state, move), played + 1
                if played % 7 == 0:
                    self._compare_planes(trial, state)
            if not self.holds or played >= _TRIAL_MOVES:
                return

    def _play(self, board: Board, state: bytes, move: int) -> bytes:
        core, mover = self.game.core, board.get_current_player()
        stones = board.states | {move: mover}
        board.do_move(move)
        state = core.next_state(state, move)
        ended, winner = board.game_end()
        player = board.get_current_player()
        self.holds &= (board.states, bool(ended)) == (stones, core.is_terminal(state))
        self.holds &= player != mover
        if ended:
            self.holds &= result_for(player, winner) == core.rewards(state)[core.player(state)]
        else:
            self.holds &= list(board.availables) == core.legal_actions(state)
        return state

    def _compare_planes(self, board: Board, state: bytes) -> None:
        try:
            planes = board.current_state()
        except Exception:  # The original's fails unless the board is square.
            planes = None
        self.layouts = {
            name: game
            for name, game in self.layouts.items()
            if planes is not None and np.array_equal(planes, game.core.observe(state))
        }


_examined: dict[object, Standard | None] = {}


def find_standard(board: Board) -> Standard | None:
    """None unless every board of this kind has behaved as the standard one does."""
    try:
        methods = tuple(
            member
            for kind in type(board).__mro__
            for member in vars(kind).values()
            if inspect.isfunction(member)
        )
        key = type(board), methods, pickle.dumps(vars(emptied(board)))
    except Exception:  # Then it is not the standard board, and its own rules will serve.
        return None
    if key not in _examined:
        if len(_examined) >= _MOST_REMEMBERED:
            _examined.clear()
        _examined[key] = _examine(board)
    standard = _examined.get(key)
    return standard if standard and standard.holds else None


def _examine(board: Board) -> Standard | None:
    try:
        size = {"width": board.width, "height": board.height, "connect": board.n_in_row}
        options = {name: str(value) for name, value in size.items()}
        games = {name: builtin_game("gomoku", options | {"planes": name}) for name in _LAYOUTS}
        standard = Standard(games["slap"], games)
        standard.examine(board)
    except Exception:  # Too large for the native game, or it refused a move that is legal there.
        return None
    standard.game = next(iter(standard.layouts.values()), standard.game)
    return standard


def _trials(board: Board, rng: random.Random) -> Iterator[tuple[list[int], list[int]]]:
    """For each game, the cells in the order in which either seat wants them."""
    width, height, connect = int(board.width), int(board.height), int(board.n_in_row)
    cells = range(width * height)

    def shuffled() -> list[int]:
        return rng.sample(cells, len(cells))

    # Lines and overlines for each seat, finished in the middle. Some run on over the edge.
    for (down, right), seat, length, wraps in itertools.product(
        _DIRECTIONS, (0, 1), (connect, connect + 1), (False, True)
    ):
        if wraps and (seat or length > connect):
            continue
        row, column = (height - 2, width - 2) if wraps else (0, 0 if right >= 0 else width - 1)
        column = 1 if wraps and right < 0 else column
        line = [
            (row + down * step) % height * width + (column + right * step) % width
            for step in range(length)
        ]
        line.append(line.pop(length // 2))
        own, other = line + shuffled(), sorted(shuffled(), key=line.__contains__)
        yield (other, own) if seat else (own, other)

    # Crowded games, in which captures, forbidden shapes and blocked lines come up.
    while True:
        row, column = divmod(rng.choice(cells), width)

        def distance(cell: int, row: int = row, column: int = column) -> int:
            return max(abs(cell // width - row), abs(cell % width - column), connect - 2)

        yield sorted(shuffled(), key=distance), sorted(shuffled(), key=distance)
