"""Training on an accelerator, in one process and in several."""

import logging
import os
import random
import threading
import warnings
from contextlib import closing, contextmanager

import numpy as np
import pytest
import torch
from devices.chosen import (
    DEVICE,
    EXAMPLES,
    GAME,
    HERE,
    IS_STANDIN,
    NAME,
    needs_graphs,
    only_standin,
    only_with_graphs,
    small_model,
    standin,
)
from training.own_game import write_nim
from training.tiny import TINY, learn, learner_of, played, run, same_weights, window_of

import pymcts
from pymcts import PlayConfig, SearchConfig, make_game
from pymcts._support.settings import read_toml
from pymcts.errors import Error
from pymcts.nn import devices
from pymcts.nn.model import Model, make_net
from pymcts.nn.spec import ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.runs.run import RunFolder
from pymcts.training.config import DataConfig, WorkersConfig
from pymcts.training.lanes import open_lanes
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.resolving import resolve_config
from pymcts.training.window import Window

pytestmark = needs_graphs


TIED = {"net.symmetry": "square", "net.policy_head": "cells", "net.value_head": "pooled"}


@pytest.mark.parametrize(
    "settings",
    [
        {"symmetry.mode": "augment", "optimizer.name": "muon", "net.dropout": 0.1} | TIED,
        {"symmetry.mode": "replace", "optimizer.name": "adam", "optimizer.clip_quantile": 0.9},
        {"symmetry.mode": "add", "optimizer.name": "sgd"},
        {"symmetry.mode": "none", "symmetry.planes": "centred_position", "data.merge": "average"},
    ],
    ids=lambda settings: settings["symmetry.mode"],
)
def test_training_and_resuming(settings, tmp_path, caplog):
    caplog.set_level(logging.INFO, "pymcts")
    settings = HERE | settings | {"optimizer.schedule": "constant", "evaluation.every": 3}
    run(tmp_path / "resumed", 1, settings)
    rows = run(tmp_path / "resumed", 3, settings)
    assert [row["iteration"] for row in rows] == [1, 2, 3]
    assert 0 <= rows[-1]["reference_score"] <= 1
    assert ("a step is one graph" in caplog.text) == devices.has_graphs(DEVICE)
    assert not same_weights(tmp_path / "resumed", tmp_path / "resumed/untrained.safetensors")
    if IS_STANDIN:  # A real device may sum gradients in any order.
        run(tmp_path / "unbroken", 3, settings)
        assert same_weights(tmp_path / "resumed", tmp_path / "unbroken")


def test_a_run_moves_between_the_device_and_the_cpu(tmp_path):
    for iterations, device in enumerate([NAME, "cpu", NAME], 1):
        rows = run(tmp_path, iterations, HERE | {"device": device, "optimizer.name": "muon"})
    assert np.isfinite([row["loss"] for row in rows]).tolist() == [True] * 3


def test_a_net_and_a_loss_of_ones_own(tmp_path):
    from pymcts._support.code import load_callable

    net = make_net(f"{EXAMPLES}/transformer.py:Net", make_game("tictactoe"))
    loss = load_callable(f"{EXAMPLES}/transformer.py:loss", "")
    rows = run(tmp_path, 2, HERE, net=net, loss=loss)
    assert any(name.startswith("loss_") for name in rows[-1])
    assert {weight.device.type for weight in net.parameters()} == {"cpu"}
    run(tmp_path, 3, HERE, net=net.to(DEVICE), loss=loss)
    assert {weight.device for weight in net.parameters()} == {DEVICE}


def test_a_game_without_a_value_range_stays_in_float32(tmp_path, caplog):
    game = make_game(write_nim(tmp_path))
    game.value_range = None
    with caplog.at_level(logging.INFO, "pymcts"):
        rows = run(tmp_path / "run", 2, HERE | {"workers.processes": 1}, game)
    assert "torch for self-play, torch for learning" in caplog.text
    assert np.isfinite(rows[-1]["loss"])


def test_muzero_keeps_its_latent_states_on_the_device(tmp_path):
    settings = HERE | {"algorithm": "muzero", "optimizer.schedule": "constant"}
    run(tmp_path, 1, settings)
    assert np.isfinite(run(tmp_path, 2, settings)[-1]["loss_consistency"])


def test_each_lane_keeps_one_evaluator_whose_graphs_are_made_before_it_starts(
    tmp_path, runners, caplog
):
    with caplog.at_level(logging.INFO, "pymcts"):
        run(tmp_path, 6, HERE | {"workers.overlap": 3, "self_play.batch_size": 4})
    assert runners == ["MainThread"] * (3 if devices.allows_threads(NAME) else 1)
    assert "half for self-play" in caplog.text


@only_standin
def test_a_run_with_many_iterations_in_play_resumes_from_a_sparse_checkpoint(tmp_path):
    settings = HERE | {"workers.overlap": 3, "optimizer.schedule": "constant"}
    settings |= {"log.checkpoint_every": 3, "optimizer.name": "muon"}
    run(tmp_path / "unbroken", 7, settings)
    run(tmp_path / "resumed", 5, settings)
    (tmp_path / "resumed/checkpoints/000005.safetensors").unlink()  # as after a kill
    (tmp_path / "resumed/replay/000005.safetensors").unlink()
    run(tmp_path / "resumed", 7, settings)
    assert same_weights(tmp_path / "resumed", tmp_path / "unbroken")


@only_standin
@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_device_that_allows_one_thread_gets_one(processes, tmp_path, runners, monkeypatch):
    settings = HERE | {"workers.processes": processes, "self_play.batch_size": 1}
    run(tmp_path / "beside", 3, settings)
    monkeypatch.setattr(devices, "_ONE_THREAD", {NAME})
    runners.clear()
    run(tmp_path / "in_turn", 3, settings)
    assert processes > 1 or runners == ["MainThread"]
    assert same_weights(tmp_path / "beside", tmp_path / "in_turn")


def learning(model=None, loss=None, **options):
    """A learner on the device, and a function that takes so many steps with it."""
    window = window_of(played(GAME, extras=loss is not None), DEVICE)
    student = learner_of(model or small_model(), "muon", Symmetries.of(GAME), DEVICE, loss=loss)

    def take(steps):
        with devices.seeded(0, DEVICE):
            return learn(student, window, steps=steps, name="muon", batch_size=16, **options)

    return student, take


@contextmanager
def counted_waits():
    """Yields a function that says how often the block has waited for the device."""
    if IS_STANDIN:
        with standin.counting_waits() as waits:
            yield waits.total
        return
    if DEVICE.type != "cuda":
        pytest.skip("only CUDA tells when it is waited for")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield lambda: sum("synchronizing CUDA" in str(each.message) for each in caught)
        finally:
            torch.cuda.set_sync_debug_mode("default")


def test_more_steps_wait_no_more_often():
    _, take = learning(clip_quantile=0.9)
    take(5)
    with counted_waits() as few:
        take(2)
    with counted_waits() as many:
        take(12)
    assert many() == few() > 0


def usual(outputs, batch):
    policy = torch.nn.functional.cross_entropy(outputs[0], batch.policies)
    return {"policy": policy, "value": (outputs[1] - batch.values).square().mean()}


@only_standin
@pytest.mark.parametrize("loss", [None, usual])
def test_a_step_is_one_launch_and_learns_as_an_eager_one(loss):
    tied = {"symmetry": "mirror", "policy_head": "columns", "dropout": 0.1}
    _, take = learning(small_model(**tied), loss, clip_quantile=0.9)
    first = take(6)
    with standin.counting_launches() as few:
        take(2)
    with standin.counting_launches() as many:
        take(12)
    assert many - few == {"graph": 10}
    eager, take_eagerly = learning(small_model(**tied), loss, clip_quantile=0.9)
    eager.uses_graphs = False
    assert take_eagerly(6) == first


WEIGHT = 1.0


def weighted(outputs, batch):
    return {"value": WEIGHT * (outputs[1] - batch.values).square().mean()}


@only_with_graphs
def test_a_graph_follows_a_number_that_the_user_changes_between_iterations(monkeypatch):
    _, take = learning(loss=weighted)
    take(6)
    monkeypatch.setitem(globals(), "WEIGHT", 0.0)
    assert take(6)["loss_value"] == 0


def reading(outputs, batch):
    return {"value": outputs[1].square().mean() * (2 if batch.values.sum() > 0 else 1)}


CALLS = []


def is_due():
    CALLS.append(None)
    return len(CALLS) % 1000 == 0


def counting(outputs, batch):
    return {"value": outputs[1].square().mean() * (1 + is_due())}


def drawing(outputs, batch):
    return {"value": outputs[1].square().mean() * (1 + (random.random() < 1e-9))}


def selecting(outputs, batch):
    return {"policy": outputs[0][batch.legal].square().mean()}


@only_with_graphs
@pytest.mark.parametrize(
    ("loss", "words"),
    [
        (usual, "(a step is one graph)"),
        (reading, "without a graph: your code reads a tensor's numbers"),
        (counting, "without a graph: your code does something else in each step"),
        (drawing, "without a graph: your code does something else in each step"),
        (selecting, "without a graph: "),
    ],
)
def test_the_first_line_says_why_a_step_is_no_graph(loss, words, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "pymcts"):
        rows = run(tmp_path, 2, HERE, loss=loss)
    assert words in caplog.messages[0]
    assert np.isfinite(rows[-1]["loss"])


def test_a_window_takes_at_most_half_of_the_device(monkeypatch, caplog):
    new = played(GAME)
    monkeypatch.setattr("pymcts.training.window.free_memory", lambda _: 600 * new.row_bytes)
    window = Window(new, DEVICE)
    for _ in range(6):
        window.slide(new, 1, DataConfig(window_iterations=None))
    assert window.size == window.ring.size == 300
    assert caplog.text.count("has filled half of") == 1


def test_the_sizes_follow_the_device(tmp_path):
    def chosen(name, **settings):
        return resolve_config(make_game(name), name, RunFolder(tmp_path), None, settings)

    plain, on_cpu = chosen("connect4", threads=16), chosen("connect4", device="cpu", threads=2)
    assert plain.self_play.games == 2 * plain.self_play.batch_size >= 1024
    assert plain.net.channels > on_cpu.net.channels
    assert plain.optimizer.batch_size > on_cpu.optimizer.batch_size
    assert chosen("connect4", runtime="native", threads=2).net == on_cpu.net
    few = chosen("connect4", threads=16, self_play={"games": 8})
    assert (few.optimizer.batch_size, few.net) == (on_cpu.optimizer.batch_size, plain.net)


def test_the_device_is_not_stored_unless_it_was_named(tmp_path):
    settings = {key: value for key, value in (TINY | HERE).items() if key != "device"}
    pymcts.train("tictactoe", tmp_path, iterations=1, settings=settings)
    stored = read_toml(tmp_path / "config.toml")
    assert (stored["device"], stored["runtime"]) == ("none", "none")


@only_standin
def test_a_run_on_the_cpu_leaves_the_accelerator_alone(tmp_path, monkeypatch):
    """With an old driver, a GPU is counted and yet fails when its generator is read."""
    for name in ("get_rng_state", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.standin, name, lambda *_: 1 / 0)
    standin.threads.clear()
    assert len(run(tmp_path, 1, {"runtime": "torch"})) == 1
    assert not standin.threads


# --- Worker processes


def test_processes_forward_their_batches_to_the_trainers_device(calls):
    """The processes have no stand-in, so they fail if they touch it."""
    game = make_game(f"{EXAMPLES}/hex.py:Hex")
    torch.manual_seed(0)
    model = Model(ModelSpec.of(game, "hex", net={"blocks": 0, "channels": 4}))
    job = SelfPlayJob(range(10, 22), 0, SearchConfig(2, cache_mb=0), PlayConfig(max_moves=4), 3)
    machine = Lane(game, 2, str(DEVICE))
    with closing(open_lanes(machine, WorkersConfig(), has_latent_states=False)) as lanes:
        shared = lanes.start(job, model)(lambda _: None).samples.unpacked()
    assert set(calls) == {(3, np.dtype(np.uint8))}  # half of each process's games
    alone = job.run(machine, [model], lambda _: None).samples.unpacked()
    assert torch.equal(shared["observations"], alone["observations"])


@pytest.mark.slow
def test_training_in_processes_resumes_and_plays_matches(tmp_path):
    nim = write_nim(tmp_path)
    settings = HERE | {"evaluation.every": 2, "optimizer.schedule": "constant"}
    run(tmp_path / "resumed", 1, settings, nim)
    assert "reference_score" in run(tmp_path / "resumed", 3, settings, nim)[1]
    if IS_STANDIN:
        run(tmp_path / "unbroken", 3, settings, nim)
        assert same_weights(tmp_path / "resumed", tmp_path / "unbroken")


@only_standin
@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "kind", "words"),
    [("raise", ValueError, "fell off the table"), ("exit", Error, "a self-play process died")],
)
def test_a_workers_failure_ends_the_run(fault, kind, words, tmp_path, monkeypatch):
    monkeypatch.setenv("NIM_TRAINER", str(os.getpid()))
    with pytest.raises(kind, match=words):
        run(tmp_path / "run", 3, HERE, f"{write_nim(tmp_path)}:fault={fault}")
    assert "pymcts-self-play" not in [each.name for each in threading.enumerate()]
