"""Padding, and the bookkeeping of CUDA's streams and graphs, with a mock of torch.cuda.

tests/devices/ has the tests that run on a device.
"""

import gc
import itertools
import threading
from contextlib import contextmanager, nullcontext
from unittest import mock

import numpy as np
import pytest
import torch
from torch import nn

import pymcts
from pymcts.nn import TorchEvaluator
from pymcts.nn.devices import CPU
from pymcts.nn.model import Model
from pymcts.nn.runtimes.accelerator import FixedSizes, padded_rows
from pymcts.nn.runtimes.copying import all_but_weights, inference_copy
from pymcts.nn.runtimes.cuda import CaptureLock, CudaStream
from pymcts.nn.spec import ModelSpec

GPU = torch.device("cuda", 0)
ROWS = np.uint8(np.random.default_rng(0).integers(0, 256, (70, 3)))
GAME = pymcts.make_game("connect4")
BOARDS = np.float32(np.random.default_rng(0).random((40, 2, 6, 7)) < 0.3)


def test_a_few_sizes_serve_every_batch_with_little_padding():
    sizes = {rows: padded_rows(rows) for rows in range(1, 4097)}
    assert len(set(sizes.values())) == 19
    assert all(rows <= size < max(1.25 * rows, rows + 128) for rows, size in sizes.items())


def test_replies_stay_as_they_are_through_later_batches():
    reused = torch.zeros(128, 3)  # Like a graph, it writes its results to the same memory.

    def forward(rows):
        return torch.mul(rows, 2, out=reused[: len(rows)]), rows[:, 0]

    sizes = FixedSizes(forward, CPU, graphs=False)
    batches = [ROWS[start:] if start % 2 else np.float32(ROWS[start:] / 3) for start in range(70)]
    for batch, (logits, values) in zip(batches, list(map(sizes, batches)), strict=True):
        np.testing.assert_array_equal(logits, np.float32(batch) * 2)
        np.testing.assert_array_equal(values, batch[:, 0])


@pytest.fixture
def cuda(monkeypatch):
    """Streams come round after 32, as torch's do. A capture fails while `cuda.fault` is set."""
    state = mock.Mock(fault=None, graphs=[])
    streams = itertools.cycle([mock.MagicMock() for _ in range(32)])

    @contextmanager
    def graph(cuda_graph, pool, stream, capture_error_mode):
        state.graphs.append((cuda_graph, stream))
        yield
        if state.fault:
            raise RuntimeError(state.fault)

    replacements = {
        "Stream": lambda device, priority: next(streams),
        "CUDAGraph": lambda: mock.create_autospec(torch._C._CUDAGraph, replay=mock.Mock()),
        "Event": lambda blocking: mock.Mock(),
        "graph": graph,
        "graph_pool_handle": object,
        "stream": lambda _: nullcontext(),
        "default_generators": [state.generator],
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    return state


runs = []


def work():
    runs.append(None)


@pytest.mark.filterwarnings("error")
def test_a_live_graphs_stream_is_never_shared(cuda):
    kept = CudaStream(GPU, graphs=True)
    kept.record(work, [], 1)
    gc.disable()  # An evaluator's graphs must go with it, and not wait for a collection.
    try:
        for _ in range(100):
            CudaStream(GPU, graphs=True).record(work, [], 1)()
    finally:
        gc.enable()
    first, *others = (stream for _, stream in cuda.graphs)
    assert len(others) == 100
    assert first not in others


def test_with_no_stream_left_an_evaluator_says_so_and_captures_nothing(cuda):
    kept = [CudaStream(GPU, graphs=True) for _ in range(32)]
    with pytest.warns(UserWarning, match="hold all of the device's streams"):
        kept.append(CudaStream(GPU, graphs=True))
    assert kept[-1].record(work, [], 1) is work


def test_a_failed_capture_warns_once_renews_the_generator_and_ends_all_replays(cuda):
    stream = CudaStream(GPU, graphs=True)
    replay = stream.record(work, [], 1)
    replay()
    cuda.fault = "not while capturing\nmore"
    with pytest.warns(UserWarning, match="without CUDA graphs: not while capturing$") as caught:
        later = stream.record(work, [], 1), stream.record(work, [], 1)
    assert (len(caught), later) == (1, (work, work))
    cuda.generator.graphsafe_set_state.assert_called_once_with(cuda.generator.clone_state())
    runs.clear()
    replay()
    assert (len(runs), cuda.graphs[0][0].replay.call_count) == (1, 2)


def test_a_graph_that_brings_no_results_back_is_not_used(cuda):
    with pytest.warns(UserWarning, match="did not bring its results back"):
        assert CudaStream(GPU, graphs=True).record(work, [torch.zeros(3)], 1) is work


def test_a_forward_that_reads_numbers_is_never_captured(cuda):
    with pytest.warns(UserWarning, match="reads a tensor's numbers"):
        CudaStream(GPU, graphs=True).record(lambda: work() if torch.ones(1) > 0 else None, [], 1)
    assert not cuda.graphs


@pytest.mark.filterwarnings("error")
def test_the_modules_own_error_is_not_blamed_on_graphs(cuda):
    with pytest.raises(RuntimeError, match="mat1 and mat2"):
        CudaStream(GPU, graphs=True).record(lambda: nn.Linear(5, 1)(torch.ones(2, 3)), [], 1)


def test_a_capture_waits_for_other_threads_launches_and_holds_back_new_ones():
    lock, events = CaptureLock(), []

    def enter(block, name):
        with block():
            events.append(name)

    capture, launch = (
        threading.Thread(target=enter, args=each)
        for each in ((lock.capturing, "capture"), (lambda: lock, "later launch"))
    )
    with lock:
        capture.start()
        while lock._capturing is None:
            capture.join(0.001)
        launch.start()
        launch.join(0.05)
        enter(lambda: lock, "nested launch")
    capture.join()
    launch.join()
    assert events == ["nested launch", "capture", "later launch"]


def test_half_precision_is_close_but_not_equal():
    torch.manual_seed(0)
    model = Model(ModelSpec.of(GAME, "connect4", net={"blocks": 1, "channels": 4}))
    half, full = (TorchEvaluator(model, half=half)(BOARDS) for half in (True, False))
    for ours, exact in zip(half, full, strict=True):
        assert ours.dtype == np.float32
        assert 0 < np.abs(ours - exact).max() < 1e-2


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.__setitem__(1, nn.Tanh()),
        lambda net: setattr(net[1], "negative_slope", 0.5),
        lambda net: setattr(net[2], "weight", net[0].weight),
        lambda net: net.table.add_(1),
        lambda net: net.options["sizes"].append(3),
        lambda net: net.register_forward_hook(lambda *_: None),
        lambda net: net.double(),
    ],
)
def test_any_change_but_of_weights_shows_in_a_modules_structure(change):
    net = nn.Sequential(nn.Linear(2, 2), nn.LeakyReLU(), nn.Linear(2, 2), nn.BatchNorm1d(2))
    net.table, net.options = torch.zeros(2), {"sizes": [1, 2]}
    before = all_but_weights(inference_copy(net))
    net(torch.rand(4, 2))
    net[0].weight.data.add_(1)
    assert all_but_weights(inference_copy(net)) == before
    change(net)
    assert all_but_weights(inference_copy(net)) != before
