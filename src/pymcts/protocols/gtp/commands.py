"""What each GTP command does."""

import inspect
import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import TypeAlias

from pymcts._support.text import printable
from pymcts.errors import Error
from pymcts.games.answers import read_cells
from pymcts.games.grid import cell_name, draw_grid
from pymcts.games.registry import describe_game
from pymcts.protocols.engine import Engine
from pymcts.protocols.gtp.analysis import Request
from pymcts.protocols.gtp.board import Board
from pymcts.protocols.gtp.clock import Clocks
from pymcts.protocols.gtp.handicap import fixed_points, free_points
from pymcts.protocols.gtp.moves import MoveGenerator
from pymcts.protocols.gtp.notation import COLOURS, read_real, read_seat, read_whole
from pymcts.protocols.gtp.sgf import read_record
from pymcts.protocols.lines import Lines

log = logging.getLogger("pymcts")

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


@contextmanager
def _failing_with(message: str) -> Iterator[None]:
    """Where the protocol fixes the words of a failure, its cause goes to the log."""
    try:
        yield
    except (ValueError, TypeError, Error) as error:
        log.warning("%s", printable(str(error)))
        raise ValueError(message) from None


class Commands:
    """Each method that begins with `do_` is a command, and gets its arguments as words."""

    def __init__(self, engine: Engine, lines: Lines) -> None:
        self._engine, self._lines = engine, lines
        self._board = Board(engine)
        self._moves = MoveGenerator(engine, self._board)
        self._table: dict[str, Callable[..., _Reply]] = {
            re.sub("^(lz|kgs)_", r"\1-", name.removeprefix("do_")): getattr(self, name)
            for name in dir(self)
            if name.startswith("do_")
        }

    def run(self, name: str, *arguments: str) -> _Reply:
        if reason := self._why_unavailable(name):
            raise ValueError(reason)
        try:
            inspect.signature(self._table[name]).bind(*arguments)
        except TypeError as error:
            raise ValueError(f"syntax error: {error}") from None
        return self._table[name](*arguments)

    def _why_unavailable(self, name: str) -> str | None:
        """Why a command cannot work, if so. It is then not listed, or a controller would use it."""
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
        return "false" if self._why_unavailable(name) else "true"

    def do_list_commands(self) -> str:
        return "\n".join(name for name in self._table if not self._why_unavailable(name))

    def do_list_games(self) -> str:
        """Quarry asks this. Without it, Quarry assumes that the engine plays Go."""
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
        self._moves.clocks.restart()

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
        self._moves.clocks = Clocks(read_real(main), read_real(period), read_whole(moves))

    def do_kgs_time_settings(self, *arguments: str) -> None:
        match [word.lower() for word in arguments]:
            case ["none"]:
                self._moves.clocks = Clocks(period=1)  # GTP's way to say that there is no limit
            case ["absolute", main]:
                self._moves.clocks = Clocks(read_real(main))
            case ["canadian", main, period, moves]:
                self.do_time_settings(main, period, moves)
            case ["byoyomi", main, period, periods]:
                seconds = read_real(period) * bool(read_whole(periods))  # 0 without any periods
                self._moves.clocks = Clocks(
                    read_real(main), seconds, int(seconds > 0), is_japanese=True
                )
            case _:
                raise ValueError(
                    "syntax error: expected none, absolute MAIN, byoyomi MAIN PERIOD PERIODS "
                    "or canadian MAIN PERIOD STONES"
                )

    def do_time_left(self, colour: str, seconds: str, count: str) -> None:
        self._moves.clocks.set_left(read_seat(colour), read_real(seconds), read_whole(count))

    # --- Playing and analysing

    def do_play(self, colour: str, vertex: str) -> None:
        self._board.play(read_seat(colour), vertex)

    def do_undo(self) -> None:
        self._board.undo()

    def do_genmove(self, colour: str) -> str:
        return self._moves.play(read_seat(colour))

    def do_kgs_genmove_cleanup(self, colour: str) -> str:
        return self._moves.play(read_seat(colour), cleanup=True)

    def do_reg_genmove(self, colour: str) -> str:
        return self._moves.suggest(read_seat(colour))

    def do_lz_analyze(self, *arguments: str) -> Iterator[str]:
        return self._moves.analyse(Request.read(arguments), lambda: self._lines.has_more)

    def do_lz_genmove_analyze(self, *arguments: str) -> Iterator[str]:
        return self._moves.analyse_and_play(Request.read(arguments))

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
