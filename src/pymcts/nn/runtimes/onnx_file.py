"""An ONNX file as an evaluator. It needs the `onnx` extra, and no torch."""

import json
from pathlib import Path

from pymcts._support.files import check_version
from pymcts._support.optional import is_installed, require
from pymcts.errors import FileError
from pymcts.games import Game
from pymcts.nn.runtimes.threaded import Reply, ThreadedEvaluator
from pymcts.nn.spec import ModelSpec
from pymcts.search.evaluators import Observations

VERSION = 1
"""Of the entry `pymcts` in the metadata of an exported file."""


def has_onnx() -> bool:
    return is_installed("onnx", "onnxruntime")


def require_onnx() -> None:
    require("ONNX Runtime", "onnx", "onnxruntime")


class OnnxFile(ThreadedEvaluator):
    """Evaluates with an ONNX file from observations to logits and values, whoever wrote it."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        require_onnx()
        from pymcts.nn.runtimes.onnx_session import OnnxNet

        self._net = OnnxNet(path)
        if (header := self._net.metadata.get("pymcts")) is not None:
            try:
                check_version(json.loads(header)["version"], VERSION, path)
                self._spec = ModelSpec.from_tables(json.loads(header)["model"])
            except FileError:
                raise
            except Exception as error:  # The kind of error depends on where the damage is.
                raise FileError(f"{path} is damaged in its metadata entry pymcts") from error

    def _mismatch(self, game: Game) -> str | None:
        return super()._mismatch(game) or self._net.mismatch(tuple(game.observation_shape))

    def _evaluate(self, observations: Observations) -> Reply:
        return self._net(observations)
