"""What a game of one's own costs: Hex 7x7 in Python, as a plug-in and through OpenSpiel."""

from pathlib import Path

import pytest
import reference
import torch

import pymcts
from pymcts.nn.model import Model
from pymcts.nn.runtimes.choice import make_evaluator
from pymcts.nn.spec import ModelSpec

EXAMPLES = Path(__file__).parents[1] / "examples"
HEX = {
    "Python": f"{EXAMPLES}/hex.py:Hex",
    "plug-in": f"{EXAMPLES}/hex.cpp",
    "OpenSpiel": "openspiel:hex(board_size=7)",
}


def small_net(game, runtime="torch"):
    """Two residual blocks of 32 channels."""
    torch.manual_seed(0)
    return make_evaluator(runtime, Model(ModelSpec.of(game, "hex", net={})), game, "cpu")


def searcher(game, evaluator, simulations, trees=1):
    """No cache and no solver, so that every simulation is paid for."""
    config = pymcts.SearchConfig(simulations=simulations, solver=False, cache_mb=0)
    mcts = pymcts.MCTS(game, evaluator, config, batch_size=64, threads=1, seed=0)
    states = [game.initial_state()] * trees
    return lambda: sum(result.stats.simulations for result in mcts.search_many(states))


def test_a_python_game_with_a_batched_net_is_4x_the_reference_search(race, target):
    game = pymcts.make_game(HEX["Python"])
    net = small_net(game)

    def one_leaf_at_a_time():
        with net.using(1):
            return reference.search(game, net, game.initial_state(), 1600).sum()

    rates = race({"pymcts": searcher(game, net, 1600), "reference": one_leaf_at_a_time}, rounds=3)
    target(rates["pymcts"] / rates["reference"], 4, rates)


@pytest.mark.parametrize(("evaluator", "least"), [("rollouts", 50), ("torch", 1), ("native", 1)])
def test_hex_is_faster_as_a_plug_in_than_in_python(race, target, evaluator, least):
    pytest.importorskip("pyspiel")
    contenders = {}
    for way, name in HEX.items():
        game = pymcts.make_game(name)
        if evaluator == "rollouts":
            simulations = 100_000 if way == "plug-in" else 2000
            contenders[way] = searcher(game, pymcts.Rollout(), simulations)
        else:
            contenders[way] = searcher(game, small_net(game, evaluator), 100, trees=64)
    rates = race(contenders, rounds=3)
    target(rates["plug-in"] / rates["Python"], least, rates)
