"""A POMO run and its folder: epochs, validation, checkpoints and resuming."""

import logging
import math
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import torch

from pymcts._support.arguments import real
from pymcts._support.settings import read_toml
from pymcts.errors import FileError
from pymcts.nn.devices import choose_device, seeded
from pymcts.nn.storage.tensors import load_weights, prefixed
from pymcts.runs.checkpoints import optimizer_tensors, restore_optimizer
from pymcts.runs.metrics import Row
from pymcts.runs.run import Budget, Run, RunFolder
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
    `minutes`, and Ctrl-C ends the run at once. `on_step` gets the epoch and the share of the run
    that is done.
    """
    if minutes is not None:
        minutes = real("minutes", minutes, exclusive=True)
    folder = RunFolder(Path(out), CHECKPOINT)
    config = _configure(folder, recipe, settings or {})
    policy = _initial_policy(config, init)
    with torch_pool(threads, config.shards, policy.device) as pool, Run(folder) as run:
        trainer = _Trainer(folder, config, policy, pool)
        if trainer.epoch and init is not None:
            log.warning("resuming %s after epoch %d, so %s is not used", out, trainer.epoch, init)
        run.begin(config, trainer.epoch)
        budget, expected_seconds = Budget(config.epochs, minutes), None
        iterate = partial(trainer.iterate, budget, on_step or (lambda *_: None))
        while not run.should_stop() and budget.allows(trainer.epoch + 1, expected_seconds):
            row = run.step(iterate, trainer.save_checkpoint)
            expected_seconds = 0  # An epoch may end after the time limit, if it begins before.
            if row and on_epoch:
                on_epoch(row)
    if not folder.model.exists():  # The run was stopped before its first epoch had ended.
        return _initial_policy(config, init).cpu()
    return load_policy(folder.path)


class _Trainer:
    def __init__(
        self, folder: RunFolder, config: TrainConfig, policy: Policy, pool: Executor
    ) -> None:
        """Resumes from the folder's newest checkpoint, if it has one."""
        self.folder, self.config, self.policy, self.pool = folder, config, policy, pool
        self.optimizer = torch.optim.Adam(
            policy.parameters(),
            betas=(0.9, config.adam_beta2),
            weight_decay=config.weight_decay,
            fused=True,
        )
        self.epoch, self.seconds = 0, 0.0
        self.best: Row = {}  # The validation scores of the run's model file.
        self.is_best = False  # Whether the present weights are the ones with those scores.
        self._resume()

    def iterate(self, budget: Budget, on_step: Callable[[int, float], None]) -> Row:
        """One epoch and its validation. Returns its row of metrics.csv."""
        config, epoch, began, steps = self.config, self.epoch + 1, budget.seconds, []
        for figures in train_epoch(self.policy, self.optimizer, config, epoch, self.pool):
            steps.append(figures)
            on_step(epoch, budget.used(self.epoch + len(steps) / config.batches))
        scores = validate(self.policy, config.validation)
        self.is_best = _improves_every_size(scores, self.best)
        if self.is_best:
            self.best = scores
        self.epoch = epoch
        self.seconds += budget.seconds - began
        row = {"iteration": epoch, "seconds": self.seconds, "rate": config.rate(epoch)}
        row |= {name: fmean(step[name] for step in steps) for name in steps[0]}
        return row | scores | {"best": self.is_best}

    def save_checkpoint(self) -> None:
        model = pack_policy(self.policy)
        if self.is_best:  # It goes first, since a resumed run would not write it again.
            model.write(self.folder.model)
        tensors = {**model.tensors, **prefixed("optimizer", optimizer_tensors(self.optimizer))}
        info = {**model.info, "epoch": self.epoch, "seconds": self.seconds}
        self.folder.checkpoints.save(self.epoch, tensors, info)
        self.folder.checkpoints.prune(KEPT_CHECKPOINTS)

    def _resume(self) -> None:
        folder, config = self.folder, self.config
        if (file := folder.checkpoints.newest()) is not None:
            if file.info["net"] != config.net.model_dump():
                raise ValueError(f"{folder.path} holds another network; train into a new folder")
            load_weights(self.policy, file.group("policy"), str(folder.path))
            restore_optimizer(self.optimizer, file.group("optimizer"))
            self.epoch, self.seconds = file.info["epoch"], file.info["seconds"]
        if self.epoch and not folder.model.exists():
            pack_policy(self.policy).write(folder.model)
        # The model file is scored again, because the validation sets may have changed. It has to
        # be beaten even if the checkpoints are gone.
        if folder.model.exists():
            self.best = validate(load_policy(folder.path).to(self.policy.device), config.validation)


def _improves_every_size(scores: Row, best: Row) -> bool:
    lengths = [name for name in scores if name.startswith("length_")]
    return all(scores[name] < best.get(name, math.inf) for name in lengths)


def _configure(folder: RunFolder, recipe: str | None, settings: Mapping[str, Any]) -> TrainConfig:
    stored = read_toml(folder.config) if folder.config.exists() else {}
    if "curriculum" not in stored and (stored or folder.model.exists()):
        raise FileError(f"{folder.path} holds something other than a TSP run")
    return TrainConfig.from_tables(stored, read_recipe(recipe) if recipe else {}, settings)


def _initial_policy(config: TrainConfig, init: str | os.PathLike[str] | None) -> Policy:
    with seeded(config.seed):
        policy = Policy(config.net) if init is None else load_policy(init)
    if policy.config != config.net:
        raise ValueError(f"{init} has the network {policy.config}, but the run has {config.net}")
    return policy.to(choose_device(config.device))
