"""From a module to an ONNX graph, to its int8 form, and to a function. Needs the `onnx` extra."""

import io
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize

from pymcts.nn.model import tensor_pair
from pymcts.nn.quiet import no_root_logging, no_warnings
from pymcts.nn.runtimes.checks import Watch
from pymcts.nn.runtimes.onnx_session import open_session
from pymcts.nn.runtimes.threaded import Reply
from pymcts.search.evaluators import Observations

# isort: split
# After `onnx_session`, which turns its telemetry off.
from onnxruntime import quantization

_INPUT, _OUTPUTS = "observations", ["logits", "values"]
_one_at_a_time = threading.Lock()  # the exporter keeps global state


class _Guarded(nn.Module):
    """Adds a third output: whether the batch takes the path through `net` that was traced.

    A trace turns whatever Python reads from a tensor into a constant. So the graph works out each
    such number again, and compares it with the constant.
    """

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, rows: Tensor) -> tuple[Tensor, ...]:
        # A Watch also keeps torch's attention layers from their fused kernels, which ONNX lacks.
        with Watch() as watch:
            logits, values = tensor_pair(self.net(rows))
        lengths = [torch.as_tensor(tensor.size(0)) for tensor in watch.measured]
        same = [
            (read.double() == torch.tensor(read.tolist(), dtype=torch.float64)).all()
            for read in watch.read + lengths
        ]
        return (logits, values, torch.stack(same).all()) if same else (logits, values)


def trace(net: nn.Module, example: Observations) -> onnx.ModelProto:
    """Exports `net`. Tracing is quick enough to follow a trainer's weights; torch.export is not.

    `net` must be a private copy.
    """
    file, rows = io.BytesIO(), torch.tensor(example)
    _freeze_parametrizations(net)
    guarded = _Guarded(net).eval()
    with _one_at_a_time, no_warnings():
        if any(isinstance(layer, torch.jit.ScriptModule) for layer in net.modules()):
            # The exporter's own tracing cannot enter a ScriptModule.
            guarded = torch.jit.trace(guarded, rows, check_trace=False)  # type: ignore[no-untyped-call]
        torch.onnx.export(
            guarded,
            (rows,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            input_names=[_INPUT],
            output_names=_OUTPUTS,
            dynamic_axes={name: {0: "batch"} for name in (_INPUT, *_OUTPUTS)},
            # Otherwise equal weights become aliases of one, which the quantiser cannot follow.
            keep_initializers_as_inputs=True,
        )
    model = onnx.load_from_string(file.getvalue())
    del model.graph.input[1:]  # the weights are constants again
    return model


def _freeze_parametrizations(net: nn.Module) -> None:
    """Computes each parametrized weight once, since ONNX lacks some operators that they use.

    torch's own way to remove them edits a class that a copy shares with its original.
    """
    for layer in list(net.modules()):
        if parametrize.is_parametrized(layer):
            chains = cast(nn.ModuleDict, layer.parametrizations)
            chains.update({name: _Constant(chain()) for name, chain in chains.items()})


class _Constant(nn.Module):
    def __init__(self, value: Tensor) -> None:
        super().__init__()
        self.value = nn.Parameter(value, requires_grad=False)

    def forward(self) -> Tensor:
        return self.value


def quantize(model: onnx.ModelProto, positions: Observations) -> onnx.ModelProto:
    """Convolutions and skip connections in 8 bits. Linear layers stay in float32."""
    with tempfile.TemporaryDirectory() as folder, _one_at_a_time, no_warnings(), no_root_logging():
        source, path = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)  # Given the model itself, onnxruntime 1.20 loses its weights.
        quantization.quantize_static(
            source,
            path,
            _Calibration(positions),
            op_types_to_quantize=["Conv", "Add", "Relu"],
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # without VNNI, sums of products of full 8-bit weights saturate
        )
        return onnx.load(path)


def runner(model: onnx.ModelProto) -> Callable[[Observations], tuple[Reply, bool]]:
    """A function from a batch to its reply, and to whether the batch took the traced path.

    It works on the calling thread alone, without the GIL. Several threads may call it at once.
    """
    session = open_session(model)

    def run(observations: Observations) -> tuple[Reply, bool]:
        logits, values, *same_path = session.run(None, {_INPUT: observations})
        return (logits, np.atleast_1d(values)), all(same_path)

    return run


class _Calibration:
    def __init__(self, positions: Observations) -> None:
        self._batches = iter([{_INPUT: positions}])

    def get_next(self) -> dict[str, Observations] | None:
        return next(self._batches, None)
