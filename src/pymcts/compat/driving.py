"""What all the drop-ins need to run their trees on the engine."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts._support.arguments import whole
from pymcts.games import Game
from pymcts.search import Answer, Evaluator, NetworkEvaluator, Session

CACHE_MB = 32


@dataclass(frozen=True)
class Batching:
    """How many leaves of one tree may wait for the net."""

    most: int = 1
    grows: bool = False
    """Whether a small tree, which they would blur, has fewer."""

    @classmethod
    def of(cls, batched: bool | int) -> "Batching":
        if isinstance(batched, bool):
            return cls(64, grows=True) if batched else cls()
        return cls(max(whole("batched", batched, 0, 4096), 1))

    def settings(self, rule: Any, simulations: int) -> _core.Settings:
        settings = _core.Settings()
        settings.rule = rule
        settings.simulations = max(simulations, 0)
        settings.leaves = None if self.grows else self.most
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
        session.scheduling.threads = torch_threads()
    tasks = [_core.SearchTask(tree, True) for tree in trees]
    session.run(tasks, answer=answer)
    results = [task.fields() for task in tasks]
    if any(result["stats"]["stopped_by"] == "memory" for result in results):
        raise MemoryError("the search tree has reached its limit of 4 GB")
    return results


def global_seed() -> int:
    """From NumPy's global generator, by which the originals' users make a run repeatable."""
    return int(np.random.randint(2**31 - 1))


def is_module(candidate: object) -> bool:
    torch = sys.modules.get("torch")  # without torch loaded, there is no module
    return torch is not None and isinstance(candidate, torch.nn.Module)


def torch_threads() -> int:
    """The original would have run its net on this many."""
    return int(sys.modules["torch"].get_num_threads())


def softmax(logits: NDArray[Any]) -> NDArray[Any]:
    """Over the last axis."""
    weights: NDArray[Any] = np.exp(logits - logits.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return weights


def agree(ours: Any, theirs: Any, *, accelerated: bool = False) -> bool:
    """Whether two outputs of a net differ only by rounding, which is coarser on a GPU."""
    tolerance = 1e-2 if accelerated else 2e-4
    return np.shape(ours) == np.shape(theirs) and np.allclose(
        ours, theirs, rtol=tolerance, atol=tolerance / 10
    )
