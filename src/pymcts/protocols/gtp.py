"""pymcts as an engine of the Go Text Protocol, version 2, with Leela Zero's analysis."""

import inspect
import logging
import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib import metadata
from itertools import chain
from typing import NamedTuple, TypeAlias

from pymcts._support.text import printable
from pymcts.errors import Error
from pymcts.games import (
    Playthrough,
    cell_name,
    describe_game,
    draw_grid,
    is_go,
    komi_of,
    read_cells,
)
from pymcts.protocols.clock import Clock
from pymcts.protocols.engine import Engine
from pymcts.protocols.lines import Lines
from pymcts.protocols.notation import COLOURS, PASS, Vertices, result_text
from pymcts.search import SearchResult

log = logging.getLogger("pymcts")

_POLL = 0.05  # seconds between looks for the input that ends an analysis
_MOVES_SHOWN = 40
_PLIES_SHOWN = 16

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


class _Turn(NamedTuple):
    line: Playthrough
    barred: int | None
    """Go's pass, after one that was only implied. To the search it would seem to end the game."""


class _Commands:
    """Each method that begins with `do_` is a command, and gets its arguments as words."""

    def __init__(self, engine: Engine, lines: Lines) -> None:
        self._engine, self._lines = engine, lines
        self._vertices = Vertices(engine.game)
        self._earlier: list[tuple[int, ...]] = []  # the actions before each move, for undo
        self._time_settings = 0.0, 0.0, 0  # main time, and the seconds and moves of a period
        self._clocks: dict[int, Clock] = {}
        self._table: dict[str, Callable[..., _Reply]] = {
            name.removeprefix("do_").replace("lz_", "lz-"): getattr(self, name)
            for name in dir(self)
            if name.startswith("do_")
        }

    def run(self, name: str, *arguments: str) -> _Reply:
        if name not in self._table:
            raise ValueError("unknown command")
        try:
            inspect.signature(self._table[name]).bind(*arguments)
        except TypeError as error:
            raise ValueError(f"syntax error: {error}") from None
        return self._table[name](*arguments)

    # --- About the engine

    def do_protocol_version(self) -> str:
        return "2"

    def do_name(self) -> str:
        return "pymcts"

    def do_version(self) -> str:
        return metadata.version("pymcts")

    def do_known_command(self, name: str) -> str:
        return str(name in self._table).lower()

    def do_list_commands(self) -> str:
        return "\n".join(self._table)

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
        grid, wanted = self._vertices.grid, (_whole(size), _whole(rows or size))
        if wanted != (grid.columns, grid.rows):
            try:
                self._engine.resize(*wanted)
            except (ValueError, TypeError, Error) as error:
                log.warning("%s", error)  # The protocol fixes the reply's words.
                raise ValueError("unacceptable size") from None
            self._vertices = Vertices(self._engine.game)
        self.do_clear_board()

    def do_clear_board(self) -> None:
        self._engine.line = self._replayed(())
        self._earlier.clear()
        self._reset_clocks()

    def do_komi(self, points: str) -> None:
        """Only Go has one, but controllers send it for any game."""
        komi, engine = _real(points), self._engine
        if is_go(engine.game) and komi != komi_of(engine.game):
            actions = engine.line.actions
            engine.change_rules(komi=komi)
            engine.line = self._replayed(actions)

    def do_set_free_handicap(self, *vertices: str) -> None:
        line = self._engine.line
        if not is_go(line.game) or line.plies:
            raise ValueError("board not empty" if is_go(line.game) else "only Go has a handicap")
        passing = line.game.num_actions - 1
        for vertex in vertices:
            line = line.after(passing) if line.plies else line
            action = self._vertices.action(line, vertex)
            if action is None or action == passing:
                raise ValueError("bad vertex list")
            line = line.after(action)
        self._engine.line = line

    def do_fixed_handicap(self, stones: str) -> str:
        vertices = self._vertices.handicap(_whole(stones))
        self.do_set_free_handicap(*vertices)
        return " ".join(vertices)

    do_place_free_handicap = do_fixed_handicap

    def do_time_settings(self, main: str, period: str, moves: str) -> None:
        self._time_settings = _real(main), _real(period), _whole(moves)
        self._reset_clocks()

    def do_time_left(self, colour: str, seconds: str, moves: str) -> None:
        _, period, period_moves = self._time_settings
        seat, clock = _seat(colour), Clock(_real(seconds), period, period_moves, _whole(moves))
        if period_moves or not period:
            self._clocks[seat] = clock

    def _reset_clocks(self) -> None:
        """A period without moves means no limit, and controllers also send three zeros for that."""
        main, period, moves = self._time_settings
        is_limited = moves or (main and not period)
        self._clocks = {seat: Clock(main, period, moves) for seat in (0, 1) if is_limited}

    # --- Playing

    def do_play(self, colour: str, vertex: str) -> None:
        seat = _seat(colour)
        if self._engine.line.mover is None and vertex.lower() == PASS:
            return self._move_to(self._engine.line)
        turn = self._turn_of(seat)
        if turn is None or (action := self._vertices.action(turn.line, vertex)) is None:
            raise ValueError("illegal move")
        return self._move_to(turn.line.after(action))

    def do_genmove(self, colour: str) -> str:
        seat, began = _seat(colour), time.monotonic()
        if (turn := self._begin_turn(seat)) is None:
            return PASS
        action = self._engine.best_move(self._allowance(seat), turn.barred)
        return self._end_turn(seat, began, action)

    def do_undo(self) -> None:
        if not self._earlier:
            raise ValueError("cannot undo")
        self._engine.line = self._replayed(self._earlier.pop())

    def _turn_of(self, seat: int) -> _Turn | None:
        """The position with that seat to move, or None if there is no way to it.

        GTP lets a colour move twice, which is to say that the other has passed. In Go it also lets
        play go on after two passes.
        """
        line, barred = self._resumed(self._engine.line), None
        if line.mover == 1 - seat and (passing := self._vertices.action(line, PASS)) is not None:
            line = self._resumed(line.after(passing))
            barred = passing if is_go(line.game) else None
        return _Turn(line, barred) if line.mover == seat else None

    def _resumed(self, line: Playthrough) -> Playthrough:
        passes = (line.game.num_actions - 1,) * 2
        has_ended_so = is_go(line.game) and line.actions[-2:] == passes
        return self._replayed(line.actions[:-2]) if has_ended_so else line

    def _begin_turn(self, seat: int) -> _Turn | None:
        """None if the game is over, so that the seat can only pass."""
        line, turn = self._engine.line, self._turn_of(seat)
        if turn is None and line.mover is not None:
            raise ValueError(f"it is not {COLOURS[seat]}'s turn")
        self._move_to(turn.line if turn else line)
        return turn

    def _allowance(self, seat: int) -> float | None:
        return self._clocks[seat].allowance(self._engine.line) if seat in self._clocks else None

    def _end_turn(self, seat: int, began: float, action: int) -> str:
        line = self._engine.line
        self._engine.line = line.after(action)
        if seat in self._clocks:
            self._clocks[seat].spend(time.monotonic() - began)
        return self._vertices.name(line, action)

    def _move_to(self, line: Playthrough) -> None:
        self._earlier.append(self._engine.line.actions)
        self._engine.line = line

    def _replayed(self, actions: tuple[int, ...]) -> Playthrough:
        return Playthrough.start(self._engine.game).after_all(actions)

    # --- Showing

    def do_showboard(self) -> str:
        line, grid = self._engine.line, self._vertices.grid
        return "\n" + draw_grid(grid, read_cells(line.game.grid_cells(line.state), grid))

    def do_final_score(self) -> str:
        line = self._engine.line
        if line.mover is not None and not is_go(line.game):
            raise ValueError("cannot score")
        return result_text(line)

    def do_final_status_list(self, status: str) -> str:
        """By these rules a dead stone has to be captured, so every stone is alive."""
        if status not in ("alive", "dead", "seki"):
            raise ValueError("syntax error: a status is alive, dead or seki")
        line, grid = self._engine.line, self._vertices.grid
        cells = read_cells(line.game.grid_cells(line.state), grid)
        pieces = "".join(grid.pieces) if status == "alive" else ""
        return " ".join(cell_name(grid, n) for n, cell in enumerate(cells) if cell in pieces)

    # --- Analysing

    def do_lz_analyze(self, *arguments: str) -> Iterator[str]:
        seat, interval = _analysis_options(arguments)
        engine, before = self._engine, self._engine.line
        turn = self._turn_of(self._mover() if seat is None else seat)
        if turn is None:
            raise ValueError("there is no such move to analyse")
        engine.line = line = turn.line
        try:
            snapshots = engine.analyse(min(interval, _POLL), None, turn.barred, endless=True)
        finally:
            engine.line = before

        def stream() -> Iterator[str]:
            with closing(snapshots):
                for result in _paced(snapshots, interval, lambda: self._lines.has_more):
                    yield from self._info(line, result)
            while not self._lines.has_more:  # A proof ends the search, but not the reply.
                time.sleep(_POLL)

        return stream()

    def do_lz_genmove_analyze(self, *arguments: str) -> Iterator[str]:
        seat, interval = _analysis_options(arguments)
        engine, began = self._engine, time.monotonic()
        engine.require_search()
        seat = self._mover() if seat is None else seat
        if (turn := self._begin_turn(seat)) is None:
            return iter([f"play {PASS}"])
        seconds = self._allowance(seat)
        snapshots = engine.analyse(min(interval, _POLL), seconds, turn.barred, endless=False)

        def stream() -> Iterator[str]:
            for result in _paced(snapshots, interval, lambda: False):
                yield from self._info(engine.line, result)
            yield f"play {self._end_turn(seat, began, result.action)}"

        return stream()

    def _mover(self) -> int:
        return self._resumed(self._engine.line).mover or 0

    def _info(self, line: Playthrough, result: SearchResult) -> Iterator[str]:
        """One line, or none before any move has been tried. Shares are out of 10,000."""
        low, high = line.game.value_range or (-1, 1)
        entries = []
        for order, found in enumerate(self._engine.require_search().lines(_MOVES_SHOWN)):
            names, position = [], line
            for action in found.actions[:_PLIES_SHOWN]:
                names.append(self._vertices.name(position, action))
                position = position.after(action)
            rate = (found.value - low) / (high - low)
            # Two standard errors, of the largest variance that results from 0 to 1 can have.
            bound = rate - max(found.visits, 1) ** -0.5
            shares = {"winrate": rate, "prior": result.priors[found.actions[0]], "lcb": bound}
            entries += [f"info move {names[0]} visits {found.visits}"]
            entries += [f"{name} {round(1e4 * min(max(x, 0), 1))}" for name, x in shares.items()]
            entries += [f"order {order} pv", *names]
        if entries:
            yield " ".join(entries)


def _paced(
    snapshots: Iterator[SearchResult], interval: float, is_unwanted: Callable[[], bool]
) -> Iterator[SearchResult]:
    """One snapshot in each interval, and the last."""
    due = time.monotonic() + interval
    for result in snapshots:
        if result.stats.stopped_by or time.monotonic() >= due:
            yield result
            due = time.monotonic() + interval
        if is_unwanted():
            return


def _analysis_options(arguments: tuple[str, ...]) -> tuple[int | None, float]:
    """The seat and the seconds between reports, from `[colour] [[interval] centiseconds]`."""
    words = [word for word in arguments if word != "interval"]
    seat = _seat(words.pop(0)) if words and not words[0].isdigit() else None
    if len(words) > 1:
        raise ValueError("syntax error: the only options are a colour and an interval")
    centiseconds = _whole(words[0]) if words else 100
    return seat, centiseconds / 100 or math.inf


def _seat(colour: str) -> int:
    for seat, name in enumerate(COLOURS):
        if colour.lower() in (name, name[0]):
            return seat
    raise ValueError(f"syntax error: {colour!r:.40} is no colour")


def _whole(word: str) -> int:
    if not re.fullmatch("[0-9]{1,10}", word):
        raise ValueError(f"syntax error: {word!r:.40} is no whole number")
    return int(word)


def _real(word: str) -> float:
    if not re.fullmatch(r"[-+]?([0-9]{1,10}\.?[0-9]*|\.[0-9]+)", word):
        raise ValueError(f"syntax error: {word!r:.40} is no number")
    return float(word)
