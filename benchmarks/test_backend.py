"""pymcts as someone else's backend: many trees, their own net, and a quick start."""

import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
import torch
from own_net import OwnNet
from workloads import evaluations_of

import pymcts
from pymcts.nn import make_model

# Whole games under Gumbel, with observations as bytes and no cache. Any release can run it.
PLAYER = """
import sys, pymcts
from workloads import simulations_of, trivial
game = pymcts.make_game(sys.argv[1])
config = pymcts.SearchConfig(32, rule=pymcts.Gumbel(), cache_mb=0)
evaluator = trivial(game, 2048)
evaluator.accepts_bytes = True
print(flush=True)
for _ in sys.stdin:
    options = {"games": int(sys.argv[2]), "batch_size": 2048, "threads": 1, "seed": 0}
    print(simulations_of(pymcts.self_play(game, evaluator, config, **options)), flush=True)
"""
PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}


def ask(process, line=""):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline()


@pytest.mark.parametrize(
    ("game", "games", "rounds", "floor"),
    [("connect4", 4096, 5, 1.2), ("go:size=9", 2048, 1, None), ("othello", 2048, 2, 1.2)],
)
def test_2048_trees_against_release_0_2(race, target, request, game, games, rounds, floor):
    if (release := request.config.getoption("--release")) is None:
        pytest.skip("needs --release PYTHON")
    with ExitStack() as processes:
        contenders = {}
        for name, python in {"this": sys.executable, "0.2": Path(release).absolute()}.items():
            words = [python, "-c", PLAYER, game, str(games)]
            player = subprocess.Popen(words, cwd=Path(__file__).parent, **PIPES)
            processes.enter_context(player).stdout.readline()
            contenders[name] = lambda player=player: int(ask(player))
        rates = race(contenders, rounds)
    target(rates["this"] / rates["0.2"], 2, rates, floor)


@pytest.mark.parametrize(
    ("name", "blocks", "channels", "games"), [("connect4", 2, 32, 256), ("go:size=9", 4, 64, 8)]
)
def test_a_users_net_against_the_built_in_one(race, target, name, blocks, channels, games):
    """In evaluations, since two untrained nets play different games."""
    torch.manual_seed(0)
    game, heads = pymcts.make_game(name), {"policy_head": "dense", "value_head": "dense"}
    nets = {
        "user's": OwnNet(game, blocks, channels),
        "built-in": make_model(game, blocks=blocks, channels=channels, batch_norm=True, **heads),
    }

    def play(net):
        config = pymcts.SearchConfig(32, cache_mb=0)
        return evaluations_of(pymcts.self_play(game, net, config, games=games, seed=0))

    rates = race({kind: partial(play, net) for kind, net in nets.items()})
    target(rates["user's"] / rates["built-in"], 0.9, rates)


def test_the_engines_first_move(target):
    def seconds():
        began = time.perf_counter()
        words = [sys.executable, "-m", "pymcts", "engine", "othello", "othello"]
        with subprocess.Popen(words, **PIPES) as engine:
            assert ask(engine, "genmove b").startswith("= ")
            return time.perf_counter() - began

    median = sorted(seconds() for _ in range(7))[3]
    target(0.4 / median, 1, {"milliseconds": 1000 * median}, floor=0.5)
