"""The self-play trainer. Its names load on first use, so that importing it needs no torch.

trainer.py      an iteration, from self-play to its checkpoint. Start here.
launch.py       `train`, which checks its arguments and sets a run up
config.py       the settings; recipes/ holds the bundled ones
resolving.py    how a run's settings are put together from their sources
workers/        who plays the games
replay.py       samples, and the window of recent ones; packing.py keeps them small
learner.py      the loss and the gradient steps, helped by optimizers.py and value_units.py
unrolling.py    MuZero's learner
reanalysis.py   value targets from the newest net
evaluation.py   matches and the gate
rating.py       the Elo curve
warm_start.py   what a new run takes from an earlier one
folder.py       a run's files, and the checks that they belong to this game and net
own_loss.py     a user's own loss, and the batch that it gets
own_net.py      the checks of a user's own module and loss

metrics.py and report.py only keep two import paths of release 0.1 working.
"""

from typing import TYPE_CHECKING

from pymcts._support.lazy import lazy_names

if TYPE_CHECKING:
    from pymcts.training.launch import train
    from pymcts.training.own_loss import Batch
    from pymcts.training.trainer import Status

    # isort: split
    # The inside interface: for the other packages of pymcts, and not public.
    from pymcts.training.folder import default_folder
    from pymcts.training.recipes import recipe_on
    from pymcts.training.resolving import resolve_config

__all__ = ["Batch", "Status", "train"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "Batch": "own_loss",
        "Status": "trainer",
        "train": "launch",
        "resolve_config": "resolving",
        "default_folder": "folder",
        "recipe_on": "recipes",
    },
)
