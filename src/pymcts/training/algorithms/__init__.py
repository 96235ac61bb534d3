"""All that differs between AlphaZero and MuZero. No other part of the trainer asks which it has."""

from pymcts.training.algorithms.alphazero import AlphaZero
from pymcts.training.algorithms.base import Algorithm
from pymcts.training.algorithms.muzero import MuZero

ALGORITHMS: dict[str, type[Algorithm]] = {"alphazero": AlphaZero, "muzero": MuZero}
