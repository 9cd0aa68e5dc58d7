"""The layers that torch.nn lacks: SLSTM, and the options layer_norm and cell_clip."""

import copy
import io
import pickle

import pytest
import torch
from equations import cell_of, drawn_state, run_layers
from layers import FURTHER_LAYERS, as_hx, everything, exact_weights, make_layer, torchscript
from support import assert_close, assert_equal, flat, with_gradients
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils._pytree import tree_leaves

import elman.torch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")

#: One of each feature, with the word that names it in an error.
NAMED = {"heads": "SLSTM", "normalised gru": "layer_norm", "clipped": "cell_clip"}


def drawn_input():
    return torch.randn(4, 3, 5).double().requires_grad_()


@pytest.mark.parametrize("options", [{"bidirectional": True}, {"reverse": (True, False), "bias": False}], ids=str)
@pytest.mark.parametrize("kind", FURTHER_LAYERS)
def test_layers_follow_the_equations_with_all_that_a_call_takes(kind, options, device):
    layer = make_layer(kind, device, num_layers=2, batch_first=True, **options)
    cell, sublayers, weights, x = cell_of(layer), 2 + 2 * layer.bidirectional, exact_weights(layer), drawn_input()
    state, fresh = drawn_state(cell, sublayers, 3, 9), drawn_state(cell, 4, sublayers, 3, 9)
    lengths, resets = [4, 0, 3], torch.tensor([[0, 0, 1, 0], [1, 1, 0, 0], [1, 1, 0, 1]]).bool()
    outputs, cells = run_layers(layer, weights, x, state, lengths, resets.T, fresh)
    expected = with_gradients(outputs + cells, [x, *state, *fresh, *weights.values()])
    for dtype in (torch.float32, torch.float64):
        hx, reset_states = (as_hx([each.to(device, dtype) for each in which]) for which in (state, fresh))
        given = x.to(device, dtype).transpose(0, 1), hx, lengths, resets, reset_states, cell != "gru"
        y, *others = tree_leaves(layer.to(dtype)(*given))
        assert_close(with_gradients([y.transpose(0, 1), *others], [x, *state, *fresh, *layer.parameters()]), expected)


@pytest.mark.parametrize("kind", FURTHER_LAYERS)
def test_packed_unbatched_and_stepped_input(kind, device):
    layer, x, lengths = make_layer(kind, device, num_layers=2), drawn_input(), [2, 4, 3]
    weights, ours = exact_weights(layer), x.to(device, torch.float32)
    outputs = run_layers(layer, weights, x, lengths=lengths)[0]
    packed = layer(pack_padded_sequence(ours, lengths, enforce_sorted=False))
    found = [pad_packed_sequence(packed[0])[0], *flat(packed)[1:]]
    assert_close(with_gradients(found, [x, *layer.parameters()]), with_gradients(outputs, [x, *weights.values()]))

    state, steps = None, []
    for each in x.to(device, torch.float32)[:, 1].split(1):
        y, state = layer(each, state)
        steps.append(y)
    found, whole = flat((torch.cat(steps), state)), [each[:, 1] for each in run_layers(layer, weights, x)[0]]
    assert_close(with_gradients(found, [x, *layer.parameters()]), with_gradients(whole, [x, *weights.values()]))


@pytest.mark.parametrize("kind", FURTHER_LAYERS)
def test_second_derivatives(kind, device):
    layer, x = make_layer(kind, device), drawn_input()
    weights = exact_weights(layer)

    def curvature(outputs, leaves):
        return with_gradients(with_gradients(outputs, leaves, create_graph=True)[len(outputs) :], leaves)

    found = curvature(flat(layer(x.to(device, torch.float32))), [x, *layer.parameters()])
    assert_close(found, curvature(run_layers(layer, weights, x)[0], [x, *weights.values()]))


@pytest.mark.parametrize("kind", NAMED)
def test_dropout_has_the_same_masks_in_float64(kind, device):
    layer = make_layer(kind, device, num_layers=2, bidirectional=True, dropout=0.3, recurrent_dropout=0.3)
    x, results = torch.randn(4, 3, 5), []
    for each in (layer, copy.deepcopy(layer).double(), copy.deepcopy(layer).eval()):
        torch.manual_seed(1)
        results.append(everything(each, x))
    assert_close(*results[:2])
    assert (results[0][0] - results[2][0]).abs().max() > 0.01


def test_a_clipped_cell_can_be_projected(device):
    layer, x = make_layer("clipped", device, proj_size=4), torch.randn(6, 3, 5)
    exact = copy.deepcopy(layer).cpu().double()

    def by_cell(x):
        h, c, ys = x.new_zeros(3, 4), x.new_zeros(3, 9), []
        for step in x:
            terms = step @ exact.weight_ih_l0.T + h @ exact.weight_hh_l0.T + exact.bias_ih_l0 + exact.bias_hh_l0
            i, f, g, o = terms.chunk(4, 1)
            c = (f.sigmoid() * c + i.sigmoid() * g.tanh()).clip(-0.3, 0.3)
            ys.append(h := (o.sigmoid() * c.tanh()) @ exact.weight_hr_l0.T)
        assert (c.abs() == 0.3).any()
        return torch.stack(ys), (h[None], c[None])

    assert_close(everything(layer, x), everything(exact, x, by_cell))


def test_in_16_bits_the_slstm_keeps_its_c_n_and_m_in_float32(device):
    layer, x = make_layer("heads", device), torch.randn(6, 3, 5, device=device).half()
    with torch.no_grad():
        layer.bias_ih_l0.view(3, 4, 3)[:, 0] += 90
        expected = flat(layer.half().float()(x.float()))
        with torch.autocast(device, torch.float16):
            assert [each.dtype for each in flat(layer(x))] == [torch.float16] * 2 + [torch.float32] * 3
        found = flat(layer.half()(x[3:], layer(x[:3])[1]))
    assert_close(found[:-1], [expected[0][3:], *expected[1:-1]], 1e-2)
    assert (found[-1] - expected[-1]).abs().max() < 1e-2  # In float16, values near 90 lie 0.06 apart.


@pytest.mark.parametrize("kind", ["heads", "normalised and clipped"])
def test_compiled_and_exported_layers_give_the_same_bits(kind, device):
    torch.compiler.reset()
    layer, x = make_layer(kind, device, bidirectional=True), torch.randn(4, 3, 5, device=device)
    compiled = torch.compile(layer, fullgraph=True, backend="aot_eager")
    hx = tuple(each.detach() for each in layer(x)[1])
    assert_equal(everything(layer, x, compiled, hx=hx), everything(layer, x, hx=hx))
    assert_equal(flat(torch.export.export(layer, (x,)).module()(x)), flat(layer(x)))


@pytest.mark.parametrize("kind", NAMED)
def test_a_trace_keeps_the_arithmetic(kind):
    layer, x = make_layer(kind, "cpu"), torch.randn(4, 3, 5)
    assert_equal(flat(torchscript("trace")(layer, (x,))(2 * x)), flat(layer(2 * x)))


@pytest.mark.parametrize("kind", NAMED)
def test_what_would_drop_the_arithmetic_refuses_by_name(kind):
    model = nn.Sequential(elman.torch.GRU(5, 5), make_layer(kind, "cpu"))
    attempts = [
        lambda: elman.torch.revert(model),
        model[1].__prepare_scriptable__,
        lambda: torch.onnx.export(model[1], (torch.randn(4, 3, 5),), io.BytesIO(), dynamo=False),
    ]
    for attempt in attempts:
        with pytest.raises(elman.Error, match=NAMED[kind]):
            attempt()
    assert type(model[0]) is elman.torch.GRU


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_quantisation_drops_no_option():
    for name, value in {"layer_norm": True, "cell_clip": 1, "reverse": True}.items():
        model = nn.Sequential(elman.torch.LSTM(5, 9, **{name: value}))
        with pytest.raises(elman.Error, match=name):
            torch.ao.quantization.quantize_dynamic(model)
        assert getattr(torch.ao.quantization.quantize_dynamic(model, {nn.Linear})[0], name) == value
    assert (
        type(torch.ao.quantization.quantize_dynamic(nn.Sequential(make_layer("slstm", "cpu")))[0]) is elman.torch.SLSTM
    )


@pytest.mark.parametrize("kind", FURTHER_LAYERS)
def test_pickles_and_state_dicts_keep_everything(kind):
    layer, other, x = make_layer(kind, "cpu", num_layers=2), make_layer(kind, "cpu", num_layers=2), torch.randn(4, 3, 5)
    other.load_state_dict(layer.state_dict())
    for each in (other, pickle.loads(pickle.dumps(layer))):
        assert_equal(everything(each, x), everything(layer, x))
    assert all(f"{name}={value}" in repr(layer) for name, value in FURTHER_LAYERS[kind][1].items())


def test_gains_start_at_one_and_come_and_go_with_the_option():
    torch.manual_seed(1)
    theirs = nn.LSTM(5, 9, bidirectional=True)
    torch.manual_seed(1)
    ours = elman.torch.LSTM(5, 9, bidirectional=True, layer_norm=True)
    norms = {"gain_ih": torch.ones(36), "gain_hh": torch.ones(36), "gain_c": torch.ones(9), "bias_c": torch.zeros(9)}
    expected = theirs.state_dict() | {f"{name}_l0{way}": norms[name] for way in ("", "_reverse") for name in norms}
    converted = elman.torch.convert(copy.deepcopy(theirs))
    converted.layer_norm = True
    for layer in (ours, converted):
        assert list(layer.state_dict()) == list(expected)
        assert_equal(list(layer.parameters()), expected.values())
    ours.reset_parameters()
    assert_equal([ours.gain_hh_l0, ours.bias_c_l0_reverse], [norms["gain_hh"], norms["bias_c"]])
    converted.layer_norm = False
    assert vars(elman.torch.revert(converted)).keys() == vars(theirs).keys()
    assert list(converted.state_dict()) == list(theirs.state_dict())


def test_a_model_files_unit_parameters_load_as_the_gains():
    layer, other = make_layer("normalised lstm", "cpu"), make_layer("normalised lstm", "cpu")
    state = nn.Sequential(layer).state_dict()
    names = ["0.gain_ih_l0", "0.gain_hh_l0", "0.gain_c_l0", "0.bias_c_l0"]
    state["0.unit_parameters_l0"] = torch.cat([state.pop(name) for name in names])
    nn.Sequential(other).load_state_dict(state)
    assert_equal(list(other.parameters()), layer.parameters())


def test_a_derived_class_may_have_a_module_named_layer_norm():
    class Normed(elman.torch.GRU):
        def __init__(self):
            super().__init__(5, 9)
            self.layer_norm = nn.LayerNorm(9)

        def forward(self, x):
            return self.layer_norm(super().forward(x)[0])

    ours, theirs, x = Normed(), nn.GRU(5, 9), torch.randn(4, 3, 5)
    theirs.load_state_dict(ours.state_dict(), strict=False)
    assert_close(ours(x), nn.functional.layer_norm(theirs(x)[0], (9,)))


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: elman.torch.SLSTM(5, 9, heads=2), "must divide hidden_size"),
        (lambda: elman.torch.SLSTM(5, 9)(torch.zeros(4, 5), (torch.zeros(1, 9),) * 2), r"\(h, c, n, m\)"),
        (lambda: elman.torch.SLSTM(5, 9)(torch.zeros(4, 5), (*torch.zeros(3, 1, 9), torch.zeros(9))), "stabiliser"),
        (lambda: elman.torch.LSTM(5, 9, cell_clip=-1), "positive number"),
        (lambda: elman.torch.LSTM(5, 9, layer_norm=1), "True or False"),
        (lambda: setattr(elman.torch.GRU(5, 9), "cell_clip", 1), "only the LSTM"),
        (lambda: setattr(elman.torch.SLSTM(5, 9), "layer_norm", True), "only the LSTM and the GRU"),
    ],
)
def test_a_mistake_is_named(attempt, message):
    with pytest.raises(elman.Error, match=message):
        attempt()
