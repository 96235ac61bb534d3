"""Chooses and analyses moves on a GTP controller's board, within its clocks."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing

from pymcts.games.go import cleanup_moves
from pymcts.games.go_setup import GO_STONES
from pymcts.games.grid import EMPTY
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.engine import AllowedMoves, Engine
from pymcts.protocols.gtp.analysis import Request, info_lines, paced
from pymcts.protocols.gtp.board import Board
from pymcts.protocols.gtp.clock import Clocks
from pymcts.protocols.gtp.notation import COLOURS, PASS

_POLL = 0.05  # seconds between looks for the input that ends an analysis


class MoveGenerator:
    """A `turn` is the board's position with the asked colour to move, which GTP leaves free."""

    def __init__(self, engine: Engine, board: Board) -> None:
        self._engine, self._board = engine, board
        self.clocks = Clocks()

    def suggest(self, seat: int) -> str:
        """The best move, which is not played."""
        began = time.monotonic()
        if (turn := self._turn_of(seat)) is None:
            return PASS
        action = self._best_move(seat, turn, self._allowed(turn), began)
        return self._board.vertices.name(turn, action)

    def play(self, seat: int, request: Request | None = None, *, cleanup: bool = False) -> str:
        """Plays the best move. With `cleanup`, it captures the dead stones before it passes."""
        began = time.monotonic()
        if (turn := self._turn_of(seat)) is None:
            self._board.play(seat, PASS)
            return PASS
        allowed = AllowedMoves(cleanup_moves(turn)) if cleanup else self._allowed(turn, request)
        return self._end_turn(seat, turn, self._best_move(seat, turn, allowed, began), began)

    # The next two raise at once if they cannot begin, since a reply that has begun cannot fail.

    def analyse(self, request: Request, has_input: Callable[[], bool]) -> Iterator[str]:
        """The `info` lines of a search that goes on until the controller's next line."""
        engine, board = self._engine, self._board
        turn = board.turn_of(board.mover if request.seat is None else request.seat)
        if turn is None:
            raise ValueError("there is no such move to analyse")
        every, allowed = min(request.interval, _POLL), self._allowed(turn, request)
        snapshots = engine.analyse(turn, every, None, allowed, endless=True)

        def stream() -> Iterator[str]:
            with closing(snapshots):
                for result in paced(snapshots, request.interval, has_input):
                    yield from info_lines(turn, engine.mcts, result, board.vertices)
            while not has_input():  # A proof ends the search, but not the reply.
                time.sleep(_POLL)

        return stream()

    def analyse_and_play(self, request: Request) -> Iterator[str]:
        """The `info` lines of a move's search, and then `play` with the move."""
        engine, board, began = self._engine, self._board, time.monotonic()
        seat = board.mover if request.seat is None else request.seat
        if (turn := self._turn_of(seat)) is None or not engine.searches:
            return iter([f"play {self.play(seat, request)}"])
        every, allowed = min(request.interval, _POLL), self._allowed(turn, request)
        seconds = self.clocks.allowance(seat, turn)
        snapshots = engine.analyse(turn, every, seconds, allowed, endless=False)

        def stream() -> Iterator[str]:
            for result in paced(snapshots, request.interval, lambda: False):
                yield from info_lines(turn, engine.mcts, result, board.vertices)
            yield f"play {self._end_turn(seat, turn, result.action, began)}"

        return stream()

    def _turn_of(self, seat: int) -> Playthrough | None:
        """None if the game is over, so that the seat can only pass."""
        if (turn := self._board.turn_of(seat)) is None and self._board.line.mover is not None:
            raise ValueError(f"it is not {COLOURS[seat]}'s turn")
        return turn

    def _allowed(self, turn: Playthrough, request: Request | None = None) -> AllowedMoves | None:
        """None if every legal move is."""
        if request is not None and request.restrictions:
            return request.allowed_moves(turn, self._board.vertices)
        if not self._board.is_go or turn.mover is None or turn.mover == self._board.mover:
            return None
        # A colour that moves out of turn, before the other has a stone, is placing handicap stones.
        # It owns the whole board for now, so a search might pass, which is never meant.
        cells = turn.game.grid_cells(turn.state)
        if GO_STONES[1 - turn.mover] in cells or 2 * cells.count(EMPTY) < len(cells):
            return None
        return AllowedMoves([action for action in turn.options() if action < len(cells)])

    def _best_move(
        self, seat: int, turn: Playthrough, allowed: AllowedMoves | None, began: float
    ) -> int:
        seconds = self.clocks.allowance(seat, turn)
        if seconds is not None and allowed is not None:  # Finding those may have taken playouts.
            seconds -= time.monotonic() - began
        return self._engine.best_move(turn, seconds, allowed)

    def _end_turn(self, seat: int, turn: Playthrough, action: int, began: float) -> str:
        self._board.move_to(turn.after(action))
        self.clocks.spend(seat, time.monotonic() - began)
        return self._board.vertices.name(turn, action)
