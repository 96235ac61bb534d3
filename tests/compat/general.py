"""Small games and nets with alpha-zero-general's interfaces, and its search written plainly."""

import math
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import torch
from torch import nn

LINES = np.array(
    [[0, 1, 2], [3, 4, 5], [6, 7, 8], [0, 3, 6], [1, 4, 7], [2, 5, 8], [0, 4, 8], [2, 4, 6]]
)


class Args(dict):
    """Like the original's, it raises KeyError for a missing attribute."""

    __getattr__ = dict.__getitem__


def args(simulations=25, **others):
    return Args({"numMCTSSims": simulations, "cpuct": 1.0} | others)


class TicTacToe:
    """Its tenth action is a pass that is never legal."""

    def __init__(self):
        self.calls = Counter()

    def getInitBoard(self):
        return np.zeros((3, 3), int)

    def getActionSize(self):
        return 10

    def getNextState(self, board, player, action):
        self.calls["next"] += 1
        board = board.copy()
        board.flat[action] = player
        return board, -player

    def getValidMoves(self, board, player):
        self.calls["valid"] += 1
        return np.append(board.ravel() == 0, False).astype(int)

    def getGameEnded(self, board, player):
        self.calls["ended"] += 1
        sums = (board.ravel()[LINES].sum(1) * player).tolist()
        return 1 if 3 in sums else -1 if -3 in sums else 1e-4 if board.all() else 0

    def getCanonicalForm(self, board, player):
        return board * player

    def getSymmetries(self, board, pi):
        mirrored = np.reshape(pi[:9], (3, 3))[:, ::-1]
        return [(board, pi), (board[:, ::-1], [*mirrored.ravel(), pi[9]])]

    def stringRepresentation(self, board):
        return board.tobytes()


class Pile:
    """Take 1 to 3 stones, and the last wins. The same canonical board arises for either seat."""

    def __init__(self, stones=14, again=None):
        self.stones, self.again = stones, again

    def getInitBoard(self):
        return np.array([self.stones, 0])  # and who took the latest

    def getActionSize(self):
        return 3

    def getNextState(self, board, player, action):
        left = board[0] - action - 1
        return np.array([left, player * (left == 0)]), player if action == self.again else -player

    def getValidMoves(self, board, player):
        return np.arange(3) < board[0]

    def getGameEnded(self, board, player):
        return int(board[1] * player)

    def getCanonicalForm(self, board, player):
        return board * [1, player]

    def getSymmetries(self, board, pi):
        return [(board, pi)]

    def stringRepresentation(self, board):
        return str(board.tolist())


class Ring(Pile):
    """It never ends, and every position comes round again."""

    def getNextState(self, board, player, action):
        return np.array([3 + (board[0] + action) % 4, 0]), -player


def mock_answer(stones, actions):
    """The stand-in for a net with which the expected counts were recorded from the originals."""
    h = int(np.arange(1, 10) @ np.ravel(stones))
    weights = 1.0 + (31 * h + 17 * np.arange(actions)) % 101
    return weights / weights.sum(), (7 * h % 23 - 11) / 13


class Net:
    """Fixed pseudo-random answers in float64."""

    def __init__(self, game):
        self.actions, self.asked, self.trained_on = game.getActionSize(), [], []

    def answer(self, board):
        rng = np.random.default_rng(zlib.crc32(board.tobytes()))
        return rng.dirichlet(np.ones(self.actions)), rng.uniform(-1, 1, 1)

    def predict(self, board):
        self.asked.append(board.tobytes())
        return self.answer(board)

    def train(self, examples):
        self.trained_on.append(examples)

    def save_checkpoint(self, folder, filename):
        Path(folder, filename).write_text(str(len(self.trained_on)))

    def load_checkpoint(self, folder, filename):
        del self.trained_on[int(Path(folder, filename).read_text()) :]


class MockNet(Net):
    def answer(self, board):
        return mock_answer(board, 10)


class BatchNet(Net):
    def __init__(self, game):
        super().__init__(game)
        self.batches = []

    def predict_batch(self, boards):
        self.batches.append([board.tobytes() for board in boards])
        return tuple(map(np.array, zip(*map(self.answer, boards), strict=True)))


class Module(nn.Module):
    def __init__(self):
        super().__init__()
        self.args = Args(channels=4)
        self.layers = nn.Sequential(
            nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(36, 11)
        )

    def forward(self, boards):
        output = self.layers(boards.view(-1, 1, 3, 3))
        return output[:, :10].log_softmax(1), output[:, 10:].tanh()


class TorchNet(Net):
    """The usual wrapper."""

    def __init__(self, game):
        super().__init__(game)
        torch.manual_seed(0)
        self.nnet = Module()

    def answer(self, board):
        with torch.no_grad():
            log_policy, value = self.nnet.eval()(torch.tensor(board.copy()).float())
        return log_policy.exp()[0].numpy(), value[0].numpy()


class PlainSearch:
    """The search as docs/migration.md defines it, in dictionaries."""

    def __init__(self, game, net, always_flip=False):
        self.game, self.net, self.always_flip = game, net, always_flip
        self.priors, self.visits, self.q = {}, Counter(), defaultdict(float)

    def counts(self, board, simulations):
        for _ in range(simulations):
            self.simulate(board)
        key = self.game.stringRepresentation(board)
        return [self.visits[key, action] for action in range(self.game.getActionSize())]

    def simulate(self, board):
        """The value for the mover."""
        game, key = self.game, self.game.stringRepresentation(board)
        if result := game.getGameEnded(board, 1):
            return result
        if key not in self.priors:
            (policy, value), mask = self.net.answer(board), game.getValidMoves(board, 1)
            self.priors[key] = {a: policy[a] / (policy * mask).sum() for a in mask.nonzero()[0]}
            return np.ravel(value)[0]
        total = sum(self.visits[key, action] for action in self.priors[key])

        def score(action):
            visits = self.visits[key, action]
            count = total if visits else total + 1e-8
            return self.q[key, action] + self.priors[key][action] * math.sqrt(count) / (1 + visits)

        action = max(self.priors[key], key=score)
        child, player = game.getNextState(board, 1, action)
        value = self.simulate(game.getCanonicalForm(child, player))
        value *= -1 if self.always_flip else player
        edge = key, action
        self.q[edge] = (self.visits[edge] * self.q[edge] + value) / (self.visits[edge] + 1)
        self.visits[edge] += 1
        return value


def root_counts(mcts, board):
    key = mcts.game.stringRepresentation(board)
    return [mcts.Nsa.get((key, action), 0) for action in range(mcts.game.getActionSize())]
