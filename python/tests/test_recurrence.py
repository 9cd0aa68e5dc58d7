"""elman.torch.recurrence: the caller's gate inputs, in groups."""

import io

import pytest
import torch
from equations import GATES, STATES, drawn_state, run_groups
from support import assert_close, assert_equal, flat, with_gradients
from torch.utils._pytree import tree_leaves, tree_map_only

import elman
from elman.torch import recurrence

#: Each kind's cell, whether it has layer norm, and its clip.
KINDS = {cell: (cell, False, None) for cell in GATES} | {
    "normalised lstm": ("lstm", True, None),
    "normalised gru": ("gru", True, None),
    "clipped": ("lstm", False, 0.4),
}
RESETS = torch.tensor([[1, 0, 0, 1, 1], [0, 0, 1, 0, 1], [0, 1, 0, 0, 0]]).bool().T


def drawn(*shape, scale=1.0, mean=0.0):
    """Values that float32 holds exactly, in float64."""
    return (mean + scale * torch.randn(shape)).double().requires_grad_()


def problem(kind, groups, hidden, steps=5, rows=3):
    """The cell, then gates, weight_hh and bias_hh, and the keywords."""
    cell, has_norms, clip = KINDS[kind]
    width = GATES[cell] * hidden
    norms = [drawn(groups, each, scale=0.2, mean=1) for each in (width, hidden, hidden)[: 3 if cell == "lstm" else 1]]
    tensors = [
        drawn(steps, rows, groups, width),
        drawn(groups, width, hidden, scale=hidden**-0.5),
        drawn(groups, width),
    ]
    return cell, tensors, {"layer_norm": norms if has_norms else None, "cell_clip": clip}


def moved(tensors, device, dtype=torch.float32):
    return tree_map_only(
        torch.Tensor, lambda each: each.to(device, dtype) if each.is_floating_point() else each, tensors
    )


def check(cell, tensors, keywords, device, dtype=torch.float32):
    leaves = [each for each in tree_leaves((tensors, keywords)) if getattr(each, "requires_grad", False)]
    names = {"layer_norm": "norms", "cell_clip": "clip"}
    every, final = run_groups(cell, *tensors, **{names.get(name, name): value for name, value in keywords.items()})
    found = recurrence(
        cell, *moved(tensors, device, dtype), **moved(keywords, device, dtype), return_cells=len(final) > 1
    )
    assert type(found[1]) is tuple
    assert_close(with_gradients(tree_leaves(found), leaves), with_gradients([every[0], *final, *every[1:]], leaves))


@pytest.mark.parametrize(("groups", "hidden"), [(1, 7), (5, 4), (2, 19)])
@pytest.mark.parametrize("kind", KINDS)
def test_groups_follow_the_equations(kind, groups, hidden, device):
    cell, tensors, keywords = problem(kind, groups, hidden)
    check(cell, tensors, keywords, device)
    keywords |= {"state": drawn_state(cell, 3, groups, hidden), "lengths": [5, 0, 3], "reverse": groups == 2}
    check(cell, tensors[:2], keywords, device)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=["engine", "plain"])
@pytest.mark.parametrize("kind", KINDS)
def test_resets_take_given_states(kind, dtype, device):
    cell, tensors, keywords = problem(kind, 3, 6)
    states = {"state": drawn_state(cell, 3, 3, 6), "reset_states": drawn_state(cell, 5, 3, 3, 6)}
    check(cell, tensors, keywords | states | {"resets": RESETS, "lengths": [5, 4, 2], "reverse": True}, device, dtype)


@pytest.mark.parametrize("kind", KINDS)
def test_a_single_step_follows_the_equations(kind, device):
    cell, tensors, keywords = problem(kind, 3, 6, steps=1)
    state = drawn_state(cell, 3, 3, 6)
    every, final = run_groups(cell, *tensors, state, norms=keywords["layer_norm"], clip=keywords["cell_clip"])
    found = recurrence(cell, *moved([*tensors, state], device), **moved(keywords, device))
    assert_close(with_gradients(flat(found), tensors + state), with_gradients([every[0], *final], tensors + state))


@pytest.mark.parametrize("kind", KINDS)
def test_saturated_gates(kind, device):
    cell, (gates, *weights), keywords = problem(kind, 2, 8)
    gates = (gates + 40 * torch.randint(-1, 2, gates.shape)).float().double().detach().requires_grad_()
    check(cell, [gates, *weights], keywords, device)


def test_the_slstm_stays_right_at_gate_inputs_of_a_hundred_for_ten_thousand_steps(device):
    steps, groups, hidden = 10_000, 2, 4
    gates = 100 * (2 * torch.randint(2, (steps, groups, 4, hidden)) - 1.0)
    gates[:, 0, 1] = 100  # One group never forgets, so its n grows all the way.
    gates[:, :, 2:] = gates[:, :, 2:].where(torch.rand(steps, groups, 2, hidden) < 0.5, torch.randn(()))
    gates, weight = gates.flatten(2).double().requires_grad_(), drawn(groups, 4 * hidden, hidden, scale=0.3)

    h, c, n, expected = *torch.zeros(3, groups, 1, hidden, dtype=torch.float64), []
    transposed = weight.mT
    for term in gates[:, :, None].unbind():  # Float64 needs no stabiliser.
        i, f, z, o = torch.baddbmm(term, h, transposed).chunk(4, -1)
        kept, added = f.sigmoid(), i.exp()
        c, n = torch.addcmul(kept * c, added, z.tanh()), torch.addcmul(added, kept, n)
        expected.append(h := o.sigmoid() * c / n)
    y, state = recurrence("slstm", *moved([gates[:, None], weight], device))
    assert all(each.isfinite().all() for each in state)
    leaves = [gates, weight]
    assert_close(with_gradients([y[:, 0]], leaves), with_gradients([torch.stack(expected)[:, :, 0]], leaves))


@pytest.mark.parametrize("kind", KINDS)
def test_a_nan_in_one_group_reaches_no_other(kind, device):
    cell, tensors, keywords = moved(problem(kind, 5, 3), device)
    others = torch.tensor([0, 1, 3, 4], device=device)

    def of_the_others(gates, weight, bias):
        y, state = recurrence(cell, gates, weight, bias, **keywords)
        y, d_gates, *d_weights = with_gradients([y], [gates, weight, bias])
        return [y[:, :, others], state[0][:, others], d_gates[:, :, others], *(each[others] for each in d_weights)]

    gates, weight, bias = (each.clone() for each in tensors)
    gates[1, :, 2] = weight[2, 0] = torch.nan
    assert recurrence(cell, gates, weight, bias, **keywords)[0][:, :, 2].isnan().any()
    assert_equal(of_the_others(gates, weight, bias), of_the_others(*tensors))


@pytest.mark.parametrize("kind", ["slstm", "normalised lstm"])
def test_recurrent_dropout_has_the_same_masks_in_float64(kind, device):
    (cell, tensors, keywords), results = problem(kind, 3, 6), []
    for dtype, rate in [(torch.float32, 0.4), (torch.float64, 0.4), (torch.float32, 0)]:
        torch.manual_seed(1)
        given = moved((tensors, keywords), device, dtype)
        results.append(with_gradients(flat(recurrence(cell, *given[0], **given[1], recurrent_dropout=rate)), tensors))
    assert_close(*results[:2])
    assert (results[0][0] - results[2][0]).abs().max() > 0.01


def test_it_compiles_whole_and_follows_autocast(device):
    cell, tensors, keywords = moved(problem("normalised lstm", 3, 6), device)

    def call(*tensors):
        return flat(recurrence(cell, *tensors, lengths=[5, 2, 3], **keywords))

    tensors = [each.detach().requires_grad_() for each in tensors]
    keywords["layer_norm"] = [each.detach() for each in keywords["layer_norm"]]
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    assert_equal(with_gradients(compiled(*tensors), tensors), with_gradients(call(*tensors), tensors))
    gates = tensors[0].half()
    with torch.autocast(device, torch.float16):
        found = call(gates, *tensors[1:])
    assert {each.dtype for each in found} == {torch.float16}
    assert_close(found, call(gates.float(), *tensors[1:]), 1e-2)


@pytest.mark.parametrize("cell", GATES)
def test_no_steps_pass_the_state_on(cell, device):
    _, tensors, _ = moved(problem(cell, 3, 6, steps=0), device)
    state = moved(drawn_state(cell, 3, 3, 6), device)
    y, final = recurrence(cell, *tensors, state)
    assert y.shape == (0, 3, 3, 6) and len(final) == STATES[cell]
    assert_equal(final, state)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cell": "LSTM"}, "must be one of tanh, relu, lstm, gru, slstm"),
        ({"cell": "gru"}, r"for gru must be \[N, 3 H, H\]"),
        ({"gates": torch.zeros(5, 3, 24)}, r"must be \[T, B, 2, 12\]"),
        ({"gates": torch.zeros(5, 3, 2, 12).double()}, "convert one"),
        ({"bias_hh": torch.zeros(24)}, r"bias_hh is \[24\], and must be \[2, 12\]"),
        ({"state": [torch.zeros(3, 6)] * 2}, r"must be \[3, 2, 3\]"),
        ({"cell": "slstm", "state": [torch.zeros(3, 2, 3)] * 2}, r"\(h, c, n, m\)"),
        ({"cell": "slstm", "cell_clip": 1}, "only the LSTM clips"),
        ({"cell": "slstm", "layer_norm": ()}, "only the LSTM and the GRU"),
        ({"layer_norm": True}, "gain_hh, gain_c, bias_c"),
        ({"lengths": [6, 1, 1]}, "from 0 to 5"),
        ({"reset_states": [torch.zeros(5, 3, 2, 3)] * 2}, "needs resets"),
    ],
)
def test_a_mistake_is_named(change, message):
    given = {"cell": "lstm", "gates": torch.zeros(5, 3, 2, 12), "weight_hh": torch.zeros(2, 12, 3)}
    with pytest.raises(elman.Error, match=message):
        recurrence(**given | change)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_onnx_export_is_refused_by_name():
    class Model(torch.nn.Module):
        def forward(self, gates):
            return recurrence("tanh", gates, torch.ones(2, 3, 3))[0]

    with pytest.raises(elman.Error, match=r"elman\.torch\.recurrence"):
        torch.onnx.export(Model(), (torch.zeros(5, 1, 2, 3),), io.BytesIO(), dynamo=False)
