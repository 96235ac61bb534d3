"""Everything that a run carries from one iteration to the next, and its checkpoint."""

from collections import deque
from collections.abc import Mapping

import torch
from torch import Tensor

from pymcts.games import Game
from pymcts.nn import Model, TensorFile, copy_module, load_weights, pack_model, prefixed, save_model
from pymcts.training.config import TrainConfig
from pymcts.training.folder import Counters, RunFolder
from pymcts.training.learner import Learner
from pymcts.training.samples import Samples


class State:
    def __init__(
        self, folder: RunFolder, config: TrainConfig, learner: Learner, game: Game
    ) -> None:
        self.game = game
        self.folder = folder
        self.learner = learner
        self.counters = Counters()
        self.window: Samples | None = None
        self.accepted = self.snapshot()
        self.earlier = self.accepted  # The accepted net of an iteration ago, for overlapped play.
        self._config = config
        # Where the window of each kept checkpoint starts; unknown for those of an earlier start.
        keep = config.log.keep_checkpoints
        self._windows_from = deque([0] * keep, maxlen=keep)

    def snapshot(self, weights: Mapping[str, Tensor] | None = None) -> Model:
        """A copy on the CPU that nothing will change, of the net in training or of `weights`."""
        self.learner.model.zero_grad()
        model = copy_module(self.learner.model).to(torch.device("cpu")).eval()
        if weights:
            model.load_state_dict(weights)
        return model

    def save(self) -> None:
        counters, model = self.counters, pack_model(self.learner.model)
        if self.window is not None and self.window.size:
            counters.window_from = max(int(self.window.iterations[0]), 0)
            counters.window_size = self.window.size
        tensors, info = self.learner.state()
        tensors |= model.tensors
        if counters.accepted != counters.iteration:
            tensors |= prefixed("accepted", self.accepted.state_dict())
        if self._config.workers.overlap:
            tensors |= prefixed("earlier", self.earlier.state_dict())
        self.folder.checkpoints.save(
            counters.iteration, tensors, {**model.info, **info, **counters.to_info()}
        )
        save_model(self.accepted, self.folder.model)
        self._windows_from.append(counters.window_from)
        self.folder.prune(counters, self._config.log.keep_checkpoints, min(self._windows_from))

    def restore(self, checkpoint: TensorFile) -> None:
        self.counters = Counters.from_info(checkpoint.info)
        name = str(self.folder.checkpoints.path(self.counters.iteration))
        load_weights(self.learner.model, checkpoint.group("model"), name)
        # The optimiser's moments are stored by position, so they fit only the same weights.
        before = checkpoint.tensors["gradient_norms"].shape[1]
        now = sum(weight.requires_grad for weight in self.learner.model.parameters())
        if now != before:
            raise ValueError(
                f"{self.folder.path} trains {before} of the net's tensors, and now {now} are not "
                "frozen; freeze the same ones, or train into a new folder with this one as init"
            )
        self.learner.restore(checkpoint)
        self.accepted = self.snapshot(checkpoint.group("accepted"))
        earlier = checkpoint.group("earlier")
        self.earlier = self.snapshot(earlier) if earlier else self.accepted
        self.window = self.folder.load_window(self.counters)
        save_model(self.accepted, self.folder.model)  # The run may have died just before this.
