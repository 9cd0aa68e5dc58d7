"""Where PyTorch's tensors and streams meet the C interface: devices, cached plans, memory and views."""

import ctypes
import functools
import struct
import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from elman._library import PRECISIONS, Error, Handle, InvalidArgument, cuda_version, open_device
from elman._library import TensorLayout as TensorLayout
from elman.torch._modes import PRECISION_OF
from elman.torch._packing import positional_packer
from elman.torch._pages import LARGE_BYTES, ask_for_huge_pages, recycled

ALIGNMENT = 256
_MOST_PLANS = 256
_CPU = torch.device("cpu")
_TYPES = {dtype: PRECISIONS[name] for dtype, name in PRECISION_OF.items()}


#: The bytes of a TensorLayout.
View = bytes
ABSENT: View = bytes(TensorLayout())
_pack_view = positional_packer(TensorLayout)
_pack_address = struct.Struct("P").pack


def view(tensor: Tensor | None, batch_first: bool = False) -> View:
    """Describes a tensor of up to three axes that `readable` gave, or that is contiguous."""
    if tensor is None:
        return ABSENT
    shape = tensor.shape
    axes = len(shape)
    if axes == 1:
        steps, rows, width = 1, 1, shape[0]
        step_stride, row_stride = 0, width
    elif axes == 2:
        steps, rows, width = 1, shape[0], shape[1]
        step_stride, row_stride = 0, tensor.stride()[0]
    elif batch_first:
        rows, steps, width = shape
        row_stride, step_stride, _ = tensor.stride()
    else:
        steps, rows, width = shape
        step_stride, row_stride, _ = tensor.stride()
    return _pack_view(tensor.data_ptr(), _TYPES[tensor.dtype], steps, rows, width, step_stride, row_stride)


def address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def readable(name: str, tensor: Tensor, device: torch.device) -> Tensor:
    """Checks an input, and copies it only if its last axis is not contiguous."""
    if tensor.device != device:
        raise InvalidArgument(f"{name} is on {tensor.device}, and the input is on {device}; move one with .to()")
    if tensor.dtype not in _TYPES:
        raise InvalidArgument(f"{name} is {tensor.dtype}, and must have the type of the input")
    if tensor.is_neg():  # Its memory holds the opposite of its values.
        return tensor.resolve_neg().contiguous()
    return tensor if tensor.is_contiguous() or tensor.stride(-1) == 1 else tensor.contiguous()


def dense_view(shape: Sequence[int], dtype: torch.dtype) -> bytes:
    """What `view` gives after the address, for memory that is laid out as [steps, rows, width]."""
    steps, rows, width = shape
    return _pack_view(0, _TYPES[dtype], steps, rows, width, rows * width, width)[TensorLayout.data.size :]


def view_at(tensor: Tensor | None, dense: bytes) -> View:
    """A quicker `view`, for a tensor that `dense_view` has described."""
    return ABSENT if tensor is None else _pack_address(tensor.data_ptr()) + dense


def bucket(size: int) -> int:
    """Rounds up by an eighth at most, so that nearby sizes share a plan."""
    spare = max(size.bit_length() - 4, 0)
    return -(-size >> spare) << spare


def _on(gpu: int | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """The library would switch GPUs itself, but switching back starts a context on one that may be unused."""
    if gpu is None:
        return function(*arguments)
    with torch.cuda.device(gpu):
        return function(*arguments)


class Engine:
    """A device handle, with the plans that were made on it. It serves one CUDA stream, or one thread on the CPU."""

    def __init__(self, device: torch.device, handle: Handle, stream: int, precisions: tuple[str, ...]) -> None:
        self.device, self._stream = device, stream
        self._index = index = device.index
        self._is_gpu = device.type == "cuda"
        self._precisions = precisions
        self._scratch: Tensor | None = None
        self._scratch_size = self._scratch_address = 0
        # A GPU's plans own nothing that a captured graph needs, so any can be dropped.
        self.plan: Callable[..., Any] = functools.lru_cache(_MOST_PLANS)(
            lambda kind, *key: _on(index, kind, handle, *key)
        )
        #: For what follows from a call's exact sizes. A small layer's arithmetic takes less time than working that out.
        self.prepared: dict[Any, Any] = {}

    def remember(self, key: Any, value: Any) -> Any:
        if len(self.prepared) >= _MOST_PLANS:
            self.prepared.clear()
        self.prepared[key] = value
        return value

    def run(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Calls a function whose last argument is the stream."""
        if self._index is None:
            function(*arguments, self._stream)
        else:
            _on(self._index, function, *arguments, self._stream)

    def precision(self, wanted: str) -> str:
        return wanted if wanted in self._precisions else "fp32"

    def memory(self, size: int) -> Tensor:
        """Aligned bytes from PyTorch's allocator."""
        if self._is_gpu:
            return torch.empty(size, dtype=torch.uint8, device=self.device)
        block = torch.empty(size + ALIGNMENT, dtype=torch.uint8, device=self.device)
        start = -block.data_ptr() % ALIGNMENT
        ask_for_huge_pages(block)
        # An operator's output must start where its storage does.
        return block.new_empty(0).set_(block.untyped_storage()[start : start + size])

    def saved_memory(self, size: int) -> Tensor:
        """As `memory`, for what each forward pass takes anew. PyTorch reuses its blocks only on a GPU."""
        # A profiler counts only what PyTorch has allocated.
        if self._is_gpu or size < LARGE_BYTES or torch._C._autograd._profiler_enabled():
            return self.memory(size)
        return recycled(size)

    def aligned(self, memory: Tensor) -> Tensor:
        """What `memory` gave may since have been copied, as by hooks on saved tensors."""
        return memory if memory.data_ptr() % ALIGNMENT == 0 else self.memory(len(memory)).copy_(memory)

    def workspace(self, size: int) -> Tensor:
        if self._is_gpu:
            return self.memory(size)
        # PyTorch caches no CPU memory, and fresh pages cost more than a small layer's arithmetic.
        if self._scratch is None or self._scratch.numel() < size:
            self._scratch, self._scratch_size = None, 0
            self._scratch = self.memory(size)
            self._scratch_size, self._scratch_address = size, self._scratch.data_ptr()
        return self._scratch

    def scratch_address(self, size: int) -> int:
        """A quicker `workspace`, for the CPU."""
        return self._scratch_address if size <= self._scratch_size else self.workspace(size).data_ptr()


class Faults:
    """Pinned words in which a GPU notes a bad length or target, for a later call to report without waiting."""

    _MESSAGES = (
        "a length was outside 0 to T, and was read as the nearer end; pass lengths on the CPU to have it named",
        "a target was neither a class nor ignore_index, so the loss was NaN; run on the CPU to have it named",
    )

    def __init__(self) -> None:
        with torch.inference_mode(False):
            self.lengths, self.targets = torch.zeros(2, 1, dtype=torch.int32, device="cpu", pin_memory=True)
        self._words = (ctypes.c_uint32 * 2).from_address(self.lengths.data_ptr())

    def report(self) -> None:
        if self._words[0] or self._words[1]:
            word = 0 if self._words[0] else 1
            self._words[word] = 0
            raise InvalidArgument(f"in an earlier call on the GPU, {self._MESSAGES[word]}")


faults = functools.cache(Faults)


def _cuda_mismatch() -> str:
    ours, theirs = cuda_version(), torch.version.cuda
    if ours == 0 or theirs is None or int(theirs.split(".")[0]) == ours // 1000:
        return ""
    return (
        f"elman was built for CUDA {ours // 1000}.{ours % 1000 // 10} and PyTorch for CUDA {theirs}; build elman "
        f"with that toolkit, or install PyTorch for CUDA {ours // 1000}. "
    )


@functools.cache  # For good: a captured graph may use the handle's memory.
def _gpu_engine(index: int, stream: int) -> Engine:
    try:
        handle = _on(index, open_device, f"cuda:{index}")
    except Error as error:
        raise type(error)(f"{_cuda_mismatch()}{error}") from None
    precisions = tuple(PRECISIONS) if torch.cuda.get_device_capability(index) >= (8, 0) else ("fp32", "fp16")
    return Engine(torch.device("cuda", index), handle, stream, precisions)


class _ThisThread(threading.local):
    cpu: tuple[int, Engine] | None = None


_this_thread = _ThisThread()


def engine_for(device: torch.device) -> Engine:
    """The one for PyTorch's current stream on a GPU, or for its number of threads on the CPU."""
    if device != _CPU and device.type == "cuda":  # The first test is the quicker.
        faults().report()
        return _gpu_engine(device.index, torch._C._cuda_getCurrentRawStream(device.index))
    return cpu_engine()


def cpu_engine() -> Engine:
    threads = torch.get_num_threads()
    known = _this_thread.cpu
    if known is None or known[0] != threads:
        known = _this_thread.cpu = (threads, Engine(_CPU, open_device("cpu", threads), 0, ("fp32",)))
    return known[1]
