"""The main line of an SGF file of Go, read with sgfmill."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TextIO, TypeAlias

from pymcts._support.optional import require
from pymcts._support.text import first_line, open_text, read_bytes, read_text
from pymcts.errors import FileError
from pymcts.games import Game, make_game
from pymcts.games.go_setup import GO_STONES, go_move, go_position, go_turn
from pymcts.games.grid import EMPTY
from pymcts.games.playthrough import Playthrough
from pymcts.protocols.gtp.handicap import fixed_points, with_handicap

_MAX_MB = 64
_HEAD_BYTES = 2**16
_SEATS = {"b": 0, "w": 1}

_Moves: TypeAlias = list[tuple[Playthrough, int]]


@dataclass(frozen=True)
class Record:
    size: int
    komi: float | None
    handicap: int
    result: str
    positions: list[Playthrough]
    """The last set-up, and the position after each move since. The last has its player to move."""
    moves: _Moves
    """Each move of the whole line, with the position in which it was its colour's turn."""


def read_record(path: Path, before_move: int | None = None) -> Record:
    """The file's first game, up to the move with that number, counted from 1."""
    require("reading SGF", "sgfmill", error=FileError)
    content = read_bytes(path, _MAX_MB)
    encoding = _named_encoding(content)
    text = content.decode(encoding, errors="replace") if encoding else read_text(path, _MAX_MB)
    try:
        return parse_record(text, before_move)
    except ValueError as error:
        raise FileError(f"cannot read {path} as a game of Go: {first_line(error)}") from None


def open_sgf(path: Path) -> TextIO:
    """For a collection of any size, in the encoding of its first game."""
    with path.open("rb") as file:
        return open_text(path, _named_encoding(file.read(_HEAD_BYTES)))


def parse_record(text: str, before_move: int | None = None, *, with_komi: bool = True) -> Record:
    from sgfmill import sgf

    content = _respelled(text).encode(errors="replace")
    tree = sgf.Sgf_game.from_bytes(content, override_encoding="UTF-8")
    if (kind := _property(tree.root, "GM")) not in (None, 1):
        raise ValueError(f"GM[{kind}] is not Go")
    size, komi = tree.get_size(), _property(tree.root, "KM") if with_komi else None
    stones, result = _property(tree.root, "HA") or 0, _property(tree.root, "RE") or ""
    handicap = stones if stones > 1 else 0
    start = _start(tree, make_game(f"go:size={size}"), handicap)
    positions, moves = _positions(tree, start, int(handicap > 0), before_move or math.inf)
    return Record(size, komi, handicap, result.strip(), positions, moves)


def _named_encoding(content: bytes) -> str | None:
    """That of CA. In Shift JIS or GBK, half a character can be a bracket."""
    if named := re.search(rb"\bCA\s*\[([\w-]+)\]", content):
        with suppress(LookupError, UnicodeError):  # It names no encoding of text.
            named[0].decode(named[1].decode(), errors="replace")
            return named[1].decode()
    return None


def _respelled(text: str) -> str:
    """sgfmill refuses three spellings that GNU Go reads: `SZ[9:9]`, `KM[6,5]` and `PL[2]`."""
    text = re.sub(r"\bSZ\[([0-9]+):\1\]", r"SZ[\1]", text)
    text = re.sub(r"\bKM\[(-?[0-9]+),([0-9]+)\]", r"KM[\1.\2]", text)
    return text.replace("PL[1]", "PL[B]").replace("PL[2]", "PL[W]")


def _start(tree: Any, game: Game, handicap: int) -> Playthrough:
    """A file may leave its handicap stones out. Like GNU Go, this then takes the fixed ones."""
    nodes = tree.main_sequence_iter()
    first = next((n for n in nodes if n.has_setup_stones() or n.get_raw_move()[0]), None)
    if not handicap or (first and (first.has_setup_stones() or first.has_property("B"))):
        return Playthrough.start(game)
    return with_handicap(game, fixed_points(tree.get_size(), handicap))


def _positions(
    tree: Any, start: Playthrough, seat: int, before_move: float
) -> tuple[list[Playthrough], _Moves]:
    """`seat` moves first, unless the file says otherwise."""
    size, positions, number = tree.get_size(), [start], 0
    moves: _Moves = []
    for node in tree.main_sequence_iter():
        if node.has_setup_stones():
            positions = [_set_up(positions[-1], node, size)]
        seat = _SEATS.get(_property(node, "PL"), seat)
        if (colour := node.get_raw_move()[0]) is None:
            continue
        seat, number = _SEATS[colour], number + 1
        if number >= before_move:
            break
        point = _property(node, colour.upper())
        action = size * size if point is None else _cell(point, size)
        if (moved := go_move(positions[-1], seat, action)) is None:
            raise ValueError(f"move {number}, {_quoted(node, colour.upper())}, is illegal")
        moves.append((go_turn(positions[-1], seat), action))
        positions.append(moved)
        seat = 1 - seat
    if positions[-1].mover is not None:
        positions[-1] = go_turn(positions[-1], seat)
    return positions, moves


def _set_up(line: Playthrough, node: Any, size: int) -> Playthrough:
    cells = list(line.game.grid_cells(line.state))
    for name, stone in zip(("AE", "AB", "AW"), EMPTY + GO_STONES, strict=True):
        for point in _property(node, name) or ():
            cells[_cell(point, size)] = stone
    if (position := go_position(line.game, "".join(cells))) is None:
        raise ValueError("a chain of its set-up stones has no liberty")
    return position


def _property(node: Any, name: str) -> Any:
    """None if the node lacks it or leaves it empty, as in a pass or in some programs' `KM[]`."""
    if not node.has_property(name) or not node.get_raw(name).strip():
        return None
    try:
        return node.get(name)
    except ValueError:
        raise ValueError(f"{_quoted(node, name)} is not valid") from None


def _quoted(node: Any, name: str) -> str:
    return name + "".join(f"[{raw.decode()}]" for raw in node.get_raw_list(name))[:60]


def _cell(point: tuple[int, int], size: int) -> int:
    """sgfmill counts rows from the bottom."""
    row, column = point
    return size * (size - 1 - row) + column
