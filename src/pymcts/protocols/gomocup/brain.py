"""pymcts as a brain of the Gomocup protocol, for freestyle Gomoku."""

import math
import re
import time
from collections.abc import Callable, Iterator
from importlib import metadata
from itertools import chain, zip_longest

from pymcts._support.text import printable
from pymcts.errors import Error
from pymcts.games import GridSpec
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.engine import Engine, time_for_move
from pymcts.protocols.gomocup.notation import gomoku_grid, point_name, read_point
from pymcts.protocols.lines import Lines

_UNLIMITED = 2**31 - 1
_INFO_KEYS = "timeout_turn", "timeout_match", "time_left", "max_memory", "rule"
_TREE_SHARE = 0.1  # of max_memory. A tree is copied as its root moves on, and Python needs room.


def serve_gomocup(engine: Engine, lines: Lines, write: Callable[[str], None]) -> None:
    """Answers commands until `END` or the end of the input."""
    commands = (" ".join(line.split()) for line in lines if line.strip())
    brain = _Brain(engine, commands)
    for command in commands:
        name, _, rest = command.partition(" ")
        try:
            reply = brain.run(name.upper(), rest)
        except EOFError:
            return
        except (ValueError, Error) as error:
            reply = f"ERROR {error}"
        if reply is not None:
            write(printable(reply) + "\n")


class _Brain:
    def __init__(self, engine: Engine, commands: Iterator[str]) -> None:
        gomoku_grid(engine.game)  # which refuses any other game
        self._engine, self._commands = engine, commands
        self._info: dict[str, str] = {}
        self._spent = 0.0  # seconds of this game, or since the manager last gave time_left

    @property
    def _grid(self) -> GridSpec:
        return gomoku_grid(self._engine.game)

    def run(self, name: str, rest: str) -> str | None:
        """The reply, if the command has one. Raises EOFError at `END`."""
        line = self._engine.line
        match name:
            case "START":
                return self._start(rest, rest)
            case "RECTSTART":
                return self._start(*rest.replace(" ", "").partition(",")[::2])
            case "RESTART":
                return self._start(str(self._grid.columns), str(self._grid.rows))
            case "INFO":
                self._note(*rest.partition(" ")[::2])
                return None
            case "BEGIN" if line.plies:
                raise ValueError("BEGIN needs an empty board")
            case "BEGIN":
                return self._move(line)
            case "TURN":
                return self._move(self._after(line, read_point(self._grid, rest)))
            case "BOARD":
                return self._move(self._read_board())
            case "TAKEBACK":
                return self._take_back(read_point(self._grid, rest))
            case "ABOUT":
                return f'name="pymcts", version="{metadata.version("pymcts")}"'
            case "SWAP2BOARD":
                self._read_until_done()
            case "END":
                raise EOFError
        return f"UNKNOWN command {name:.40}"

    def _start(self, width: str, height: str) -> str:
        if not all(re.fullmatch("[0-9]{1,9}", side) for side in (width, height)):
            raise ValueError("a board's size is a whole number")
        engine = self._engine
        if (int(width), int(height)) != (self._grid.columns, self._grid.rows):
            engine.resize(int(width), int(height))
        engine.line = Playthrough.start(engine.game)
        self._info.pop("time_left", None)
        self._spent = 0
        return "OK"

    def _note(self, key: str, value: str) -> None:
        """INFO has no reply, so a value that cannot be used is reported with the next move."""
        if (key := key.lower()) in _INFO_KEYS:
            self._info[key] = value
        if key == "time_left":
            self._spent = 0

    def _number(self, key: str) -> int | None:
        if key in self._info and not re.fullmatch("-?[0-9]{1,19}", self._info[key]):
            raise ValueError(f"INFO {key} must be a whole number, not {self._info.pop(key)!r:.40}")
        return int(self._info[key]) if key in self._info else None

    def _allowance(self, line: Playthrough) -> float | None:
        turn, match, left = map(self._number, ("timeout_turn", "timeout_match", "time_left"))
        seconds = math.inf if turn is None else turn / 1000
        left = match if left is None else left
        if match != 0 and left is not None and left < _UNLIMITED:
            seconds = min(seconds, time_for_move(left / 1000 - self._spent, line))
        return seconds if seconds < math.inf else None

    def _move(self, line: Playthrough) -> str:
        engine, began = self._engine, time.monotonic()
        if rule := self._number("rule"):
            raise ValueError(f"pymcts plays only freestyle, rule 0, and not rule {rule}")
        if line.mover is None:
            raise ValueError("the game is over")
        seconds, memory = self._allowance(line), max(self._number("max_memory") or 0, 0)
        engine.limit_memory(max(_TREE_SHARE * memory / 2**20, 1) if memory else None)
        engine.line = line
        action = engine.best_move(line, seconds and seconds - (time.monotonic() - began))
        engine.line = line.after(action)
        self._spent += time.monotonic() - began
        return point_name(self._grid, action)

    def _after(self, line: Playthrough, cell: int) -> Playthrough:
        if line.mover is None:
            raise ValueError("the game is over")
        if cell not in line.options():
            raise ValueError(f"{point_name(self._grid, cell)} is taken")
        return line.after(cell)

    def _take_back(self, cell: int) -> str:
        line = self._engine.line
        if line.actions[-1:] != (cell,):
            raise ValueError("only the last move can be taken back")
        self._engine.line = Playthrough.start(line.game).after_all(line.actions[:-1])
        return "OK"

    def _read_until_done(self) -> list[str]:
        """Keeps one line more than a board can hold, which is enough to refuse it."""
        kept: list[str] = []
        for command in self._commands:
            if command.upper() == "DONE":
                return kept
            if command.upper() == "END":
                break
            if len(kept) <= self._engine.game.num_actions:
                kept.append(command)
        raise EOFError

    def _read_board(self) -> Playthrough:
        """The stones come in any order, so they are played in turn, ending with the opponent's."""
        stones: dict[str, list[int]] = {"1": [], "2": []}
        for entry in self._read_until_done():
            point, _, owner = entry.rpartition(",")
            if owner.strip() not in stones:
                raise ValueError(f"{entry!r:.40} is not x,y,1 or x,y,2")
            stones[owner.strip()].append(read_point(self._grid, point))
        own, theirs = stones.values()
        if len(theirs) - len(own) not in (0, 1):
            raise ValueError(f"it cannot be my turn with {len(own)} stones against {len(theirs)}")
        turns = zip_longest(theirs, own) if len(theirs) > len(own) else zip_longest(own, theirs)
        line = Playthrough.start(self._engine.game)
        for cell in chain.from_iterable(turns):
            line = line if cell is None else self._after(line, cell)
        return line
