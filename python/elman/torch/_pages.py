"""Large blocks of host memory. Fresh pages must be faulted in and cleared, which can take a fifth of a run."""

import ctypes
import mmap
import weakref

import torch
from torch import Tensor

#: From this size on, malloc often has new pages for each call's block.
LARGE_BYTES = 4 << 20
_FRESHLY_MAPPED_BYTES = 32 << 20  # From this one on, it always has.
_HUGE_PAGE_BYTES = 2 << 20
_MADV_FREE, _MADV_HUGEPAGE = 8, 14  # Python names them only if its own build knew of them.
_madvise = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)(
    ("madvise", ctypes.CDLL(None))
)

# By address. There is no lock, since the collector may add one in any thread at any time: whoever pops a block owns it.
_spare: dict[int, mmap.mmap] = {}


def ask_for_huge_pages(fresh: Tensor | None) -> None:
    """For a dense tensor that nothing has written yet."""
    if fresh is not None and fresh.nbytes >= _FRESHLY_MAPPED_BYTES and fresh.is_cpu:
        _madvise(fresh.data_ptr() // mmap.PAGESIZE * mmap.PAGESIZE, fresh.nbytes, _MADV_HUGEPAGE)


def _address(block: mmap.mmap) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(block))


def _take(size: int) -> mmap.mmap:
    for address, block in sorted(_spare.copy().items(), key=lambda item: len(item[1])):
        if len(block) >= size and _spare.pop(address, None) is block:
            return block
    # The sizes have grown, and the smaller blocks would only pile up.
    _spare.clear()
    block = mmap.mmap(-1, size + -size % _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    _madvise(_address(block), len(block), _MADV_HUGEPAGE)
    return block


def _give_back(block: mmap.mmap) -> None:
    """A block is kept only on the terms that the system takes its pages whenever it is short of memory."""
    address = _address(block)
    if _madvise(address, len(block), _MADV_FREE) == 0:
        _spare[address] = block


def recycled(size: int) -> Tensor:
    """Bytes that start a page, and serve a later call once their last tensor has gone."""
    block = _take(size)
    lease = memoryview(block)[:size]
    # At exit the lease may still be in use.
    weakref.finalize(lease, _give_back, block).atexit = False
    return torch.frombuffer(lease, dtype=torch.uint8)
