"""Times elman.torch beside other frameworks, and prints a Markdown table.

Every answer is checked against PyTorch's in float32 first. Training is forward and backward, with the gradients of the
input and the weights. The suite `layers` has lone layers whose input is as wide as they are, and ONNX Runtime takes
part where it and onnx are installed. The suite `workloads` has the shapes of workloads.tsv, and gives peak memory too.
The suite `steps` calls a cell once for each step, on the CPU, and gives peak memory as well.
The suite `cells` trains groups, the sLSTM and layer-normalised cells on the CPU, beside loops written in PyTorch.
The suite `long` sets parallel time against our own sequential run, on fresh weights or on a trained language model's.
The suite `streaming` sets elman.Streamer against ONNX Runtime on the CPU, in fp32 and in int8.
"""

import argparse
import copy
import dataclasses
import math
import statistics
from pathlib import Path
from typing import Any

import torch

import elman
import elman.torch
import framework_cells
import framework_long
from framework_steps import GRID, run_steps
from framework_streaming import run_streaming
from framework_timing import CLASSES, DTYPES, ONNX_GATES, Run, Timer, allow_tf32, fault, inference, training
from framework_workloads import run_workloads

SIZES = "64x8,128x32,256x32,512x64,256x1"
OWN_STEPS = {"long": framework_long.STEPS, "cells": framework_cells.STEPS}
PRODUCT_SIDES = {"cpu": 1024, "cuda": 4096}


@dataclasses.dataclass
class Row:
    cell: str
    hidden: int
    batch: int
    steps: int
    seconds: dict[str, float] = dataclasses.field(default_factory=dict)
    product_rate: float = 0  # The flops per second of a large torch.mm, timed in turn with the rest.

    def training_ratio(self) -> float:
        return self.seconds["torch train"] / self.seconds["elman train"]

    def inference_ratio(self) -> float:
        return min(self.seconds["torch infer"], self.seconds.get("onnx infer", math.inf)) / self.seconds["elman infer"]

    def training_rate(self) -> float:
        flops = 12 * len(ONNX_GATES[self.cell]) * self.hidden**2 * self.batch * self.steps
        return flops / self.seconds["elman train"]


def onnx_obstacle(options: argparse.Namespace) -> str:
    """Why ONNX Runtime cannot take part, if it cannot."""
    try:
        import onnx  # noqa: F401
        import onnxruntime  # type: ignore[import-untyped]
    except ImportError as error:
        return str(error)
    if options.precision == "bf16":
        return "its recurrent layers have no bf16"
    provider = onnx_provider(options)
    return "" if provider in onnxruntime.get_available_providers() else f"it has no {provider}"


def onnx_provider(options: argparse.Namespace) -> str:
    return f"{options.device.upper()}ExecutionProvider"


def onnx_inference(cell: str, layer: Any, x: torch.Tensor, options: argparse.Namespace) -> Run:
    """One node with constant weights. Its input and output are bound once, so no copy is timed."""
    import onnxruntime
    from onnx import helper, numpy_helper

    gates, kind = ONNX_GATES[cell], x.cpu().numpy().dtype
    w, r, *biases = (
        each.detach().cpu().unflatten(0, (len(gates), -1))[gates].flatten(0, 1) for each in layer.parameters()
    )
    constants = [
        numpy_helper.from_array(v[None].numpy(), k) for k, v in {"w": w, "r": r, "b": torch.cat(biases)}.items()
    ]
    node = helper.make_node(CLASSES[cell], ["x", "w", "r", "b"], ["y"], hidden_size=layer.hidden_size)
    if cell == "gru":
        node.attribute.append(helper.make_attribute("linear_before_reset", 1))
    y = torch.empty_like(x).unsqueeze(1)
    element = helper.np_dtype_to_tensor_dtype(kind)
    x_info, y_info = (helper.make_tensor_value_info(k, element, v.shape) for k, v in {"x": x, "y": y}.items())
    graph = helper.make_graph([node], "layer", [x_info], [y_info], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = options.threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), settings, providers=[onnx_provider(options)])
    binding = session.io_binding()
    binding.bind_input("x", options.device, 0, kind, x.shape, x.data_ptr())
    binding.bind_output("y", options.device, 0, kind, y.shape, y.data_ptr())

    def run() -> list[torch.Tensor]:
        session.run_with_iobinding(binding)
        return [y.view_as(x)]

    return run


def measure(row: Row, options: argparse.Namespace, with_onnx: bool) -> Row:
    dtype = DTYPES[options.precision]
    exact = getattr(torch.nn, CLASSES[row.cell])(row.hidden, row.hidden, device=options.device)
    x, d_y = torch.randn(2, row.steps, row.batch, row.hidden, device=options.device)
    allow_tf32(False)
    wanted = {"train": training(exact, x, d_y)(), "infer": inference(exact, x)()}
    allow_tf32(options.precision == "tf32")

    theirs = copy.deepcopy(exact).to(dtype)
    theirs.flatten_parameters()
    ours = getattr(elman.torch, CLASSES[row.cell])(row.hidden, row.hidden, device=options.device, dtype=dtype)
    ours.load_state_dict(theirs.state_dict())
    x, d_y = x.to(dtype), d_y.to(dtype)
    runs: dict[str, Run] = {}
    for name, layer in {"elman": ours, "torch": theirs}.items():
        runs |= {f"{name} train": training(layer, x, d_y), f"{name} infer": inference(layer, x)}
    if with_onnx:
        runs["onnx infer"] = onnx_inference(row.cell, theirs, x, options)
    for name, run in runs.items():
        if reason := fault(run(), wanted[name.split()[1]], options.precision):
            raise SystemExit(f"{name}, {row.cell} H={row.hidden} B={row.batch}: {reason}")
    side = PRODUCT_SIDES[options.device]
    a, b, c = torch.randn(3, side, side, device=options.device, dtype=dtype)
    row.seconds = Timer(options).best(runs | {"mm": lambda: [torch.mm(a, b, out=c)]})
    row.product_rate = 2 * side**3 / row.seconds["mm"]
    return row


def line(row: Row) -> str:
    def time_of(name: str) -> str:
        return f"{row.seconds[name] * 1e6:.0f}" if name in row.seconds else ""

    train = [time_of("elman train"), time_of("torch train"), f"{row.training_ratio():.2f}"]
    infer = [time_of("elman infer"), time_of("torch infer"), time_of("onnx infer"), f"{row.inference_ratio():.2f}"]
    share = f"{row.training_rate() / row.product_rate:.0%}"
    return "| " + " | ".join([row.cell, str(row.hidden), str(row.batch), *train, share, *infer]) + " |"


def sizes(text: str) -> list[tuple[int, int]]:
    pairs = [(int(hidden), int(batch)) for hidden, batch in (each.split("x") for each in text.split(","))]
    if min(map(min, pairs)) < 1:
        raise ValueError(text)
    return pairs


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--suite", choices=SUITES, default="layers")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="on one, CPU time is counted")
    parser.add_argument("--seconds", type=float, default=0.25, help="to time each contender for")
    titles = ("layers, steps and long", "those and cells", "cells", "long", "workloads")
    layers, sized, cells, long, workloads = (parser.add_argument_group(f"For {title}") for title in titles)
    own_flags = {
        "layers or steps or long": [
            layers.add_argument("--precision", choices=DTYPES, help="by default fp16 on a GPU; the CPU has only fp32"),
            layers.add_argument("--cells", nargs="+", choices=CLASSES, default=list(CLASSES)),
        ],
        "layers or steps or long or cells": [
            sized.add_argument("--sizes", type=sizes, help=f"HxB, with commas; by default {SIZES}, or the suite's own"),
            sized.add_argument("--seq-len", type=int, help=f"by default 64, or the suite's own: {OWN_STEPS}"),
        ],
        "cells": [
            cells.add_argument("--kinds", nargs="+", choices=framework_cells.KINDS, default=[*framework_cells.KINDS]),
            cells.add_argument("--groups", nargs="+", type=int, default=framework_cells.GROUPS, help="values of N"),
            cells.add_argument("--quick", action="store_true", help="one size and no compiled rival; not for the docs"),
        ],
        "long": [
            long.add_argument("--model", type=Path, help="a file of `elman train lm`, in place of fresh weights"),
            long.add_argument("--text", type=Path, help="what that model reads"),
            long.add_argument("--without-rivals", action="store_true", help="leave PyTorch out, which takes long"),
        ],
        "workloads": [
            workloads.add_argument("--filter", action="append", help="only those whose name has this; may be repeated"),
            workloads.add_argument("--record", type=Path, help="a file to add a line of JSON to for each row"),
            workloads.add_argument("--rehearse", action="store_true", help="at tiny sizes; no timing of these counts"),
        ],
    }
    options = parser.parse_args()
    for suite, flags in own_flags.items():
        for flag in flags:
            if options.suite not in suite.split() and getattr(options, flag.dest) != flag.default:
                parser.error(f"{flag.option_strings[0]} is for --suite {suite}")
    if options.record and options.filter:
        parser.error("--record takes no --filter, since a record's suites are whole")
    if options.suite == "steps" and options.device != "cpu":
        parser.error("a cell on a GPU runs PyTorch's own operator; use --device cpu")
    if options.suite in ("streaming", "cells") and options.device != "cpu":
        parser.error(f"--suite {options.suite} is for the CPU; use --device cpu")
    if options.suite == "streaming" and (obstacle := onnx_obstacle(options)):
        parser.error(f"--suite streaming needs onnx and ONNX Runtime: {obstacle}")
    if (options.model is None) != (options.text is None):
        parser.error("--model and --text go together")
    own_sizes = {"steps": GRID, "long": framework_long.SIZES, "cells": framework_cells.SIZES}
    options.sizes = options.sizes or ([(64, 8)] if options.quick else own_sizes.get(options.suite, sizes(SIZES)))
    if options.seq_len is None:
        options.seq_len = OWN_STEPS.get(options.suite, 64)
    options.precision = options.precision or ("fp16" if options.device == "cuda" else "fp32")
    if options.device == "cpu" and options.precision != "fp32":
        parser.error("the CPU has only fp32")
    if options.device == "cuda" and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; use --device cpu")
    if not (options.threads > 0 and options.seq_len > 0 and min(options.groups) > 0 and 0 < options.seconds < math.inf):
        parser.error("--threads, --seq-len, --groups and --seconds must be above zero")
    return options


def run_layers(options: argparse.Namespace) -> None:
    torch.backends.cuda.matmul.allow_tf32 = options.precision == "tf32"
    obstacle = onnx_obstacle(options)
    onnx = f"no ONNX Runtime ({obstacle})" if obstacle else f"ONNX Runtime {__import__('onnxruntime').__version__}"
    where = torch.cuda.get_device_name() if options.device == "cuda" else f"CPU, threads: {options.threads}"
    print(f"elman {elman.__version__}, PyTorch {torch.__version__}, {onnx}; {where}; {options.precision}")
    print(f"Microseconds for T = {options.seq_len}.\n")
    print("| Cell | H | B | Train | PyTorch | Ratio | Of torch.mm | Infer | PyTorch | ONNX Runtime | Ratio |")
    print("|---|" + "--:|" * 10)
    rows = []
    for cell in options.cells:
        for hidden, batch in options.sizes:
            rows.append(measure(Row(cell, hidden, batch, options.seq_len), options, not obstacle))
            print(line(rows[-1]), flush=True)
    print(f"\ntorch.mm: {statistics.median(row.product_rate for row in rows) / 1e9:.0f} GFLOP/s")
    for name, ratio in {"Training": Row.training_ratio, "Inference": Row.inference_ratio}.items():
        ratios = [ratio(row) for row in rows]
        print(f"{name}: {statistics.geometric_mean(ratios):.2f}x as a geometric mean; least {min(ratios):.2f}x")


SUITES = {
    "layers": run_layers,
    "workloads": run_workloads,
    "steps": run_steps,
    "cells": framework_cells.run_cells,
    "long": framework_long.run_long,
    "streaming": run_streaming,
}


def main() -> None:
    options = parse_options()
    torch.manual_seed(1)
    torch.set_num_threads(options.threads)
    SUITES[options.suite](options)


if __name__ == "__main__":
    main()
