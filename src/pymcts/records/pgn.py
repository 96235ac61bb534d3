"""The games of a PGN file, read with python-chess."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import chess
import chess.pgn

from pymcts._support.text import open_text
from pymcts.games import Game
from pymcts.games.chess import numbered_move, played_on
from pymcts.games.playthrough import Playthrough
from pymcts.records.record import DRAW, FIRST_WINS, LONGEST_GAME, SECOND_WINS, Readers, Record

_RESULTS = {"1-0": FIRST_WINS, "1/2-1/2": DRAW, "0-1": SECOND_WINS}
_TAG = re.compile(r'\[\w+\s+"')
_COMMENT = re.compile(r"\{[^}]*\}|;.*")
# A whole number with a depth after it is left out, since some programs mean centipawns by that.
_EVALUATION = re.compile(r"\[%eval\s+(#[+-]?[1-9]\d*|[+-]?(?:\d*\.\d+|\d+(?=\s*\])))")
_PAWNS = 5.43  # An advantage of p pawns is worth tanh(p / _PAWNS), as Lichess reckons.
_ENDINGS = (*_RESULTS, "½-½", "*")
_FIGURINES = dict(zip("♔♕♖♗♘♙♚♛♜♝♞♟", 2 * [*"KQRBN", ""], strict=True))
_SPELLINGS = str.maketrans(_FIGURINES | {"½": "1/2", "…": "..."})
# python-chess passes over what it does not know, so it would read the German Sf3 as f3.
_FOREIGN_MOVE = re.compile(r"[^\s\d.()+#!?@\-a-hxNBRQKP][a-h1-8x]{0,2}[a-h][1-8]")


def pgn_games(path: Path, game: Game) -> Readers:
    with open_text(path) as file:
        for tags, moves in _split(iter(partial(file.readline, LONGEST_GAME), "")):
            yield partial(_read, game, tags, moves)


def _split(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Each game's tags and its moves. It ends at its result, or at the next one's tags.

    python-chess ends a game at an empty line. Joined files lack that, and others have too many.
    """
    tags, moves, in_comment = "", "", False
    for line in lines:
        if not (line := line.lstrip("\ufeff").strip()) or (line[0] in "%;" and not in_comment):
            continue
        if _TAG.match(line):
            if moves or (line.startswith("[Event ") and "[Event " in tags):
                yield tags, moves
                tags, moves, in_comment = "", "", False
            tags += line + "\n"
        else:
            moves += line + "\n"
            if "{" in line or "}" in line:
                in_comment = line.rfind("{") > line.rfind("}")
        has_result = moves and not in_comment and line.endswith(_ENDINGS) and ";" not in line
        if has_result or len(tags) + len(moves) > LONGEST_GAME:
            yield tags, moves
            tags, moves, in_comment = "", "", False
    if tags or moves:
        yield tags, moves


def _read(game: Game, tags: str, moves: str) -> Record:
    bare = _COMMENT.sub(" ", moves).translate(_SPELLINGS)
    if "{" in bare:
        raise ValueError("a comment is not closed")
    if foreign := _FOREIGN_MOVE.search(bare):
        raise ValueError(f"{foreign[0]!r} is no move in English notation")
    if "%eval" in moves:
        bare = _COMMENT.sub(_only_evaluation, moves).translate(_SPELLINGS)
    text = io.StringIO(f"{tags.translate(_SPELLINGS)}\n{' '.join(bare.split())} *")
    record = chess.pgn.read_game(text, Visitor=lambda: _MainLine(game))
    assert record is not None
    return record


def _only_evaluation(comment: re.Match[str]) -> str:
    found = _EVALUATION.search(comment[0])
    return f" {{{found[1]}}} " if found else " "


class _MainLine(chess.pgn.BaseVisitor[Record]):
    """python-chess checks each move, and raises ValueError at an illegal one."""

    def __init__(self, game: Game) -> None:
        self._game, self._headers = game, chess.pgn.Headers({})
        self._moves: list[tuple[Playthrough, int]] = []
        self._results: set[str] = set()
        self._evaluations: dict[int, float] = {}
        self._mistakes: set[int] = set()

    def begin_headers(self) -> chess.pgn.Headers:
        return self._headers

    def visit_header(self, tagname: str, tagvalue: str) -> None:
        self._headers[tagname] = tagvalue

    def end_headers(self) -> None:
        if self._headers.variant() is not chess.Board:
            raise ValueError(f"it is a game of {self._headers['Variant']}")

    def visit_board(self, board: chess.Board) -> None:
        if not self._moves:  # Its FEN leaves out any right to castle that the position rules out.
            self._line = Playthrough.start(self._game, board.fen())

    def begin_variation(self) -> chess.pgn.SkipType:
        return chess.pgn.SKIP

    def visit_move(self, board: chess.Board, move: chess.Move) -> None:
        if not move:
            raise ValueError(f"move {board.fullmove_number} is a null move")
        target = move.to_square
        if board.is_castling(move) and board.color_at(target) is None:
            target = target + 1 if board.is_kingside_castling(move) else target - 2
        line, promotion = played_on(self._line), chess.piece_symbol(move.promotion or chess.KNIGHT)
        action = numbered_move(int(board.turn == chess.BLACK), move.from_square, target, promotion)
        self._moves.append((line, action))
        self._line = line.after(action)

    def visit_comment(self, comment: str | list[str]) -> None:
        text = "".join(comment)
        pawns = float(text[1:]) * math.inf if text[0] == "#" else float(text)
        self._evaluations[len(self._moves)] = math.tanh(pawns / _PAWNS)

    def visit_nag(self, nag: int) -> None:
        if nag in (chess.pgn.NAG_MISTAKE, chess.pgn.NAG_BLUNDER):
            self._mistakes.add(len(self._moves) - 1)

    def visit_result(self, result: str) -> None:
        self._results.add(result)

    def result(self) -> Record:
        stated = {*self._results, self._headers.get("Result", "")} & _RESULTS.keys()
        results: set[tuple[float, ...]] = {_RESULTS[each] for each in stated}
        # Players may overlook a draw by the rules, but never a mate.
        if self._line.mover is None and (any(self._line.returns) or not results):
            results.add(self._line.returns)
        if len(results) != 1:
            raise ValueError("its results contradict each other" if results else "it has no result")
        return Record(self._moves, results.pop(), self._evaluations, self._mistakes)
