"""What the trainer costs beside the engine, on a simulated card."""

import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from simulated import SETTINGS, simulate_card
from workloads import trivial

import pymcts
from pymcts import _core
from pymcts.nn.model import Model
from pymcts.nn.runtimes.threads import torch_threads
from pymcts.runs.run import RunFolder
from pymcts.search.play import play_range
from pymcts.search.session import Session
from pymcts.search.settings import Resources
from pymcts.training.lanes import open_lanes
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.resolving import resolve_config

HEX = f"{Path(__file__).parents[1]}/examples/hex.py:Hex"
MINUTES = 0.25


@pytest.fixture(autouse=True)
def one_torch_thread():
    with torch_threads(1):
        yield


def plain_config(name, folder):
    game = pymcts.make_game(name)
    return game, resolve_config(game, name, RunFolder(folder), None, SETTINGS, minutes=MINUTES)


def engine_alone(game, config, schedulers, threads):
    """The simulations of the run's own games and batches, with an evaluator that costs nothing."""
    games, rows = config.self_play.games, config.self_play.batch_size
    evaluator = trivial(game, rows)
    evaluator.accepts_bytes = True

    def play(number):
        resources = Resources(rows, threads, pipeline=threads > 1)
        session = Session.configured(game, evaluator, config.search, resources, self_play=True)
        ids = range(number * games, (number + 1) * games)
        return play_range(session, config.play, ids, 0, lambda _: None)["totals"]["simulations"]

    with ThreadPoolExecutor(schedulers) as pool:
        return sum(pool.map(play, range(4)))


class PythonClock:
    """The processor time of the lanes' own threads, less what they spend inside the engine."""

    def __init__(self, patch):
        self._seconds = {}
        patch.setattr(SelfPlayJob, "run", self._counted(SelfPlayJob.run, 1))
        for name in ("take", "fill_ahead"):
            patch.setattr(_core.Scheduler, name, self._counted(getattr(_core.Scheduler, name), -1))
        patch.setattr(_core.GameRange, "samples", self._counted(_core.GameRange.samples, -1))

    def _counted(self, function, sign):
        def counted(*arguments):
            began, thread = time.thread_time(), threading.get_ident()
            try:
                return function(*arguments)
            finally:
                taken = sign * (time.thread_time() - began)
                self._seconds[thread] = self._seconds.get(thread, 0) + taken

        return counted

    @property
    def seconds(self):
        return sum(x for thread, x in self._seconds.items() if thread != threading.get_ident())


def test_training_keeps_the_engines_own_speed(target, monkeypatch, tmp_path):
    """The plain command for a card, in turn with the faster of two ways to run the engine."""
    card = simulate_card(monkeypatch)
    game, config = plain_config("connect4", tmp_path)

    def rate(work):
        began = time.perf_counter()
        return work() / (time.perf_counter() - began)

    def train(folder):
        rows, simulations, run = [], [], SelfPlayJob.join
        with monkeypatch.context() as patch:
            patch.setattr(SelfPlayJob, "join", lambda _, x: simulations.append(x) or run(x))
            pymcts.train(game, folder, minutes=MINUTES, settings=SETTINGS, on_iteration=rows.append)
        played = sum(part.totals["simulations"] for parts in simulations for part in parts)
        return played / rows[-1]["seconds"]

    rounds = []
    for number in range(3):
        ways = [lambda x=x: engine_alone(game, config, *x) for x in ((2, 1), (1, 2))]
        rounds.append((train(tmp_path / str(number)), max(map(rate, ways))))
    trained, engine = map(statistics.median, zip(*rounds, strict=True))
    assert card.steps > 0
    figures = {"train": trained, "engine": engine}
    target(statistics.median(a / b for a, b in rounds), 0.85, figures, floor=0.45)


def test_python_takes_little_of_a_batch(target, monkeypatch, tmp_path):
    def microseconds(folder):
        with monkeypatch.context() as patch:
            card, clock = simulate_card(patch), PythonClock(patch)
            pymcts.train("connect4", folder, minutes=MINUTES, settings=SETTINGS)
        return 1e6 * clock.seconds / card.batches

    each = statistics.median(microseconds(tmp_path / str(number)) for number in range(3))
    target(60 / each, 1, {"microseconds a batch": each})


def test_two_processes_share_one_card(race, target, monkeypatch, tmp_path):
    simulate_card(monkeypatch)
    game, config = plain_config(HEX, tmp_path)
    model, machine = Model(config.model_spec(game)).eval(), Lane(game, 2, "cpu", "half")
    job = SelfPlayJob(range(256), 0, config.search, config.play, config.self_play.batch_size)

    def play(lanes, job=job):
        started = [lanes.start(replace(job, seed=seed), model) for seed in range(2)]
        return sum(pending(lambda _: None).totals["evaluations"] for pending in started)

    def opened(processes):
        workers = config.workers.model_copy(update={"processes": processes})
        return closing(open_lanes(machine, workers, has_latent_states=False))

    with opened(1) as one, opened(2) as two:
        play(two, replace(job, ids=range(2)))  # The processes start.
        rates = race({"1 process": lambda: play(one), "2 processes": lambda: play(two)}, rounds=2)
    target(rates["2 processes"] / rates["1 process"], 1.6, rates, floor=1.3)
