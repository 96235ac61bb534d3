"""Random first moves, without which two deterministic players would repeat the same two games."""

import random
import statistics

from pymcts.arena.playthrough import Playthrough
from pymcts.games import CHANCE, Game

_ATTEMPTS = 200
_ENOUGH_OPENINGS = 1000
_PROBES = 15
_PROBE_LENGTH = 100


def draw_opening(game: Game, moves: int, max_moves: int, rng: random.Random) -> Playthrough:
    """The game after `moves` random moves by its seats, which leave it unfinished."""
    if moves == 0:
        return Playthrough.start(game)
    for _ in range(_ATTEMPTS):
        left = moves
        for line in Playthrough.start(game).at_random(rng, max_moves):
            if not left:
                return line
            left -= line.mover != CHANCE
    raise ValueError(f"the game is over, or cut off, after {moves} opening moves: ask for fewer")


def default_opening_moves(game: Game, max_moves: int) -> int:
    """Enough for about 1,000 different openings, but at most a fifth of a random game."""
    rng = random.Random(0)
    lengths, needed = [], []
    for _ in range(_PROBES):
        length, depth, variety = 0, 0, 1
        for line in Playthrough.start(game).at_random(rng, min(max_moves, _PROBE_LENGTH)):
            length += line.mover != CHANCE
            if variety < _ENOUGH_OPENINGS:
                variety *= len(line.options())
                depth = length
        lengths.append(length)
        needed.append(depth)
    return min(statistics.median_low(needed), statistics.median_low(lengths) // 5)
