"""Runs an `nn.Module` through ONNX Runtime, on the CPU."""

import warnings

import numpy as np
import torch
from torch import nn

from pymcts._support.arguments import flag
from pymcts._support.text import first_line
from pymcts.errors import EvaluatorError
from pymcts.games import Game
from pymcts.games.registry import describe_game
from pymcts.nn.model import tensor_pair
from pymcts.nn.runtimes.base import ModuleEvaluator, to_rows
from pymcts.nn.runtimes.checks import agree
from pymcts.nn.runtimes.copying import inference_copy
from pymcts.nn.runtimes.onnx_file import require_onnx
from pymcts.nn.runtimes.threaded import Reply
from pymcts.search import SearchConfig, Uniform, self_play
from pymcts.search.config import TrialPlay
from pymcts.search.evaluators import Observations

_CALIBRATION_POSITIONS = 256  # for the ranges of int8
_CHECKED_POSITIONS = 64
_CHECKED_BATCHES = slice(None), slice(-1, None), slice(2, 5), slice(5, 22)  # of four sizes


class OnnxEvaluator(ModuleEvaluator):
    """Evaluates with an export of `module`, made again before a search if its weights have changed.

    Positions from random play of `game` show that each export agrees with the module. With `int8`
    they also set the range of each convolution's input and output.
    """

    _work_per_thread = 12e6  # Less than torch needs, since ONNX Runtime never waits for the GIL.

    def __init__(self, module: nn.Module, game: Game, *, int8: bool = False) -> None:
        super().__init__(module)
        flag("int8", int8)
        require_onnx()
        self._game = game
        self._int8 = int8
        self._positions = random_positions(
            game, _CALIBRATION_POSITIONS if int8 else _CHECKED_POSITIONS
        )
        self.refresh()

    def _load(self) -> None:
        from pymcts.nn.runtimes import export

        net = inference_copy(self._module).cpu().float()
        net = getattr(net, "_orig_mod", net)  # The wrapper of torch.compile cannot be traced.
        batches = [self._positions[:_CHECKED_POSITIONS][rows] for rows in _CHECKED_BATCHES]
        try:
            with torch.no_grad():
                expected = [tensor_pair(net(torch.tensor(batch))) for batch in batches]
        except RuntimeError as error:
            name = describe_game(self._game)
            raise ValueError(f"the module fails on positions of {name}: {error}") from error
        try:
            graph = export.trace(net, self._positions[:2])
            run = export.runner(graph)
            is_sound = all(
                agree(run(batch)[0], answer, usual_values=expected[0][1])
                for batch, answer in zip(batches, expected, strict=True)
            )
            if is_sound and self._int8:
                run = export.runner(export.quantize(graph, self._positions))
        except Exception as error:
            raise _cannot_run(first_line(error)) from error
        if not is_sound:
            raise _cannot_run("its export gives other outputs")
        self._run, self._net = run, net

    def _evaluate(self, observations: Observations) -> Reply:
        reply, is_on_traced_path = self._run(observations)
        if is_on_traced_path:
            return reply
        warnings.warn(
            "the module branches on its input, or reads a number from it as len(x) and x.item() "
            "do. Batches that its ONNX export does not cover are evaluated by torch, which is "
            "slower; use torch.where and x.size(0) instead",
            RuntimeWarning,
            stacklevel=1,
        )
        with torch.inference_mode():
            logits, values = tensor_pair(self._net(torch.tensor(observations)))
            return to_rows(logits), to_rows(values)


def random_positions(game: Game, count: int) -> Observations:
    """Observations from all stages of random games, and always the same ones."""
    episodes = self_play(
        game,
        Uniform(),
        SearchConfig(0, noise=False, solver=False),
        games=max(count // 8, 1),
        play=TrialPlay(max_moves=200),
        threads=1,
        seed=0,
    )
    seen = np.concatenate([episode.observations for episode in episodes])
    return seen[np.random.default_rng(0).choice(len(seen), count, replace=len(seen) < count)]


def _cannot_run(cause: str) -> EvaluatorError:
    return EvaluatorError(f"ONNX Runtime cannot run this module, though torch can: {cause}")
