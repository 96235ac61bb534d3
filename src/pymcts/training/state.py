"""All that a run carries from one iteration to the next, and its checkpoints."""

import logging
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import NamedTuple

import torch
from torch import Tensor

from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.nn import save_model
from pymcts.nn.devices import CPU
from pymcts.nn.growth import grow
from pymcts.nn.model import Model
from pymcts.nn.runtimes.copying import copy_module
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.tensors import TensorFile, load_weights, prefixed
from pymcts.runs.metrics import has_metrics
from pymcts.training.config import TrainConfig
from pymcts.training.folder import Counters, TrainingFolder
from pymcts.training.learner import Learner
from pymcts.training.old_files import current_checkpoint
from pymcts.training.rating import Snapshot
from pymcts.training.records import Bookmark
from pymcts.training.samples import PackedSamples
from pymcts.training.warm_start import WarmStart
from pymcts.training.window import Window

log = logging.getLogger("pymcts")

# Averaging sets in over about this many iterations, in which each net is far better than the last.
_AVERAGE_WARM_UP = 100


class _Checkpoint(NamedTuple):
    counters: Counters
    file: TensorFile
    accepted: Model


class RunState:
    def __init__(
        self,
        config: TrainConfig,
        folder: TrainingFolder,
        learner: Learner,
        layout: PackedSamples,
        nets_device: torch.device,
    ) -> None:
        """The nets that play are kept on `nets_device`. Call `begin` or `resume` next."""
        self.learner, self.counters = learner, Counters()
        self.window = Window(layout, learner.device)
        self.playing_nets: deque[Model] = deque(maxlen=int(config.workers.overlap) + 1)
        """The net for the games of each of the next iterations."""
        self._newest: Model | None = None  # the last candidate, whether or not it was accepted
        self.rated: list[Snapshot] = []
        self.rehearses = False
        """Whether the net has yet to learn the samples of `init`, whose weights did not fit it."""
        self.bookmark: Bookmark | None = None
        self._config, self._folder, self._nets_device = config, folder, nets_device
        self._unsaved: _Checkpoint | None = None
        # The first replay file that each kept checkpoint needs; 0 for those of an earlier start.
        self._replay_needed = deque([0] * config.log.keep_checkpoints, config.log.keep_checkpoints)

    @property
    def accepted(self) -> Model:
        """The newest net that may play. With a gate, that is the last one to pass it."""
        return self.playing_nets[-1]

    def candidate(self, average: float) -> Model:
        """The learner's net, with up to `average` of the last candidate mixed into its weights.

        That evens out the noise of the steps, as a lower rate would, but slows no learning.
        """
        net, iteration = self.learner.snapshot(self._nets_device), self.counters.iteration
        if self._newest and (share := min(average, iteration / (iteration + _AVERAGE_WARM_UP))):
            pairs = zip(net.state_dict().values(), self._newest.state_dict().values(), strict=True)
            for new, old in pairs:
                if new.is_floating_point():
                    new.lerp_(old, share)
        self._newest = net
        return net

    def play_with_learners_net(self) -> None:
        self.playing_nets.extend([self.candidate(0)] * (self.playing_nets.maxlen or 1))

    def begin(self, game: Game, start: WarmStart) -> None:
        """Starts a new run. The samples that `init` brought become its replay file 0."""
        folder = self._folder
        if folder.model.exists() or has_metrics(folder.metrics):
            raise FileError(
                f"{folder.path} holds a run without checkpoints; train into a new folder, with "
                "this one's model as init"
            )
        if start.samples is not None:
            self.window.add(start.samples, start.samples.size)
            folder.save_samples(0, start.samples, {})
        self.rehearses = start.rehearses
        self.play_with_learners_net()
        self.rated.append(Snapshot(self.accepted, 0, 0))
        save_model(self.accepted, folder.untrained)
        folder.record_rules(game)

    def resume(self, game: Game, checkpoint: TensorFile) -> None:
        checkpoint = current_checkpoint(checkpoint, self._folder.path)
        folder, model, info = self._folder, self.learner.model, checkpoint.info
        spec = ModelSpec.from_tables({**info["model"]})
        folder.require_same_model(spec, model.spec)
        folder.require_same_rules(game)
        self.counters = counters = Counters(**info["counters"])
        untrained, has_grown = self.learner.snapshot(CPU), spec.net != model.spec.net
        if has_grown and (net := model.spec.net):
            log.info("the net grows to %d blocks of %d channels", net.blocks, net.channels)

        def restored(name: str, weights: Mapping[str, Tensor]) -> Model:
            net = copy_module(untrained)
            stored = Model(spec, symmetries=net.symmetries) if has_grown else net
            load_weights(stored, weights, str(folder.checkpoints.path(counters.iteration)))
            if has_grown:
                grow(stored, net)
            units = info.get("value_units", {}).get(name, spec.value_units)
            net.spec = net.spec.model_copy(update={"value_units": units})
            return net.to(self._nets_device)

        self._newest = newest = restored("model", checkpoint.group("model"))
        unaveraged = checkpoint.group("learner")
        model.load_state_dict(
            (restored("model", unaveraged) if unaveraged else newest).state_dict()
        )
        model.spec = newest.spec
        self.learner.restore(checkpoint, folder.path, has_grown)
        for name in _net_names(self.playing_nets.maxlen or 1):
            newest = restored(name, weights) if (weights := checkpoint.group(name)) else newest
            self.playing_nets.appendleft(newest)
        for number, rated in enumerate(info["rated"]):
            name = f"rated{number}"
            self.rated.append(Snapshot.restore(restored(name, checkpoint.group(name)), rated))
        self.rehearses = counters.iteration == 0 and "rehearses" in info
        self.bookmark = Bookmark(**info["records"]) if "records" in info else None
        if (samples := folder.load_window(counters)) is not None:
            if layout := checkpoint.group("window"):  # It decides how many samples fit the memory.
                widths = layout.pop("widths").numpy()
                samples = samples.widened_to(PackedSamples(widths, samples.actions, layout))
            self.window.add(samples, samples.size)
        save_model(self.accepted, folder.model)  # The run may have died just before writing it.

    def end_iteration(self) -> None:
        """Writes its checkpoint if that is due, and otherwise keeps it for `save`."""
        counters, window = self.counters, self.window
        counters.window_from, counters.window_size = max(window.first_iteration, 0), window.size
        tensors, info = self.learner.state()
        nets = dict(
            zip(_net_names(len(self.playing_nets)), reversed(self.playing_nets), strict=True)
        )
        assert self._newest is not None
        nets["model"] = self._newest
        if self._config.at(counters.iteration).optimizer.average:
            weights = self.learner.model.state_dict().items()
            tensors |= prefixed("learner", {name: each.clone() for name, each in weights})
        if counters.accepted == counters.iteration:
            del nets["accepted"]
        nets |= {f"rated{number}": each.model for number, each in enumerate(self.rated)}
        for name, net in nets.items():
            tensors |= prefixed(name, net.state_dict())
        if any(net.spec != self.learner.model.spec for net in nets.values()):
            info["value_units"] = {name: net.spec.value_units for name, net in nets.items()}
        widths = {"widths": torch.from_numpy(window.ring.widths)}
        tensors |= prefixed("window", window.ring.last(0).columns | widths)
        info |= {"counters": asdict(counters), "rated": [each.info() for each in self.rated]}
        info |= {"rehearses": True} if self.rehearses else {}
        info |= {"records": self.bookmark._asdict()} if self.bookmark else {}
        file = TensorFile("checkpoint", tensors, info)
        self._unsaved = _Checkpoint(replace(counters), file, self.accepted)
        if (
            counters.iteration % self._config.log.checkpoint_every == 0
            or counters.best == counters.iteration
        ):
            self.save()

    def save(self) -> None:
        """Writes the last finished iteration and its model, and deletes what is now too old."""
        if self._unsaved is None:
            return
        folder, (counters, file, accepted), self._unsaved = self._folder, self._unsaved, None
        file.write(folder.checkpoints.path(counters.iteration))
        save_model(accepted, folder.model)
        self._replay_needed.append(counters.window_from)
        folder.prune(counters, self._config.log.keep_checkpoints, min(self._replay_needed))


def _net_names(count: int) -> list[str]:
    """What a checkpoint calls the nets of `RunState.playing_nets`, the newest first."""
    return ["accepted", "earlier", *(f"earlier{age}" for age in range(2, count))][:count]
