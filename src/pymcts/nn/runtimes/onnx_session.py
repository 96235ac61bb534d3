"""Runs ONNX graphs, whoever wrote them. Needs the `onnx` extra."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import external_data_helper as external_data

from pymcts.errors import EvaluatorError, FileError
from pymcts.nn.storage.container import check_size

# ONNX Runtime's official builds report usage to Microsoft, unless this is set when they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

_MOST_COPIED = 2**30  # bytes of weights; a graph that holds its own must stay below 2 GB
_RESHAPING = "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Cast", "Identity"

Floats = NDArray[np.float32]


def open_session(model: onnx.ModelProto, folder: Path | None = None) -> Any:
    """A session that uses only the calling thread. `folder` has any weights that `model` lacks."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors arrive as exceptions too
    if folder is not None:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(folder))
    content = model.SerializeToString()
    return onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])


class OnnxNet:
    """A file's graph as a function from any batch of observations to logits and values.

    By default torch's exporters fix the shape and the type of their example, and put the weights in
    a second file. The newer one also keeps the dropout of a module that is in training mode.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        try:
            check_size(path)
            model = onnx.load(path, format="protobuf", load_external_data=False)
        except FileError:
            raise
        except OSError as error:
            raise FileError(f"cannot read {path}: {error.strerror}") from error
        except Exception as error:  # The kind of error depends on where the damage is.
            raise FileError(f"{path} is damaged, or is no ONNX model") from error
        self.metadata: dict[str, str] = {each.key: each.value for each in model.metadata_props}
        _switch_dropout_off(model.graph)
        folder = _bring_in_weights(model, path)
        try:
            self._session = open_session(model, folder)
        except Exception as error:
            raise FileError(
                f"{path} is damaged, or ONNX Runtime cannot run it: {_one_line(error)}"
            ) from error
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        if len(inputs) != 1 or len(outputs) < 2:
            raise FileError(
                f"{path} takes {[each.name for each in inputs]} and gives "
                f"{[each.name for each in outputs]}; a player takes the observations alone, and "
                "gives logits and values first"
            )
        self._input, self._outputs = inputs[0].name, [each.name for each in outputs[:2]]
        tensor = next(i for i in model.graph.input if i.name == self._input).type.tensor_type
        self._dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
        self._shape = [size if isinstance(size, int) else None for size in inputs[0].shape]
        """None for a size that is free. Empty if the file states no shape."""
        self._gives_probabilities = _is_softmax(model.graph, self._outputs[0])

    def mismatch(self, observation_shape: tuple[int, ...]) -> str | None:
        """Why it cannot take such observations, if its input says so."""
        wanted = self._shape[1:] if len(self._shape) > len(observation_shape) else self._shape
        fits = len(wanted) == len(observation_shape) and all(
            size in (None, given) for size, given in zip(wanted, observation_shape, strict=True)
        )
        if fits or not self._shape:
            return None
        sizes = ", ".join("any" if size is None else str(size) for size in self._shape)
        return f"{self._path} takes [{sizes}], but an observation is {list(observation_shape)}"

    def __call__(self, observations: Floats) -> tuple[Floats, Floats]:
        """Several threads may call it at once."""
        count, rows = len(observations), observations.astype(self._dtype, copy=False)
        if rows.dtype.kind in "biu" and not np.array_equal(rows, observations):
            raise EvaluatorError(f"{self._path} takes {rows.dtype}, which the observations are not")
        if len(self._shape) == rows.ndim - 1:  # It takes one observation, without a batch.
            replies = [self._run(row, 1) for row in rows]
        else:
            size = (self._shape and self._shape[0]) or count
            if count % size:  # Rows from the start fill the last batch.
                rows = np.resize(rows, (count + -count % size, *rows.shape[1:]))
            replies = [self._run(rows[at : at + size], size) for at in range(0, count, size)]
        logits, values = (np.concatenate(parts)[:count] for parts in zip(*replies, strict=True))
        if self._gives_probabilities:
            logits = np.log(np.maximum(logits, np.finfo(np.float32).tiny))
        return logits, values

    def _run(self, batch: NDArray[Any], rows: int) -> list[Floats]:
        """A row of each output for each observation, even if the module squeezed an axis away."""
        try:
            outputs = self._session.run(self._outputs, {self._input: batch})
            if rows > 1 and any(output.shape[:1] != (rows,) for output in outputs):
                raise ValueError(f"its outputs have the shapes {[o.shape for o in outputs]}")
            return [output.astype(np.float32, copy=False).reshape(rows, -1) for output in outputs]
        except Exception as error:
            raise EvaluatorError(
                f"{self._path} gives no logits and values for a batch of {rows}: {_one_line(error)}"
            ) from error


def _bring_in_weights(model: onnx.ModelProto, path: Path) -> Path | None:
    """Reads the weights that lie in other files, and returns the folder of those.

    ONNX Runtime would memory-map them, and a later export to the same files would change the net.
    """
    outside = filter(external_data.uses_external_data, model.graph.initializer)
    names = {external_data.ExternalDataInfo(tensor).location for tensor in outside}
    # If `path` is a link, the weights may lie beside its target or, in a download cache, beside it.
    folders = path.resolve().parent, path.absolute().parent
    folder = next((f for f in folders if all((f / name).is_file() for name in names)), None)
    if folder is None:
        raise FileError(
            f"{path} keeps its weights in {', '.join(sorted(names))}, which must lie beside it"
        )
    size = sum((folder / name).stat().st_size for name in names)
    check_size(path, size)
    if size < _MOST_COPIED:
        # onnx refuses links and damaged files. ONNX Runtime then reads them, or gives the reason.
        with suppress(onnx.checker.ValidationError, ValueError, OSError):
            external_data.load_external_data_for_model(model, str(folder))
    return folder


def _producers(graph: onnx.GraphProto) -> dict[str, onnx.NodeProto]:
    return {output: node for node in graph.node for output in node.output}


def _is_softmax(graph: onnx.GraphProto, output: str) -> bool:
    producers = _producers(graph)
    while (node := producers.pop(output, None)) and node.op_type in _RESHAPING and node.input:
        output = node.input[0]
    return node is not None and node.op_type == "Softmax"


def _switch_dropout_off(graph: onnx.GraphProto) -> None:
    """As eval mode does. ONNX has only plain dropout, so torch builds the others from operators."""
    producers = _producers(graph)

    def comes_from(name: str, *operators: str) -> bool:
        """Whether those operators made it, going backwards by the first input of each."""
        for operator in operators:
            if name not in producers or producers[name].op_type != operator:
                return False
            name = next(iter(producers[name].input), "")
        return True

    mask = "Cast", "Less", "RandomUniformLike"
    for node in graph.node:
        if node.op_type == "Dropout":
            del node.input[2:]  # training_mode, which is off by default
        elif node.op_type == "Div" and comes_from(node.input[0], *mask):
            # Dropout of whole channels multiplies by (random < keep) / keep.
            less, keep = producers[producers[node.input[0]].input[0]], node.input[1]
            if less.input[1] == keep:
                node.input[0] = keep
        elif node.op_type == "Add" and len(node.input) == 2:
            # Alpha dropout gives x * factor + shift, and makes both of those from one mask.
            product, shift = node.input
            if comes_from(product, "Mul") and comes_from(shift, "Add", "Mul", "Add", *mask):
                node.op_type, node.input[:] = "Identity", producers[product].input[:1]


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split())
