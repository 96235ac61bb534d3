"""Neither the unit of a game's rewards nor the zero of its final ones changes what is learned."""

import numpy as np
import pytest
import torch
from toys import Walk

import pymcts
from pymcts.nn.networks import NetConfig, Sizes, build_net, value_layer
from pymcts.training.folder import TrainingFolder

SETTINGS = {
    "threads": 1,
    "device": "cpu",
    "net.blocks": 0,
    "search.simulations": 16,
    "self_play.games": 16,
    "play.max_moves": 40,
    "data.warm_up": 32,
    "optimizer.steps": 25,
    "evaluation.reference": "none",
}


def trained(game, folder, iterations=12, **options):
    rows = []
    options |= {"iterations": iterations, "settings": SETTINGS, "on_iteration": rows.append}
    return pymcts.train(game, folder, **options), rows


@pytest.mark.filterwarnings("ignore:a tenth or more")
@pytest.mark.parametrize(
    ("unit", "zero", "bounded"),
    [(1, -10, True), (1e-4, -10, False), (1e4, -1000, False), (1e4, 1000, False)],
)
def test_a_walk_is_learned_in_any_units_and_stalling_never_is(tmp_path, unit, zero, bounded):
    game = Walk(4, unit, zero, bounded)
    model, rows = trained(game, tmp_path)
    greedy = pymcts.SearchConfig(16, noise=False, temperature=0)
    (episode,) = pymcts.self_play(game, model, greedy, threads=1)
    assert episode.actions == [1] * 4
    assert abs(episode.search_values[0] / unit - zero) < 20  # A random walk takes 20 steps.
    assert rows[-1]["game_length"] < 10


@pytest.mark.filterwarnings("ignore:a tenth or more")
def test_the_first_steps_are_the_same_in_any_units(tmp_path):
    plain, large = (
        trained(Walk(4, unit, zero, bounded=False), tmp_path / str(unit), 1)[1][0]
        for unit, zero in [(1, 0), (2**20, 0)]
    )
    for name in ("policy_loss", "value_loss", "v_value_loss", "game_length"):
        assert large[name] == pytest.approx(plain[name], rel=0.05), name


@pytest.mark.filterwarnings("ignore:a tenth or more")
def test_a_run_that_learned_its_units_by_growing_goes_on_learning(tmp_path, caplog):
    """As release 0.1 left it: with huge features and moments, and no mark in its checkpoint."""
    game = Walk(4, 1e3, bounded=False)
    trained(game, tmp_path, 2)
    checkpoints = TrainingFolder(tmp_path).checkpoints
    tensors, info = dict(checkpoints.load(2).tensors), dict(checkpoints.load(2).info)
    for name in tensors:
        if name.startswith("model.net.tower.1.") or name.endswith("exp_avg_sq"):
            tensors[name] = tensors[name] * (1e3 if name.startswith("model") else 1e16)
        elif name in ("model.net.policy.weight", "model.net.value.0.weight"):
            tensors[name] = tensors[name] / 1e3
    del info["scaled_values"]
    checkpoints.save(2, tensors, info)
    _, rows = trained(game, tmp_path, 4)
    assert caplog.text.count("restarting its optimiser") == 1
    assert all(row["value_loss"] < 1.5 and row["policy_loss"] < 1 for row in rows)


class Own(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(6, 3)

    def forward(self, observations):
        outputs = self.layer(observations)
        return outputs[:, :2], outputs[:, 2]


@pytest.mark.filterwarnings("ignore:a tenth or more")
def test_a_users_net_that_is_far_from_the_returns_is_told_so_once(tmp_path, caplog):
    _, rows = trained(Walk(4, 1e4, 1000, bounded=False), tmp_path, 2, net=Own())
    assert caplog.text.count("End its value head with") == 1
    assert all(row["value_loss"] < 2 for row in rows)


def test_training_warns_when_many_games_are_cut_off(tmp_path):
    with pytest.warns(RuntimeWarning, match="cut off at max_moves") as caught:
        trained(Walk(45), tmp_path, 1)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        ((3,), {}),
        ((2, 3, 3), {"policy_head": "cells", "value_head": "pooled"}),
        ((2, 3, 3), {"kind": "plain", "extra_layer": True}),
    ],
)
def test_the_value_layer_gives_the_values(inputs, options):
    net = build_net(NetConfig(**options), Sizes(inputs, 10, 3, None)).eval()
    layer = value_layer(net)
    with torch.no_grad():
        layer.weight.zero_()
        np.testing.assert_array_equal(net(torch.ones(1, *inputs))[1][0], layer.bias)
