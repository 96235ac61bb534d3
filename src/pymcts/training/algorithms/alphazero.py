"""AlphaZero: the search steps the real game, and a net judges its leaves."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from pymcts.games import Game
from pymcts.games.environment import is_general_environment
from pymcts.games.game import value_size
from pymcts.games.length import move_limit
from pymcts.nn.model import Model, tensor_pair
from pymcts.nn.networks import value_layer
from pymcts.nn.spec import ModelSpec
from pymcts.search import Uniform
from pymcts.search.evaluators import Evaluator
from pymcts.training.algorithms.base import Algorithm, Forward
from pymcts.training.config import TrainConfig
from pymcts.training.losses import Prediction
from pymcts.training.own_loss import Loss, loss_terms, outputs_for_loss
from pymcts.training.recipes import recipe_for
from pymcts.training.samples import Samples
from pymcts.training.value_units import (
    column_means,
    fit_own_net,
    random_returns,
    spread,
    transform,
    typical_return,
)
from pymcts.training.window import Window

_MOST_WEIGHT = 2  # The norm of the value layer in standard units. A new layer has about 0.6.


class AlphaZero(Algorithm):
    def __init__(self, config: TrainConfig, own_net: nn.Module | None, own_loss: Loss | None):
        super().__init__(config, own_net, own_loss)
        self.suits_channels_last = own_net is None
        self._units: Tensor | None = None  # [2, values]: the scale and the mean of standard units

    recipe = staticmethod(recipe_for)

    def model_spec(self, game: Game) -> ModelSpec:
        config, mode = self.config, self.config.symmetry.mode
        if self.own_loss is not None and mode == "add":
            raise ValueError(
                "symmetry.mode = 'add' doubles the net's outputs, so it needs the usual loss"
            )
        if config.data.reanalyse and value_size(game) > 1:
            raise ValueError("data.reanalyse needs a game for one, or a zero-sum game for two")
        discount = float(game.discount) if is_general_environment(game) else None
        return config.model_spec(game, self.own_net is not None, discount, self.moves)

    def cheapest_evaluator(self, model: Model, game: Game) -> Evaluator:
        return Uniform()

    def calibrate(self, model: Model, game: Game) -> None:
        """A user's loss gets the net's values as they are, so its net is left alone."""
        is_own, is_bounded = self.own_net is not None, game.value_range is not None
        if (is_own and self.own_loss) or (is_bounded and not is_own):
            return
        max_moves = move_limit(game, self.config.play.max_moves)
        if not is_own and is_general_environment(game) and game.num_players == 1:
            # Flat, since random differences would steer the first searches.
            level = typical_return(game, max_moves)
            transform(value_layer(model.net), 0, torch.tensor(level))
            return
        observations, returns = random_returns(game, max_moves)
        if is_own:
            fit_own_net(model, observations, returns)
        elif len(returns):
            transform(value_layer(model.net), spread(returns), column_means(returns))

    def inherit_units(self, model: Model, origin: ModelSpec, game: Game) -> None:
        if self.own_net is None or self.own_loss:
            return
        if origin.value_range == model.spec.value_range:
            model.spec = model.spec.model_copy(update={"value_units": origin.value_units})
        else:
            self.calibrate(model, game)

    def fit_units(self, model: Model, window: Window) -> None:
        if model.spec.value_units and model.spec.value_units[0] == 0:
            observations = window.spread_over_newest(window.size, 64)["observations"]
            fit_own_net(model, observations, window.column("values"))

    def value_scale(self, model: Model, window: Window, errors: Tensor) -> float:
        scale = super().value_scale(model, window, errors)
        if not self._has_linear_values(model):
            return scale
        # Returns may become nearly equal. The layer's weights would then be huge in standard units,
        # and one step on the layers before it would throw the values far off.
        return max(scale, float(value_layer(model.net).weight.detach().norm()) / _MOST_WEIGHT)

    def _has_linear_values(self, model: Model) -> bool:
        return not (model.spec.value_range or self.own_net is not None or self.own_loss)

    @contextmanager
    def standard_units(self, model: Model, window: Window, scale: float) -> Iterator[None]:
        """Without a range, a built-in net's last layer is linear, and holds the game's units.

        It learns in standard ones, with the same outputs (PopArt; van Hasselt et al., 2016).
        """
        if not self._has_linear_values(model):
            yield
            return
        layer, mean = value_layer(model.net), column_means(window.column("values"))
        if self._units is None:
            self._units = layer.bias.new_zeros(2, len(mean))
        self._units.copy_(torch.stack([torch.full_like(mean, scale), mean]).float())
        transform(layer, 1 / scale, -mean / scale)
        try:
            yield
        finally:
            transform(layer, scale, mean)

    def forward(self, model: Model, batch: Samples) -> Forward:
        if self.own_loss is None:
            views, values = model.views(batch["observations"])
            if self._units is not None:
                values = values * self._units[0] + self._units[1]
            return Forward(Prediction.of(views, values, batch), batch, {})
        outputs = outputs_for_loss(model, batch["observations"])
        logits, values = tensor_pair(outputs)
        prediction = Prediction.of([logits.detach()], values.detach(), batch)
        return Forward(prediction, batch, loss_terms(self.own_loss, outputs, batch))
