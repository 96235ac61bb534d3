import copy
import threading

import numpy as np
import pytest
import torch
from nn.shapes import torchscript
from torch import nn

import pymcts
from pymcts import MCTS, SearchConfig
from pymcts.nn import TorchEvaluator

GAME = pymcts.make_game("connect4")
START = GAME.initial_state()
ROWS = np.float32(np.random.default_rng(0).random((40, 2, 6, 7)) < 0.3)

DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
    pytest.param("mps", marks=pytest.mark.skipif(not torch.mps.is_available(), reason="no MPS")),
]


class Net(nn.Module):
    def __init__(self, flatten=lambda x: x.flatten(1)):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm = nn.Conv2d(2, 4, 3), nn.BatchNorm2d(4)
        self.dropout, self.head = nn.Dropout(0.5), nn.Linear(80, 8)
        self.norm.running_mean.normal_()
        self.flatten = flatten

    def forward(self, x):
        out = self.head(self.dropout(self.flatten(self.norm(self.conv(x)).relu())))
        return out[:, :7], out[:, 7:].tanh().squeeze()


def expected(net):
    with torch.no_grad():
        return [part.numpy() for part in copy.deepcopy(net).cpu().eval()(torch.from_numpy(ROWS))]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("threads", [1, 3])
def test_outputs_equal_the_modules_own_in_eval_mode(threads, device):
    net = Net().to(device)
    evaluator = TorchEvaluator(net)
    with evaluator.using(threads):
        for rows in (40, 1, 17):
            for got, wanted in zip(evaluator(ROWS[:rows]), expected(net), strict=True):
                np.testing.assert_allclose(
                    got, wanted[:rows], atol=1e-5 if device == "cpu" else 1e-2
                )


def test_batch_norm_is_folded_and_channels_go_last():
    evaluator = TorchEvaluator(Net())
    evaluator(ROWS)
    assert isinstance(evaluator._runner.form.net.norm, nn.Identity)
    assert evaluator._runner.form.net.conv.weight.is_contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    "flatten",
    [lambda x: x.view(len(x), -1), lambda x: x.flatten(1) if x.sum() > -1 else None],
    ids=["view", "untraceable"],
)
def test_a_module_that_resists_rewriting_still_runs(flatten):
    net = Net(flatten)
    np.testing.assert_allclose(TorchEvaluator(net)(ROWS)[0], expected(net)[0], atol=1e-5)


def test_the_module_and_torch_are_left_as_they_were():
    net = Net().train()
    before, threads = copy.deepcopy(net.state_dict()), torch.get_num_threads()
    pymcts.self_play(GAME, net, SearchConfig(4), games=32, threads=2)
    assert all(layer.training for layer in net.modules())
    assert torch.get_num_threads() == threads
    torch.testing.assert_close(net.state_dict(), before, rtol=0, atol=0)
    net(torch.from_numpy(ROWS))[0].sum().backward()
    assert net.conv.weight.grad is not None


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.head.bias.data.add_(torch.arange(8)),
        lambda net: net.load_state_dict({k: v + 1 for k, v in net.state_dict().items()}),
        lambda net: net.norm.running_mean.add_(1),
        lambda net: setattr(net, "head", nn.Linear(80, 8)),
    ],
    ids=["through data", "load_state_dict", "buffer", "new layer"],
)
def test_new_weights_drop_the_cache_and_the_tree(change):
    net, config = Net(), SearchConfig(30)
    mcts = MCTS(GAME, net, config)
    old = mcts.search(START)
    assert mcts.search(START).stats.evaluations == 0
    change(net)
    new = mcts.search()
    assert new.value == MCTS(GAME, net, config).search(START).value != old.value
    assert new.visits.sum() == 30


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_precisions_work(dtype):
    assert MCTS(GAME, Net().to(dtype), SearchConfig(10)).search(START).visits.sum() == 10


def test_denormal_weights_are_zeroed_in_the_copy_only():
    net = Net()
    net.head.weight.data.fill_(1e-40)
    assert not TorchEvaluator(net)._runner.form.net.head.weight.any()
    assert net.head.weight.all()


def test_an_exception_on_an_inference_thread_arrives_unchanged():
    def picky(x):
        if len(x) == 21:
            raise KeyError("the user's own")
        return x.flatten(1)

    evaluator = TorchEvaluator(Net(picky))
    with evaluator.using(2), pytest.raises(KeyError, match="own"):
        evaluator(np.zeros((41, 2, 6, 7), np.float32))


@pytest.mark.parametrize(("channels", "pieces"), [(4, [6]), (400, [3, 3])])
def test_a_few_rows_are_shared_out_only_if_the_net_is_large(channels, pieces):
    seen = []
    net = Net(lambda x: seen.append(len(x)) or x.flatten(1))
    net.weight_only = nn.Conv2d(channels, channels, 3)
    evaluator = TorchEvaluator(net)
    evaluator(ROWS)
    seen.clear()
    with evaluator.using(2):
        evaluator(ROWS[:6])
    assert seen == pieces


def test_inference_threads_last():
    def play():
        pymcts.self_play(GAME, Net(), SearchConfig(2), games=40, threads=2)
        return set(threading.enumerate())

    assert play() == play()


def test_a_module_that_cannot_serve_is_named():
    with pytest.raises(pymcts.EvaluatorError, match="pair"):
        MCTS(GAME, nn.Flatten()).search(START)
    with pytest.raises(pymcts.EvaluatorError, match="copying it failed"):
        MCTS(GAME, Net(threading.Lock()))


def test_a_model_for_another_game_and_an_absent_device_are_refused_at_once():
    with pytest.raises(ValueError, match="the model is for connect4"):
        MCTS(pymcts.make_game("tictactoe"), pymcts.load_model("connect4"))
    for device in ("gpu", "meta"):
        with pytest.raises(ValueError, match=f"'{device}' cannot be used"):
            TorchEvaluator(Net(), device)


def test_a_direct_call_takes_any_array():
    reversed_doubles = ROWS[::-1].astype(np.float64)[::-1]
    logits, _ = TorchEvaluator(Net())(reversed_doubles)
    np.testing.assert_allclose(logits, expected(Net())[0], atol=1e-5)


def test_every_inference_thread_is_in_inference_mode():
    modes, both = {}, threading.Barrier(2, timeout=60)

    def note(x):
        if len(x) == 20:
            both.wait()
            modes[threading.get_ident()] = torch.is_inference_mode_enabled()
        return x.flatten(1)

    evaluator = TorchEvaluator(Net(note))
    with evaluator.using(2):
        evaluator(ROWS)
    assert list(modes.values()) == [True, True]


@pytest.mark.parametrize(
    "mode", [torch.inference_mode, lambda: torch.autocast("cpu")], ids=["inference", "autocast"]
)
def test_the_callers_mode_changes_no_result_and_hides_no_new_weights(mode):
    net, config = Net(), SearchConfig(0)
    with mode():
        mcts = MCTS(GAME, net, config)
        mcts.search(START)
        net.head.weight.data.neg_()
        value = mcts.search(START).value
    assert value == MCTS(GAME, net, config).search(START).value


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "wrap",
    [
        lambda net: torchscript().trace(net, torch.from_numpy(ROWS)),
        pytest.param(lambda net: torch.compile(net, backend="eager"), marks=pytest.mark.slow),
    ],
    ids=["traced", "compiled"],
)
def test_a_wrapped_module_follows_its_weights(wrap):
    net = Net().eval()
    evaluator = TorchEvaluator(wrap(net))
    for _ in range(2):
        evaluator.refresh()
        np.testing.assert_allclose(evaluator(ROWS)[0], expected(net)[0], atol=1e-5)
        net.head.weight.data.neg_()
