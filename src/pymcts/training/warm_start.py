"""What a new run takes from `init`.

It takes the weights if they fit its net, or can be grown into it. Any other net first rehearses on
the old run's samples. From a run on another board it takes no samples.
"""

import logging
from pathlib import Path
from typing import NamedTuple

from torch import nn

from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.environment import with_bins
from pymcts.nn import load_model
from pymcts.nn.growth import can_grow, grow, keeps_ties, on_board_of
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.tensors import MisfitError, TensorFile, load_weights
from pymcts.training.folder import TrainingFolder
from pymcts.training.samples import PackedSamples, Targets

log = logging.getLogger("pymcts")


class InitModel(NamedTuple):
    """The model that `init` names."""

    name: str
    spec: ModelSpec
    model: Model | MisfitError
    """An error if it was a module of the user's own that the new net does not match."""
    on_other_board: bool = False

    def settings_for(self, net: nn.Module | None) -> ModelSpec | None:
        """What the new run inherits: nothing, if the user's module succeeds a built-in net."""
        is_another = isinstance(self.model, Model) and net is not None and self.model.net is not net
        return None if is_another else self.spec


class WarmStart(NamedTuple):
    samples: PackedSamples | None = None
    rehearses: bool = False


def load_init(init: str, net: nn.Module | None, game: Game) -> InitModel:
    """`net`, the user's module for the new run, receives the weights if they fit it."""
    try:
        model = load_model(init) if net is None else load_model(init, module=net, game=game)
    except MisfitError as misfit:
        path = TrainingFolder(Path(init)).model
        if not path.is_file():
            raise
        spec = ModelSpec.from_tables({**TensorFile.read(path, "model").info["model"]})
        if spec.net is None:
            if reason := spec.mismatch(with_bins(game, spec.action_bins)):
                raise FileError(f"{init}: {reason}") from None
            return InitModel(init, spec, misfit)
        model = load_model(init)
    if reason := model.spec.mismatch(with_bins(game, model.spec.action_bins)):
        if (moved := on_board_of(game, model)) is None:
            raise FileError(f"{init}: {reason}")
        return InitModel(init, moved.spec, moved, on_other_board=True)
    return InitModel(init, model.spec, model)


def warm_start(init: InitModel, model: Model, game: Game, targets: Targets) -> WarmStart:
    """Gives the model the weights if it can take them, and returns what else the run gets."""
    if (ours := model.spec.algorithm) != (theirs := init.spec.algorithm):
        raise ValueError(f"{init.name} was trained by {theirs}, so {ours} cannot start from it")
    misfit, samples = _take_weights(init, model), None
    if init.on_other_board:
        log.info("%s played on another board, so its samples stay behind", init.name)
    else:
        source = TrainingFolder(Path(init.name))
        samples = source.samples_for_new_run(game, model.spec.game, targets)
    if misfit is not None:
        if samples is None:
            raise MisfitError(f"{misfit}; another net can start only from a run's samples")
        log.info("the net cannot take the weights of %s, and starts from its samples", init.name)
    return WarmStart(samples, rehearses=misfit is not None)


def _take_weights(init: InitModel, model: Model) -> MisfitError | None:
    """Returns the reason if they cannot be taken."""
    if not isinstance(init.model, Model):
        return init.model
    if not keeps_ties(init.spec.net, model.spec.net):
        return MisfitError(
            f"net.symmetry needs weights that are tied alike, and a width that grows from a "
            f"multiple of 8, unlike those of {init.name}"
        )
    try:
        load_weights(model, init.model.state_dict(), init.name)
    except MisfitError as misfit:
        if not can_grow(init.spec, model.spec):
            return misfit
        grow(init.model, model)
        log.info("the net is grown from that of %s, and starts with its outputs", init.name)
    return None
