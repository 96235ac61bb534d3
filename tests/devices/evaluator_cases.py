"""An evaluator on an accelerator."""

import numpy as np
import pytest
import torch
from devices.chosen import (
    BOARDS,
    DEVICE,
    GAME,
    IS_STANDIN,
    needs_graphs,
    only_standin,
    only_with_graphs,
    small_model,
    standin,
)
from nn.generated import KNOWN, Generated
from nn.shapes import General
from torch import nn

import pymcts
from pymcts import SearchConfig
from pymcts.nn import TorchEvaluator
from pymcts.nn.devices import CPU, device_for, multiplications_per_row
from pymcts.nn.model import Model
from pymcts.nn.runtimes import fused
from pymcts.nn.runtimes.accelerator import FixedSizes
from pymcts.nn.runtimes.choice import make_evaluator
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.nn.spec import ModelSpec
from pymcts.nn.symmetry import Symmetries
from pymcts.search.config import TrialPlay

pytestmark = needs_graphs


def assert_answers_as_on_the_cpu(evaluator, module, tolerance=1e-2):
    for batch in (BOARDS, BOARDS[:1], np.uint8(BOARDS[5:]), BOARDS / 3):
        exact = TorchEvaluator(module, "cpu")(batch)
        for ours, theirs in zip(evaluator(batch), exact, strict=True):
            assert ours.dtype == np.float32
            np.testing.assert_allclose(ours, theirs, atol=tolerance)


@pytest.mark.parametrize(("half", "graphs"), [(False, True), (False, False), (True, True)])
def test_new_weights_go_into_the_same_copy(half, graphs, runners):
    model = small_model()
    evaluator = TorchEvaluator(model, DEVICE, half=half, graphs=graphs)
    answers = [evaluator(BOARDS)[0]]
    for seed in (1, 2):
        model.load_state_dict(small_model(seed).state_dict())
        assert evaluator.refresh() == seed + 1
        answers.append(evaluator(BOARDS)[0])
    assert len(runners) == 1
    assert np.abs(answers[0] - answers[2]).max() > 0.1  # An earlier reply is not written to again.
    assert_answers_as_on_the_cpu(evaluator, model)


class Scaled(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer, self.scales = nn.Linear(84, 8), [1.0]

    def forward(self, planes):
        outputs = self.layer(planes.flatten(1)) * self.scales[0]
        return outputs[:, :7], outputs[:, 7]


def test_a_module_that_changed_in_more_than_its_weights_is_copied_again():
    net = Scaled().to(DEVICE)
    evaluator = TorchEvaluator(net)
    evaluator(BOARDS)
    net.scales[0] = 5.0
    net.layer.bias.data.add_(1)
    evaluator.refresh()
    assert_answers_as_on_the_cpu(evaluator, net)


def test_what_a_forward_has_cached_does_not_outlive_its_weights():
    class Caching(Scaled):
        cache = None

        def forward(self, planes):
            self.cache = self.layer.bias * 2 if self.cache is None else self.cache
            logits, values = super().forward(planes)
            return logits + self.cache[:7], values

    net = Caching()
    evaluator = TorchEvaluator(net, DEVICE)
    evaluator(BOARDS)
    net.layer.bias.data.add_(1)
    evaluator.refresh()
    assert_answers_as_on_the_cpu(evaluator, net)


@pytest.mark.parametrize(
    ("layer", "shape", "least_rows"),
    [
        (nn.Conv2d(100, 100, 1, bias=False), (100, 10, 10), 50),
        (nn.Conv2d(100, 100, 1, bias=False), (100, 5, 5), 200),
        (nn.Linear(100, 100, bias=False), (1, 10, 10), 5000),
    ],
)
def test_only_a_batch_that_is_much_work_goes_to_the_device(layer, shape, least_rows):
    per_row = multiplications_per_row(layer, shape)
    assert device_for((least_rows - 1) * per_row) == CPU
    assert device_for(least_rows * per_row).type == DEVICE.type


def test_padding_is_a_real_position():
    class Ranks(nn.Embedding):
        def forward(self, ranks):
            outputs = super().forward(ranks.long()[:, 0] - 1)
            return outputs, outputs[:, 0]

    assert len(TorchEvaluator(Ranks(3, 2), DEVICE)(np.float32([[1], [3]]))[0]) == 2


def test_batch_norm_is_folded_though_convolutions_round_to_ten_bits(monkeypatch):
    if IS_STANDIN:
        monkeypatch.setattr(standin.Settings, "tf32", True)
    for seed in range(8):
        evaluator = TorchEvaluator(small_model(seed, blocks=3, channels=32), DEVICE)
        evaluator(BOARDS)
        assert nn.BatchNorm2d not in map(type, evaluator._runner.form.net.modules())


def test_self_play_sends_bytes_in_a_few_sizes(calls):
    evaluator = TorchEvaluator(small_model(), DEVICE)
    pymcts.self_play(GAME, evaluator, SearchConfig(2), games=40, seed=0)
    assert {dtype for _, dtype in calls} == {np.dtype(np.uint8)}
    assert len({rows for rows, _ in calls}) > 15
    assert len(evaluator._runner.fixed_sizes._sizes) == 3


@only_standin
@pytest.mark.parametrize("half", [False, True])
def test_a_batch_is_one_launch_and_waits_only_for_its_reply(half):
    evaluator = TorchEvaluator(small_model(), DEVICE, half=half)
    evaluator(BOARDS)
    with standin.counting_waits() as waits, standin.counting_launches() as launches:
        evaluator(BOARDS)
    assert waits.total() == 1
    assert launches == {"graph": 1}


@only_standin
def test_a_fused_block_is_two_calls_of_cudnn():
    evaluator = TorchEvaluator(small_model(blocks=3), DEVICE, half=True, graphs=False)
    evaluator(BOARDS)
    with standin.counting_launches() as launches:
        evaluator(BOARDS)
    assert (launches["cudnn_convolution_relu"], launches["cudnn_convolution_add_relu"]) == (4, 3)
    assert launches["convolution"] == 2  # The heads are too narrow.
    assert not any("norm" in name for name in launches)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("connect4", {"net": {"policy_head": "columns", "stem": 5, "batch_norm": False}}),
        ("go:size=5", {"net": {"policy_head": "cells", "value_head": "pooled", "channels": 12}}),
        ("tictactoe", {"net": {"kind": "plain", "extra_layer": True}, "slap": "replace"}),
        ("tictactoe", {"net": {"blocks": 1}, "planes": "centred"}),
        ("examples/nim.py:Nim", {"net": {}}),
    ],
)
def test_each_built_in_net_runs_fused_by_default(name, options):
    game = pymcts.make_game(name)
    torch.manual_seed(0)
    model = Model(ModelSpec.of(game, name, **options), symmetries=Symmetries.of(game)).eval()
    for weight in model.parameters():
        weight.data.add_(torch.randn_like(weight), alpha=0.02)
    evaluator, positions = make_evaluator(None, model, game, DEVICE), random_positions(game, 16)
    for ours, exact in zip(evaluator(positions), TorchEvaluator(model)(positions), strict=True):
        np.testing.assert_allclose(ours, exact, atol=0.03)
    assert evaluator._runner.form.is_fused


@pytest.mark.filterwarnings("ignore:Using padding=.same.")
@pytest.mark.parametrize("seed", range(4))
def test_a_users_net_runs_fused_and_keeps_its_graphs_with_new_weights(seed):
    net = Generated(sorted(KNOWN)[seed::4], seed)
    evaluator, rows = TorchEvaluator(net, DEVICE, half=True), net.observations(16).numpy()
    runner = evaluator._runner
    for _ in range(2):
        for ours, exact in zip(evaluator(rows), TorchEvaluator(net)(rows), strict=True):
            np.testing.assert_allclose(ours, exact, atol=0.05, rtol=0.02)
        net.head.weight.data.neg_()
        evaluator.refresh()
    assert evaluator._runner is runner
    assert runner.form.is_fused


def test_a_search_fuses_a_users_net_that_is_on_the_device():
    game = pymcts.make_game("tictactoe")
    evaluator = make_evaluator(None, General().to(DEVICE), game)
    pymcts.self_play(game, evaluator, pymcts.SearchConfig(4), games=4)
    assert evaluator._runner.form.is_fused


def test_a_fused_kernel_that_goes_wrong_only_with_trained_weights_is_found_out(monkeypatch):
    def forgetful(x, weight, bias, skip, *rest):
        return right(x, weight if skip is None else 0 * weight, bias, skip, *rest)

    right, model = fused._convolve, small_model(batch_norm=False, policy_head="columns")
    monkeypatch.setattr(fused, "_convolve", forgetful)
    evaluator = TorchEvaluator(model, DEVICE, half=True)
    evaluator(BOARDS)  # A new block's last weights are zeros.
    for weight in model.parameters():
        weight.data.normal_(std=0.2)
    evaluator.refresh()
    with pytest.warns(RuntimeWarning, match="runs unfused, in float32: its answers differ"):
        assert_answers_as_on_the_cpu(evaluator, model, tolerance=0.05)


def test_a_game_with_many_actions_gets_back_only_its_legal_logits(monkeypatch):
    game, sizes, call = pymcts.make_game("checkers"), [], FixedSizes.__call__

    def noted(self, rows, *rest):
        reply = call(self, rows, *rest)
        sizes.append(reply.logits.size / len(rows))
        return reply

    monkeypatch.setattr(FixedSizes, "__call__", noted)
    monkeypatch.setattr("pymcts.search.session.MANY_ACTIONS", game.num_actions)
    torch.manual_seed(0)
    model = Model(ModelSpec.of(game, "checkers", net={"blocks": 0, "channels": 8}))
    evaluator, options = TorchEvaluator(model, DEVICE), {"games": 6, "batch_size": 4, "seed": 0}
    options["play"] = TrialPlay(max_moves=6)
    gathered = pymcts.self_play(game, evaluator, SearchConfig(4), **options)
    assert max(sizes[1:]) < 20 < sizes[0] == game.num_actions
    whole = pymcts.self_play(game, evaluator, SearchConfig(4), audit=True, **options)
    assert sizes[-1] == game.num_actions
    for ours, theirs in zip(gathered, whole, strict=True):
        np.testing.assert_array_equal(ours.search_values, theirs.search_values)


@only_with_graphs
def test_a_call_while_a_batch_is_under_way_disturbs_neither():
    evaluator, inner = TorchEvaluator(small_model(), DEVICE), []
    expected = evaluator(BOARDS[:9])[0], evaluator(BOARDS[9:18])[0]
    outer = evaluator._answer_batch(BOARDS[:9], None, lambda: inner.extend(evaluator(BOARDS[9:18])))
    np.testing.assert_array_equal([outer[0], inner[0]], expected)


@only_with_graphs
def test_a_failed_capture_leaves_the_evaluator_and_dropout_working():
    class Uncapturable(Scaled):
        def forward(self, planes):
            logits, values = super().forward(planes)
            return logits, values + 0 * len(planes.nonzero())  # Its size has to be waited for.

    net = Uncapturable()
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        assert_answers_as_on_the_cpu(TorchEvaluator(net, DEVICE), net)
    assert 0 < nn.functional.dropout(torch.ones(1000, device=DEVICE)).count_nonzero() < 1000


@only_with_graphs
def test_graphs_outlive_those_of_many_other_evaluators():
    model = small_model()
    kept = TorchEvaluator(model, DEVICE)
    kept(BOARDS)
    for _ in range(40):
        TorchEvaluator(model, DEVICE)(BOARDS)
    torch.cuda.empty_cache()
    assert_answers_as_on_the_cpu(kept, model)


def test_mctx_takes_tensors_on_the_device():
    from mctx_counts import Problem

    from pymcts.compat import mctx

    here, there = (
        Problem(mctx, lambda x, to=device: torch.from_numpy(x).to(to)).search(
            "gumbel", rng_key=torch.Generator()
        )
        for device in ("cpu", DEVICE)
    )
    assert there.action.device == DEVICE
    assert there.action_weights.tolist() == here.action_weights.tolist()


@only_standin
def test_the_standin_finds_a_race_between_streams():
    other, numbers = torch.standin.Stream(DEVICE), torch.ones(3, device=DEVICE)
    with other, pytest.raises(AssertionError, match="races"):
        numbers.sum()
    other.wait_stream(torch.standin.current_stream(DEVICE))
    with other:
        numbers.sum()
    with pytest.raises(AssertionError, match="races"):
        numbers.add_(1)


@only_standin
def test_the_standins_graphs_run_only_when_replayed_and_fix_pythons_numbers():
    graph, stream, step = torch.standin.CUDAGraph(), torch.standin.Stream(DEVICE), 1
    total = torch.zeros((), device=DEVICE)
    with torch.standin.graph(graph, None, stream, "thread_local"):
        total += step
    step = 100
    assert total.item() == 0
    graph.replay()
    graph.replay()
    assert total.item() == 2


@only_standin
def test_the_standin_refuses_what_a_real_device_would():
    there = torch.ones(3, device=DEVICE)
    with pytest.raises(RuntimeError, match="both standin and the CPU"):
        there + torch.ones(3)
    with pytest.raises((RuntimeError, TypeError), match="numpy"):
        there.numpy()
    with pytest.raises(TypeError, match="float64"):
        there.double()
    for wait in (
        there.cpu,
        there.sum().item,
        lambda: there[there > 0],
        lambda: torch.ones(3).to(DEVICE),
    ):
        with standin.counting_waits() as waits:
            wait()
        assert waits.total() == 1


def test_the_default_batch_grows_with_the_number_of_games(monkeypatch):
    game, sizes, call = pymcts.make_game("connect4"), [], FixedSizes.__call__
    monkeypatch.setattr(
        FixedSizes,
        "__call__",
        lambda self, rows, *x: sizes.append(len(rows)) or call(self, rows, *x),
    )
    evaluator, config = TorchEvaluator(small_model(), DEVICE), pymcts.SearchConfig(0, cache_mb=0)
    with pytest.warns(RuntimeWarning, match="cut off"):
        pymcts.self_play(game, evaluator, config, games=1500, play=pymcts.PlayConfig(max_moves=1))
    assert max(sizes) == 750
