"""The files of a self-play run, and the checks that they belong to this game and this net."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

from pymcts._support.advice import advice
from pymcts._support.files import NewerFormatError
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.games.native import BUILTIN
from pymcts.games.rules import Rules
from pymcts.nn.growth import can_grow
from pymcts.nn.spec import ModelSpec
from pymcts.nn.storage.tensors import TensorFile
from pymcts.nn.symmetry import Symmetries
from pymcts.runs.checkpoints import Checkpoints
from pymcts.runs.metrics import Row
from pymcts.runs.run import RunFolder
from pymcts.training.replay import replay_file, replay_samples
from pymcts.training.samples import EXTRAS, PackedSamples, Targets

log = logging.getLogger("pymcts")


@dataclass
class Counters:
    """Where a run stands, as a checkpoint has it. With the seed, this fixes every random number."""

    iteration: int = 0
    games: int = 0
    seconds: float = 0
    accepted: int = 0
    """The iteration whose weights play."""
    best: int = 0
    """The strongest iteration so far, whose checkpoint is never pruned."""
    best_score: float = 0
    window_from: int = 0
    """The window is the last `window_size` samples of the replay files from this one on."""
    window_size: int = 0


class TrainingFolder(RunFolder):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.untrained = path / "untrained.safetensors"
        self.reference = path / "reference.safetensors"
        self.rules = path / "rules.safetensors"
        self.skipped_records = path / "skipped_records.txt"
        self.replay = Checkpoints(path / "replay", "replay")

    def save_samples(self, iteration: int, samples: PackedSamples, metrics: Row) -> None:
        replay_file(samples, metrics).write(self.replay.path(iteration))

    def load_samples(self, iteration: int, otherwise: str) -> tuple[PackedSamples, Row] | None:
        """An iteration's self-play. If it is unreadable, warns of what happens `otherwise`."""
        file = _read_or_warn(self.replay.path(iteration), "replay", otherwise)
        return (replay_samples(file), dict(file.info)) if file else None

    def load_window(self, counters: Counters) -> PackedSamples | None:
        if not counters.window_size:
            return None
        numbers = range(counters.window_from, counters.iteration + 1)
        files = (self.load_samples(number, "going on without its samples") for number in numbers)
        parts = [file[0] for file in files if file]
        return PackedSamples.join(parts).last(counters.window_size) if parts else None

    def samples_for_new_run(self, game: Game, name: str, targets: Targets) -> PackedSamples | None:
        """This run's last window, if it is true of `game`. Its iterations count up to 0."""
        checkpoint = self.checkpoints.newest() if self.path.is_dir() else None
        if checkpoint is None or not self._played(game, name, checkpoint.info["model"]["game"]):
            return None
        counters = Counters(**checkpoint.info["counters"])
        if (window := self.load_window(counters)) is None:
            return None
        columns = window.columns | {"iterations": window.columns["iterations"] - counters.iteration}
        for is_wanted, names, use in (
            (targets.extras, EXTRAS, "a loss of your own is offered"),
            (targets.steps, ("steps",), "data.reanalyse needs"),
        ):
            if is_wanted and names[0] not in columns:
                log.warning(
                    "starting from %s, but not its samples: they lack what %s", self.path, use
                )
                return None
            columns = {key: each for key, each in columns.items() if is_wanted or key not in names}
        window = replace(window, columns=columns)
        return window.canonical(Symmetries.of(game)) if targets.canonical else window

    def prune(self, counters: Counters, keep: int, replay_from: int) -> None:
        # Files with higher numbers may be damaged ones from before a resume, and must not count.
        recent = [n for n in self.checkpoints.iterations() if n <= counters.iteration][-keep:]
        self.checkpoints.prune(keep, spare={counters.best, *recent})
        for number in self.replay.iterations():
            if number < replay_from:
                self.replay.delete(number)

    def require_same_model(self, old: ModelSpec, spec: ModelSpec) -> None:
        """Refuses a model that differs from the run's, except by a net that has grown."""
        stored = old.model_dump()
        if stored["net"] is None and spec.net is not None:
            how = advice(python="train(net=...)", command="--net FILE.py:CLASS")
            raise ValueError(f"{self.path} trains your own module: resume with {how}")
        if stored["net"] is not None and spec.net is None:
            raise ValueError(
                f"{self.path} trains a built-in net; for your own, train into a new folder"
            )
        free = {"value_units", "net"} if can_grow(old, spec) else {"value_units"}
        for key, value in spec.model_dump(exclude=free).items():
            if stored[key] != value:
                raise ValueError(f"{self.path} has a model with {key} = {stored[key]}, not {value}")

    def require_same_rules(self, game: Game) -> None:
        """Refuses a game with other rules. A run with no record, or no games, records them now."""
        has_played = any(self.checkpoints.iterations()) or self.replay.iterations()
        rules = self._recorded_rules() if has_played else None
        if rules is None:
            self.record_rules(game)
        elif difference := rules.difference(game):
            raise ValueError(
                f"{self.path} was trained on a game with other rules: now {difference}. Train into "
                "a new folder, with this run as init if you want to keep its weights. If you "
                "changed nothing, look for a set of strings, whose order differs in each process"
            )

    def record_rules(self, game: Game) -> None:
        TensorFile("rules", {}, vars(Rules.of(game))).write(self.rules)

    def _recorded_rules(self) -> Rules | None:
        """None for a run of pymcts 0.1, which kept no record, and for a damaged record."""
        if not self.rules.exists():
            return None
        otherwise = "the game's rules cannot be compared with the run's"
        file = _read_or_warn(self.rules, "rules", otherwise)
        return Rules(**file.info) if file else None

    def _played(self, game: Game, name: str, stored_name: str) -> bool:
        """Whether this run played `game`, which is called `name`. Warns if not, or if unsure."""
        difference = None
        if rules := self._recorded_rules():
            difference = rules.difference(game)
        elif name != stored_name:
            difference = f"the game is {name}, not {stored_name}"
        elif name.partition(":")[0] not in (*BUILTIN, "openspiel"):  # These cannot be edited.
            log.warning(
                "%s has no record of its rules; if they have changed, give its model file as "
                "init, which brings no samples",
                self.path,
            )
        if difference:
            log.warning("starting from %s, but not its samples: now %s", self.path, difference)
        return not difference


def default_folder(game_name: str) -> Path:
    return Path("runs", re.sub(r"[\W_]+", "-", game_name.replace("=", "")).strip("-")[:100])


def _read_or_warn(path: Path, kind: str, otherwise: str) -> TensorFile | None:
    try:
        return TensorFile.read(path, kind)
    except NewerFormatError:
        raise
    except FileError as error:
        log.warning("%s; %s", error, otherwise)
        return None
