"""The self-play trainer. Its names load on first use, so that importing it needs no torch.

trainer.py      `train`, and an iteration from self-play to its checkpoint. Start here.
config.py       the settings; recipes/ holds the bundled ones
workers/        who plays the games
replay.py       samples, and the window of recent ones
learner.py      the loss and the gradient steps, helped by optimizers.py and value_units.py
evaluation.py   matches and the gate
folder.py       a run's files, and the checks that they belong to this game and net
own_net.py      the checks of a user's own module

metrics.py and report.py only keep two import paths of release 0.1 working.
"""

from typing import TYPE_CHECKING

from pymcts._support.lazy import lazy_names

if TYPE_CHECKING:
    from pymcts.training.trainer import Status, train

    # isort: split
    # The inside interface: for the other packages of pymcts, and not public.
    from pymcts.training.folder import default_folder
    from pymcts.training.recipes import default_recipe

__all__ = ["Status", "train"]

__getattr__, __dir__ = lazy_names(
    __name__,
    {
        "Status": "trainer",
        "train": "trainer",
        "default_folder": "folder",
        "default_recipe": "recipes",
    },
)
