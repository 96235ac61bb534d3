"""Finding the network behind a `policy_value_fn`, which itself takes only one board."""

import pickle
import random
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Final

import numpy as np

from pymcts.compat.alphazero_gomoku.boards import Board, after, emptied
from pymcts.compat.alphazero_gomoku.tree import BoardTree, Reply
from pymcts.compat.alphazero_gomoku.weights import PLANES
from pymcts.compat.driving import agree, is_module, open_session, search_trees, softmax
from pymcts.compat.originals import fingerprint
from pymcts.errors import Error
from pymcts.games import builtin_game
from pymcts.search import Evaluator, NetworkEvaluator, Observations, Session, numbers, prepare

_TRIAL_BOARDS = 4

KNOWN_CALLBACKS: Final[dict[str | None, str]] = {
    "9922d0f471a7b1ee": "policy_value_net",  # AlphaZero_Gomoku with torch
    "564dd389133539d6": "params",  # with NumPy
    "332da2d86aa4b338": "policy_value",  # with Theano or Keras
    "26c3ae159e220d20": "policy_value",  # with TensorFlow
    "bacbb69da9e3310a": "policy_value_net",  # slap's policy10.py and policy10a.py
    "3f5407c160497878": "policy_value_net",  # its policy6b.py and policy7.py
}
"""Each of the originals' callbacks does no more than run this attribute of its owner."""

# cc_state, cc_pos and stone_pos, in slap's slap6b.py
_KNOWN_CC_FNS = {"56c2883cf84ae674", "b6280e16a1c1e018", "bbc85681589c0cd8"}


class Batches:
    """The batch form of one callback, if it is an original's or its owner offers one."""

    def __init__(self, callback: Any) -> None:
        self.callback = callback
        self._owner: Any = getattr(callback, "__self__", None)
        self._net: Evaluator | None = None
        self._session: Session | None = None
        self._made_from: object = None
        self._trials: list[Board] = []
        self._given_up = False

    def net(self, board: Board, evaluate: Callable[[Board], Reply]) -> Evaluator | None:
        """None, after one warning, if there is none."""
        if not self._given_up and (fault := self._catch_up(board, evaluate)):
            self._given_up = True
            warnings.warn(
                f"batched mode is off, because {fault}. For batches, pass a method of an object "
                "that also has policy_value_batch(planes), which returns the callback's "
                "(probabilities, values) for many boards.",
                stacklevel=2,
            )
        return None if self._given_up else self._net

    def _catch_up(self, board: Board, evaluate: Callable[[Board], Reply]) -> str | None:
        """Makes the batch form match the callback as it is now, or says why it cannot."""
        if (route := self._route()) is None:
            return "the callback is not an original's, and may do more than run its net"
        source = _source(self._owner, route)
        if self._net is not None and source == self._made_from:
            if isinstance(self._net, NetworkEvaluator):
                self._net.refresh()
            if _agrees(self._net, self._trials[:1], evaluate):
                return None
        try:
            evaluator = prepare(_evaluator(self._owner, route, board))
        except (Error, ValueError) as error:
            return f"{route} cannot be run on batches ({error})"
        self._trials = _trial_boards(board)
        if not _agrees(evaluator, self._trials, evaluate):
            return f"{route} does not give the callback's answers"
        self._net, self._made_from = evaluator, source
        return None

    def search(self, tree: BoardTree, leaves: int) -> dict[str, Any]:
        """With the evaluator that `net` last returned, whose cache outlives the tree."""
        session = self._session
        if session is None or session.game is not tree.game or session.evaluator is not self._net:
            session = self._session = open_session(tree.game, self._net)
        return search_trees(session, [tree.search], leaves)[0]

    def _route(self) -> str | None:
        """The attribute of the callback's owner that answers for it."""
        if hasattr(self._owner, "policy_value_batch"):
            return "policy_value_batch"
        cc_fn = getattr(self._owner, "cc_fn", None)
        if cc_fn and fingerprint(cc_fn) not in _KNOWN_CC_FNS:
            return None
        return KNOWN_CALLBACKS.get(fingerprint(self.callback))


def _source(owner: Any, route: str) -> object:
    """What the evaluator is made from. It follows a module's weights, but copies arrays."""
    net = pickle.dumps(owner.params) if route == "params" else getattr(owner, route)
    return net, getattr(owner, "use_slap", None), getattr(owner, "cc_fn", None)


def _evaluator(owner: Any, route: str, board: Board) -> Any:
    if route == "policy_value_net":
        return _from_module(owner, board)
    if route == "params":
        from pymcts.nn import model_from_theano

        return model_from_theano(list(owner.params), "the net's params")
    return partial(_logits, getattr(owner, route))


def _from_module(owner: Any, board: Board) -> Any:
    """The torch class, with the preprocessing that slap's does in the callback."""
    if not is_module(module := owner.policy_value_net):
        raise ValueError("it is no torch module")
    slap, planes = getattr(owner, "use_slap", None), getattr(owner, "cc_fn", None)
    if slap or planes:
        from pymcts.nn import Model, ModelSpec, Symmetries

        size = {"width": str(board.width), "height": str(board.height)}
        game = builtin_game("gomoku", size | {"connect": "1", "planes": "slap"})
        extras = {"slap": "replace" if slap else None, "planes": planes and PLANES[planes.__name__]}
        module = Model(ModelSpec.of(game, "gomoku", **extras), module, Symmetries.of(game))
    return module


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
