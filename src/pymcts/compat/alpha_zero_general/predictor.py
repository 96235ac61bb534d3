"""Asks a `NeuralNet` about boards: by `predict_batch`, by its torch module, or by `predict`."""

import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from typing import Any, Final, TypeAlias
from weakref import WeakKeyDictionary

import numpy as np

from pymcts._support.optional import is_module
from pymcts.compat.alpha_zero_general.boards import copied
from pymcts.compat.fingerprints import fingerprint, own_method
from pymcts.compat.shortcuts import agree, softmax
from pymcts.compat.trees import torch_thread_count
from pymcts.errors import EvaluatorError
from pymcts.search.evaluators import as_evaluator
from pymcts.search.replies import numbers, split_reply

Answer: TypeAlias = tuple[Any, Any]
"""A policy and a value."""

KNOWN_PREDICT: Final = "31333d45e5ac7c37"
"""The fingerprint of `predict` in the original's two pytorch/NNet.py. It only calls `nnet`."""

_FIRST_CHECKS = 8
_BOARDS_BETWEEN_CHECKS = 128

# One for each wrapper. Callers make a new MCTS for every game, and copying a module for each
# would cost more than a search.
_shortcuts: "WeakKeyDictionary[Any, _ModuleShortcut]" = WeakKeyDictionary()


class Predictor:
    """Answers boards in the quickest way that the wrapper allows. `prepare` before each search."""

    def __init__(self, nnet: Any) -> None:
        self.nnet = nnet
        self._predict_batch: Any = None
        self._shortcut = _ModuleShortcut(None)
        with suppress(TypeError):  # A wrapper need not be hashable.
            self._shortcut = _shortcuts.get(nnet, self._shortcut)

    def prepare(self, *, wants_batches: bool) -> bool:
        """Picks up changes to the net. Returns whether batches are wanted and available."""
        self._predict_batch = getattr(self.nnet, "predict_batch", None) if wants_batches else None
        if self._predict_batch:
            return True
        module = _module_behind_predict(self.nnet)
        if module is not self._shortcut.module:
            self._shortcut = _ModuleShortcut(module)
        with suppress(TypeError):
            _shortcuts[self.nnet] = self._shortcut
        if self._shortcut.is_usable:
            self._shortcut.refresh(self.nnet)
        elif wants_batches and module is None:
            self._shortcut.give_up(self.nnet, "its predict is not the original's one for torch")
        return wants_batches and self._shortcut.is_usable

    def __call__(self, boards: Sequence[Any]) -> list[Answer]:
        if self._predict_batch:
            return self._by_predict_batch(boards)
        answers = self._shortcut.answers(self.nnet, boards) if self._shortcut.is_usable else []
        return answers + predict_each(self.nnet, boards[len(answers) :])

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


def predict_each(nnet: Any, boards: Sequence[Any]) -> list[Answer]:
    """The answers are copied, since a net may write each into the same buffer."""
    replies = (split_reply("predict", nnet.predict(copied(board))) for board in boards)
    return [(numbers("the net", pi).copy(), numbers("the net", v).copy()) for pi, v in replies]


def _module_behind_predict(nnet: Any) -> Any:
    """The torch module that may replace `predict`, or None."""
    if (name := getattr(nnet, "predict_module", None)) is not None:
        if not (isinstance(name, str) and is_module(getattr(nnet, name, None))):
            raise TypeError(
                f"{type(nnet).__name__}.predict_module must be the name of the attribute that "
                f'holds its torch module, such as "nnet", not {name!r:.60}'
            )
        return getattr(nnet, name)
    module = getattr(nnet, "nnet", None)
    is_known = is_module(module) and fingerprint(own_method(nnet, "predict")) == KNOWN_PREDICT
    return module if is_known else None


class _ModuleShortcut:
    """A fast copy of a wrapper's torch module, used for as long as it agrees with `predict`.

    The wrapper is passed to each method: holding it would keep it in `_shortcuts` for ever.
    """

    def __init__(self, module: Any) -> None:
        self.module = module
        self.is_usable = module is not None
        self._has_warned = self._has_checked_a_batch = False
        self._evaluator: Any = None
        self._weights_version = self._checks_due = self._boards_since_check = 0

    def give_up(self, nnet: Any, reason: str) -> None:
        has_warned, self._has_warned, self.is_usable = self._has_warned, True, False
        if not has_warned:
            warnings.warn(
                f"{type(nnet).__name__} is asked about one board at a time, because {reason}. For "
                "batches, give it a method predict_batch(boards) that returns (policies, values); "
                'or, if predict only calls a torch module, name that: predict_module = "nnet".',
                stacklevel=2,
            )

    def refresh(self, nnet: Any) -> None:
        try:
            self._evaluator = self._evaluator or as_evaluator(self.module)
            version = self._evaluator.refresh()
        except EvaluatorError:
            self.give_up(nnet, "its module cannot be copied")
            return
        if version != self._weights_version:
            self._weights_version, self._checks_due = version, _FIRST_CHECKS

    def answers(self, nnet: Any, boards: Sequence[Any]) -> list[Answer]:
        """If checks are due, the first boards get `predict`'s answers, which the copy must match.

        If it does not, only those answers are returned.
        """
        self._boards_since_check += len(boards)
        if self._boards_since_check >= _BOARDS_BETWEEN_CHECKS:
            self._boards_since_check, self._checks_due = 0, self._checks_due or 1
        if len(boards) > 1 and not self._has_checked_a_batch:  # A module may take only one board.
            self._has_checked_a_batch, self._checks_due = True, max(self._checks_due, 2)
        expected = predict_each(nnet, boards[: self._checks_due])
        if not expected:
            return self._evaluate(boards)
        self._checks_due -= len(expected)
        try:
            answers = self._evaluate(boards)
        except Exception as error:  # The user's module can fail in any way.
            self.give_up(nnet, f"its module does not take a stack of boards ({error})")
            return expected
        if not all(agree(self._evaluator, *pair) for pair in zip(answers, expected, strict=False)):
            self.give_up(nnet, "its module's answers differ from those of predict")
            return expected
        return expected + answers[len(expected) :]

    def _evaluate(self, boards: Sequence[Any]) -> list[Answer]:
        stack = np.array([board.astype(np.float32) for board in boards])
        # One board is left to torch's own threads, as in the original.
        with self._evaluator.using(torch_thread_count()) if len(boards) > 1 else nullcontext():
            logits, values = self._evaluator(stack)
        return list(zip(softmax(logits.reshape(len(boards), -1)), values, strict=True))
