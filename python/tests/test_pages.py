"""On the CPU, a large saved state takes the pages of one that has gone."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from support import assert_equal

import elman.torch
from elman.torch import _pages

SIZE = _pages.LARGE_BYTES


@pytest.fixture(autouse=True)
def no_spare_blocks():
    _pages._spare.clear()


def long_case(seed):
    torch.manual_seed(seed)
    return elman.torch.LSTM(8, 64), torch.randn(512, 8, 8, requires_grad=True)


def gradients(y, layer, x):
    return torch.autograd.grad(y.square().sum(), [x, *layer.parameters()], retain_graph=True)


def saved_state(y):
    return max(filter(torch.is_tensor, y.grad_fn.saved_tensors), key=lambda each: each.nbytes)


def test_a_block_returns_only_with_its_last_view():
    first = _pages.recycled(SIZE)
    address, part = first.data_ptr(), first[7:9].view(torch.int8)
    del first
    assert _pages.recycled(SIZE).data_ptr() != address
    _pages._spare.clear()
    del part
    assert _pages.recycled(SIZE - 1).data_ptr() == address


def test_the_smallest_block_that_fits_is_taken():
    blocks = [_pages.recycled(factor * SIZE) for factor in (4, 1, 2, 3)]
    addresses = [block.data_ptr() for block in blocks]
    del blocks
    assert _pages.recycled(SIZE + 1).data_ptr() == addresses[2]


def test_growing_sizes_do_not_pile_up():
    for factor in range(1, 9):
        assert len(_pages.recycled(factor * SIZE)) == factor * SIZE
    assert [len(block) for block in _pages._spare.values()] == [8 * SIZE]


def test_the_system_may_take_a_spare_block():
    def kibibytes_on_offer():
        with open("/proc/self/smaps_rollup") as lines:
            return next(int(line.split()[1]) for line in lines if line.startswith("LazyFree"))

    block = _pages.recycled(8 * SIZE).fill_(1)
    before = kibibytes_on_offer()
    del block
    assert (kibibytes_on_offer() - before) * 1024 >= 7 * SIZE


def test_graphs_that_live_keep_their_own_saved_states():
    cases = [long_case(seed) for seed in range(3)]
    expected = [gradients(layer(x)[0], layer, x) for layer, x in cases]
    (used,) = _pages._spare
    outputs = [layer(x)[0] for layer, x in cases]
    assert saved_state(outputs[0]).data_ptr() == used
    for _ in range(2):
        assert_equal([gradients(y, *case) for y, case in zip(outputs, cases, strict=True)], expected)


def test_a_forked_child_has_its_own_copy():
    block = _pages.recycled(SIZE)[:64].fill_(1)
    if (child := os.fork()) == 0:
        block.fill_(2)
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    assert block.tolist() == [1] * 64


def test_a_profiler_sees_the_saved_state():
    layer, x = long_case(0)
    layer(x)  # The thread now has its workspace.
    with torch.profiler.profile(profile_memory=True) as profile:
        y = layer(x)[0]
    assert sum(event.self_cpu_memory_usage for event in profile.events()) >= saved_state(y).nbytes >= SIZE


def test_threads_never_share_a_block():
    def work(mark):
        for _ in range(300):
            block = _pages.recycled(SIZE)[:64].fill_(mark)
            os.sched_yield()
            assert block.tolist() == [mark] * 64

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
