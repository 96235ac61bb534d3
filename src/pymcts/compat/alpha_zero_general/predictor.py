"""The quickest way to a `NeuralNet`'s answers that gives what `predict` would."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from pymcts.compat.alpha_zero_general.boards import copied
from pymcts.compat.shortcuts import agree, is_module, softmax
from pymcts.compat.special_cases import WrapperReview
from pymcts.compat.trees import torch_thread_count
from pymcts.errors import EvaluatorError
from pymcts.search.replies import numbers, one_value, split_reply

Answer: TypeAlias = tuple[Any, Any]

_FIRST_CHECKS = 8
_BOARDS_BETWEEN_CHECKS = 128


# Callers build a new MCTS for every game, and copying a module costs more than a search.
_shortcuts: "WeakKeyDictionary[Any, _Shortcut]" = WeakKeyDictionary()


class Predictor:
    """Asks one `NeuralNet` about boards. Each search starts with a call of `begin`."""

    def __init__(self, nnet: Any) -> None:
        self.nnet = nnet
        self._review: WrapperReview | None = None
        self._objection: str | None = None
        """Why the source of `predict` rules out the shortcut in this search."""
        self._shortcut = _Shortcut(None)
        with suppress(TypeError):  # A wrapper need not be hashable.
            self._shortcut = _shortcuts.get(nnet, self._shortcut)

    def begin(self, *, batches: bool, exact: bool) -> bool:
        """Catches up with the net's code and weights. Says whether batches, if wanted, can be had.

        Only a search that need not be `exact` takes the shortcut past code that cannot be read.
        """
        if batches and self._predict_batch:
            return True
        module = getattr(self.nnet, "nnet", None)
        module = module if is_module(module) else None
        if module is not self._shortcut.module:
            self._shortcut = _Shortcut(module)
        with suppress(TypeError):
            _shortcuts[self.nnet] = self._shortcut
        self._objection = None if self._shortcut.fault else self._review_source(module, exact)
        if not self._fault:
            self._shortcut.refresh()
        return batches and not self._warn_of_fault()

    def by_predict(self, boards: Sequence[Any]) -> list[Answer]:
        return [_predict(self.nnet, board) for board in boards]

    def one_by_one(self, boards: Sequence[Any]) -> list[Answer]:
        """For a search that has a single leaf waiting at a time."""
        if self._fault or self._shortcut.loses_precision:
            return self.by_predict(boards)
        answers = self._shortcut.answers(boards, self.nnet)
        if self._shortcut.used:  # Otherwise every answer came from `predict`, and all is well.
            self._warn_of_fault()
        return answers

    def in_a_batch(self, boards: Sequence[Any]) -> list[Answer]:
        if self._predict_batch:
            return self._by_predict_batch(boards)
        answers = [] if self._fault else self._shortcut.answers(boards, self.nnet)
        self._warn_of_fault()
        return answers + self.by_predict(boards[len(answers) :])

    @property
    def _predict_batch(self) -> Any:
        return getattr(self.nnet, "predict_batch", None)

    @property
    def _fault(self) -> str | None:
        return self._shortcut.fault or self._objection

    def _review_source(self, module: Any, exact: bool) -> str | None:
        if self._review is None or not self._review.covers(self.nnet.predict, module):
            self._review = WrapperReview(self.nnet.predict, module)
        if self._review.special_case:
            return f"its predict may treat some boards specially ({self._review.special_case})"
        if exact and not self._review.readable:
            return "the source of its predict cannot be read"
        return None

    def _by_predict_batch(self, boards: Sequence[Any]) -> list[Answer]:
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
        if self._fault and not self._shortcut.warned:
            self._shortcut.warned = True
            warnings.warn(
                f"{type(self.nnet).__name__} is asked about one board at a time, because "
                f"{self._fault}. For batches, give it a method predict_batch(boards) that "
                "returns (policies, values).",
                stacklevel=2,
            )
        return self._fault is not None


class _Shortcut:
    """A fast copy of the torch module inside the usual wrapper, for as long as the two agree."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.fault = "it has no torch module as .nnet" if module is None else None
        self.warned = False
        self.used = False
        self.loses_precision = False
        self._evaluator: Any = None
        self._tried_a_batch = False
        self._version = self._checks_due = self._unchecked = 0

    def refresh(self) -> None:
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
        """The first boards may be checked against `predict`, and then get its answers.

        If a check fails, the result holds only those.
        """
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
        with self._evaluator.using(torch_thread_count()) if len(boards) > 1 else nullcontext():
            logits, values = self._evaluator(stack)
        return list(zip(softmax(logits.reshape(len(boards), -1)), values, strict=True))

    def _agrees(self, ours: Answer, theirs: Answer) -> bool:
        policy, value = numbers("predict", theirs[0]), one_value("predict", theirs[1])
        self.loses_precision = policy.dtype == np.float64
        return agree(
            np.append(*ours), np.append(policy, value), accelerated=self._evaluator.accelerated
        )


def _predict(nnet: Any, board: Any) -> Answer:
    """Both are copied, since a net may write its next answer over this one."""
    policy, value = split_reply("predict", nnet.predict(copied(board)))
    return numbers("the net", policy).copy(), numbers("the net", value).copy()
