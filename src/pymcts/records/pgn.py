"""The games of a PGN file, read with python-chess."""

from functools import partial
from pathlib import Path
from typing import TextIO

import chess
import chess.pgn

from pymcts._support.text import open_text
from pymcts.games import Game
from pymcts.games.chess import USUAL_START, numbered_move, played_on
from pymcts.games.playthrough import Playthrough
from pymcts.records.record import DRAW, FIRST_WINS, SECOND_WINS, Readers, Record

_RESULTS = {"1-0": FIRST_WINS, "1/2-1/2": DRAW, "0-1": SECOND_WINS}


def pgn_games(path: Path, game: Game) -> Readers:
    def read(file: TextIO, start: int) -> Record:
        file.seek(start)
        record = chess.pgn.read_game(file, Visitor=lambda: _MainLine(game))
        assert record is not None
        return record

    with open_text(path) as file:
        start = file.tell()
        while chess.pgn.skip_game(file):
            end = file.tell()
            yield partial(read, file, start)
            start = file.seek(end)


class _MainLine(chess.pgn.BaseVisitor[Record]):
    """python-chess checks each move, and raises ValueError at an illegal one."""

    def __init__(self, game: Game) -> None:
        self._game, self._headers = game, chess.pgn.Headers({})
        self._moves: list[tuple[Playthrough, int]] = []

    def begin_headers(self) -> chess.pgn.Headers:
        return self._headers

    def visit_header(self, tagname: str, tagvalue: str) -> None:
        self._headers[tagname] = tagvalue

    def end_headers(self) -> None:
        if self._headers.variant() is not chess.Board:
            raise ValueError(f"it is a game of {self._headers['Variant']}")
        self._line = Playthrough.start(self._game, self._headers.get("FEN", USUAL_START))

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

    def visit_result(self, result: str) -> None:
        if result in _RESULTS:
            self._headers["Result"] = result

    def result(self) -> Record:
        by_rules = self._line.returns if self._line.mover is None else None
        if (returns := _RESULTS.get(self._headers.get("Result", ""), by_rules)) is None:
            raise ValueError("it has no result")
        return Record(self._moves, returns)
