"""What chess programs and people ask of the built-in chess: moves as UCI writes them."""

from collections.abc import Mapping
from functools import cache

from pymcts import _core
from pymcts.games.game import Game
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import is_builtin

USUAL_START = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w KQkq - 0 1"

_GOES_ON = " *"  # After a FEN: no rule of draws ends the game in that very position.
_SQUARES = [file + rank for rank in "12345678" for file in "abcdefgh"]
_FLIP = 56  # A square's number, xor this, is that of the square on the opposite rank.
_KINGS_HOME = 4

_moves = cache(_core.chess_moves)


def is_chess(game: Game) -> bool:
    return is_builtin(game, "chess")


@cache
def _numbers() -> dict[tuple[int, int, str], int]:
    return {(a, b, "pnbrq"[piece]): action for action, (a, b, piece) in enumerate(_moves())}


def numbered_move(seat: int, origin: int, target: int, promotion: str) -> int:
    """Squares count from a1. A king castles onto its rook, and a plain move promotes to "n"."""
    return _numbers()[origin ^ _FLIP * seat, target ^ _FLIP * seat, promotion]


def uci_names(line: Playthrough, chess960: bool = False) -> dict[int, str]:
    """Of the legal moves. With `chess960`, or from other squares, a king castles onto its rook."""
    cells, view = line.game.grid_cells(line.state), _FLIP * (line.mover or 0)
    names = {}
    for action in line.game.legal_actions(line.state):
        origin, target, promotion = _moves()[action]
        piece, met = (cells[square ^ view ^ _FLIP] for square in (origin, target))
        if piece + met in ("KR", "kr") and origin == _KINGS_HOME and not chess960:
            target = {0: 2, 7: 6}.get(target, target)
        letter = "pnbrq"[promotion] if piece in "Pp" and target >= _FLIP else ""
        names[action] = _SQUARES[origin ^ view] + _SQUARES[target ^ view] + letter
    return names


def uci_actions(line: Playthrough) -> dict[str, int]:
    """The legal moves by their names. Castling has two, and neither can mean another move."""
    forms = uci_names(line), uci_names(line, chess960=True)
    return {name: action for names in forms for action, name in names.items()}


def other_chess_names(line: Playthrough, san: Mapping[int, str]) -> dict[str, int]:
    """Further ways to type the legal moves: e2e4, 0-0, and SAN without its signs."""
    names = uci_actions(line)
    for action, name in san.items():
        bare = name.rstrip("+#")
        for spelling in bare, bare.replace("=", ""), bare.replace("O", "0"):
            names[spelling] = names[spelling + name[len(bare) :]] = action
    return names


def played_on(line: Playthrough) -> Playthrough:
    """The same position, open again if a rule has drawn it. Elsewhere, a draw must be claimed."""
    if line.mover is not None:
        return line
    return Playthrough.start(line.game, line.game.state_text(line.state) + _GOES_ON)


def first_fen(line: Playthrough) -> str:
    return line.game.state_text(Playthrough.start(line.game, line.position).state)


def is_chess960(fen: str) -> bool:
    """Whether a king or a rook that may castle stands elsewhere than in usual chess."""
    pieces, _, castling, *_ = fen.split()
    for digit in "12345678":
        pieces = pieces.replace(digit, "." * int(digit))
    black, white = pieces[:8], pieces[-8:]
    usual = {"K": white[4::3] == "KR", "Q": white[:5:4] == "RK"}
    usual |= {"k": black[4::3] == "kr", "q": black[:5:4] == "rk"}
    return not all(usual.get(right) for right in castling.strip("-"))
