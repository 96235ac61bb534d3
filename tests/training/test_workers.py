import os
import subprocess
import threading
import time
import traceback
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from training.own_game import EXACT, write_nim
from training.tiny import arguments, command, run, same_samples, same_weights

from pymcts import PlayConfig, SearchConfig, Uniform, make_game
from pymcts.cli.app import main
from pymcts.errors import Error
from pymcts.training.config import WorkersConfig
from pymcts.training.workers import MOST_IDS, InProcess, jobs, open_workers, split
from pymcts.training.workers.jobs import SelfPlayJob, WorkerSetup
from pymcts.training.workers.remote import (
    Failure,
    PackedGame,
    PackedSetup,
    pack,
    run_part,
)
from pymcts.training.workers.threads import Threads


@pytest.fixture
def nim(tmp_path, monkeypatch):
    monkeypatch.setenv("NIM_TRAINER", str(os.getpid()))
    return write_nim(tmp_path)


@pytest.mark.parametrize(("games", "slots"), [(1, 4), (7, 2), (128, 3), (1000, 3)])
def test_parts_cover_every_id_once(games, slots):
    parts = split(range(5, 5 + games), slots)
    assert [number for part in parts for number in part] == list(range(5, 5 + games))
    assert all(1 <= len(part) <= MOST_IDS for part in parts)
    assert len(parts) >= min(games, slots)


def test_python_games_get_a_process_for_each_thread(nim):
    workers = open_workers(WorkerSetup(make_game(nim), 3, "cpu"), WorkersConfig(), None)
    assert workers._count() == 3
    workers.close()


@pytest.mark.parametrize(
    ("threads", "overlap", "kind"),
    [(2, True, Threads), (1, True, InProcess), (2, False, InProcess)],
)
def test_native_games_stay_in_this_process(threads, overlap, kind):
    setup = WorkerSetup(make_game("connect4"), threads, "cpu")
    with closing(open_workers(setup, WorkersConfig(overlap=overlap), None)) as workers:
        assert isinstance(workers, kind)


def test_the_native_runtime_gives_the_same_weights_on_any_number_of_threads(tmp_path):
    settings = {"net.blocks": 1, "optimizer.batch_size": 100, "self_play.games": 20}
    run(tmp_path / "one", 4, settings)
    run(tmp_path / "resumed", 2, settings | {"threads": 3})
    run(tmp_path / "resumed", 4, settings | {"threads": 2})
    assert same_weights(tmp_path / "one", tmp_path / "resumed")


def test_closing_ends_the_games_that_threads_are_playing():
    playing, game = threading.Event(), make_game("gomoku")

    def evaluate(observations):
        playing.set()
        return np.zeros((len(observations), game.num_actions)), np.zeros(len(observations))

    endless = SelfPlayJob(range(4), 0, SearchConfig(10**9), PlayConfig())
    with closing(Threads(WorkerSetup(game, 2, "cpu"), spare=1)) as workers:
        workers.start(endless, evaluate)
        playing.wait()
        assert workers.busy_cores() == 1
    assert not [each for each in threading.enumerate() if each.name == "pymcts-self-play"]


def test_an_error_on_a_thread_reaches_the_trainer():
    job = SelfPlayJob(range(4), 0, SearchConfig(2), PlayConfig())
    with (
        closing(Threads(WorkerSetup(make_game("tictactoe"), 2, "cpu"), spare=0)) as workers,
        pytest.raises(ZeroDivisionError),
    ):
        workers.start(job, lambda _: 1 / 0)(lambda _: None)


def test_processes_play_the_same_games(nim, tmp_path):
    settings = EXACT | {"evaluation.every": 2, "workers.overlap": True}
    here = run(tmp_path / "here", 2, settings, nim)
    apart = run(tmp_path / "apart", 2, settings | {"workers.processes": 2}, nim)
    assert same_weights(tmp_path / "here", tmp_path / "apart")
    assert here[1]["reference_score"] == apart[1]["reference_score"]


def test_a_worker_builds_one_evaluator_for_each_version_of_the_weights(monkeypatch):
    built, game = [], make_game("tictactoe")
    monkeypatch.setattr(jobs, "make_evaluator", lambda *given: built.append(given) or Uniform())
    setup = PackedSetup(PackedGame.of(game), 1, "cpu", "torch")
    job = SelfPlayJob(range(1), 0, SearchConfig(2), PlayConfig())
    old, new = (pack(torch.nn.Linear(1, 1), "net") for _ in range(2))
    for pickled in (old, bytes(bytearray(old)), new, old):
        assert len(run_part(setup, job, [pickled])) == 1
    assert len(built) == 2


@pytest.mark.slow
def test_processes_share_the_thread_budget():
    def tell(_):
        raise RuntimeError(f"{os.environ['OMP_NUM_THREADS']} {os.environ['OMP_WAIT_POLICY']}")

    setup = WorkerSetup(make_game("tictactoe"), 5, "cpu")
    job = SelfPlayJob(range(1), 0, SearchConfig(2), PlayConfig())
    with (
        closing(open_workers(setup, WorkersConfig(processes=2), None)) as workers,
        pytest.raises(RuntimeError, match="2 PASSIVE"),
    ):
        workers.start(job, tell)(lambda _: None)


def test_only_two_iterations_games_are_ever_outstanding(tmp_path, monkeypatch):
    started, start, ahead = [], InProcess.start, []
    monkeypatch.setattr(InProcess, "start", lambda *given: started.append(0) or start(*given))
    run(tmp_path, 4, {"workers.overlap": True}, on_iteration=lambda _: ahead.append(len(started)))
    assert ahead == [2, 3, 4, 4]


def test_overlapped_games_use_weights_exactly_one_iteration_old(tmp_path):
    run(tmp_path / "overlap", 3, {"workers.overlap": True})
    run(tmp_path / "never", 3, {"data.warm_up": 999})
    run(tmp_path / "once", 3, {"stages": [{"iteration": 2, "data.warm_up": 999}]})
    assert same_samples(tmp_path / "overlap", tmp_path / "never", 2)
    assert same_samples(tmp_path / "overlap", tmp_path / "once", 3)
    assert not same_samples(tmp_path / "never", tmp_path / "once", 3)


def test_a_games_error_arrives_with_its_traceback(nim, tmp_path):
    settings = {"workers.processes": 2, "self_play.games": 1}
    with pytest.raises(ValueError, match="fell off the table") as caught:
        main(arguments(tmp_path / "run", 1, settings, f"{nim}:fault=raise"))
    assert "in next_state" in "".join(traceback.format_exception(caught.value))


def test_what_cannot_be_pickled_is_explained():
    assert "ValueError: <unlocked" in str(Failure.of(ValueError(threading.Lock())).error())
    with pytest.raises(TypeError, match=r"the game cannot be sent.*workers.processes = 1"):
        pack(threading.Lock(), "game")


@pytest.mark.slow
def test_a_dead_process_stops_the_run(nim, tmp_path):
    with pytest.raises(Error, match="a self-play process died"):
        run(tmp_path / "run", 1, {"workers.processes": 2}, f"{nim}:fault=exit")


@pytest.mark.slow
def test_a_process_that_died_between_jobs_is_reported_in_the_same_way():
    setup = WorkerSetup(make_game("tictactoe"), 1, "cpu")
    job = SelfPlayJob(range(1), 0, SearchConfig(2), PlayConfig())
    with closing(open_workers(setup, WorkersConfig(processes=2), None)) as workers:
        assert workers._pool.submit(os._exit, 1).exception()
        with pytest.raises(Error, match="a self-play process died"):
            workers.start(job, Uniform())


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="reads Linux's /proc")
def test_processes_do_not_outlive_a_killed_trainer(nim, tmp_path):
    words = command(tmp_path / "run", 10**6, {"workers.processes": 2}, nim)
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while not (tmp_path / "run/metrics.csv").exists():
            assert process.poll() is None
            time.sleep(0.05)
        assert (
            len(Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()) >= 2
        )
        process.kill()
        process.communicate(timeout=60)  # The pipes close when the last of them has exited.
