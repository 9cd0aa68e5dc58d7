"""What the layers have beyond torch.nn's: resets, every step's cells, ragged batches and their options."""

import copy
import itertools
import re
import runpy
from pathlib import Path

import pytest
import torch
from layers import as_hx, everything, make_pair, random_state
from support import LAYERS, assert_close, assert_equal, flat, with_gradients
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence, pack_sequence, pad_packed_sequence

import elman.torch
from elman.torch import _stack_calls
from elman.torch._plain import keep_factors


def by_segments(layer, x, state, lengths, resets):
    """torch.nn's layer on each segment of each row alone. The first half of the directions run forward."""
    forward = (torch.arange(len(state[0])) % (1 + layer.bidirectional) == 0)[:, None]
    rows = []
    for row, length in enumerate(lengths):
        cuts = [0, *(step for step in range(1, length) if resets[step, row]), length]
        pieces = []
        for start, end in itertools.pairwise(cuts):
            inherits = torch.where(forward, start == 0 and not resets[0, row], end == length)
            pieces.append(flat(layer(x[start:end, row], as_hx([each[:, row] * inherits for each in state]))))
        y = torch.nn.functional.pad(torch.cat([each[0] for each in pieces]), (0, 0, 0, len(x) - length))
        rows.append(
            [y, *(last.where(forward, first) for first, last in zip(pieces[0][1:], pieces[-1][1:], strict=True))]
        )
    return [torch.stack(each, 1) for each in zip(*rows, strict=True)]


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("kind", LAYERS)
def test_resets_cut_a_row_into_sequences(kind, bidirectional, device):
    ours, theirs = make_pair(kind, device, num_layers=2, bidirectional=bidirectional)
    lengths, resets = [6, 4, 6], torch.tensor([[1, 0, 0, 1, 1, 0], [0, 0, 1, 0, 1, 0], [0, 0, 0, 0, 0, 1]]).bool().T
    leaves = [each.double().requires_grad_() for each in (torch.randn(6, 3, 5), *random_state(ours, 3))]
    expected = with_gradients(
        by_segments(theirs, leaves[0], leaves[1:], lengths, resets), [*leaves, *theirs.parameters()]
    )
    for dtype, ours.batch_first in itertools.product([torch.float32, torch.float64], [False, True]):
        x, *state = (each.to(device, dtype) for each in leaves)
        turn = (lambda each: each.transpose(0, 1)) if ours.batch_first else (lambda each: each)
        y, *final = flat(ours.to(dtype)(turn(x), as_hx(state), lengths, resets=turn(resets)))
        assert_close(with_gradients([turn(y), *final], [*leaves, *ours.parameters()]), expected)
    assert_close(ours(x[:, 0], as_hx([each[:, 0] for each in state]), resets=resets[:, 0])[0], expected[0][:, 0])


@pytest.mark.parametrize("kind", LAYERS)
def test_recurrent_dropout_is_a_mask_on_the_columns_of_weight_hh(kind, device):
    ours, theirs = make_pair(kind, device, num_layers=2, bidirectional=True, recurrent_dropout=0.4)
    x = torch.randn(6, 3, 5)
    torch.manual_seed(1)
    random = torch.randint(2**39, (2,), device=device).cpu()

    def masked(x):
        like, rows = x.new_empty(1, 3, theirs.weight_hh_l0.shape[1]), []
        sites = {"l0": 2, "l0_reverse": 3, "l1": 6, "l1_reverse": 7}
        masks = {f"weight_hh_{name}": keep_factors(random, 0.4, site, like)[0] for name, site in sites.items()}
        for row in range(3):
            weights = {name: theirs.get_parameter(name) * mask[row] for name, mask in masks.items()}
            rows.append(flat(torch.func.functional_call(theirs, weights, (x[:, row],))))
        y, *final = (torch.stack(each, 1) for each in zip(*rows, strict=True))
        return y, tuple(final)

    for layer in (ours, copy.deepcopy(ours).double()):
        torch.manual_seed(1)
        assert_close(everything(layer, x), everything(theirs, x, masked))
    assert_close(everything(ours.eval(), x), everything(theirs, x))


def step_by_step(layer, x, state, resets, fresh, reverse):
    """An LSTM of one direction, with torch's cell. Gives y, h, c and every step's c."""
    final, cells = [], []
    for index, backwards in enumerate(reverse):
        own, found = [each[index] for each in state], {}
        for step in range(len(x))[:: -1 if backwards else 1]:
            if step + backwards < len(x):
                marks = resets[step + backwards, :, None]
                own = [new[step, index].where(marks, old) for new, old in zip(fresh, own, strict=True)]
            own = found[step] = torch.lstm_cell(x[step], own, *layer.all_weights[index])
        x, c = (torch.stack([found[step][which] for step in range(len(x))]) for which in (0, 1))
        final.append(own)
        cells.append(c)
    return [x, *(torch.stack(each) for each in zip(*final, strict=True)), torch.stack(cells, 1)]


@pytest.mark.parametrize("how", ["engine", "float64", "compiled"])
@pytest.mark.parametrize("reverse", [False, True, (True, False)])
def test_reversed_layers_reset_states_and_cells(reverse, how, device):
    ours, theirs = make_pair("lstm", device, num_layers=2, batch_first=True, reverse=reverse)
    resets = torch.tensor([[1, 0, 0, 1, 1], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1]]).bool().T
    shapes = [(5, 3, 5), (2, 3, 7), (2, 3, 7), (5, 2, 3, 7), (2, 1, 7)]
    leaves = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def arguments(*where):
        x, h, c, fresh_h, learned_c = (each.to(*where) for each in leaves)
        return x, (h, c), (fresh_h, learned_c.expand(5, 2, 3, 7))

    x, state, fresh = arguments("cpu")
    flags = reverse if isinstance(reverse, tuple) else [reverse] * 2
    expected = with_gradients(step_by_step(theirs, x, state, resets, fresh, flags), [*leaves, *theirs.parameters()])

    dtype = torch.float64 if how == "float64" else torch.float32
    x, state, fresh = arguments(device, dtype)
    torch.compiler.reset()
    call = torch.compile(ours, fullgraph=True, backend="aot_eager") if how == "compiled" else ours.to(dtype)
    y, final, cells = call(x.transpose(0, 1), state, resets=resets.T, reset_states=fresh, return_cells=True)
    assert_close(with_gradients([y.transpose(0, 1), *final, cells], [*leaves, *ours.parameters()]), expected)
    state, fresh = ([each[..., 0, :] for each in pair] for pair in (state, fresh))
    assert_close(ours(x[:, 0], state, resets=resets[:, 0], reset_states=fresh, return_cells=True)[2], cells[:, :, 0])


def test_a_reversed_layer_is_not_taken_for_pytorchs():
    layer = elman.torch.GRU(5, 7, reverse=True)
    assert repr(layer) == "GRU(5, 7, reverse=True)"
    with pytest.raises(elman.Error, match="reverse=True, which torch.nn lacks"):
        elman.torch.revert(layer)
    marked = torch.nn.GRU(5, 7)
    marked.reverse = True
    with pytest.warns(UserWarning, match="its attribute reverse"):
        assert type(elman.torch.convert(marked)) is torch.nn.GRU


def kept_bytes(call):
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda each: sizes.append(each.nbytes) or each, lambda each: each):
        call()
    return sum(sizes)


def test_a_large_ragged_batch_is_right_and_keeps_only_its_real_steps(device):
    # On a GPU, only a larger one is worth cutting.
    hidden, rows = (16, 40) if device == "cpu" else (128, 512)
    ours, theirs = make_pair("lstm", device, 5, hidden, bidirectional=True)
    lengths, x = torch.randint(1, 12, (rows,)), torch.randn(96, rows, 5)
    lengths[7] = 96

    def packed(layer):
        def call(x):
            y, final = layer(pack_padded_sequence(x, lengths, enforce_sorted=False))
            return pad_packed_sequence(y)[0], final

        return call

    expected = everything(theirs, x, packed(theirs))
    assert_close(everything(ours, x, packed(ours)), expected)
    assert_close(everything(ours, x, lengths=lengths), expected)
    x = x.to(device)
    padded = kept_bytes(lambda: ours(x))
    assert kept_bytes(lambda: ours(pack_padded_sequence(x, lengths, enforce_sorted=False))) < padded / 4
    assert kept_bytes(lambda: ours(x, lengths=lengths)) < padded / 4


def test_a_packed_batch_has_second_derivatives(device):
    def penalised(layer):
        inputs = [x.to(layer.weight_ih_l0).requires_grad_(), *layer.parameters()]
        y = layer(pack_padded_sequence(inputs[0], [4, 2, 1]))[0].data
        return with_gradients(list(torch.autograd.grad(y.square().sum(), inputs, create_graph=True)), inputs)

    x = torch.randn(4, 3, 5)
    assert_close(*map(penalised, make_pair("gru", device)))


def planned_bytes(layer, x):
    return sum(map(int, re.findall(r"(\d+) bytes$", layer.describe_plan(x), re.MULTILINE)))


def test_a_memory_budget_is_met_with_the_same_gradients_or_refused():
    ours, theirs = make_pair("lstm", "cpu", 16, 32, num_layers=2)
    x = torch.randn(200, 4, 16)
    ours.memory_budget = planned_bytes(ours, x) // 2
    assert 0 < planned_bytes(ours, x) <= ours.memory_budget
    assert_close(everything(ours, x), everything(theirs, x))
    ours.memory_budget = 100
    with pytest.raises(MemoryError, match="raise memory_budget"):
        ours(x)


def test_under_a_budget_the_threads_may_change_between_the_passes():
    ours, theirs = make_pair("lstm", "cpu", 16, 32, num_layers=2)
    x = torch.randn(120, 40, 16)
    ours.memory_budget = planned_bytes(ours, x) * 35 // 100

    def call(x):
        torch.set_num_threads(4)
        outputs = ours(x)
        torch.set_num_threads(1)
        return outputs

    assert_close(everything(ours, x, call), everything(theirs, x))


def test_the_kernel_reaches_the_plan(device):
    layer, x = elman.torch.GRU(5, 7, kernel="block", device=device), torch.randn(9, 2, 5, device=device)
    assert repr(layer) == "GRU(5, 7, kernel='block')"
    if device == "cpu":
        with pytest.raises(elman.Error, match="block kernel needs a GPU"):
            layer(x)
    else:
        plan, results = layer.describe_plan(x), everything(layer, x)
        layer.kernel = "step"
        assert layer.describe_plan(x) != plan
        assert_close(everything(layer, x), results)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda layer, x: elman.torch.RNN(5, 7, recurrent_dropout=1.5), "from 0 to 1"),
        (lambda layer, x: setattr(layer, "memory_budget", "1G"), "int of bytes"),
        (lambda layer, x: setattr(layer, "kernel", "fast"), "auto, block, cluster, grid, step, tune"),
        (lambda layer, x: layer(x, resets=x[..., 0]), "torch.bool, and is torch.float32"),
        (lambda layer, x: layer(x, resets=x[..., 0].T > 0), r"resets is \[2, 3\], and must be \[3, 2\]"),
        (lambda layer, x: layer(pack_sequence(list(x)), resets=x[..., 0] > 0), "padded batch"),
        (lambda layer, x: layer(x, reset_states=x), "needs resets"),
        (lambda layer, x: layer(x, resets=x[..., 0] > 0, reset_states=x), r"must be \[3, 1, 2, 7\]"),
        (lambda layer, x: layer(x, return_cells=True), "only an LSTM"),
        (lambda layer, x: setattr(layer, "reverse", [True, False]), "each of the 1 layers"),
        (lambda layer, x: elman.torch.LSTM(5, 7, bidirectional=True, reverse=True), "cannot be reversed"),
        (lambda layer, x: layer(PackedSequence(x[0], torch.tensor([2, 1]))), "add up to the 2 rows"),
    ],
)
def test_a_mistake_is_named(mistake, cause):
    with pytest.raises(elman.Error, match=cause):
        mistake(elman.torch.GRU(5, 7), torch.randn(3, 2, 5))


def test_backward_computes_only_what_is_asked_for(monkeypatch, device):
    layer, asked, backward = make_pair("gru", device)[0], [], _stack_calls.backward
    monkeypatch.setattr(
        _stack_calls, "backward", lambda *given: asked.append(given[2][:2] + given[2][-2:]) or backward(*given)
    )
    x, h = (torch.randn(size, device=device, requires_grad=True) for size in [(4, 2, 5), (1, 2, 7)])
    total = layer(x * 2, h, [4, 2], resets=x[..., 0] > 1)[0].square().sum()
    leaves = [x, h, layer.bias_hh_l0]
    expected = torch.autograd.grad(total, leaves, retain_graph=True)
    for leaf, gradient in zip(leaves, expected, strict=True):
        assert_equal(torch.autograd.grad(total, leaf, retain_graph=True)[0], gradient)
    total.backward(inputs=[h])
    assert_equal(h.grad, expected[1])
    assert asked == [[1, 1, 0, 1], [1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 1, 0, 0]]


def test_an_input_that_is_an_output_too_gets_both_gradients(device):
    def gradient(layer):
        leaf = x.to(layer.weight_ih_l0).requires_grad_()
        inner = leaf.sin()
        return torch.autograd.grad([inner, layer(inner)[0]], leaf, [inner.detach(), leaf.new_ones(4, 2, 7)])

    x = torch.randn(4, 2, 5)
    assert_close(*map(gradient, make_pair("gru", device)))


def test_the_loss_keeps_no_gradient_of_a_frozen_weight(device):
    hidden, weight = torch.randn(4, 6, device=device, requires_grad=True), torch.randn(9, 6, device=device)
    target = torch.arange(4, device=device)
    loss = elman.torch.linear_cross_entropy(hidden, weight, None, target)
    assert sum(each is not None and each.shape == weight.shape for each in loss.grad_fn.saved_tensors) == 1
    expected = torch.nn.functional.cross_entropy(hidden @ weight.T, target)
    assert_close(torch.autograd.grad(loss, hidden), torch.autograd.grad(expected, hidden))


def test_the_example_learns_a_policy_that_needs_memory():
    example = Path(__file__).parents[2] / "examples/recurrent_policy.py"
    if not example.exists():
        pytest.skip("it needs the examples")
    assert runpy.run_path(str(example))["train"]() > 0.9
