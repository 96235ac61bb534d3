"""The games of an SGF file of Go, read with sgfmill."""

import re
from functools import partial
from pathlib import Path

from sgfmill.sgf_grammar import tokenise

from pymcts.games import Game
from pymcts.protocols.gtp.sgf import open_sgf, parse_record
from pymcts.records.record import DRAW, FIRST_WINS, LONGEST_GAME, SECOND_WINS, Readers, Record

_ROOT = re.compile(rb"\(\s*;[^;()]{0,200}?\b(?:GM|FF|CA|SZ)\[")
_RESULTS = dict.fromkeys(["0", "draw", "jigo"], DRAW)
_RESULTS |= {"b": FIRST_WINS, "black": FIRST_WINS, "w": SECOND_WINS, "white": SECOND_WINS}


def sgf_games(path: Path, game: Game) -> Readers:
    with open_sgf(path) as file:
        content, start, has_more = b"", 0, True
        while True:
            if has_more and len(content) - start < LONGEST_GAME:
                more = file.read(2 * LONGEST_GAME)
                content, start, has_more = content[start:] + more.encode(), 0, bool(more)
            tokens, end = tokenise(content, start)
            # A damaged game must not take those that follow for its variations.
            if tokens.count(("D", b"(")) != tokens.count(("D", b")")):
                following = _ROOT.search(content, content.index(b";", start))
                end = following.start() if following else end
            if tokens:
                yield partial(_read, game, content[start:end])
            elif not has_more:
                return
            start = end if tokens else len(content)


def _read(game: Game, content: bytes) -> Record:
    record = parse_record(content.decode(errors="replace"), with_komi=False)
    if record.size != (size := game.observation_shape[-1]):
        raise ValueError(f"its board has size {record.size}, not {size}")
    if not record.result:
        raise ValueError("it has no result")
    if (returns := _RESULTS.get(record.result.partition("+")[0].strip().lower())) is None:
        raise ValueError(f"RE[{record.result:.40}] names no winner")
    return Record(record.moves, returns)
