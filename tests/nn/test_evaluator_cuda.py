"""Everything but the capture itself runs on the CPU, with a stand-in that behaves as a graph."""

import numpy as np
import pytest
import torch
from torch import nn

import pymcts
from pymcts.nn import TorchEvaluator
from pymcts.nn.model import Model, ModelSpec
from pymcts.nn.runtimes import cuda
from pymcts.nn.runtimes.cuda import FixedShapes

CPU = torch.device("cpu")
ROWS = np.float32(np.random.default_rng(0).integers(0, 256, (70, 3)))
GAME = pymcts.make_game("connect4")
BOARDS = np.float32(np.random.default_rng(0).random((40, 2, 6, 7)) < 0.3)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


class Spy:
    def __init__(self):
        self.seen = []

    def __call__(self, rows):
        self.seen.append((len(rows), rows.dtype))
        return rows.float() * 2, rows[:, 0].float()


@pytest.fixture
def recordings(monkeypatch):
    """Like a graph's, each replay writes to the same tensors."""
    made = []

    def record(work, device):
        results = work()
        made.append(results)
        return lambda: tuple(kept.copy_(new) for kept, new in zip(results, work(), strict=True))

    monkeypatch.setattr(cuda, "record", record)
    return made


def test_every_batch_size_is_served_by_a_few_recordings(recordings):
    shapes = FixedShapes(Spy(), CPU, graphs=True)
    replies = [shapes(ROWS[start:]) for start in range(len(ROWS))]
    assert [len(logits) for logits, _ in recordings] == [128, 64, 32, 16]
    for start, (logits, values) in enumerate(replies):  # kept, through all the later replays
        np.testing.assert_array_equal(logits, ROWS[start:] * 2)
        np.testing.assert_array_equal(values, ROWS[start:, 0])


@pytest.mark.parametrize("odd", [0.5, -1, 256, 1e30, np.inf, np.nan])
def test_observations_are_bytes_until_that_would_change_one(recordings, odd):
    shapes = FixedShapes(spy := Spy(), CPU, graphs=True)
    shapes(ROWS)
    assert spy.seen[-1] == (128, torch.uint8)
    rows = ROWS.copy()
    rows[-1, -1] = odd
    np.testing.assert_array_equal(shapes(rows)[0], rows * 2)
    assert spy.seen[-1] == (128, torch.float32)


def test_a_module_that_cannot_be_captured_runs_with_one_warning(monkeypatch):
    def refuse(work, device):
        raise RuntimeError("not while capturing\nmore")

    monkeypatch.setattr(cuda, "record", refuse)
    shapes = FixedShapes(Spy(), CPU, graphs=True)
    with pytest.warns(UserWarning, match="without CUDA graphs: not while capturing$") as caught:
        replies = shapes(ROWS), shapes(ROWS[:3])
    assert len(caught) == 1
    np.testing.assert_array_equal(replies[1][0], ROWS[:3] * 2)


@pytest.mark.filterwarnings("error")
def test_the_modules_own_error_is_not_blamed_on_graphs(recordings):
    with pytest.raises(RuntimeError, match="mat1 and mat2"):
        FixedShapes(lambda rows: nn.Linear(5, 1)(rows.float()), CPU, graphs=True)(ROWS)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_half_precision_is_close_but_not_equal(device):
    torch.manual_seed(0)
    model = Model(ModelSpec.of(GAME, "connect4", net={"blocks": 1, "channels": 4}))
    half, full = (TorchEvaluator(model, device, half=half)(BOARDS) for half in (True, False))
    for ours, exact in zip(half, full, strict=True):
        assert ours.dtype == np.float32
        assert 0 < np.abs(ours - exact).max() < 1e-2


@needs_gpu
@pytest.mark.filterwarnings("error:this module runs without")
@pytest.mark.parametrize("graphs", [True, False])
def test_the_gpu_agrees_with_the_cpu_through_new_weights(graphs):
    torch.manual_seed(0)
    model = Model(ModelSpec.of(GAME, "connect4", net={}))
    gpu, cpu = TorchEvaluator(model, "cuda", graphs=graphs), TorchEvaluator(model)
    for version in (1, 2):
        assert gpu.refresh() == cpu.refresh() == version
        for batch in (BOARDS, BOARDS[:1], BOARDS[5:], BOARDS / 3):
            for ours, exact in zip(gpu(batch), cpu(batch), strict=True):
                np.testing.assert_allclose(ours, exact, atol=1e-2)
        model.net.policy[-1].bias.data.add_(1)
