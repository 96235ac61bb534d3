"""A problem whose actions cannot be listed, and whose steps are costly."""

import heapq
import math
import warnings
from collections.abc import Callable, Generator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pymcts.errors import EvaluatorError
from pymcts.solving.parents import Parents
from pymcts.solving.solution import Allowance, Solution

_USUAL_BATCH = 4
_MOST_FAILED_BATCHES = 10  # in a row, by exceptions. `expand` is then broken, or its service down.
_FIRST_CHILDREN = 1.25  # times the square root of the budget


@dataclass(frozen=True)
class Problem:
    """States are any objects. `expand(states)` gives a new `(child, score)` for each, and a higher
    score is better. A state may come again, also within one batch, and should then get another
    child. None or an exception in place of a pair says that this child has failed.
    """

    root: Any
    expand: Callable[[list[Any]], Iterable[tuple[Any, float] | BaseException | None]]

    def __post_init__(self) -> None:
        if not callable(self.expand):
            raise TypeError(f"expand must be a function of a list of states, not {self.expand!r}")


_Reply: TypeAlias = tuple[Any, float] | BaseException | None
"""A child with its score, or else a failure."""


class _MalformedError(EvaluatorError):
    pass


class _Node(NamedTuple):
    state: Any
    score: float
    parent: int


class Expansion:
    def __init__(
        self, problem: Problem, allowance: Allowance, batch_size: int | None, kept: int, seed: int
    ) -> None:
        self._expand, self._allowance, self._kept = problem.expand, allowance, kept
        self._batch_size = batch_size or _USUAL_BATCH
        self._nodes = [_Node(problem.root, -math.inf, -1)]
        self._parents = Parents(np.random.default_rng(seed))
        self._last_failure: BaseException | None = None

    def steps(self) -> Generator[None, None, None]:
        allowance, failed_batches = self._allowance, 0
        while failed_batches < _MOST_FAILED_BATCHES and not (
            allowance.spent and allowance.is_used_up
        ):
            count = int(min(self._batch_size, allowance.simulations_left))
            first_children = _FIRST_CHILDREN * math.sqrt(allowance.expected_simulations)
            parents = self._parents.choose(count, first_children)
            replies = self._ask(parents)
            self._add_children(parents, replies)
            has_raised = all(isinstance(reply, BaseException) for reply in replies)
            failed_batches = failed_batches + 1 if has_raised else 0
            yield
        if self._last_failure and len(self._nodes) > 1:
            early = "" if allowance.is_used_up else ", and so many in a row that the search ended"
            failed = allowance.spent - (len(self._nodes) - 1)
            warnings.warn(
                f"{failed:,} of {allowance.spent:,} children failed{early}; the last exception was "
                f"{self._last_failure!r:.200}",
                stacklevel=4,
            )

    def best_total(self) -> float | None:
        return max((node.score for node in self._nodes[1:]), default=None)

    def solutions(self) -> list[Solution]:
        if len(self._nodes) == 1:
            reason = f"expand failed for all {self._allowance.spent:,} children"
            if self._last_failure:
                reason += f", the last with {self._last_failure!r:.200}"
            raise EvaluatorError(reason) from self._last_failure
        best = heapq.nlargest(self._kept, self._nodes[1:], key=lambda node: node.score)
        return [Solution(actions=self._path(x), state=x.state, total=x.score) for x in best]

    def _ask(self, parents: list[int]) -> list[_Reply]:
        """A malformed reply is raised at once, unless that would lose the children so far."""
        self._allowance.spent += len(parents)
        try:
            given = self._expand([self._nodes[parent].state for parent in parents])
            listed = list(given) if isinstance(given, Iterable) else given
        except Exception as error:
            return [error] * len(parents)
        replies = _read_batch(listed, len(parents))
        if len(self._nodes) == 1 and all(isinstance(each, _MalformedError) for each in replies):
            raise EvaluatorError(str(replies[0]))
        return replies

    def _add_children(self, parents: list[int], replies: list[_Reply]) -> None:
        for parent, reply in zip(parents, replies, strict=True):
            if isinstance(reply, tuple):
                self._nodes.append(_Node(*reply, parent))
                self._parents.add(parent, reply[1])
            else:
                self._last_failure = reply or self._last_failure
                self._parents.add_failure(parent)

    def _path(self, node: _Node) -> list[Any]:
        backwards = []
        while node.parent >= 0:
            backwards.append(node.state)
            node = self._nodes[node.parent]
        return backwards[::-1]


def _read_batch(given: object, count: int) -> list[_Reply]:
    if isinstance(given, list) and len(given) == count:
        return list(map(_read_child, given))
    wanted = f"expand must give a (child, score) for each of its {count} states"
    return [_MalformedError(f"{wanted}, not {given!r:.200}")] * count


def _read_child(given: Any) -> _Reply:
    match given:
        case BaseException():
            return given
        case None | (_, None):
            return None
        case (child, score) if isinstance(score, Real) or hasattr(score, "item"):
            with suppress(TypeError, ValueError, RuntimeError, OverflowError):  # no single number
                number = float(score.item() if hasattr(score, "item") else score)
                return (child, number) if number > -math.inf else None
    return _MalformedError(f"expand gave {given!r:.200}, which is no pair of a child and a number")
