"""Finding the network behind a `policy_value_fn`, which itself takes only one board."""

import random
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pymcts.compat.alphazero_gomoku.boards import Board, after, emptied
from pymcts.compat.alphazero_gomoku.tree import Reply
from pymcts.compat.alphazero_gomoku.weights import PLANES
from pymcts.compat.driving import CachedNet, is_module
from pymcts.compat.replies import agree, numbers, softmax
from pymcts.games.registry import builtin_game
from pymcts.search.evaluators import Observations, prepare

_TRIAL_BOARDS = 4


class Batches:
    """The batch form of one callback, for as long as it gives the callback's answers."""

    def __init__(self, callback: Any) -> None:
        self.callback = callback
        self._net: CachedNet | None = None
        self._trials: list[Board] = []
        self._given_up = False

    def net(self, board: Board, evaluate: Callable[[Board], Reply]) -> CachedNet | None:
        """None, after one warning, if there is none."""
        if self._given_up:
            return None
        if self._net is not None:
            self._net.refresh()
            if _agrees(self._net.evaluator, self._trials[:1], evaluate):
                return self._net
        self._trials = _trial_boards(board)
        for evaluator in _candidates(getattr(self.callback, "__self__", None), board):
            if _agrees(evaluator, self._trials, evaluate):
                self._net = CachedNet(evaluator)
                self._net.refresh()
                return self._net
        self._given_up = True
        warnings.warn(
            "batched mode is off: the callback takes one board, and no network was found that "
            "gives its answers for many. Pass a method of an object that also has "
            "policy_value(planes), returning (probabilities, values).",
            stacklevel=2,
        )
        return None


def _candidates(owner: Any, board: Board) -> Iterator[Any]:
    """Evaluators that may be equal to the callback, the fastest first."""
    for make in (_from_module, _from_arrays, _from_method):
        try:
            evaluator = make(owner, board)
        except Exception:  # The owner is not of this kind.
            continue
        if evaluator is not None:
            yield prepare(evaluator)


def _from_module(owner: Any, board: Board) -> Any:
    """The torch class, with the preprocessing that slap's does in the callback."""
    if not is_module(module := owner.policy_value_net):
        return None
    slap, planes = getattr(owner, "use_slap", None), getattr(owner, "cc_fn", None)
    if slap or planes:
        from pymcts.nn.model import Model, ModelSpec
        from pymcts.nn.symmetry import Symmetries

        size = {"width": str(board.width), "height": str(board.height)}
        game = builtin_game("gomoku", size | {"connect": "1", "planes": "slap"})
        extras = {"slap": "replace" if slap else None, "planes": planes and PLANES[planes.__name__]}
        module = Model(ModelSpec.of(game, "gomoku", **extras), module, Symmetries.of(game))
    return prepare(module)


def _from_arrays(owner: Any, board: Board) -> Any:
    """The NumPy class, which runs the shipped Theano weights."""
    arrays = list(owner.params)
    from pymcts.nn.legacy import model_from_theano

    return model_from_theano(arrays, "the net's params")


def _from_method(owner: Any, board: Board) -> Any:
    return partial(_logits, owner.policy_value)


def _logits(policy_value: Any, planes: Observations) -> tuple[Any, Any]:
    probabilities, values = (numbers("policy_value", part) for part in policy_value(planes))
    return np.log(np.maximum(probabilities, 1e-30)), values


def _trial_boards(board: Board) -> list[Board]:
    """Unfinished games of a few moves."""
    rng, boards = random.Random(0), []
    for number in range(_TRIAL_BOARDS):
        trial = emptied(board)
        for _ in range(5 + number):
            following = after(trial, [rng.choice(trial.availables)])
            trial = trial if following.game_end()[0] else following
        boards.append(trial)
    return boards


def _agrees(evaluator: Any, boards: list[Board], evaluate: Callable[[Board], Reply]) -> bool:
    """Up to a factor on the priors, which the engine normalises over the legal moves."""
    replies = [evaluate(after(board)) for board in boards]
    try:
        logits, values = evaluator(np.array([board.current_state() for board in boards], "f4"))
        return all(
            sorted(reply.moves) == sorted(board.availables)
            and agree(
                np.append(softmax(row[reply.moves]), value),
                np.append(reply.priors[reply.moves] / reply.priors.sum(), reply.value),
                accelerated=getattr(evaluator, "accelerated", False),
            )
            for board, reply, row, value in zip(boards, replies, logits, values, strict=True)
        )
    except Exception:  # It does not take the board's planes.
        return False
