"""The engine's speed targets, each a ratio of two rates from the same run."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from rollout_search import SEARCHES
from workloads import evaluations_of, plain, simulations_of, trivial

import pymcts
from pymcts.nn import TorchEvaluator
from pymcts.nn.networks import build_net
from pymcts.nn.spec import NetConfig, Sizes


@pytest.mark.parametrize(("game", "least"), [("connect4", 10), ("gomoku15", 10), ("go9", 5)])
def test_uct_against_openspiel(race, target, game, least):
    rates = race({name: lambda s=search: s(game) for name, search in SEARCHES.items()}, rounds=2)
    target(rates["pymcts"] / rates["openspiel"], least, rates)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("game", ["connect4", "gomoku15"])
def test_memory_against_openspiel(target, game):
    script = Path(__file__).with_name("rollout_search.py")
    sizes = {
        f"{name} bytes": float(subprocess.check_output([sys.executable, script, name, game]))
        for name in SEARCHES
    }
    target(sizes["openspiel bytes"] / sizes["pymcts bytes"], 1, sizes)


@pytest.mark.parametrize("evaluator", ["python", "uniform"])
def test_self_play_on_two_threads(race, target, evaluator):
    game = pymcts.make_game("connect4")
    chosen = trivial(game, 256) if evaluator == "python" else pymcts.Uniform()

    def play(threads):
        options = {"batch_size": 256, "pipeline": True} if evaluator == "python" else {}
        episodes = pymcts.self_play(
            game, chosen, plain(), games=512, threads=threads, seed=0, **options
        )
        return simulations_of(episodes)

    rates = race({"1 thread": lambda: play(1), "2 threads": lambda: play(2)})
    # The threads hand each batch to and fro, so this falls short on cores that share no cache.
    floor = 1.2 if evaluator == "python" else None
    target(rates["2 threads"] / rates["1 thread"], 1.7, rates, floor=floor)


def test_one_rollout_search_on_two_threads(race, target):
    game = pymcts.make_game("gomoku:size=15")
    config = pymcts.SearchConfig(100_000, rule=pymcts.UCT(), solver=False)

    def search(threads):
        mcts = pymcts.MCTS(game, pymcts.Rollout(), config, threads=threads, seed=0)
        return mcts.search(game.initial_state()).stats.simulations

    rates = race({"1 thread": lambda: search(1), "2 threads": lambda: search(2)})
    target(rates["2 threads"] / rates["1 thread"], 1.4, rates)


@pytest.mark.parametrize("threads", [1, 2])
def test_self_play_keeps_the_net_busy(race, target, threads):
    """The target is set by the module itself. The search's tuned copy of it is shown too."""
    game, batch_size = pymcts.make_game("connect4"), 64
    torch.manual_seed(0)
    net = build_net(NetConfig(blocks=3), Sizes(game.observation_shape, game.num_actions)).eval()
    evaluator = TorchEvaluator(net)
    batch = np.float32(np.random.default_rng(0).random((batch_size, *game.observation_shape)) < 0.3)

    def bare_module():
        torch.set_num_threads(threads)
        with torch.inference_mode():
            return sum(len(net(torch.from_numpy(batch))[0]) for _ in range(800))

    def bare_copy():
        with evaluator.using(threads):
            return sum(len(evaluator(batch)[0]) for _ in range(800))

    def play():
        config = pymcts.SearchConfig(16)
        options = {"games": 512, "batch_size": batch_size, "threads": threads, "seed": 0}
        return evaluations_of(pymcts.self_play(game, evaluator, config, **options))

    rates = race({"module": bare_module, "tuned copy": bare_copy, "self-play": play}, rounds=2)
    target(rates["self-play"] / rates["module"], 0.9, rates, floor=0.8)
