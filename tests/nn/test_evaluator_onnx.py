import logging
import os
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from toys import Dice, ThreeWay

import pymcts
from pymcts import MCTS, SearchConfig
from pymcts.nn import OnnxEvaluator, TorchEvaluator
from pymcts.nn.model import Model
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.nn.runtimes.onnx_file import has_onnx
from pymcts.nn.spec import ModelSpec
from pymcts.nn.symmetry import Symmetries

GAME = pymcts.make_game("connect4")
SMALL = {"blocks": 1, "channels": 8}

pytestmark = pytest.mark.skipif(not has_onnx(), reason="needs the onnx extra")


def model_for(game=GAME, net=SMALL, **options):
    torch.manual_seed(0)
    symmetries = Symmetries.of(game) if "slap" in options else None
    return Model(ModelSpec.of(game, "test", net=net, **options), symmetries=symmetries)


class Head(nn.Module):
    def __init__(self, prepare=lambda x: x.flatten(1)):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.prepare = nn.Linear(84, 8), prepare

    def forward(self, x):
        out = self.layer(self.prepare(x))
        return out[:, :7], out[:, 7:].tanh().squeeze()


@pytest.mark.parametrize(
    ("game", "options"),
    [
        (GAME, {}),
        (GAME, {"net": SMALL | {"policy_head": "columns", "value_head": "pooled"}}),
        (GAME, {"net": {"kind": "plain"}, "slap": "add"}),
        (GAME, {"slap": "replace", "planes": "centred_position"}),
        (Dice(), {}),
        (ThreeWay(), {}),
    ],
    ids=["residual", "spatial heads", "slap add", "slap replace", "chance", "three players"],
)
def test_outputs_equal_torchs(game, options):
    model, positions = model_for(game, **options), random_positions(game, 40)
    onnx, exact = OnnxEvaluator(model, game), TorchEvaluator(model)
    assert onnx.canonical == exact.canonical
    with onnx.using(2):
        for rows in (40, 1, 17):
            for ours, theirs in zip(onnx(positions[:rows]), exact(positions[:rows]), strict=True):
                np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_int8_is_close_but_not_equal_and_does_not_depend_on_the_batch():
    model, positions = model_for(), random_positions(GAME, 400)
    int8 = OnnxEvaluator(model, GAME, int8=True)
    logits, exact = int8(positions)[0], TorchEvaluator(model)(positions)[0]
    assert 1e-5 < np.abs(logits - exact).mean() < 0.1 * exact.std(0).mean()
    np.testing.assert_allclose(int8(positions[:1])[0], logits[:1], atol=1e-6)


@pytest.mark.parametrize("int8", [False, True])
def test_new_weights_reach_the_search(int8):
    model, config = model_for(), SearchConfig(0)
    mcts = MCTS(GAME, OnnxEvaluator(model, GAME, int8=int8), config)
    assert mcts.search(GAME.initial_state()).policy[5] < 0.5
    model.net.policy[-1].bias.data[5] += 10
    assert mcts.search(GAME.initial_state()).policy[5] > 0.99


def test_a_squeezed_value_and_a_net_without_convolutions_work():
    evaluator = OnnxEvaluator(Head(), GAME, int8=True)
    result = MCTS(GAME, evaluator, SearchConfig(20), batch_size=1).search(GAME.initial_state())
    assert result.visits.sum() == 20


@pytest.mark.parametrize(
    "prepare",
    [
        lambda x: x.flatten(1) * (2 if x.sum() > 100 else 1),
        lambda x: x.reshape(len(x), 84),
        lambda x: torch.from_numpy(x.numpy().reshape(-1, 84)),
        lambda x: x.flatten(1).lgamma().clamp(max=1),
    ],
    ids=["branch", "fixed batch", "numpy", "unknown operator"],
)
def test_a_module_that_does_not_survive_export_is_refused(prepare):
    with pytest.raises(pymcts.EvaluatorError, match="ONNX Runtime cannot run this module"):
        OnnxEvaluator(Head(prepare), GAME)


@pytest.mark.parametrize(
    "is_rare",
    [
        lambda x: x.max() > 1,
        lambda x: x.max().item() > 1,
        lambda x: int(x.max()) > 1,
        lambda x: [False, False, True][x.max().long()],
        lambda x: not torch.equal(x, x * x),
        lambda x: not torch.allclose(x, x * x),
        lambda x: 2 in x,
        lambda x: x.size(0) > 100,
    ],
    ids=["if", "item", "int", "index", "equal", "allclose", "in", "batch size"],
)
def test_a_branch_that_no_trial_takes_is_left_to_torch_with_a_warning(is_rare, recwarn):
    net = Head(lambda x: -x.flatten(1) if is_rare(x) else x.flatten(1))
    evaluator, positions = OnnxEvaluator(net, GAME), random_positions(GAME, 128)
    usual = positions[:9]
    np.testing.assert_allclose(evaluator(usual)[0], TorchEvaluator(net)(usual)[0], atol=1e-5)
    assert not recwarn
    with pytest.warns(RuntimeWarning, match="branches on its input"):
        logits, _ = evaluator(2 * positions)
    np.testing.assert_allclose(logits, TorchEvaluator(net)(2 * positions)[0], atol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_an_export_is_judged_in_the_unit_of_the_values(unit):
    class Scaled(Head):
        def forward(self, x):
            out = self.layer(x.flatten(1))
            return out[:, :7], unit * self.prepare(out[:, 7])

    def negated_unless_traced(values):
        return values if torch.jit.is_tracing() else -values

    OnnxEvaluator(Scaled(torch.tanh), GAME)
    with pytest.raises(pymcts.EvaluatorError, match="other outputs"):
        OnnxEvaluator(Scaled(negated_unless_traced), GAME)


def test_another_threads_warnings_and_attention_are_untouched_by_an_export(recwarn):
    fast_paths = []

    def elsewhere():
        warnings.warn("from another thread", stacklevel=1)
        fast_paths.append(torch.backends.mha.get_fastpath_enabled())

    def prepare(x):
        if torch.jit.is_tracing():
            with ThreadPoolExecutor(1) as pool:
                pool.submit(elsewhere).result()
        return x.flatten(1)

    OnnxEvaluator(Head(prepare), GAME)
    assert [str(warning.message) for warning in recwarn] == ["from another thread"]
    assert fast_paths == [True]


def test_exporting_is_silent_and_leaves_the_module_alone(capfd, recwarn, monkeypatch):
    monkeypatch.setattr(logging.getLogger(), "handlers", [])
    model = model_for().train()
    OnnxEvaluator(model, GAME, int8=True)
    assert capfd.readouterr() == ("", "")
    assert not recwarn
    assert not logging.getLogger().handlers
    assert all(layer.training for layer in model.modules())
    assert os.environ["ORT_DISABLE_TELEMETRY"]


def test_threads_may_export_at_once_and_in_inference_mode():
    model, positions = model_for(), random_positions(GAME, 4)

    def logits(_):
        with torch.inference_mode():
            return OnnxEvaluator(model, GAME)(positions)[0]

    with ThreadPoolExecutor(3) as pool:
        for ours in pool.map(logits, range(3)):
            np.testing.assert_allclose(ours, TorchEvaluator(model)(positions)[0], atol=1e-5)


def test_bad_arguments_and_a_missing_extra_are_named(monkeypatch):
    with pytest.raises(TypeError, match="game must be"):
        OnnxEvaluator(Head(), "connect4")
    with pytest.raises(ValueError, match="gomoku"):
        OnnxEvaluator(Head(), pymcts.make_game("gomoku:size=8"))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(ValueError, match="pip install onnx onnxruntime"):
        OnnxEvaluator(Head(), GAME)


def test_the_trainer_plays_with_the_runtime_it_is_given(tmp_path, monkeypatch):
    rows, evaluate = [], OnnxEvaluator._evaluate
    monkeypatch.setattr(
        OnnxEvaluator, "_evaluate", lambda self, batch: rows.append(1) or evaluate(self, batch)
    )
    settings = {"runtime": "onnx", "threads": 1, "self_play.games": 4, "search.simulations": 2}
    pymcts.train("tictactoe", out=tmp_path, iterations=1, settings=settings)
    assert rows
