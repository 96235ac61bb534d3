"""Runs an `nn.Module` through ONNX Runtime, on the CPU."""

from importlib.util import find_spec

import numpy as np
import torch
from torch import nn

from pymcts.arguments import flag
from pymcts.errors import EvaluatorError
from pymcts.games import Game
from pymcts.games.registry import describe_game
from pymcts.nn.evaluator_base import ModuleEvaluator, Reply, tensor_pair
from pymcts.nn.evaluator_copy import agree, inference_copy
from pymcts.search import PlayConfig, SearchConfig, Uniform, self_play
from pymcts.search.evaluators import Observations

_POSITIONS = 256  # what int8's ranges are measured on
_CHECKED = 16


class OnnxEvaluator(ModuleEvaluator):
    """Evaluates with an export of `module`, made again before a search if its weights have changed.

    Positions from random play of `game` show that each export agrees with the module. With `int8`
    they also set the range of each convolution's input and output.
    """

    _worth_a_thread = 12e6  # its threads never wait for the GIL in mid-call, as torch's do

    def __init__(self, module: nn.Module, game: Game, *, int8: bool = False) -> None:
        super().__init__(module)
        flag("int8", int8)
        require_onnx()
        self._game = game
        self._int8 = int8
        self._positions = random_positions(game, _POSITIONS if int8 else _CHECKED)
        self.refresh()

    def _load(self) -> None:
        from pymcts.nn import evaluator_export as exporting

        net = inference_copy(self._module, self._device).float()
        trial = self._positions[:_CHECKED]
        try:
            expected = tensor_pair(net(torch.tensor(trial)))
        except RuntimeError as error:
            name = describe_game(self._game)
            raise ValueError(f"the module fails on positions of {name}: {error}") from error
        try:
            graph = exporting.export(net, trial[:2])
            run = exporting.runner(graph)
            # A trace keeps only the branches and sizes that it met, so try other rows and sizes.
            sound = all(
                agree(
                    [torch.from_numpy(part) for part in run(trial[rows])],
                    [part[rows] for part in expected],
                    1e-3,
                )
                for rows in (slice(None), slice(-1, None))
            )
        except Exception as error:
            raise _unfit(str(error).partition("\n")[0]) from error
        if not sound:
            raise _unfit("its export gives other outputs")
        if self._int8:
            run = exporting.runner(exporting.quantize(graph, self._positions))
        self._run = run

    def _evaluate(self, observations: Observations) -> Reply:
        return self._run(observations)


def has_onnx() -> bool:
    return all(find_spec(package) for package in ("onnx", "onnxruntime"))


def require_onnx() -> None:
    if not has_onnx():
        raise ValueError("ONNX Runtime is not installed; run `pip install onnx onnxruntime`")


def random_positions(game: Game, count: int) -> Observations:
    """Observations from all stages of random games, and always the same ones."""
    episodes = self_play(
        game,
        Uniform(),
        SearchConfig(0, noise=False, solver=False),
        games=max(count // 8, 1),
        play=PlayConfig(max_moves=200),
        threads=1,
        seed=0,
    )
    seen = np.concatenate([episode.observations for episode in episodes])
    return seen[np.random.default_rng(0).choice(len(seen), count, replace=len(seen) < count)]


def _unfit(cause: str) -> EvaluatorError:
    return EvaluatorError(f"ONNX Runtime cannot run this module, though torch can: {cause}")
