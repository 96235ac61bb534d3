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
    only_cuda,
    only_standin,
    small_model,
    standin,
)
from torch import nn

import pymcts
from pymcts import SearchConfig
from pymcts.nn import TorchEvaluator
from pymcts.nn.runtimes.accelerator import FixedSizes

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
        assert nn.BatchNorm2d not in map(type, evaluator._net.modules())


def test_self_play_sends_bytes_in_a_few_sizes(calls):
    evaluator = TorchEvaluator(small_model(), DEVICE)
    pymcts.self_play(GAME, evaluator, SearchConfig(2), games=40, seed=0)
    assert {dtype for _, dtype in calls} == {np.dtype(np.uint8)}
    assert len({rows for rows, _ in calls}) > 15
    assert len(evaluator._runner._fixed_sizes._sizes) == 3


@only_standin
def test_a_batch_waits_only_for_its_reply():
    evaluator = TorchEvaluator(small_model(), DEVICE)
    evaluator(BOARDS)
    with standin.counting_waits() as waits:
        evaluator(BOARDS)
    assert waits == {"fetch": 2}


@only_cuda
def test_the_engine_writes_to_pinned_memory(monkeypatch):
    pinned, call = [], FixedSizes.__call__

    def watched(self, rows):
        pinned.append(torch.from_numpy(rows).is_pinned())
        return call(self, rows)

    monkeypatch.setattr(FixedSizes, "__call__", watched)
    pymcts.self_play(GAME, TorchEvaluator(small_model(), DEVICE), SearchConfig(2), games=4)
    assert set(pinned) == {True}


@only_cuda
def test_a_failed_capture_leaves_the_evaluator_and_dropout_working():
    class Uncapturable(Scaled):
        def forward(self, planes):
            logits, values = super().forward(planes)
            return logits, values + 0 * len(planes.nonzero())  # Its size has to be waited for.

    net = Uncapturable()
    with pytest.warns(UserWarning, match="without CUDA graphs"):
        assert_answers_as_on_the_cpu(TorchEvaluator(net, DEVICE), net)
    assert 0 < nn.functional.dropout(torch.ones(1000, device=DEVICE)).count_nonzero() < 1000


@only_cuda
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
