"""A POMO run and its folder: epochs, validation, checkpoints and resuming."""

import logging
import math
import os
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from pymcts._support.arguments import real
from pymcts._support.settings import read_toml
from pymcts.errors import FileError
from pymcts.nn import RUN_MODEL, load_weights, prefixed
from pymcts.runs.checkpoints import Checkpoints
from pymcts.runs.guard import guard
from pymcts.runs.metrics import MetricsFile, Row
from pymcts.runs.optimizer_state import optimizer_tensors, restore_optimizer
from pymcts.tsp.config import TrainConfig, read_recipe
from pymcts.tsp.decoding import torch_pool
from pymcts.tsp.network import CHECKPOINT, Policy, load_policy, pack_policy
from pymcts.tsp.pomo import train_epoch, validate

log = logging.getLogger("pymcts")

KEPT_CHECKPOINTS = 3


def train(
    out: str | os.PathLike[str],
    settings: Mapping[str, Any] | None = None,
    *,
    recipe: str | None = None,
    init: str | os.PathLike[str] | None = None,
    minutes: float | None = None,
    threads: int | None = None,
    on_step: Callable[[int, float], None] | None = None,
    on_epoch: Callable[[Row], None] | None = None,
) -> Policy:
    """Trains into the folder `out`, or resumes it, and returns the best policy so far.

    `settings` override the recipe, which overrides the folder's own. No epoch begins after
    `minutes`. `on_step` gets the epoch and the share of the run that is done.
    """
    folder = Path(out)
    limit = math.inf if minutes is None else 60 * real("minutes", minutes, exclusive=True)
    config = _configure(folder, recipe, settings or {})
    policy = _initial_policy(config, init)
    with torch_pool(threads, config.shards) as pool, guard(folder) as should_stop:
        run = _Run(folder, config, policy)
        if run.epoch and init is not None:
            log.warning("resuming %s after epoch %d, so %s is not used", folder, run.epoch, init)
        began = time.monotonic()

        def report(epochs_done: float) -> None:
            if on_step:
                used = (time.monotonic() - began) / limit
                on_step(run.epoch + 1, min(1, max(epochs_done / config.epochs, used)))

        while run.epoch < config.epochs:
            row = run.next_epoch(pool, report)
            if on_epoch:
                on_epoch(row)
            if should_stop() or time.monotonic() - began >= limit:
                break
    return load_policy(folder)


def improves_every_size(lengths: Mapping[str, float], best: Mapping[str, float]) -> bool:
    return all(length < best.get(name, math.inf) for name, length in lengths.items())


class _Run:
    def __init__(self, folder: Path, config: TrainConfig, policy: Policy) -> None:
        self.folder, self.config, self.policy = folder, config, policy
        self.optimizer = torch.optim.Adam(
            policy.parameters(),
            betas=(0.9, config.adam_beta2),
            weight_decay=config.weight_decay,
            fused=True,
        )
        self.checkpoints = Checkpoints(folder / "checkpoints", CHECKPOINT)
        self.epoch, self.seconds = 0, 0.0
        self.best: dict[str, float] = {}  # the validation lengths of the run's model file
        self._resume()
        self.metrics = MetricsFile(folder / "metrics.csv", keep_through=self.epoch)
        config.write(folder / "config.toml")

    def next_epoch(self, pool: Executor, report: Callable[[float], None]) -> Row:
        config, began, steps = self.config, time.monotonic(), []
        for figures in train_epoch(self.policy, self.optimizer, config, self.epoch + 1, pool):
            steps.append(figures)
            report(self.epoch + len(steps) / config.batches)
        scores = validate(self.policy, config.validation)
        improved = self._keep_if_best(scores)
        self.epoch += 1
        self.seconds += time.monotonic() - began
        row = {"iteration": self.epoch, "seconds": self.seconds, "rate": config.rate(self.epoch)}
        row |= {name: fmean(step[name] for step in steps) for name in steps[0]}
        row |= scores | {"best": improved}
        self.metrics.append(row)
        self._save()
        return row

    def _keep_if_best(self, scores: Row) -> bool:
        lengths = {name: value for name, value in scores.items() if name.startswith("length_")}
        if not improves_every_size(lengths, self.best):
            return False
        pack_policy(self.policy).write(self.folder / RUN_MODEL)
        self.best = lengths
        return True

    def _save(self) -> None:
        model = pack_policy(self.policy)
        tensors = {**model.tensors, **prefixed("optimizer", optimizer_tensors(self.optimizer))}
        info = {**model.info, "epoch": self.epoch, "seconds": self.seconds}
        self.checkpoints.save(self.epoch, tensors, info)
        self.checkpoints.prune(KEPT_CHECKPOINTS)

    def _resume(self) -> None:
        if (file := self.checkpoints.newest()) is not None:
            if file.info["net"] != self.config.net.model_dump():
                raise ValueError(f"{self.folder} holds another network; train into a new folder")
            load_weights(self.policy, file.group("policy"), str(self.folder))
            restore_optimizer(self.optimizer, file.group("optimizer"))
            self.epoch, self.seconds = file.info["epoch"], file.info["seconds"]
        # Measured again, because the validation sets may have changed. It must be beaten even if
        # the checkpoints are gone.
        if (self.folder / RUN_MODEL).exists():
            best = load_policy(self.folder).to(self.policy.device)
            self.best = validate(best, self.config.validation)
        elif self.epoch:
            self._keep_if_best(validate(self.policy, self.config.validation))


def _configure(folder: Path, recipe: str | None, settings: Mapping[str, Any]) -> TrainConfig:
    stored = read_toml(folder / "config.toml") if (folder / "config.toml").exists() else {}
    if "curriculum" not in stored and (stored or (folder / RUN_MODEL).exists()):
        raise FileError(f"{folder} holds something other than a TSP run")
    return TrainConfig.from_tables(stored, read_recipe(recipe) if recipe else {}, settings)


def _initial_policy(config: TrainConfig, init: str | os.PathLike[str] | None) -> Policy:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(config.seed)
        policy = Policy(config.net) if init is None else load_policy(init)
    if policy.config != config.net:
        raise ValueError(f"{init} has the network {policy.config}, but the run has {config.net}")
    try:
        return policy.to(config.device)
    except (RuntimeError, AssertionError) as error:  # torch asserts when built without CUDA
        raise ValueError(f"cannot use device {config.device!r}: {error}") from error
