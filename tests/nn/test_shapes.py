"""Each shape of net works at each entry point, or is refused there in pymcts's own words."""

import numpy as np
import pytest
import torch
from nn.shapes import SHAPES

import pymcts
from pymcts import MCTS, SearchConfig
from pymcts.nn import OnnxEvaluator, TorchEvaluator
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.nn.runtimes.onnx_file import has_onnx

GAME = pymcts.make_game("tictactoe")
POSITIONS = random_positions(GAME, 24)
SETTINGS = {
    "threads": 1,
    "self_play.games": 4,
    "search.simulations": 2,
    "data.warm_up": 8,
    "optimizer.steps": 2,
    "optimizer.schedule": "constant",
}

REFUSED_BY_SEARCH = {
    "dict": "dict",
    "no value": "Tensor and NoneType",
    "too few logits": "logits of shape|actions and values",
    "lazy": "body.0.weight is lazy",
    "lock": "copying it failed",
}
REFUSED_BY_ONNX = REFUSED_BY_SEARCH | dict.fromkeys(
    ["sparse buffer", "extra state"], "ONNX Runtime cannot run"
)
REFUSED_BY_TRAIN = REFUSED_BY_SEARCH | {
    "float16": "head.weight is torch.float16",
    "detached": "no gradient",
    "extra state": "_extra_state cannot be saved",
    "sparse buffer": "neighbours cannot be saved",
    "sparse gradient": "sparse=False",
}
OWN_ERRORS = pymcts.Error, ValueError

needs_onnx = pytest.mark.skipif(not has_onnx(), reason="needs the onnx extra")
pytestmark = pytest.mark.filterwarnings(
    "ignore::FutureWarning", "ignore::DeprecationWarning", "error:the module branches"
)


def make(shape, seed=0):
    torch.manual_seed(seed)
    return SHAPES[shape]()


def answers(net):
    with torch.no_grad():
        reply = net.eval()(torch.from_numpy(POSITIONS).to(next(net.parameters()).dtype))
    return np.column_stack([reply[0].float(), reply[1].float()])


def train(net, folder, iterations, **settings):
    return pymcts.train(GAME, folder, net=net, iterations=iterations, settings=SETTINGS | settings)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("runtime", ["torch", pytest.param("onnx", marks=needs_onnx)])
def test_search(shape, runtime):
    net = make(shape)

    def search():
        evaluator = TorchEvaluator(net) if runtime == "torch" else OnnxEvaluator(net, GAME)
        assert MCTS(GAME, evaluator, SearchConfig(8)).search(GAME.initial_state()).visits.sum() == 8
        assert len(pymcts.self_play(GAME, evaluator, SearchConfig(2), games=3)) == 3
        return np.column_stack(evaluator(POSITIONS))

    if words := (REFUSED_BY_SEARCH if runtime == "torch" else REFUSED_BY_ONNX).get(shape):
        with pytest.raises(OWN_ERRORS, match=words):
            search()
    else:
        tolerance = 2e-2 if "float16" in shape else 1e-4
        np.testing.assert_allclose(search(), answers(make(shape)), atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("shape", [shape for shape in SHAPES if shape not in REFUSED_BY_TRAIN])
def test_training_resuming_and_loading(shape, tmp_path):
    train(whole := make(shape), tmp_path / "whole", 2)
    assert not np.array_equal(answers(whole), answers(make(shape)))
    train(make(shape), tmp_path / "parts", 1)
    train(resumed := make(shape, seed=1), tmp_path / "parts", 2)
    np.testing.assert_array_equal(answers(resumed), answers(whole))
    loaded = pymcts.load_model(tmp_path / "parts", module=make(shape, seed=2))
    np.testing.assert_array_equal(answers(loaded), answers(whole))


@pytest.mark.parametrize("shape", REFUSED_BY_TRAIN)
def test_training_refuses_before_it_writes(shape, tmp_path):
    with pytest.raises(OWN_ERRORS, match=REFUSED_BY_TRAIN[shape]):
        train(make(shape), tmp_path / "run", 1)
    assert not (tmp_path / "run").exists()


@needs_onnx
@pytest.mark.parametrize("runtime", ["onnx", "int8"])
@pytest.mark.parametrize("shape", ["alpha-zero-general", "third head", "transformer", "scripted"])
def test_training_through_onnx(shape, runtime, tmp_path):
    train(net := make(shape), tmp_path, 1, runtime=runtime)
    assert not np.array_equal(answers(net), answers(make(shape)))


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["alpha-zero-general", "weight_norm", "closures"])
def test_training_with_worker_processes(shape, tmp_path):
    train(net := make(shape), tmp_path, 2, **{"workers.processes": 2, "threads": 2})
    assert not np.array_equal(answers(net), answers(make(shape)))


@pytest.mark.parametrize("shape", ["parametrized weight_norm", "scripted"])
def test_a_net_that_workers_cannot_receive_is_refused_before_anything_is_written(shape, tmp_path):
    with pytest.raises(TypeError, match="cannot be sent to other processes"):
        train(make(shape), tmp_path / "run", 1, **{"workers.processes": 2})
    assert not (tmp_path / "run").exists()


def test_a_search_never_runs_the_users_own_layers_through_a_closure():
    net = make("closures")
    evaluator = TorchEvaluator(net)
    net.gain.data.zero_()
    assert evaluator(POSITIONS)[0].any()
    assert net.norm.num_batches_tracked == 0


def test_weights_load_with_or_without_a_wrapper(tmp_path):
    for trained, other in [("DataParallel", "convolutional"), ("convolutional", "DataParallel")]:
        train(net := make(trained), tmp_path / trained, 1)
        loaded = pymcts.load_model(tmp_path / trained, module=make(other, seed=1))
        np.testing.assert_array_equal(answers(loaded), answers(net))


def test_resuming_with_other_weights_frozen_is_refused(tmp_path):
    train(make("frozen"), tmp_path, 1)
    with pytest.raises(ValueError, match="trains 2 of the net's tensors, and now 4"):
        train(make("frozen").requires_grad_(), tmp_path, 2)


@pytest.mark.parametrize(("shape", "words"), [("lazy", "is lazy"), ("extra state", "is no tensor")])
def test_loading_names_what_a_module_cannot_receive(shape, words):
    with pytest.raises(OWN_ERRORS, match=words):
        pymcts.load_model("connect4", module=make(shape))
