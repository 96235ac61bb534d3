"""Nets for tic-tac-toe, one for each thing that users' modules are made of."""

import threading
from collections import namedtuple

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations

Heads = namedtuple("Heads", ["policy", "value"])


class DotDict(dict):
    def __getattr__(self, name):
        return self[name]


def two_heads(out):
    return out[:, :9], out[:, 9].tanh()


class Net(nn.Module):
    """`layers` end in `width` features, and `finish` turns the head's 10 numbers into a reply."""

    def __init__(self, *layers, width=18, finish=two_heads, wrap=lambda head: head, **attributes):
        super().__init__()
        self.body = nn.Sequential(*layers, nn.Flatten())
        self.head = wrap(nn.Linear(width, 10))
        self.finish = finish
        for name, value in attributes.items():
            setattr(self, name, value)

    def forward(self, planes):
        return self.finish(self.head(self.body(planes)))


def convolutional(wrap=lambda layer: layer, **options):
    return Net(wrap(nn.Conv2d(2, 2, 3, padding=1)), nn.BatchNorm2d(2), nn.ReLU(), **options)


class General(nn.Module):
    """In the manner of alpha-zero-general's nets."""

    def __init__(self):
        self.args = DotDict(channels=4, dropout=0.3)
        super().__init__()
        self.conv, self.norm = nn.Conv2d(2, 4, 3, padding=1), nn.BatchNorm2d(4)
        self.dense, self.dense_norm = nn.Linear(36, 16), nn.BatchNorm1d(16)
        self.policy, self.value = nn.Linear(16, 9), nn.Linear(16, 1)

    def forward(self, planes):
        hidden = F.relu(self.norm(self.conv(planes))).view(-1, self.args.channels * 9)
        hidden = F.relu(self.dense_norm(self.dense(hidden)))
        hidden = F.dropout(hidden, self.args.dropout, self.training)
        return F.log_softmax(self.policy(hidden), 1), self.value(hidden).tanh()


class OverCells(nn.Module):
    """Runs `layer` on the sequence of cells, each embedded in 4 numbers."""

    def __init__(self, layer, sparse=False):
        super().__init__()
        self.embedding, self.layer = nn.Embedding(3, 4, sparse=sparse), layer

    def forward(self, planes):
        cells = self.embedding((planes[:, 0] + 2 * planes[:, 1]).flatten(1).long())
        out = self.layer(cells)
        return out[0] if isinstance(out, tuple) else out


def over_cells(layer, **options):
    return Net(OverCells(layer, **options), width=36)


def transformer():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    return over_cells(nn.TransformerEncoder(layer, 2))


class Buffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("order", torch.randperm(18))
        self.register_buffer("is_used", torch.arange(18) > 0)
        self.register_buffer("scale", torch.linspace(1, 2, 18), persistent=False)

    def forward(self, planes):
        return planes.flatten(1)[:, self.order] * self.is_used * self.scale


class Graph(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("neighbours", torch.eye(18).roll(1, 0).to_sparse())

    def forward(self, planes):
        return torch.sparse.mm(self.neighbours, planes.flatten(1).T).T


class ExtraState(Net):
    def get_extra_state(self):
        return {"version": 2}

    def set_extra_state(self, state):
        pass


class Closures(nn.Module):
    """Its lambdas and its hook all reach the module through a closure or a default."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = nn.Conv2d(2, 2, 1), nn.BatchNorm2d(2), nn.Linear(18, 10)
        self.gain = nn.Parameter(torch.ones(10))
        self.block = lambda planes, norm=self.norm: norm(self.conv(planes)).flatten(1)
        self.head.register_forward_hook(lambda layer, inputs, out: out * self.gain)
        self.stages = [Heads(lambda features: self.head(features), None)]

    def forward(self, planes):
        return two_heads(self.stages[0].policy(self.block(planes)))


class KeepsFeatures(Net):
    def forward(self, planes):
        self.last = self.head(self.body(planes))
        return two_heads(self.last)


class Scriptable(nn.Module):
    def __init__(self):
        super().__init__()
        self.head = nn.Linear(18, 10)

    def forward(self, planes):
        out = self.head(planes.flatten(1))
        return out[:, :9], out[:, 9].tanh(), out


def torchscript():
    if not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")
    return torch.jit


def tied():
    first, second = nn.Linear(3, 3), nn.Linear(3, 3)
    second.weight = first.weight
    return Net(first, second, first)


SHAPES = {
    "convolutional": convolutional,
    "channels last": lambda: convolutional().to(memory_format=torch.channels_last),
    "alpha-zero-general": General,
    "settings in a list": lambda: Net(stages=[DotDict(width=1)]),
    "weight_norm": lambda: convolutional(nn.utils.weight_norm),
    "spectral_norm": lambda: convolutional(nn.utils.spectral_norm),
    "parametrized weight_norm": lambda: convolutional(parametrizations.weight_norm),
    "parametrized spectral_norm": lambda: convolutional(parametrizations.spectral_norm),
    "transformer": transformer,
    "LSTM": lambda: over_cells(nn.LSTM(4, 2, batch_first=True, bidirectional=True)),
    "GRU": lambda: over_cells(nn.GRU(4, 4, batch_first=True)),
    "other norms": lambda: Net(nn.GroupNorm(1, 2), nn.LayerNorm(3), nn.InstanceNorm2d(2)),
    "float64": lambda: convolutional().double(),
    "bfloat16": lambda: Net().bfloat16(),
    "float16": lambda: Net().half(),
    "tied": tied,
    "frozen": lambda: Net(nn.Conv2d(2, 2, 1).requires_grad_(False)),
    "unused": lambda: Net(spare=nn.Linear(2, 2)),
    "buffers": lambda: Net(Buffers()),
    "closures": Closures,
    "keeps features": KeepsFeatures,
    "scripted": lambda: torchscript().script(Scriptable()),
    "traced": lambda: torchscript().trace(Net(), torch.zeros(2, 2, 3, 3)),
    "scripted layer": lambda: Net(wrap=torchscript().script),
    "DataParallel": lambda: nn.DataParallel(convolutional()),
    "namedtuple": lambda: Net(finish=lambda out: Heads(*two_heads(out))),
    "list": lambda: Net(finish=lambda out: list(two_heads(out))),
    "third head": lambda: Net(finish=lambda out: (*two_heads(out), out.sum(), None)),
    "squeeze": lambda: Net(finish=lambda out: (out[:, :9], out[:, 9:].tanh().squeeze())),
    "dict": lambda: Net(finish=lambda out: dict(zip("pv", two_heads(out), strict=True))),
    "no value": lambda: Net(finish=lambda out: (out[:, :9], None)),
    "too few logits": lambda: Net(finish=lambda out: (out[:, :8], out[:, 9].tanh())),
    "detached": lambda: Net(finish=lambda out: two_heads(out.detach())),
    "lazy": lambda: Net(nn.LazyConv2d(2, 1)),
    "lock": lambda: Net(lock=threading.Lock()),
    "extra state": ExtraState,
    "sparse buffer": lambda: Net(Graph()),
    "sparse gradient": lambda: over_cells(nn.Identity(), sparse=True),
}
