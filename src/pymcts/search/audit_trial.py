"""A short audited self-play run that needs no network."""

import zlib
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pymcts.games import Game, value_size
from pymcts.search.config import QuietPlay, SearchConfig
from pymcts.search.evaluators import Observations
from pymcts.search.play import self_play
from pymcts.search.windows import training_windows


class Audited(NamedTuple):
    games: int
    evaluations: int
    windows: int


def audit_trial(game: Game, seed: int = 0) -> Audited:
    """Raises AuditError, or says how much was audited."""
    low, high = game.value_range or (-1, 1)

    def evaluate(observations: Observations) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
        # A different value for each position, so that a misdirected reply shows.
        shares = np.array([zlib.crc32(row.tobytes()) / 2**32 for row in observations])
        values = np.repeat(low + (high - low) * shares[:, None], value_size(game), axis=1)
        return np.zeros((len(observations), game.num_actions), np.float32), values

    # More games than slots and two batches in flight: the most ways for a leaf to go astray.
    episodes = self_play(
        game,
        evaluate,
        SearchConfig(simulations=8, leaves=2),
        games=12,
        play=QuietPlay(max_moves=100),
        batch_size=8,
        pipeline=True,
        seed=seed,
        audit=True,
    )
    windows = sum(1 for _ in training_windows(episodes, 6, 4, audit=True))
    return Audited(len(episodes), sum(episode.evaluations for episode in episodes), windows)
