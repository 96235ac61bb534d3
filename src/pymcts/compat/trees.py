"""What all the drop-ins need to run their trees on the engine."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymcts import _core
from pymcts._support.arguments import whole
from pymcts.games import Game
from pymcts.search.evaluators import Evaluator, NetworkEvaluator
from pymcts.search.session import Answer, Session

CACHE_MB = 32


@dataclass(frozen=True)
class Batching:
    """How many leaves of one tree may wait for the net."""

    max_leaves: int = 1
    grows: bool = False
    """Whether the limit starts low and grows with the tree: many leaves distort a small one."""

    @classmethod
    def of(cls, batched: bool | int) -> "Batching":
        """From a drop-in's option `batched`."""
        if isinstance(batched, bool):
            return cls(64, grows=True) if batched else cls()
        return cls(max(whole("batched", batched, 0, 4096), 1))

    def settings(self, rule: Any, simulations: int) -> _core.Settings:
        settings = _core.Settings()
        settings.rule = rule
        settings.simulations = max(simulations, 0)
        settings.leaves = None if self.grows else self.max_leaves
        return settings


def open_session(game: Game, evaluator: Evaluator | None = None) -> Session:
    """Without an evaluator, each search brings a function that answers its leaves."""
    return Session(game, evaluator, cache_mb=0 if evaluator is None else CACHE_MB)


def search_trees(
    session: Session, trees: Sequence[_core.Search], leaves: int = 1, answer: Answer | None = None
) -> list[dict[str, Any]]:
    """The fields of each tree's result. Up to `leaves` of each may wait in one batch."""
    session.refresh(trust_functions=False)
    session.scheduling.batch_size = len(trees) * leaves
    if isinstance(session.evaluator, NetworkEvaluator):
        session.scheduling.threads = torch_thread_count()
    tasks = [_core.SearchTask(tree, keep_tree=True) for tree in trees]
    session.run(tasks, answer=answer)
    results = [task.fields() for task in tasks]
    if any(result["stats"]["stopped_by"] == "memory" for result in results):
        raise MemoryError("the search tree has reached its limit of 4 GB")
    return results


def global_seed() -> int:
    """A seed from NumPy's global generator, so that `np.random.seed` makes a run repeatable."""
    return int(np.random.randint(2**31 - 1))


def torch_thread_count() -> int:
    """The number of threads on which the original would have run its net."""
    return int(sys.modules["torch"].get_num_threads())


def refuse_override(search: object, name: str, ours: object = None) -> None:
    """Refuses a subclass's method `name`, which the engine would never call.

    `ours` is the drop-in's own function of that name, if it has one.
    """
    method = getattr(search, name, None)
    if getattr(method, "__func__", method) is not ours:
        raise TypeError(
            f"{type(search).__name__} has its own {name}, which would be ignored, because the "
            "simulations run in C++. Remove it, or keep the original's class"
        )
