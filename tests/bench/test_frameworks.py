"""bench/frameworks.py on the CPU, at tiny sizes."""

import json
import sys
from pathlib import Path

import pytest
import torch

import elman.torch

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))

import framework_steps  # noqa: E402
import framework_streaming  # noqa: E402
import framework_timing  # noqa: E402
import framework_workloads  # noqa: E402
import frameworks  # noqa: E402


@pytest.fixture
def run(monkeypatch):
    def with_flags(*flags):
        monkeypatch.setattr(
            sys, "argv", ["frameworks.py", "--device=cpu", "--threads=1", "--seconds=1e-6", *map(str, flags)]
        )
        frameworks.main()

    return with_flags


def test_every_workload_is_checked_timed_and_recorded(run, tmp_path):
    run("--suite=workloads", "--rehearse", "--record", tmp_path / "lines")
    device, suite, *rows = lines = [json.loads(line) for line in (tmp_path / "lines").read_text().splitlines()]
    assert all(line["rehearsal"] for line in lines)
    assert device["machine"]["PyTorch"] == torch.__version__
    assert suite["rows"] == len(rows) == 18
    for row in rows:
        ours, theirs = row["measurements"]
        assert row["ratio"] == theirs["seconds"] / ours["seconds"]


def test_a_wrong_answer_is_not_timed(run, monkeypatch, capsys):
    forward = elman.torch.GRU.forward
    monkeypatch.setattr(elman.torch.GRU, "forward", lambda self, x: [1.01 * forward(self, x)[0]])
    with pytest.raises(SystemExit, match="elman gave a wrong answer"):
        run("--suite=workloads", "--rehearse", "--filter=polisher", "--filter=codec")
    assert "WRONG: result 0 is off by 0.01" in (table := capsys.readouterr().out)
    assert "over 1 of 2 shapes" in table


def test_a_long_sequence_is_timed_in_parallel_and_in_sequence(run, capsys):
    run("--suite=long", "--cells=gru", "--sizes=8x1,8x6", "--seq-len=2048", "--without-rivals")
    rows = [line for line in capsys.readouterr().out.splitlines() if line.startswith("| gru")]
    assert [row.split(" | ")[-2] for row in rows] == ["in parallel", "off"]


def test_nan_is_a_fault():
    assert framework_timing.fault([torch.tensor([torch.nan])], [torch.ones(1)], "bf16")


def test_a_workload_has_its_lines_sizes():
    polisher = framework_workloads.read_workloads()[3]
    assert polisher.sizes(rehearse=False) == {"H": 128, "B": 100, "T": 10000, "I": 10, "L": 2}
    assert (polisher.has("bi"), polisher.precision, polisher.pass_name) == (True, "fp16", "infer")


def test_each_segment_gets_a_row():
    x = torch.tensor([[1.0, 4], [2, 5], [3, 6]])
    resets = torch.tensor([[True, False], [False, False], [True, False]])
    assert framework_workloads.split_at_resets(x, resets).T.tolist() == [[1, 2, 0], [3, 0, 0], [4, 5, 6]]


def test_peak_memory_counts_what_a_run_frees_again_and_not_what_came_before():
    torch.ones(128 << 20, dtype=torch.uint8)
    peak = framework_timing.peak_bytes(lambda: [torch.ones(48 << 20, dtype=torch.uint8).max()], "cpu")
    assert 48 << 20 <= peak < 49 << 20


def test_peak_memory_counts_the_workspace_that_elman_keeps():
    step = framework_timing.inference(elman.torch.LSTM(512, 512), torch.zeros(8, 16, 512))
    step()
    assert framework_timing.peak_bytes(step, "cpu") > 4 << 20  # It lays out 8 MiB of weights.


@pytest.mark.parametrize("kind", ["RNNCell", "GRUCell", "LSTMCell"])
def test_stepping_takes_at_most_twice_pytorchs_memory(kind):
    for hidden, rows in [(64, 1), (100, 3), (256, 64)]:
        cells, x = (
            [getattr(each, kind)(hidden, hidden) for each in (elman.torch, torch.nn)],
            torch.ones(3, rows, hidden),
        )
        ours, theirs = (framework_timing.peak_bytes(framework_steps.stepping(each, x, False), "cpu") for each in cells)
        assert ours <= 2 * theirs, (hidden, rows)


def test_the_layers_suite_prints_its_table(run, capsys, monkeypatch):
    monkeypatch.setitem(frameworks.PRODUCT_SIDES, "cpu", 32)
    run("--cells", "gru", "--sizes=8x2", "--seq-len=3")
    assert "\n| gru | 8 | 2 | " in capsys.readouterr().out


def test_the_steps_suite_prints_its_table(run, capsys):
    run("--suite=steps", "--cells", "lstm", "--sizes=8x2", "--seq-len=3")
    assert "\n| lstm | 8 | 2 | " in capsys.readouterr().out


def test_the_cells_suite_checks_every_rival_and_prints_its_table(run, capsys, monkeypatch):
    flags = "--suite=cells", "--quick", "--sizes=8x2", "--seq-len=3", "--groups", 1, 3
    run(*flags)
    assert (table := capsys.readouterr().out).count(" | 8 | 2 | ") == 8
    assert all(f"\n{column}, all: " in table for column in ("Ratio", "Over plain", "Ensemble"))
    monkeypatch.setitem(frameworks.framework_cells.KINDS, "slstm", frameworks.framework_cells.lstm_step)
    with pytest.raises(SystemExit, match="elman, slstm H=8 B=2 N=1: result 0 is off"):
        run(*flags, "--kinds", "slstm")


def test_the_streaming_suite_checks_both_sides_and_prints_its_table(run, capsys, monkeypatch):
    pytest.importorskip("onnxruntime.quantization")
    shape = framework_streaming.Shape
    shapes = [shape("gru", 3, 8, layers=2), shape("lstm", 3, 8, steps=2), shape("lstm", 3, 8, 2, 3, 2, directions=2)]
    monkeypatch.setattr(framework_streaming, "SHAPES", shapes)
    run("--suite=streaming")
    assert "\n| GRU 3 to 2 x 8, T = 1 | " in (table := capsys.readouterr().out)
    assert "\nint8, against ONNX Runtime: " in table


@pytest.mark.parametrize("flags", [["--rehearse"], ["--suite=workloads", "--seq-len=9"]])
def test_a_flag_of_the_other_suite_is_refused(run, capsys, flags):
    with pytest.raises(SystemExit):
        run(*flags)
    assert "is for --suite" in capsys.readouterr().err
