"""Neither the unit of a game's rewards nor the zero of its final ones changes what is learned."""

import numpy as np
import pytest
import torch
from toys import Walk
from training.tiny import played, window_of

import pymcts
from pymcts.nn.model import Model
from pymcts.nn.networks import build_net, value_layer
from pymcts.nn.spec import ModelSpec, NetConfig, Sizes
from pymcts.training import value_units
from pymcts.training.algorithms import muzero
from pymcts.training.config import TrainConfig
from pymcts.training.folder import TrainingFolder
from pymcts.training.value_units import fit_own_net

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
def test_a_run_of_release_0_1_gets_a_new_optimiser(tmp_path, caplog):
    """That release left huge moments, and no mark in its checkpoint."""
    game = Walk(4, 1e3, bounded=False)
    trained(game, tmp_path, 2)
    checkpoints = TrainingFolder(tmp_path).checkpoints
    tensors, info = dict(checkpoints.load(2).tensors), dict(checkpoints.load(2).info)
    tensors |= {name: x * 1e16 for name, x in tensors.items() if name.endswith("exp_avg_sq")}
    del info["scaled_values"]
    checkpoints.save(2, tensors, info)
    _, rows = trained(game, tmp_path, 4)
    assert caplog.text.count("restarting its optimiser") == 1
    assert all(row["kl"] > 1e-4 for row in rows)


class Own(torch.nn.Module):
    def __init__(self, head=lambda x: x):
        super().__init__()
        torch.manual_seed(0)
        self.head = head
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(6, 64), torch.nn.ReLU(), torch.nn.Linear(64, 3)
        )

    def forward(self, observations):
        outputs = self.layers(observations)
        return outputs[:, :2], self.head(outputs[:, 2])


@pytest.mark.filterwarnings("ignore:a tenth or more")
@pytest.mark.filterwarnings("ignore:the evaluator gave a value outside")
@pytest.mark.parametrize("bounded", [False, True])
@pytest.mark.parametrize("head", [lambda x: x, torch.tanh], ids=["linear", "tanh"])
def test_a_users_net_learns_alike_in_small_units_and_in_large_ones(tmp_path, head, bounded):
    units = 2.0**-14, 2.0**14
    small, large = (
        trained(Walk(4, unit, 0, bounded), tmp_path / str(unit), 6, net=Own(head)) for unit in units
    )
    for name in ("policy_loss", "value_loss", "game_length"):
        assert large[1][-1][name] == pytest.approx(small[1][-1][name], rel=0.05), name
    assert large[0](torch.eye(6)[:4])[0].argmax(1).tolist() == [1] * 4
    loaded = pymcts.load_model(tmp_path / str(units[1]), module=Own(head))
    torch.testing.assert_close(loaded(torch.eye(6))[1], large[0](torch.eye(6))[1])


def test_a_users_net_that_gives_the_games_units_keeps_them():
    spec = ModelSpec(game="g", observation_shape=[6], num_actions=2, value_range=[-1e3, 1e3])
    for head, units in (lambda x: 1000 * x.tanh(), None), (torch.tanh, [1000, 0]):
        fit_own_net(model := Model(spec, Own(head)), torch.eye(6), torch.zeros(6, 1))
        assert model.spec.value_units == units


@pytest.mark.filterwarnings("ignore:a tenth or more", "ignore:the evaluator gave a value")
def test_init_passes_the_units_on_only_where_they_still_hold(tmp_path):
    def units(unit, folder, **options):
        model, _ = trained(Walk(4, unit), tmp_path / folder, 1, net=Own(torch.tanh), **options)
        return model.spec.value_units

    first, old = units(1e3, "old"), tmp_path / "old"
    assert units(1e3, "same", init=old) == first
    assert units(1e6, "other", init=old) == pytest.approx([1e3 * each for each in first])
    assert units(1e3, "own", init=old, loss=lambda x, _: {"value": x[1].square().mean()}) is None


class Lock(pymcts.Game):
    """Only one line of five moves pays, which the first random games do not find."""

    num_players, num_actions, observation_shape, value_range = 1, 2, (6,), None

    def __init__(self, prize):
        self.prize = prize

    def initial_state(self):
        return ()

    def player(self, state):
        return 0

    def legal_actions(self, state):
        return [0, 1]

    def next_state(self, state, action):
        return (*state, action)

    def is_terminal(self, state):
        return len(state) == 5 or state != (1, 0, 0, 1, 1)[: len(state)]

    def rewards(self, state):
        return [self.prize * (state == (1, 0, 0, 1, 1))]

    def observe(self, state):
        return np.arange(6) == len(state)


@pytest.mark.parametrize("kind", ["built-in", "own", "muzero"])
def test_a_first_reward_that_comes_late_sets_the_unit(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(value_units, "RANDOM_GAMES", 1)
    monkeypatch.setattr(muzero, "RANDOM_GAMES", 1)
    settings = SETTINGS | {"optimizer.schedule": "constant"}
    if kind == "muzero":  # The recipe's noise would change when the prize is first found.
        settings |= {"algorithm": "muzero", "search.simulations": 4, "play.move_noise": None}

    def last_value(prize, folder, *starts):
        for iterations in starts:
            net = Own() if kind == "own" else None
            options = {"iterations": iterations, "settings": settings, "net": net}
            model = pymcts.train(Lock(prize), tmp_path / folder, **options)
        return model(torch.eye(6)[4:5])[1].item() / prize

    small = last_value(2.0**-14, "small", 10)
    assert small > 0.3
    assert last_value(2.0**14, "large", 10) == pytest.approx(small, rel=0.05)
    assert last_value(2.0**-14, "resumed", 1, 2, 10) == small


def test_muzeros_bins_widen_for_a_reward_that_random_play_did_not_meet():
    game = Walk(4, 1, bounded=False)
    config = TrainConfig.from_tables({"game": "walk", "algorithm": "muzero"})
    algorithm = muzero.MuZero(config, None, None)
    model = Model(algorithm.model_spec(game))
    algorithm.calibrate(model, game)
    samples, unit = played(game, steps=True), float(model.net.support.unit)
    samples.columns["steps"][3, 1] = samples.columns["values"][3] = 1e6
    assert model.net.support.largest < 1e6
    algorithm.fit_units(model, window_of(samples))
    assert model.net.support.largest >= 1e6
    assert model.net.support.unit == unit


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
