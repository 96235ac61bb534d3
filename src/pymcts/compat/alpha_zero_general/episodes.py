"""Self-play by the original's rules, with the episodes side by side."""

import copy
import logging
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeAlias
from weakref import WeakValueDictionary

import numpy as np

from pymcts import _core
from pymcts._support.arguments import whole
from pymcts.compat.alpha_zero_general.boards import MAX_MOVES, canonical, copied, outcome, played
from pymcts.compat.alpha_zero_general.graphs import (
    Graphs,
    SearchOptions,
    action_probabilities,
    optional,
)
from pymcts.compat.alpha_zero_general.positions import Positions
from pymcts.compat.alpha_zero_general.predictor import Predictor
from pymcts.compat.trees import Batching

log = logging.getLogger(__name__)

Example: TypeAlias = tuple[Any, Any, float]
"""A canonical board, its policy, and the result for its mover."""

# Each episode keeps its whole graph, so large searches run fewer at once.
_SIMULATIONS_AT_ONCE = 12_800


class Episode:
    def __init__(self, game: Any, args: Any) -> None:
        self._game = game
        self._exploring_moves = args.tempThreshold - 1
        self._board, self._player, self._moves = copied(game.getInitBoard()), 1, 0
        self._samples: list[tuple[Any, Any, int]] = []
        self.canonical_board = canonical(game, self._board, 1)
        self.examples: list[Example] | None = None
        """None until the game is over."""

    @property
    def temperature(self) -> int:
        return int(self._moves < self._exploring_moves)

    def play(self, policy: list[Any]) -> None:
        """Records the policy, and plays a move drawn from it."""
        game = self._game
        for board, image in game.getSymmetries(copied(self.canonical_board), list(policy)):
            self._samples.append((copied(board), copy.copy(image), self._player))
        action = np.random.choice(len(policy), p=policy)
        self._board, self._player = played(game, self._board, self._player, action)
        self._moves += 1
        result = outcome(game, self._board, self._player, is_for_training=True)
        if result == 0 and self._moves < MAX_MOVES:
            self.canonical_board = canonical(game, self._board, self._player)
            return
        if result == 0:
            log.warning("An episode was stopped after %d moves, and counts as a draw.", MAX_MOVES)
        self.examples = [
            (board, image, result if player == self._player else -result)
            for board, image, player in self._samples
        ]


def play_side_by_side(
    game: Any, predictor: Predictor, args: Any, count: int, on_episode: Callable[[], None]
) -> list[list[Example]]:
    """The examples of `count` episodes. Each has its own graph, so its searches stay exact."""
    options = SearchOptions.read(args)
    usual = min(max(_SIMULATIONS_AT_ONCE // max(options.simulations, 1), 16), 256)
    width = whole("args.parallelGames", optional(args, "parallelGames", usual), 1, 4096)
    if not predictor.prepare(wants_batches=True):
        options = replace(options, batching=Batching())
    # Weak, so that a position is freed with the last graph that holds it.
    graphs = Graphs(Positions(game, WeakValueDictionary(), options.always_flip))

    episodes: list[Episode] = []
    playing: dict[Episode, _core.Search] = {}
    while playing or len(episodes) < count:
        while len(playing) < width and len(episodes) < count:
            episodes.append(Episode(game, args))
            playing[episodes[-1]] = graphs.new(options)
        roots = [
            (graph, graphs.positions.locate(episode.canonical_board))
            for episode, graph in playing.items()
        ]
        searched = graphs.search(roots, options, predictor)
        for episode, visits in zip(list(playing), searched, strict=True):
            episode.play(action_probabilities(visits, episode.temperature))
            if episode.examples is not None:
                del playing[episode]
                on_episode()
    return [episode.examples or [] for episode in episodes]
