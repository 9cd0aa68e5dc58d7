"""torch.func.vmap over stacked weights, with the members as the engine's groups.

The engine's groups share their input, so where members have their own, U x + b is left to PyTorch, which makes it a
batched product. The rest of a layer is a pair of autograd functions, one for each pass, whose rules for vmap move the
members' axis into the groups.
"""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._C import _functorch
from torch.autograd import forward_ad

from elman.torch import _plain
from elman.torch import _stack_calls as calls
from elman.torch._description import FIRST_WEIGHT, Inputs, Outputs, Stack, cell_type, state_count, sublayers_of
from elman.torch._modes import engine_reads, observed

Tensors = Sequence[Tensor | None]
#: For each tensor, how many times its last axis runs through the groups: once for each direction or state. Zero is for
#: a weight, whose first axis has the groups, and None for what all groups share.
Parts = list[int | None]


def _unwrapped(tensors: Iterable[Tensor | None]) -> Iterator[Tensor]:
    """Each tensor, and all that torch.func has wrapped inside it."""
    for tensor in tensors:
        while tensor is not None:
            yield tensor
            tensor = _functorch.get_unwrapped(tensor) if _functorch.is_functorch_wrapped_tensor(tensor) else None


def _sizes_by_level(tensors: Iterable[Tensor | None]) -> dict[int, int]:
    """For each call of vmap that maps over any of the tensors."""
    return {
        _functorch.maybe_get_level(each): _functorch.get_unwrapped(each).shape[_functorch.maybe_get_bdim(each)]
        for each in _unwrapped(tensors)
        if _functorch.is_batchedtensor(each)
    }


def _levels(tensors: Iterable[Tensor | None]) -> set[int]:
    return set(_sizes_by_level(tensors))


def _only_vmap_and_grad(tensors: Tensors) -> bool:
    if observed(_unwrapped(tensors)) or forward_ad._current_level >= 0:
        return False
    served = (_functorch.TransformType.Vmap, _functorch.TransformType.Grad)
    return all(each.key() in served for each in _functorch.get_interpreter_stack() or ())


def is_ensemble(data: Tensors, weights: Tensors) -> bool:
    """Whether some vmap maps over the weights, and none over the data alone: groups would copy the weights for that."""
    if torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active():
        return False
    members = _levels(weights)
    if not (members and _levels(data) <= members and _only_vmap_and_grad([*data, *weights])):
        return False
    return all(each.numel() > 0 and engine_reads(each) for each in _unwrapped([data[0], *weights]))


def serves(stack: Stack, inputs: Inputs, lengths: Tensor | None, resets: Tensor | None) -> bool:
    # Groups have no projection, and their masks of recurrent dropout are not those that vmap draws for the members.
    if stack.projection or stack.recurrent_dropout:
        return False
    if not is_ensemble(inputs[:FIRST_WEIGHT], inputs[FIRST_WEIGHT:]) or _levels((lengths, resets)):
        return False
    members = math.prod(_sizes_by_level(inputs).values())
    return members * stack.groups <= 2**15 and members * stack.hidden <= 2**20  # The most that the engine takes.


@dataclasses.dataclass(frozen=True)
class _Call:
    """Of one layer, whose input is either gate inputs or shared by all members. torch.func would take a tuple apart."""

    stack: Stack
    saves: bool = True
    wanted: Sequence[bool] = ()  # Of the inputs' gradients.

    def times(self, members: int) -> "_Call":
        sizes = {name: members * getattr(self.stack, name) for name in ("hidden", "groups", "memory_budget")}
        return dataclasses.replace(self, stack=self.stack._replace(**sizes))

    def output_parts(self) -> Parts:
        others = state_count(self.stack.mode) - 1
        return [self.stack.directions, 1, others, others]

    def input_parts(self, count: int) -> Parts:
        directions, _, others, _ = self.output_parts()
        return [directions if self.stack.gate_inputs else None, 1, others, 1, others, *[0] * (count - FIRST_WEIGHT)]


def _into_groups(tensors: Tensors, axes: Sequence[int | None], parts: Parts, members: int) -> Tensors:
    """`axes` are those of the members. All of them get a tensor that has none."""

    def moved(tensor: Tensor | None, axis: int | None, part: int | None) -> Tensor | None:
        if tensor is None or part is None:
            return tensor
        tensor = tensor.expand(members, *tensor.shape) if axis is None else tensor.movedim(axis, 0)
        return torch.unflatten(tensor, -1, (part, -1)).movedim(0, -2).flatten(-3) if part else tensor.flatten(0, 1)

    return [moved(*each) for each in zip(tensors, axes, parts, strict=True)]


def _out_of_groups(tensors: Tensors, parts: Parts, members: int) -> tuple[Tensor | None, ...]:
    """Puts the members first."""

    def moved(tensor: Tensor, part: int | None) -> Tensor:
        if not part:
            return torch.unflatten(tensor, 0, (members, -1))
        return torch.unflatten(tensor, -1, (part, members, -1)).movedim(-2, 0).flatten(-2)

    return tuple(None if each is None else moved(each, part) for each, part in zip(tensors, parts, strict=True))


def _first_axes(tensors: Tensors) -> tuple[int | None, ...]:
    return tuple(None if each is None else 0 for each in tensors)


def _pulled_back(compute: Callable[..., Tensors], inputs: Tensors, d_outputs: Tensors) -> Tensors:
    """The gradients of `compute(*inputs)`, in a way that every transform can follow."""
    present = {index: each for index, each in enumerate(inputs) if each is not None}
    given = {index: each for index, each in enumerate(d_outputs) if each is not None}
    if not given:
        return [None] * len(inputs)

    def used_outputs(values: dict[int, Tensor]) -> dict[int, Any]:
        outputs = compute(*map(values.get, range(len(inputs))))
        return {index: outputs[index] for index in given}

    with torch.autocast(present[0].device.type, enabled=False):
        (found,) = torch.func.vjp(used_outputs, present)[1](given)
    return [found.get(index) for index in range(len(inputs))]


def _plain_backward(stack: Stack, lengths: Tensor | None, resets: Tensor | None, *tensors: Tensor | None) -> Tensors:
    """`tensors` are the inputs, and then the four outputs' gradients."""
    return _pulled_back(lambda *inputs: _plain.run(stack, inputs, lengths, resets, None), tensors[:-4], tensors[-4:])


class _Forward(torch.autograd.Function):
    """Gives the outputs and then the saved state, of which there is one for all members."""

    @staticmethod
    def forward(call: _Call, lengths: Tensor | None, resets: Tensor | None, *inputs: Any) -> Any:
        stack, lengths = calls.placed_lengths(call.stack, inputs[0], lengths, resets)
        outputs, saved = calls.forward(stack, call.saves, inputs, lengths, resets, None)
        return *outputs, saved

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        ctx.stack = inputs[0].stack
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(output[-1], *inputs[1:])

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], call: _Call, lengths: Any, resets: Any, *inputs: Any) -> Any:
        members = info.batch_size
        grouped = _into_groups(inputs, axes[3:], call.input_parts(len(inputs)), members)
        *outputs, saved = _Forward.apply(call.times(members), lengths, resets, *grouped)
        found = _out_of_groups(outputs, call.output_parts(), members)
        # A member's outputs must allow the views that a lone layer's do.
        return (*[None if each is None else each.contiguous() for each in found], saved), (*_first_axes(found), None)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        (saved, lengths, resets, *inputs), d_outputs = ctx.saved_tensors, gradients[:-1]
        # The saved state has no groups for a vmap over the gradients alone, as in a Jacobian.
        batched = any(map(_functorch.is_legacy_batchedtensor, _unwrapped(d_outputs)))
        if batched or _levels(d_outputs) - _levels(inputs) or not _only_vmap_and_grad(d_outputs):
            return None, None, None, *_plain_backward(ctx.stack, lengths, resets, *inputs, *d_outputs)
        call = _Call(ctx.stack, wanted=ctx.needs_input_grad[3:])
        return None, None, None, *_Backward.apply(call, saved, lengths, resets, *inputs, *d_outputs)


class _Backward(torch.autograd.Function):
    """torch.func.grad always asks for gradients that can be differentiated, so the engine's need a function too."""

    @staticmethod
    def forward(call: _Call, saved: Tensor, lengths: Tensor | None, resets: Tensor | None, *tensors: Any) -> Any:
        stack, lengths = calls.placed_lengths(call.stack, tensors[0], lengths, resets)
        return tuple(calls.backward(stack, tensors[:-4], call.wanted, tensors[-4:], lengths, resets, None, saved))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Any]) -> None:
        ctx.stack = inputs[0].stack
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*inputs[2:])

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], call: _Call, saved: Any, lengths: Any, resets: Any, *tensors: Any) -> Any:
        members, parts = info.batch_size, call.input_parts(len(tensors) - 4)
        grouped = _into_groups(tensors, axes[4:], parts + call.output_parts(), members)
        found = _out_of_groups(_Backward.apply(call.times(members), saved, lengths, resets, *grouped), parts, members)
        return found, _first_axes(found)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        lengths, resets, *tensors = ctx.saved_tensors
        found = _pulled_back(lambda *each: _plain_backward(ctx.stack, lengths, resets, *each), tensors, gradients)
        return None, None, None, None, *found


def _side_by_side(tensors: Sequence[Tensor], axis: int) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat([*tensors], axis)


def run(stack: Stack, inputs: Inputs, lengths: Tensor | None, resets: Tensor | None) -> Outputs:
    """As _stack.run, for a call that this module `serves`."""
    x, *states = inputs[:FIRST_WEIGHT]
    x = x.transpose(0, 1) if stack.batch_first else x
    saves = torch.is_grad_enabled() and any(each.requires_grad for each in _unwrapped(inputs))
    dtype = stack.dtype if x.is_cuda else torch.float32  # The CPU always computes in fp32.
    # Groups would sum the members' gradients of a shared input.
    shared = not (stack.gate_inputs or _levels([x]) or any(each.requires_grad for each in _unwrapped([x])))
    if lengths is not None and not (stack.gate_inputs or shared):  # Padding must not reach the gradient of U.
        x = x.where(_plain.real_steps(lengths, x), 0)
    lone = stack._replace(layers=1, batch_first=False, dropout=0.0, parallel_time=0, dtype=dtype)
    sublayers, results = sublayers_of(stack, inputs[FIRST_WEIGHT:]), []
    for layer in range(stack.layers):
        own = sublayers[layer * stack.directions :][: stack.directions]
        if layer > 0 and stack.dropout > 0:
            x = torch.nn.functional.dropout(x, stack.dropout)
        whole = shared and layer == 0
        if not (stack.gate_inputs or whole):
            with torch.autocast(x.device.type, enabled=False):
                x = _side_by_side([_plain.input_terms(stack, x.to(dtype), each.to(dtype)) for each in own], -1)
        own_states = [
            None if each is None else each.unflatten(axis, (stack.layers, -1)).select(axis, layer)
            for each, axis in zip(states, (0, 0, 1, 1), strict=True)
        ]
        own = own if whole else [each._replace(ih=None, bias_ih=None) for each in own]
        weights = [weight for each in own for weight in each if weight is not None]
        call = _Call(lone._replace(reverse=stack.reverse[layer : layer + 1], gate_inputs=not whole), saves)
        x, *others, _ = _Forward.apply(call, lengths, resets, x, *own_states, *weights)
        results.append(others)
    (h, c, cells), c_type = zip(*results, strict=True), cell_type(stack.mode, stack.dtype)
    return (
        (x.transpose(0, 1) if stack.batch_first else x).to(stack.dtype),
        _side_by_side(h, 0).to(stack.dtype),
        None if c[0] is None else _side_by_side(c, 0).to(c_type),
        None if cells[0] is None else _side_by_side(cells, 1).to(c_type),
    )
