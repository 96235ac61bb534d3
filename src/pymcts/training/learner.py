"""An iteration's gradient steps on the replay window."""

import copy
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor

from pymcts._support.advice import advice
from pymcts.errors import Error
from pymcts.nn.devices import has_graphs, seeded
from pymcts.nn.model import Model
from pymcts.nn.networks import weight_ties
from pymcts.nn.revival import revive_value_units
from pymcts.nn.runtimes.copying import copy_module
from pymcts.nn.runtimes.cuda import capture_lock
from pymcts.nn.runtimes.native import NativeTraining
from pymcts.nn.storage.tensors import TensorFile, prefixed
from pymcts.nn.symmetry import Symmetries
from pymcts.runs.checkpoints import optimizer_tensors, restore_optimizer
from pymcts.runs.metrics import Row
from pymcts.training.algorithms.base import Algorithm
from pymcts.training.batches import Batches
from pymcts.training.config import OptimizerConfig
from pymcts.training.graphs import EagerSteps, GraphedSteps
from pymcts.training.losses import LOSS_NAMES, Prediction, change, losses
from pymcts.training.optimizers import (
    CLIP_HISTORY,
    Halving,
    QuantileClip,
    decay,
    new_optimizer,
    set_rates,
)
from pymcts.training.own_code import OwnCode
from pymcts.training.samples import Samples
from pymcts.training.window import Window

Passes = Literal["native", "half", "torch"]
"""What runs the net. `half` is torch in bfloat16, with the weights and the loss in float32."""

_FRESH_ROWS = 128  # The net is measured on this many new samples, before and after the steps.
_REVIVAL_ROWS = 512
_TRIAL_STEPS = 4


class DivergenceError(Error):
    """The loss blew up. Nothing from that iteration's steps was saved."""


class Learner:
    """Owns the model in training and its optimiser. Draws from torch's global generators."""

    def __init__(
        self,
        model: Model,
        algorithm: Algorithm,
        optimizer: str,
        augmentation: Symmetries | None,
        device: torch.device,
        passes: Passes = "torch",
    ) -> None:
        self.model, self.algorithm = model.to(device), algorithm
        self.device, self.passes = device, passes
        self.threads: Callable[[], int] = lambda: 1
        """How many the native runtime may use for the next pass."""
        self.uses_graphs = has_graphs(device)
        # Channels last is faster, but breaks view() in a user's net, and batch norm on MPS.
        if algorithm.suits_channels_last and passes != "native" and device.type != "mps":
            model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._native = NativeTraining(model, lambda: self.threads()) if passes == "native" else None
        self._augmentation = augmentation and copy.deepcopy(augmentation).to(device)
        self._batches = Batches(algorithm.rows_per_sample, self._augmentation, device)
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._ties = weight_ties(model.net, model.spec.net)
        self._optimizer = new_optimizer(optimizer, model, self._parameters, passes == "half")
        self._clip = QuantileClip(self._parameters)
        self._halving, self._last_loss = Halving(), 0.0
        has_own_code = algorithm.own_net is not None or algorithm.own_loss is not None
        self._own_code = OwnCode(model.net, algorithm.own_loss) if has_own_code else None
        # A graph holds the addresses of these tensors, so they are only changed in place.
        self._scale = torch.ones((), device=device)
        self._totals: dict[tuple[str, ...], Tensor] = {}
        self._steps: tuple[object, EagerSteps] | None = None

    def learn(
        self,
        window: Window,
        fresh: Samples,
        steps: int,
        config: OptimizerConfig,
        used: float,
        advance: Callable[[float], None],
    ) -> Row:
        """Takes the steps, and returns their metrics.

        The net is measured on `fresh` before and after them. `used` is the share of the run's
        budget that is used, which sets the learning rate.
        """
        self.algorithm.fit_units(self.model, window)
        net = self.model.for_canonical_input()  # The window holds canonical samples for it.
        net = net.with_net(self._native) if self._native else net
        before = _predict(net, fresh)
        scale = self.algorithm.value_scale(self.model, window, before.values - fresh["values"])
        unseen = losses(before, fresh, config.value_weight, scale).tolist()
        multiplier = self._set_rate(config, used, unseen[0])
        self._scale.fill_(scale)
        with self.algorithm.standard_units(self.model, window, scale):
            seen = self._take_steps(net.train(), window, steps, config, advance)

        after = _predict(net, fresh)
        # The training loss is measured before each step, so only `final` shows the last one's harm.
        final = losses(after, fresh, config.value_weight, scale)[0].item()
        # A loss near 0 may grow many times over when new games bring news, and that is no fault.
        guessing = config.value_weight + fresh["legal"].sum(1).float().log().mean().item()
        limit = config.divergence * max(self._last_loss, unseen[0], guessing, 0.1)
        self._check(max(seen["loss"], final), limit, after)
        self._last_loss = seen["loss"]
        return {
            **seen,
            **change(before, after, fresh),
            "lr_multiplier": multiplier,
            **{f"v_{name}": value for name, value in zip(LOSS_NAMES, unseen, strict=True)},
            "steps": steps,
        }

    def _take_steps(
        self,
        net: Model,
        window: Window,
        count: int,
        config: OptimizerConfig,
        advance: Callable[[float], None],
    ) -> Row:
        """Returns the means of LOSS_NAMES, and of the terms of the algorithm's own loss."""
        fixed = id(window), window.rings_made, config, net.spec  # A change needs a new graph.
        if self._steps is None or self._steps[0] != fixed:
            step, self._steps = partial(self._step, net, window, config), None
            self._clip.resize(CLIP_HISTORY)
            is_graph = self.uses_graphs and config.graph
            steps = (
                GraphedSteps(step, self.device, self._own_code) if is_graph else EagerSteps(step)
            )
            self._steps = fixed, steps
        self._batches.begin(window, count)
        self._steps[1].run(count, advance)
        row: Row = {}
        for names, totals in self._totals.items():
            for name, total in zip(names, totals.tolist(), strict=True):
                row[name] = row.get(name, 0) + total / count
            totals.zero_()
        return row

    def drop_graph(self) -> None:
        """Frees the window and the memory of a step, which a graph keeps alive."""
        self._steps = None

    def _step(self, net: Model, window: Window, config: OptimizerConfig) -> None:
        """It never waits for the device or sends it data, so that it can be captured as a graph."""
        batch = self._batches.next(window, config.batch_size)
        for parameter in self._parameters:
            parameter.grad = None
        with self._precision():
            prediction, samples, terms = self.algorithm.forward(net, batch)
        figures = losses(prediction, samples, config.value_weight, self._scale)
        if terms:
            figures = torch.cat([figures, torch.stack([*terms.values()]).float()])
        torch.autograd.backward(figures[len(LOSS_NAMES) :].sum() if terms else figures[0])
        for tie in self._ties:
            tie.share_gradient()
        if config.clip_quantile is not None:
            self._clip.apply(config.clip_quantile)
        self._optimizer.step()
        if (names := (*LOSS_NAMES, *terms)) not in self._totals:
            self._totals[names] = torch.zeros_like(figures)
        self._totals[names] += figures.detach()

    def _precision(self) -> Any:
        if self.passes != "half":
            return nullcontext()
        return torch.autocast(self.device.type, torch.bfloat16, cache_enabled=False)

    def revive(self, window: Window) -> None:
        """Revives the value head's dead units. Tied units then all copy the first of them."""
        rows = window.spread_over_newest(window.size, _REVIVAL_ROWS)
        with capture_lock:
            revive_value_units(self.model, rows["observations"])
        for tie in self._ties:
            tie.make_equal()

    def try_graph(self, window: Window, config: OptimizerConfig) -> str | None:
        """Trains copies with a graph and without. Returns why a graph cannot be used, or None."""
        config = config.model_copy(update={"rate": min(config.rate, 1e-2), "divergence": 1e30})

        def trial(uses_graphs: bool) -> tuple[float, float, str | None]:
            settings = self.algorithm, config.name, self._augmentation, self.device, self.passes
            spare = Learner(copy_module(self.model), *settings)
            spare.uses_graphs, fresh = uses_graphs, fresh_samples(window, window.size)
            learn = partial(spare.learn, window, fresh, _TRIAL_STEPS, config, 0, lambda _: None)
            try:
                with seeded(0, self.device):
                    early, late = learn()["loss"], learn()["loss"]
                return early, late, spare._steps[1].failure if spare._steps else None
            except DivergenceError:
                return 0, 0, "its trial diverged"
            finally:
                spare.drop_graph()

        # The graph goes first, since cuDNN keeps the algorithms that it has first chosen.
        (_, found, failure), (early, expected, _) = trial(True), trial(False)
        if not failure and abs(found - expected) > 0.02 * expected + abs(early - expected) / 2:
            failure = "a graph of it did not learn as the step itself does"
        self.uses_graphs = failure is None
        return failure

    def _set_rate(self, config: OptimizerConfig, used: float, fresh_loss: float) -> float:
        multiplier = decay(config, used)
        if config.schedule == "halving":
            self._halving.record(fresh_loss, config.halving_period)
            multiplier = self._halving.multiplier
        set_rates(self._optimizer, config, multiplier)
        return multiplier

    @torch.no_grad()
    def value_of(self, observations: Tensor) -> Tensor:
        """[N], for a game with one value."""
        with capture_lock:
            return self.model.for_canonical_input().eval().views(observations)[1].float().flatten()

    def _check(self, loss: float, limit: float, after: Prediction) -> None:
        sizes = torch._foreach_norm([t.detach() for t in (*self._parameters, *after)], torch.inf)
        finite = bool(torch.stack([size.float() for size in sizes]).isfinite().all())
        if not (finite and loss <= limit):
            sign = f"the loss reached {loss:.4g}" if finite else "the net is no longer finite"
            raise DivergenceError(
                f"training diverged: {sign}. The last good weights are kept; "
                "resume with a lower optimizer.rate"
            )

    def snapshot(self, device: torch.device) -> Model:
        """A copy of the model that nothing will change."""
        self.model.zero_grad()
        return copy_module(self.model).to(device).eval()

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """For a checkpoint: copies of all its tensors but the weights, and its other data."""
        tensors = prefixed("optimizer", optimizer_tensors(self._optimizer))
        tensors["gradient_norms"] = self._clip.known_norms()
        info: dict[str, Any] = {"model": self.model.spec.model_dump()}
        info |= {"halving": asdict(self._halving), "last_loss": self._last_loss}
        if self.model.spec.value_range is None:
            info["scaled_values"] = True
        if self.algorithm.own_loss:
            info["own_loss"] = True
        return {name: tensor.clone() for name, tensor in tensors.items()}, info

    def restore(self, checkpoint: TensorFile, run: Path, has_grown: bool) -> None:
        """Restores all but the weights from a checkpoint of the folder `run`."""
        info, norms = checkpoint.info, checkpoint.tensors["gradient_norms"]
        if info.get("own_loss") and not self.algorithm.own_loss:
            how = advice(python="train(loss=...)", command="--loss FILE.py:FUNCTION")
            raise ValueError(f"{run} trains on a loss of your own: resume with {how}")
        if self.algorithm.own_loss and not info.get("own_loss"):
            raise ValueError(
                f"{run} trains on the usual loss; for your own, train into a new folder with this "
                "one as init"
            )
        self._halving = Halving(info["halving"]["multiplier"])
        if has_grown:
            return
        # The optimiser's moments are stored by position, so they fit only the same weights.
        if (before := norms.shape[1]) != (now := len(self._parameters)):
            raise ValueError(
                f"{run} trains {before} of the net's tensors, and now {now} are not "
                "frozen; freeze the same ones, or train into a new folder with this one as init"
            )
        restore_optimizer(self._optimizer, checkpoint.group("optimizer"))
        self._clip.norms = norms.to(self.device)
        self._halving, self._last_loss = Halving(**info["halving"]), info["last_loss"]


def fresh_samples(window: Window, newest: int) -> Samples:
    return window.spread_over_newest(newest, _FRESH_ROWS)


@torch.no_grad()
def _predict(net: Model, samples: Samples) -> Prediction:
    with capture_lock:  # A copy, since a user's net may write to its input.
        views, values = net.eval().views(samples["observations"].clone())
    return Prediction.of(views, values.detach(), samples)  # They may be a view of a weight.
