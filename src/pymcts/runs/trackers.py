"""Copies of the metrics for TensorBoard and Weights & Biases."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from pymcts._support.optional import require
from pymcts._support.settings import Table
from pymcts.runs.metrics import Row

Tracker = Callable[[Row], None]


@contextmanager
def tensorboard_tracker(folder: Path, next_iteration: int) -> Iterator[Tracker]:
    """Hides what an earlier start logged from `next_iteration` on."""
    require("log.tensorboard", "tensorboard")
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(str(folder / "tensorboard"), purge_step=next_iteration) as writer:

        def track(row: Row) -> None:
            for name, value in row.items():
                writer.add_scalar(name, value, int(row["iteration"]))

        yield track


@contextmanager
def wandb_tracker(folder: Path, project: str, settings: Table) -> Iterator[Tracker]:
    """Each start is a W&B run of its own, grouped under the folder's name."""
    require("log.wandb", "wandb")
    import wandb

    # Without "create_new", wandb hands back a run that the user has open, and we would end it.
    with wandb.init(
        project=project,
        group=folder.resolve().name,
        dir=folder,
        config=settings,
        reinit="create_new",
    ) as run:
        yield lambda row: run.log(row, step=int(row["iteration"]))
