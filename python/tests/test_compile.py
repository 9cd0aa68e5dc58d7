"""The operators, and the tools that record them."""

import io

import pytest
import torch
from layers import LanguageModel, everything, make_layer, make_pair, trained
from support import LAYERS, assert_close, assert_equal, flat
from torch.nn.utils.rnn import pack_padded_sequence
from torch.utils._python_dispatch import TorchDispatchMode

import elman.torch

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")


@pytest.fixture(autouse=True)
def _nothing_compiled():
    torch.compiler.reset()


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "elman":
            self.calls.append((operator, args))
        return operator(*args, **(kwargs or {}))


def check_operators(work, names):
    with Recorder() as recorder:
        work()
    assert [operator.name() for operator, _ in recorder.calls] == names
    # opcheck compares the saved bytes too. Their gaps are never written, and this makes PyTorch fill them.
    torch.use_deterministic_algorithms(True, warn_only=True)
    for index, (operator, arguments) in enumerate(recorder.calls):
        arguments = torch.utils._pytree.tree_map_only(
            torch.Tensor,
            lambda each, first=index == 0: each.detach().requires_grad_(first and each.is_floating_point()),
            arguments,
        )
        assert set(torch.library.opcheck(operator, arguments).values()) == {"SUCCESS"}


@pytest.mark.parametrize("kind", LAYERS)
def test_the_layers_pass_opcheck(kind, device):
    full = {"num_layers": 2, "dropout": 0.3, "recurrent_dropout": 0.2, "bidirectional": True, "batch_first": True}
    layer = make_pair(kind, device, **{"lstm": full, "relu": {"bias": False}}.get(kind, {}))[0]
    state = torch.randn(4, 3, 7, device=device, requires_grad=True)
    resets = torch.rand(3, 4) < 0.3
    arguments = {
        "lstm": {"hx": (state, state + 1), "lengths": [4, 0, 2], "resets": resets},
        "gru": {"lengths": [1, 3, 2, 3]},
    }.get(kind, {})
    check_operators(lambda: everything(layer, torch.randn(3, 4, 5), **arguments), ["elman::rnn", "elman::rnn_backward"])


def test_the_slstm_passes_opcheck(device):
    layer = make_layer("heads", device)
    check_operators(lambda: everything(layer, torch.randn(3, 4, 5)), ["elman::rnn", "elman::rnn_backward"])


@pytest.mark.parametrize(("reduction", "biased", "calls"), [("mean", True, 1), ("sum", False, 1), ("none", True, 2)])
def test_the_loss_passes_opcheck(reduction, biased, calls, device):
    hidden, weight, bias = (torch.randn(size, device=device, requires_grad=True) for size in [(4, 6), (9, 6), 9])
    inputs = hidden, weight, bias if biased else None, torch.tensor([1, -100, 8, 0], device=device)
    check_operators(
        lambda: elman.torch.linear_cross_entropy(*inputs, reduction=reduction).sum().backward(),
        ["elman::linear_cross_entropy"] * calls,
    )


def test_a_model_compiles_whole_and_then_serves_any_size(device):
    model = LanguageModel().to(device)
    compiled = torch.compile(model, fullgraph=True)
    for index, (rows, steps) in enumerate([(3, 6), (4, 9), (2, 40), (21, 3)]):
        inputs = torch.randint(13, (rows, steps + 1), device=device), torch.randint(steps + 1, (rows,), device=device)
        with torch._dynamo.config.patch(error_on_recompile=index > 1):
            assert_close(trained(model, compiled, *inputs), trained(model, model, *inputs))


@pytest.mark.parametrize("kind", ["tanh", "gru", "projected"])
def test_every_form_of_input_compiles(kind, device):
    layer = make_pair(kind, device, num_layers=2, dropout=0.3, bidirectional=True)[0]
    if kind == "tanh":
        layer.recurrent_dropout, layer.memory_budget = 0.2, 2**30
    compiled, x = torch.compile(layer, fullgraph=True, backend="aot_eager"), torch.randn(5, 3, 5)
    forms = {
        "tanh": [lambda call, x: call(x[:, 0]), lambda call, x: call(x, lengths=[5, 0, 2], resets=x[..., 0] > 0)],
        "gru": [lambda call, x: call(pack_padded_sequence(x, [4, 3, 1])), lambda call, x: call(x)],
        "projected": [
            lambda call, x: call(pack_padded_sequence(x, [2, 5, 1], enforce_sorted=False)),
            lambda call, x: torch.autocast(device, torch.bfloat16)(call)(x),
        ],
    }
    for form in forms[kind]:
        results = []
        for call in (compiled, layer):
            torch.manual_seed(1)
            results.append(everything(layer, x, lambda x, form=form, call=call: form(call, x)))
        assert_equal(*results)
    with torch.no_grad():
        assert_equal(flat(layer.eval()(x.to(device))), flat(compiled(x.to(device))))


def test_free_sizes_work_without_fullgraph_too(device):
    layer = make_pair("lstm", device)[0]
    compiled = torch.compile(layer, backend="aot_eager", dynamic=True)
    for x in (torch.randn(4, 3, 5), torch.randn(9, 2, 5)):
        assert_equal(everything(layer, x, compiled), everything(layer, x))


def test_export_records_the_operator_with_free_sizes(device):
    layer = make_pair("lstm", device)[0]
    example, x = torch.randn(4, 3, 5, device=device), torch.randn(9, 2, 5)
    free = {0: torch.export.Dim("T"), 1: torch.export.Dim("B")}
    with torch.no_grad():
        exported = torch.export.export(layer, (example,), dynamic_shapes=[free]).module()
    assert_equal(everything(exported, x), everything(layer, x))


def test_torchs_onnx_exporter_sees_its_own_layer():
    import onnxruntime  # Here, so that a machine without it can run the GPU's tests.

    layer, file, x = make_pair("lstm", "cpu", bidirectional=True)[0], io.BytesIO(), torch.randn(9, 2, 5)
    options = {"input_names": ["x"], "dynamic_axes": {"x": {0: "T", 1: "B"}}, "dynamo": False}
    torch.onnx.export(layer, (torch.randn(4, 1, 5),), file, **options)
    results = onnxruntime.InferenceSession(file.getvalue()).run(None, {"x": x.numpy()})
    assert_close(list(map(torch.from_numpy, results)), flat(layer(x)))


def test_cuda_graph_trees_replay_a_compiled_model(cuda):
    model = LanguageModel().to(cuda)
    compiled = torch.compile(model, fullgraph=True, mode="reduce-overhead")
    for _ in range(4):
        inputs = torch.randint(13, (3, 7), device=cuda), torch.randint(7, (3,), device=cuda)
        assert_close(trained(model, compiled, *inputs), trained(model, model, *inputs))


def test_graphs_compiled_for_another_build_are_not_reused(monkeypatch, tmp_path):
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path))
    layer, x = make_pair("gru", "cpu")[0], torch.randn(3, 4, 5)
    with monkeypatch.context() as other_build:
        saved_bytes = elman.torch._stack._saved_bytes
        other_build.setattr(elman.torch._stack, "BUILD", 0)
        other_build.setattr(elman.torch._stack, "_saved_bytes", lambda *arguments: saved_bytes(*arguments) + 256)
        with pytest.raises(AssertionError, match="expected size"):
            torch.compile(layer, fullgraph=True)(x)
    torch.compiler.reset()
    assert_close(torch.compile(layer, fullgraph=True)(x), layer(x))
