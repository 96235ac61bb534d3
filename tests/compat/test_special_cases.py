"""Which wrappers round a net are taken to treat all boards alike."""

import runpy
import textwrap
import warnings

import pytest
from compat import general, gomoku

from pymcts.compat import alpha_zero_general, alphazero_gomoku
from pymcts.compat.special_cases import WrapperReview

WRAPPER = """
import functools, logging, time
import numpy as np
import torch
from numpy import where as pick

BOOK = {}

def softmax(x):
    weights = np.exp(x - np.max(x))
    return weights / weights.sum()

def adjusted(v, board=None):
    return -v if board.sum() == 7 else v

def timed(function):
    @functools.wraps(function)
    def inner(*args, **kwargs):
        if args[0].cuda:
            torch.cuda.synchronize()
        return function(*args, **kwargs)
    return inner

class Book:
    def __call__(self, board, v):
        return adjusted(v, board)

    def correct(self, board, v):
        return self(board, v)

class Corrector(torch.nn.Module):
    def forward(self, board, v):
        return adjusted(v, board)

class Base:
    cuda, calls = False, 0

    def __init__(self):
        self.nnet, self.corrector, self.book = Corrector(), Corrector(), Book()
        self.hooks, self.seen, self.counts = [self.book], [], {}
        self.bound = functools.partial(adjusted)

    def correct(self, board, v):
        return adjusted(v, board)

    @property
    def sign(self):
        return adjusted(1, self.latest)

    @staticmethod
    def to_numpy(tensor):
        return tensor.cpu().numpy() if tensor.is_cuda else tensor.numpy()

class Wrapper(Base):
    DECORATOR
    def predict(self, board):
        pi, v = self.nnet.eval()(torch.tensor(board.astype(np.float32)))
LINES
        return pi, v
"""

ALIKE = [
    "if self.cuda: pi = pi.cuda()",
    "pi, v = softmax(self.to_numpy(pi)), float(v.item())",
    "pi, v = self.nnet.forward(board)",
    "net = self.nnet\npi, v = net(board)",
    "if board.ndim == 2 and board.shape[0] > len(pi): board = board[None]",
    "if isinstance(board, np.ndarray): board = torch.from_numpy(board)",
    "self.calls += 1\nif self.calls % 100 == 0: logging.info('%s at %s', v, time.time())",
    "self.counts['calls'] = 1\nself.seen.append(board)\nif len(self.seen) > 9: self.seen.clear()",
    "pi = [(move, pi[move]) for move in board.availables]",
    "import torch.nn.functional as F\npi = F.softmax(pi, dim=1)",
    "pi = pi if board.last_move > -1 else pi[:3]",
    "import pathlib\nfolder = pathlib.Path.cwd\nfolder = folder.__call__",
    "pi, v = (each.detach().numpy()[0] for each in (pi, v))",
]
SPECIAL = [
    "if board[0, 0]: v = -v",
    "v = v * (board.sum() != 7)",
    "v = board[0, 0] and v",
    "while v: v = v - 1",
    "match board.sum():\n    case 7: v = 0",
    "pi[3] = 0",
    "pi[0][3] *= 2",
    "pi = [p for p in pi if p]",
    "v = BOOK.get(board.tobytes(), v)",
    "v = v + BOOK[board.tobytes()]",
    "try: v = 1 / float(board.sum())\nexcept ZeroDivisionError: pass",
    "v = pick(board[0, 0], v, 0)",
    "v = v.clamp_(-0.99, 0.99)",
    "v = min(v, 0.99)",
    "v = v * (1 - board.sum() // 9)",
    "v = adjusted(v, board=board)",
    "v = adjusted(*(v, board))",
    "v = self.correct(board, v)",
    "v = super().correct(board, v)",
    "v = self.book(board, v)",
    "v = Book().correct(board, v)",
    "v = self.corrector(board, v)",
    "v = self.bound(v, board)",
    "v = v * board.bonus()",
    "(v,) = map(adjusted, [v], [board])",
    "for hook in self.hooks: v = hook(board, v)",
    "self.latest = board\nv = v * self.sign",
    "self.seen.append(board)\nif self.seen[-1].sum(): v = 0",
    "v = (lambda b: 0 if b.sum() else v)(board)",
    "def fixed():\n    return 0 if board.sum() else v\nv = fixed()",
    "if len(board.states) == 7: v = 0",
    "if np.array(board.availables).shape[0] == 7: v = 0",
    "stones = 0\nfor _ in board.states: stones += 1\nif stones == 7: v = 0",
    "if board.last_move > 1: v = 0",
]


def wrapper_with(folder, lines, decorator=""):
    source = WRAPPER.replace("LINES", textwrap.indent(lines, " " * 8))
    (folder / "wrapper.py").write_text(source.replace("DECORATOR", decorator))
    return runpy.run_path(str(folder / "wrapper.py"))["Wrapper"]()


@pytest.mark.parametrize("decorator", ["", "@torch.no_grad()", "@timed"])
@pytest.mark.parametrize("lines", ALIKE + SPECIAL)
def test_special_cases_are_told_from_other_edits(tmp_path, lines, decorator):
    wrapper = wrapper_with(tmp_path, lines, decorator)
    review = WrapperReview(wrapper.predict, wrapper.nnet)
    assert review.readable
    assert bool(review.special_case) == (lines in SPECIAL), review.special_case


def test_a_review_lasts_until_a_helper_is_replaced(tmp_path):
    wrapper = wrapper_with(tmp_path, "self.calls += 1\nv = self.to_numpy(v)")
    review = WrapperReview(wrapper.predict, wrapper.nnet)
    wrapper.calls += 1
    assert review.covers(wrapper.predict, wrapper.nnet)
    wrapper.to_numpy = lambda tensor: tensor
    assert not review.covers(wrapper.predict, wrapper.nnet)


def without_source(base, method):
    scope = {"Base": base, "__name__": "typed_in"}
    exec(f"class Net(Base):\n def {method}(self, board): return super().{method}(board)", scope)
    return scope["Net"]


def test_unreadable_predict_is_bypassed_only_in_batched_mode():
    game = general.TicTacToe()
    kind, board = without_source(general.TorchNet, "predict"), game.getInitBoard()
    exact = alpha_zero_general.MCTS(game, kind(game), general.args(100))
    batched = alpha_zero_general.MCTS(game, kind(game), general.args(100, batched=True))
    with warnings.catch_warnings(action="error"):
        exact.getActionProb(board)
        batched.getActionProb(board)
    assert exact.nnet.asked == list(exact.Ps)
    assert len(batched.nnet.asked) < 15
    coach = alpha_zero_general.Coach(game, kind(game), general.args(5, tempThreshold=5))
    with pytest.warns(UserWarning, match="cannot be read.*predict_batch"):
        coach.executeEpisodes(2)


def test_unreadable_callback_is_batched():
    net = without_source(gomoku.ArrayNet, "policy_value_fn")()
    mcts = alphazero_gomoku.MCTS(net.policy_value_fn, n_playout=120, batched=True)
    mcts.get_move_probs(gomoku.Board())
    assert max(net.batches) > 4
