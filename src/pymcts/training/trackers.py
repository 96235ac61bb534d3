"""Copies of the metrics for TensorBoard and Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from pymcts._support.optional import require
from pymcts.runs.metrics import Row
from pymcts.training.config import TrainConfig

Tracker = Callable[[Row], None]


@contextmanager
def trackers(config: TrainConfig, folder: Path, next_iteration: int) -> Iterator[list[Tracker]]:
    with ExitStack() as cleanup:
        opened = []
        if config.log.tensorboard:
            opened.append(cleanup.enter_context(_tensorboard(folder, next_iteration)))
        if config.log.wandb:
            opened.append(cleanup.enter_context(_wandb(config, folder)))
        yield opened


@contextmanager
def _tensorboard(folder: Path, next_iteration: int) -> Iterator[Tracker]:
    require("log.tensorboard", "tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder / "tensorboard"), purge_step=next_iteration) as writer:

        def track(row: Row) -> None:
            for name, value in row.items():
                writer.add_scalar(name, value, int(row["iteration"]))

        yield track


@contextmanager
def _wandb(config: TrainConfig, folder: Path) -> Iterator[Tracker]:
    """Each start is a W&B run of its own, grouped under the folder's name."""
    require("log.wandb", "wandb")
    import wandb

    name, settings = folder.resolve().name, config.model_dump()
    # Without "create_new", wandb hands back a run that the user has open, and we would end it.
    with wandb.init(
        project=config.log.wandb, group=name, dir=folder, config=settings, reinit="create_new"
    ) as run:
        yield lambda row: run.log(row, step=int(row["iteration"]))
