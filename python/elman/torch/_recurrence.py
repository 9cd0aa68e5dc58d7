"""The recurrence alone, in groups, for a caller who forms the gates' inputs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from elman._library import InvalidArgument
from elman.torch import _arguments as arguments
from elman.torch import _norms, _step
from elman.torch._description import Stack, gate_count
from elman.torch._stand_in import recorded_for_elsewhere

_MODES = {"tanh": "RNN_TANH", "relu": "RNN_RELU", "lstm": "LSTM", "gru": "GRU", "slstm": "SLSTM"}


def _check_parameter(name: str, tensor: Any, shape: tuple[int, ...], weight_hh: Tensor) -> None:
    if not isinstance(tensor, Tensor) or tensor.shape != shape:
        found = list(tensor.shape) if isinstance(tensor, Tensor) else f"a {type(tensor).__name__}"
        raise InvalidArgument(f"{name} is {found}, and must be {list(shape)}, to go with weight_hh")
    if tensor.dtype != weight_hh.dtype:
        raise InvalidArgument(f"{name} is {tensor.dtype}, and weight_hh is {weight_hh.dtype}; convert one with .to()")


def _check_sizes(cell: str, gates: Tensor, weight_hh: Tensor) -> None:
    count, shape = gate_count(_MODES[cell]), weight_hh.shape
    if len(shape) != 3 or shape[1] != count * shape[2] or weight_hh.numel() == 0:
        raise InvalidArgument(f"weight_hh is {list(shape)}, and for {cell} must be [N, {count} H, H], with none zero")
    if gates.dim() != 4 or gates.shape[2:] != shape[:2]:
        raise InvalidArgument(
            f"gates is {list(gates.shape)}, and must be [T, B, {shape[0]}, {shape[1]}], to go with weight_hh"
        )


def _unit_parameters(mode: str, given: Any, weight_hh: Tensor) -> Tensor:
    (groups, width, hidden), names = weight_hh.shape, _norms.names_for(mode)[1:]
    if not isinstance(given, tuple | list) or len(given) != len(names):
        raise InvalidArgument(f"layer_norm must be a tuple of this cell's {', '.join(names)}, or None")
    for name, each in zip(names, given, strict=True):
        _check_parameter(name, each, (groups, _norms.width_of(name, mode, hidden)), weight_hh)
    # The gains of U x come first, and the engine does not use them.
    return torch.cat([weight_hh.new_ones(groups, width), *given], dim=1).flatten()


def recurrence(
    cell: str,
    gates: Tensor,
    weight_hh: Tensor,
    bias_hh: Tensor | None = None,
    state: Sequence[Tensor] | None = None,
    *,
    lengths: arguments.Lengths = None,
    resets: Tensor | None = None,
    reset_states: Sequence[Tensor] | None = None,
    return_cells: bool = False,
    reverse: bool = False,
    layer_norm: Sequence[Tensor] | None = None,
    cell_clip: float | None = None,
    recurrent_dropout: float = 0.0,
    memory_budget: int | None = None,
    kernel: str = "auto",
) -> Any:
    """Runs N independent recurrences of H units, and gives y [T, B, N, H] and the final state.

    `cell` is "tanh", "relu", "lstm", "gru" or "slstm". `gates` [T, B, N, G H] is U x + b, in PyTorch's order of gates.
    `weight_hh` is [N, G H, H] and `bias_hh` [N, G H]. A state is a tuple of [B, N, H]: (h,), (h, c) or (h, c, n, m).

    `layer_norm` is (gain_hh, gain_c, bias_c) for the LSTM and (gain_hh,) for the GRU, each with a leading N; `gates`
    is still taken as it is. The other keywords are as for the layers, but `recurrent_dropout` always acts.
    """
    if not isinstance(cell, str) or cell not in _MODES:
        raise InvalidArgument(f"cell is {cell!r}, and must be one of {', '.join(_MODES)}")
    if recorded_for_elsewhere() and torch.onnx.is_in_onnx_export():
        raise InvalidArgument("torch.onnx.export cannot take elman.torch.recurrence; use torch.export, or a layer")
    mode = _MODES[cell]
    _check_sizes(cell, gates, weight_hh)
    arguments.check_requests(mode, resets, reset_states, return_cells)
    arguments.check_reverse(reverse, 1, False)
    arguments.check_cell_clip(cell_clip, mode)
    arguments.check_option("recurrent_dropout", recurrent_dropout)
    arguments.check_option("memory_budget", memory_budget)
    arguments.check_option("kernel", kernel)

    x, (steps, rows), (groups, width, hidden) = gates.flatten(2), gates.shape[:2], weight_hh.shape
    first, fresh = arguments.states_of(mode, state), arguments.states_of(mode, reset_states)
    arguments.check_states(mode, first, (rows, groups, hidden), hidden, x)
    arguments.check_states(mode, fresh, (steps, rows, groups, hidden), hidden, x, " reset")
    given = None if lengths is None else arguments.lengths_tensor(lengths)
    arguments.check_one_length_each(given, rows)
    resets = None if resets is None else arguments.time_major_resets(resets, x, False)

    weights = [weight_hh.flatten(0, 1)]
    if bias_hh is not None:
        _check_parameter("bias_hh", bias_hh, (groups, width), weight_hh)
        weights.append(bias_hh.flatten())
    if layer_norm is not None:
        weights.append(_unit_parameters(mode, layer_norm, weight_hh))
    precision, dtype = arguments.arithmetic_for(x, weight_hh)
    stack = Stack(
        mode,
        precision,
        hidden=int(groups * hidden),
        projection=0,
        layers=1,
        directions=1,
        bias=bias_hh is not None,
        dropout=0.0,
        batch_first=False,
        dtype=dtype,
        recurrent_dropout=float(recurrent_dropout),
        memory_budget=memory_budget or 0,
        kernel=kernel,
        reverse="<" if reverse is True else "",
        returns_cells=bool(return_cells),
        groups=int(groups),
        gate_inputs=True,
        layer_norm=layer_norm is not None,
        cell_clip=float(cell_clip or 0),
    )
    first = arguments.joined(arguments.on_each(lambda each: each.flatten(1)[None], first))
    fresh = arguments.joined(arguments.on_each(lambda each: each.flatten(2), fresh))
    y, h, c, cells = _step.run_layers(stack, (x, *first, *fresh, *weights), given, resets)

    y = torch.unflatten(y, 2, (groups, hidden))
    final = tuple([each.view(rows, groups, hidden) for each in (h, *arguments.parted(mode, c))])
    if not return_cells:
        return y, final
    every = tuple([each.view(y.shape) for each in arguments.parted(mode, cells)])
    return y, final, every[0] if mode == "LSTM" else every
