"""Runs a MuZero model for the search. Its latent states stay in one tensor on its device."""

from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from pymcts.nn.devices import send, usable_device
from pymcts.nn.dynamics import LearnedModel
from pymcts.nn.model import Model
from pymcts.nn.runtimes.base import ModuleEvaluator, to_rows
from pymcts.nn.runtimes.copying import copy_module
from pymcts.nn.runtimes.threaded import Reply
from pymcts.search.evaluators import NewReply, Observations
from pymcts.search.learned import COLUMNS, Latents, LearnedEvaluator, Requests


class MuZeroEvaluator(ModuleEvaluator, LearnedEvaluator):
    def __init__(self, model: Model, device: str | torch.device | None = None) -> None:
        super().__init__(model)
        self._device = usable_device(device or next(model.parameters()).device)
        self.refresh()

    def _load(self) -> None:
        model = cast(Model, self._module)
        net = copy_module(cast(LearnedModel, model.net))
        self._net, self._shape = net.to(self._device).eval(), model.spec.observation_shape
        # The expected discount of a step, from the probabilities of its turn.
        self._discounts = np.array([-1, 0, 1], np.float32) * (model.spec.discount or 1)
        self._latent_bytes = 4 * int(np.prod(net.latent_shape))

    def _evaluate(self, observations: Observations) -> Reply:
        with torch.inference_mode():
            logits, values = self._net(self._sent(observations))
        return to_rows(logits), to_rows(values)

    def new_latents(self) -> Latents:
        table = _LatentTable(self._net.latent_shape, self._device)

        @torch.inference_mode()
        def answer(requests: Requests) -> NewReply:
            return self._answer(table, requests)

        return answer

    def _answer(self, table: "_LatentTable", requests: Requests) -> NewReply:
        """Roots go through the representation, and other leaves through the dynamics.

        In a batch that has both, the roots go through the dynamics too, in vain. That is rare,
        since self-play keeps its searches in step.
        """
        net, roots = self._net, np.flatnonzero(requests.actions < 0)
        table.make_room(requests)
        places = table.places(requests.trees, np.stack([requests.parents, requests.handles]))
        parents, children, actions = self._sent(np.vstack([places, requests.actions.clip(0)]))
        latents = table.rows.index_select(0, parents)
        columns = np.zeros((len(latents), COLUMNS), np.float32)
        if len(roots) < len(latents):
            latents, features = net.step(latents, actions)
            rewards, turns = net.judge(features)
            columns[:, 1] = to_rows(net.support(rewards))
            columns[:, 2] = to_rows(turns.softmax(1)) @ self._discounts
        if len(roots):
            seen = self._sent(requests.observations[roots]).view(-1, *self._shape)
            latents[self._sent(roots)] = net.represent(seen)
        table.rows.index_copy_(0, children, latents)
        logits, values = net.predict(latents)
        columns[:, 0] = to_rows(net.support(values))
        return NewReply(to_rows(logits), columns)

    def _sent(self, array: NDArray[Any]) -> Tensor:
        return send(torch.from_numpy(array), self._device)


class _LatentTable:
    """The latent states of some trees: a row for each handle of each tree."""

    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.rows = torch.zeros(0, *shape, device=device)
        self._trees = self._handles = 0

    def places(self, trees: NDArray[Any], handles: NDArray[Any]) -> NDArray[np.int64]:
        places: NDArray[np.int64] = trees.astype(np.int64) * self._handles + handles
        return places

    def make_room(self, requests: Requests) -> None:
        trees, handles = int(requests.trees.max()) + 1, int(requests.handles.max()) + 1
        if trees <= self._trees and handles <= self._handles:
            return
        trees = max(trees, self._trees)
        handles = self._handles if handles <= self._handles else 2 * handles
        shape = self.rows.shape[1:]
        grown = self.rows.new_zeros(trees, handles, *shape)
        grown[: self._trees, : self._handles] = self.rows.view(self._trees, self._handles, *shape)
        self.rows, self._trees, self._handles = grown.flatten(0, 1), trees, handles
