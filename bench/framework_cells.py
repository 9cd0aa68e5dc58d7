"""Training groups, the sLSTM and layer-normalised cells on the CPU, beside the best that a PyTorch user can write."""

import argparse
import functools
import itertools
import statistics
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental import _config as compiler_shapes
from torch.nn.functional import layer_norm, linear, logsigmoid

import elman
import elman.torch
from framework_timing import Run, Timer, fault

SIZES = [(32, 1), (32, 32), (64, 8), (128, 8), (256, 1), (256, 32)]
GROUPS = [1, 4, 16]
STEPS = 32
RATIOS = ("Ratio", "Over plain", "Ensemble")

#: A layer's parameters by their names without "_l0", each with the groups as its first axis.
Weights = dict[str, Tensor]
Figures = dict[str, float]


# A step takes U x + b and W h, both [N, B, G H], then the states, [N, B, H], and the vectors, [N, 1, width].
# The gates are split by the width of h, since torch.compile fails on `chunk` of a free size.


def lstm_step(term: Tensor, fed: Tensor, state: list[Tensor], vectors: list[Tensor]) -> list[Tensor]:
    i, f, g, o = torch.split(term + fed, state[0].shape[-1], -1)
    c = torch.addcmul(f.sigmoid() * state[1], i.sigmoid(), g.tanh())
    return [o.sigmoid() * c.tanh(), c]


def gru_step(term: Tensor, fed: Tensor, state: list[Tensor], vectors: list[Tensor]) -> list[Tensor]:
    r, z, n = torch.split(term, state[0].shape[-1], -1)
    fed_r, fed_z, fed_n = torch.split(fed + vectors[0], state[0].shape[-1], -1)
    return [torch.lerp(torch.addcmul(n, (r + fed_r).sigmoid(), fed_n).tanh(), state[0], (z + fed_z).sigmoid())]


def slstm_step(term: Tensor, fed: Tensor, state: list[Tensor], vectors: list[Tensor]) -> list[Tensor]:
    i, f, z, o = torch.split(term + fed, state[0].shape[-1], -1)
    past = logsigmoid(f) + state[3]
    m = torch.maximum(past, i).detach()  # The output does not depend on it.
    kept, added = (past - m).exp(), (i - m).exp()
    c, n = torch.addcmul(kept * state[1], added, z.tanh()), torch.addcmul(added, kept, state[2])
    return [o.sigmoid() * c / n, c, n, m]


def norm_lstm_step(term: Tensor, fed: Tensor, state: list[Tensor], vectors: list[Tensor]) -> list[Tensor]:
    i, f, g, o = torch.split(torch.addcmul(term, layer_norm(fed, [fed.shape[-1]]), vectors[1]), state[0].shape[-1], -1)
    c = torch.addcmul(f.sigmoid() * state[1], i.sigmoid(), g.tanh())
    return [o.sigmoid() * torch.addcmul(vectors[3], layer_norm(c, [c.shape[-1]]), vectors[2]).tanh(), c]


def norm_gru_step(term: Tensor, fed: Tensor, state: list[Tensor], vectors: list[Tensor]) -> list[Tensor]:
    return gru_step(term, layer_norm(fed, [fed.shape[-1]]) * vectors[1], state, vectors)


Step = Callable[[Tensor, Tensor, list[Tensor], list[Tensor]], list[Tensor]]
KINDS: dict[str, Step] = {
    "lstm": lstm_step,
    "gru": gru_step,
    "slstm": slstm_step,
    "norm-lstm": norm_lstm_step,
    "norm-gru": norm_gru_step,
}


def make_layer(kind: str, hidden: int) -> Any:
    cell = kind.removeprefix("norm-")
    return getattr(elman.torch, cell.upper())(hidden, hidden, **({} if cell == kind else {"layer_norm": True}))


def norms_of(weights: Weights) -> list[Tensor]:
    return [weights[name] for name in ("gain_hh", "gain_c", "bias_c") if name in weights]


def input_terms(x: Tensor, weights: Weights) -> Tensor:
    """U x + b of a single group, [T, 1, B, G H]."""
    if "gain_ih" not in weights:
        return linear(x, weights["weight_ih"][0], weights["bias_ih"][0])[:, None]
    terms = linear(x, weights["weight_ih"][0])
    return layer_norm(terms, terms.shape[-1:], weights["gain_ih"][0], weights["bias_ih"][0])[:, None]


def by_loop(kind: str, step: Step, terms: Tensor, weights: Weights) -> Tensor:
    """A batched product and a call of `step` for each step. `terms` are [T, N, B, G H], and y is [T, N, B, H]."""
    vectors = [each[:, None] for each in (weights["bias_hh"], *norms_of(weights))]
    terms = terms if kind.endswith("gru") else terms + vectors[0]
    transposed, outputs = weights["weight_hh"].mT, []
    count = 1 if kind.endswith("gru") else 4 if kind == "slstm" else 2
    # Like all later states, these need gradients, so that one compiled step serves.
    state = [terms.new_zeros(*terms.shape[1:3], transposed.shape[1]) for _ in range(count)]
    state = [each.requires_grad_() for each in state[:3]] + [each - 1e30 for each in state[3:]]
    for term in terms.unbind():
        state = step(term, torch.bmm(state[0], transposed), state, vectors)
        outputs.append(state[0])
    return torch.stack(outputs)


def with_gradients(forward: Callable[[], Tensor], leaves: list[Tensor], d_y: Tensor) -> Run:
    return lambda: [y := forward(), *torch.autograd.grad(y, leaves, d_y)]


def stacked(layers: list[Any]) -> Weights:
    return {name.removesuffix("_l0"): each for name, each in torch.func.stack_module_state(layers)[0].items()}


def as_a_layer(kind: str, steps: dict[str, Step], hidden: int, rows: int, length: int) -> dict[str, Run]:
    layer = make_layer(kind, hidden)
    weights = stacked([layer])
    x, d_y = torch.randn(length, rows, hidden, requires_grad=True), torch.randn(length, rows, hidden)

    def loop(step: Step) -> Tensor:
        return by_loop(kind, step, input_terms(x, weights), weights).squeeze(1)

    leaves = [x, *weights.values()]
    runs = {name: with_gradients(functools.partial(loop, step), leaves, d_y) for name, step in steps.items()}
    return runs | {"elman": with_gradients(lambda: layer(x)[0], [x, *layer.parameters()], d_y)}


def as_groups(kind: str, steps: dict[str, Step], hidden: int, rows: int, groups: int, length: int) -> dict[str, Run]:
    """Each side has the gate inputs and y's gradient in the layout that suits it."""
    weights = stacked([make_layer(kind, hidden) for _ in range(groups)])
    leaves = [each for name, each in weights.items() if not name.endswith("_ih")]
    gates, d_y = (torch.randn(length, rows, groups, width) for width in weights["weight_hh"].shape[1:])
    their_gates, their_d_y = (each.transpose(1, 2).contiguous().transpose(1, 2).detach() for each in (gates, d_y))
    given = kind.removeprefix("norm-"), gates.requires_grad_(), weights["weight_hh"], weights["bias_hh"]

    def loop(step: Step) -> Tensor:
        return by_loop(kind, step, their_gates.transpose(1, 2), weights).transpose(1, 2)

    def ours() -> Any:
        return elman.torch.recurrence(*given, layer_norm=norms_of(weights) or None)[0]

    theirs = [their_gates.requires_grad_(), *leaves]
    runs = {name: with_gradients(functools.partial(loop, step), theirs, their_d_y) for name, step in steps.items()}
    return runs | {"elman": with_gradients(ours, [gates, *leaves], d_y)}


def as_an_ensemble(kind: str, hidden: int, rows: int, groups: int, length: int) -> dict[str, Run]:
    """vmap over our layers, beside torch.nn's one after another. They share an input that needs no gradient."""
    layers = [make_layer(kind, hidden) for _ in range(groups)]
    weights, theirs = torch.func.stack_module_state(layers)[0], [elman.torch.revert(each) for each in layers]
    x, d_y, ours = (
        torch.randn(length, rows, hidden),
        torch.randn(groups, length, rows, hidden),
        make_layer(kind, hidden),
    )
    mapped = torch.func.vmap(lambda own: torch.func.functional_call(ours, own, (x,))[0])
    by_name = [layer.get_parameter(name) for name in weights for layer in theirs]
    return {
        "elman": with_gradients(lambda: mapped(weights), [*weights.values()], d_y),
        "loop": with_gradients(lambda: torch.stack([each(x)[0] for each in theirs]), by_name, d_y),
    }


def contenders(kind: str, steps: dict[str, Step], hidden: int, rows: int, groups: int, length: int) -> dict[str, Run]:
    if groups == 1:
        return as_a_layer(kind, steps, hidden, rows, length)
    return as_groups(kind, steps, hidden, rows, groups, length)


def checked(runs: dict[str, Run], what: str) -> dict[str, Run]:
    def answer(name: str) -> list[Tensor]:
        y, *gradients = runs[name]()
        return [y.detach(), torch.cat([each.flatten() for each in gradients])]

    expected = answer("loop")
    for name in runs.keys() - {"loop"}:
        if reason := fault(answer(name), expected, "fp32"):
            raise SystemExit(f"{name}, {what}: {reason}")
    return runs


def steps_for(kind: str, quick: bool) -> dict[str, Step]:
    steps = {"loop": KINDS[kind]}
    if hasattr(torch.jit, "script"):
        steps["scripted"] = torch.jit.script(KINDS[kind])
    if not quick:
        torch.compiler.reset()
        compiler_shapes.use_duck_shape = False  # Or sizes that happen to be equal would be compiled apart.
        steps["compiled"] = torch.compile(KINDS[kind], fullgraph=True, dynamic=True)
    return steps


def measure(kind: str, steps: dict[str, Step], shape: tuple[int, int, int], options: argparse.Namespace) -> Figures:
    """Prints a row, and gives its ratios."""
    what = "{} H={} B={} N={}".format(kind, *shape)
    runs = checked(contenders(kind, steps, *shape, options.seq_len), what)
    if kind.startswith("norm-"):
        runs["plain"] = contenders(kind.removeprefix("norm-"), {}, *shape, options.seq_len)["elman"]
    seconds = Timer(options).best(runs)
    ours, rival = seconds["elman"], min(steps, key=seconds.__getitem__)
    found = {"Ratio": seconds[rival] / ours}
    if "plain" in seconds:
        found["Over plain"] = ours / seconds["plain"]
    if kind in ("lstm", "gru"):
        whole = Timer(options).best(checked(as_an_ensemble(kind, *shape, options.seq_len), what))
        found["Ensemble"] = whole["loop"] / whole["elman"]
    times = [f"{ours * 1e6:.0f}", f"{seconds[rival] * 1e6:.0f}", rival]
    ratios = [f"{found[column]:.2f}" if column in found else "" for column in RATIOS]
    print("| " + " | ".join([kind, *map(str, shape), *times, *ratios]) + " |", flush=True)
    return found


def run_cells(options: argparse.Namespace) -> None:
    print(f"elman {elman.__version__}, PyTorch {torch.__version__}; CPU, threads: {options.threads}")
    print(f"Microseconds for both passes over T = {options.seq_len}, for N groups of H units.")
    print("One group is a whole layer. Several are the recurrence alone, on given gate inputs.")
    print("Over plain is our time over ours without layer norm.")
    print("Ensemble is the time of N of torch.nn's layers over that of vmap on ours, both with U x.\n")
    print(f"| Cell | H | B | N | Train | PyTorch | Its best | {' | '.join(RATIOS)} |")
    print("|---|" + "--:|" * 5 + "---|" + "--:|" * len(RATIOS))
    columns: dict[str, list[float]] = {}
    for kind in options.kinds:
        steps = steps_for(kind, options.quick)
        for (hidden, rows), groups in itertools.product(options.sizes, options.groups):
            if groups > 1 or kind not in ("lstm", "gru"):  # The others are the suite `layers`.
                for column, ratio in measure(kind, steps, (hidden, rows, groups), options).items():
                    for scope in ("all", kind):
                        columns.setdefault(f"{column}, {scope}", []).append(ratio)
    print()
    for name, ratios in sorted(columns.items()):
        mean = statistics.geometric_mean(ratios)
        print(f"{name}: {mean:.2f} as a geometric mean; from {min(ratios):.2f} to {max(ratios):.2f}")
