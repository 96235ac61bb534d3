"""Boards and nets with AlphaZero_Gomoku's interfaces, and its search written plainly."""

import copy
import math
import zlib

import numpy as np
import torch

from pymcts.nn.networks import PlainNet
from pymcts.nn.spec import NetConfig, Sizes


class Board:
    def __init__(self, width=6, height=6, n_in_row=4):
        self.width, self.height, self.n_in_row = width, height, n_in_row
        self.init_board()

    def init_board(self, start_player=0):
        self.states, self.last_move, self.current_player = {}, -1, 1 + start_player
        self.availables = list(range(self.width * self.height))

    def get_current_player(self):
        return self.current_player

    def do_move(self, move):
        self.availables.remove(move)
        self.states[move], self.last_move = self.current_player, move
        self.current_player = 3 - self.current_player

    def longest_line(self):
        """Through the last move."""
        row, column = divmod(self.last_move, self.width)

        def run(down, right, steps=1):
            r, c = row + down * steps, column + right * steps
            own = self.states.get(r * self.width + c) == self.states[self.last_move]
            return 1 + run(down, right, steps + 1) if own and 0 <= c < self.width else 0

        return max(1 + run(d, r) + run(-d, -r) for d, r in ((0, 1), (1, 0), (1, 1), (1, -1)))

    def wins(self):
        return self.longest_line() >= self.n_in_row

    def game_end(self):
        if self.states and self.wins():
            return True, self.states[self.last_move]
        return not self.availables, -1

    def planes(self):
        planes = np.zeros((4, self.height * self.width))
        for move, player in self.states.items():
            planes[int(player != self.current_player), move] = 1
        planes[2, self.last_move] = self.last_move >= 0
        planes[3] = len(self.states) % 2 == 0
        return planes.reshape(4, self.height, self.width)

    def current_state(self):
        return self.planes()[:, ::-1]


class SlapBoard(Board):
    current_state = Board.planes


def played(moves, board=None):
    board = board or Board()
    for move in moves:
        board.do_move(move)
    return board


def policy(board):
    """Fixed pseudo-random answers in float64, not normalised over the legal moves."""
    rng = np.random.default_rng(zlib.crc32(board.planes().tobytes()))
    priors = rng.dirichlet(np.full(board.width * board.height, 0.3))
    return zip(board.availables, priors[board.availables], strict=True), rng.uniform(-1, 1)


def slap_policy(board, noise=0):
    pairs, value = policy(board)
    return [(move, prior + (noise and noise[0] * (move % 3))) for move, prior in pairs], value


class ArrayNet:
    """Like the classes for Theano and TensorFlow, it shows no torch module."""

    def __init__(self, size=6):
        torch.manual_seed(0)
        self.module = PlainNet(NetConfig(kind="plain"), Sizes((4, size, size), size * size)).eval()
        self.module.act_fc1.weight.data.mul_(100)
        self.batches = []

    def policy_value(self, planes):
        self.batches.append(len(planes))
        with torch.no_grad():
            logits, values = self.module(torch.tensor(np.array(planes)).float())
        return logits.softmax(1).numpy(), values.numpy()

    def policy_value_fn(self, board):
        priors, values = self.policy_value([board.current_state()])
        return zip(board.availables, priors[0, board.availables], strict=True), values[0, 0]


class TorchNet(ArrayNet):
    def __init__(self, size=6):
        super().__init__(size)
        self.policy_value_net = self.module

    def policy_value_fn(self, board):
        (priors,), (value,) = self.policy_value([board.current_state()])
        return zip(board.availables, priors[board.availables], strict=True), value[0]


class PlainNode:
    def __init__(self, prior=1.0):
        self.prior, self.visits, self.q, self.children = prior, 0, 0.0, {}

    def search(self, board, callback, playouts):
        for _ in range(playouts):
            self.simulate(copy.deepcopy(board), callback)
        return {move: child.visits for move, child in self.children.items()}

    def evaluate(self, pairs, value):
        for move, prior in pairs:
            self.children.setdefault(move, PlainNode()).prior = prior
        return self.count(-value)

    def simulate(self, board, callback):
        """The value for whoever moved here."""
        if not self.children:
            ended, winner = board.game_end()
            if not ended:
                return self.evaluate(*callback(board))
            return self.count(0 if winner == -1 else -1 if winner == board.current_player else 1)

        def score(move):
            child = self.children[move]
            return child.q + 5 * child.prior * math.sqrt(self.visits) / (1 + child.visits)

        board.do_move(move := max(self.children, key=score))
        return self.count(-self.children[move].simulate(board, callback))

    def count(self, value):
        self.visits += 1
        self.q += (value - self.q) / self.visits
        return value


def root_visits(mcts):
    return {move: child._n_visits for move, child in mcts._root._children.items()}
