"""Finding the network behind a `policy_value_fn`, which itself takes only one board."""

import random
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pymcts.compat.alphazero_gomoku.boards import Board, after, emptied
from pymcts.compat.alphazero_gomoku.tree import BoardTree, Reply
from pymcts.compat.alphazero_gomoku.weights import PLANES
from pymcts.compat.shortcuts import agree, is_module, softmax
from pymcts.compat.special_cases import WrapperReview
from pymcts.compat.trees import open_session, search_trees
from pymcts.games.registry import builtin_game
from pymcts.search.evaluators import Evaluator, NetworkEvaluator, Observations, as_evaluator
from pymcts.search.replies import numbers
from pymcts.search.session import Session

_TRIAL_BOARDS = 4

# These helpers of slap's branch on the board, and `Model` does the same work on batches.
_SLAP_HELPERS = {
    "01bb6fcaf04ad66e",  # slap, in slap3.py
    "76a1cf6ae76d4713",  # slap, in slap6.py and slap6b.py
    "037443a756d9f65b",  # unslap
    "56c2883cf84ae674",  # cc_state, in slap6b.py
    "b6280e16a1c1e018",  # cc_pos, in slap6b.py
    "bbc85681589c0cd8",  # stone_pos
}


class Batches:
    """The batch form of one callback, for as long as it gives the callback's answers."""

    def __init__(self, callback: Any) -> None:
        self.callback = callback
        self._owner: Any = getattr(callback, "__self__", None)
        self._review: WrapperReview | None = None
        self._net: Evaluator | None = None
        self._made_from: object = None
        self._session: Session | None = None
        self._trials: list[Board] = []
        self._given_up = False

    def net(self, board: Board, evaluate: Callable[[Board], Reply]) -> Evaluator | None:
        """None, after one warning, if there is none."""
        if not self._given_up and (fault := self._catch_up(board, evaluate)):
            self._given_up = True
            warnings.warn(
                f"batched mode is off, because {fault}. For batches, pass a method that treats "
                "all boards alike, of an object that also has policy_value(planes), which returns "
                "(probabilities, values) for many boards.",
                stacklevel=2,
            )
        return None if self._given_up else self._net

    def search(self, tree: BoardTree, leaves: int) -> dict[str, Any]:
        """With the evaluator that `net` last returned, whose cache outlives the tree."""
        session = self._session
        if session is None or session.game is not tree.game or session.evaluator is not self._net:
            session = self._session = open_session(tree.game, self._net)
        return search_trees(session, [tree.search], leaves)[0]

    def _catch_up(self, board: Board, evaluate: Callable[[Board], Reply]) -> str | None:
        """Makes the batch form match the callback as it is now, or says why it cannot."""
        owner = self._owner
        module = getattr(owner, "policy_value_net", None)
        module = module if is_module(module) else None
        if self._review is None or not self._review.covers(self.callback, module):
            self._review = WrapperReview(self.callback, module, _SLAP_HELPERS)
        if self._review.special_case:
            return f"the callback may treat some boards specially ({self._review.special_case})"

        # An evaluator follows a module's weights, but it holds a copy of the NumPy class's arrays.
        arrays = [each.tobytes() for each in _arrays(owner)]
        settings = [getattr(owner, name, None) for name in ("policy_value", "use_slap", "cc_fn")]
        if self._net is not None and (module, arrays, settings) == self._made_from:
            if isinstance(self._net, NetworkEvaluator):
                self._net.refresh()
            if _agrees(self._net, self._trials[:1], evaluate):
                return None
        self._trials = _trial_boards(board)
        for make in (_from_module, _from_arrays, _from_method):  # The fastest comes first.
            try:
                evaluator = as_evaluator(make(owner, board))
            except Exception:  # The owner is not of this kind.
                continue
            if _agrees(evaluator, self._trials, evaluate):
                self._net, self._made_from = evaluator, (module, arrays, settings)
                return None
        return "no network was found that gives the callback's answers"


def _from_module(owner: Any, board: Board) -> Any:
    """The torch class, with the preprocessing that slap's does in the callback."""
    if not is_module(module := owner.policy_value_net):
        raise ValueError("it is no torch module")
    slap, planes = getattr(owner, "use_slap", None), getattr(owner, "cc_fn", None)
    if slap or planes:
        from pymcts.nn.model import Model, ModelSpec
        from pymcts.nn.symmetry import Symmetries

        size = {"width": str(board.width), "height": str(board.height)}
        game = builtin_game("gomoku", size | {"connect": "1", "planes": "slap"})
        extras = {"slap": "replace" if slap else None, "planes": planes and PLANES[planes.__name__]}
        module = Model(ModelSpec.of(game, "gomoku", **extras), module, Symmetries.of(game))
    return module


def _from_arrays(owner: Any, board: Board) -> Any:
    """The NumPy class, which runs the shipped Theano weights."""
    if not (arrays := _arrays(owner)):
        raise ValueError("it has no arrays")
    from pymcts.nn.storage.legacy import model_from_theano

    return model_from_theano(arrays, "the net's params")


def _from_method(owner: Any, board: Board) -> Any:
    """The classes for Theano, Keras and TensorFlow."""
    return partial(_logits, owner.policy_value)


def _arrays(owner: Any) -> list[Any]:
    params = getattr(owner, "params", None)
    listed = params if isinstance(params, list | tuple) else ()
    return [each for each in listed if isinstance(each, np.ndarray)]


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
