"""The recurrent stack's two passes, as calls of the C interface on tensors. Autograd knows nothing of them."""

from array import array
from collections.abc import Sequence
from ctypes import POINTER, Structure, c_char_p, c_double, c_float, c_int32, c_int64, c_size_t, c_void_p
from typing import Any, NamedTuple

import torch
from torch import Tensor

from elman._library import PRECISIONS, Handle, InvalidArgument, Struct, checked, fields, function
from elman.torch._description import (
    FIRST_WEIGHT,
    Inputs,
    Outputs,
    Stack,
    cell_type,
    check_lengths,
    state_count,
    steps_and_rows,
)
from elman.torch._engine import (
    Engine,
    TensorLayout,
    View,
    address,
    bucket,
    dense_view,
    engine_for,
    faults,
    readable,
    view,
    view_at,
)
from elman.torch._packing import packer
from elman.torch._pages import ask_for_huge_pages
from elman.torch._parallel_time import records_for

_CELLS = {"RNN_TANH": 1, "RNN_RELU": 2, "LSTM": 3, "GRU": 4, "SLSTM": 6}
_KERNELS = {"KERNEL_BLOCK": 1, "KERNEL_CLUSTER": 2, "KERNEL_GRID": 3, "KERNEL_STEP": 4, "KERNEL_TUNE": 5}
KERNEL_NAMES = ("auto", *(name.removeprefix("KERNEL_").lower() for name in _KERNELS))


class _Description(Struct):
    _fields_ = fields(
        cell=c_int32,
        precision=c_int32,
        input=c_int64,
        hidden=c_int64,
        projection=c_int64,
        max_steps=c_int64,
        max_batch=c_int64,
        layers=c_int32,
        bidirectional=c_int32,
        no_bias=c_int32,
        training=c_int32,
        dropout=c_float,
        recurrent_dropout=c_float,
        kernel=c_int32,
        streams=c_int32,
        memory_budget=c_int64,
        reverse=c_char_p,
        takes_reset_states=c_int32,
        gives_step_states=c_int32,
        backward_takes_weights=c_int32,
        fp32_weights=c_int32,
        max_real_steps=c_int64,
        parallel_time=c_int64,
        groups=c_int64,
        gate_inputs=c_int32,
        layer_norm=c_int32,
        cell_clip=c_double,
    )


class _State(Structure):
    _fields_ = [("h", TensorLayout), ("c", TensorLayout)]


class Run(Struct):
    _fields_ = fields(
        x=TensorLayout,
        lengths=c_void_p,
        wide_lengths=c_void_p,
        resets=c_void_p,
        random=c_void_p,
        saved=c_void_p,
        saved_bytes=c_size_t,
        workspace=c_void_p,
        workspace_bytes=c_size_t,
        status=c_void_p,
        weights=c_void_p,
        weight_count=c_size_t,
        initial=_State,
        y=TensorLayout,
        final=_State,
        weights_unchanged=c_int64,
        initial_states=c_void_p,
        final_states=c_void_p,
        state_count=c_size_t,
        step_states=c_void_p,
        reset_states=c_void_p,
        host_lengths=c_void_p,
        packed=c_int64,
        time_records=c_void_p,
    )


class Gradients(Struct):
    _fields_ = fields(
        d_y=TensorLayout,
        d_final=_State,
        d_x=TensorLayout,
        d_initial=_State,
        d_weights=c_void_p,
        d_weight_count=c_size_t,
        d_final_states=c_void_p,
        d_initial_states=c_void_p,
        state_count=c_size_t,
        d_step_states=c_void_p,
        d_reset_states=c_void_p,
    )


pack_run, pack_gradients = packer(Run), packer(Gradients)

_create = checked("stack_create", c_void_p, POINTER(_Description), POINTER(c_void_p))
_destroy = function("stack_destroy", None, c_void_p)
_workspace_bytes = function("stack_workspace_bytes", c_size_t, c_void_p)
_saved_bytes = function("stack_saved_bytes", c_size_t, c_void_p)
_describe = function("stack_describe", c_char_p, c_void_p)
run_forward = checked("stack_forward", c_void_p, c_void_p, c_void_p)
run_backward = checked("stack_backward", c_void_p, c_void_p, c_void_p, c_void_p)


class Needs(NamedTuple):
    """What a call's tensors ask of its plan, apart from their sizes."""

    saves: bool
    fp32_weights: bool
    reset_states: bool


def needs_of(inputs: Inputs, saves: bool) -> Needs:
    fp32 = {each.dtype for each in inputs[FIRST_WEIGHT:]} == {torch.float32}
    return Needs(saves, fp32, inputs[3] is not None or inputs[4] is not None)


class _Plan(Handle):
    def __init__(self, device: Handle, stack: Stack, precision: str, width: int, steps: int, rows: int, needs: Needs):
        description = _Description(
            cell=_CELLS[stack.mode],
            precision=PRECISIONS[precision],
            input=width,
            hidden=stack.hidden,
            projection=stack.projection,
            max_steps=steps,
            max_batch=rows,
            layers=stack.layers,
            bidirectional=stack.directions - 1,
            no_bias=not stack.bias,
            training=needs.saves,
            dropout=stack.dropout,
            recurrent_dropout=stack.recurrent_dropout,
            kernel=_KERNELS.get(f"KERNEL_{stack.kernel.upper()}", 0),
            memory_budget=stack.memory_budget,
            reverse=bytes(each == "<" for each in stack.reverse) or None,
            takes_reset_states=needs.reset_states,
            gives_step_states=stack.returns_cells,
            backward_takes_weights=True,
            fp32_weights=needs.fp32_weights,
            max_real_steps=stack.real_steps,
            parallel_time=stack.parallel_time,
            groups=stack.groups,
            gate_inputs=stack.gate_inputs,
            layer_norm=stack.layer_norm,
            cell_clip=stack.cell_clip,
        )
        super().__init__(_create, _destroy, device, description)
        self.workspace_bytes: int = _workspace_bytes(self)
        self.saved_bytes: int = _saved_bytes(self)


def _output_shapes(stack: Stack, shape: Sequence[int]) -> tuple[tuple[int, int, int], ...]:
    """Of y, h and c, as they lie in memory: y is time-major, whatever the input is."""
    width, cells = stack.projection or stack.hidden, stack.layers * stack.directions
    steps, rows = steps_and_rows(stack, shape)
    others = (state_count(stack.mode) - 1) * stack.hidden
    return (steps, rows, stack.directions * width), (cells, rows, width), (cells, rows, others)


class Prepared:
    """What follows from a stack and the shape of its input, as if that were padded."""

    def __init__(self, engine: Engine, stack: Stack, shape: Sequence[int], needs: Needs) -> None:
        steps, rows = steps_and_rows(stack, shape)
        precision = engine.precision(stack.precision)
        planned = stack._replace(packed_steps=0, parallel_time=min(stack.parallel_time, 1))
        self.plan: _Plan = engine.plan(_Plan, planned, precision, shape[2], bucket(steps), bucket(rows), needs)
        self.shapes = y, h, c = _output_shapes(stack, shape)
        self.dense_y = dense_view(y, stack.dtype)
        self.dense_h = dense_view(h, stack.dtype)
        self.dense_c = dense_view(c, stack.dtype)


def _padded_shape(stack: Stack, x: Tensor, lengths: Tensor | None) -> Sequence[int]:
    return x.shape if lengths is None or not stack.packed_steps else (stack.packed_steps, len(lengths), x.shape[1])


def _prepared(engine: Engine, *key: Any) -> Prepared:
    return engine.prepared.get(key) or engine.remember(key, Prepared(engine, *key))  # type: ignore[no-any-return]


def saved_bytes(stack: Stack, shape: Sequence[int], needs: Needs, device: torch.device) -> int:
    return _prepared(engine_for(device), stack, shape, needs).plan.saved_bytes


def describe(stack: Stack, shape: Sequence[int], needs: Needs, device: torch.device) -> str:
    plan = _prepared(engine_for(device), stack, shape, needs).plan
    return f"{_describe(plan).decode()}workspace: {plan.workspace_bytes} bytes\nsaved: {plan.saved_bytes} bytes"


def _refuse_capture(x: Tensor) -> None:
    if x.is_cuda and torch.cuda.is_current_stream_capturing():
        raise InvalidArgument("a CUDA graph cannot capture lengths from the CPU; pass them as a CUDA tensor")


def _lengths_on_host(stack: Stack, x: Tensor, lengths: Tensor) -> tuple[Stack, Tensor]:
    """Checks lengths that are on the CPU, and gives the stack that leaves their padding out, with a copy of them."""
    _refuse_capture(x)
    steps = stack.packed_steps or steps_and_rows(stack, x.shape)[0]
    real_steps = check_lengths(lengths, steps)
    padding = steps * len(lengths) - real_steps
    # The engine never leaves so little padding out, and all such batches of one size then share a plan.
    if padding * stack.hidden < 2**20 if x.is_cuda else padding < 256:
        real_steps = bucket(steps) * bucket(len(lengths))
    copy = lengths.to(torch.int32, memory_format=torch.contiguous_format, copy=True)
    return stack._replace(real_steps=bucket(max(real_steps, 1))), copy


def lengths_beside(stack: Stack, x: Tensor, lengths: Tensor) -> Tensor:
    """Brings lengths to the device of `x`, unless they are to stay on the host. Any there are checked first."""
    if stack.real_steps:
        return lengths
    if lengths.is_cpu:
        check_lengths(lengths, steps_and_rows(stack, x.shape)[0])
        if x.is_cuda:
            _refuse_capture(x)
            # Through a copy, since the caller may write to theirs before the GPU has read it.
            pinned = torch.empty(len(lengths), dtype=lengths.dtype, device="cpu", pin_memory=True).copy_(lengths)
            return pinned.to(x.device, non_blocking=True)
    return lengths.to(x.device).contiguous()


def placed_lengths(
    stack: Stack, x: Tensor, lengths: Tensor | None, resets: Tensor | None
) -> tuple[Stack, Tensor | None]:
    """Puts any lengths where they serve a direct call best, and gives the stack that takes them there."""
    if lengths is not None and lengths.is_cpu and resets is None:
        return _lengths_on_host(stack, x, lengths)
    return stack, None if lengths is None else lengths_beside(stack, x, lengths)


class _Call:
    """The arguments that both passes take. It holds all the memory that they point to."""

    def __init__(
        self,
        stack: Stack,
        saves: bool,
        inputs: Inputs,
        lengths: Tensor | None,
        resets: Tensor | None,
        random: Tensor | None,
    ) -> None:
        self.device = device = inputs[0].device
        self.engine = engine = engine_for(device)
        self._stack, self._held = stack, [resets := None if resets is None else resets.contiguous()]
        self._lists: list[array[int]] = []
        self._shape = _padded_shape(stack, inputs[0], lengths)
        needs = needs_of(inputs, saves)
        self.prepared = _prepared(engine, stack, self._shape, needs)
        self._held.append(workspace := engine.workspace(self.prepared.plan.workspace_bytes))
        weights = [readable("a weight", each, device).contiguous() for each in inputs[FIRST_WEIGHT:]]
        self._fields: dict[str, Any] = {
            "x": self.sequence(self.read("the input", inputs[0])),
            "resets": address(resets),
            "random": address(random),
            "workspace": workspace.data_ptr(),
            "workspace_bytes": workspace.numel(),
            "weights": self.listed(weights),
            "weight_count": len(weights),
            "state_count": state_count(stack.mode),
        }
        if stack.parallel_time:
            self._held.append(records := records_for(stack.parallel_time, device, stack.layers * stack.directions))
            self._fields["time_records"] = address(records)
        if needs.reset_states:
            self._fields["reset_states"] = self.states(*[self.read("a reset state", each) for each in inputs[3:5]])
        if lengths is not None and stack.real_steps:
            self._fields.update(host_lengths=lengths.data_ptr(), packed=stack.packed_steps)
        elif lengths is not None:
            self._fields["wide_lengths" if lengths.dtype == torch.int64 else "lengths"] = lengths.data_ptr()
            self._fields["status"] = faults().lengths.data_ptr() if inputs[0].is_cuda else 0

    def read(self, name: str, tensor: Tensor | None) -> Tensor | None:
        if tensor is not None:
            self._held.append(tensor := readable(name, tensor, self.device))
        return tensor

    def sequence(self, tensor: Tensor | None) -> View:
        """Describes x or y, or a gradient of one."""
        if tensor is None or not self._stack.packed_steps:
            return view(tensor, self._stack.batch_first)
        self._held.append(tensor := tensor.contiguous())
        return view_at(tensor, dense_view((*self._shape[:2], tensor.shape[1]), tensor.dtype))

    def listed(self, tensors: Sequence[Tensor | None]) -> int:
        """The address of an array of their views."""
        self._held += tensors
        self._lists.append(array("q", b"".join(map(view, tensors))))
        return self._lists[-1].buffer_info()[0]

    def states(self, h: Tensor | None, c: Tensor | None) -> int:
        """As `listed`, with a view for each of the cell's states."""
        if self._stack.mode != "SLSTM":
            return self.listed((h, c))
        return self.listed((h, None, None, None) if c is None else (h, *c.chunk(3, dim=-1)))

    def packed(self, saved: Tensor | None, **others: Any) -> bytes:
        size = 0 if saved is None else saved.numel()
        return pack_run(saved=address(saved), saved_bytes=size, **self._fields, **others)


def _new_outputs(stack: Stack, x: Tensor, shapes: Sequence[tuple[int, int, int]]) -> Outputs:
    steps, rows, width = shapes[0]
    if stack.packed_steps:
        y = x.new_empty((x.shape[0], width), dtype=stack.dtype)
    elif stack.batch_first:  # These are the strides that torch.nn's layers give.
        y = x.new_empty_strided((rows, steps, width), (width, rows * width, 1), dtype=stack.dtype)
    else:  # PyTorch parses separate sizes faster than a tuple, and faster still with no keyword.
        y = x.new_empty(steps, rows, width) if x.dtype == stack.dtype else x.new_empty(shapes[0], dtype=stack.dtype)
    c = y.new_empty(*shapes[2]) if stack.mode == "LSTM" else None
    if stack.mode == "SLSTM":
        c = y.new_empty(shapes[2], dtype=cell_type(stack.mode, stack.dtype))
    cells = c.new_empty(steps, shapes[2][0] * rows, shapes[2][2]) if stack.returns_cells and c is not None else None
    return y, y.new_empty(*shapes[1]), c, cells


def outputs_for(stack: Stack, x: Tensor) -> Outputs:
    return _new_outputs(stack, x, _output_shapes(stack, x.shape))


def forward(
    stack: Stack, saves: bool, inputs: Inputs, lengths: Tensor | None, resets: Tensor | None, random: Tensor | None
) -> tuple[Outputs, Tensor | None]:
    """Gives the outputs and, if it `saves`, what backward needs. `lengths` come from lengths_beside or placed_lengths,
    and `resets` are [T, B], on the device of x."""
    random = None if random is None else random.clone()  # The engine advances it.
    call = _Call(stack, saves, inputs, lengths, resets, random)
    prepared = call.prepared
    y, h, c, cells = outputs = _new_outputs(stack, inputs[0], prepared.shapes)
    ask_for_huge_pages(y)
    saved = call.engine.saved_memory(prepared.plan.saved_bytes) if saves else None
    h0, c0 = call.read("the hidden state", inputs[1]), call.read("the cell state", inputs[2])
    states: dict[str, Any]
    if stack.mode == "SLSTM":
        states = {"initial_states": call.states(h0, c0), "final_states": call.states(h, c)}
    else:  # These fields are quicker to fill than the lists.
        states = {"initial": view(h0) + view(c0), "final": view_at(h, prepared.dense_h) + view_at(c, prepared.dense_c)}
    step_states = 0 if cells is None else call.states(None, cells)
    run = call.packed(saved, y=view_at(y, prepared.dense_y), step_states=step_states, **states)
    call.engine.run(run_forward, prepared.plan, run)
    return outputs, saved


def gradients_for(inputs: Inputs, wanted: Sequence[bool]) -> list[Tensor | None]:
    return [
        torch.empty_like(each, memory_format=torch.contiguous_format) if want and each is not None else None
        for each, want in zip(inputs, wanted, strict=True)
    ]


def backward(
    stack: Stack,
    inputs: Inputs,
    wanted: Sequence[bool],
    d_outputs: Sequence[Tensor | None],
    lengths: Tensor | None,
    resets: Tensor | None,
    random: Tensor | None,
    saved: Tensor,
) -> list[Tensor | None]:
    """Gives the gradients of those `inputs` that are `wanted`."""
    call = _Call(stack, True, inputs, lengths, resets, random)
    d_y, d_h, d_c, d_cells = [call.read("a gradient", each) for each in d_outputs]
    results = gradients_for(inputs, wanted)
    ask_for_huge_pages(results[0])
    gradients = pack_gradients(
        d_y=call.sequence(d_y),
        d_final_states=call.states(d_h, d_c),
        d_x=call.sequence(results[0]),
        d_initial_states=call.states(*results[1:3]),
        d_weights=call.listed(results[FIRST_WEIGHT:]),
        d_weight_count=len(results) - FIRST_WEIGHT,
        state_count=state_count(stack.mode),
        d_step_states=call.states(None, d_cells) if stack.returns_cells else 0,
        d_reset_states=call.states(*results[3:5]) if any(wanted[3:5]) else 0,
    )
    saved = call.engine.aligned(saved)
    call.engine.run(run_backward, call.prepared.plan, call.packed(saved), gradients)
    return results
