"""From a module to an ONNX graph, to its int8 form, and to a function. Needs the `onnx` extra."""

import io
import logging
import os
import tempfile
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import nn

from pymcts.nn.evaluator_base import Reply
from pymcts.search.evaluators import Observations

# Its official builds report usage to Microsoft, unless they find this when they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime
from onnxruntime import quantization

_INPUT = "observations"
_one_at_a_time = threading.Lock()  # the exporter and the warning filters keep global state


def export(net: nn.Module, example: Observations) -> onnx.ModelProto:
    """By tracing, which is quick enough to follow a trainer's weights. torch.export is not."""
    file = io.BytesIO()
    with _one_at_a_time, _hushed():
        torch.onnx.export(
            net,
            (torch.tensor(example),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            input_names=[_INPUT],
            dynamic_axes={_INPUT: {0: "batch"}},
            # Otherwise equal weights become aliases of one, which the quantiser cannot follow.
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(file.getvalue())
    del model.graph.input[1:]  # the weights are constants again
    return model


def quantize(model: onnx.ModelProto, positions: Observations) -> onnx.ModelProto:
    """Convolutions and skip connections in 8 bits. Linear layers stay in float32."""
    with tempfile.TemporaryDirectory() as folder, _one_at_a_time, _hushed():
        path = Path(folder, "int8.onnx")
        quantization.quantize_static(
            model,
            path,
            _Calibration(positions),
            op_types_to_quantize=["Conv", "Add", "Relu"],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # without VNNI, sums of products of full 8-bit weights saturate
        )
        return onnx.load(path)


def runner(model: onnx.ModelProto) -> Callable[[Observations], Reply]:
    """Works on the calling thread alone, without the GIL. Several threads may call it at once."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # its errors arrive as exceptions too
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )

    def run(observations: Observations) -> Reply:
        logits, values = session.run(None, {_INPUT: observations})
        return logits, np.atleast_1d(values)

    return run


class _Calibration:
    def __init__(self, positions: Observations) -> None:
        self._batches = iter([{_INPUT: positions}])

    def get_next(self) -> dict[str, Observations] | None:
        return next(self._batches, None)


@contextmanager
def _hushed() -> Iterator[None]:
    """Drops the tools' general advice, which a trainer would repeat every few seconds."""
    root, refuse = logging.getLogger(), logging.Filter("pymcts")
    placeholder = logging.NullHandler()  # logging.warning() configures a root that has no handler
    root.addFilter(refuse)
    root.addHandler(placeholder)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.removeHandler(placeholder)
        root.removeFilter(refuse)
