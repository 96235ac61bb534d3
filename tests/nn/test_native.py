import pickle
import threading
from unittest import mock

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import pymcts
from pymcts import _core
from pymcts.nn import NativeEvaluator, TorchEvaluator
from pymcts.nn.model import Model
from pymcts.nn.runtimes import native
from pymcts.nn.runtimes.choice import make_evaluator
from pymcts.nn.runtimes.native import NativeTraining
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.nn.spec import ModelSpec
from pymcts.nn.symmetry import Symmetries

CONNECT4 = pymcts.make_game("connect4")
INSTRUCTION_SETS = _core.instruction_sets()


class Shaped(pymcts.Game):
    """Only its sizes matter."""

    def __init__(self, shape, actions, players, value_range):
        self.observation_shape, self.num_actions = shape, actions
        self.num_players, self.value_range = players, value_range
        self.zero_sum = players == 2 and (value_range is None or value_range[0] < 0)

    initial_state = next_state = legal_actions = player = is_terminal = rewards = observe = None


@st.composite
def games_and_nets(draw, **fixed):
    def number(low, high):
        return draw(st.integers(low, high))

    def choice(*options):
        return draw(st.sampled_from(options))

    kind = choice("residual", "residual", "residual", "plain", "dense")
    height, width = number(1, 11), number(1, 11)
    shape = (number(1, 5), height, width)
    net = {
        "kind": "plain" if kind == "plain" else "residual",
        "blocks": number(0, 3),
        "channels": choice(1, 5, 16, 24, 32, 70),
        "stem": choice(1, 3, 5, 7),
        "policy_head": choice("dense", "cells", "columns"),
        "value_head": choice("dense", "pooled"),
        "head_channels": choice(1, 4, 17),
        "hidden": choice(1, 20, 64),
        "dropout": choice(0.0, 0.3),
        "extra_layer": choice(False, True),
        "batch_norm": choice(False, True),
    } | fixed
    if kind == "dense":
        shape, net["policy_head"] = shape[: number(1, 2)], "dense"
    actions = {"dense": 1, "cells": height * width, "columns": width}[net["policy_head"]]
    value_range = choice((-1, 1), (0, 10), None)
    game = Shaped(shape, actions + choice(0, 1, 18), choice(1, 2, 3), value_range)
    return game, random_model(game, number(0, 99), **net)


def random_model(game, seed=0, **net):
    """Unlike a new one, it has no layer of zeros, and no batch norm that does nothing."""
    torch.manual_seed(seed)
    model = Model(ModelSpec.of(game, "a game", net=net)).eval()
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d):
                layer.reset_parameters()
            if isinstance(layer, nn.BatchNorm2d):
                for numbers in layer.weight, layer.running_var:
                    numbers.uniform_(0.5, 1.5)
                for numbers in layer.bias, layer.running_mean:
                    numbers.normal_(0, 0.3)
    return model


def assert_agrees(evaluator, module, observations):
    with torch.no_grad():
        expected = module(torch.tensor(observations))
    for ours, theirs in zip(evaluator(observations), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=0)


@pytest.fixture(scope="module", params=INSTRUCTION_SETS)
def instructions(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_core, "instruction_sets", lambda: [request.param])
        yield


@settings(max_examples=60, deadline=None, derandomize=True)
@given(games_and_nets(), st.integers(1, 30))
def test_it_agrees_with_torch_and_no_row_depends_on_its_batch(instructions, drawn, rows):
    game, model = drawn
    observations = torch.randn(rows, *game.observation_shape).numpy()
    evaluator = NativeEvaluator(model, game)
    assert_agrees(evaluator, model, observations)
    logits, values = evaluator(observations)
    for part in slice(-1, None), slice(1, None, 2), slice(None, None, -1):
        part_logits, part_values = evaluator(observations[part])
        assert np.array_equal(part_logits, logits[part])
        assert np.array_equal(part_values, values[part])


def gradients(net, model, observations, weights):
    model.zero_grad()
    outputs = net(observations)
    sum((each * weight).sum() for each, weight in zip(outputs, weights, strict=True)).backward()
    return torch.cat([each.grad.flatten() for each in model.parameters()])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(games_and_nets(batch_norm=False, dropout=0.0), st.sampled_from([1, 7, 70]))
def test_its_gradients_are_torchs_on_any_number_of_threads(instructions, drawn, rows):
    game, model = drawn
    observations = torch.randn(rows, *game.observation_shape)
    # A ReLU within rounding of its bend has either slope. So each is far from it, on or off.
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.weight.mul_(0.1)
                layer.bias.copy_(torch.where(torch.rand_like(layer.bias) < 0.7, 0.6, -2.5))
    weights = [torch.randn_like(each) for each in model(observations)]
    alone = gradients(NativeTraining(model, lambda: 1), model, observations, weights)
    with mock.patch.object(native, "_MOST_GRADIENTS", 0):  # as with a huge net
        shared = gradients(NativeTraining(model, lambda: 2), model, observations, weights)
    assert torch.equal(alone, shared)
    expected = gradients(model.double(), model, observations.double(), weights).float()
    sizes = [each.numel() for each in model.parameters()]
    for ours, theirs in zip(alone.split(sizes), expected.split(sizes), strict=True):
        assert (ours - theirs).norm() <= 0.01 * theirs.norm() + 1e-12


@pytest.mark.parametrize(
    ("name", "model"), [("connect4", "connect4"), ("gomoku:size=8", "gomoku8")]
)
def test_the_bundled_nets_agree_with_torch(instructions, name, model):
    game, model = pymcts.make_game(name), pymcts.load_model(model)
    assert_agrees(NativeEvaluator(model, game), model, random_positions(game, 200))


@pytest.mark.parametrize(
    "options", [{"slap": "replace"}, {"slap": "add"}, {"planes": "centred_position"}]
)
def test_a_models_preprocessing_is_kept(options):
    game = pymcts.make_game("gomoku:size=6")
    spec = ModelSpec.of(game, "gomoku:size=6", net={"kind": "plain"}, **options)
    model = Model(spec, symmetries=Symmetries.of(game)).eval()
    evaluator = NativeEvaluator(model, game)
    assert_agrees(evaluator, model, random_positions(game, 20))
    assert root_value(game, evaluator) == pytest.approx(
        root_value(game, TorchEvaluator(model)), abs=1e-4
    )


def root_value(game, evaluator):
    return pymcts.MCTS(game, evaluator, pymcts.SearchConfig(0)).search(game.initial_state()).value


def moves(evaluator, **options):
    config = pymcts.SearchConfig(16)
    episodes = pymcts.self_play(CONNECT4, evaluator, config, games=6, seed=1, **options)
    return [(episode.actions, episode.policies.tolist()) for episode in episodes]


def test_a_built_in_net_runs_in_the_engine_by_default(monkeypatch):
    model = random_model(CONNECT4)
    evaluator = NativeEvaluator(model, CONNECT4)
    through_python = moves(lambda observations: evaluator(observations))
    assert moves(model, audit=True) == through_python
    monkeypatch.setattr(NativeEvaluator, "_evaluate", None)
    monkeypatch.setattr(TorchEvaluator, "_evaluate", None)
    assert moves(model, threads=1) == moves(model, threads=3, batch_size=4) == through_python
    with pytest.raises(TypeError, match="not callable"):
        moves(model, audit=True)  # which has to see the batches


def test_a_search_follows_new_weights():
    model = random_model(CONNECT4)
    mcts = pymcts.MCTS(CONNECT4, model, pymcts.SearchConfig(0))
    mcts.search(CONNECT4.initial_state())
    model.load_state_dict(random_model(CONNECT4, seed=1).state_dict())
    model.net.tower = random_model(CONNECT4, blocks=1).net.tower
    expected = root_value(CONNECT4, TorchEvaluator(model))
    assert mcts.search(CONNECT4.initial_state()).value == pytest.approx(expected, abs=1e-5)


def test_weights_may_be_loaded_while_another_thread_evaluates():
    model, others = random_model(CONNECT4), [random_model(CONNECT4, seed) for seed in (1, 2)]
    observations = random_positions(CONNECT4, 30)
    possible = [NativeEvaluator(m, CONNECT4)(observations)[0].tobytes() for m in (model, *others)]
    evaluator, seen = NativeEvaluator(model, CONNECT4), set()
    reader = threading.Thread(
        target=lambda: seen.update(evaluator(observations)[0].tobytes() for _ in range(200))
    )
    reader.start()
    while reader.is_alive():
        for other in others:
            model.load_state_dict(other.state_dict())
            evaluator.refresh()
    assert seen
    assert seen <= set(possible)


def test_nan_weights_are_reported():
    model = random_model(CONNECT4)
    model.net.tower[0].weight.data[0] = torch.nan
    with pytest.raises(pymcts.EvaluatorError, match="NaN"):
        root_value(CONNECT4, model)


def test_values_beyond_the_games_range_are_still_warned_of():
    model = random_model(CONNECT4)
    model.net.value[-1].value_range = (5, 7)
    with pytest.warns(RuntimeWarning, match="outside the game's value_range"):
        root_value(CONNECT4, model)


class Doubled(nn.ReLU):
    def forward(self, features):
        return 2 * super().forward(features)


def prune(net):
    first, second = (layer for layer in net.value if isinstance(layer, nn.Linear))
    first.weight, first.bias = nn.Parameter(first.weight[:5]), nn.Parameter(first.bias[:5])
    second.weight = nn.Parameter(second.weight[:, :5])


CHANGES = {
    "another activation": lambda net: net.tower.__setitem__(2, nn.GELU()),
    "a subclass": lambda net: net.tower.__setitem__(2, Doubled()),
    "a forward of its own": lambda net: setattr(net.tower[2], "forward", torch.tanh),
    "pruned weights": prune,
    "circular padding": lambda net: setattr(net.tower[0], "padding_mode", "circular"),
    "a wide kernel": lambda net: net.tower.append(nn.Conv2d(32, 32, 5, padding=2)),
    "a norm of what is also skipped": lambda net: net.tower[3].layers.insert(0, net.tower[1]),
    "a norm after a ReLU": lambda net: net.tower.append(net.tower[1]),
    "weight_norm": lambda net: nn.utils.parametrizations.weight_norm(net.tower[0]),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_net_runs_as_it_now_is(change):
    model = random_model(CONNECT4)
    CHANGES[change](model.net)
    assert_agrees(NativeEvaluator(model, CONNECT4), model.eval(), random_positions(CONNECT4, 8))


def test_a_hook_on_all_modules_keeps_a_net_in_torch():
    def flatten_linear_layers(layer, _, output):
        return output * 0 + 0.5 if isinstance(layer, nn.Linear) else None

    model = random_model(CONNECT4)
    with nn.modules.module.register_module_forward_hook(flatten_linear_layers):
        assert_agrees(make_evaluator(None, model, CONNECT4), model, random_positions(CONNECT4, 8))


def test_batch_norm_is_folded_in_float32_whatever_the_weights_are():
    model = random_model(CONNECT4).bfloat16()
    evaluator = NativeEvaluator(model, CONNECT4)
    positions = random_positions(CONNECT4, 8)
    logits, _ = evaluator(positions)
    exact, _ = model.float()(torch.from_numpy(positions))
    np.testing.assert_allclose(logits, exact.detach(), atol=1e-4)


def test_a_search_follows_a_bare_module_that_outgrows_the_runtime():
    model, start = random_model(CONNECT4), CONNECT4.initial_state()
    bare, chosen = (
        pymcts.MCTS(CONNECT4, evaluator, pymcts.SearchConfig(0))
        for evaluator in (model, NativeEvaluator(model, CONNECT4))
    )
    model.net.tower[2] = nn.Softsign()
    assert bare.search(start).value == root_value(CONNECT4, TorchEvaluator(model))
    with pytest.raises(ValueError, match="the native runtime cannot run this module"):
        chosen.search(start)


def test_a_subclass_has_the_last_word():
    class Pessimist(NativeEvaluator):
        def __call__(self, observations):
            return super().__call__(observations)[0], np.full(len(observations), -0.5)

    assert root_value(CONNECT4, Pessimist(random_model(CONNECT4), CONNECT4)) == -0.5


def test_it_can_be_pickled():
    evaluator = NativeEvaluator(random_model(CONNECT4), CONNECT4)
    assert moves(pickle.loads(pickle.dumps(evaluator))) == moves(evaluator)


def test_a_float64_net_keeps_its_precision_in_torch():
    assert type(make_evaluator(None, random_model(CONNECT4).double(), CONNECT4)) is TorchEvaluator


def test_bad_input_is_named():
    model, othello = random_model(CONNECT4), pymcts.make_game("othello")
    with pytest.raises(ValueError, match=r"no layer for its linear, on rows of shape \[2, 6, 7\]"):
        NativeEvaluator(nn.Linear(84, 8), CONNECT4)
    with pytest.raises(TypeError, match="game must be"):
        NativeEvaluator(model, "connect4")
    with pytest.raises(TypeError, match="make_game"):
        pymcts.MCTS("connect4", model)
    with pytest.raises(ValueError, match="the model is for"):
        NativeEvaluator(model, othello)
    with pytest.raises(ValueError, match="actions and values"):
        pymcts.MCTS(othello, NativeEvaluator(model.net, CONNECT4))
    with pytest.raises(ValueError, match=r"shape \(2, 6, 7\), not .* \(1, 2, 7, 6\)"):
        NativeEvaluator(model, CONNECT4)(np.zeros((1, 2, 7, 6)))
