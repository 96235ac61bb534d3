"""Go as a GTP controller or an SGF file sets it up, which is freer than the built-in rules.

A colour may move twice, play may go on after the game's end, and only the simple ko is barred.
Such a position's `actions` may include illegal ones, so replay them with `replay_go`.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple, cast

from pymcts import _core
from pymcts.games.game import Game
from pymcts.games.grid import EMPTY
from pymcts.games.native import NativeGame
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import describe_game
from pymcts.games.spec import parse_spec

GO_STONES = "XO"  # by seat, in `grid_cells`
# A state has room for only so many plies. A longer game keeps its last few, for the ko rules.
_PLIES_KEPT = 8


class Avoided(NamedTuple):
    """A move that a search leaves out while the game has fewer plies than `until`."""

    seat: int
    action: int
    until: int


def replay_go(game: Game, actions: Iterable[int]) -> Playthrough:
    return reduce(_unchecked, actions, Playthrough.start(game))


def go_turn(line: Playthrough, seat: int) -> Playthrough:
    """The same board, with that seat to move."""
    while line.mover != seat:
        line = _reopened(line) if line.mover is None else _unchecked(line, line.game.num_actions)
    return line


def go_move(line: Playthrough, seat: int, action: int) -> Playthrough | None:
    """None for a taken point, a suicide, or a ko that is retaken at once."""
    turn, cells = go_turn(line, seat), _cells(line)
    if action in turn.options():
        return turn.after(action)
    if cells[action] != EMPTY:
        return None
    # Most rules allow the repetitions that only positional superko forbids.
    moved, before = _unchecked(turn, action), replay_go(line.game, line.actions[:-1])
    return None if _cells(moved) in (cells, _cells(before)) else moved


def go_position(game: Game, cells: str) -> Playthrough | None:
    """A game that begins with those `grid_cells`. None if a chain there has no liberty."""
    line = Playthrough.start(game)
    points = [[n for n, cell in enumerate(cells) if cell == stone] for stone in GO_STONES]
    for number in range(max(map(len, points))):
        for seat, own in enumerate(points):
            if number < len(own):
                line = _unchecked(go_turn(line, seat), own[number])
    return line if _cells(line) == cells else None


def go_avoiding(game: Game, moves: Sequence[Avoided]) -> Game:
    """The game without those moves. It takes the states of `game`, and its rollouts ignore them."""
    name = describe_game(game)
    options = parse_spec(name).options | {"avoid": " ".join(str(n) for m in moves for n in m)}
    table = _core.builtin_table("go", options)
    avoiding = NativeGame(name, table, options, (go_avoiding, (game, moves)))
    vars(avoiding)["_origin"] = vars(game)["_origin"]  # so that `is_go` and `komi_of` know it
    return avoiding


def _reopened(line: Playthrough) -> Playthrough:
    """A finished game, made playable again.

    It loses the two passes that ended it or, if it reached the limit of plies, its early moves.
    """
    game, actions = line.game, line.actions
    if actions[-2:] == (game.num_actions - 1,) * 2:
        return replay_go(game, actions[:-2])
    earlier = replay_go(game, actions[:-_PLIES_KEPT])
    start = go_position(game, _cells(earlier))
    assert start is not None
    return reduce(_unchecked, actions[-_PLIES_KEPT:], go_turn(start, earlier.plies % 2))


def _unchecked(line: Playthrough, action: int) -> Playthrough:
    """`line.after(action)`, legal or not. The number after the pass hands the turn over."""
    game = cast(NativeGame, line.game)
    assert line.mover is not None, "a finished game's state may have no room for another move"
    state = game.wrap(game.core.next_state(game.unwrap(line.state), action))
    return replace(
        line,
        state=state,
        returns=tuple(game.rewards(state)),
        mover=None if game.is_terminal(state) else game.player(state),
        plies=line.plies + 1,
        _history=(line._history, action),
    )


def _cells(line: Playthrough) -> str:
    return "".join(line.game.grid_cells(line.state))
