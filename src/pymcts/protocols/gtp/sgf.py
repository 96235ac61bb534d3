"""The main line of an SGF file of Go, read with sgfmill."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pymcts._support.optional import require
from pymcts._support.text import first_line, read_bytes, read_text
from pymcts.errors import FileError
from pymcts.games import make_game
from pymcts.games.go_setup import GO_STONES, go_move, go_position, go_turn
from pymcts.games.grid import EMPTY
from pymcts.games.playthrough import Playthrough

_MAX_MB = 64
_SEATS = {"b": 0, "w": 1}


@dataclass(frozen=True)
class Record:
    size: int
    komi: float | None
    handicap: int
    positions: list[Playthrough]
    """The position of the last node that sets up stones, and then the one after each move."""


def read_record(path: Path, before_move: int | None = None) -> Record:
    """The file's first game, up to the move with that number, counted from 1."""
    require("reading SGF", "sgfmill", error=FileError)
    from sgfmill import sgf

    try:
        content = _text(path).encode(errors="replace")
        tree = sgf.Sgf_game.from_bytes(content, override_encoding="UTF-8")
        if (kind := _property(tree.root, "GM")) not in (None, 1):
            raise ValueError(f"GM[{kind}] is not Go")
        size, komi = tree.get_size(), _property(tree.root, "KM")
        stones = _property(tree.root, "HA") or 0
        handicap = stones if stones > 1 else 0
        if handicap:
            _require_handicap_stones(tree, handicap)
        start = Playthrough.start(make_game(f"go:size={size}"))
        positions = _positions(tree, start, int(handicap > 0), before_move or math.inf)
    except ValueError as error:
        raise FileError(f"cannot read {path} as a game of Go: {first_line(error)}") from None
    return Record(size, komi, handicap, positions)


def _text(path: Path) -> str:
    """Decoded as the file's CA says, and before it is parsed: in Shift JIS or GBK, the second byte
    of a character can be that of a bracket or a backslash."""
    content = read_bytes(path, _MAX_MB)
    if named := re.search(rb"\bCA\s*\[([\w-]+)\]", content):
        with suppress(LookupError, UnicodeError):  # It names no encoding of text.
            return content.decode(named[1].decode(), errors="replace")
    return read_text(path, _MAX_MB)


def _require_handicap_stones(tree: Any, handicap: int) -> None:
    """HA only counts the stones. The file must also set them up, or play them as Black's moves."""
    nodes = tree.main_sequence_iter()
    first = next((n for n in nodes if n.has_setup_stones() or n.get_raw_move()[0]), None)
    if first is None or not (first.has_setup_stones() or first.has_property("B")):
        raise ValueError(f"it has HA[{handicap}], but no AB that says where those stones are")


def _positions(tree: Any, start: Playthrough, seat: int, before_move: float) -> list[Playthrough]:
    """`seat` moves first, unless the file says otherwise."""
    size, positions, number = tree.get_size(), [start], 0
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
        positions.append(moved)
        seat = 1 - seat
    if positions[-1].mover is not None:
        positions[-1] = go_turn(positions[-1], seat)
    return positions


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
    return name + "".join(f"[{raw.decode('latin-1')}]" for raw in node.get_raw_list(name))[:60]


def _cell(point: tuple[int, int], size: int) -> int:
    """sgfmill counts rows from the bottom."""
    row, column = point
    return size * (size - 1 - row) + column
