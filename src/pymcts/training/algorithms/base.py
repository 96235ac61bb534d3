"""What the trainer needs of an algorithm: its model, its evaluator, its targets and its loss."""

from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from torch import Tensor, nn

from pymcts.games import Game
from pymcts.games.move_table import MoveTable
from pymcts.nn.model import Model
from pymcts.nn.spec import ModelSpec
from pymcts.search.evaluators import Evaluator
from pymcts.training.config import TrainConfig
from pymcts.training.losses import Prediction
from pymcts.training.own_loss import Loss
from pymcts.training.samples import Samples, Targets
from pymcts.training.value_units import root_mean_square, spread
from pymcts.training.window import Window


class Forward(NamedTuple):
    prediction: Prediction
    samples: Samples
    """Those that the prediction is for."""
    terms: dict[str, Tensor]
    """If there are any, their sum takes the place of the usual loss."""


class Algorithm(ABC):
    rows_per_sample = 1
    """How many consecutive rows of the window a batch has for each position."""
    has_latent_states = False
    """If so, its searches need Python for every batch, and cannot share another's evaluator."""
    suits_channels_last = False
    moves: MoveTable | None = None
    """The table of the model that the run goes on from, whose weights fit no other."""

    def __init__(self, config: TrainConfig, own_net: nn.Module | None, own_loss: Loss | None):
        self.config, self.own_net, self.own_loss = config, own_net, own_loss

    @staticmethod
    @abstractmethod
    def recipe(game: Game, name: str) -> str:
        """The name of the game's default recipe."""

    def as_played(self, game: Game) -> Game:
        """The form of the game that self-play uses."""
        return game

    @abstractmethod
    def model_spec(self, game: Game) -> ModelSpec:
        """Refuses a game, a net or a loss that it cannot train with."""

    @abstractmethod
    def cheapest_evaluator(self, model: Model, game: Game) -> Evaluator:
        """A stand-in for the model, in the trials of whether the engine takes the settings."""

    @abstractmethod
    def calibrate(self, model: Model, game: Game) -> None:
        """Fits an untrained model to the unit of the game's rewards."""

    def inherit_units(self, model: Model, origin: ModelSpec, game: Game) -> None:  # noqa: B027
        """In place of `calibrate`, for a model that has taken the weights of `origin`."""

    def targets(self, config: TrainConfig) -> Targets:
        """For the settings of one stage. Refuses those that it cannot learn under."""
        steps = self.rows_per_sample > 1 or config.data.reanalyse is not None
        if steps and (config.play.fast_fraction or config.data.merge):
            raise ValueError(
                "MuZero and data.reanalyse need every move of a game in order, so they take "
                "neither play.fast_fraction nor data.merge"
            )
        return Targets(
            search_weight=config.data.search_value_weight,
            extras=self.own_loss is not None,
            steps=steps,
            canonical=config.symmetry.mode == "replace",
            has_fast_moves=config.play.fast_fraction > 0,
        )

    @abstractmethod
    def fit_units(self, model: Model, window: Window) -> None:
        """Before an iteration's steps: adapts the units to rewards that `calibrate` did not see."""

    def value_scale(self, model: Model, window: Window, errors: Tensor) -> float:
        """The unit of the value loss: half of the game's range, or else the spread of its returns.

        If the net's errors are larger than that spread, they are the unit instead, so that their
        gradients do not drown the policy's.
        """
        if ends := model.spec.value_range:
            return (ends[1] - ends[0]) / 2
        return max(spread(window.column("values")), root_mean_square(errors)) or 1

    def standard_units(
        self, model: Model, window: Window, scale: float
    ) -> AbstractContextManager[None]:
        """Inside it, the model learns its values with a mean of 0 and a spread of 1, if it can."""
        return nullcontext()

    @abstractmethod
    def forward(self, model: Model, batch: Samples) -> Forward: ...
