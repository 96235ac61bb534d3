"""A transformer for any board, with heads for win, draw or loss and for the moves left.

pymcts train tictactoe --net examples/transformer.py:Net --loss examples/transformer.py:loss
pymcts play tictactoe runs/tictactoe:200,net=examples/transformer.py:Net
"""

import torch
import torch.nn.functional as F
from torch import nn


class Net(nn.Module):
    """Each cell is a token. The search reads the first two outputs, and `loss` gets them all."""

    def __init__(self, game, width=32, layers=2):
        super().__init__()
        planes, rows, columns = game.observation_shape
        self.embed = nn.Linear(planes, width)
        self.places = nn.Parameter(torch.randn(rows * columns, width))
        layer = nn.TransformerEncoderLayer(width, 4, 2 * width, dropout=0, batch_first=True)
        self.tower = nn.TransformerEncoder(layer, layers, enable_nested_tensor=False)
        self.policy = nn.Linear(rows * columns * width, game.num_actions)
        self.result = nn.Linear(width, 3)
        self.moves_left = nn.Linear(width, 1)

    def forward(self, observations):
        tokens = self.tower(self.embed(observations.flatten(2).transpose(1, 2)) + self.places)
        board = tokens.mean(1)
        result = self.result(board)
        lose, _, win = result.softmax(1).unbind(1)
        return self.policy(tokens.flatten(1)), win - lose, result, self.moves_left(board)[:, 0]


def loss(outputs, batch):
    logits, _, result, moves_left = outputs
    return {
        # A finite fill: -inf times a zero target is NaN.
        "policy": F.cross_entropy(logits.masked_fill(~batch.legal, -1e9), batch.policies),
        "result": F.cross_entropy(result, batch.outcomes.sign().long() + 1),
        "moves_left": 0.1 * F.huber_loss(moves_left, batch.moves_left),
    }
