"""A user's module is lowered to layers that equal torch's, or is refused with the reason."""

import copy
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from nn.generated import KNOWN, UNKNOWN, Generated
from nn.shapes import SHAPES, torchscript
from nn.test_rewrites import BATCHES, BODIES, Net
from torch import nn

import pymcts
from pymcts import _core
from pymcts.nn import NativeEvaluator, TorchEvaluator
from pymcts.nn.layers.lowering import lower
from pymcts.nn.model import Model
from pymcts.nn.runtimes import choice, fused
from pymcts.nn.runtimes.choice import choose_runtime, make_evaluator
from pymcts.nn.runtimes.native import NativeModule, NativeTraining
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.nn.spec import ModelSpec
from pymcts.search.evaluators import NotCoveredError, as_evaluator

CONNECT4, TICTACTOE = pymcts.make_game("connect4"), pymcts.make_game("tictactoe")
pytestmark = pytest.mark.filterwarnings("ignore:Using padding=.same.")

SEEDS = st.integers(0, 2**31)


def nets(steps):
    return st.builds(Generated, st.lists(st.sampled_from(sorted(steps)), max_size=7), SEEDS)


def assert_close(ours, theirs, tolerance=2e-4):
    for mine, exact in zip(ours, theirs, strict=True):
        exact = exact.detach().numpy()
        assert mine.shape == exact.shape
        unit = np.abs(exact).max() + 1
        np.testing.assert_allclose(np.asarray(mine) / unit, exact / unit, atol=tolerance, rtol=0)


def run_natively(net, rows):
    native = NativeModule()
    native.load(lower(net, rows.shape[1:], "native"))
    return native.evaluate(rows.numpy())


@pytest.mark.parametrize("instructions", _core.instruction_sets())
@settings(max_examples=120, deadline=None)
@given(nets(KNOWN), st.integers(1, 14))
def test_a_net_of_the_usual_operations_is_lowered_and_equals_torch(instructions, net, rows):
    observations = net.observations(rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_core, "instruction_sets", lambda: [instructions])
        assert_close(run_natively(net, observations), net(observations))


@settings(max_examples=200, deadline=None)
@given(nets(KNOWN | UNKNOWN), st.integers(1, 14))
def test_any_net_equals_torch_or_is_refused(net, rows):
    observations = net.observations(rows)
    try:
        answer = run_natively(net, observations)
    except NotCoveredError:
        assert set(net.names) & set(UNKNOWN)
    else:
        assert_close(answer, net(observations))


@settings(max_examples=100, deadline=None)
@given(nets(KNOWN), st.integers(1, 5))
def test_the_fused_form_equals_torch_but_for_float16(net, rows):
    observations = net.observations(rows)
    with torch.no_grad():
        lowered = lower(net, observations.shape[1:], "fused")
        answer = fused.FusedNet(lowered, torch.device("cpu"))(observations)
    assert_close(answer, net(observations), tolerance=0.03)


def spec_of(net):
    sizes = {"observation_shape": [*net.shape], "num_actions": net.ACTIONS, "value_size": 1}
    return ModelSpec(game="any", value_range=None, **sizes)


# Derandomised, since a number that rounds to the other side of a ReLU's bend has another slope.
@settings(max_examples=150, deadline=None, derandomize=True)
@given(nets(KNOWN.keys() - {"batch norm", "dropout"}), st.sampled_from([1, 5, 40]))
def test_its_gradients_are_torchs(net, rows):
    def gradients(forward, observations):
        net.zero_grad()
        outputs = zip(forward(observations), weights, strict=True)
        sum((each * weight).sum() for each, weight in outputs).backward()
        return [0 * each if each.grad is None else each.grad.clone() for each in net.parameters()]

    observations = net.train().observations(rows)
    weights = [torch.randn_like(each) for each in net(observations)]
    native = NativeTraining(Model(spec_of(net), net), lambda: 2)
    assert "_Passes" in native(observations)[0].grad_fn.name()
    ours, theirs = gradients(native, observations), gradients(net, observations)
    largest = max(each.norm() for each in theirs)
    for mine, exact in zip(ours, theirs, strict=True):
        assert (mine - exact).norm() <= 0.01 * exact.norm() + 1e-4 * largest


@pytest.mark.parametrize("name", ["tanh", "sigmoid", "silu", "gelu", "mish", "elu", "selu"])
def test_an_activation_is_right_for_tiny_and_huge_numbers(name):
    class Activation(nn.Module):
        def forward(self, x):
            return getattr(F, name)(x), x[:, 0]

    sizes = torch.logspace(-20, 20, 400)
    rows = torch.stack([sizes, -sizes, torch.linspace(-12, 12, 400), sizes * torch.nan])
    exact = getattr(F, name)(rows.double())
    tail = 1e-6 if name == "gelu" else 1e-35
    np.testing.assert_allclose(run_natively(Activation(), rows)[0], exact, rtol=1e-5, atol=tail)


@pytest.mark.parametrize("body", BODIES)
def test_every_batch_gets_the_modules_own_answer_by_default(body):
    net = Net(BODIES[body]).eval()
    for evaluator in make_evaluator(None, net, CONNECT4), as_evaluator(net):
        for batch in BATCHES:
            assert_close(evaluator(batch.numpy().copy()), net(batch.clone()), 1e-5)


LOWERED = ["convolutional", "channels last", "alpha-zero-general", "parametrized weight_norm"]
LOWERED += ["parametrized spectral_norm", "tied", "frozen", "unused", "DataParallel", "namedtuple"]


@pytest.mark.parametrize("shape", [*LOWERED, "list", "squeeze"])
def test_usual_modules_run_natively_by_default(shape):
    net, positions = SHAPES[shape](), random_positions(TICTACTOE, 9)
    evaluator = make_evaluator(None, net, TICTACTOE)
    assert type(evaluator) is NativeEvaluator
    assert all(each.training for each in net.modules())
    assert_close(evaluator(positions), net.eval()(torch.from_numpy(positions)))


class Linear(nn.Module):
    """`body` may do anything to the observations first."""

    def __init__(self, body):
        super().__init__()
        self.head, self.body, self.calls = nn.Linear(84, 8), body, 0
        self.generator = random.Random(0)
        self.register_buffer("count", torch.zeros(()))

    def forward(self, x):
        out = self.head(self.body(self, x).flatten(1))
        return out[:, :7], out[:, 7].tanh()


def counts_its_calls(net, x):
    net.calls += 1
    return x * 2 if net.calls > 100 else x


def hides_a_failure(net, x):
    try:
        return x * x.max().item()
    except ValueError:
        return x


def under_autocast(net, x):
    with torch.autocast("cpu"):
        return x @ torch.eye(7)


def scripted(x):
    return x * 2 if bool(x.sum() > 40) else x


def writes_under_a_view(net, x):
    x = x - 0.5
    view = x.flatten(1)
    x.relu_()
    return view


def changes_a_constant(net, x):
    x = x + (shift := torch.zeros(7))
    shift += 1
    return x


def treats_one_row_apart(net, x):
    rows = len(x)
    return x.view(rows, -1) * (2 if rows == 1 else 1)


KEPT, GENERATOR = [], np.random.default_rng()
REASONS = {
    "for its sin": lambda net, x: x.sin(),
    "for its layer_norm": lambda net, x: F.layer_norm(x, [7]),
    "for its dropout": lambda net, x: F.dropout(x, 0.5),
    "for its mean": lambda net, x: x - x.mean(0),
    "for its __getitem__": lambda net, x: x[:64],
    "for its roll": lambda net, x: x.roll(1, 0),
    "for its half": lambda net, x: x.half().float(),
    "for its pad": lambda net, x: F.pad(x, (1, 0), "constant", 1.0)[..., :7],
    "input's numbers, by __bool__": lambda net, x: x if x[:, 0, 0, 0] else -x,
    "input's numbers, by numpy": lambda net, x: torch.from_numpy(x.numpy()),
    "a tensor's numbers, by item": lambda net, x: x + net.count.item(),
    "for its max": hides_a_failure,
    "the size of its batch": lambda net, x: x if x.shape[0] < 100 else -x,
    "len": lambda net, x: x if len(x) < 100 else -x,
    "the same for every batch": lambda net, x: x / x.size(0),
    "random numbers, by rand": lambda net, x: x if torch.rand(()) < 0.999 else -x,
    "draws from a generator": lambda net, x: x if random.random() < 1 - 1e-9 else -x,
    "draws from": lambda net, x: x if net.generator.random() < 1 - 1e-9 else -x,
    "a generator of": lambda net, x: x if GENERATOR.random() < 1 - 1e-9 else -x,
    "after using them": changes_a_constant,
    "not do the same": treats_one_row_apart,
    "Python's or NumPy's": lambda net, x: x if np.random.rand() < 1 - 1e-9 else -x,
    "changes the module": counts_its_calls,
    "forward changes": lambda net, x: x + 0 * net.count.add_(1),
    "autocast": under_autocast,
    "outside Python": lambda net, x: torchscript().script(scripted)(x),
    "in place": writes_under_a_view,
    "keeps a tensor": lambda net, x: KEPT.append(x) or x,
}


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("reason", REASONS)
def test_what_cannot_be_lowered_exactly_is_refused_with_the_reason(reason):
    with pytest.raises(ValueError, match=reason):
        NativeEvaluator(Linear(REASONS[reason]), CONNECT4)


def test_a_stand_in_that_the_forward_kept_is_a_batch_of_zeros():
    kept = []
    choose_runtime(Linear(lambda net, x: kept.append(x) or x), CONNECT4)
    assert torch.equal(torch.cat(kept) + 1, torch.ones(3, 2, 6, 7))


def test_one_line_says_why_a_net_runs_in_torch(caplog):
    choice._say_once.cache_clear()
    net = Linear(lambda net, x: x.sin())
    for _ in range(2):
        assert type(make_evaluator(None, net, CONNECT4)) is TorchEvaluator
    (line,) = caplog.messages
    assert line.startswith("Linear runs in torch, which is slower: there is no layer for its sin")


def test_a_final_softmax_is_still_refused():
    class Probabilities(Linear):
        def forward(self, x):
            logits, values = super().forward(x)
            return logits.softmax(1), values

    evaluator = NativeEvaluator(Probabilities(lambda net, x: x), CONNECT4)
    with pytest.raises(pymcts.EvaluatorError, match="look like probabilities"):
        pymcts.self_play(CONNECT4, evaluator, pymcts.SearchConfig(8), games=4)


def test_recording_and_other_threads_leave_each_other_alone():
    other, answers, is_over = nn.Sequential(nn.Linear(2, 2), nn.Dropout()), set(), threading.Event()

    def work():
        while not is_over.is_set():
            answer = other(torch.zeros(2)) * random.random() * np.random.rand()
            answers.add((type(answer), answer.requires_grad))

    net = Linear(lambda net, x: time.sleep(0.02) or x)
    before = copy.deepcopy(net.state_dict())
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            NativeEvaluator(net, CONNECT4)
        finally:
            is_over.set()
        working.result()
    assert answers == {(torch.Tensor, True)}
    assert net.training
    assert all(map(torch.equal, before.values(), net.state_dict().values()))


def test_a_fused_net_still_takes_other_boards():
    class AnyBoard(nn.Conv2d):
        def forward(self, x):
            out = super().forward(x)
            return out.flatten(1), out.mean((1, 2, 3)).tanh()

    net = AnyBoard(2, 1, 3, padding=1)
    evaluator = TorchEvaluator(net, half=True)
    for size in 5, 10, 7:
        boards = torch.rand(4, 2, size, size)
        assert_close(evaluator(boards.numpy()), net(boards), 0.01)


def test_a_lazy_layer_is_named():
    with pytest.raises(ValueError, match="is lazy"):
        pymcts.MCTS(TICTACTOE, SHAPES["lazy"]())


def test_training_goes_on_in_torch_once_a_net_gets_a_hook(tmp_path):
    def add_hook(row):
        net.head.register_forward_hook(lambda layer, inputs, out: kinds.append(type(out)))

    net, kinds, settings = Linear(lambda net, x: x), [], {"self_play.games": 8, "threads": 1}
    pymcts.train(
        CONNECT4, tmp_path, net=net, iterations=5, settings=settings, on_iteration=add_hook
    )
    assert set(kinds) == {torch.Tensor}


def test_a_changed_attribute_is_lowered_again():
    net, positions = Linear(lambda net, x: x * (1 + net.calls)), random_positions(CONNECT4, 4)
    for evaluator in NativeEvaluator(net, CONNECT4), as_evaluator(net):
        evaluator(positions)
        net.calls += 3
        evaluator.refresh()
        assert_close(evaluator(positions), net(torch.from_numpy(positions)))


def test_a_users_net_plays_and_learns_natively(tmp_path, caplog):
    net, settings = Linear(lambda net, x: x), {"self_play.games": 8, "threads": 1}
    before = net.head.weight.clone()
    with caplog.at_level("INFO", "pymcts"):
        pymcts.train(CONNECT4, tmp_path, net=net, iterations=2, settings=settings)
    assert "runtime: native for self-play, native for learning, on cpu" in caplog.messages
    assert not torch.equal(before, net.head.weight)
