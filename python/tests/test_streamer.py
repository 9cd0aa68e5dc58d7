"""elman.Streamer, against PyTorch's layers."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from support import KEPT_MODELS, LAYERS, assert_close, flat

import elman
import elman.torch
from elman import _dlpack


def layer_of(kind, inputs=5, hidden=7, layers=2, **options):
    name, own = LAYERS[kind]
    return getattr(torch.nn, name)(inputs, hidden, layers, **own, **options).requires_grad_(False)


def streamer_of(weights, **options):
    return elman.Streamer(weights, **{"device": "cpu", "threads": 1, **options})


def save_file(*arguments):
    pytest.importorskip("safetensors.torch").save_file(*arguments)


def error_of(got, wanted):
    return np.linalg.norm(got - wanted.numpy()) / np.linalg.norm(wanted.numpy())


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("bidirectional", [False, True])
def test_outputs_and_states_are_pytorchs(kind, bidirectional, device):
    layer, x = layer_of(kind, bidirectional=bidirectional), torch.randn(6, 3, 5)
    state = layer(torch.randn(2, 3, 5))[1]
    cell = kind if kind in ("tanh", "relu") else None
    streamer = streamer_of(layer.state_dict(), cell=cell, batch=3, device=device, precision="fp32")
    streamer.state = state
    y = np.concatenate([streamer(piece.numpy()) for piece in x.split(6 if bidirectional else [1, 0, 3, 2])])
    got = [y, *(streamer.state if streamer.cell == "lstm" else [streamer.state])]
    assert_close([torch.from_numpy(each) for each in got], flat(layer(x, state)), 1e-5)


@pytest.mark.parametrize("kind", ["lstm", "gru"])
@pytest.mark.parametrize(("precision", "limit"), [("fp32", 1e-5), ("int8", 2e-2)])
def test_trained_weights_keep_their_outputs_over_a_long_stream(kind, precision, limit):
    layer = layer_of(kind, 3, 48).requires_grad_(True)
    optimiser = torch.optim.Adam(layer.parameters(), 0.03)
    for _ in range(60):  # It learns a slow running mean, for which its gates must saturate.
        x = torch.randn(24, 8, 3)
        optimiser.zero_grad()
        (layer(x)[0][..., :3] - (x.cumsum(0) / 4).tanh()).square().mean().backward()
        optimiser.step()
    x = torch.randn(500, 1, 3)
    streamer = streamer_of(layer.state_dict(), precision=precision)
    y = np.concatenate([streamer(step) for step in x[:, None].numpy()])
    assert error_of(y, layer.double()(x.double())[0].detach()) <= limit


def test_layer_norm_is_read_whole_or_in_parts_and_never_passed_over():
    weights, x = layer_of("gru", layers=1).state_dict(), torch.randn(3, 1, 5)
    gains = {"gain_ih_l0": torch.rand(21), "gain_hh_l0": torch.rand(21)}
    h, wanted = torch.zeros(1, 7), []
    for step in x:
        u, w = (
            torch.nn.functional.layer_norm(
                fed @ weights[f"weight_{side}"].T, [21], gains[f"gain_{side}"], weights[f"bias_{side}"]
            )
            for fed, side in [(step, "ih_l0"), (h, "hh_l0")]
        )
        r, z = (u + w)[:, :14].sigmoid().chunk(2, 1)
        wanted.append(h := (1 - z) * (u[:, 14:] + r * w[:, 14:]).tanh() + z * h)
    for norm in (gains, {"unit_parameters_l0": torch.cat(list(gains.values()))}):
        streamer = streamer_of(weights | norm)
        assert (streamer.cell, streamer.layer_norm) == ("gru", True)
        assert error_of(streamer(x), torch.stack(wanted)) <= 1e-5
    for others, cell, words in [
        (weights | {"gain_ih_l0": gains["gain_ih_l0"]}, None, "gain_hh_l0. is missing"),
        (weights | gains | {"bias_c_l0": torch.zeros(7)}, None, "bias_c_l0. has no place"),
        (layer_of("tanh").state_dict() | gains, "tanh", "gain_hh_l0. has no place"),
    ]:
        with pytest.raises(elman.Error, match=words):
            streamer_of(others, cell=cell)


def test_the_parts_of_a_layer_norm_are_shared_among_the_heads():
    path = KEPT_MODELS.parent / "format-4/tag-norm.safetensors"
    weights = pytest.importorskip("safetensors.torch").load_file(path)
    parts = weights.pop("rnn.unit_parameters_l0").view(2, -1).split([12, 12, 3, 3], 1)
    names = ["gain_ih", "gain_hh", "gain_c", "bias_c"]
    weights |= {f"rnn.{name}_l0": part.flatten() for name, part in zip(names, parts, strict=True)}
    whole, in_parts = streamer_of(path, prefix="rnn."), streamer_of(weights, prefix="rnn.", cell="lstm")
    x = torch.randn(4, 1, whole.input_size)
    assert np.array_equal(in_parts(x), whole(x))


def test_weights_in_heads_need_their_cell():
    weights = pytest.importorskip("safetensors.torch").load_file(KEPT_MODELS.parent / "format-4/lm-slstm.safetensors")
    for options, words in [({}, "suits no cell.*heads"), ({"heads": 2}, "lstm or slstm")]:
        with pytest.raises(elman.Error, match=words):
            streamer_of(weights, prefix="rnn.", **options)
    streamer = streamer_of(weights, prefix="rnn.", cell="slstm")
    assert (streamer.cell, streamer.heads, len(streamer.state)) == ("slstm", 2, 4)


def test_a_tensor_marks_an_slstm_of_one_head():
    layer = elman.torch.SLSTM(3, 5)
    layer.load_state_dict(dict(layer.named_parameters()))
    weights = layer.state_dict()
    assert streamer_of(weights).cell == "slstm"
    with pytest.raises(elman.Error, match="marks the weights"):
        streamer_of(weights, cell="lstm")


def test_int8_gives_more_bits_to_a_narrow_input_and_to_large_weights():
    weights = layer_of("gru", 8, 64).state_dict()
    weights["weight_hh_l1"] *= 20
    first, second = streamer_of(weights, precision="int8").describe().splitlines()
    assert "weight_ih in fp32, weight_hh in int8" in first
    assert "weight_ih in int8, weight_hh in int16" in second


def test_rows_are_reset_by_number_or_by_mask_and_a_length_of_zero_keeps_one():
    streamer = streamer_of(layer_of("gru").state_dict(), batch=4)
    for rows, zeroed in [(1, [1]), ([0, 3], [0, 3]), (np.arange(4) > 1, [2, 3]), ([], []), (None, [0, 1, 2, 3])]:
        streamer(np.ones((1, 4, 5)))
        streamer.reset(rows)
        assert np.flatnonzero(~streamer.state.any((0, 2))).tolist() == zeroed
    y = streamer(np.ones((2, 4, 5)), [2, 0, 1, 0])
    assert y.any(2).T.tolist() == [[True, True], [False, False], [True, False], [False, False]]
    assert streamer.state.any((0, 2)).tolist() == [True, False, True, False]


def test_any_form_of_x_gives_the_same_outputs():
    streamer, x = streamer_of(layer_of("lstm").state_dict(), batch=2), torch.randn(3, 2, 5).numpy()
    wanted, read_only, out = streamer(x), x.copy(), np.empty((3, 2, 7), np.float32)
    read_only.flags.writeable = False
    for form in [read_only, np.asfortranarray(x), x.astype(">f8"), x.tolist(), torch.tensor(x, requires_grad=True)]:
        streamer.reset()
        assert np.array_equal(streamer(form), wanted)
    streamer.reset()
    assert streamer(x, out=out) is out
    assert np.array_equal(out, wanted)


def test_a_bad_call_says_what_was_needed():
    streamer, x = streamer_of(layer_of("lstm", 7).state_dict(), batch=2), np.zeros((3, 2, 7), np.float32)
    for call, words in [
        (lambda: streamer(x[0]), r"x is \[2, 7\], and must be \[T, 2, 7\]"),
        (lambda: streamer(x, [4, 0]), r"lengths\[0\] is 4"),
        (lambda: streamer(x, out=x), "out overlaps x"),
        (lambda: streamer(x, out=x[:1].copy()), r"must be \[3, 2, 7\]"),
        (lambda: streamer.reset(-1), "from 0 to 1"),
        (lambda: setattr(streamer, "state", x[:2]), r"must be \[2, 2, 7\] and \[2, 2, 7\]"),
        (lambda: streamer_of(layer_of("relu").state_dict()), "tanh.* or .*relu"),
    ]:
        with pytest.raises(ValueError, match=words):
            call()


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_a_cell_is_found_among_the_other_tensors_of_any_file(dtype, tmp_path):
    cell, x = torch.nn.GRUCell(5, 7).to(dtype).requires_grad_(False), torch.randn(1, 1, 5)
    tensors = {f"decoder.rnn.{name}": each for name, each in cell.state_dict().items()} | {"steps": torch.tensor(7)}
    save_file(tensors, path := tmp_path / "model.safetensors", {"checksum": "another program's"})
    for weights, prefix in [(path, "decoder.rnn."), (path, "decoder.rnn"), (tensors, "decoder.rnn.")]:
        assert error_of(streamer_of(weights, prefix=prefix)(x)[0], cell.float()(x[0])) <= 1e-5
        with pytest.raises(elman.Error, match='give the prefix "decoder.rnn."'):
            streamer_of(weights)


def test_a_damaged_file_gets_an_error_that_names_the_tensor(tmp_path):
    weights, path = layer_of("gru").state_dict(), tmp_path / "model.safetensors"
    for changed, words in [
        (weights["weight_hh_l1"].to(torch.int8), "weight_hh_l1.* has type .I8"),
        (weights["weight_hh_l1"].T.contiguous(), r"weight_hh_l1. is \[7, 21\], and must be \[21, 7\]"),
        (weights["weight_hh_l1"] * torch.nan, "weight_hh_l1. holds -?nan"),
    ]:
        save_file(weights | {"weight_hh_l1": changed}, path)
        with pytest.raises(elman.Error, match=words):
            streamer_of(path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(elman.Error, match="cut short, in tensor .weight_ih_l1"):
        streamer_of(path)


def test_our_own_file_is_held_to_its_checksum(tmp_path):
    stored, path = bytearray((KEPT_MODELS / "lm.safetensors").read_bytes()), tmp_path / "model.safetensors"
    assert streamer_of(KEPT_MODELS / "lm.safetensors", prefix="rnn.").num_layers >= 1
    stored[-4] ^= 1
    path.write_bytes(stored)
    with pytest.raises(elman.Error, match="checksum does not match"):
        streamer_of(path, prefix="rnn.")


def test_dlpack_lends_only_dense_float32():
    class Lender:
        def __init__(self, array):
            self.__dlpack__ = lambda stream: array.__dlpack__()

    array = np.zeros((4, 2, 3), np.float32)[1:]
    assert _dlpack.borrow("x", Lender(array))[:2] == (array.ctypes.data, (3, 2, 3))
    with pytest.raises(ValueError, match="must be contiguous"):
        _dlpack.borrow("x", Lender(array[:, :, :2]))
    with pytest.raises(TypeError, match="must hold float32"):
        _dlpack.borrow("x", Lender(array.astype(np.int32)))


def test_cuda_arrays_are_read_and_written_in_place(cuda):
    layer, x, out = layer_of("lstm"), torch.randn(4, 1, 5), torch.empty(4, 1, 7, device=cuda)
    streamer = streamer_of(layer.state_dict(), device=cuda, precision="fp32")
    assert_close(streamer(x.to(cuda), out=out), layer(x)[0], 1e-5)


def test_the_example_runs():
    example = Path(__file__).parents[2] / "examples/streaming.py"
    if not example.exists():
        pytest.skip("it needs the examples")
    runpy.run_path(str(example))["main"]()
