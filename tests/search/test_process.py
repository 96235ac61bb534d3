"""Signals, exit, fork and memory, each in a process of its own."""

import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses signals, fork and /proc")

PRELUDE = """
import os, signal, sys, threading, time
import numpy as np
import pymcts
from toys import Corridor, Nim, Stub
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
game = pymcts.make_game("gomoku")
start = game.initial_state()
endless = pymcts.SearchConfig(2**31 - 1)
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGESIZE")
def os_threads():
    return len(os.listdir("/proc/self/task"))
def make_net(game):
    import torch
    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            planes, height, width = game.observation_shape
            self.conv = torch.nn.Conv2d(planes, 8, 3, padding=1)
            self.head = torch.nn.Linear(8 * height * width, 1 + game.num_actions)
        def forward(self, x):
            out = self.head(self.conv(x).flatten(1))
            return out[:, 1:], out[:, 0].tanh()
    torch.manual_seed(0)
    torch.set_num_threads(4)  # so that careless use would start an OpenMP team on any machine
    return Net()
"""


def run(code):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + textwrap.dedent(code)]
    done = subprocess.run(
        command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=120
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_import_loads_no_heavy_package():
    heavy = "{'torch', 'pydantic', 'matplotlib', 'pyspiel', 'ray', 'typer'}"
    assert run(f"print({heavy} & set(sys.modules))") == "set()"


def test_ctrl_c_ends_every_kind_of_search():
    code = """
    searches = [
        pymcts.MCTS(game, pymcts.Rollout(), endless),
        pymcts.MCTS(game, pymcts.Uniform(), endless),
        pymcts.MCTS(game, Stub(game), endless, pipeline=True),
    ]
    calls = [lambda mcts=mcts: mcts.search(start) for mcts in searches] + [
        lambda: pymcts.self_play(game, pymcts.Rollout(), endless, games=50),
        lambda: pymcts.MCTS(Nim(), pymcts.Rollout(), endless).search((1000, 0)),
        lambda: pymcts.MCTS(Corridor(), pymcts.Rollout(1000)).search(0),
        lambda: pymcts.check_game(game, games=10**9),
    ]
    for call in calls:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            call()
        except KeyboardInterrupt:
            print("stopped", end=" ")
    for mcts in searches:
        assert mcts._tree.node(0)["pending"] == 0
        mcts.advance(0)
    """
    assert run(code).split() == ["stopped"] * 7


@pytest.mark.parametrize("threads", [1, 3])
def test_ctrl_c_ends_work_that_would_keep_one_batch_going_for_many_minutes(threads):
    code = f"""
    go, threads = pymcts.make_game("go"), {threads}
    proving = dict(games=128, threads=threads)
    proving["play"] = pymcts.PlayConfig(max_moves=1, proof_simulations=100_000)
    wide = pymcts.SearchConfig(10**6, leaves=4096)
    rolling = pymcts.MCTS(go, pymcts.Rollout(1000), wide, threads=threads)
    zeros = lambda rows: (np.zeros((len(rows), go.num_actions)), np.zeros(len(rows)))
    for call in (
        lambda: pymcts.self_play(go, zeros, pymcts.SearchConfig(0), **proving),
        lambda: pymcts.self_play(go, zeros, pymcts.SearchConfig(0), pipeline=True, **proving),
        lambda: rolling.search(go.initial_state()),
        lambda: rolling.search_many([go.initial_state()] * 2),
    ):
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            call()
        except KeyboardInterrupt:
            print("stopped")
    """
    assert run(code).split() == ["stopped"] * 4


def test_no_interrupt_is_lost_or_leaves_the_search_busy():
    code = """
    mcts = pymcts.MCTS(game, pymcts.Uniform(), pymcts.SearchConfig(1))
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for delay in np.random.default_rng(0).uniform(1e-5, 5e-4, 1000):
        try:
            signal.setitimer(signal.ITIMER_REAL, delay)
            while True:
                mcts.search(start)
        except KeyboardInterrupt:
            pass
    print(mcts.search(start).stats.simulations)
    """
    assert run(code) == "1"


def test_native_work_releases_the_gil():
    """With so long a switch interval, the other thread runs only if the search lets go."""
    code = """
    sys.setswitchinterval(1000)
    go, seen = threading.Event(), []
    thread = threading.Thread(target=lambda: (go.wait(), seen.append(1)))
    thread.start()
    mcts = pymcts.MCTS(game, pymcts.Rollout(), pymcts.SearchConfig(None, seconds=0.1))
    go.set()
    while not seen:
        mcts.search(start)
    print("ran")
    """
    assert run(code) == "ran"


def test_the_interpreter_exits_under_searches_on_daemon_threads():
    code = """
    for g, evaluator in [(game, pymcts.Rollout()), (game, Stub(game)), (Nim(999), Stub(Nim()))]:
        mcts = pymcts.MCTS(g, evaluator, endless, threads=2)
        threading.Thread(target=mcts.search, args=(g.initial_state(),), daemon=True).start()
    steps = pymcts.Stepper.self_play(game, games=8, batch_size=4, threads=2, pipeline=True)
    steps.take()
    time.sleep(0.2)
    print("left")
    """
    assert run(code) == "left"


def test_a_forked_child_can_search_but_not_go_on_with_its_parents_batches():
    code = """
    net = make_net(game)
    net(sys.modules["torch"].zeros(64, 3, 15, 15))  # the child inherits a team without its threads
    mcts = pymcts.MCTS(game, net, pymcts.SearchConfig(400), threads=2)
    mcts.search(start)
    steps = pymcts.Stepper.self_play(game, games=8, batch_size=4, threads=2, pipeline=True)
    observations = steps.take()
    if (child := os.fork()) == 0:
        assert mcts.search(start).stats.simulations == 400
        try:
            steps.give(*Stub(game)(observations))
        except RuntimeError as error:
            print(error, flush=True)
        del steps
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    """
    assert "forked" in run(code)


def test_memory_and_threads_stay_flat_over_many_searches():
    code = """
    game = pymcts.make_game("connect4")
    def flat(rows):
        return np.zeros((len(rows), 7), np.float32), np.zeros(len(rows), np.float32)
    config = pymcts.SearchConfig(8, cache_mb=0.1, leaves=4)
    mcts = pymcts.MCTS(game, flat, config, threads=2)
    def work(searches):
        for _ in range(searches):
            mcts.advance(mcts.search(game.initial_state()).action)
        for _ in range(searches // 100):
            pymcts.self_play(game, flat, config, games=20, threads=2)
        return resident(), os_threads()
    (before, threads), (after, threads_after) = work(1000), work(10_000)
    assert after - before < 2**20, after - before
    print(threads_after <= threads + 1)  # a joined thread may linger for a moment
    """
    assert run(code) == "True"


def test_one_long_self_play_run_keeps_only_its_episodes():
    """Fast moves give no samples, so an episode takes less than the tree that played it."""
    code = """
    game, marks = pymcts.make_game("connect4"), []
    def flat(rows):
        return np.zeros((len(rows), 7), np.float32), np.zeros(len(rows), np.float32)
    pymcts.self_play(
        game,
        flat,
        pymcts.SearchConfig(64, cache_mb=1),
        games=2000,
        play=pymcts.PlayConfig(fast_fraction=1, fast_simulations=64),
        seed=0,
        on_episode=lambda episode: marks.append(resident()),
    )
    print((marks[-1] - marks[500]) // 1500)
    """
    assert int(run(code)) < 4096  # bytes a game


def test_with_torch_threads_stay_in_budget_and_ctrl_c_and_exit_work():
    code = """
    net, config = make_net(game), pymcts.SearchConfig(32, leaves=32)
    before, meeting, counts = os_threads(), threading.Barrier(8), []
    def search():
        pymcts.MCTS(game, net, config, threads=1).search(start)
        meeting.wait()  # a thread's OpenMP team lasts as long as the thread
        counts.append(os_threads() - before)
        meeting.wait()
    callers = [threading.Thread(target=search) for _ in range(8)]
    for thread in callers: thread.start()
    for thread in callers: thread.join()
    print(max(counts), sys.modules["torch"].get_num_threads())

    mcts = pymcts.MCTS(game, net, endless, threads=2)
    try:
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        mcts.search(start)
    except KeyboardInterrupt:
        print("stopped")
    threading.Thread(target=mcts.search, args=(start,), daemon=True).start()
    time.sleep(0.3)
    """
    assert run(code).split() == ["8", "4", "stopped"]


@pytest.mark.slow
def test_memory_stays_flat_with_torch_over_many_searches_and_batch_sizes():
    code = """
    game = pymcts.make_game("connect4")
    config = pymcts.SearchConfig(0, cache_mb=0)
    mcts = pymcts.MCTS(game, make_net(game), config, batch_size=256, threads=2)
    def work(searches):
        for number in range(searches):
            mcts.search_many([game.initial_state()] * (1 + number % 256))
        return resident(), os_threads()
    (before, threads), (after, threads_after) = work(512), work(1024)
    print((after - before) >> 20, threads_after - threads)
    """
    megabytes, threads = map(int, run(code).split())
    assert megabytes < 8
    assert threads <= 1  # a joined thread may linger for a moment
