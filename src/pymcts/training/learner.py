"""The loss, and an iteration's gradient steps on the replay window."""

import copy
import logging
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from pymcts._support.advice import advice
from pymcts.errors import Error, EvaluatorError
from pymcts.nn import (
    Model,
    NativeTraining,
    Symmetries,
    TensorFile,
    captures,
    copy_module,
    free_memory,
    pack_model,
    prefixed,
    send,
    tensor_pair,
    unnormalised_block_ends,
    weight_ties,
)
from pymcts.runs import Row, optimizer_tensors, restore_optimizer
from pymcts.search import NotCoveredError
from pymcts.training.config import OptimizerConfig
from pymcts.training.optimizers import Halving, Muon, clip_to_quantile, decay
from pymcts.training.own_loss import Loss, loss_terms, outputs_for_loss
from pymcts.training.replay import PackedSamples, Samples
from pymcts.training.value_units import small_inputs, spread, standard_units, unbounded_value_layer

log = logging.getLogger("pymcts")

LOSS_NAMES = ("loss", "entropy", "value_loss", "policy_loss")
MOST_FRESH_ROWS = 256  # The most new samples on which the net is measured, twice an iteration.
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "muon": Muon,
    "sgd": torch.optim.SGD,
}


class DivergenceError(Error):
    """The loss blew up. Nothing from that iteration's steps was saved."""


class Prediction(NamedTuple):
    log_policy: Tensor  # [N, views, actions]; sums to 1 over the legal actions of all views
    values: Tensor  # [N, values]


class Forward(NamedTuple):
    prediction: Prediction
    samples: Samples
    """Those that the prediction is for."""
    terms: dict[str, Tensor]
    """If there are any, their sum takes the place of the usual loss."""


def predict(model: Model, samples: Samples) -> Prediction:
    return as_prediction(*model.views(samples.observations), samples)


def as_prediction(views: list[Tensor], values: Tensor, samples: Samples) -> Prediction:
    if views[0].shape != samples.legal.shape or values.numel() != samples.values.numel():
        raise EvaluatorError(
            f"the net returned logits {list(views[0].shape)} and values {list(values.shape)}; "
            f"expected {list(samples.legal.shape)} and {list(samples.values.shape)}"
        )
    # A finite fill: -inf times a zero target is NaN.
    logits = torch.stack(views, 1).float().masked_fill(~samples.legal.unsqueeze(1), -1e9)
    log_policy = logits.flatten(1).log_softmax(1).view_as(logits)
    return Prediction(log_policy, values.float().reshape(samples.values.shape))


def losses(prediction: Prediction, samples: Samples, value_weight: float, scale: float) -> Tensor:
    """The figures of LOSS_NAMES. Value errors are measured in units of `scale`."""
    log_policy, values = prediction
    policy_loss = -(samples.policies * log_policy.mean(1)).sum(1).mean()
    value_loss = ((values - samples.values) / scale).square().mean()
    with torch.no_grad():
        entropy = -(log_policy.exp() * log_policy).sum((1, 2)).mean()
    return torch.stack([policy_loss + value_weight * value_loss, entropy, value_loss, policy_loss])


class Learner:
    """Owns the model in training and its optimiser. Draws from torch's global generator."""

    _rows_per_sample = 1
    """How many consecutive rows of the window a batch has for each position."""

    def __init__(
        self,
        model: Model,
        name: str,
        augmentation: Symmetries | None,
        device: torch.device,
        native: bool = False,
        own_loss: Loss | None = None,
        half: bool = False,
    ) -> None:
        """With `native`, the net's passes run in the native runtime, which must cover them.

        With `half`, they run in bfloat16. The weights and the loss stay in float32.
        """
        self.model = model.to(device)
        self.device = device
        self.native = native
        self.half = half
        self.own_loss = own_loss
        self.threads: Callable[[], int] = lambda: 1
        """How many the native runtime may use for the next pass."""
        # Channels last is faster, but breaks view() in a user's net, and batch norm on MPS.
        is_usual = model.spec.net is not None and model.spec.algorithm != "muzero"
        if is_usual and not native and device.type != "mps":
            model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._net = model.for_canonical_input()  # The replay holds canonical samples for it.
        self._augmentation = augmentation and copy.deepcopy(augmentation).to(device)
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._ties = weight_ties(model.net, model.spec.net)
        options = {"block_ends": unnormalised_block_ends(model.net)} if name == "muon" else {}
        self._optimizer = OPTIMIZERS[name](self._parameters, fused=True, **options)
        self._has_warned_of_units = self._has_warned_of_memory = False
        self._norms = torch.empty(0, len(self._parameters), device=device)
        self._halving = Halving()
        self._last_loss = 0.0

    def learn(
        self,
        window: PackedSamples,
        fresh: PackedSamples,
        config: OptimizerConfig,
        used: float,
        advance: Callable[[float], None],
    ) -> Row:
        """Takes one iteration's steps, and returns their metrics.

        The net is measured on `fresh`, the iteration's new samples, before and after the steps.
        `used` is the share of the run's budget that is used, which sets the learning rate.
        """
        rows = config.epochs * window.size if config.epochs else config.reuse * fresh.size
        steps = config.steps or max(round(rows / config.batch_size), 1)
        newest = fresh if fresh.size else window
        spaced = torch.arange(0, newest.size, -(-newest.size // MOST_FRESH_ROWS))
        probe = newest.unpacked(spaced).to(self.device)
        before = self._predict(probe)
        scale = self._value_scale(window, before.values - probe.values)
        unseen = losses(before, probe, config.value_weight, scale).tolist()
        multiplier = self._set_rate(config, used, unseen[0])

        # A user's loss sees values in the game's own units.
        if self.own_loss or (layer := unbounded_value_layer(self.model)) is None:
            seen = self._take_steps(window, steps, config, scale, advance)
        else:
            with (
                small_inputs(self._net, probe.observations),
                standard_units(layer, window.values, scale) as values,
            ):
                seen = self._take_steps(window._replace(values=values), steps, config, 1, advance)

        after = self._predict(probe)
        final = losses(after, probe, config.value_weight, scale)[0].item()
        limit = config.divergence * max(self._last_loss, unseen[0], 0.1)
        # The training loss is measured before each step, so only `final` shows the last one's harm.
        self._check(max(seen["loss"], final), limit, after)
        self._last_loss = seen["loss"]
        self._warn_of_units(after.values, probe.values)
        return {
            **seen,
            **_change(before, after, probe),
            "lr_multiplier": multiplier,
            **{f"v_{name}": value for name, value in zip(LOSS_NAMES, unseen, strict=True)},
            "steps": steps,
        }

    def _take_steps(
        self,
        window: PackedSamples,
        steps: int,
        config: OptimizerConfig,
        scale: float,
        advance: Callable[[float], None],
    ) -> Row:
        """Returns the means of LOSS_NAMES, and of the terms of a user's loss.

        Nothing is read from the device before the last step, so its queue never runs dry.
        """
        net = self._fastest_net().train()
        totals: dict[str, Any] = defaultdict(float)
        for batch in self._batches(self._placed(window), config.batch_size, steps):
            with captures.launching():
                figures = self._step(net, batch, config, scale)
            for name, figure in figures.items():
                totals[name] += figure.detach()
            advance(1 / steps)
        return {name: float(total / steps) for name, total in totals.items()}

    def _placed(self, window: PackedSamples) -> PackedSamples:
        """On the device, unless that would leave too little room for the steps."""
        if self.device.type == "cpu" or 2 * window.nbytes <= free_memory(self.device):
            return window.to(self.device)
        if not self._has_warned_of_memory:
            self._has_warned_of_memory = True
            log.warning(
                "the window (%.0f MB) is too large for %s, so each batch is sent to it; a lower "
                "data.window_mb would be faster",
                window.nbytes / 2**20,
                self.device,
            )
        return window

    def _batches(self, window: PackedSamples, size: int, steps: int) -> Iterator[Samples]:
        """Full batches, without repeats until the window is used up. Many are made at once.

        The CPU draws their rows and symmetries, so they are the same on every device.
        """
        size = max(min(size, window.size), 2)  # Batch norm cannot train on one row.
        length = self._rows_per_sample
        at_once = max(window.rows_per_block // (size * length), 1)
        order = torch.empty(0, dtype=torch.long)
        for done in range(0, steps, at_once):
            count = size * min(at_once, steps - done)
            while len(order) < count:
                order = torch.cat([order, torch.randperm(window.size)])
            rows = (order[:count, None] + torch.arange(length)).flatten() % window.size
            block, order = window.unpacked(rows).to(self.device), order[count:]
            if symmetries := self._augmentation:
                which = torch.randint(symmetries.count, [count]).repeat_interleave(length)
                block = block.turned(symmetries, send(which, self.device))
            # Copies, since a user's net or loss may write to its batch, or call view() on it.
            for batch in zip(
                *(torch.split(column, size * length) for column in block), strict=True
            ):
                yield Samples(*(column.clone() for column in batch))

    def _fastest_net(self) -> Model:
        """Only torch can run the hooks with which `small_inputs` sometimes rescales a layer."""
        if self.native:
            with suppress(NotCoveredError):
                return self._net.with_net(NativeTraining(self._net, self.threads))
        return self._net

    def _step(
        self, net: Model, batch: Samples, config: OptimizerConfig, scale: float
    ) -> dict[str, Tensor]:
        """The usual figures are measured under any loss, so that runs can be compared."""
        prediction, samples, terms = self._forward(net, batch)
        figures = losses(prediction, samples, config.value_weight, scale)
        self._optimizer.zero_grad()
        torch.autograd.backward(torch.stack([*terms.values()]).sum() if terms else figures[0])
        for tie in self._ties:
            tie.share_gradient()
        if config.clip_quantile is not None:
            self._norms = clip_to_quantile(
                self._parameters, self._norms, config.clip_quantile, config.clip_history
            )
        self._optimizer.step()
        return dict(zip(LOSS_NAMES, figures.detach(), strict=True)) | terms

    def _forward(self, model: Model, batch: Samples) -> Forward:
        if self.own_loss is None:
            with torch.autocast(self.device.type, torch.bfloat16) if self.half else nullcontext():
                views, values = model.views(batch.observations)
            return Forward(as_prediction(views, values, batch), batch, {})
        outputs = outputs_for_loss(model, batch.observations)
        logits, values = tensor_pair(outputs)
        prediction = as_prediction([logits.detach()], values.detach(), batch)
        return Forward(prediction, batch, loss_terms(self.own_loss, outputs, batch))

    def _set_rate(self, config: OptimizerConfig, used: float, fresh_loss: float) -> float:
        multiplier = decay(config, used)
        if config.schedule == "halving":
            self._halving.record(fresh_loss, config.halving_period)
            multiplier = self._halving.multiplier
        group = self._optimizer.param_groups[0]
        group.update(lr=config.rate * multiplier, weight_decay=config.weight_decay)
        if config.name == "sgd":
            group["momentum"] = config.momentum
        else:
            group["betas"] = (config.momentum, 0.999)
        return multiplier

    @torch.no_grad()
    def value_of(self, observations: Tensor) -> Tensor:
        """[N], for a game with one value."""
        return self._net.eval().views(send(observations, self.device))[1].float().flatten()

    def _predict(self, samples: Samples) -> Prediction:
        with torch.no_grad():
            log_policy, values = predict(self._fastest_net().eval(), samples)
        return Prediction(log_policy, values.detach())  # A view of a parameter still asks for grad.

    def _value_scale(self, window: PackedSamples, errors: Tensor) -> float:
        """The unit of the value loss: half of the game's range, or else the spread of its returns.

        If the net's errors are larger than that spread, they are the unit instead, so that their
        gradients do not drown the policy's.
        """
        if ends := self.model.spec.value_range:
            return (ends[1] - ends[0]) / 2
        return max(spread(window.values), _size(errors)) or 1

    def _warn_of_units(self, values: Tensor, targets: Tensor) -> None:
        """A user's net cannot be rescaled from outside, and is slow to reach far-off values."""
        if self.model.spec.net is not None or self._has_warned_of_units:
            return
        size, deviation = _size(targets), spread(targets.cpu())
        if deviation and not 0.03 < size < 30 and _size(values - targets) > deviation:
            self._has_warned_of_units = True
            log.warning(
                "your net's values are far from this game's returns, and will be slow to reach "
                "them. End its value head with `value * %.3g + %.3g`",
                deviation,
                targets.mean().item(),
            )

    def _check(self, loss: float, limit: float, after: Prediction) -> None:
        finite = bool(torch.stack([t.isfinite().all() for t in (*self._parameters, *after)]).all())
        if not (finite and loss <= limit):
            sign = f"the loss reached {loss:.4g}" if finite else "the net is no longer finite"
            raise DivergenceError(
                f"training diverged: {sign}. The last good weights are kept; "
                "resume with a lower optimizer.rate"
            )

    def snapshot(self, weights: Mapping[str, Tensor] | None = None) -> Model:
        """A copy of the model on the CPU that nothing will change, with `weights` if given."""
        self.model.zero_grad()
        model = copy_module(self.model).to(torch.device("cpu")).eval()
        if weights:
            model.load_state_dict(weights)
        return model

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The learner's part of a checkpoint: its tensors, and its other data."""
        model, optimizer = pack_model(self.model), optimizer_tensors(self._optimizer)
        tensors = {**model.tensors, **prefixed("optimizer", optimizer)}
        info = {**model.info, "halving": asdict(self._halving), "last_loss": self._last_loss}
        if self.model.spec.value_range is None:
            info["scaled_values"] = True
        if self.own_loss:
            info["own_loss"] = True
        return tensors | {"gradient_norms": self._norms}, info

    def restore(self, checkpoint: TensorFile, run: Path) -> None:
        """Restores all but the weights from a checkpoint of the folder `run`."""
        if checkpoint.info.get("own_loss") and self.own_loss is None:
            how = advice(python="train(loss=...)", command="--loss FILE.py:FUNCTION")
            raise ValueError(f"{run} trains on a loss of your own: resume with {how}")
        if self.own_loss and not checkpoint.info.get("own_loss"):
            raise ValueError(
                f"{run} trains on the usual loss; for your own, train into a new folder with this "
                "one as init"
            )
        # The optimiser's moments are stored by position, so they fit only the same weights.
        before, now = checkpoint.tensors["gradient_norms"].shape[1], len(self._parameters)
        if now != before:
            raise ValueError(
                f"{run} trains {before} of the net's tensors, and now {now} are not "
                "frozen; freeze the same ones, or train into a new folder with this one as init"
            )
        if self.model.spec.value_range is None and "scaled_values" not in checkpoint.info:
            # Release 0.1 left this loss unscaled. Its moments would stall the optimiser for long.
            log.warning("%s is from pymcts 0.1, whose loss differs; restarting its optimiser", run)
            self._halving = Halving(checkpoint.info["halving"]["multiplier"])
            return
        restore_optimizer(self._optimizer, checkpoint.group("optimizer"))
        self._norms = checkpoint.tensors["gradient_norms"].to(self.device)
        self._halving = Halving(**checkpoint.info["halving"])
        self._last_loss = checkpoint.info["last_loss"]


def _change(old: Prediction, new: Prediction, samples: Samples) -> dict[str, float]:
    """The metrics that show how far the steps moved the policy and the values."""
    divergence = (old.log_policy.exp() * (old.log_policy - new.log_policy)).sum((1, 2)).mean()
    figures = {"kl": float(divergence)}
    if variance := float(samples.values.var(unbiased=False)):
        for name, values in (("old", old.values), ("new", new.values)):
            error = float((samples.values - values).var(unbiased=False))
            figures[f"explained_var_{name}"] = 1 - error / variance
    return figures


def _size(numbers: Tensor) -> float:
    """The root mean square."""
    return float(numbers.cpu().double().square().mean().sqrt())
