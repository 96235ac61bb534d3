"""Run by test_ray.py, inside a loopback-only network namespace."""

import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import traceback
from contextlib import closing
from pathlib import Path

import pytest
import ray
import torch
from ray.cluster_utils import Cluster
from training.loopback import is_isolated
from training.own_game import EXACT, exact, write_nim
from training.tiny import are_equal, command, run, same_samples, same_weights

from pymcts import SearchConfig, Uniform, load_model, make_game
from pymcts.errors import Error
from pymcts.search import PlayConfig
from pymcts.training.config import WorkersConfig
from pymcts.training.lanes import open_lanes
from pymcts.training.lanes.jobs import Lane, SelfPlayJob

if not is_isolated():
    pytest.skip("Ray starts only inside a loopback-only namespace", allow_module_level=True)

NODE = {"num_cpus": 1, "object_store_memory": 100 * 2**20}


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster(initialize_head=True, head_node_args=NODE | {"include_dashboard": False})
    cluster.add_node(**NODE)
    yield cluster
    cluster.shutdown()


def test_a_run_moves_to_ray_and_back_and_equals_a_local_one(cluster, tmp_path):
    settings = EXACT | {"evaluation.every": 2, "workers.overlap": True}
    settings["optimizer.schedule"] = "constant"  # The others depend on the total asked for.
    local = run(tmp_path / "local", 4, settings, "connect4")
    for iterations, address in ((1, None), (3, cluster.address), (4, None)):
        moved = run(tmp_path / "moved", iterations, settings, "connect4", ray=address)
    assert same_weights(tmp_path / "local", tmp_path / "moved")
    assert all(same_samples(tmp_path / "local", tmp_path / "moved", i) for i in (2, 3))
    assert moved[1]["reference_score"] == local[1]["reference_score"]


def test_actors_use_the_native_runtime(cluster):
    class Telling(SelfPlayJob):
        def run(self, machine, evaluators, advance):
            return type(evaluators[0]).__name__

        join = staticmethod(list)

    machine, job = (
        Lane(make_game("connect4"), 1, "cpu"),
        Telling(range(1), 0, SearchConfig(), None),
    )
    with closing(open_lanes(machine, WorkersConfig(), False, cluster.address)) as lanes:
        assert lanes.start(job, load_model("connect4"))(lambda _: None) == ["NativeEvaluator"]


def test_the_games_of_a_killed_node_are_played_again(cluster, tmp_path, caplog):
    calls = []

    def stalling(observations):
        """Each actor signs in when its games are under way, and waits for the node's death."""
        calls.append(None)
        if len(calls) == 20:
            (tmp_path / f"{ray.get_runtime_context().get_node_id()}.node").touch()
            while not (tmp_path / "killed").exists():
                time.sleep(0.01)
        return exact(observations)

    def kill_a_busy_node():
        while len(list(tmp_path.glob("*.node"))) < 2:
            time.sleep(0.01)
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
        (tmp_path / "killed").touch()

    threading.Thread(target=kill_a_busy_node, daemon=True).start()
    machine = Lane(make_game("connect4"), 1, "cpu")
    job = SelfPlayJob(range(100, 120), 7, SearchConfig(16), PlayConfig())
    with closing(open_lanes(machine, WorkersConfig(), False, cluster.address)) as lanes:
        pending = lanes.start(job, stalling)
        remote = pending(lambda _: None)
    cluster.add_node(**NODE, wait=False)

    local = job.run(machine, [exact], lambda _: None)
    assert caplog.text.count("will be played again") == 1
    assert remote.totals["games"] == 20
    assert are_equal(local.samples.unpacked(), remote.samples.unpacked())


def test_an_unreachable_cluster_is_named_and_none_is_started(tmp_path):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(Error, match=f"cannot join a Ray cluster at {address}"):
            run(tmp_path, ray=address)
    for address in ("local", ""):
        with pytest.raises(ValueError, match="HOST:PORT"):
            run(tmp_path, ray=address)
    assert not ray.is_initialized()


@pytest.mark.slow
@pytest.mark.usefixtures("cluster")  # Without its token, the client gives up before it connects.
def test_a_port_that_never_answers_is_given_up_on(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        words = command(tmp_path, 1, {"workers.timeout": 2})
        words += ["--ray", f"127.0.0.1:{silent.getsockname()[1]}"]
        done = subprocess.run(words, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert "no answer in 2 s" in done.stderr


@pytest.mark.slow
def test_sigterm_ends_a_run_quietly(cluster, tmp_path):
    words = [*command(tmp_path, 10**6), "--ray", cluster.address]
    with subprocess.Popen(
        words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as trainer:
        try:
            while not (tmp_path / "metrics.csv").exists():
                assert trainer.poll() is None
                time.sleep(0.05)
            trainer.terminate()
            out, err = trainer.communicate(timeout=60)
        finally:
            trainer.kill()
    assert trainer.returncode == 0
    assert "SIGTERM" not in err
    assert "Play it" in out


@pytest.mark.slow
@pytest.mark.parametrize("game", ["nim.py:Nim", "hex.cpp"])
def test_games_reach_nodes_that_cannot_see_their_files(cluster, tmp_path, game):
    """The trainer runs on a private mount, which hides the game and the compiler's cache."""
    for name in ("files", "private"):
        (tmp_path / name).mkdir()
    write_nim(tmp_path / "files")
    shutil.copy(Path(__file__).parents[2] / "examples" / "hex.cpp", tmp_path / "files")
    script = 'mount -t tmpfs none private && mv files/* private && cd private && exec "$@"'
    words = [*command(tmp_path / "run", 1, game=game), "--ray", cluster.address]
    folders = set(Path(tempfile.gettempdir()).glob("pymcts-*"))
    subprocess.run(
        ["unshare", "--mount", "sh", "-c", script, "sh", *words],
        cwd=tmp_path,
        env=os.environ | {"PYMCTS_CACHE": str(tmp_path / "private/cache")},
        check=True,
    )
    assert not list((tmp_path / "private").iterdir())
    assert set(Path(tempfile.gettempdir()).glob("pymcts-*")) <= folders
    assert not same_weights(tmp_path / "run", tmp_path / "run/untrained.safetensors")


@pytest.mark.slow
def test_actors_play_the_game_as_it_was_changed_after_loading(cluster, tmp_path):
    game = make_game(write_nim(tmp_path))
    game.discount = 0.5
    (tmp_path / "nim.py").write_text("an edit under way")
    run(tmp_path / "local", 1, EXACT, game)
    run(tmp_path / "remote", 1, EXACT, game, ray=cluster.address)
    assert same_samples(tmp_path / "local", tmp_path / "remote", 1)


@pytest.mark.slow
def test_an_error_in_the_game_or_the_net_stops_the_run(cluster, tmp_path, monkeypatch):
    class Faulty(torch.nn.Linear):
        def forward(self, planes):
            raise KeyError("a missing layer")

    monkeypatch.setenv("NIM_TRAINER", str(os.getpid()))
    game = f"{write_nim(tmp_path)}:fault=raise"
    with pytest.raises(ValueError, match="fell off the table") as caught:
        run(tmp_path / "game", game=game, ray=cluster.address)
    assert "in next_state" in "".join(traceback.format_exception(caught.value))
    with pytest.raises(KeyError, match="a missing layer") as caught:
        run(tmp_path / "net", net=Faulty(1, 1), ray=cluster.address)
    assert "in forward" in "".join(traceback.format_exception(caught.value))


@pytest.mark.slow
def test_games_that_kill_every_actor_end_the_run(cluster, tmp_path, monkeypatch):
    monkeypatch.setenv("NIM_TRAINER", str(os.getpid()))
    game = f"{write_nim(tmp_path)}:fault=exit"
    with pytest.raises(Error, match="4 Ray actors died on games 0 to 0"):
        run(tmp_path / "run", 1, {"self_play.games": 1}, game, ray=cluster.address)


@pytest.mark.slow
def test_actors_that_died_idle_cost_a_part_only_one_attempt(cluster, monkeypatch):
    monkeypatch.setattr("pymcts.training.lanes.cluster.MOST_ATTEMPTS", 2)
    machine = Lane(make_game("connect4"), 1, "cpu")
    with closing(open_lanes(machine, WorkersConfig(), False, cluster.address)) as lanes:
        while len(lanes._idle) < 2:
            time.sleep(0.01)
        for handle in list(lanes._idle):
            ray.kill(handle)
        time.sleep(1)  # ray.kill does not wait.
        job = SelfPlayJob(range(1), 0, SearchConfig(4), PlayConfig())
        assert lanes.start(job, Uniform())(lambda _: None).totals["games"] == 1


@pytest.mark.slow
def test_weights_are_stored_once_for_each_version(cluster, tmp_path, monkeypatch):
    stored, put = [], ray.put
    monkeypatch.setattr(ray, "put", lambda content: stored.append(content) or put(content))
    run(tmp_path, 3, {"evaluation.every": 1}, ray=cluster.address)
    assert len(stored) == 6  # The game, the reference, and the nets after 0 to 3 iterations.


@pytest.mark.slow
def test_a_cluster_with_no_room_is_an_error(cluster, tmp_path):
    with pytest.raises(Error, match=r"no actor for 5 s.*8 CPU"):
        run(tmp_path, 1, {"workers.actor_threads": 8, "workers.timeout": 5}, ray=cluster.address)


@pytest.mark.slow
def test_a_node_with_another_version_is_refused(cluster, tmp_path, monkeypatch):
    (record := tmp_path / "pymcts-0.0.1.dist-info").mkdir()
    (record / "METADATA").write_text("Name: pymcts\nVersion: 0.0.1\n")
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        node = cluster.add_node(**NODE)
    with pytest.raises(Error, match=r"has pymcts 0\.0\.1, and the trainer has"):
        run(tmp_path / "run", 100, ray=cluster.address)
    cluster.remove_node(node)
