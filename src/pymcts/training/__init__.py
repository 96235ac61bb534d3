"""The self-play trainer. Its names load on first use, so that importing it needs no torch.

trainer.py      the loop, from self-play to a checkpoint. Start here.
launch.py       `train`, which checks its arguments and sets a run up
state.py        what a run carries between iterations; folder.py and replay.py have its files
lanes/          where the games are played
window.py       the ring of recent samples; samples.py has their two forms
learner.py      the gradient steps, with batches.py, losses.py, optimizers.py and graphs.py
algorithms/     AlphaZero and MuZero; value_units.py frees both from the rewards' unit
config.py       the settings. resolving.py lays the user's over recipes/, which sizes.py scales.
old_files.py    all that differs in the settings and checkpoints of earlier releases
evaluation.py   matches and the gate; rating.py has the Elo curve

A reader can skip warm_start.py, merging.py and reanalysis.py, each of which serves one option, and
the three own_*.py, which serve the user's own net and loss.
"""

from typing import TYPE_CHECKING

from pymcts._support.lazy import lazy_names

if TYPE_CHECKING:
    from pymcts.training.launch import train
    from pymcts.training.own_loss import Batch
    from pymcts.training.trainer import Status

__all__ = ["Batch", "Status", "train"]

__getattr__, __dir__ = lazy_names(
    __name__, {"Batch": "own_loss", "Status": "trainer", "train": "launch"}
)
