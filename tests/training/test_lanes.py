import os
import subprocess
import threading
import time
import traceback
from contextlib import closing
from cProfile import Profile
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
from pymcts.training.lanes import jobs, open_lanes
from pymcts.training.lanes.jobs import Lane, SelfPlayJob
from pymcts.training.lanes.pool import OwnThread, Threads, split
from pymcts.training.lanes.remote import Failure, PackedLane, pack, run_part


def lanes_of(game, threads, **config):
    return closing(
        open_lanes(Lane(make_game(game), threads, "cpu"), WorkersConfig(**config), False)
    )


def threads_of(game, count, jobs_at_once):
    return closing(Threads([Lane(game, 1, "cpu") for _ in range(count)], jobs_at_once))


@pytest.fixture
def nim(tmp_path, monkeypatch):
    monkeypatch.setenv("NIM_TRAINER", str(os.getpid()))
    return write_nim(tmp_path)


@pytest.mark.parametrize(("games", "slots"), [(1, 4), (7, 2), (128, 3), (1000, 3)])
def test_parts_cover_every_id_once(games, slots):
    parts = split(range(5, 5 + games), slots)
    assert [number for part in parts for number in part] == list(range(5, 5 + games))
    assert all(parts)
    assert len(parts) == min(games, slots)


def test_python_games_get_a_process_for_each_thread(nim):
    with lanes_of(nim, 3) as lanes:
        assert len(lanes._processes) == 3


@pytest.mark.parametrize(("threads", "kind"), [(2, Threads), (1, OwnThread)])
def test_native_games_stay_in_this_process(threads, kind):
    with lanes_of("connect4", threads) as lanes:
        assert type(lanes) is kind


def test_a_lane_goes_on_to_later_jobs_while_another_is_held_up():
    game, release = make_game("tictactoe"), threading.Event()

    def held_up(observations):
        release.wait()
        return np.zeros((len(observations), 9)), np.zeros(len(observations))

    job = SelfPlayJob(range(2), 0, SearchConfig(2), PlayConfig())
    with threads_of(game, 2, jobs_at_once=2) as lanes:
        first = lanes.start(job, held_up)
        later = [lanes.start(job, Uniform())(lambda _: None).totals["games"] for _ in range(3)]
        release.set()
        assert [*later, first(lambda _: None).totals["games"]] == [2] * 4


def test_python_makes_no_more_calls_for_more_games():
    def calls(games):
        job, profile = SelfPlayJob(range(games), 0, SearchConfig(0), PlayConfig()), Profile()
        profile.runcall(
            job.run, Lane(make_game("tictactoe"), 1, "cpu"), [Uniform()], lambda _: None
        )
        return sum(entry.callcount for entry in profile.getstats())

    calls(1)
    assert calls(10_000) < calls(10) + 5000  # The engine returns to Python every 20 ms.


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
    with threads_of(game, 2, jobs_at_once=2) as lanes:
        lanes.start(endless, evaluate)
        playing.wait()
        assert lanes.busy_cores() == 1
    assert not [each for each in threading.enumerate() if each.name == "pymcts-self-play"]


def test_an_error_on_a_thread_reaches_the_trainer():
    job = SelfPlayJob(range(4), 0, SearchConfig(2), PlayConfig())
    with (
        threads_of(make_game("tictactoe"), 2, jobs_at_once=1) as lanes,
        pytest.raises(ZeroDivisionError),
    ):
        lanes.start(job, lambda _: 1 / 0)(lambda _: None)


def test_processes_play_the_same_games(nim, tmp_path):
    settings = EXACT | {"evaluation.every": 2, "workers.overlap": True}
    here = run(tmp_path / "here", 2, settings, nim)
    apart = run(tmp_path / "apart", 2, settings | {"workers.processes": 2}, nim)
    assert same_weights(tmp_path / "here", tmp_path / "apart")
    assert here[1]["reference_score"] == apart[1]["reference_score"]


def test_a_worker_builds_one_evaluator_for_each_version_of_the_weights(monkeypatch):
    built, game = [], make_game("tictactoe")
    monkeypatch.setattr(jobs, "make_evaluator", lambda *given: built.append(given) or Uniform())
    setup = PackedLane.of(Lane(game, 1, "cpu", "torch"))
    job = SelfPlayJob(range(1), 0, SearchConfig(2), PlayConfig())
    old, new = (pack(torch.nn.Linear(1, 1), "net") for _ in range(2))
    for pickled in (old, bytes(bytearray(old)), new, old):
        assert run_part(setup, job, [pickled]).totals["games"] == 1
    assert len(built) == 2


@pytest.mark.slow
def test_processes_share_the_thread_budget():
    def tell(_):
        raise RuntimeError(f"{os.environ['OMP_NUM_THREADS']} {os.environ['OMP_WAIT_POLICY']}")

    job = SelfPlayJob(range(1), 0, SearchConfig(2), PlayConfig())
    with (
        lanes_of("tictactoe", 5, processes=2) as lanes,
        pytest.raises(RuntimeError, match="2 PASSIVE"),
    ):
        lanes.start(job, tell)(lambda _: None)


def test_only_two_iterations_games_are_ever_outstanding(tmp_path, monkeypatch):
    started, start, ahead = [], OwnThread.start, []
    monkeypatch.setattr(OwnThread, "start", lambda *given: started.append(0) or start(*given))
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
    job = SelfPlayJob(range(1), 0, SearchConfig(2), PlayConfig())
    with lanes_of("tictactoe", 2, processes=2) as lanes:
        for process in lanes._processes:
            process.terminate()
            process.join()
        with pytest.raises(Error, match="a self-play process died"):
            lanes.start(job, Uniform())(lambda _: None)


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
