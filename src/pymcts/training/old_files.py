"""Gives the settings and checkpoints of earlier releases today's form, as they are read."""

import logging
import os
from dataclasses import replace
from pathlib import Path

from pymcts._support.settings import Table, merge, read_toml
from pymcts.nn.storage.tensors import TensorFile, prefixed
from pymcts.training.config import STAGED
from pymcts.training.optimizers import CLIP_HISTORY

log = logging.getLogger("pymcts")

_TABLES_OF_A_RUN = {*STAGED, "net", "workers", "symmetry", "evaluation", "log", "stages"}
_OLD_VALUES = {"net.batch_norm": True}  # for a run's file that is older than the setting
_CONSTANTS = {("optimizer", "clip_history"): CLIP_HISTORY, ("evaluation", "gate_every"): 1}


def is_complete(settings: Table) -> bool:
    """Whether they are a run's config.toml, which must take nothing from a later recipe."""
    return settings.keys() >= _TABLES_OF_A_RUN


def read_settings(path: str | os.PathLike[str]) -> Table:
    settings = merge(read_toml(path))
    stages = settings.get("stages")
    for part in (settings, *(stages if isinstance(stages, list) else ())):
        for (name, key), constant in _CONSTANTS.items():
            table = part.get(name) if isinstance(part, dict) else None
            if isinstance(table, dict) and table.pop(key, constant) != constant:
                log.warning("%s sets %s.%s, which is now always %d", path, name, key, constant)
    return merge(_OLD_VALUES, settings) if is_complete(settings) else settings


def current_checkpoint(checkpoint: TensorFile, run: Path) -> TensorFile:
    tensors, info = dict(checkpoint.tensors), dict(checkpoint.info)
    if "taught_until" in info:  # 0.2's mark for a net that could not take the weights of `init`
        info["rehearses"] = True
    if "rated" not in info:  # 0.1 had no ratings, so the curve starts here.
        start = {name: info["counters"][name] for name in ("iteration", "seconds")}
        info["rated"] = [start | {"rating": None}]
        tensors |= prefixed("rated0", checkpoint.group("accepted") or checkpoint.group("model"))
    if info["model"]["value_range"] is None and "scaled_values" not in info:
        # 0.1 left this loss unscaled. Its moments would stall the optimiser for long.
        log.warning("%s is from pymcts 0.1, whose loss differs; restarting its optimiser", run)
        tensors = {name: x for name, x in tensors.items() if not name.startswith("optimizer.")}
        tensors["gradient_norms"] = tensors["gradient_norms"][:0]
        info |= {"halving": {"multiplier": info["halving"]["multiplier"]}, "last_loss": 0.0}
    return replace(checkpoint, tensors=tensors, info=info)
