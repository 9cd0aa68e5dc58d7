"""PyTorch's recurrent operators on the engine. Each function gives the operator's results, or why PyTorch should."""

import warnings
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from elman._library import Error, InvalidArgument
from elman.torch import _ensemble, _stack, _step, _worth
from elman.torch._description import Stack
from elman.torch._engine import engine_for
from elman.torch._modes import (
    MISFIT,
    PRECISION_OF,
    SPECIAL,
    observed,
    ordinary,
    recurrence_allows_tf32,
    transformed,
    wants_gradients,
    why_not_served,
)

State = Tensor | Sequence[Tensor]
Outcome = tuple[Tensor, ...] | str

_unusable_gpus: set[torch.device] = set()


def _opens(device: torch.device) -> bool:
    if device not in _unusable_gpus:
        try:
            engine_for(device)
        except InvalidArgument:  # It reports an earlier call's bad value.
            raise
        except Error as error:
            _unusable_gpus.add(device)
            warnings.warn(f"elman leaves {device} to PyTorch: {error}", stacklevel=1)
    return device not in _unusable_gpus


def _why_not(x: Tensor, hx: State, weights: Sequence[Tensor]) -> str | None:
    """Whatever the sizes are."""
    states = _listed(hx)
    if reason := why_not_served(x, (*states, *weights), _ensemble.is_ensemble((x, *states), weights)):
        return reason
    return "a GPU that elman cannot open" if x.is_cuda and not _opens(x.device) else None


def _states(mode: str, hx: State, leading: tuple[int, ...]) -> Sequence[Tensor] | None:
    """[h] or [h, c], if their shapes start as they must."""
    states = _listed(hx)
    if len(states) != 1 + (mode == "LSTM"):
        return None
    for each in states:
        if each.shape[:-1] != leading:
            return None
    return states


def _layers(
    mode: str,
    x: Tensor,
    sizes: Tensor | None,
    steps: int,
    rows: int,
    hx: State,
    weights: Sequence[Tensor],
    bias: bool,
    layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool = False,
) -> Outcome:
    states = _states(mode, hx, (layers * (1 + bidirectional), rows))
    if states is None or x.numel() == 0 or len(weights) < 2:
        return MISFIT
    tf32 = x.is_cuda and recurrence_allows_tf32()
    dropout = dropout if train and layers > 1 else 0.0
    precision = "tf32" if tf32 and x.dtype == torch.float32 else PRECISION_OF[x.dtype]
    width, hidden = states[0].shape[-1], states[-1].shape[-1]
    projection = 0 if width == hidden else width
    stack = Stack(mode, precision, hidden, projection, layers, 1 + bidirectional, bias, dropout, batch_first, x.dtype)
    trains = wants_gradients((x, *states, *weights))
    # Under a transform this is an ensemble, for which PyTorch has no rule.
    if reason := not transformed() and _worth.against_layers(stack, x, steps, rows, trains, packed=sizes is not None):
        return reason
    inputs = (x, states[0], states[1] if mode == "LSTM" else None, None, None, *weights)
    try:
        y, h, c, _ = _step.run_layers(stack, inputs) if sizes is None else _stack.run_packed(stack, inputs, sizes, rows)
    except Error as error:  # PyTorch may take what the engine does not, and otherwise has its own words for it.
        return str(error)
    return (y, h) if c is None else (y, h, c)


def _listed(hx: State) -> Sequence[Tensor]:
    return (hx,) if isinstance(hx, Tensor) else hx


def padded(mode: str, x: Tensor, hx: State, weights: Sequence[Tensor], *options: Any) -> Outcome:
    """aten::lstm.input and its like."""
    if reason := _why_not(x, hx, weights):
        return reason
    if x.dim() != 3:
        return MISFIT
    batch_first = options[-1]
    steps, rows = (x.shape[1], x.shape[0]) if batch_first else x.shape[:2]
    return _layers(mode, x, None, steps, rows, hx, weights, *options)


def packed(mode: str, data: Tensor, sizes: Tensor, hx: State, weights: Sequence[Tensor], *options: Any) -> Outcome:
    """aten::lstm.data and its like."""
    if reason := _why_not(data, hx, weights):
        return reason
    if data.is_cuda and torch.cuda.is_current_stream_capturing():
        return "a packed batch in a CUDA graph"
    if data.dim() != 2 or not (ordinary(sizes) and sizes.is_cpu and sizes.dtype == torch.int64 and sizes.dim() == 1):
        return MISFIT
    counts = sizes.tolist()
    if not counts or counts[-1] < 1 or sum(counts) != len(data) or counts != sorted(counts, reverse=True):
        return MISFIT
    return _layers(mode, data, sizes, len(counts), counts[0], hx, weights, *options)


def cell(
    mode: str,
    x: Tensor,
    hx: State,
    weight_ih: Tensor,
    weight_hh: Tensor,
    bias_ih: Tensor | None = None,
    bias_hh: Tensor | None = None,
) -> Outcome:
    """aten::lstm_cell and its like."""
    if observed((x,)):  # A look at its sizes might be recorded.
        return SPECIAL
    return _step.run_cell(mode, x, hx, (weight_ih, weight_hh, bias_ih, bias_hh))
