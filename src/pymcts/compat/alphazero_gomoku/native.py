"""Telling whether the native Gomoku can stand in for a `Board`."""

import logging
from dataclasses import dataclass
from functools import lru_cache
from typing import Final

from pymcts.compat.alphazero_gomoku.boards import Board
from pymcts.compat.fingerprints import fingerprint, own_method
from pymcts.games.native import NativeGame
from pymcts.games.registry import builtin_game

log = logging.getLogger(__name__)

RULE_METHODS: Final = "do_move", "game_end", "get_current_player"

# Fingerprints of RULE_METHODS. slap's older game_array.py is left out: its diagonals wrap round.
KNOWN_RULES: Final = {
    "157112d1a8c89e42",  # AlphaZero_Gomoku's game.py
    "92f88cf1c3fa3adb",  # slap's game_array3.py
}
KNOWN_PLANES: Final[dict[str | None, str]] = {
    "3b24b436786b7ee2": "flipped",  # AlphaZero_Gomoku
    "eefcc08ddb8862e3": "slap",
}
"""By the fingerprint of a `current_state`: the native game's `planes` option that equals it."""

_LARGEST_SIDE = 20
_HOOKS = "__getattribute__", "__setattr__", "__deepcopy__", "__reduce__", "__reduce_ex__"


@dataclass(frozen=True)
class NativeRules:
    """The native game for one board."""

    game: NativeGame
    has_planes: bool
    """Whether the game's observation is the board's `current_state`."""

    def state_of(self, board: Board) -> bytes | None:
        """The board as a native state, or None if no legal game leads to it."""
        core = self.game.core
        state, player = core.initial_state(), None
        for move, owner in board.states.items():
            if owner == player or core.is_terminal(state) or move not in core.legal_actions(state):
                return None
            state, player = core.next_state(state, move), owner
        last_move = next(reversed(board.states), -1)
        in_turn = board.get_current_player() != player and board.last_move == last_move
        return state if in_turn and board.availables == core.legal_actions(state) else None


def find_native_rules(board: Board) -> NativeRules | None:
    """None unless the board's rules are an original's own code, working on plain data."""
    rules = fingerprint(*(own_method(board, name) for name in RULE_METHODS))
    if rules not in KNOWN_RULES or not _is_plain(board):
        return None
    if not 1 < board.n_in_row <= min(board.width, board.height):
        return None
    if max(board.width, board.height) > _LARGEST_SIDE:
        return None
    layout = KNOWN_PLANES.get(fingerprint(own_method(board, "current_state")))
    if layout == "flipped" and board.width != board.height:
        layout = None  # The original's planes put two moves in one cell.
    game = _native(board.width, board.height, board.n_in_row, layout or "slap")
    return NativeRules(game, has_planes=layout is not None)


@lru_cache(maxsize=16)
def warn_of_python_rules(class_name: str) -> None:
    """For the searches that are much slower without the native game. Warns once for each class."""
    log.warning(
        "This %s is searched by its own Python methods, which is slower. The native Gomoku "
        "stands in only for the unchanged Board of AlphaZero_Gomoku or slap, up to 20x20, in a "
        "position that was reached by play.",
        class_name,
    )


def _is_plain(board: Board) -> bool:
    """Whether it has no special container or hook, which could change what known methods do."""
    kind = type(board)
    return (
        all(getattr(kind, hook, None) is getattr(object, hook, None) for hook in _HOOKS)
        and (type(board.states), type(board.availables)) == (dict, list)
        and list(getattr(board, "players", (1, 2))) == [1, 2]
        and {board.current_player, *board.states.values()} <= {1, 2}
    )


@lru_cache(maxsize=16)
def _native(width: int, height: int, connect: int, planes: str) -> NativeGame:
    options = {"width": width, "height": height, "connect": connect, "planes": planes}
    return builtin_game("gomoku", {name: str(value) for name, value in options.items()})
