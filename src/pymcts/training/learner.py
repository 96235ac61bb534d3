"""Gradient steps on the replay window."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from pymcts.errors import Error
from pymcts.nn import Model, Symmetries, TensorFile, prefixed
from pymcts.runs.metrics import Row
from pymcts.runs.optimizer_state import optimizer_tensors, restore_optimizer
from pymcts.training.clipping import clip_to_quantile
from pymcts.training.config import OptimizerConfig
from pymcts.training.losses import LOSS_NAMES, Prediction, change, losses, predict
from pymcts.training.muon import Muon
from pymcts.training.samples import Samples
from pymcts.training.schedule import Halving, decay
from pymcts.training.value_units import spread, standard_units, unbounded_value_layer

log = logging.getLogger("pymcts")

MOST_FRESH_ROWS = 1024
OPTIMIZERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adam": torch.optim.Adam,
    "adamw": torch.optim.AdamW,
    "muon": Muon,
    "sgd": torch.optim.SGD,
}


class DivergenceError(Error):
    """The loss blew up. Nothing from that iteration's steps was saved."""


class Learner:
    """Owns the model in training and its optimiser. Draws from torch's global generator."""

    def __init__(
        self, model: Model, name: str, augmentation: Symmetries | None, device: torch.device
    ) -> None:
        self.model = model.to(device)
        if model.spec.net is not None:  # A user's net may call view(), which this layout breaks.
            model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._net = model.for_canonical_input()  # The replay holds canonical samples for it.
        self._device = device
        self._augmentation = augmentation
        self._parameters = [p for p in model.parameters() if p.requires_grad]
        self._optimizer = OPTIMIZERS[name](self._parameters, fused=True)
        self._has_warned_of_units = False
        self._norms = torch.empty(0, len(self._parameters), device=device)
        self._halving = Halving()
        self._last_loss = 0.0

    def learn(
        self,
        window: Samples,
        fresh: Samples,
        config: OptimizerConfig,
        used: float,
        advance: Callable[[float], None],
    ) -> Row:
        """One iteration's steps. `fresh` is its new samples; `used` is the budget's share."""
        rows = config.epochs * window.size if config.epochs else config.reuse * fresh.size
        steps = config.steps or max(round(rows / config.batch_size), 1)
        probe = fresh if fresh.size else window
        probe = probe.rows(slice(None, None, -(-probe.size // MOST_FRESH_ROWS))).to(self._device)
        before = self._predict(probe)
        scale = self._value_scale(window, before.values - probe.values)
        unseen = losses(before, probe, config.value_weight, scale).tolist()
        multiplier = self._set_rate(config, used, unseen[0])

        if (layer := unbounded_value_layer(self.model)) is None:
            seen = self._take_steps(window, steps, config, scale, advance)
        else:
            with standard_units(layer, window.values, scale) as values:
                seen = self._take_steps(window._replace(values=values), steps, config, 1, advance)

        after = self._predict(probe)
        final = losses(after, probe, config.value_weight, scale)[0].item()
        limit = config.divergence * max(self._last_loss, unseen[0], 0.1)
        self._check(max(seen[0], final), limit, after)  # `seen` cannot show the last step's harm.
        self._last_loss = seen[0]
        self._warn_of_units(after.values, probe.values)
        return {
            **dict(zip(LOSS_NAMES, seen, strict=True)),
            **change(before, after, probe),
            "lr_multiplier": multiplier,
            **{f"v_{name}": value for name, value in zip(LOSS_NAMES, unseen, strict=True)},
            "steps": steps,
        }

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """All but the weights, for a checkpoint."""
        tensors = prefixed("optimizer", optimizer_tensors(self._optimizer))
        info = {"halving": asdict(self._halving), "last_loss": self._last_loss}
        return tensors | {"gradient_norms": self._norms}, info

    def restore(self, checkpoint: TensorFile) -> None:
        restore_optimizer(self._optimizer, checkpoint.group("optimizer"))
        self._norms = checkpoint.tensors["gradient_norms"].to(self._device)
        self._halving = Halving(**checkpoint.info["halving"])
        self._last_loss = checkpoint.info["last_loss"]

    def _predict(self, samples: Samples) -> Prediction:
        with torch.no_grad():
            log_policy, values = predict(self._net.eval(), samples)
        return Prediction(log_policy, values.detach())  # A view of a parameter still asks for grad.

    def _value_scale(self, window: Samples, errors: Tensor) -> float:
        """The unit of the value loss: half of the game's range, or else the spread of its returns.

        Errors that are larger still take its place, or their gradients would drown the policy's.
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

    def _take_steps(
        self,
        window: Samples,
        steps: int,
        config: OptimizerConfig,
        scale: float,
        advance: Callable[[float], None],
    ) -> list[float]:
        """Returns the means of LOSS_NAMES."""
        self._net.train()
        total = torch.zeros(len(LOSS_NAMES), device=self._device)
        for batch in self._batches(window, config.batch_size, steps):
            total += self._step(batch, config, scale)
            advance(1 / steps)
        return (total / steps).tolist()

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

    def _batches(self, window: Samples, size: int, steps: int) -> Iterator[Samples]:
        """Full batches, without repeats until the window is used up."""
        size = max(min(size, window.size), 2)  # Batch norm cannot train on one row.
        order = torch.empty(0, dtype=torch.long)
        for _ in range(steps):
            while len(order) < size:
                order = torch.cat([order, torch.randperm(window.size)])
            batch, order = window.rows(order[:size]), order[size:]
            if symmetries := self._augmentation:
                batch = batch.turned(symmetries, torch.randint(symmetries.count, [size]))
            yield batch.to(self._device)

    def _step(self, batch: Samples, config: OptimizerConfig, scale: float) -> Tensor:
        figures = losses(predict(self._net, batch), batch, config.value_weight, scale)
        self._optimizer.zero_grad()
        torch.autograd.backward(figures[0])
        if config.clip_quantile is not None:
            self._norms = clip_to_quantile(
                self._parameters, self._norms, config.clip_quantile, config.clip_history
            )
        self._optimizer.step()
        return figures.detach()

    def _check(self, loss: float, limit: float, after: Prediction) -> None:
        finite = all(tensor.isfinite().all() for tensor in (*self._parameters, *after))
        if not (finite and loss <= limit):
            sign = f"the loss reached {loss:.4g}" if finite else "the net is no longer finite"
            raise DivergenceError(
                f"training diverged: {sign}. The last good weights are kept; "
                "resume with a lower optimizer.rate"
            )


def _size(numbers: Tensor) -> float:
    """The root mean square."""
    return float(numbers.cpu().double().square().mean().sqrt())
