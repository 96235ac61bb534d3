"""The state that a run begins with: new, resumed, or taken from another run."""

import logging
from dataclasses import replace
from pathlib import Path

import torch
from torch import nn

from pymcts._support.files import NewerFormatError
from pymcts.errors import FileError
from pymcts.games import BUILTIN, Game, Rules
from pymcts.nn import Model, Symmetries, TensorFile, load_weights, require_onnx, save_model
from pymcts.search import QuietPlay, Uniform, self_play
from pymcts.training import replay
from pymcts.training.config import TrainConfig
from pymcts.training.folder import Counters, RunFolder
from pymcts.training.learner import Learner
from pymcts.training.resolve import model_spec
from pymcts.training.state import State
from pymcts.training.torch_globals import seeded
from pymcts.training.value_units import calibrate
from pymcts.training.workers.jobs import Bench

log = logging.getLogger("pymcts")


def new_state(bench: Bench, config: TrainConfig, folder: RunFolder, net: nn.Module | None) -> State:
    """Touches no file, so that a mistake in the settings leaves nothing behind."""
    if config.runtime in ("onnx", "int8"):
        require_onnx()
    spec, symmetries = model_spec(bench.game, config, net is not None), Symmetries.of(bench.game)
    for iteration in (0, *(stage["iteration"] for stage in config.stages)):
        staged = config.at(iteration)
        replay.capacity(staged.data, spec)
        _rehearse(bench.game, staged)
    with seeded(config.seed):
        model = Model(spec, net, symmetries)
    calibrate(model, bench.game, config.play.max_moves)
    augment = config.symmetry.mode in ("augment", "add") and symmetries.count > 1
    learner = Learner(
        model, config.optimizer.name, symmetries if augment else None, torch.device(bench.device)
    )
    return State(folder, config, learner, bench.game)


def open_run(state: State, config: TrainConfig, start: Model | None) -> None:
    """Fills `state` from the newest checkpoint, or else from the model to `start` from."""
    folder, model = state.folder, state.learner.model
    if checkpoint := folder.checkpoints.newest():
        stored = checkpoint.info["model"]
        if stored["net"] is None and model.spec.net is not None:
            raise ValueError(f"{folder.path} trains your own module: resume with train(net=...)")
        for key, value in model.spec.model_dump().items():
            if stored[key] != value:
                raise ValueError(
                    f"{folder.path} has a model with {key} = {stored[key]}, not {value}"
                )
        _keep_to_the_rules(state.game, folder)
        state.restore(checkpoint)
        return
    if folder.model.exists() or folder.metrics.exists():
        raise FileError(
            f"{folder.path} holds a run without checkpoints; train into a new folder, with this "
            "one's model as init"
        )
    if start is not None:
        load_weights(model, start.state_dict(), str(config.init))
        state.accepted = state.earlier = state.snapshot()
        _inherit_window(state, RunFolder(Path(str(config.init))))
    save_model(state.accepted, folder.untrained)
    _record_rules(state.game, folder)


def _keep_to_the_rules(game: Game, folder: RunFolder) -> None:
    """Refuses to resume with other rules, unless the run has yet to play its first games."""
    has_played = any(folder.checkpoints.iterations()) or folder.replay.iterations()
    rules = _recorded_rules(folder) if has_played else None
    if rules is None:
        _record_rules(game, folder)
    elif difference := rules.difference(game):
        raise ValueError(
            f"{folder.path} was trained on a game with other rules: now {difference}. Train into "
            "a new folder, with this run as init if you want to keep its weights"
        )


def _record_rules(game: Game, folder: RunFolder) -> None:
    TensorFile("rules", {}, vars(Rules.of(game))).write(folder.rules)


def _recorded_rules(folder: RunFolder) -> Rules | None:
    """None for a run of pymcts 0.1, which kept no record, and for a damaged one."""
    if not folder.rules.exists():
        return None
    try:
        return Rules(**TensorFile.read(folder.rules, "rules").info)
    except NewerFormatError:
        raise
    except FileError as error:
        log.warning("%s; the game's rules cannot be compared with the run's", error)
        return None


def _inherit_window(state: State, other: RunFolder) -> None:
    """Another run's window becomes replay file 0, its iterations counting up to 0."""
    checkpoint = other.checkpoints.newest() if other.path.is_dir() else None
    if checkpoint is None or not _is_same_game(state, other, checkpoint.info["model"]["game"]):
        return
    counters = Counters.from_info(checkpoint.info)
    if (window := other.load_window(counters)) is not None:
        model = state.accepted
        if model.canonical and model.symmetries:
            window = window.canonical(model.symmetries)
        state.window = window._replace(iterations=window.iterations - counters.iteration)
        state.folder.save_samples(0, state.window, {})


def _is_same_game(state: State, other: RunFolder, other_name: str) -> bool:
    """Whether the samples of another run are true of this game. Warns if not, or if unsure."""
    name = state.accepted.spec.game
    if rules := _recorded_rules(other):
        difference = rules.difference(state.game)
    elif name != other_name:
        difference = f"the game is {name}, not {other_name}"
    else:
        if name.partition(":")[0] not in (*BUILTIN, "openspiel"):  # Their names fix their rules.
            log.warning(
                "%s has no record of its rules; if they have changed, give its model file as "
                "init, which brings no samples",
                other.path,
            )
        return True
    if difference:
        log.warning("taking the weights of %s, but not its samples: now %s", other.path, difference)
    return not difference


def _rehearse(game: Game, config: TrainConfig) -> None:
    """One move without a net. Only the engine knows which of its settings a game cannot take."""
    search = replace(config.search, simulations=1)
    play = QuietPlay.like(config.play, max_moves=1)
    rows = config.self_play.batch_size
    self_play(game, Uniform(), search, games=1, play=play, batch_size=rows, threads=1, seed=0)
