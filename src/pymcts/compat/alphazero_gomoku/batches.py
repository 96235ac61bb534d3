"""Batched mode. A `policy_value_fn` takes only one board, so the net behind it is run instead."""

import random
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Final

import numpy as np

from pymcts._support.optional import is_module
from pymcts.compat.alphazero_gomoku.boards import Board, copy_board
from pymcts.compat.alphazero_gomoku.tree import BoardTree, Reply
from pymcts.compat.fingerprints import fingerprint
from pymcts.compat.shortcuts import agree, softmax
from pymcts.compat.trees import open_session, search_trees
from pymcts.games.registry import builtin_game
from pymcts.search.evaluators import NetworkEvaluator, Observations, as_evaluator
from pymcts.search.replies import numbers
from pymcts.search.session import Session

KNOWN_CALLBACKS: Final[dict[str | None, str]] = {
    "2d0e625fee414014": "policy_value_net",  # AlphaZero_Gomoku's class for torch
    "3a85cf26fa414880": "policy_value_net",  # the same, until March 2024
    "cbf4a7ab2437f7c4": "params",  # for NumPy
    "c9f8afc6e455ca83": "policy_value",  # for Theano and Keras
    "d654c45a02cf2305": "policy_value",  # for TensorFlow
    "93f951ea57fba20a": "policy_value_net",  # slap's policy10.py and policy10a.py
    "0a6950b823debd20": "policy_value_net",  # slap's policy6b.py and policy7.py
}
"""By the fingerprint of an original's `policy_value_fn`: the attribute that holds its net."""

KNOWN_CC_FNS: Final[dict[str | None, str]] = {
    "1d32267f5d386495": "centred",  # cc_state, in slap6b.py
    "8f05a9ff2f0e3e23": "centred_position",  # cc_pos, in slap6b.py
    "b3cef4074f245981": "position",  # stone_pos
}
"""By the fingerprint of one of slap's `cc_fn`: the extra planes of a `Model` that equal it."""

_TRIAL_BOARDS = 4


class Batches:
    """Runs the net behind one callback, for as long as it gives the callback's answers."""

    def __init__(self, callback: Any, named_net: Any) -> None:
        self.callback = callback
        self._named_net = named_net
        self._owner: Any = getattr(callback, "__self__", None)
        self._evaluator: Any = None
        self._made_from: object = None
        self._session: Session | None = None
        self._trials: list[Board] = []
        self._has_given_up = False

    def prepare(self, board: Board, evaluate: Callable[[Board], Reply]) -> bool:
        """Whether batches can be had. If not, it warns once. `evaluate` asks the callback."""
        if not self._has_given_up and (fault := self._update(board, evaluate)):
            self._has_given_up = True
            warnings.warn(
                f"batched mode is off, because {fault}. If the callback only calls a net, pass "
                "that as net=: its torch module, or its method policy_value(planes).",
                stacklevel=2,
            )
        return not self._has_given_up

    def search(self, tree: BoardTree, leaves: int) -> None:
        """The session is kept between searches, so that its cache outlives the tree."""
        session, evaluator = self._session, self._evaluator
        if session is None or session.game is not tree.game or session.evaluator is not evaluator:
            session = self._session = open_session(tree.game, evaluator)
        search_trees(session, [tree.search], leaves)

    def _update(self, board: Board, evaluate: Callable[[Board], Reply]) -> str | None:
        """Makes the evaluator match the callback as it is now, or returns why it cannot."""
        net = self._named_net
        if net is None:
            if (attribute := KNOWN_CALLBACKS.get(fingerprint(self.callback))) is None:
                return "the callback is not the unchanged one of AlphaZero_Gomoku or slap"
            net = getattr(self._owner, attribute)
        use_slap = cc_fn = None
        if net is getattr(self._owner, "policy_value_net", None):
            use_slap, cc_fn = (getattr(self._owner, name, None) for name in ("use_slap", "cc_fn"))
        if cc_fn and fingerprint(cc_fn) not in KNOWN_CC_FNS:
            return "its cc_fn is not an unchanged one of slap's"

        # An evaluator follows a module's weights, but holds a copy of the NumPy class's arrays.
        weights = [array.tobytes() for array in net] if isinstance(net, list | tuple) else net
        is_new = (weights, use_slap, cc_fn) != self._made_from
        if is_new:
            self._trials = _trial_boards(board)
        trials = self._trials if is_new else self._trials[:1]
        replies = [evaluate(copy_board(trial)) for trial in trials]
        try:
            if is_new:
                self._evaluator = as_evaluator(_batch_form(net, board, use_slap, cc_fn))
                self._made_from = weights, use_slap, cc_fn
            elif isinstance(self._evaluator, NetworkEvaluator):
                self._evaluator.refresh()
            if _gives(self._evaluator, trials, replies):
                return None
        except Exception as error:  # The user's net can fail in any way.
            return f"the net fails on a stack of the boards' planes ({error})"
        return "the net's answers differ from the callback's"


def _batch_form(net: Any, board: Board, use_slap: Any, cc_fn: Any) -> Any:
    """A module or a function from a stack of planes to (logits, values)."""
    if isinstance(net, list | tuple):
        from pymcts.nn.storage.foreign import model_from_theano

        return model_from_theano(net, "the net's params")
    if not is_module(net):
        return partial(_logits, net)
    if not (use_slap or cc_fn):
        return net
    from pymcts.nn.model import Model
    from pymcts.nn.spec import ModelSpec
    from pymcts.nn.symmetry import Symmetries

    # slap's callback preprocesses each board, and a `Model` does the same to a batch.
    size = {"width": str(board.width), "height": str(board.height)}
    game = builtin_game("gomoku", size | {"connect": "1", "planes": "slap"})
    planes = KNOWN_CC_FNS[fingerprint(cc_fn)] if cc_fn else None
    spec = ModelSpec.of(game, "gomoku", slap="replace" if use_slap else None, planes=planes)
    return Model(spec, net, Symmetries.of(game))


def _logits(policy_value: Any, planes: Observations) -> tuple[Any, Any]:
    probabilities, values = (numbers("policy_value", part) for part in policy_value(planes))
    return np.log(np.maximum(probabilities, 1e-30)), values


def _trial_boards(board: Board) -> list[Board]:
    """Unfinished games of a few moves."""
    rng, boards = random.Random(0), []
    for number in range(_TRIAL_BOARDS):
        trial = copy_board(board)
        trial.init_board(0)
        for _ in range(5 + number):
            following = copy_board(trial, [rng.choice(trial.availables)])
            trial = trial if following.game_end()[0] else following
        boards.append(trial)
    return boards


def _gives(evaluator: Any, boards: list[Board], replies: list[Reply]) -> bool:
    """Whether it gives these replies, once the priors are normalised over the legal moves."""
    logits, values = evaluator(np.array([board.current_state() for board in boards], "f4"))
    return all(
        sorted(reply.moves) == sorted(board.availables)
        and agree(
            evaluator,
            (softmax(row[reply.moves]), value),
            (reply.priors[reply.moves] / reply.priors.sum(), reply.value),
        )
        for board, reply, row, value in zip(boards, replies, logits, values, strict=True)
    )
