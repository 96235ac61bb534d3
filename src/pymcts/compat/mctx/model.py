"""The search behind both policies: the user's `recurrent_fn` as a learned model."""

import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pymcts import _core
from pymcts._support.arguments import checked_seed, whole
from pymcts.compat.mctx.arrays import Array, Embeddings, floats, same_kind_as
from pymcts.compat.mctx.records import (
    GumbelMuZeroExtraData,
    PolicyOutput,
    RecurrentFn,
    RootFnOutput,
    SearchSummary,
    Tree,
)
from pymcts.compat.shortcuts import softmax
from pymcts.errors import EvaluatorError
from pymcts.games import Game
from pymcts.search.evaluators import NewReply
from pymcts.search.learned import Latents, LearnedEvaluator, Requests
from pymcts.search.session import Session

_MOST_ROWS = 65_536


class RecurrentModel(LearnedEvaluator):
    """Runs one call of a policy. All trees start at once, so tree b is that of root b."""

    def __init__(
        self,
        params: Any,
        rng_key: Any,
        root: RootFnOutput,
        recurrent_fn: RecurrentFn,
        invalid: Array | None,
        max_depth: int | None,
    ) -> None:
        self._params, self._recurrent_fn, self._root = params, recurrent_fn, root
        if max_depth is not None:
            self.max_depth = whole("max_depth", max_depth, 1)
        shape = np.shape(root.prior_logits)
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"root.prior_logits must have the shape [B, A], not {list(shape)}")
        self._roots, self._actions = shape
        self._logits = floats("root.prior_logits", root.prior_logits, shape)
        self._legal: NDArray[np.bool_] | None = None
        self._has_ended = np.zeros(self._roots, bool)
        if invalid is not None:
            # mctx plays action 0 at a root where all are invalid, whatever its logits.
            self._legal = floats("invalid_actions", invalid, shape) == 0
            self._has_ended = ~self._legal.any(1)
            self._legal[self._has_ended, 0] = True
            self._logits = np.where(self._has_ended[:, None], np.float32(0), self._logits)
        self._gumbel: NDArray[np.float32] | None = None
        self._rng, self._key = _generators(rng_key, root.prior_logits)

    def add_noise(self, share: float, alpha: float) -> None:
        """Mixes Dirichlet noise into the roots' priors. As in mctx, invalid actions get some."""
        noise = self._rng.dirichlet(np.full(self._actions, alpha), self._roots)
        noisy = (1 - share) * softmax(self._logits) + share * noise
        self._logits = np.log(np.maximum(noisy, np.finfo(np.float32).tiny), dtype=np.float32)

    def draw_gumbel(self, scale: float) -> None:
        """Draws the noise that Gumbel's rule adds to the roots' logits."""
        self._gumbel = (scale * self._rng.gumbel(size=self._logits.shape)).astype(np.float32)

    def search(self, rule: Any, simulations: int, leaves: int, temperature: float) -> PolicyOutput:
        self._leaves = whole("leaves", leaves, 1, max(min(_MOST_ROWS // self._roots, 8192), 1))
        simulations = whole("num_simulations", simulations, 0, 2**24)
        self._embeddings = Embeddings(self._root.embedding, self._roots, simulations + 1)
        game = _Roots(self._actions, self._legal)
        session = Session(game, self)
        settings, scheduling = session.settings, session.scheduling
        settings.rule, settings.simulations = rule, simulations
        settings.leaves, settings.temperature = leaves, temperature
        scheduling.leaves, scheduling.batch_size = leaves, leaves * self._roots
        seed = int(self._rng.integers(2**63))
        trees = []
        for number in range(self._roots):
            if self._gumbel is not None:
                rule.gumbel = self._gumbel[number].tolist()
                settings.rule = rule
            trees.append(session.new_tree(seed, number))
            trees[-1].set_root(number)
        tasks = [_core.SearchTask(tree, True) for tree in trees]
        session.run(tasks)
        return self._output(trees, _core.stack_results(tasks), simulations)

    def _output(
        self, trees: list[_core.Search], found: dict[str, NDArray[Any]], simulations: int
    ) -> PolicyOutput:
        def array(name: str, *shape: int) -> Array:
            numbers = found[name].reshape(self._roots, *shape)
            kind = np.int64 if name == "action" else np.float32
            return same_kind_as(self._root.prior_logits, numbers.astype(kind))

        width = self._actions
        found["shares"] = (found["visits"] + (simulations == 0)) / (simulations or width)
        summary = SearchSummary(
            array("visits", width), array("shares", width), array("value"), array("q", width)
        )
        extra_data = None
        if self._gumbel is not None:
            extra_data = GumbelMuZeroExtraData(same_kind_as(self._root.prior_logits, self._gumbel))
            found["policy"] = np.where(
                self._has_ended[:, None], 1 / width, found["policy"].reshape(-1, width)
            )
        tree = Tree(width, simulations, extra_data, trees, summary)
        return PolicyOutput(array("action"), array("policy", width), tree)

    def new_latents(self) -> Latents:
        return self._answer

    def _answer(self, requests: Requests) -> NewReply:
        trees, handles, parents, actions = requests[:4]
        if actions[0] < 0:  # The first batch holds the roots, whose outputs were given.
            columns = np.zeros((len(trees), 3), np.float32)
            columns[:, 0] = floats("root.value", self._root.value, (self._roots,))[trees]
            return NewReply(self._logits[trees], columns)
        # A function may rely on its rows being the roots in order, so a tree that has no request,
        # having met `max_depth`, asks about its root again.
        rows: Any = slice(None)
        if self._leaves == 1 and len(trees) < self._roots:
            rows, trees = trees, np.arange(self._roots, dtype=np.int32)
            handles, parents, actions = padded = np.zeros((3, self._roots), np.int32)
            handles[:] = self._embeddings.spare_handle
            padded[:, rows] = requests[1:4]
        action = same_kind_as(self._root.prior_logits, actions.astype(np.int64))
        embedding = self._embeddings.read(trees, parents)
        reply = self._recurrent_fn(self._params, self._key, action, embedding)
        if not (isinstance(reply, tuple | list) and len(reply) == 2):
            raise EvaluatorError("recurrent_fn must return a RecurrentFnOutput and an embedding")
        self._embeddings.write(trees, handles, reply[1])
        output, count = reply[0], len(trees)
        logits = floats("recurrent_fn's prior_logits", output.prior_logits, (count, self._actions))
        if (is_masked := logits.max(1) == -np.inf).any():
            # Where a game has ended, all may be masked. mctx then goes on with action 0.
            logits = logits.copy()
            logits[is_masked, 0] = 0
        columns = np.empty((count, 3), np.float32)
        columns[:, 0] = floats("recurrent_fn's value", output.value, (count,))
        columns[:, 1] = floats("recurrent_fn's reward", output.reward, (count,))
        columns[:, 2] = floats("recurrent_fn's discount", output.discount, (count,))
        return NewReply(logits[rows], columns[rows])

    def __call__(self, observations: Any) -> tuple[Any, Any]:
        raise TypeError("a recurrent_fn takes no observations")

    def refresh(self) -> int:
        return 0

    def using(self, threads: int) -> AbstractContextManager[None]:
        torch = sys.modules.get("torch")
        return torch.no_grad() if torch else nullcontext()


def _generators(rng_key: Any, example: Array) -> tuple[np.random.Generator, Any]:
    """The search's generator, and the one that `recurrent_fn` gets as its `rng_key`.

    The second is the user's own. From an integer, it is NumPy's or torch's, as `example` is.
    """
    if isinstance(rng_key, np.random.Generator):
        return rng_key, rng_key
    torch = sys.modules.get("torch")
    if torch and isinstance(rng_key, torch.Generator):
        seed = torch.randint(2**62, (), generator=rng_key, device=rng_key.device)
        return np.random.default_rng(int(seed)), rng_key
    if not isinstance(rng_key, int | np.integer):
        raise TypeError(f"rng_key must be an integer, or NumPy's or torch's Generator: {rng_key!r}")
    rng = np.random.default_rng(checked_seed(int(rng_key), "rng_key"))
    if torch and isinstance(example, torch.Tensor):
        return rng, torch.Generator(example.device).manual_seed(int(rng.integers(2**62)))
    return rng, rng


class _Roots(Game):
    """A state is a root's number. The search asks it only for its legal actions."""

    num_players = 1
    value_range = None

    def __init__(self, actions: int, legal: NDArray[np.bool_] | None) -> None:
        self.num_actions, self._legal = actions, legal

    def legal_actions(self, state: int) -> Sequence[int]:
        if self._legal is None:
            return range(self.num_actions)
        actions: list[int] = self._legal[state].nonzero()[0].tolist()
        return actions

    def _has_no_rules(self, *given: Any, **named: Any) -> Any:
        raise NotImplementedError

    initial_state = next_state = player = is_terminal = rewards = _has_no_rules
