"""Makes a module from a list of operations. Each takes a batch of boards, and gives one."""

import random

import torch
import torch.nn.functional as F
from torch import nn

ACTIVATIONS = [nn.ReLU, nn.LeakyReLU, nn.ELU, nn.SELU, nn.GELU, nn.SiLU, nn.Mish, nn.Tanh, nn.PReLU]
ACTIVATIONS += [nn.Sigmoid, nn.ReLU6, nn.Hardswish, nn.Hardsigmoid, nn.Hardtanh]
ACTIVATIONS += [lambda: nn.GELU("tanh"), lambda: nn.ReLU(inplace=True), lambda: nn.ELU(0.3, True)]


class Step(nn.Module):
    """`function(x, *parts)`"""

    def __init__(self, function, *parts):
        super().__init__()
        self.function = function
        self.parts = (nn.ParameterList if parts and torch.is_tensor(parts[0]) else nn.ModuleList)(
            parts
        )

    def forward(self, x):
        return self.function(x, *self.parts)


def plain(function):
    return lambda shape, rng: Step(function)


def same_size(channels, rng, outputs=None):
    size = rng.choice([1, 3, 3, 5])
    return nn.Conv2d(
        channels, outputs or channels, size, padding=size // 2, bias=rng.random() < 0.5
    )


def convolution(shape, rng):
    outputs = rng.choice([1, 3, 16, 20, 50])
    if rng.random() < 0.5:
        return nn.Conv2d(
            shape[0], outputs, 3, padding=rng.randint(0 if min(shape[1:]) > 2 else 1, 2)
        )
    kernel, dilation = (rng.randint(1, 4), rng.randint(1, 3)), rng.randint(1, 2)
    if rng.random() < 0.3:
        return nn.Conv2d(shape[0], outputs, kernel, padding="same", dilation=dilation)
    padding = [size * dilation // 2 for size in kernel]
    return nn.Conv2d(shape[0], outputs, kernel, rng.randint(1, 2), padding, dilation)


def batch_norm(shape, rng):
    norm = nn.BatchNorm2d(shape[0], affine=rng.random() < 0.8)
    for numbers in *norm.parameters(), norm.running_mean, norm.running_var:
        numbers.data.uniform_(0.5, 1.5)
    return norm


def residual(x, first, second):
    out = second(F.relu(first(x)))
    out += x
    return F.relu(out, inplace=True)


def squeeze_and_excite(x, linear):
    batch, channels, _, _ = x.shape
    gates, biases = linear(F.adaptive_avg_pool2d(x, 1).view(batch, channels)).chunk(2, 1)
    return gates.sigmoid()[..., None, None] * x + biases.reshape(batch, -1, 1, 1)


def constants(shape, rng):
    sizes = [rng.choice([1, size]) for size in shape][rng.randint(0, 3) :]
    functions = [lambda x, c: x + c, lambda x, c: c * x, lambda x, c: c - x / (2 + c.exp())]
    return Step(rng.choice(functions), nn.Parameter(torch.randn(sizes)))


def pooling(shape, rng):
    pool = rng.choice([nn.MaxPool2d, nn.AvgPool2d])
    return pool(3, rng.randint(1, 2), 1) if min(shape[1:]) < 2 or rng.random() < 0.5 else pool(2)


def reduction(shape, rng):
    reduce, axes = rng.choice([torch.mean, torch.amax, torch.sum]), rng.choice([1, 2, -1, (2, 3)])
    scale = 0.1 if reduce is torch.sum else 1
    return Step(lambda x: x - scale * reduce(x, axes, keepdim=True) / 2)


def write_through_a_view(x):
    x = x - 0.2
    x[:, 0].relu_()
    return x


def assign(x):
    x = x.clone()
    x[:, 0] = 1
    return x


KNOWN = {
    "convolution": convolution,
    "another convolution": convolution,
    "batch norm": batch_norm,
    "activation": lambda shape, rng: nn.Sequential(Step(torch.clone), rng.choice(ACTIVATIONS)()),
    "relu": plain(torch.relu),
    "residual": lambda shape, rng: Step(residual, *(same_size(shape[0], rng) for _ in range(2))),
    "two branches": lambda shape, rng: Step(
        lambda x, a, b: torch.add(a(x), b(x), alpha=0.5),
        *(same_size(shape[0], rng, 4) for _ in range(2)),
    ),
    "dense block": lambda shape, rng: Step(
        lambda x, a: torch.cat([x, a(x), x.tanh()[:, :1]], 1), same_size(shape[0], rng, 2)
    ),
    "squeeze and excite": lambda shape, rng: Step(
        squeeze_and_excite, nn.Linear(shape[0], 2 * shape[0])
    ),
    "gate": plain(lambda x: x * x.sigmoid() + x),
    "numbers": plain(lambda x: 1 - (x * 3 + 1) / 2),
    "constants": constants,
    "pooling": pooling,
    "reduction": reduction,
    "linear over the width": lambda shape, rng: nn.Linear(shape[2], rng.randint(1, 5)),
    "linear over the channels": lambda shape, rng: Step(
        lambda x, linear: linear(x.permute(0, 2, 3, 1)).movedim(-1, 1), nn.Linear(shape[0], 5)
    ),
    "turned": plain(lambda x: x.transpose(2, 3).flip(1).rot90(1, (2, 3)).contiguous()),
    "padded": lambda shape, rng: rng.choice([nn.ZeroPad2d, nn.CircularPad2d, nn.ReplicationPad2d])(
        1
    ),
    "sliced": plain(lambda x: x[..., ::2]),
    "reshaped": plain(lambda x: x.reshape(len(x), -1, 1, x.size(1))[:, :20]),
    "softmax": plain(lambda x: x.flatten(1).softmax(-1).view_as(x).to(x.device).float()),
    "groups": lambda shape, rng: nn.Conv2d(shape[0], 2 * shape[0], 3, padding=1, groups=shape[0]),
    "spellings": plain(lambda x: torch.as_tensor(x).clamp_min(-1) - x.mean(axis=1, keepdims=True)),
    "squared": plain(lambda x: torch.cat([x.tanh() ** 2, torch.ones_like(x[:, :1])], 1)),
    "maximum": plain(lambda x: x - x.max(2, keepdim=True).values / 2),
    "indexed": plain(lambda x: x[:, torch.tensor([0, -1, 0], device=x.device)]),
    "bytes": plain(lambda x: x - torch.ones(x.size(3), dtype=torch.uint8, device=x.device)),
    "dropout": lambda shape, rng: nn.Dropout(0.5),
}
UNKNOWN = {
    "layer norm": lambda shape, rng: nn.LayerNorm(shape),
    "a branch": plain(lambda x: x if x.mean() > 0 else -x),
    "a branch on the batch": plain(lambda x: x if x.size(0) < 4 else -x),
    "a branch on its length": plain(lambda x: x if len(x) < 4 else -x),
    "across rows": plain(lambda x: x.flip(0)),
    "the first row": plain(lambda x: x + x[:1]),
    "by the batch's size": plain(lambda x: x / len(x)),
    "softmax of channels": plain(lambda x: x.softmax(1)),
    "uneven pooling": lambda shape, rng: nn.AdaptiveAvgPool2d(2),
    "mean without padding": lambda shape, rng: nn.AvgPool2d(3, 1, 1, count_include_pad=False),
    "rounded": plain(lambda x: x.to(torch.bfloat16).float()),
    "write through a view": plain(write_through_a_view),
    "assignment": plain(assign),
    "a mask": plain(lambda x: x.masked_fill(x > 0, 0)),
    "floor division": plain(lambda x: x.div(0.3, rounding_mode="floor")),
}


class Generated(nn.Module):
    ACTIONS = 6

    def __init__(self, names, seed):
        super().__init__()
        rng, self.names, self.seed = random.Random(seed), names, seed
        torch.manual_seed(seed)
        self.shape = rng.choice([1, 2, 3, 17]), rng.randint(1, 8), rng.randint(1, 9)
        self.body, x = nn.Sequential(), self.observations(2)
        for name in names:
            self.body.append((KNOWN | UNKNOWN)[name](x.shape[1:], rng).eval())
            x = self.body[-1](x)
        self.head = nn.Linear(x[0].numel(), self.ACTIONS + 3)
        self.ending = rng.randrange(3)
        self.eval()

    def __repr__(self):
        return f"Generated({self.names}, {self.seed})"

    def observations(self, rows):
        return torch.randn(rows, *self.shape)

    def forward(self, x):
        logits, rest = self.head(self.body(x).flatten(1)).split([self.ACTIONS, 3], 1)
        if self.ending == 0:
            return logits, rest[:, 0]
        if self.ending == 1:
            return F.log_softmax(logits, dim=1), torch.tanh(rest[:, :1])
        win, _, loss = rest.softmax(1).unbind(1)
        return logits / 2, win - loss
