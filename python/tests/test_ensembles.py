"""torch.func.vmap over stacked weights, which runs on the engine's groups."""

import copy

import pytest
import torch
from equations import cell_of, drawn_state, run_layers
from layers import FURTHER_LAYERS, as_hx, make_layer
from support import assert_close, assert_equal, flat, with_gradients
from torch import nn
from torch.func import functional_call, grad, jacrev, jvp, stack_module_state, vmap
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._pytree import tree_leaves, tree_map

import elman.torch
from elman.torch import _plain


@pytest.fixture
def no_loop(monkeypatch):
    """The loop over the steps fails the test."""
    monkeypatch.setattr(_plain, "run", lambda *_: pytest.fail("the slow loop ran"))


def ensemble(kind, device, members=3, **options):
    """One of the layers, and the stacked weights of all."""
    layers = [make_layer(kind, device, **options) for _ in range(members)]
    return layers[0], stack_module_state(layers)[0]


def exact(tensors):
    return tree_map(lambda each: each.detach().cpu().double().requires_grad_(), tensors)


def one_by_one(compute, *stacked):
    """As vmap, by a loop."""
    members = range(len(tree_leaves(stacked)[0]))
    results = [compute(*tree_map(lambda each, member=member: each[member], stacked)) for member in members]
    return tree_map(lambda *each: torch.stack(each), *results)


def total(outputs):
    return sum((each * (1 + index)).sin().sum() for index, each in enumerate(outputs))


@pytest.mark.parametrize("kind", ["tanh", "relu", "gru", "lstm", *FURTHER_LAYERS])
def test_members_follow_the_equations_with_all_that_a_call_takes(kind, device, no_loop):
    options = {"reverse": (True, False), "bias": False} if kind in ("relu", "clipped") else {"bidirectional": True}
    layer, weights = ensemble(kind, device, 2, num_layers=2, batch_first=True, **options)
    cell, sublayers, x = cell_of(layer), 2 + 2 * layer.bidirectional, exact(torch.randn(3, 2, 5))
    state, fresh = drawn_state(cell, 2, sublayers, 2, 9), drawn_state(cell, 3, sublayers, 2, 9)
    lengths, resets, theirs = [3, 2], torch.tensor([[0, 0, 1], [0, 1, 1]]).bool(), exact(weights)

    def ours(weights, state):
        padded = x.to(device, torch.float32).transpose(0, 1).clone()
        padded[1, 2] = torch.nan
        hx, reset_states = (as_hx([each.to(device, torch.float32) for each in which]) for which in (state, fresh))
        y, *others = tree_leaves(
            functional_call(layer, weights, (padded, hx, lengths, resets, reset_states, len(state) > 1))
        )
        return [y.transpose(0, 1), *others]

    expected = one_by_one(
        lambda *own: tree_leaves(run_layers(layer, own[0], x, own[1], lengths, resets.T, fresh)), theirs, state
    )
    assert_close(
        with_gradients(vmap(ours)(weights, state), [x, *state, *fresh, *weights.values()]),
        with_gradients(expected, [x, *state, *fresh, *theirs.values()]),
    )


@pytest.mark.parametrize("kind", ["gru", "heads", "normalised lstm"])
def test_grad_goes_inside_or_outside_and_vmap_nests(kind, device, no_loop):
    (layer, weights), x = ensemble(kind, device, 4, num_layers=2), torch.randn(4, 3, 2, 5, device=device)
    theirs = exact(weights)
    losses = one_by_one(lambda own, x: total(run_layers(layer, own, x, lengths=[3, 1])[0]), theirs, exact(x))
    expected = torch.autograd.grad(losses.sum(), list(theirs.values()))

    def loss(weights, x):
        return total(flat(functional_call(layer, weights, (x,), {"lengths": [3, 1]})))

    assert_close(vmap(grad(loss))(weights, x).values(), expected)
    assert_close(grad(lambda weights: vmap(loss)(weights, x).sum())(weights).values(), expected)
    nested = vmap(vmap(grad(loss)))(*tree_map(lambda each: each.unflatten(0, (2, 2)), (weights, x)))
    assert_close([each.flatten(0, 1) for each in nested.values()], expected)
    with torch.inference_mode():
        assert_close(vmap(loss)(weights, x), losses)


@pytest.mark.parametrize("kind", ["tanh", "heads", "normalised lstm", "normalised gru"])
def test_a_shared_input_with_and_without_each_members_gradient(kind, device, no_loop):
    layer, weights = ensemble(kind, device, 2, num_layers=2, bidirectional=True)
    x, theirs = torch.randn(3, 2, 5, device=device), exact(weights)
    copies = exact(x.expand(2, -1, -1, -1))
    x[2, 1] = torch.nan
    losses = one_by_one(lambda own, x: total(run_layers(layer, own, x, lengths=[3, 2])[0]), theirs, copies)
    expected = torch.autograd.grad(losses.sum(), [*theirs.values(), copies])

    def loss(weights, x):
        return total(flat(functional_call(layer, weights, (x, None, [3, 2]))))

    assert_close(vmap(grad(loss), (0, None))(weights, x).values(), expected[:-1])
    assert_close(tree_leaves(vmap(grad(loss, (0, 1)), (0, None))(weights, x)), expected)


def test_only_some_weights_need_be_stacked(device, no_loop):
    (layer, weights), x = ensemble("lstm", device, num_layers=2), torch.randn(3, 2, 5, device=device)
    some = {"weight_hh_l0": weights["weight_hh_l0"]}

    def outputs(own):
        return flat(functional_call(layer, own, (pack_padded_sequence(x, [1, 3], enforce_sorted=False),)))

    leaves = [*some.values(), layer.weight_ih_l0, layer.bias_hh_l1]
    assert_close(with_gradients(vmap(outputs)(some), leaves), with_gradients(one_by_one(outputs, some), leaves))


def test_recurrence_multiplies_its_groups(device, no_loop):
    shapes = [(3, 4, 2, 2, 20), (3, 2, 20, 5), (3, 2, 20), (3, 2, 20), (3, 2, 5), (3, 2, 5)]
    tensors = [torch.randn(shape, device=device, requires_grad=True) for shape in shapes]

    def outputs(gates, weight, bias, *norms):
        return flat(elman.torch.recurrence("lstm", gates, weight, bias, layer_norm=norms, lengths=[4, 2]))

    expected = with_gradients(one_by_one(outputs, *tensors), tensors)
    assert_close(with_gradients(vmap(outputs)(*tensors), tensors), expected)


@pytest.mark.parametrize("kind", ["lstm", "heads", "normalised gru"])
def test_a_nan_in_one_member_reaches_no_other(kind, device, no_loop):
    (layer, weights), x = ensemble(kind, device, num_layers=2, bidirectional=True), torch.randn(4, 2, 5, device=device)
    gradients_and_losses = vmap(torch.func.grad_and_value(lambda own: total(flat(functional_call(layer, own, (x,))))))
    spoilt = copy.deepcopy(weights)
    spoilt["weight_hh_l0"].detach()[1, 0, 0] = torch.nan
    found, expected = (tree_leaves(gradients_and_losses(each)) for each in (spoilt, weights))
    assert found[-1][1].isnan()
    assert_equal([each[::2] for each in found], [each[::2] for each in expected])


def test_dropout_follows_vmaps_randomness(device, no_loop):
    (layer, weights), x = ensemble("gru", device, 1, num_layers=2, dropout=0.5), torch.randn(4, 2, 5, device=device)
    twins = {name: each.expand(2, *each.shape[1:]) for name, each in weights.items()}
    same, different = (
        vmap(lambda own: functional_call(layer, own, (x,))[0], randomness=how)(twins) for how in ("same", "different")
    )
    assert_close(same[0], same[1])
    assert (different[0] - different[1]).abs().max() > 0.01 and (same[0] - layer.eval()(x)[0]).abs().max() > 0.01


def test_autocast_gives_its_type(device, no_loop):
    (layer, weights), x = ensemble("heads", device, num_layers=2), torch.randn(4, 2, 5, device=device)
    outputs = vmap(lambda own: flat(functional_call(layer, own, (x,))))
    found = torch.autocast(device, torch.float16)(outputs)(weights)
    assert [each.dtype for each in found] == [torch.float16] * 2 + [torch.float32] * 3
    leaves = list(weights.values())
    assert_close(with_gradients(found, leaves), with_gradients(outputs(weights), leaves), 1e-2)


def _curvature(outputs, weights, x):
    return vmap(grad(lambda own: total(grad(lambda own: total(outputs(own, x)))(own).values())))(weights)


def _curvature_by_autograd(outputs, weights, x):
    leaves = list(weights.values())
    first = torch.autograd.grad(total(vmap(outputs, (0, None))(weights, x)), leaves, create_graph=True)
    return torch.autograd.grad(total(first), leaves)


def _batched_gradients(outputs, weights, x):
    y = vmap(outputs, (0, None))(weights, x)[0]
    return torch.autograd.grad(y, list(weights.values()), torch.stack([y, y.cos()]).detach(), is_grads_batched=True)


BEYOND_THE_ENGINE = {
    "second derivatives": _curvature,
    "second derivatives by autograd": _curvature_by_autograd,
    "batched gradients": _batched_gradients,
    "jacobian": lambda outputs, weights, x: vmap(lambda own: jacrev(lambda x: outputs(own, x)[1])(x))(weights),
    "forward mode": lambda outputs, weights, x: vmap(lambda own: jvp(lambda x: outputs(own, x), (x,), (x,)))(weights),
    "own lengths": lambda outputs, weights, x: vmap(outputs, (0, None, 0))(weights, x, torch.tensor([[3, 1], [2, 2]])),
    "rows too": lambda outputs, weights, x: vmap(vmap(outputs, (None, 1)), (0, None))(weights, x),
}


@pytest.mark.parametrize("case", BEYOND_THE_ENGINE)
def test_other_transforms_agree_with_float64(case, device):
    (layer, weights), x = ensemble("heads", device, 2), torch.randn(3, 2, 5, device=device)

    def outputs(own, x, lengths=None):
        return flat(functional_call(layer, own, (x, None, lengths)))

    found, expected = (BEYOND_THE_ENGINE[case](outputs, *each) for each in ((weights, x), exact((weights, x))))
    assert_close(tree_leaves(found), tree_leaves(expected))


def test_projections_and_recurrent_dropout_take_the_loop(device):
    for options in ({"proj_size": 4}, {"recurrent_dropout": 0.5}):
        (layer, weights), x = ensemble("lstm", device, **options), torch.randn(3, 2, 5, device=device)

        def outputs(own, layer=layer, x=x):
            torch.manual_seed(1)
            return flat(functional_call(layer, own, (x,)))

        assert_close(vmap(outputs, randomness="same")(weights), one_by_one(outputs, weights))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU, nn.RNN])
def test_enable_serves_an_ensemble_of_pytorchs_own_layers(kind, device, no_loop):
    layers = [kind(5, 9, 2, bidirectional=True, device=device) for _ in range(3)]
    weights, x = stack_module_state(layers)[0], torch.randn(3, 3, 2, 5, device=device)
    theirs, skeleton = exact(weights), copy.deepcopy(layers[0]).cpu()

    def loss(own, x):
        return total(flat(functional_call(skeleton, own, (x,))))

    losses = one_by_one(loss, theirs, exact(x))
    with torch.backends.cudnn.flags(enabled=False), elman.torch.enable():  # For cuDNN, the module asks for addresses.
        assert_close(vmap(loss)(weights, x), losses)
        assert_close(vmap(grad(loss))(weights, x).values(), torch.autograd.grad(losses.sum(), list(theirs.values())))
    assert elman.torch.report().served == elman.torch.report().total() == 2
