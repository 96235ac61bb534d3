"""Who plays the trainer's games: this process, local processes, or the actors of a Ray cluster."""

from pymcts._support.optional import require
from pymcts.games import Game, NativeGame
from pymcts.training.config import WorkersConfig
from pymcts.training.workers.base import InProcess, Workers
from pymcts.training.workers.jobs import Bench


def open_workers(bench: Bench, config: WorkersConfig, ray: str | None) -> Workers:
    if ray is not None:
        require("training on a cluster", "ray")
        from pymcts.training.workers.cluster import RayActors

        return RayActors(ray, bench.game, config, bench.runtime)
    processes = config.processes or (bench.threads if _holds_the_gil(bench.game) else 1)
    if processes == 1:
        return InProcess(bench)
    from pymcts.training.workers.processes import Processes

    return Processes(bench, processes)


def _holds_the_gil(game: Game) -> bool:
    return not isinstance(game, NativeGame)
