"""The recurrent stack under autograd: directly, or as the operators elman::rnn and elman::rnn_backward."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from elman._library import BUILD, InvalidArgument
from elman.torch import _ensemble, _packed, _plain
from elman.torch import _stack_calls as calls
from elman.torch._description import FIRST_WEIGHT, Inputs, Outputs, Stack, check_lengths, state_count, steps_and_rows
from elman.torch._modes import (
    asked_for,
    engine_serves,
    engine_serves_backward,
    observed,
    plain_gradients,
    wants_gradients,
)

_STACK = (
    "str mode, str precision, int hidden, int projection, int layers, int directions, bool bias, float dropout, "
    "bool batch_first, ScalarType dtype, float recurrent_dropout, int memory_budget, str kernel, str reverse, "
    "bool returns_cells, int parallel_time, int real_steps, int packed_steps, int groups, bool gate_inputs, "
    "bool layer_norm, float cell_clip"
)
_TENSORS = (
    "Tensor x, Tensor? h0, Tensor? c0, Tensor? reset_h, Tensor? reset_c, Tensor[] weights, Tensor? lengths, "
    "Tensor? resets, Tensor? random"
)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _cache_key() -> str:
    """Compiled graphs stay on disk with the saved state's size in them, so they must name what it depends on."""
    return str(BUILD)


def _flat(arguments: Sequence[Any]) -> tuple[Inputs, Sequence[Any]]:
    """An operator's inputs with the weights among them, and its remaining arguments."""
    return (*arguments[:FIRST_WEIGHT], *arguments[FIRST_WEIGHT]), arguments[FIRST_WEIGHT + 1 :]


def _nested(inputs: Inputs) -> tuple[Any, ...]:
    return (*inputs[:FIRST_WEIGHT], list(inputs[FIRST_WEIGHT:]))


def _all_present(outputs: Outputs) -> list[Tensor]:
    return [outputs[1].new_empty(0) if each is None else each for each in outputs]


def _forward_kernel(*arguments: Any) -> tuple[Tensor, ...]:
    inputs, (lengths, resets, random, saves, _, *description) = _flat(arguments)
    stack = Stack(*description)
    lengths = None if lengths is None else calls.lengths_beside(stack, inputs[0], lengths)
    outputs, saved = calls.forward(stack, saves, inputs, lengths, resets, random)
    return *_all_present(outputs), outputs[1].new_empty(0, dtype=torch.uint8) if saved is None else saved


def _forward_shapes(*arguments: Any) -> tuple[Tensor, ...]:
    inputs, (_, _, _, saves, _, *description) = _flat(arguments)
    stack, x = Stack(*description), inputs[0]
    size: Any = 0
    if saves and all(isinstance(extent, int) for extent in x.shape):
        size = _saved_bytes(stack, x.shape, calls.needs_of(inputs, True), x.device)
    elif saves:
        size = torch.library.get_ctx().new_dynamic_size()
    return *_all_present(calls.outputs_for(stack, x)), x.new_empty(size, dtype=torch.uint8)


def _saved_bytes(stack: Stack, shape: torch.Size, needs: calls.Needs, device: torch.device) -> int:
    # Opening an engine makes tensors, which must be real.
    with torch.utils._python_dispatch._disable_current_modes():
        return calls.saved_bytes(stack, shape, needs, device)


def _backward_kernel(*arguments: Any) -> list[Tensor]:
    inputs, (lengths, resets, random, saved, d_outputs, wanted, *description) = _flat(arguments)
    stack = Stack(*description)
    lengths = None if lengths is None else calls.lengths_beside(stack, inputs[0], lengths)
    gradients = calls.backward(stack, inputs, wanted, d_outputs, lengths, resets, random, saved)
    return [each for each in gradients if each is not None]


def _backward_shapes(*arguments: Any) -> list[Tensor]:
    inputs, (_, _, _, _, _, wanted, *_) = _flat(arguments)
    return [each for each in calls.gradients_for(inputs, wanted) if each is not None]


_forward_operator = torch.library.custom_op(
    "elman::rnn",
    _forward_kernel,
    mutates_args=(),
    schema=f"({_TENSORS}, bool saves, str cache_key, {_STACK}) -> (Tensor, Tensor, Tensor, Tensor, Tensor)",
)
_backward_operator = torch.library.custom_op(
    "elman::rnn_backward",
    _backward_kernel,
    mutates_args=(),
    schema=f"({_TENSORS}, Tensor saved, Tensor?[] d_outputs, bool[] wanted, {_STACK}) -> Tensor[]",
)
_forward_operator.register_fake(_forward_shapes)
_backward_operator.register_fake(_backward_shapes)


def indirect_gradients(
    stack: Stack, kept: Sequence[Any], wanted: Sequence[bool], d_outputs: Sequence[Tensor | None]
) -> list[Tensor | None]:
    """For a backward pass that cannot call the engine itself. `kept` are the lengths, resets, random state, saved state
    and inputs. If the saved state is None, forward runs again."""
    lengths, resets, random, saved, *inputs = kept
    if not engine_serves_backward(d_outputs):
        return plain_gradients(lambda *each: _plain.run(stack, each, lengths, resets, random), inputs, d_outputs)
    given = (*_nested(inputs), lengths, resets, random)
    if saved is None:
        saved = torch.ops.elman.rnn(*given, True, _cache_key(), *stack)[-1]
    found = iter(torch.ops.elman.rnn_backward(*given, saved, d_outputs, wanted, *stack))
    return [next(found) if want else None for want in wanted]


def _keep_for_operator(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
    tensors, (lengths, resets, random, saves, _, *description) = _flat(inputs)
    ctx.stack = Stack(*description)
    ctx.set_materialize_grads(False)
    # A graph that was recorded without gradients has saved nothing, and may yet be asked for them.
    ctx.save_for_backward(lengths, resets, random, output[-1] if saves else None, *tensors)


def _operator_gradients(ctx: Any, *d_outputs: Tensor | None) -> tuple[Any, ...]:
    needed, others = _flat(ctx.needs_input_grad)
    gradients = indirect_gradients(ctx.stack, ctx.saved_tensors, needed, list(d_outputs[:-1]))
    return (*_nested(gradients), *[None] * len(others))


_forward_operator.register_autograd(_operator_gradients, setup_context=_keep_for_operator)


class Recurrence(torch.autograd.Function):
    """As the operator, without the dispatcher's cost."""

    @staticmethod
    def forward(
        ctx: Any, stack: Stack, lengths: Tensor | None, resets: Tensor | None, random: Tensor | None, *inputs: Any
    ) -> Any:
        outputs, saved = calls.forward(stack, True, inputs, lengths, resets, random)
        ctx.stack = stack
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(lengths, resets, random, saved, *inputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *d_outputs: Tensor | None) -> Any:
        kept, needed = ctx.saved_tensors, ctx.needs_input_grad[4:]
        if engine_serves_backward(d_outputs) and not observed(d_outputs):
            lengths, resets, random, saved, *inputs = kept
            wanted = asked_for(ctx, inputs, needed)
            gradients = calls.backward(ctx.stack, inputs, wanted, d_outputs, lengths, resets, random, saved)
        else:
            gradients = indirect_gradients(ctx.stack, kept, needed, d_outputs)
        return (None, None, None, None, *gradients)


def _has_values(tensor: Tensor) -> bool:
    return not (tensor.is_meta or torch._C._functorch.is_functorch_wrapped_tensor(tensor))


def run(stack: Stack, inputs: Inputs, lengths: Tensor | None = None, resets: Tensor | None = None) -> Outputs:
    """Takes arguments whose shapes have been checked. `resets` are [T, B], beside x."""
    x, indirect, served = inputs[0], observed(inputs), engine_serves(inputs[0])
    if not served and _ensemble.serves(stack, inputs, lengths, resets):
        return _ensemble.run(stack, inputs, lengths, resets)
    # A seed and an offset. The offset's bits above the 40th have another use.
    random = torch.randint(2**39, (2,), device=x.device) if stack.dropout > 0 or stack.recurrent_dropout > 0 else None
    if not served:
        if lengths is not None and not indirect and _has_values(lengths):
            check_lengths(lengths, steps_and_rows(stack, x.shape)[0])
        return _plain.run(stack, inputs, lengths, resets, random)
    saves = wants_gradients(inputs)
    if indirect:
        # A trace must come out the same with and without gradients.
        saves = saves and (torch.compiler.is_compiling() or not torch._C._is_tracing())
        y, h, c, cells, _ = torch.ops.elman.rnn(*_nested(inputs), lengths, resets, random, saves, _cache_key(), *stack)
        return y, h, c if state_count(stack.mode) > 1 else None, cells if stack.returns_cells else None
    stack, lengths = calls.placed_lengths(stack, x, lengths, resets)
    if saves:
        return Recurrence.apply(stack, lengths, resets, random, *inputs)  # type: ignore[no-any-return]
    return calls.forward(stack, False, inputs, lengths, resets, random)[0]


def run_packed(stack: Stack, inputs: Inputs, sizes: Tensor, rows: int) -> Outputs:
    """x and `sizes` are a PackedSequence's, and `rows` the first size. The states are in the packed order."""
    data, lengths = inputs[0], _packed.other_axis(sizes, rows)
    # A recorded graph cannot have the size of its saved state depend on the lengths.
    if observed(inputs) or not engine_serves(data):
        return _packed.through_padding(lambda x: run(stack, (x, *inputs[1:]), lengths), data, sizes, rows)
    if lengths.sum() != len(data) or not torch.equal(_packed.other_axis(lengths, len(sizes)), sizes):
        raise InvalidArgument(f"batch_sizes must not rise, and must add up to the {len(data)} rows of the packed data")
    return run(stack._replace(packed_steps=len(sizes)), inputs, lengths)
