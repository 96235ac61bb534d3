"""A strict stand-in for an accelerator: the torch device "standin", which computes on the CPU.

It refuses what CUDA or MPS would: operands on two devices, `.numpy()` and float64. It has CUDA's
streams and graphs (streams.py) and cuDNN's fused calls. It counts every launch, and every call that
would make the caller wait for a real device.

torch cannot forget a device, and takes this one for the machine's accelerator. So import this
module only in a process of its own, before any gradient is taken.
"""

import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import torch
from devices import streams
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map

aten = torch.ops.aten
NAME = "standin"

waits = Counter()
"""By the id of the thread, and the innermost function of pymcts that was running."""
launches = Counter()
"""By operator. A replay of a graph is one launch, under "graph"."""
threads = set()
"""Those that have used the device."""

# torch makes an operator's Python object at its first dispatch, and keeps a bare pointer to it. Two
# threads may each make one, and the later would free the earlier. So all of them are kept.
_operators, _make_operator = [], torch._ops.OpOverload.__init__


def _make_and_keep(operator, *arguments, **keywords):
    _make_operator(operator, *arguments, **keywords)
    _operators.append(operator)


torch._ops.OpOverload.__init__ = _make_and_keep


class Settings:
    free_memory = 2**40
    tf32 = False  # Convolutions round their operands to 10 bits, as cuDNN's do by default.
    has_float64 = False
    fault = None  # A message, with which every allocation fails.


class _Module(backend_registration._DummyBackendModule):
    """What torch.cuda is to CUDA. Random numbers come from the CPU's generator."""

    seeds = []  # noqa: RUF012

    def manual_seed(self, seed):
        self.seeds.append(seed)

    def get_rng_state(self, device):
        return torch.zeros(1)

    def set_rng_state(self, state, device):
        pass

    def get_amp_supported_dtype(self):
        return [torch.float16, torch.bfloat16]

    def mem_get_info(self, device):
        return Settings.free_memory, 2**40

    def memory_reserved(self, device):
        return 0

    memory_allocated = memory_reserved

    Stream = staticmethod(streams.new_stream)
    current_stream = staticmethod(streams.current_stream)
    graph_pool_handle = object
    default_generators = (mock.Mock(),)

    class Event:
        def __init__(self, blocking=False):
            self._stream = None

        def record(self, stream):
            self._stream = stream

        def synchronize(self):
            _wait(self._stream)

    def CUDAGraph(self):  # noqa: N802
        return streams.Graph(lambda: launches.update(["graph"]))

    def graph(self, graph, pool, stream, capture_error_mode):
        return graph.capturing(stream)

    stream = staticmethod(streams.using)


backend_registration._setup_privateuseone_for_python_backend(NAME, _Module())
DEVICE = torch.device(NAME, 0)

_READS = {aten._local_scalar_dense, aten.equal, aten.is_nonzero, aten.allclose}
# The size of their result depends on the numbers.
_READS |= {aten.nonzero, aten.masked_select, aten._unique2, aten.bincount, aten.repeat_interleave}
_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class OnDevice(torch.Tensor):
    @staticmethod
    def __new__(cls, numbers):
        if Settings.fault:
            raise RuntimeError(Settings.fault)
        if numbers.dtype == torch.float64 and not Settings.has_float64:
            raise TypeError("the stand-in has no float64, as MPS has none")
        # A view of an ordinary tensor is ordinary, even in inference mode.
        with torch.inference_mode(numbers.is_inference()):
            return cls._make_wrapper_subclass(
                cls,
                numbers.shape,
                strides=numbers.stride(),
                storage_offset=numbers.storage_offset(),
                dtype=numbers.dtype,
                device=DEVICE,
            )

    def __init__(self, numbers):
        self.numbers = numbers

    __torch_function__ = torch._C._disabled_torch_function_impl

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        with torch._C.DisableTorchFunction():  # Or torch 2.10's modes would see the CPU's work.
            return _run(operator, args, kwargs or {})

    # With these, Module.to keeps each parameter's identity, as it does on a real device.
    def __tensor_flatten__(self):
        return ["numbers"], None

    @staticmethod
    def __tensor_unflatten__(inner, context, size, stride):
        return OnDevice(inner["numbers"])

    def __repr__(self):
        return f"{NAME}({self.numbers})"

    def tolist(self):
        return self.cpu().tolist()

    def nanquantile(self, *arguments):
        """Inside it, torch 2.16 takes float64 on every device but MPS."""
        with mock.patch.object(Settings, "has_float64", True):
            return super().nanquantile(*arguments)

    def __deepcopy__(self, memo):
        with torch.no_grad():
            clone = self.detach().clone()
        is_parameter = isinstance(self, torch.nn.Parameter)
        memo[id(self)] = torch.nn.Parameter(clone, self.requires_grad) if is_parameter else clone
        return memo[id(self)]

    def __reduce_ex__(self, protocol):
        raise RuntimeError("a tensor on the device was pickled, so another process would open it")


def _run(operator, args, kwargs):
    threads.add(threading.get_ident())
    if operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd):
        return operator.decompose(*args, **kwargs)  # These arrive whole in inference mode.
    kind, target = operator.overloadpacket, kwargs.get("device")
    tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
    on_host = [each for each in tensors if not isinstance(each, OnDevice)]
    leaves = target is not None and target.type == "cpu"

    must_wait = False
    if kind is aten.copy_:
        must_wait = on_host and not (len(args) > 2 and args[2])
    elif kind in _INDEXING and isinstance(args[0], OnDevice):
        indices = [each for each in args[1] if each is not None]
        must_wait = any(each.dtype == torch.bool or each.is_cpu for each in indices)
    elif any(each.dim() for each in on_host):
        raise RuntimeError(f"{operator} got tensors on both {NAME} and the CPU")
    else:
        must_wait = kind in _READS or leaves
    if streams.current_graph() and must_wait:
        raise RuntimeError(f"{operator} is not permitted when the stream is capturing")

    inner_args, inner_kwargs = tree_map(lambda x: getattr(x, "numbers", x), (args, kwargs))
    if target is not None:
        inner_kwargs["device"] = "cpu"
        inner_kwargs.pop("pin_memory", None)
    if Settings.tf32 and kind is aten.convolution and args[0].dtype == torch.float32:
        inner_args = (*map(_ten_bits, inner_args[:2]), *inner_args[2:])
    on_device = [each.numbers for each in tensors if isinstance(each, OnDevice)]
    if kind is aten.copy_ and on_host and not must_wait:
        _copy_ahead(*inner_args[:2], on_device)
        return args[0]
    result = _launch(operator, inner_args, inner_kwargs, on_device)
    if must_wait:
        _wait(streams.current_stream())
    if leaves:
        return result
    written = {id(getattr(each, "numbers", each)): each for each in tensors}
    is_in_place = operator._schema.is_mutable

    def wrapped(item):
        if not isinstance(item, torch.Tensor):
            return item
        return written[id(item)] if is_in_place and id(item) in written else OnDevice(item)

    return tree_map(wrapped, result)


def _launch(operator, args, kwargs, on_device):
    """Runs it on the CPU, as the current stream's next operation."""
    if operator.is_view or torch.Tag.inplace_view in operator.tags:
        return operator(*args, **kwargs)
    named = dict(zip((each.name for each in operator._schema.arguments), args, strict=False))
    changed = [x.name for x in operator._schema.arguments if x.alias_info and x.alias_info.is_write]
    if "batch_norm" in operator.name() and named.get("training"):
        changed += "running_mean", "running_var"
    changed = tree_leaves([(named | kwargs).get(name) for name in changed])
    if graph := streams.current_graph():
        graph.save(on_device)
    run = _CUDNN.get(operator, operator)
    result = run(*args, **kwargs)
    written = [x for x in (*changed, *tree_leaves(result)) if isinstance(x, torch.Tensor)]
    if graph:
        arguments, results = streams.frozen(((args, kwargs), result), on_device + written)
        graph.add(run, arguments, results, on_device, written)
    else:
        streams.current_stream().note(operator, on_device, written)
        launches[operator.overloadpacket.__name__] += 1
    return result


def _copy_ahead(destination, source, on_device):
    """A graph reads and writes the host's memory as it is replayed. What is copied to the host
    arrives only once the stream has been waited for."""

    def copy():
        if destination is on_device[0]:
            destination.copy_(source)
        else:
            streams.current_stream().arrivals.append((destination, source.clone()))

    written = on_device if destination is on_device[0] else []
    if graph := streams.current_graph():
        if written:  # The operations after it need real numbers, though the capture undoes them.
            copy()
        graph.add(copy, ((), {}), None, on_device, written)
    else:
        copy()
        streams.current_stream().note("a copy", on_device, written)
        launches["copy_"] += 1


def _fused(planes, weight, skip, alpha, bias, stride, padding, dilation, groups):
    """Takes only what is known to work on a card."""
    for each in (planes, weight, *([] if skip is None else [skip])):
        assert each.dtype == bias.dtype == torch.half
        assert each.is_contiguous(memory_format=torch.channels_last)
        assert each.shape[1] % 8 == 0
    settings = stride, padding, dilation, groups
    sums = torch.conv2d(planes.float(), weight.float(), bias.float(), *settings)
    return (sums if skip is None else sums + alpha * skip).relu().half()


_CUDNN = {
    aten.cudnn_convolution_add_relu.default: lambda *given: _fused(*given),
    aten.cudnn_convolution_relu.default: lambda x, w, *rest: _fused(x, w, None, 1, *rest),
}
torch.backends.cudnn.is_acceptable = lambda tensor: isinstance(tensor, OnDevice)


def _on_callers_thread(*args, backward=torch.autograd.backward, **kwargs):
    """So that a backward pass keeps its stream, as it does on CUDA."""
    with torch.autograd.set_multithreading_enabled(False):
        return backward(*args, **kwargs)


torch.autograd.backward = _on_callers_thread


def _ten_bits(numbers):
    return ((numbers.view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


def _wait(stream):
    stream.synchronize()
    frame = sys._getframe()
    while frame and "pymcts" not in Path(frame.f_code.co_filename).parts[-4:-1]:
        frame = frame.f_back
    waits[threading.get_ident(), frame.f_code.co_name if frame else ""] += 1


@contextmanager
def counting_waits():
    """Yields a counter, by function, which afterwards holds this thread's waits in the block."""
    before, found = waits.copy(), Counter()
    yield found
    me = threading.get_ident()
    found.update({name: n for (thread, name), n in (waits - before).items() if thread == me})


@contextmanager
def counting_launches():
    """Yields a counter, by operator, which afterwards holds all threads' launches in the block."""
    before, found = launches.copy(), Counter()
    yield found
    found.update(launches - before)


def _factory(operator):
    def make(*args, **kwargs):
        kwargs |= {"device": "cpu", "pin_memory": None}
        return OnDevice(_launch(operator, args, kwargs, []))

    return make


def _copy_from(source, destination, non_blocking=False):
    """torch.tensor copies by this route, past `__torch_dispatch__`."""
    return _run(aten.copy_.default, (destination, source, non_blocking), {})


_kernels = torch.library.Library("aten", "IMPL", "PrivateUse1")
for _operator in (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.eye.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step, aten.linspace.default),
):
    _kernels.impl(_operator, _factory(_operator))
_kernels.impl("_copy_from", _copy_from)
_no_casts = torch.library.Library("_", "IMPL", "AutocastPrivateUse1")
_no_casts.fallback(torch.library.fallthrough_kernel)
