"""The stand-in for the class `Coach`."""

import logging
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pymcts._support.arguments import whole
from pymcts._support.terminal import progress
from pymcts.compat.alpha_zero_general.arena import Arena
from pymcts.compat.alpha_zero_general.episodes import Episode, Example, play_side_by_side
from pymcts.compat.alpha_zero_general.examples import read_examples, write_examples
from pymcts.compat.alpha_zero_general.mcts import MCTS
from pymcts.compat.alpha_zero_general.predictor import Predictor
from pymcts.errors import FileError

log = logging.getLogger(__name__)

_PREVIOUS = "temp.pth.tar"
_BEST = "best.pth.tar"


class Coach:
    """alpha-zero-general's trainer, with an iteration's episodes played side by side.

    `args.parallelGames` is how many run at once.
    """

    def __init__(self, game: Any, nnet: Any, args: Any) -> None:
        self.game = game
        self.nnet = nnet
        self.pnet = type(nnet)(game)
        self.args = args
        self.mcts = MCTS(game, nnet, args)
        self.trainExamplesHistory: list[Iterable[Example]] = []
        self.skipFirstSelfPlay = False

    def learn(self) -> None:
        """`args.numIters` rounds of self-play, training, and a match against the previous net."""
        args = self.args
        for iteration in range(1, args.numIters + 1):
            log.info("Iteration %d", iteration)
            if iteration > 1 or not self.skipFirstSelfPlay:
                examples = chain.from_iterable(self.executeEpisodes(args.numEps))
                self.trainExamplesHistory.append(deque(examples, maxlen=args.maxlenOfQueue))
            if len(self.trainExamplesHistory) > args.numItersForTrainExamplesHistory:
                del self.trainExamplesHistory[0]
            self.saveTrainExamples(iteration - 1)  # The number of the net that played them.
            self._train()
            if self._beats_previous():
                for name in (self.getCheckpointFile(iteration), _BEST):
                    self.nnet.save_checkpoint(folder=args.checkpoint, filename=name)
            else:
                self.nnet.load_checkpoint(folder=args.checkpoint, filename=_PREVIOUS)

    def executeEpisode(self) -> list[Example]:
        """One game of self-play with `self.mcts`, as (canonical board, policy, result)."""
        episode = Episode(self.game, self.args)
        while episode.examples is None:
            episode.play(self.mcts.getActionProb(episode.canonical_board, temp=episode.temperature))
        return episode.examples

    def executeEpisodes(self, count: int) -> list[list[Example]]:
        """`count` games side by side; or one by one, if `executeEpisode` has been replaced."""
        count = whole("the number of episodes", count)
        with progress("Self-play", count, animated=False) as bar:
            if getattr(self.executeEpisode, "__func__", None) is _EXECUTE_EPISODE:
                predictor = Predictor(self.nnet)
                return play_side_by_side(self.game, predictor, self.args, count, bar.advance)
            log.warning("executeEpisode has been replaced, so the episodes are played one by one.")
            episodes = []
            for _ in range(count):
                self.mcts = MCTS(self.game, self.nnet, self.args)
                episodes.append(self.executeEpisode())
                bar.advance()
            return episodes

    def getCheckpointFile(self, iteration: int) -> str:
        return f"checkpoint_{iteration}.pth.tar"

    def saveTrainExamples(self, iteration: int) -> None:
        path = Path(self.args.checkpoint, f"{self.getCheckpointFile(iteration)}.examples")
        write_examples(path, self.trainExamplesHistory)

    def loadTrainExamples(self) -> None:
        """Reads the examples beside `args.load_folder_file`; `learn` then starts by training."""
        folder, name = self.args.load_folder_file
        path = Path(folder, f"{name}.examples")
        if path.is_file():
            self.trainExamplesHistory = read_examples(path, self.game)
            self.skipFirstSelfPlay = True
        elif not _confirmed(f"There is no file {path}. Go on without examples? [y|n] "):
            raise FileError(f"there is no file of examples {path}")

    def _train(self) -> None:
        examples = list(chain.from_iterable(self.trainExamplesHistory))
        random.shuffle(examples)
        self.nnet.save_checkpoint(folder=self.args.checkpoint, filename=_PREVIOUS)
        self.pnet.load_checkpoint(folder=self.args.checkpoint, filename=_PREVIOUS)
        self.nnet.train(examples)

    def _beats_previous(self) -> bool:
        arena = Arena(self._player(self.pnet), self._player(self.nnet), self.game)
        losses, wins, draws = arena.playGames(self.args.arenaCompare)
        better = wins + losses > 0 and bool(wins / (wins + losses) >= self.args.updateThreshold)
        decision = "accepted" if better else "rejected"
        log.info("New net %s: %d wins, %d losses, %d draws", decision, wins, losses, draws)
        return better

    def _player(self, nnet: Any) -> Callable[[Any], Any]:
        mcts = MCTS(self.game, nnet, self.args)
        return lambda board: np.argmax(mcts.getActionProb(board, temp=0))


_EXECUTE_EPISODE = Coach.executeEpisode  # Kept apart, so that a patch of the class is noticed too.


def _confirmed(question: str) -> bool:
    try:
        return sys.stdin is not None and input(question).strip() == "y"
    except (EOFError, OSError):  # Nobody is there to answer.
        return False
