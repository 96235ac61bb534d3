"""The games of an SGF file of Go, read with sgfmill."""

from functools import partial
from pathlib import Path

from sgfmill.sgf_grammar import tokenise

from pymcts.games import Game
from pymcts.protocols.gtp.sgf import open_sgf, parse_record
from pymcts.records.record import DRAW, FIRST_WINS, SECOND_WINS, Readers, Record

_LONGEST_GAME = 2**22  # characters
_DRAWS = "0", "draw", "jigo"


def sgf_games(path: Path, game: Game) -> Readers:
    with open_sgf(path) as file:
        content, start, has_more = b"", 0, True
        while True:
            if has_more and len(content) - start < _LONGEST_GAME:
                more = file.read(2 * _LONGEST_GAME)
                content, start, has_more = content[start:] + more.encode(), 0, bool(more)
            tokens, end = tokenise(content, start)
            if tokens:
                yield partial(_read, game, content[start:end])
            elif not has_more:
                return
            start = end if tokens else len(content)


def _read(game: Game, content: bytes) -> Record:
    record = parse_record(content.decode(errors="replace"))
    if record.size != (size := game.observation_shape[-1]):
        raise ValueError(f"its board has size {record.size}, not {size}")
    result = record.result.lower()
    if result in _DRAWS:
        return Record(record.moves, DRAW)
    if not result.startswith(("b+", "w+")):
        raise ValueError(
            f"RE[{record.result:.40}] names no winner" if result else "it has no result"
        )
    return Record(record.moves, FIRST_WINS if result[0] == "b" else SECOND_WINS)
