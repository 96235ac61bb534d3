"""pymcts as an engine of the Go Text Protocol, version 2, with KGS's and Leela Zero's commands."""

import inspect
import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from pymcts._support.text import printable
from pymcts.errors import Error
from pymcts.games.answers import read_cells
from pymcts.games.go import cleanup_moves
from pymcts.games.go_setup import GO_STONES
from pymcts.games.grid import EMPTY, cell_name, draw_grid
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game
from pymcts.protocols.analysis import Request, info_lines, paced
from pymcts.protocols.board import Board
from pymcts.protocols.clock import Clocks
from pymcts.protocols.engine import Engine, Limits
from pymcts.protocols.handicap import fixed_points, free_points
from pymcts.protocols.lines import Lines
from pymcts.protocols.notation import COLOURS, PASS, read_real, read_seat, read_whole
from pymcts.protocols.sgf import read_record

log = logging.getLogger("pymcts")

_POLL = 0.05  # seconds between looks for the input that ends an analysis
_LEELA_ZERO = "0.17"  # the release whose analysis this speaks
_ONLY_GO = (
    "fixed_handicap",
    "place_free_handicap",
    "set_free_handicap",
    "loadsgf",
    "kgs-genmove_cleanup",
)

_Reply: TypeAlias = str | Iterator[str] | None
"""An iterator gives lines that are sent as they come."""


def serve_gtp(engine: Engine, lines: Lines, write: Callable[[str], None]) -> None:
    """Answers commands until `quit` or the end of the input."""
    commands = _Commands(engine, lines)
    for line in lines:
        words = re.sub(r"[\x00-\x08\x0a-\x1f\x7f]", "", line).partition("#")[0].split()
        if not words:
            continue
        number = words.pop(0) if re.fullmatch("[0-9]+", words[0]) else ""
        try:
            reply = commands.run(*words or [""])
        except (ValueError, Error) as error:
            write(f"?{number} {printable(str(error))}\n\n")
            continue
        if isinstance(reply, Iterator):
            for text in chain([f"={number}"], _until_error(reply), [""]):
                write(text + "\n")
        else:
            write(f"={number} {reply or ''}\n\n")
        if words == ["quit"]:
            return


def _until_error(reply: Iterator[str]) -> Iterator[str]:
    """Once a reply has begun, GTP has no way to fail it, so the cause goes to the log."""
    try:
        yield from reply
    except (ValueError, Error) as error:
        log.warning("the analysis failed: %s", printable(str(error)))


@contextmanager
def _failing_with(message: str) -> Iterator[None]:
    """Where the protocol fixes the words of a failure, its cause goes to the log."""
    try:
        yield
    except (ValueError, TypeError, Error) as error:
        log.warning("%s", printable(str(error)))
        raise ValueError(message) from None


class _Commands:
    """Each method that begins with `do_` is a command, and gets its arguments as words."""

    def __init__(self, engine: Engine, lines: Lines) -> None:
        self._engine, self._lines = engine, lines
        self._board, self._clocks = Board(engine), Clocks()
        self._table: dict[str, Callable[..., _Reply]] = {
            re.sub("^(lz|kgs)_", r"\1-", name.removeprefix("do_")): getattr(self, name)
            for name in dir(self)
            if name.startswith("do_")
        }

    def run(self, name: str, *arguments: str) -> _Reply:
        if obstacle := self._obstacle(name):
            raise ValueError(obstacle)
        try:
            inspect.signature(self._table[name]).bind(*arguments)
        except TypeError as error:
            raise ValueError(f"syntax error: {error}") from None
        return self._table[name](*arguments)

    def _obstacle(self, name: str) -> str | None:
        """Why a command cannot work. It is then not listed, since controllers use all that are."""
        if name in _ONLY_GO and not self._board.is_go:
            return f"only Go has {name}"
        if name == "lz-analyze" and not self._engine.searches:
            return "this player does not search, so it has no analysis"
        return None if name in self._table else "unknown command"

    # --- About the engine

    def do_protocol_version(self) -> str:
        return "2"

    def do_name(self) -> str:
        return "pymcts"

    def do_version(self) -> str:
        """Lizzie reads the first word as Leela Zero's version, and refuses one below 0.15."""
        own = metadata.version("pymcts")
        return (
            f"{_LEELA_ZERO} (Leela Zero's interface, in pymcts {own})" if self._board.is_go else own
        )

    def do_known_command(self, name: str) -> str:
        return "false" if self._obstacle(name) else "true"

    def do_list_commands(self) -> str:
        return "\n".join(name for name in self._table if not self._obstacle(name))

    def do_list_games(self) -> str:
        """Quarry asks this, and takes an engine that cannot say for one of Go."""
        return describe_game(self._engine.game).partition(":")[0].capitalize()

    def do_set_game(self, name: str) -> None:
        if name.lower().replace("reversi", "othello") != self.do_list_games().lower():
            raise ValueError("unsupported game")

    def do_quit(self) -> None:
        pass

    # --- Setting up

    def do_boardsize(self, size: str, rows: str | None = None) -> None:
        """Hex programs give the size twice."""
        sides = read_whole(size), read_whole(rows or size)
        with _failing_with("unacceptable size"):
            self._board.resize(*sides)
        self.do_clear_board()

    def do_clear_board(self) -> None:
        self._board.clear()
        self._clocks.restart()

    def do_komi(self, points: str) -> None:
        """Only Go has one, but controllers send it for any game."""
        self._board.set_komi(read_real(points))

    def do_set_free_handicap(self, *vertices: str) -> None:
        self._board.place_handicap(list(map(self._board.vertices.cell, vertices)))

    def do_fixed_handicap(self, stones: str) -> str:
        return self._place(fixed_points, stones)

    def do_place_free_handicap(self, stones: str) -> str:
        return self._place(free_points, stones)

    def _place(self, choose: Callable[[int, int], list[int]], stones: str) -> str:
        grid = self._board.vertices.grid
        points = choose(grid.columns, read_whole(stones))
        self._board.place_handicap(points)
        return " ".join(cell_name(grid, point) for point in points)

    def do_loadsgf(self, file: str, move: str | None = None) -> str:
        """GNU Go answers with the colour to move, and regression suites expect that."""
        before_move = None if move is None else read_whole(move)
        with _failing_with("cannot load file"):
            self._board.load(read_record(Path(file), before_move))
        return COLOURS[self._board.mover]

    # --- The clock

    def do_time_settings(self, main: str, period: str, moves: str) -> None:
        self._clocks = Clocks(read_real(main), read_real(period), read_whole(moves))

    def do_kgs_time_settings(self, *arguments: str) -> None:
        match [word.lower() for word in arguments]:
            case ["none"]:
                self._clocks = Clocks(period=1)
            case ["absolute", main]:
                self._clocks = Clocks(read_real(main))
            case ["canadian", main, period, moves]:
                self.do_time_settings(main, period, moves)
            case ["byoyomi", main, period, periods]:
                seconds = read_real(period) * bool(read_whole(periods))
                self._clocks = Clocks(read_real(main), seconds, int(seconds > 0), is_japanese=True)
            case _:
                raise ValueError(
                    "syntax error: expected none, absolute MAIN, byoyomi MAIN PERIOD PERIODS "
                    "or canadian MAIN PERIOD STONES"
                )

    def do_time_left(self, colour: str, seconds: str, count: str) -> None:
        self._clocks.set_left(read_seat(colour), read_real(seconds), read_whole(count))

    # --- Playing

    def do_play(self, colour: str, vertex: str) -> None:
        self._board.play(read_seat(colour), vertex)

    def do_undo(self) -> None:
        self._board.undo()

    def do_genmove(self, colour: str) -> str:
        return self._generate(read_seat(colour), self._usual_limits)

    def do_kgs_genmove_cleanup(self, colour: str) -> str:
        """As `genmove`, but it passes only once the other side's dead stones are captured."""
        return self._generate(read_seat(colour), lambda turn: Limits(cleanup_moves(turn)))

    def do_reg_genmove(self, colour: str) -> str:
        """As `genmove`, but the move is not played."""
        seat = read_seat(colour)
        if (turn := self._turn_to_play(seat)) is None:
            return PASS
        action = self._best_move(seat, turn, self._usual_limits(turn), time.monotonic())
        return self._board.vertices.name(turn, action)

    def _generate(self, seat: int, limit: Callable[[Playthrough], Limits | None]) -> str:
        began = time.monotonic()
        if (turn := self._turn_to_play(seat)) is None:
            self._board.play(seat, PASS)
            return PASS
        return self._end_turn(seat, turn, self._best_move(seat, turn, limit(turn), began), began)

    def _turn_to_play(self, seat: int) -> Playthrough | None:
        """None if the game is over, so that the seat can only pass."""
        if (turn := self._board.turn_of(seat)) is None and self._board.line.mover is not None:
            raise ValueError(f"it is not {COLOURS[seat]}'s turn")
        return turn

    def _usual_limits(self, turn: Playthrough) -> Limits | None:
        """A colour that moves out of turn, before the other has a stone, is placing a handicap."""
        if not self._board.is_go or turn.mover in (None, self._board.mover):
            return None
        cells = turn.game.grid_cells(turn.state)
        if GO_STONES[1 - (turn.mover or 0)] in cells or 2 * cells.count(EMPTY) < len(cells):
            return None
        return Limits([action for action in turn.options() if action < len(cells)])

    def _best_move(self, seat: int, turn: Playthrough, limits: Limits | None, began: float) -> int:
        seconds = self._clocks.allowance(seat, turn)
        if seconds is not None and limits is not None:  # Finding those may have taken playouts.
            seconds -= time.monotonic() - began
        with self._engine.looking_at(turn):
            return self._engine.best_move(seconds, limits)

    def _end_turn(self, seat: int, turn: Playthrough, action: int, began: float) -> str:
        self._board.move_to(turn.after(action))
        self._clocks.spend(seat, time.monotonic() - began)
        return self._board.vertices.name(turn, action)

    # --- Showing

    def do_showboard(self) -> str:
        return "\n" + draw_grid(self._board.vertices.grid, self._cells())

    def do_final_score(self) -> str:
        return self._board.score()

    def do_final_status_list(self, status: str) -> str:
        """Stones in seki are listed as alive, which is how area scoring counts them."""
        if status not in ("alive", "dead", "seki"):
            raise ValueError("syntax error: a status is alive, dead or seki")
        grid, dead = self._board.vertices.grid, self._board.dead_cells()
        stones = [n for n, cell in enumerate(self._cells()) if cell in "".join(grid.pieces)]
        listed = {"alive": [n for n in stones if n not in dead], "dead": dead, "seki": []}[status]
        return " ".join(cell_name(grid, cell) for cell in listed)

    def _cells(self) -> str:
        line = self._board.line
        return read_cells(line.game.grid_cells(line.state), self._board.vertices.grid)

    # --- Analysing

    def do_lz_analyze(self, *arguments: str) -> Iterator[str]:
        request, engine, vertices = Request.read(arguments), self._engine, self._board.vertices
        turn = self._board.turn_of(self._board.mover if request.seat is None else request.seat)
        if turn is None:
            raise ValueError("there is no such move to analyse")
        limits = request.limits(turn, vertices) or self._usual_limits(turn)
        with engine.looking_at(turn):
            snapshots = engine.analyse(min(request.interval, _POLL), None, limits, endless=True)

        def stream() -> Iterator[str]:
            with closing(snapshots):
                for result in paced(snapshots, request.interval, lambda: self._lines.has_more):
                    yield from info_lines(turn, engine.require_search(), result, vertices)
            while not self._lines.has_more:  # A proof ends the search, but not the reply.
                time.sleep(_POLL)

        return stream()

    def do_lz_genmove_analyze(self, *arguments: str) -> Iterator[str]:
        request, engine, vertices = Request.read(arguments), self._engine, self._board.vertices
        seat, began = self._board.mover if request.seat is None else request.seat, time.monotonic()

        def limit(turn: Playthrough) -> Limits | None:
            return request.limits(turn, vertices) or self._usual_limits(turn)

        if (turn := self._turn_to_play(seat)) is None or not engine.searches:
            return iter([f"play {self._generate(seat, limit)}"])
        every, seconds = min(request.interval, _POLL), self._clocks.allowance(seat, turn)
        limits = limit(turn)
        with engine.looking_at(turn):
            snapshots = engine.analyse(every, seconds, limits, endless=False)

        def stream() -> Iterator[str]:
            for result in paced(snapshots, request.interval, lambda: False):
                yield from info_lines(turn, engine.require_search(), result, vertices)
            yield f"play {self._end_turn(seat, turn, result.action, began)}"

        return stream()
