"""The ways to run a net, by the names that settings and commands give them.

These need no torch:

threaded.py, pool.py      what all share: splitting a batch between threads
core_net.py               runs a list of layers in C++
stored.py                 the model file of a built-in net, as such a list
onnx_file.py              an ONNX file, run by onnx_session.py
komi.py                   a Go net's values, corrected for another komi

These run a module, and choice.py picks one of them:

base.py, threads.py       what they share: following the module's weights, and torch's threads
native.py                 `native`: a module as a list of layers
pytorch.py, copying.py    `torch` and `half`: a private copy of any module
rewrites.py, fused.py     faster forms of that copy, which checks.py compares with it
accelerator.py, cuda.py   batches of fixed sizes, streams and graphs
onnx.py, export.py        `onnx` and `int8`: an export of a module
learned.py                a MuZero model
"""

from typing import Literal

Runtime = Literal["native", "torch", "half", "onnx", "int8"]


def uses_device(runtime: Runtime | None) -> bool:
    """Whether that runtime can run off the CPU. None may become one that can."""
    return runtime in (None, "torch", "half")
