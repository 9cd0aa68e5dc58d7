"""What a call of a recurrent stack is, apart from its tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from elman._library import InvalidArgument


class Stack(NamedTuple):
    mode: str  # As in torch.nn.RNNBase, or "SLSTM".
    precision: str
    hidden: int
    projection: int
    layers: int
    directions: int
    bias: bool
    dropout: float
    batch_first: bool
    dtype: torch.dtype  # Of the outputs.
    recurrent_dropout: float = 0.0
    memory_budget: int = 0  # In bytes. Zero is no limit.
    kernel: str = "auto"
    reverse: str = ""  # "<" for each layer that is reversed, and ">" for the others. Empty if none is.
    returns_cells: bool = False
    parallel_time: int = 0  # If not zero, the key of the layer's records.
    #: If not zero, the lengths stay on the host, and add up to at most this.
    real_steps: int = 0
    #: If not zero, the input and y are packed, as [real steps, width], and this is T.
    packed_steps: int = 0
    #: So many recurrences share `hidden` equally. The rows of each weight run over groups, then gates, then units.
    groups: int = 1
    #: The input is U x + b of each direction, and there is no weight_ih or bias_ih. Only for a single layer.
    gate_inputs: bool = False
    layer_norm: bool = False
    cell_clip: float = 0.0  # Zero is none.


#: A call's inputs that can have gradients are x, h0, c0, the h and c to reset to, and from this one on the weights.
#: Its outputs are y, h, c and the cells. What has a value for every step and layer is [T, L D B, width].
#: Each c holds all the states after h, side by side in its last axis.
FIRST_WEIGHT = 5
Inputs = Sequence[Any]
Outputs = tuple[Tensor, Tensor, Tensor | None, Tensor | None]


class Sublayer(NamedTuple):
    """The weights of one layer and direction, in the engine's order. Those that it lacks are None."""

    ih: Any
    hh: Any
    bias_ih: Any
    bias_hh: Any
    hr: Any
    units: Any  # In each group: the gains of U x and of W h, and for the LSTM the gain and the bias of c.

    def to(self, dtype: torch.dtype) -> "Sublayer":
        return Sublayer(*[None if each is None else each.to(dtype) for each in self])


def sublayers_of(stack: Stack, weights: Sequence[Tensor]) -> list[Sublayer]:
    has_input = not stack.gate_inputs
    present = (has_input, True, has_input and stack.bias, stack.bias, stack.projection > 0, stack.layer_norm)
    given = iter(weights)
    return [
        Sublayer(*[next(given) if has else None for has in present]) for _ in range(stack.layers * stack.directions)
    ]


def gate_count(mode: str) -> int:
    return 4 if mode in ("LSTM", "SLSTM") else 3 if mode == "GRU" else 1


def state_count(mode: str) -> int:
    return 2 if mode == "LSTM" else 4 if mode == "SLSTM" else 1


def cell_type(mode: str, dtype: torch.dtype) -> torch.dtype:
    """That of c, where y has `dtype`. The sLSTM's m is an exponent, which 16 bits would spoil."""
    return torch.float32 if mode == "SLSTM" and dtype in (torch.float16, torch.bfloat16) else dtype


def steps_and_rows(stack: Stack, shape: Sequence[int]) -> tuple[int, int]:
    return (shape[1], shape[0]) if stack.batch_first else (shape[0], shape[1])


def check_lengths(lengths: Tensor, steps: int) -> int:
    """Gives their sum."""
    values = lengths.tolist()
    if values and (min(values) < 0 or max(values) > steps):
        row = next(row for row, length in enumerate(values) if not 0 <= length <= steps)
        raise InvalidArgument(f"lengths[{row}] is {values[row]}, and must be from 0 to {steps}")
    return int(sum(values))
