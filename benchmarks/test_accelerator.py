"""How well pymcts would fill an accelerator, measured on a simulated one."""

import statistics
import time
from contextlib import closing
from pathlib import Path

import pytest
import torch
from simulated import SimulatedAccelerator
from workloads import evaluations_of, plain, trivial

import pymcts
from pymcts.nn import torch_threads
from pymcts.training import recipes, resolving
from pymcts.training.config import TrainConfig, WorkersConfig
from pymcts.training.workers import jobs, open_workers
from pymcts.training.workers.jobs import SelfPlayJob, WorkerSetup

GOMOKU = pymcts.make_game("gomoku:size=8")
HEX = f"{Path(__file__).parents[1]}/examples/hex.py:Hex"


@pytest.fixture(autouse=True)
def one_torch_thread():
    with torch_threads(1):
        yield


def test_self_play_keeps_a_small_accelerator_busy(race, target):
    """It takes 2 ms for up to 512 rows."""
    answer = trivial(GOMOKU, 512)

    def accelerator(observations):
        time.sleep(0.002)
        return answer(observations)

    def bare():
        return sum(len(accelerator(range(512))[0]) for _ in range(500))

    def play():
        options = {"games": 8192, "batch_size": 512, "pipeline": True, "seed": 0}
        return evaluations_of(pymcts.self_play(GOMOKU, accelerator, plain(16), **options))

    rates = race({"accelerator": bare, "self-play": play}, rounds=1)
    target(rates["self-play"] / rates["accelerator"], 0.95, rates)


def test_self_play_keeps_a_large_accelerator_busy(race, target):
    """It takes 4 ms for up to 4,096 rows. The engine has two threads, and staging is counted."""
    options = {"games": 32_768, "batch_size": 4096, "pipeline": True, "threads": 2, "seed": 0}

    def play(evaluator):
        return lambda: evaluations_of(pymcts.self_play(GOMOKU, evaluator, plain(16), **options))

    evaluators = {
        "engine": trivial(GOMOKU, 4096),
        "self-play": SimulatedAccelerator(GOMOKU, 0.004, 4096),
    }
    rates = race({name: play(each) for name, each in evaluators.items()}, rounds=1)
    rates["accelerator"] = 4096 / 0.004
    target(rates["self-play"] / min(rates["accelerator"], rates["engine"]), 0.8, rates)


class SimulatedNet(torch.nn.Module):
    """Its passes take the accelerator's time. The rest of a gradient step runs on the CPU."""

    def __init__(self, game):
        super().__init__()
        self.outputs = torch.nn.Parameter(torch.zeros(game.num_actions + 1))

    def forward(self, observations):
        time.sleep(0.004)
        outputs = self.outputs.expand(len(observations), -1)
        return outputs[:, 1:], outputs[:, 0].tanh()


@pytest.mark.parametrize("name", ["connect4", "gomoku:size=8"])
def test_training_keeps_a_large_accelerator_busy(target, monkeypatch, tmp_path, name):
    """Three iterations of the recipe for CUDA, with the learner at work beside self-play."""
    game, played = pymcts.make_game(name), []
    run = SelfPlayJob.run

    def timed(job, setup, *rest):
        evaluator = setup.evaluator(torch.nn.Identity(), job.search)
        before, began = (len(evaluator.calls), evaluator.busy_seconds), time.perf_counter()
        episodes = run(job, setup, *rest)
        seconds, busy = time.perf_counter() - began, evaluator.busy_seconds - before[1]
        played.append((seconds, busy, evaluator.calls[before[0] :]))
        return episodes

    monkeypatch.setattr(resolving, "choose_device", lambda _: torch.device("cuda"))
    monkeypatch.setattr(WorkerSetup, "accelerated", True)
    monkeypatch.setattr(jobs, "make_evaluator", lambda *_: SimulatedAccelerator(game, 0.004, 4096))
    monkeypatch.setattr(SelfPlayJob, "run", timed)
    pymcts.train(game, tmp_path, net=SimulatedNet(game), iterations=3, settings={"device": "cpu"})

    seconds, busy, calls = zip(*played, strict=True)
    rows = statistics.mean(each for job in calls for each in job)
    target(rows / 1000, 1, {"mean rows": rows})
    target(sum(busy) / sum(seconds), 0.85, {"busy ms": 1e3 * sum(busy), "ms": 1e3 * sum(seconds)})


def test_two_processes_share_one_accelerator(race, target):
    """An iteration of the recipe for CUDA on two cores, at 4 ms a call."""
    game = pymcts.make_game(HEX)
    recipe = recipes.default_recipe(game, HEX), recipes.device_recipe(game, "cuda", processes=2)
    chosen = TrainConfig.from_tables({"game": HEX}, *recipe)
    sizes, setup = chosen.self_play, WorkerSetup(game, 2, "simulated")
    job = SelfPlayJob(range(sizes.games), 0, chosen.search, chosen.play, sizes.batch_size)
    accelerator = SimulatedAccelerator(game, 0.004, 4096)

    def play(workers, job=job):
        return evaluations_of(job.join(workers.start(job, accelerator)(lambda _: None)))

    with (
        closing(open_workers(setup, WorkersConfig(processes=1), None)) as one,
        closing(open_workers(setup, WorkersConfig(processes=2), None)) as two,
    ):
        play(two, SelfPlayJob(range(2), 0, plain(1), chosen.play))  # The processes start.
        rates = race({"1 process": lambda: play(one), "2 processes": lambda: play(two)}, rounds=2)
    target(rates["2 processes"] / rates["1 process"], 1.6, rates)
