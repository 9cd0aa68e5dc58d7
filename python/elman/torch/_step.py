"""One step of a cell or of layers, on the CPU. A small step's arithmetic takes less time than describing its tensors.

So a call is checked and laid out once. Later calls whose tensors are alike only put their addresses in.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C._dynamo.guards import TensorGuards

from elman.torch import _stack, _worth
from elman.torch import _stack_calls as calls
from elman.torch._description import FIRST_WEIGHT, Inputs, Outputs, Stack, gate_count
from elman.torch._engine import ABSENT, ALIGNMENT, Engine, cpu_engine, dense_view, view
from elman.torch._modes import MISFIT, asked_for, engine_serves_backward, observed, transformed, why_not_served

#: A cell's mode, whose tensors have no axis for steps or layers, or else the layers' description.
Kind = str | Stack


class _Struct:
    """One of the C interface's structs, followed by a list of views, as words that can be changed."""

    def __init__(self, layout: Any, packed: bytes, views: Sequence[bytes], list_field: str) -> None:
        self._layout, self.words = layout, array("Q", b"".join([packed, *views]))
        self.address, size = self.words.buffer_info()[0], self.words.itemsize
        self.words[self.places(list_field)[0]] = self.address + len(packed)
        #: Where the listed views have their addresses.
        self.listed = range(len(packed) // size, len(self.words), len(ABSENT) // size)

    def places(self, field: str, count: int = 1) -> list[int]:
        """Where a pointer is, or the addresses of so many views."""
        offset = getattr(self._layout, field).offset
        return [(offset + index * len(ABSENT)) // self.words.itemsize for index in range(count)]


def _dense(shape: Sequence[int]) -> bytes:
    """The view of a contiguous tensor, at a null address."""
    return dense_view((1, 1, *shape)[-3:], torch.float32).rjust(len(ABSENT), b"\0")


def _stack_of(kind: Kind, tensors: Sequence[Tensor]) -> Stack:
    if isinstance(kind, Stack):
        return kind
    return Stack(kind, "fp32", tensors[1].shape[1], 0, 1, 1, tensors[-1].ndim == 1, 0.0, False, torch.float32)


class _Step:
    """The calls for tensors that are laid out as these are: x, the states and the weights."""

    def __init__(self, engine: Engine, kind: Kind, tensors: Sequence[Tensor], saves: bool) -> None:
        self.kind, self.saves = kind, saves
        stack, layers = _stack_of(kind, tensors), isinstance(kind, Stack)
        states = 1 + (stack.mode == "LSTM")
        x, weights = tensors[0], tensors[1 + states :]
        prepared = calls.Prepared(engine, stack, (1, *x.shape)[-3:], calls.Needs(saves, True, False))
        self._plan, (y_shape, *state_shapes) = prepared.plan, prepared.shapes[: 1 + states]
        self._handle, self._workspace_bytes = self._plan._as_parameter_, self._plan.workspace_bytes
        #: The saved state starts at the first aligned address among so many floats.
        self.saved_floats = (self._plan.saved_bytes + ALIGNMENT) // 4
        #: Asking autograd which gradients it will use takes longer than a small step's backward pass.
        self.asks = y_shape[1] * sum(each.numel() for each in weights) >= 2**17

        dense_y, dense_states = _dense(y_shape), b"".join(map(_dense, state_shapes))
        packed = calls.pack_run(
            x=view(x, stack.batch_first),
            saved_bytes=self._plan.saved_bytes,
            workspace_bytes=self._workspace_bytes,
            weight_count=len(weights),
            initial=b"".join(map(view, tensors[1 : 1 + states])),
            y=dense_y,
            final=dense_states,
        )
        self._run = run = _Struct(calls.Run, packed, list(map(view, weights)), "weights")
        self._inputs = [*run.places("x"), *run.places("initial", states), *run.listed]
        shapes = [y_shape, *state_shapes] if layers else [shape[1:] for shape in state_shapes]
        self._outputs = list(zip([*run.places("y", layers), *run.places("final", states)], shapes, strict=True))
        (self._workspace,), (self._saved,) = run.places("workspace"), run.places("saved")

        packed = calls.pack_gradients(
            d_y=dense_y,
            d_final=dense_states,
            d_x=_dense((y_shape[1], x.shape[-1])),
            d_initial=dense_states,
            d_weight_count=len(weights),
        )
        self._gradients = found = _Struct(
            calls.Gradients, packed, [_dense(each.shape) for each in weights], "d_weights"
        )
        given = [*found.places("d_y", layers), *found.places("d_final", states)]
        self._gradient_places = [*given, *found.places("d_x"), *found.places("d_initial", states), *found.listed]

    def _fill(self, tensors: Sequence[Tensor], saved: int) -> "array[int]":
        words = self._run.words
        for place, tensor in zip(self._inputs, tensors):  # noqa: B905, as the check is slow.
            words[place] = tensor.data_ptr()
        words[self._workspace] = cpu_engine().scratch_address(self._workspace_bytes)
        words[self._saved] = saved
        return words

    def forward(self, tensors: Sequence[Tensor], saved: int = 0) -> tuple[Tensor, ...]:
        """Gives the states, after y if there are layers."""
        words, outputs = self._fill(tensors, saved), []
        for place, shape in self._outputs:
            outputs.append(output := tensors[0].new_empty(*shape))
            words[place] = output.data_ptr()
        calls.run_forward(self._handle, self._run.address, None)
        return tuple(outputs)

    def backward(
        self, tensors: Sequence[Tensor], saved: int, wanted: Sequence[bool], d_outputs: Sequence[Tensor | None]
    ) -> list[Tensor | None]:
        given = [None if each is None else each.resolve_neg().contiguous() for each in d_outputs]
        # What is like a readable tensor is contiguous.
        results = [torch.empty_like(each) if want else None for each, want in zip(tensors, wanted)]  # noqa: B905
        self._fill(tensors, saved)
        words = self._gradients.words
        for place, tensor in zip(self._gradient_places, given + results):  # noqa: B905
            words[place] = 0 if tensor is None else tensor.data_ptr()
        calls.run_backward(self._handle, self._run.address, self._gradients.address, None)
        return results


def _fit_a_cell(mode: str, tensors: Sequence[Tensor]) -> bool:
    x, h = tensors[:2]
    if x.ndim != 2 or h.ndim != 2 or x.numel() == 0 or h.numel() == 0:
        return False
    (rows, width), hidden = x.shape, h.shape[1]
    gates = gate_count(mode) * hidden
    shapes = [x.shape, *[(rows, hidden)] * (1 + (mode == "LSTM")), (gates, width), (gates, hidden)]
    return [each.shape for each in tensors] in (shapes, [*shapes, (gates,), (gates,)])


def _is_readable(tensor: Tensor) -> bool:
    has_gaps = tensor.ndim == 2 and tensor.stride(1) == 1 and tensor.stride(0) > tensor.shape[1]
    return not tensor.is_neg() and (tensor.is_contiguous() or has_gaps)


def _find(kind: Kind, tensors: Sequence[Tensor], gradients_on: bool) -> _Step | str | None:
    """Gives the step, or why the engine is not to run it, or None if some tensors must be copied first."""
    x, h, others = tensors[0], tensors[1], tensors[2:]
    engine, key = cpu_engine(), (kind, gradients_on, len(others), x.numel())
    known = engine.prepared.get(key, ())
    for like_x, like_h, like_others, step in known:
        if like_others(*others) and like_x(x) and like_h(h):
            return step  # type: ignore[no-any-return]
    if not all(isinstance(each, Tensor) for each in tensors):
        return MISFIT
    if reason := why_not_served(x, tensors[1:]):
        return reason
    if isinstance(kind, str) and not _fit_a_cell(kind, tensors):
        return MISFIT
    if not all(map(_is_readable, tensors)):
        return None
    step = _Step(engine, kind, tensors, gradients_on and any(each.requires_grad for each in tensors))
    # PyTorch's compiler checks its inputs with these: classes, types, devices, sizes, strides, whether they require
    # gradients, and their dispatch keys under this thread's modes. One of them refuses the same tensor twice.
    guards = [TensorGuards(*each, dynamic_dims_sizes=None, dynamic_dims_strides=None) for each in ([x], [h], others)]
    engine.remember(key, ((*(each.check for each in guards), step), *known[:7]))
    return step


def _general_gradients(
    kind: Kind, tensors: Sequence[Tensor], needed: Sequence[bool], d_outputs: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """Those of the same step as a sequence of one, which serves every kind of backward pass."""
    stack, is_cell = _stack_of(kind, tensors), isinstance(kind, str)
    data = 2 + (stack.mode == "LSTM")  # x and the states, and as many outputs.

    def with_steps(values: Sequence[Tensor | None], count: int) -> list[Tensor | None]:
        return [each[None] if is_cell and each is not None else each for each in values] + [None] * (count - data)

    inputs = [*with_steps(tensors[:data], FIRST_WEIGHT), *tensors[data:]]
    wanted = [*needed[:data], *[False] * (FIRST_WEIGHT - data), *needed[data:]]
    d_y, *d_others = with_steps([None, *d_outputs][-data:], 4)
    d_y = d_y.transpose(0, 1) if stack.batch_first and d_y is not None else d_y
    found = _stack.indirect_gradients(stack, [None] * 4 + inputs, wanted, [d_y, *d_others])
    return [each[0] if is_cell and each is not None else each for each in found[:data]] + found[FIRST_WEIGHT:]


class Step(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: _Step, *tensors: Tensor) -> Any:
        saved = tensors[0].new_empty(step.saved_floats)
        address = saved.data_ptr()
        ctx.kind, ctx.offset = step.kind, -address % ALIGNMENT
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(saved, *tensors)
        return step.forward(tensors, address + ctx.offset)

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor | None) -> Any:
        (saved, *tensors), needed = ctx.saved_tensors, ctx.needs_input_grad[1:]
        if engine_serves_backward(d_outputs) and not observed(d_outputs):
            # This may be another thread, and hooks on saved tensors may have moved them or laid them out anew.
            step, address = _find(ctx.kind, tensors, True), saved.data_ptr() + ctx.offset
            if type(step) is _Step and step.saves and address % ALIGNMENT == 0:
                wanted = asked_for(ctx, tensors, needed) if step.asks else needed
                return None, *step.backward(tensors, address, wanted, d_outputs)
        return None, *_general_gradients(ctx.kind, tensors, needed, d_outputs)


# Function.apply first spends as long as a small step on what only torch.func needs.
_apply = super(torch.autograd.Function, Step).apply


def run_cell(mode: str, x: Tensor, hx: Any, weights: tuple[Any, ...]) -> tuple[Tensor, ...] | str:
    """Takes the arguments of PyTorch's operator, of which it is only known that x is not `observed`. Gives the new
    states, or why PyTorch should find them."""
    gradients_on = torch.is_grad_enabled()
    if not x.is_cpu or transformed():
        return why_not_served(x, ()) or "a single step on a GPU"
    if reason := _worth.against_cell(mode, gradients_on):
        return reason
    if mode == "LSTM" and len(hx) != 2:
        return MISFIT
    if weights[2] is None and weights[3] is None:
        weights = weights[:2]
    tensors = (x, *hx, *weights) if mode == "LSTM" else (x, hx, *weights)
    step = _find(mode, tensors, gradients_on)
    if step is None:
        tensors = tuple(each.resolve_neg().contiguous() for each in tensors)
        step = _find(mode, tensors, gradients_on)
    if type(step) is not _Step:
        return str(step)
    return _apply(step, *tensors) if step.saves else step.forward(tensors)


def run_layers(stack: Stack, inputs: Inputs, lengths: Tensor | None = None, resets: Tensor | None = None) -> Outputs:
    """As _stack.run, which takes all but a plain single step."""
    x, h = inputs[:2]
    plain = lengths is None and resets is None and not (stack.dropout or stack.recurrent_dropout or stack.returns_cells)
    plain = plain and h is not None and stack.mode != "SLSTM"  # A step is laid out for two states at most.
    if plain and not observed((x,)) and x.is_cpu and x.shape[stack.batch_first] == 1 and x.numel():
        tensors = (x, h, *inputs[2 : 2 + (stack.mode == "LSTM")], *inputs[FIRST_WEIGHT:])
        step = None if transformed() else _find(stack, tensors, torch.is_grad_enabled())
        if type(step) is _Step:
            y, h, *others = _apply(step, *tensors) if step.saves else step.forward(tensors)
            return y.transpose(0, 1) if stack.batch_first else y, h, others[0] if others else None, None
    return _stack.run(stack, inputs, lengths, resets)
