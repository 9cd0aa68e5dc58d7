"""Checking what a caller gives to a layer or to `recurrence`, and the forms in which the stack takes it."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from elman._library import InvalidArgument
from elman.torch._description import cell_type, state_count
from elman.torch._modes import PRECISION_OF, autocast_type, recurrence_allows_tf32
from elman.torch._stack_calls import KERNEL_NAMES

Lengths = Tensor | Sequence[int] | None
#: One for each of a cell's states. None is zero.
States = tuple[Tensor | None, ...]

_STATE_NAMES = ("hidden", "cell", "normaliser", "stabiliser")


def lengths_tensor(lengths: Tensor | Sequence[int]) -> Tensor:
    tensor = lengths if isinstance(lengths, Tensor) else torch.tensor(lengths, device="cpu")
    if tensor.dtype in (torch.int32, torch.int64):
        return tensor
    if tensor.numel() > 0 and (tensor.is_floating_point() or tensor.is_complex() or tensor.dtype == torch.bool):
        raise InvalidArgument(f"lengths must be integers, and are {tensor.dtype}")
    return tensor.long()


def check_one_length_each(lengths: Tensor | None, rows: int) -> None:
    if lengths is not None and lengths.shape != (rows,):
        raise InvalidArgument(f"lengths is {list(lengths.shape)}, and must be [{rows}]: one for each sequence")


def time_major_resets(resets: Tensor, x: Tensor, batch_first: bool) -> Tensor:
    if not isinstance(resets, Tensor) or resets.dtype != torch.bool:
        found = resets.dtype if isinstance(resets, Tensor) else f"a {type(resets).__name__}"
        raise InvalidArgument(f"resets must be a tensor of torch.bool, and is {found}")
    if resets.shape != x.shape[:-1]:
        raise InvalidArgument(f"resets is {list(resets.shape)}, and must be {list(x.shape[:-1])}, as the input is")
    resets = resets.to(x.device)
    return resets.unsqueeze(1) if x.dim() == 2 else resets.t() if batch_first else resets


def check_requests(mode: str, resets: Tensor | None, reset_states: Any, return_cells: bool) -> None:
    if reset_states is not None and resets is None:
        raise InvalidArgument("reset_states needs resets, which says at which steps they are taken")
    if return_cells and state_count(mode) == 1:
        raise InvalidArgument("only an LSTM has cells to return; drop return_cells")


def states_of(mode: str, given: Any) -> States:
    """`given` is None, or a sequence with all of the cell's states."""
    count = state_count(mode)
    if given is None:
        return (None,) * count
    if mode == "LSTM" and len(given) != 2:
        raise InvalidArgument("an LSTM's state must be a pair, (h, c)")
    if mode != "LSTM" and (not isinstance(given, tuple | list) or len(given) != count):
        names = "(h, c, n, m)" if mode == "SLSTM" else "(h,)"
        raise InvalidArgument(f"this cell's state must be a tuple, {names}")
    if mode == "SLSTM" and any(each is None for each in given):
        raise InvalidArgument("an sLSTM's h, c, n and m go together; give all four, or None for the whole state")
    return tuple(given)


def check_states(mode: str, states: States, h_shape: tuple[int, ...], hidden: int, x: Tensor, role: str = "") -> None:
    """The states after h are `hidden` wide."""
    for index, state in enumerate(states):
        if state is None:
            continue
        name, shape = _STATE_NAMES[index] + role, (*h_shape[:-1], hidden) if index else h_shape
        if not isinstance(state, Tensor):
            raise InvalidArgument(f"the {name} state must be a tensor, and is a {type(state).__name__}")
        if state.shape != shape:
            raise InvalidArgument(f"the {name} state is {list(state.shape)}, and must be {list(shape)}")
        if state.dtype != x.dtype and autocast_type(x) is None and state.dtype != cell_type(mode, x.dtype):
            raise InvalidArgument(
                f"the {name} state is {state.dtype}, and the input is {x.dtype}; convert one with .to()"
            )


def on_each(change: Callable[[Tensor], Tensor], states: States) -> States:
    return tuple([None if each is None else change(each) for each in states])


def joined(states: tuple[Any, ...]) -> tuple[Tensor | None, Tensor | None]:
    """As the stack's h and c."""
    if len(states) == 1 or states[1] is None:
        return states[0], None
    return states[0], states[1] if len(states) == 2 else torch.cat(states[1:], dim=-1)


def parted(mode: str, c: Tensor | None) -> tuple[Tensor, ...]:
    """The states that the stack's c holds."""
    if c is None:
        return ()
    if mode == "LSTM":
        return (c,)
    return tuple([each.clone(memory_format=torch.contiguous_format) for each in c.chunk(3, dim=-1)])


def arithmetic_for(x: Tensor, weight: Tensor) -> tuple[str, torch.dtype]:
    """The precision, and the type of the outputs."""
    dtype = autocast_type(x)
    if dtype is None:
        dtype = x.dtype
        if weight.dtype != dtype:
            raise InvalidArgument(f"the input is {dtype}, and the weights are {weight.dtype}; convert one with .to()")
    precision = PRECISION_OF.get(dtype, "fp32")
    return "tf32" if precision == "fp32" and x.is_cuda and recurrence_allows_tf32() else precision, dtype


def check_option(name: str, value: Any) -> None:
    number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if name == "recurrent_dropout" and not (number and 0 <= float(value) <= 1):
        raise InvalidArgument(f"recurrent_dropout is {value!r}, and must be from 0 to 1")
    if name == "memory_budget" and not (value is None or (number and isinstance(value, int) and 0 < value < 2**63)):
        raise InvalidArgument(f"memory_budget is {value!r}, and must be a positive int of bytes, or None")
    if name == "parallel_time" and not isinstance(value, bool):
        raise InvalidArgument(f"parallel_time is {value!r}, and must be True or False")
    if name == "kernel" and value not in KERNEL_NAMES:
        raise InvalidArgument(f"kernel is {value!r}, and must be one of {', '.join(KERNEL_NAMES)}")


def check_cell_clip(value: Any, mode: str) -> None:
    if value is None:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 <= float(value) < math.inf:
        raise InvalidArgument(f"cell_clip is {value!r}, and must be a positive number, or None for no clipping")
    if value and mode != "LSTM":
        raise InvalidArgument("only the LSTM clips its cell; drop cell_clip")


def check_reverse(value: Any, layers: int, bidirectional: bool) -> None:
    each = value if isinstance(value, list | tuple) else [value] * layers
    if len(each) != layers or not all(isinstance(flag, bool) for flag in each):
        raise InvalidArgument(f"reverse is {value!r}, and must be a bool, or one for each of the {layers} layers")
    if bidirectional and any(each):
        raise InvalidArgument("a bidirectional layer cannot be reversed; drop one of the two")
