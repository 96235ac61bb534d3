"""Reads a file of settings, with what it meant to the release that wrote it."""

import logging
import os

from pymcts._support.settings import Table, merge, read_toml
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
