"""Models as ONNX files, for other runtimes and languages. Needs the `onnx` extra."""

import json
from pathlib import Path

import numpy as np
import torch

from pymcts._support.files import write_atomically
from pymcts._support.text import first_line
from pymcts.errors import EvaluatorError
from pymcts.games import Game
from pymcts.nn.model import Model
from pymcts.nn.runtimes.checks import Watch, agree
from pymcts.nn.runtimes.copying import inference_copy
from pymcts.nn.runtimes.onnx import random_positions
from pymcts.nn.runtimes.onnx_file import VERSION, require_onnx
from pymcts.nn.spec import ModelSpec
from pymcts.search.evaluators import Observations

_CHECKED_ROWS = 64, 1, 3, 17


def export_onnx(model: Model, path: Path, game: Game | None = None) -> None:
    """Writes the file only if it gives the model's outputs, in batches of several sizes."""
    if model.spec.algorithm == "muzero":
        raise ValueError("a MuZero model cannot be exported: an ONNX player has no dynamics")
    require_onnx()
    import onnx

    from pymcts.nn.runtimes import export

    net = inference_copy(model).cpu().float()
    batches = [_positions(model.spec, game, rows) for rows in _CHECKED_ROWS]
    try:
        with torch.no_grad(), Watch() as watch:
            expected = [net(torch.tensor(batch)) for batch in batches]
    except (IndexError, RuntimeError) as error:
        inputs = "that game's positions" if game else "random planes; give --game for real ones"
        raise _unfit(f"it fails on {inputs} ({first_line(error)})") from error
    if watch.read or watch.measured:
        raise _unfit(
            "it reads a number from its input, as len(x), x.item() and `if x.any()` do; "
            "use x.size(0) and torch.where"
        )
    try:
        graph = export.trace(net, batches[0][:2])
        replies = list(map(export.runner(graph), batches))
    except Exception as error:  # The exporter has many kinds.
        raise _unfit(first_line(error)) from error
    for ((logits, values), is_on_traced_path), answer in zip(replies, expected, strict=True):
        given = torch.from_numpy(logits), torch.from_numpy(values)
        if not (is_on_traced_path and agree(given, answer, usual_values=expected[0][1])):
            raise _unfit(f"its export gives other outputs for a batch of {len(logits)}")

    del graph.graph.output[2:]  # whether a batch is on the traced path
    header = {"version": VERSION, "model": model.spec.model_dump()}
    onnx.helper.set_model_props(graph, {"pymcts": json.dumps(header)})
    write_atomically(path, graph.SerializeToString())


def _positions(spec: ModelSpec, game: Game | None, rows: int) -> Observations:
    """Without `game`, these are random planes: the game that a file names is never loaded."""
    if game is not None:
        return random_positions(game, rows)
    shape = rows, *spec.observation_shape
    return (np.random.default_rng(rows).random(shape) < 0.3).astype(np.float32)


def _unfit(cause: str) -> EvaluatorError:
    return EvaluatorError(f"this net cannot be exported to ONNX: {cause}")
