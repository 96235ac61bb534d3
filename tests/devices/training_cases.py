"""Training on an accelerator, in one process and in several."""

import logging
import os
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
    small_model,
    standin,
)
from training.own_game import write_nim
from training.tiny import TINY, run, same_weights

import pymcts
from pymcts import PlayConfig, SearchConfig, make_game
from pymcts._support.settings import read_toml
from pymcts.errors import Error
from pymcts.nn import Model, ModelSpec, Symmetries, devices, make_net
from pymcts.runs import RunFolder
from pymcts.training import learner, resolve_config
from pymcts.training.config import OptimizerConfig, WorkersConfig
from pymcts.training.replay import PackedSamples, Samples
from pymcts.training.workers import open_workers
from pymcts.training.workers.jobs import SelfPlayJob, WorkerSetup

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
def test_training_and_resuming(settings, tmp_path):
    settings = HERE | settings | {"optimizer.schedule": "constant", "evaluation.every": 3}
    run(tmp_path / "resumed", 1, settings)
    rows = run(tmp_path / "resumed", 3, settings)
    assert [row["iteration"] for row in rows] == [1, 2, 3]
    assert 0 <= rows[-1]["reference_score"] <= 1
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


def test_one_evaluator_plays_a_whole_run(tmp_path, runners, caplog):
    with caplog.at_level(logging.INFO, "pymcts"):
        run(tmp_path, 4, HERE)
    assert len(runners) == 1
    assert "half for self-play" in caplog.text


@only_standin
@pytest.mark.parametrize("processes", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_device_that_allows_one_thread_gets_one(processes, tmp_path, runners, monkeypatch):
    settings = HERE | {"workers.processes": processes}
    run(tmp_path / "beside", 3, settings)
    monkeypatch.setattr(devices, "_ONE_THREAD", {NAME})
    run(tmp_path / "in_turn", 3, settings)
    assert runners == ["pymcts-self-play", "MainThread"]
    assert same_weights(tmp_path / "beside", tmp_path / "in_turn")


def learning(**options):
    """A learner on the device, and a function that takes so many steps with it."""
    episodes = pymcts.self_play(GAME, pymcts.Uniform(), SearchConfig(4), games=8, seed=0)
    window = PackedSamples.of(Samples.of(episodes, 1, 0))
    student = learner.Learner(small_model(), "muon", Symmetries.of(GAME), DEVICE)

    def learn(steps):
        config = OptimizerConfig(name="muon", steps=steps, batch_size=16, **options)
        with devices.seeded(0, DEVICE):
            return student.learn(window, window, config, 0, lambda _: None)

    return student, learn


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


@pytest.mark.parametrize("fits", [True, False])
def test_more_steps_wait_no_more_often(fits, monkeypatch):
    monkeypatch.setattr(PackedSamples, "rows_per_block", 32)
    if not fits:
        monkeypatch.setattr(learner, "free_memory", lambda _: 0)
    _, learn = learning(clip_quantile=0.9)
    learn(2)
    with counted_waits() as few:
        learn(2)
    with counted_waits() as many:
        learn(12)
    assert many() == few() > 0


def test_a_window_that_does_not_fit_gives_the_same_steps_and_a_warning(monkeypatch, caplog):
    resident = learning()[1](5)
    assert not caplog.text
    monkeypatch.setattr(learner, "free_memory", lambda _: 1000)
    assert learning()[1](5)["loss"] == pytest.approx(resident["loss"], rel=1e-2)
    assert "is too large for" in caplog.text


def test_the_recipe_follows_the_device(tmp_path):
    def chosen(name, **settings):
        return resolve_config(make_game(name), name, RunFolder(tmp_path), None, settings)

    plain, on_cpu = chosen("connect4"), chosen("connect4", device="cpu", threads=2)
    assert plain.self_play.games >= 4 * plain.self_play.batch_size >= 2048
    assert plain.net.channels > on_cpu.net.channels
    assert plain.optimizer.batch_size > on_cpu.optimizer.batch_size
    assert plain.search.simulations == on_cpu.search.simulations
    assert chosen("connect4", runtime="native", threads=2).net == on_cpu.net
    assert chosen(f"{EXAMPLES}/hex.py:Hex", threads=2).self_play.games == 1024
    assert chosen("gomoku:size=19").self_play.games < 8192  # They would not fit the memory.
    few = chosen("connect4", self_play={"games": 8})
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


def test_processes_share_one_evaluator_in_joint_batches(tmp_path, calls):
    """The workers have no stand-in, so they fail if they touch it."""
    game = make_game(f"{EXAMPLES}/hex.py:Hex")
    torch.manual_seed(0)
    model = Model(ModelSpec.of(game, "hex", net={"blocks": 0, "channels": 4}))
    search, play = SearchConfig(2, cache_mb=0), PlayConfig(max_moves=4)
    job = SelfPlayJob(range(10, 22), 0, search, pymcts.search.QuietPlay.like(play))
    setup = WorkerSetup(game, 2, str(DEVICE))
    with closing(open_workers(setup, WorkersConfig(), None)) as workers:
        shared = job.join(workers.start(job, model)(lambda _: None))
    assert set(calls) == {(6, np.dtype(np.uint8))}  # half of each worker's games
    alone = job.run(setup, [model], lambda _: None)
    assert [each.actions for each in shared] == [each.actions for each in alone]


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
