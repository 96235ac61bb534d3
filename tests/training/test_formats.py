"""The runs that earlier releases wrote, in data/, must open for good. Never make one again."""

import pickle
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from cards import Guess
from training.tiny import are_equal

from pymcts import MCTS, UCT, FileError, SearchConfig, load_model, make_game, train
from pymcts._support.settings import merge, read_toml
from pymcts.arena import make_player
from pymcts.nn.storage.tensors import TensorFile, prefixed
from pymcts.runs.metrics import read_metrics
from pymcts.training import recipes
from pymcts.training.folder import TrainingFolder
from pymcts.training.state import RunState

RUN = Path(__file__).parent / "data" / "run_v1"


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(RUN, tmp_path / "run")


@pytest.mark.parametrize("source", [RUN, RUN / "checkpoints/000001.safetensors"])
def test_its_model_gives_the_same_answers(source):
    planes = torch.zeros(1, 2, 3, 3)
    planes[0, 1, 2, 1] = 1
    logits, value = load_model(source)(planes)
    assert [*logits[0, :3].tolist(), value.item()] == pytest.approx(
        [0.0412, 0.0312, 0.0412, -0.2799], abs=1e-4
    )


def test_its_checkpoint_is_restored_whole(run, monkeypatch):
    """Checkpoint 1 is opened, and written again by the same code that ends an iteration."""
    resume = RunState.resume
    monkeypatch.setattr(RunState, "resume", lambda *x: resume(*x) or x[0].end_iteration())
    train("tictactoe", run, iterations=1)
    stored, again = (TrainingFolder(each).checkpoints.load(1) for each in (RUN, run))
    counters = again.info["counters"]
    assert (counters["games"], counters["window_size"]) == (2, 14)
    stored.info["model"]["net"] |= {"batch_norm": True, "symmetry": None}  # as in all of 0.1's nets
    stored.info["model"] |= dict.fromkeys(["discount", "value_units", "channels_last", "moves"])
    stored.info["model"] |= {"algorithm": "alphazero", "action_bins": None}
    curve_start = {"iteration": 1, "seconds": counters["seconds"], "rating": None}
    assert again.info == stored.info | {"rated": [curve_start]}
    tensors = stored.tensors | prefixed("rated0", stored.group("model"))
    tensors |= prefixed("window", again.group("window"))
    torch.testing.assert_close(again.tensors, tensors, rtol=0, atol=0)


def test_its_replay_holds_legal_policies_and_the_iterations_metrics():
    samples, figures = TrainingFolder(RUN).load_samples(1, "")
    samples = samples.unpacked()
    assert are_equal(samples, TensorFile.read(RUN / "replay/000001.safetensors", "replay").tensors)
    assert torch.equal(samples["legal"], samples["observations"].sum(1).flatten(1) == 0)
    assert (samples["policies"] * samples["legal"]).sum(1).tolist() == pytest.approx([1] * 14)
    (row,) = read_metrics(RUN / "metrics.csv")
    assert figures == pytest.approx({name: row[name] for name in figures}, rel=1e-6)
    assert (len(row), row["new_samples"], row["loss"]) == (30, 14, 2.589988)


def test_it_resumes_with_its_replay_and_its_own_settings(run, monkeypatch, caplog):
    """A key that this config lacks fails here. Add it only if its default acts as version 1 did."""
    (recipe := run.parent / "later.toml").write_text("search.noise.weight = 1.0\nseed = 5")
    monkeypatch.setitem(recipes.RECIPES, "tictactoe", recipe)
    train("tictactoe", run, iterations=2)
    first, second = read_metrics(run / "metrics.csv")
    assert second["games"] == 4
    assert second["window"] == first["new_samples"] + second["new_samples"]
    assert list(second) == list(first)
    added = {"net.batch_norm": True, "play.value_trace": 0.0, "search.rule.caution": "none"}
    added |= {"search.transpositions": False, "play.proof_simulations": 0}
    added["play.epsilon"] = 0.0
    added["search.rollout_weight"] = 0.5  # which only hidden information uses
    added |= {"algorithm": "alphazero", "data.reanalyse": "none", "net.symmetry": "none"}
    added["muzero"] = {"consistency": 1.0, "unroll": 3}
    added |= {"data.window_share": 0.0, "log.checkpoint_every": 1}
    added |= {"optimizer.average": 0.0, "optimizer.graph": True}
    added["sizing"] = {"recipe": "none", "chosen": {}}
    added["evaluation.rating_share"] = 0.05  # which only measures
    expected = merge(read_toml(RUN / "config.toml"), added)
    del expected["optimizer"]["clip_history"], expected["evaluation"]["gate_every"]
    assert read_toml(run / "config.toml") == expected
    assert (run / "metrics.csv").read_bytes().startswith((RUN / "metrics.csv").read_bytes())
    assert not caplog.text


def test_a_setting_that_has_become_a_constant_is_named_if_it_had_another_value(run, caplog):
    text = (run / "config.toml").read_text().replace("gate_every = 1", "gate_every = 4")
    stages = "stages = [{iteration = 2, optimizer.clip_history = 9, optimizer.steps = 5}]"
    (run / "config.toml").write_text(text.replace("stages = []", stages))
    train("tictactoe", run, iterations=2)
    assert read_metrics(run / "metrics.csv")[-1]["steps"] == 5
    assert "sets evaluation.gate_every, which is now always 1" in caplog.text
    assert "sets optimizer.clip_history, which is now always 1000" in caplog.text


def test_its_config_begins_a_new_run_that_takes_nothing_from_the_present_recipe(run, tmp_path):
    train("tictactoe", run, iterations=2)
    train("tictactoe", tmp_path / "new", config=RUN / "config.toml", iterations=1)
    assert read_toml(tmp_path / "new/config.toml") == read_toml(run / "config.toml")


@pytest.mark.parametrize(
    "name",
    ["config.toml", "metrics.csv", "checkpoints/000001.safetensors", "replay/000001.safetensors"],
)
def test_a_newer_version_is_refused_by_name_and_left_alone(run, name):
    path, newer = run / name, 3 if name.startswith("replay") else 2
    if path.suffix == ".safetensors":
        replace(TensorFile.read(path, "checkpoint", "replay"), version=newer).write(path)
    else:
        path.write_text(re.sub(r"(^version = |,)1\n", r"\g<1>2\n", path.read_text()))
    content = path.read_bytes()
    with pytest.raises(FileError, match=f"{path.name} has format version {newer}"):
        train("tictactoe", run, iterations=2)
    assert path.read_bytes() == content


@pytest.mark.parametrize(
    ("setting", "name"),
    [
        ('game = "tictactoe"', "trap.py"),
        ("reference = 0", "trap.py"),
        ("reference = 0", "trap.pt"),
        ('init = "none"', "trap.pt"),
    ],
)
def test_a_config_never_runs_the_code_that_it_names(run, monkeypatch, setting, name):
    class Trap:
        def __reduce__(self):
            return open, ("sprung", "w")

    monkeypatch.chdir(run.parent)
    Path("trap.py").write_text("open('sprung', 'w')")
    Path("trap.pt").write_bytes(pickle.dumps(Trap(), protocol=2))
    text = (run / "config.toml").read_text().replace(setting, f'{setting.split()[0]} = "{name}"')
    Path("shared.toml").write_text(text)
    with pytest.raises(FileError, match=name):
        train("tictactoe", "new", iterations=0, config="shared.toml")
    assert not Path("sprung").exists()


@pytest.mark.parametrize("recipe", ["tictactoe", "connect4"])
def test_a_recipe_that_now_has_another_net_or_optimiser_still_resumes_it(run, recipe):
    small = {"self_play.games": 2}
    train("tictactoe", run, iterations=2, config=recipe, settings=small)
    train("tictactoe", run.parent / "new", iterations=1, config=recipe, settings=small, init=RUN)
    assert load_model(run).spec == load_model(run.parent / "new").spec == load_model(RUN).spec


def test_a_run_with_packed_replay_and_its_own_loss_opens_and_resumes(tmp_path, caplog):
    def loss(outputs, batch):
        return {"value": ((outputs[1] - batch.outcomes) ** 2 / batch.moves_left).mean()}

    run = shutil.copytree(RUN.with_name("packed_v2"), tmp_path / "run")
    assert TensorFile.read(run / "replay/000001.safetensors", "replay").version == 2
    samples = TrainingFolder(run).load_samples(1, "")[0].unpacked()
    assert torch.equal(samples["legal"], samples["observations"].sum(1).flatten(1) == 0)
    sums = {name: column.sum().item() for name, column in samples.items()}
    expected = {"observations": 42, "legal": 84, "policies": 14, "values": 1.82507}
    expected |= {"iterations": 14, "outcomes": 2, "moves_left": 56, "next_policies": 12}
    assert sums == pytest.approx(expected, abs=1e-4)
    train("tictactoe", run, iterations=2, loss=loss)
    first, second = read_metrics(run / "metrics.csv")
    assert second["window"] == first["new_samples"] + second["new_samples"]
    assert not caplog.text


def test_its_exported_model_plays_as_the_model_does():
    game, exported = make_game("tictactoe"), RUN.with_name("exported_v1.onnx")
    state = game.next_state(game.initial_state(), 7)
    ours, theirs = (
        MCTS(game, make_player(str(source), game).evaluator, SearchConfig(0)).search(state)
        for source in (RUN, exported)
    )
    assert [*theirs.policy, theirs.value] == pytest.approx([*ours.policy, ours.value], abs=1e-4)


def test_a_muzero_run_imagines_the_same_steps_and_resumes(tmp_path, caplog):
    run, game = (
        shutil.copytree(RUN.with_name("muzero_v1"), tmp_path / "run"),
        make_game("tictactoe"),
    )
    mcts = MCTS(game, load_model(run), SearchConfig(8, rule=UCT(), leaves=1))
    result = mcts.search(game.next_state(game.initial_state(), 4))
    expected = [0.003, 0.0024, 0.0044, 0.127, 0.1258, 0.1289]
    assert [*result.q[:3], *result.priors[:3]] == pytest.approx(expected, abs=1e-4)
    train(game, run, iterations=2)
    first, second = read_metrics(run / "metrics.csv")
    assert second["window"] == first["new_samples"] + second["new_samples"]
    assert not caplog.text


@pytest.mark.parametrize(
    ("name", "game", "answers"),
    [
        ("moves_v1", "openspiel:breakthrough(rows=4,columns=2)", [0.1731, 0.8483, 0.2778]),
        ("bins_v1", "gymnasium:Pendulum-v1:max_episode_steps=5", [-0.3909, -0.2611, -4.9691]),
        ("hidden_v1", Guess(), [-0.3925, -0.3302, 0.1770]),
    ],
)
def test_a_run_of_release_0_3_answers_alike_and_resumes(tmp_path, caplog, name, game, answers):
    """Between them they have a log, records, Muon, an averaged net, a head for moves and bins."""
    stored = RUN.with_name(name)
    model, run = load_model(stored), shutil.copytree(stored, tmp_path / "run")
    logits, value = model(torch.ones(1, *model.spec.observation_shape))
    assert [*logits[0, :2].tolist(), value.item()] == pytest.approx(answers, abs=1e-4)
    (run / "metrics.csv").unlink()  # It is made again from the log.
    records = [RUN.with_name("moves_v1.json")] if name == "moves_v1" else []
    train(game, run, iterations=3, records=records)
    *earlier, last = read_metrics(run / "metrics.csv")
    assert earlier == read_metrics(stored / "metrics.csv")
    assert last["window"] == earlier[-1]["window"] + last["new_samples"]
    assert not caplog.text
