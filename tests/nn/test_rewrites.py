"""Folding batch norm and putting channels last never change an answer, or another thread's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import pymcts
from pymcts.nn import TorchEvaluator
from pymcts.nn.runtimes.onnx import random_positions

GAME = pymcts.make_game("connect4")
POSITIONS = torch.from_numpy(random_positions(GAME, 128))
EMPTY, FULL = torch.zeros(1, 2, 6, 7), torch.ones(1, 2, 6, 7)
# As in a search, the empty board comes alone. The last three come after the comparisons are over.
BATCHES = [EMPTY, *(POSITIONS[:n] for n in (1, 2, 7, 40, 128, 5)), FULL, FULL.repeat(2, 1, 1, 1)]


class Net(nn.Module):
    def __init__(self, body, unit=1):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.other_conv = (nn.Conv2d(2, 2, 3, padding=1, bias=False) for _ in range(2))
        self.norm, self.other_norm = nn.BatchNorm2d(2), nn.BatchNorm2d(2)
        for norm in (self.norm, self.other_norm):
            norm.running_var.uniform_(2, 9)  # The empty board gives zeros, folded or not.
        self.alias = self.norm
        self.head, self.body, self.unit = nn.Linear(84, 8), body, unit

    def forward(self, x):
        out = self.head(self.body(self, x).reshape(-1, 84)) * self.unit
        return out[:, :7], out[:, 7]


def usual(net, x):
    return net.norm(net.conv(x))


def skip_from_the_convolution(net, x):
    features = net.conv(x)
    return net.other_norm(net.other_conv(net.norm(features) + features))


def skip_on_a_full_board(net, x):
    features = net.conv(x)
    return net.norm(features) + (features if x.all() else 0)


def normalised_twice(net, x):
    features = net.conv(x)
    return net.norm(features).relu_() + net.norm(features)


def write_through_a_view(net, x):
    features = usual(net, x)
    features.flatten(1).relu_()  # a view of the usual layout, but a copy of channels last
    return features


def strided(features):
    return features.as_strided((len(features), 84), (84, 1))


BODIES = {
    "usual": usual,
    "view of all planes": lambda net, x: usual(net, x).view(len(x) * 2, 42),
    "view in some batches": lambda net, x: usual(net, x).view(-1 if len(x) == 5 else (-1, 2, 6, 7)),
    "no norm in some batches": lambda net, x: net.conv(x) if len(x) == 5 else usual(net, x),
    "norm alone on a full board": lambda net, x: net.norm(x) if x.all() else usual(net, x),
    "skip on a full board": skip_on_a_full_board,
    "skip from the convolution": skip_from_the_convolution,
    "normalised twice": normalised_twice,
    "shared convolution": lambda net, x: usual(net, x) + net.other_norm(net.conv(x)),
    "shared norm": lambda net, x: usual(net, x) + net.norm(net.other_conv(x)),
    "norm under two names": lambda net, x: net.alias(net.conv(x)),
    "written to before the norm": lambda net, x: net.norm(net.conv(x).relu_()),
    "weights read": lambda net, x: usual(net, x) + F.conv2d(x, net.conv.weight, padding=1),
    "statistics read": lambda net, x: usual(net, x) * net.norm.running_var[0],
    "strides": lambda net, x: strided(usual(net, x)),
    "strides on a full board": lambda net, x: strided(usual(net, x)) if x.all() else usual(net, x),
    "write through a view": write_through_a_view,
    "writes to its input": lambda net, x: usual(net, x.mul_(2)).view(len(x) * 2, 42),
}


def assert_exact(net, unit=1):
    evaluator = TorchEvaluator(net)
    for batch in BATCHES:
        with torch.no_grad():
            expected = net.eval()(batch.clone())
        for ours, theirs in zip(evaluator(batch.numpy().copy()), expected, strict=True):
            np.testing.assert_allclose(ours / unit, theirs / unit, atol=1e-5)
    return evaluator._runner.form.net


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("body", BODIES)
def test_every_batch_gets_the_modules_own_answer(body, unit):
    assert_exact(Net(BODIES[body], unit), unit)


@pytest.mark.parametrize("layer", ["conv", "norm"])
def test_hooks_still_see_what_they_saw(layer):
    before, after = Net(usual), Net(usual)
    getattr(before, layer).register_forward_pre_hook(lambda _, inputs: inputs[0].clamp(max=0.1))
    getattr(after, layer).register_forward_hook(lambda _, inputs, out: out + inputs[0])
    assert_exact(before)
    assert_exact(after)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_rewrite_is_kept_wherever_it_is_exact(unit):
    net = assert_exact(Net(usual, unit), unit)
    assert isinstance(net.norm, nn.Identity)
    assert net.conv.folded_weight.is_contiguous(memory_format=torch.channels_last)
    viewing = assert_exact(Net(BODIES["view of all planes"], unit), unit)
    assert isinstance(viewing.norm, nn.Identity)
    skipping = assert_exact(Net(skip_from_the_convolution, unit), unit)
    assert isinstance(skipping.other_norm, nn.Identity)


def test_a_bundled_model_keeps_both_rewrites_through_self_play():
    evaluator = TorchEvaluator(pymcts.load_model("gomoku8"))
    game = pymcts.make_game("gomoku:size=8")
    pymcts.self_play(game, evaluator, pymcts.SearchConfig(2), games=16, threads=1, seed=0)
    layers = list(evaluator._runner.form.net.modules())
    assert {isinstance(x, nn.Identity) for x in layers if isinstance(x, nn.BatchNorm2d)} == {True}
    first = next(layer for layer in layers if isinstance(layer, nn.Conv2d))
    assert first.folded_weight.is_contiguous(memory_format=torch.channels_last)


def test_another_threads_net_runs_while_an_evaluator_is_prepared():
    other, row, results = nn.Sequential(nn.Linear(2, 2)), torch.zeros(2), []

    def body(net, x):
        results.append(pool.submit(other, row))
        results[-1].exception()  # waits
        return usual(net, x)

    with ThreadPoolExecutor(1) as pool:
        TorchEvaluator(Net(body))(EMPTY.numpy())
    assert {type(result.result()) for result in results} == {torch.Tensor}


def test_the_end_of_one_search_leaves_another_its_threads():
    sizes = []
    evaluator = TorchEvaluator(Net(lambda net, x: sizes.append(len(x)) or usual(net, x)))
    evaluator(POSITIONS.numpy())

    def search():
        pymcts.MCTS(GAME, evaluator, pymcts.SearchConfig(2), threads=1).search(GAME.initial_state())

    with evaluator.using(2), ThreadPoolExecutor(1) as pool:
        pool.submit(search).result()
        sizes.clear()
        evaluator(POSITIONS.numpy())
    assert sizes == [64, 64]
