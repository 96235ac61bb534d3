"""Runs a MuZero model for the search. Its latent states stay in one tensor on its device."""

import numpy as np
import torch
from torch import Tensor

from pymcts.nn.devices import send, usable_device
from pymcts.nn.dynamics import LearnedModel
from pymcts.nn.model import Model
from pymcts.nn.runtimes.base import ModuleEvaluator, Reply, to_rows
from pymcts.nn.runtimes.copying import copy_module
from pymcts.search import Latents, LearnedEvaluator, NewReply, Observations, Requests


class MuZeroEvaluator(ModuleEvaluator, LearnedEvaluator):
    def __init__(self, model: Model, device: str | torch.device | None = None) -> None:
        super().__init__(model)
        self._device = usable_device(device or next(model.parameters()).device)
        self.refresh()

    def _load(self) -> None:
        assert isinstance(model := self._module, Model)
        assert isinstance(net := copy_module(model.net), LearnedModel)
        self._net, self._shape = net.to(self._device).eval(), model.spec.observation_shape
        # The expected discount of a step, from the probabilities of its turn.
        self._discounts = send(torch.tensor([-1, 0, 1]) * (model.spec.discount or 1.0), self._device)
        self.latent_bytes = 4 * int(np.prod(net.latent_shape))

    def _evaluate(self, observations: Observations) -> Reply:
        with torch.inference_mode():
            logits, values = self._net(self._sent(observations))
        return to_rows(logits), to_rows(values)

    def new_latents(self) -> Latents:
        table = _Table(self._net.latent_shape, self._device)

        @torch.inference_mode()
        def answer(requests: Requests) -> NewReply:
            return self._answer(table, requests)

        return answer

    def _answer(self, table: "_Table", requests: Requests) -> NewReply:
        """Self-play keeps its searches in step, so a batch seldom mixes roots with other leaves."""
        net, roots = self._net, np.flatnonzero(requests.actions < 0)
        table.make_room(requests)
        trees, handles, parents, actions = self._sent(np.stack(requests[:4]).clip(0)).long()
        latents = table.states[trees, parents]
        rewards = discounts = latents.new_zeros(len(latents))
        if len(roots) < len(latents):
            latents, features = net.step(latents, actions)
            reward_logits, turn_logits = net.judge(features)
            rewards, discounts = net.support(reward_logits), turn_logits.softmax(1) @ self._discounts
        if len(roots):
            seen = self._sent(requests.observations[roots]).view(-1, *self._shape)
            latents[self._sent(roots)] = net.represent(seen)
        table.states[trees, handles] = latents
        logits, values = net.predict(latents)
        columns = torch.stack([net.support(values), rewards, discounts], 1)
        return NewReply(to_rows(logits.contiguous()), to_rows(columns))

    def _sent(self, array: np.ndarray) -> Tensor:
        return send(torch.from_numpy(array), self._device)


class _Table:
    def __init__(self, shape: tuple[int, ...], device: torch.device) -> None:
        self.states = torch.zeros(0, 0, *shape, device=device)
        """[trees, handles, *shape]"""

    def make_room(self, requests: Requests) -> None:
        old = self.states
        trees, handles = int(requests.trees.max()) + 1, int(requests.handles.max()) + 1
        if trees > old.shape[0] or handles > old.shape[1]:
            handles = old.shape[1] if handles <= old.shape[1] else 2 * handles
            self.states = old.new_zeros(max(trees, len(old)), handles, *old.shape[2:])
            self.states[: old.shape[0], : old.shape[1]] = old
