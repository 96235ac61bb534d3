"""What a new run takes from `init`.

It takes the weights if they fit its net, or can be grown into it. Any other net has to catch up: it
first trains on the old run's samples, and then on games that the old net, its teacher, plays.
From a run on another board it takes no samples.
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from torch import nn

from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.nn import (
    MisfitError,
    Model,
    ModelSpec,
    TensorFile,
    can_grow,
    grow,
    keeps_ties,
    load_model,
    load_weights,
    on_board_of,
)
from pymcts.training.folder import TrainingFolder
from pymcts.training.learner import Learner
from pymcts.training.replay import PackedSamples

log = logging.getLogger("pymcts")

REHEARSAL_EPOCHS = 4
_MATCH_EVERY = 4  # iterations
_LEAST_TAUGHT = 8


class Origin(NamedTuple):
    """The model that `init` names."""

    name: str
    spec: ModelSpec
    model: Model | MisfitError
    """The error, for a user's earlier architecture, which nothing here can build."""
    on_other_board: bool = False

    def settings_for(self, net: nn.Module | None) -> ModelSpec | None:
        """What the new run inherits. A user's module expects no preprocessing of a built-in net."""
        is_another = isinstance(self.model, Model) and net is not None and self.model.net is not net
        return None if is_another else self.spec


@dataclass
class CatchUp:
    teacher: Model | None = None
    """None if the old net cannot be built, so that its samples must do."""
    until: int = 0
    """The first iteration whose net plays its own games. A good match brings it forward."""

    def player(self, model: Model, iteration: int) -> Model:
        """Who plays the games that are meant for `model`, the net of that iteration."""
        return self.teacher if self.teacher and iteration < self.until else model

    def opponent(self, iteration: int) -> Model | None:
        """The teacher, if that iteration's net is to be tested against it."""
        return self.teacher if iteration < self.until and iteration % _MATCH_EVERY == 1 else None


class WarmStart(NamedTuple):
    window: PackedSamples | None = None
    catch_up: CatchUp | None = None


def load_origin(init: str, net: nn.Module | None, game: Game) -> Origin:
    """`net`, the user's module for the new run, receives the weights if they fit it."""
    try:
        model = load_model(init) if net is None else load_model(init, module=net, game=game)
    except MisfitError as misfit:
        path = TrainingFolder(Path(init)).model
        if not path.is_file():
            raise
        spec = ModelSpec.from_tables({**TensorFile.read(path, "model").info["model"]})
        if spec.net is None:
            if reason := spec.mismatch(game):
                raise FileError(f"{init}: {reason}") from None
            return Origin(init, spec, misfit)
        model = load_model(init)
    if reason := model.spec.mismatch(game):
        if (moved := on_board_of(game, model)) is None:
            raise FileError(f"{init}: {reason}")
        return Origin(init, moved.spec, moved, on_other_board=True)
    return Origin(init, model.spec, model)


def warm_start(origin: Origin, learner: Learner, game: Game) -> WarmStart:
    """Gives the learner the weights if it can take them, and returns what else the run gets."""
    if (ours := learner.model.spec.algorithm) != (theirs := origin.spec.algorithm):
        raise ValueError(f"{origin.name} was trained by {theirs}, so {ours} cannot start from it")
    misfit = _take_weights(origin, learner.model)
    source, extras = TrainingFolder(Path(origin.name)), learner.own_loss is not None
    if origin.on_other_board:
        log.info("%s played on another board, so its samples stay behind", origin.name)
        window = None
    else:
        window = source.window_for_new_run(game, learner.model.spec.game, extras)
    if misfit is None:
        return WarmStart(window)
    iterations = max(source.checkpoints.iterations(), default=0)
    if isinstance(origin.model, Model) and iterations:
        log.info("the net learns from the games of %s until it catches up", source.path)
        # A smaller net may never catch up. It is taught for as long as its teacher trained.
        return WarmStart(window, CatchUp(origin.model, max(iterations, _LEAST_TAUGHT)))
    if window is None:
        raise MisfitError(f"{misfit}; another net can start only from a run's samples or games")
    log.warning("%s. The net starts from that run's samples instead", misfit)
    return WarmStart(window, CatchUp())


def _take_weights(origin: Origin, model: Model) -> MisfitError | None:
    """Returns the reason if they cannot be taken."""
    if not isinstance(origin.model, Model):
        return origin.model
    if not keeps_ties(origin.spec.net, model.spec.net):
        return MisfitError(
            f"net.symmetry needs weights that are tied alike, and a width that grows from a "
            f"multiple of 8, unlike those of {origin.name}"
        )
    try:
        load_weights(model, origin.model.state_dict(), origin.name)
    except MisfitError as misfit:
        if model.spec.algorithm == "muzero" or not can_grow(origin.spec, model.spec):
            return misfit
        grow(origin.model, model)
        log.info("the net is grown from that of %s, and starts with its outputs", origin.name)
    return None
