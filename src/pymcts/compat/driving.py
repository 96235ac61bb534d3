"""What all the drop-ins need to run their trees on the engine."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pymcts import _core
from pymcts.arguments import whole
from pymcts.games.bridge import core_game
from pymcts.games.game import Game
from pymcts.search.driver import Run
from pymcts.search.evaluators import Evaluator, NetworkEvaluator, Rollout

CACHE_BYTES = 32 << 20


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


class Driver:
    """Searches trees of one game. Both methods return the engine's result for each tree."""

    def __init__(self, game: Game) -> None:
        self.game = game
        self._core = core_game(game)

    def plant(self, seed: int = 0) -> _core.Search:
        return _core.Search(self._core, _core.Settings(), seed, 0)

    def answer(
        self, trees: Sequence[_core.Search], reply: Callable[[_core.Engine], None], leaves: int = 1
    ) -> list[dict[str, Any]]:
        """`reply` reads each batch from the engine, and gives it probabilities."""
        settings = _core.EngineSettings()
        settings.batch_size = len(trees) * leaves
        tasks = [_core.SearchTask(tree, True) for tree in trees]
        run = Run(self.game, self._core, settings, tasks, None)
        try:
            while run.take() is not None:
                reply(run.engine)
        finally:
            run.close()
        return [_result(task) for task in tasks]

    def evaluate(
        self,
        tree: _core.Search,
        evaluator: Evaluator,
        leaves: int = 1,
        cache: _core.Cache | None = None,
    ) -> dict[str, Any]:
        """With one of pymcts's own evaluators, which sees only observations."""
        settings = _core.EngineSettings()
        settings.batch_size = leaves
        if isinstance(evaluator, Rollout):
            settings.evaluator = _core.Evaluator.ROLLOUT
        if isinstance(evaluator, NetworkEvaluator):
            settings.threads = torch_threads()
        task = _core.SearchTask(tree, True)
        Run(self.game, self._core, settings, [task], cache).complete(evaluator)
        return _result(task)


class CachedNet:
    """A batch evaluator, and its answers for as long as they hold."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._cache = _core.Cache(CACHE_BYTES)
        self._version: int | None = None

    def refresh(self) -> None:
        """A plain function may have new weights at any time, so its answers last one search."""
        evaluator = self.evaluator
        version = evaluator.refresh() if isinstance(evaluator, NetworkEvaluator) else None
        if version is None or version != self._version:
            self._cache.clear()
        self._version = version

    def search(self, driver: Driver, tree: _core.Search, leaves: int) -> dict[str, Any]:
        return driver.evaluate(tree, self.evaluator, leaves, self._cache)


def global_seed() -> int:
    """From NumPy's global generator, by which the originals' users make a run repeatable."""
    return int(np.random.randint(2**31 - 1))


def is_module(candidate: object) -> bool:
    torch = sys.modules.get("torch")  # without torch loaded, there is no module
    return torch is not None and isinstance(candidate, torch.nn.Module)


def torch_threads() -> int:
    """The original would have run its net on this many."""
    return int(sys.modules["torch"].get_num_threads())


def _result(task: _core.SearchTask) -> dict[str, Any]:
    result = task.fields()
    if result["stats"]["stopped_by"] == "memory":
        raise MemoryError("the search tree has reached its limit of 4 GB")
    return result
