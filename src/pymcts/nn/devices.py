"""Choosing a device, and the few things that differ between the CPU, CUDA, MPS and the others."""

import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from pymcts._support.text import first_line

CPU = torch.device("cpu")

_ONE_THREAD = {"mps"}  # Two threads that use it at once abort the process.
# About a millisecond of one core. Any call of an accelerator costs a good part of that.
_MULTIPLICATIONS_WORTH_A_CALL = 50e6


def choose_device(name: str | None) -> torch.device:
    """By default, an accelerator if there is one that works."""
    if name is not None:
        return usable_device(name)
    reported = torch.accelerator.current_accelerator(check_available=True)
    if reported is None:
        return CPU
    try:
        return _probe(reported)
    except _FAULTS as error:
        warnings.warn(
            f"using the CPU, since {reported} is reported but does not work: {first_line(error)}",
            RuntimeWarning,
            stacklevel=1,  # so that Python shows it once
        )
        return CPU


def usable_device(name: str | torch.device) -> torch.device:
    try:
        return _probe(name)
    except _FAULTS as error:
        raise ValueError(f"device: {str(name)!r} cannot be used: {first_line(error)}") from None


# torch asserts when it is built without CUDA.
_FAULTS = RuntimeError, AssertionError, ImportError, torch.cuda.DeferredCudaCallError


def _probe(name: str | torch.device) -> torch.device:
    """Allocates, runs a kernel and reads its result, since each can fail alone."""
    tensor = torch.zeros(1, device=name)
    (tensor + 1).item()
    return tensor.device


def device_for(multiplications: float) -> torch.device:
    """The CPU if one call of a net is this little work, and otherwise the accelerator, if any."""
    return CPU if multiplications < _MULTIPLICATIONS_WORTH_A_CALL else choose_device(None)


def multiplications_per_row(module: nn.Module, observation_shape: Sequence[int]) -> int:
    """Roughly: a convolution's weights count once for each cell of the board, any others once."""
    cells = math.prod(observation_shape[1:])
    return sum(w.numel() * (cells if w.dim() > 2 else 1) for w in module.parameters())


def send(tensor: Tensor, device: torch.device) -> Tensor:
    """`tensor.to(device)`, which on CUDA does not wait for the work that is queued there."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    # MPS would read the source later, when it may have been freed.
    return tensor.to(device, non_blocking=tensor.is_cpu and device.type != "mps")


def free_memory(device: torch.device) -> int:
    """The bytes of an accelerator that new tensors could take."""
    if device.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    module = torch.get_device_module(device)
    cached = module.memory_reserved(device) - module.memory_allocated(device)
    return int(module.mem_get_info(device)[0] + cached)


def allows_threads(device: str) -> bool:
    return device.partition(":")[0] not in _ONE_THREAD


def has_graphs(device: torch.device) -> bool:
    """Whether its module has the streams, events and graphs of `torch.cuda`."""
    return hasattr(torch.get_device_module(device), "CUDAGraph")


def has_bfloat16(device: torch.device) -> bool:
    """In hardware. Unlike float16, it trains without scaling the loss."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """Seeds the generators of the CPU and of `device`, and puts them back afterwards.

    No other device is touched, since one that is counted may still fail to start.
    """
    accelerators = [] if device.type == "cpu" else [device]
    with torch.random.fork_rng(accelerators, device_type=device.type):
        torch.default_generator.manual_seed(seed)
        if accelerators:
            with torch.accelerator.device_index(device.index):
                torch.get_device_module(device).manual_seed(seed)
        yield


def is_autocasting(device: torch.device) -> bool:
    return torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, enabled=False) if is_autocasting(device) else nullcontext()
