"""No search uses evaluations from before its evaluator changed."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from toys import Stub

import pymcts
from pymcts import MCTS, SearchConfig
from pymcts.arena import Player, play_match
from pymcts.nn import TorchEvaluator

GAME = pymcts.make_game("connect4")
START = GAME.initial_state()


class Favouring:
    def __init__(self):
        self.column = 0

    def __call__(self, observations):
        return np.tile(9 * np.eye(7)[self.column], (len(observations), 1)), np.zeros(
            len(observations)
        )


class Module(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.column, self.options, self.shift = 0, {"column": 0}, torch.tensor(0)
        self.settings, self.table = SimpleNamespace(column=0), torch.zeros(1000, dtype=torch.int64)
        self.last = torch.nn.LeakyReLU(0.0)

    def forward(self, x):
        column = self.column + self.options["column"] + self.shift
        row = 9 * torch.eye(7)[column + self.settings.column + self.table[0]]
        row = row - torch.eye(7)[6]  # It wins with a negative slope.
        return self.last(row.repeat(x.size(0), 1)), torch.zeros(x.size(0))


def test_a_function_is_asked_afresh_in_each_search():
    net = Favouring()
    mcts = MCTS(GAME, net, SearchConfig(20))
    assert mcts.search(START).action == 0
    net.column = 6
    assert mcts.search(START).action == 6
    net.column = 5
    assert mcts.search_many([START])[0].action == 5
    net.column = 4
    assert list(mcts.analyse(START, simulations=20))[-1].action == 4
    assert mcts.search().visits.sum() == 40


def test_a_weights_version_keeps_the_cache_and_the_tree_until_it_changes():
    net = Favouring()
    net.weights_version = 1
    mcts = MCTS(GAME, net, SearchConfig(20))
    mcts.search(START)
    assert mcts.search(START).stats.evaluations == 0
    net.column, net.weights_version = 6, 2
    result = mcts.search()
    assert (result.action, result.visits.sum()) == (6, 20)
    net.weights_version = lambda: 3
    with pytest.raises(TypeError, match="weights_version must be"):
        mcts.search(START)


@pytest.mark.parametrize("pipeline", [False, True])
def test_a_function_may_be_trained_between_the_games_of_self_play(pipeline):
    net = Favouring()
    first, *_, last = pymcts.self_play(
        GAME,
        net,
        SearchConfig(4, noise=False, temperature=0),
        games=40,  # With a pipeline, the last dozen all start at once.
        play=pymcts.PlayConfig(move_noise=pymcts.Dirichlet(weight=1)),
        seed=0,
        batch_size=2,
        threads=2,
        pipeline=pipeline,
        on_episode=lambda _: setattr(net, "column", 6),
    )
    assert (first.policies[0].argmax(), last.policies[0].argmax()) == (0, 6)


def test_the_moves_of_a_match_share_a_cache():
    rows = []
    for declared in ({}, {"weights_version": 0}):
        net = Stub(GAME)
        vars(net).update(declared)
        play_match(GAME, Player("net", net, SearchConfig(30)), "random", games=4)
        rows.append(sum(net.batches))
    assert rows[0] == rows[1]


@pytest.mark.parametrize(
    "change",
    [
        lambda net: setattr(net, "column", 6),
        lambda net: net.options.update(column=6),
        lambda net: net.shift.fill_(6),
        lambda net: net.last.register_forward_hook(lambda _, __, logits: logits.flip(1)),
        lambda net: setattr(net.settings, "column", 6),
        lambda net: net.table.fill_(6),
        lambda net: setattr(net.last, "negative_slope", -20.0),
    ],
    ids=["number", "dict", "tensor", "hook", "object", "large tensor", "layer"],
)
def test_a_module_is_followed_in_more_than_its_weights(change):
    net = Module()
    mcts = MCTS(GAME, net, SearchConfig(20))
    assert mcts.search(START).action == 0
    net.eval()(torch.zeros(1))
    assert mcts.search(START).stats.evaluations == 0
    change(net)
    assert mcts.search(START).action == 6


def test_a_subclass_of_a_runtime_counts_as_a_function():
    class Shifted(TorchEvaluator):
        shift = 0

        def __call__(self, observations):
            logits, values = super().__call__(observations)
            return np.roll(logits, self.shift, axis=1), values

    mcts = MCTS(GAME, net := Shifted(Module()), SearchConfig(20))
    assert mcts.search(START).action == 0
    net.shift = 6
    assert mcts.search(START).action == 6
