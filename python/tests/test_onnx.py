import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from support import KEPT_MODELS, PlainNetwork, assert_close, assert_equal, flat, run_program, train

import elman


def export(model, folder):
    path = folder / "model.onnx"
    run_program("export", model, "--onnx", path)
    return str(path)


def run(path, network, inputs, lengths, previous=None, **states):
    """Takes what the network reads, and gives what it writes, batch-major."""
    if network.metadata.get("reverse_source") == "true":
        inputs = torch.stack([torch.cat([row[:n].flip(0), row[n:]]) for row, n in zip(inputs, lengths, strict=True)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    zeros = torch.zeros(int(network.metadata["layers"]), len(lengths), int(network.metadata["hidden"]))
    feeds = {"tokens": inputs.transpose(0, 1), "lengths": torch.tensor(lengths), "h0": zeros, "c0": zeros, **states}
    feeds |= {"frames": feeds["tokens"], "previous": None if previous is None else previous.T}
    results = session.run(None, {each.name: feeds[each.name].contiguous().numpy() for each in session.get_inputs()})
    first, *rest = map(torch.from_numpy, results)
    return first.transpose(0, 1) if first.dim() == 3 else first, *rest


def check_at_several_sizes(model, folder):
    path, network = export(model, folder), PlainNetwork(model)
    for steps, lengths in [(5, [5]), (9, [4, 9, 1]), (1, [1, 1]), (30, [7, 2, 25, 3, 11])]:
        inputs, previous, expected = network.batch(steps, lengths)
        assert_close(run(path, network, inputs, lengths, previous)[0], expected, 1e-5)


def test_gates_and_both_biases_survive_at_any_length_and_batch(model_file, tmp_path):
    check_at_several_sizes(model_file, tmp_path)


@pytest.mark.parametrize("name", ["lm", "tag", "tag-output", "classify", "series-mse", "seq2seq"])
def test_models_of_the_first_format_export(name, tmp_path):
    check_at_several_sizes(KEPT_MODELS / f"{name}.safetensors", tmp_path)


def test_it_agrees_with_the_engine_on_empty_rows_too(model_file, tmp_path):
    network, lengths = PlainNetwork(model_file), [3, 0, 6]
    inputs, previous, _ = network.batch(6, [6, 6, 6])
    targets = previous[:, 1:] if network.architecture == "encoder-decoder" else None
    expected = elman.load(model_file, device="cpu").logits(inputs, lengths, targets=targets)
    assert_close(run(export(model_file, tmp_path), network, inputs, lengths, previous)[0], torch.tensor(expected), 1e-5)


@pytest.mark.parametrize("recipe", ["lm-lstm", "tag-tanh", "seq2seq-gru"])
def test_heads_become_one_wide_matrix(recipe, tmp_path):
    plain = train(recipe, tmp_path, "--hidden", 6)
    network, lengths = PlainNetwork(plain), [3, 0, 6]  # It only makes the inputs.
    inputs, previous, _ = network.batch(6, [6, 6, 6])
    targets = previous[:, 1:] if network.architecture == "encoder-decoder" else None
    model = train(recipe, tmp_path, "--hidden", 6, "--heads", 3)
    expected = elman.load(model, device="cpu").logits(inputs, lengths, targets=targets)
    assert_close(run(export(model, tmp_path), network, inputs, lengths, previous)[0], torch.tensor(expected), 1e-5)


def test_the_file_is_valid_and_has_the_standard_operators_and_the_metadata(model_file, tmp_path):
    model, metadata = onnx.load(export(model_file, tmp_path)), PlainNetwork(model_file).metadata
    onnx.checker.check_model(model, full_check=True)
    assert {each.key: each.value for each in model.metadata_props} == {
        key: value
        for key, value in metadata.items()
        if key not in ("checksum", "frame_statistics", "target_statistics", "reverse_source")
    }
    operator = {"lstm": "LSTM", "gru": "GRU"}.get(metadata["cell"], "RNN")
    stacks = {"output-recurrence": 0, "encoder-decoder": 2}.get(metadata["architecture"], 1)
    assert [node.op_type for node in model.graph.node].count(operator) == stacks * int(metadata["layers"])
    assert [axis.dim_param for axis in model.graph.input[0].type.tensor_type.shape.dim[:2]] == ["T", "B"]


def test_a_language_model_carries_its_state(tmp_path):
    model = train("lm-lstm", tmp_path)
    path, network = export(model, tmp_path), PlainNetwork(model)
    vocabulary = json.loads(network.metadata["vocabulary"])
    tokens = torch.tensor([[len(vocabulary["specials"]) + vocabulary["tokens"].index(each) for each in "the café"]] * 2)
    first, h, c = run(path, network, tokens[:, :3], [3, 3])
    second, hn, cn = run(path, network, tokens[:, 3:], [5, 0], h0=h, c0=c)
    assert_close(torch.cat([first[0], second[0]]), network(tokens[0]), 1e-5)
    assert_close([hn[:, 0], cn[:, 0]], flat(network.rnn(network.embedding(tokens[0])))[1:], 1e-5)
    assert_equal([hn[:, 1], cn[:, 1]], [h[:, 1], c[:, 1]])
    assert np.count_nonzero(second[1]) == 0


def test_a_failed_export_says_why_and_loses_nothing(tmp_path):
    model, out = tmp_path / "model", tmp_path / "out.onnx"
    shutil.copy(KEPT_MODELS / "lm.safetensors", model)
    sound = model.read_bytes()
    run_program("export", model, "--onnx", out)
    earlier = out.read_bytes()
    (tmp_path / "cut").write_bytes(sound[:-9])
    for arguments, status, cause in [
        ([model], 2, "--onnx"),
        ([model, "--onnx", tmp_path / "." / "model"], 2, "overwrite the model"),
        ([model, "--onnx", tmp_path / "absent" / "out.onnx"], 1, "absent"),
        ([tmp_path / "cut", "--onnx", out], 1, "cut"),
        ([model, "--onnx", tmp_path / "cut"], 2, "--overwrite"),
    ]:
        result = run_program("export", *arguments, check=False)
        assert (result.returncode, len(result.stderr.splitlines())) == (status, 1)
        assert cause in result.stderr
    assert (model.read_bytes(), out.read_bytes()) == (sound, earlier)
