"""The files of a run. They are written so that a run may die at any moment."""

import logging
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pymcts._support.files import NewerFormatError
from pymcts.errors import FileError
from pymcts.nn import RUN_MODEL
from pymcts.runs.checkpoints import Checkpoints
from pymcts.runs.metrics import Row
from pymcts.training.samples import Samples

log = logging.getLogger("pymcts")


@dataclass
class Counters:
    """Where a run stands. With the seed, they fix every random number still to come."""

    iteration: int = 0
    games: int = 0
    seconds: float = 0
    accepted: int = 0
    """The iteration whose weights play."""
    best: int = 0
    best_score: float = 0
    window_from: int = 0
    """The window is the last `window_size` samples of the replay files from this one on."""
    window_size: int = 0

    def to_info(self) -> dict[str, Any]:
        return {"counters": asdict(self)}

    @classmethod
    def from_info(cls, info: Mapping[str, Any]) -> "Counters":
        return cls(**info["counters"])


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics = path / "metrics.csv"
        self.model = path / RUN_MODEL
        self.untrained = path / "untrained.safetensors"
        self.reference = path / "reference.safetensors"
        self.rules = path / "rules.safetensors"
        self.checkpoints = Checkpoints(path / "checkpoints")
        self.replay = Checkpoints(path / "replay", "replay")

    def save_samples(self, iteration: int, samples: Samples, figures: Row) -> None:
        self.replay.save(iteration, samples._asdict(), figures)

    def load_samples(self, iteration: int, otherwise: str) -> tuple[Samples, Row] | None:
        """An iteration's self-play. If it is unreadable, warns of what happens `otherwise`."""
        try:
            file = self.replay.load(iteration)
        except NewerFormatError:
            raise
        except FileError as error:
            log.warning("%s; %s", error, otherwise)
            return None
        return Samples(**file.tensors), dict(file.info)

    def load_window(self, counters: Counters) -> Samples | None:
        if not counters.window_size:
            return None
        numbers = range(counters.window_from, counters.iteration + 1)
        files = (self.load_samples(number, "going on without its samples") for number in numbers)
        parts = [file[0] for file in files if file]
        return Samples.join(parts).rows(slice(-counters.window_size, None)) if parts else None

    def prune(self, counters: Counters, keep: int, replay_from: int) -> None:
        # The newest by number may be damaged leftovers from before a resume.
        recent = range(counters.iteration - keep + 1, counters.iteration + 1)
        self.checkpoints.prune(keep, spare={counters.best, *recent})
        for number in self.replay.iterations():
            if number < replay_from:
                self.replay.path(number).unlink()


def default_folder(game_name: str) -> Path:
    return Path("runs", re.sub(r"[\W_]+", "-", game_name.replace("=", "")).strip("-")[:100])
