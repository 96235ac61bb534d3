"""A residual net as a user would write it, of the same size as the built-in one."""

import torch
import torch.nn.functional as F
from torch import nn


class Block(nn.Module):
    def __init__(self, channels):
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))
        self.norm1, self.norm2 = (nn.BatchNorm2d(channels) for _ in range(2))

    def forward(self, x):
        out = self.norm2(self.conv2(F.relu(self.norm1(self.conv1(x)))))
        out += x
        return F.relu(out)


class OwnNet(nn.Module):
    def __init__(self, game, blocks, channels):
        super().__init__()
        planes, height, width = game.observation_shape
        self.stem, self.norm = nn.Conv2d(planes, channels, 3, padding=1), nn.BatchNorm2d(channels)
        self.blocks = nn.ModuleList(Block(channels) for _ in range(blocks))
        self.policy_conv, self.value_conv = (nn.Conv2d(channels, 4, 1) for _ in range(2))
        self.policy = nn.Linear(4 * height * width, game.num_actions)
        self.hidden, self.value = nn.Linear(4 * height * width, 64), nn.Linear(64, 1)

    def forward(self, x):
        x = F.relu(self.norm(self.stem(x)))
        for block in self.blocks:
            x = block(x)
        policy = F.relu(self.policy_conv(x)).reshape(x.size(0), -1)
        value = F.relu(self.hidden(F.relu(self.value_conv(x)).flatten(1)))
        return F.log_softmax(self.policy(policy), dim=1), torch.tanh(self.value(value))
