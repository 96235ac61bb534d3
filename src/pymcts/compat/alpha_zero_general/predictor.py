"""The quickest way to a `NeuralNet`'s answers that gives what `predict` would."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any, Final, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from pymcts.compat.alpha_zero_general.boards import copied
from pymcts.compat.driving import agree, is_module, softmax, torch_threads
from pymcts.compat.originals import fingerprint, own_method
from pymcts.errors import EvaluatorError
from pymcts.search import numbers, one_value, split_reply

Answer: TypeAlias = tuple[Any, Any]

KNOWN_PREDICTS: Final = {"2195b6e175fccbac"}
"""The `predict` of the original's torch wrappers, which does no more than run the module."""

_FIRST_CHECKS = 8
_BOARDS_BETWEEN_CHECKS = 128


class _Shortcut:
    """A fast copy of the torch module inside the usual wrapper, for as long as the two agree."""

    def __init__(self, module: Any, *, known: bool = False) -> None:
        """`known`: whether the wrapper's `predict` is the original's."""
        self.module = module
        self.known = known
        self.fault: str | None = None
        if module is None:
            self.fault = "it has no torch module as .nnet"
        elif not known:
            self.fault = "its predict is not the original's, and may do more than run the module"
        self.warned = False
        self.used = False
        self.loses_precision = False
        self._evaluator: Any = None
        self._tried_a_batch = False
        self._version = self._checks_due = self._unchecked = 0

    def refresh(self) -> None:
        if self.fault:
            return
        from pymcts.nn import TorchEvaluator

        try:
            self._evaluator = self._evaluator or TorchEvaluator(self.module)
            version = self._evaluator.refresh()
        except EvaluatorError:
            self.fault = "its module cannot be copied"
            return
        if version != self._version:
            self._version, self._checks_due = version, _FIRST_CHECKS

    def answers(self, boards: Sequence[Any], nnet: Any) -> list[Answer]:
        """Boards that are checked get the answer of `predict`; after a fault, only they get one."""
        self._unchecked += len(boards)
        if self._unchecked >= _BOARDS_BETWEEN_CHECKS:
            self._unchecked, self._checks_due = 0, self._checks_due or 1
        if len(boards) > 1 and not self._tried_a_batch:  # A module may take only one board.
            self._tried_a_batch, self._checks_due = True, max(self._checks_due, 2)
        known = [_predict(nnet, board) for board in boards[: self._checks_due]]
        if not known:
            self.used = True
            return self._evaluate(boards)
        self._checks_due -= len(known)
        try:
            answers = self._evaluate(boards)
        except Exception as error:  # Any error only shows that this is not the usual wrapper.
            self.fault = f"its module does not take a stack of boards ({error})"
            return known
        if not all(map(self._agrees, answers, known)):
            self.fault = "its module's answers differ from those of predict"
            return known
        return known + answers[len(known) :]

    def _evaluate(self, boards: Sequence[Any]) -> list[Answer]:
        stack = np.array([board.astype(np.float32) for board in boards])
        # One board is left to torch's own threads, as in the original.
        with self._evaluator.using(torch_threads()) if len(boards) > 1 else nullcontext():
            logits, values = self._evaluator(stack)
        return list(zip(softmax(logits.reshape(len(boards), -1)), values, strict=True))

    def _agrees(self, ours: Answer, theirs: Answer) -> bool:
        policy, value = numbers("predict", theirs[0]), one_value("predict", theirs[1])
        self.loses_precision = policy.dtype == np.float64
        return agree(
            np.append(*ours), np.append(policy, value), accelerated=self._evaluator.accelerated
        )


# Callers build a new MCTS for every game, and copying a module costs more than a search.
_shortcuts: WeakKeyDictionary[Any, _Shortcut] = WeakKeyDictionary()


class Predictor:
    def __init__(self, nnet: Any) -> None:
        self.nnet = nnet
        self._shortcut = _Shortcut(None)
        with suppress(TypeError):  # A wrapper need not be hashable.
            self._shortcut = _shortcuts.get(nnet, self._shortcut)

    def begin(self, *, batches: bool) -> bool:
        """Catches up with the net's weights. Returns whether batches, if wanted, can be had."""
        if batches and self._predict_batch:
            return True
        module = getattr(self.nnet, "nnet", None)
        module = module if is_module(module) else None
        known = fingerprint(own_method(self.nnet, "predict")) in KNOWN_PREDICTS
        if module is not self._shortcut.module or known != self._shortcut.known:
            self._shortcut = _Shortcut(module, known=known)
        with suppress(TypeError):
            _shortcuts[self.nnet] = self._shortcut
        self._shortcut.refresh()
        return batches and not self._warn_of_fault()

    def plainly(self, boards: Sequence[Any]) -> list[Answer]:
        return [_predict(self.nnet, board) for board in boards]

    def singly(self, boards: Sequence[Any]) -> list[Answer]:
        if self._shortcut.fault or self._shortcut.loses_precision:
            return self.plainly(boards)
        answers = self._shortcut.answers(boards, self.nnet)
        if self._shortcut.used:  # Else no answer came from the module, and nothing is lost.
            self._warn_of_fault()
        return answers

    def together(self, boards: Sequence[Any]) -> list[Answer]:
        if self._predict_batch:
            return self._batch(boards)
        answers = [] if self._shortcut.fault else self._shortcut.answers(boards, self.nnet)
        self._warn_of_fault()
        return answers + self.plainly(boards[len(answers) :])

    @property
    def _predict_batch(self) -> Any:
        return getattr(self.nnet, "predict_batch", None)

    def _batch(self, boards: Sequence[Any]) -> list[Answer]:
        stack = np.array(boards) if isinstance(boards[0], np.ndarray) else list(map(copied, boards))
        reply = split_reply("predict_batch", self._predict_batch(stack))
        policies, values = (np.atleast_1d(numbers("predict_batch", part)) for part in reply)
        if not len(policies) == len(values) == len(boards):
            raise EvaluatorError(
                f"predict_batch gave {len(policies)} policies and {len(values)} values "
                f"for {len(boards)} boards"
            )
        return list(zip(policies, values, strict=True))

    def _warn_of_fault(self) -> bool:
        shortcut = self._shortcut
        if shortcut.fault and not shortcut.warned:
            shortcut.warned = True
            warnings.warn(
                f"{type(self.nnet).__name__} is asked about one board at a time, because "
                f"{shortcut.fault}. For batches, give it a method predict_batch(boards) that "
                "returns (policies, values).",
                stacklevel=2,
            )
        return shortcut.fault is not None


def _predict(nnet: Any, board: Any) -> Answer:
    """Both are copied, since a net may write its next answer over this one."""
    policy, value = split_reply("predict", nnet.predict(copied(board)))
    return numbers("the net", policy).copy(), numbers("the net", value).copy()
