"""All that runs on an accelerator: on the stand-in (test_standin.py), or a real one (make gpu)."""

import io
import json
import logging
import os
import threading
import warnings
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from training.own_game import write_nim
from training.tiny import TINY, run, same_weights

import pymcts
from pymcts import PlayConfig, SearchConfig, make_game, tsp
from pymcts._support.settings import read_toml
from pymcts.cli.app import main
from pymcts.errors import Error
from pymcts.nn import Model, ModelSpec, Symmetries, TorchEvaluator, devices, make_net
from pymcts.nn.runtimes import pytorch
from pymcts.nn.runtimes.accelerator import FixedSizes
from pymcts.runs import RunFolder
from pymcts.training import learner, resolve_config
from pymcts.training.config import OptimizerConfig, WorkersConfig
from pymcts.training.replay import PackedSamples, Samples
from pymcts.training.workers import open_workers
from pymcts.training.workers.jobs import SelfPlayJob, WorkerSetup

NAME = os.environ.get("PYMCTS_TEST_DEVICE", "standin")
IS_STANDIN = NAME == "standin"
if IS_STANDIN:
    from devices import standin
DEVICE = devices.usable_device(NAME)
HERE = {"device": NAME, "net.blocks": 1, "search.simulations": 2, "threads": 2}
EXAMPLES = Path(__file__).parents[2] / "examples"
GAME = make_game("connect4")
BOARDS = np.float32(np.random.default_rng(0).random((40, 2, 6, 7)) < 0.3)

only_standin = pytest.mark.skipif(not IS_STANDIN, reason="looks inside the stand-in")
only_cuda = pytest.mark.skipif(DEVICE.type != "cuda", reason="needs CUDA")
pytestmark = pytest.mark.filterwarnings("error:this module runs without")


def small_model(seed=0, **net):
    torch.manual_seed(seed)
    model = Model(ModelSpec.of(GAME, "connect4", net={"blocks": 1, "channels": 8} | net))
    model(torch.from_numpy(BOARDS))  # Batch norm gets statistics that folding has to carry.
    return model


def assert_answers_as_on_the_cpu(evaluator, module, tolerance=1e-2):
    for batch in (BOARDS, BOARDS[:1], np.uint8(BOARDS[5:]), BOARDS / 3):
        exact = TorchEvaluator(module, "cpu")(batch)
        for ours, theirs in zip(evaluator(batch), exact, strict=True):
            assert ours.dtype == np.float32
            np.testing.assert_allclose(ours, theirs, atol=tolerance)


@pytest.fixture
def calls(monkeypatch):
    """The rows and the number type of each batch that reaches the device."""
    seen, call = [], FixedSizes.__call__
    monkeypatch.setattr(
        FixedSizes, "__call__", lambda self, x: seen.append((len(x), x.dtype)) or call(self, x)
    )
    return seen


@pytest.fixture
def runners(monkeypatch):
    """The thread on which each copy of a net, with its graphs, was made."""
    made, make = [], pytorch._Runner
    monkeypatch.setattr(
        pytorch, "_Runner", lambda *x: made.append(threading.current_thread().name) or make(*x)
    )
    return made


# --- The evaluator


@pytest.mark.parametrize(("half", "graphs"), [(False, True), (False, False), (True, True)])
def test_new_weights_go_into_the_same_copy(half, graphs, runners):
    model = small_model()
    evaluator = TorchEvaluator(model, DEVICE, half=half, graphs=graphs)
    answers = [evaluator(BOARDS)[0]]
    for seed in (1, 2):
        model.load_state_dict(small_model(seed).state_dict())
        assert evaluator.refresh() == seed + 1
        answers.append(evaluator(BOARDS)[0])
    assert len(runners) == 1
    assert np.abs(answers[0] - answers[2]).max() > 0.1  # An earlier reply is not written to again.
    assert_answers_as_on_the_cpu(evaluator, model)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scales = nn.Linear(84, 8), [1.0]

    def forward(self, planes):
        outputs = self.layer(planes.flatten(1)) * self.scales[0]
        return outputs[:, :7], outputs[:, 7]


def test_a_module_that_changed_in_more_than_its_weights_is_copied_again():
    net = Scaled().to(DEVICE)
    evaluator = TorchEvaluator(net)
    evaluator(BOARDS)
    net.scales[0] = 5.0
    net.layer.bias.data.add_(1)
    evaluator.refresh()
    assert_answers_as_on_the_cpu(evaluator, net)


def test_what_a_forward_has_cached_does_not_outlive_its_weights():
    class Caching(Scaled):
        cache = None

        def forward(self, planes):
            self.cache = self.layer.bias * 2 if self.cache is None else self.cache
            logits, values = super().forward(planes)
            return logits + self.cache[:7], values

    net = Caching()
    evaluator = TorchEvaluator(net, DEVICE)
    evaluator(BOARDS)
    net.layer.bias.data.add_(1)
    evaluator.refresh()
    assert_answers_as_on_the_cpu(evaluator, net)


def test_padding_is_a_real_position():
    class Ranks(nn.Embedding):
        def forward(self, ranks):
            outputs = super().forward(ranks.long()[:, 0] - 1)
            return outputs, outputs[:, 0]

    assert len(TorchEvaluator(Ranks(3, 2), DEVICE)(np.float32([[1], [3]]))[0]) == 2


def test_batch_norm_is_folded_though_convolutions_round_to_ten_bits(monkeypatch):
    if IS_STANDIN:
        monkeypatch.setattr(standin.Settings, "tf32", True)
    for seed in range(8):
        evaluator = TorchEvaluator(small_model(seed, blocks=3, channels=32), DEVICE)
        evaluator(BOARDS)
        assert nn.BatchNorm2d not in map(type, evaluator._net.modules())


def test_self_play_sends_bytes_in_a_few_sizes(calls):
    evaluator = TorchEvaluator(small_model(), DEVICE)
    pymcts.self_play(GAME, evaluator, SearchConfig(2), games=40, seed=0)
    assert {dtype for _, dtype in calls} == {np.dtype(np.uint8)}
    assert len({rows for rows, _ in calls}) > 15
    assert len(evaluator._runner._fixed_sizes._sizes) == 3


@only_standin
def test_a_batch_waits_only_for_its_reply():
    evaluator = TorchEvaluator(small_model(), DEVICE)
    evaluator(BOARDS)
    with standin.counting_waits() as waits:
        evaluator(BOARDS)
    assert waits == {"fetch": 2}


@only_cuda
def test_the_engine_writes_to_pinned_memory(monkeypatch):
    pinned, call = [], FixedSizes.__call__

    def watched(self, rows):
        pinned.append(torch.from_numpy(rows).is_pinned())
        return call(self, rows)

    monkeypatch.setattr(FixedSizes, "__call__", watched)
    pymcts.self_play(GAME, TorchEvaluator(small_model(), DEVICE), SearchConfig(2), games=4)
    assert set(pinned) == {True}


@only_cuda
def test_a_failed_capture_leaves_the_evaluator_and_dropout_working():
    class Uncapturable(Scaled):
        def forward(self, planes):
            logits, values = super().forward(planes)
            return logits, values + 0 * len(planes.nonzero())  # Its size has to be waited for.

    net = Uncapturable()
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        assert_answers_as_on_the_cpu(TorchEvaluator(net, DEVICE), net)
    assert 0 < nn.functional.dropout(torch.ones(1000, device=DEVICE)).count_nonzero() < 1000


@only_cuda
def test_graphs_outlive_those_of_many_other_evaluators():
    model = small_model()
    kept = TorchEvaluator(model, DEVICE)
    kept(BOARDS)
    for _ in range(40):
        TorchEvaluator(model, DEVICE)(BOARDS)
    torch.cuda.empty_cache()
    assert_answers_as_on_the_cpu(kept, model)


# --- Training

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


def test_mctx_takes_tensors_on_the_device():
    from mctx_counts import Problem

    from pymcts.compat import mctx

    here, there = (
        Problem(mctx, lambda x, to=device: torch.from_numpy(x).to(to)).search(
            "gumbel", rng_key=torch.Generator()
        )
        for device in ("cpu", DEVICE)
    )
    assert there.action.device == DEVICE
    assert there.action_weights.tolist() == here.action_weights.tolist()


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
    assert set(calls) == {(12, np.dtype(np.uint8))}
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


# --- The commands


@pytest.fixture
def cities(tmp_path):
    points = np.random.default_rng(0).random((9, 2))
    np.savetxt(path := tmp_path / "cities.csv", points, delimiter=",", header="x,y", comments="")
    return path


@pytest.mark.parametrize(
    "words",
    [
        ["arena", "connect4", "connect4:2", "random", "--games", "4"],
        ["analyse", "connect4", "connect4:8"],
        ["play", "connect4", "connect4:4", "--seat", "1"],
    ],
    ids=lambda words: words[0],
)
def test_commands_take_a_device(words, calls, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("q\n"))
    assert main([*words, "--device", "cpu"]) == 0
    assert not calls
    assert main([*words, "--device", NAME]) == 0
    assert calls


@pytest.mark.parametrize(
    ("margin", "chosen"), [(0, str(devices.choose_device(None))), (1e9, "cpu")]
)
def test_commands_take_the_device_that_proves_faster(margin, chosen, cities, monkeypatch, capsys):
    monkeypatch.setattr(devices, "_CLEARLY_FASTER", margin)
    for words in (
        ["analyse", "connect4", "connect4:2"],
        ["tsp", "solve", str(cities), "--method", "x8"],
    ):
        assert main([*words, "--json"]) == 0
        out, err = capsys.readouterr()
        assert json.loads(out)
        assert f"runs on {chosen}," in err


@only_standin
def test_a_device_that_is_reported_but_broken_gives_one_line(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(standin.Settings, "fault", "out of memory\nand much more")
    words = ["analyse", "connect4", "connect4:2"]
    with warnings.catch_warnings():
        warnings.simplefilter("default")
        assert main(words) == 0
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith(
        "using the CPU, since standin is reported but does not work: out of memory"
    )
    assert main([*words, "--device", NAME]) == 2
    assert capsys.readouterr().err == "pymcts: device: 'standin' cannot be used: out of memory\n"


@only_standin
def test_a_run_on_the_cpu_leaves_the_accelerator_alone(tmp_path, monkeypatch):
    """With an old driver, a GPU is counted and yet fails when its generator is read."""
    for name in ("get_rng_state", "manual_seed", "manual_seed_all"):
        monkeypatch.setattr(torch.standin, name, lambda *_: 1 / 0)
    standin.threads.clear()
    assert len(run(tmp_path, 1, {"runtime": "torch"})) == 1
    assert not standin.threads


# --- The travelling salesman


@pytest.mark.parametrize("method", ["greedy", "x8", "sampling", "search"])
def test_tours_are_as_short_as_on_the_cpu(method, cities):
    problem, budget = tsp.read_problem(cities), 64 if method in ("sampling", "search") else None
    found = [
        tsp.solve(problem, policy, method=method, simulations=budget).length
        for policy in (tsp.load_policy(), tsp.load_policy().to(DEVICE))
    ]
    assert found[1] == pytest.approx(found[0], rel=1e-6)


def test_tsp_trains_and_resumes_on_one_thread(tmp_path, monkeypatch):
    from pymcts.tsp import pomo

    used, gradients = set(), pomo._shard_gradients
    monkeypatch.setattr(
        pomo, "_shard_gradients", lambda *x: used.add(threading.get_ident()) or gradients(*x)
    )
    settings = {"device": NAME, "batches": 3, "batch_size": 4, "shards": 2, "net.layers": 1}
    settings |= {"curriculum.start": 5, "curriculum.stop": 5}
    settings["validation"] = [{"cities": 5, "seed": 0, "instances": 4}]
    for epochs in (1, 2):
        used.clear()
        tsp.train(tmp_path, settings | {"epochs": epochs}, threads=2)
        assert len(used) == 1
    assert len(RunFolder(tmp_path).rows()) == 2


@only_standin
def test_decoding_waits_no_more_often_for_more_cities():
    from pymcts.tsp.decoding import roll_out

    policy = tsp.load_policy().to(DEVICE)
    with torch.no_grad():
        encoding = policy(torch.rand(2, 12, 2).to(DEVICE))
        with standin.counting_waits() as waits:
            roll_out(encoding, generator=torch.Generator())
    assert not waits


# --- The stand-in itself


@only_standin
def test_the_standin_refuses_what_a_real_device_would():
    there = torch.ones(3, device=DEVICE)
    with pytest.raises(RuntimeError, match="both standin and the CPU"):
        there + torch.ones(3)
    with pytest.raises((RuntimeError, TypeError), match="numpy"):
        there.numpy()
    with pytest.raises(TypeError, match="float64"):
        there.double()
    for wait in (
        there.cpu,
        there.sum().item,
        lambda: there[there > 0],
        lambda: torch.ones(3).to(DEVICE),
    ):
        with standin.counting_waits() as waits:
            wait()
        assert waits.total() == 1
