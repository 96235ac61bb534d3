"""What Go programs and their files ask of the built-in Go: its komi, its count and dead stones."""

import zlib
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts.games.game import Game, State
from pymcts.games.playthrough import Playthrough
from pymcts.games.registry import is_builtin, spec_of
from pymcts.games.spec import GameSpec, parse_spec

LARGEST_KOMI = 1e9

_USUAL_KOMI = 7.5
_OWN, _ENEMY, _IN_ATARI, _WHITE_MOVES = 0, 1, 3, 12  # planes
_PLAYOUTS = 400
_SAFER_BY = 0.2  # Stones are dead only if the wall around them survives this much more often.
_MOST_OPEN = 0.6  # Stones with a larger share of the board empty around them are not enclosed.

_Points = NDArray[np.bool_]  # [size, size]


def is_go(game: Game) -> bool:
    return is_builtin(game, "go")


def komi_of(game: Game) -> float:
    spec = spec_of(game)
    assert spec is not None
    return _komi(spec)


def komi_named(name: str) -> float | None:
    """The komi in a game's name, as a model records it. None unless it names the built-in Go."""
    try:
        spec = parse_spec(name)
        return _komi(spec) if (spec.kind, spec.name) == ("builtin", "go") else None
    except ValueError:  # A model may record any name.
        return None


def _komi(spec: GameSpec) -> float:
    return float(spec.options.get("komi", _USUAL_KOMI))


def movers_sign(planes: NDArray[np.float32]) -> int:
    """1 if Black is to move in that observation, and -1 if White is."""
    return -1 if planes[_WHITE_MOVES, 0, 0] else 1


def black_lead(game: Game, state: State) -> float:
    """In points of area, after komi."""
    return area_lead(game, state) - komi_of(game)


def area_lead(game: Game, state: State, dead: Sequence[int] = ()) -> int:
    """Black's area less White's, once the stones on the points `dead` are taken off."""
    planes = np.array(game.observe(state))
    stones = planes[[_OWN, _ENEMY]].astype(bool)
    stones.reshape(2, -1)[:, list(dead)] = False
    own, enemy = (_flood(each, ~(stones[0] | stones[1])) for each in stones)
    return movers_sign(planes) * int(own.sum() - enemy.sum())


def playout_owners(planes: NDArray[np.float32], playouts: int) -> NDArray[np.int8]:
    """[playouts, points]: 1 where a random game from an observation ends with the mover's area,
    and -1 with the other side's. Equal positions get equal playouts."""
    board = (planes[_OWN] - planes[_ENEMY]).astype(np.int8).tobytes()
    owners = _core.go_owners(planes.shape[-1], board, playouts, zlib.crc32(board))
    return np.frombuffer(owners, np.int8).reshape(playouts, -1)


def dead_stones(game: Game, state: State) -> list[int]:
    """The points of the stones that would be captured if play went on, as playouts estimate."""
    own, enemy = _dead_by_side(np.asarray(game.observe(state)))
    return _listed(own | enemy)


def cleanup_moves(line: Playthrough) -> list[int]:
    """The legal moves for a side that must capture every dead stone before it passes."""
    game, options = line.game, line.options()
    _, dead = _dead_by_side(np.asarray(game.observe(line.state)))
    liberties = sorted(set(_listed(_around(dead))) & set(options))
    if not liberties:
        return options

    def is_safe(point: int) -> bool:
        return not np.asarray(game.observe(line.after(point).state))[_IN_ATARI].flat[point]

    # Where each liberty is a self-atari, the capture needs a sacrifice or another move first.
    return list(filter(is_safe, liberties)) or [a for a in options if a != game.num_actions - 1]


def _dead_by_side(planes: NDArray[np.float32]) -> tuple[_Points, _Points]:
    """The mover's dead stones, and the other side's."""
    owners = playout_owners(planes, _PLAYOUTS).reshape(-1, *planes.shape[1:])
    own, enemy = planes[_OWN] > 0, planes[_ENEMY] > 0
    kept = np.where(own, owners == 1, owners == -1).mean(0)
    return _dead(own, enemy, kept), _dead(enemy, own, kept)


def _dead(stones: _Points, others: _Points, kept: NDArray[np.float64]) -> _Points:
    """`kept` is the share of playouts in which each stone's point ends as its own side's.

    At a game's end, the stones that a wall of `others` encloses live or die together.
    """
    dead = np.zeros_like(stones)
    for region in _regions(~others):
        inside = region & stones
        if inside.any() and others.any() and (region & ~stones).mean() <= _MOST_OPEN:
            wall = _flood(_around(region) & others, others)
            if kept[inside].mean() < min(0.5, kept[wall].mean() - _SAFER_BY):
                dead |= inside
    return dead


def _regions(points: _Points) -> Iterator[_Points]:
    while points.any():
        seed = np.zeros_like(points)
        seed.flat[points.argmax()] = True
        yield (region := _flood(seed, points))
        points = points & ~region


def _flood(seed: _Points, within: _Points) -> _Points:
    """`seed`, and all that is connected to it through `within`."""
    while (new := _around(seed) & within & ~seed).any():
        seed = seed | new
    return seed


def _around(points: _Points) -> _Points:
    padded = np.pad(points, 1)
    return padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]


def _listed(points: _Points) -> list[int]:
    return [int(point) for point in np.flatnonzero(points)]
