"""PyTorch's switches and modes, which decide how a call is run."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

#: The types that the engine reads and writes, each with the precision that it asks for.
PRECISION_OF = {torch.float32: "fp32", torch.bfloat16: "bf16", torch.float16: "fp16"}

_ORDINARY = (Tensor, torch.nn.Parameter, type(None))

#: Two of the reasons for leaving a call of PyTorch's operator to PyTorch.
MISFIT = "arguments that do not fit together"
SPECIAL = "tracing, a dispatch mode or a special kind of tensor"


def transformed() -> bool:
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def engine_reads(tensor: Tensor) -> bool:
    return (tensor.is_cpu or (tensor.is_cuda and torch.version.hip is None)) and tensor.dtype in PRECISION_OF


def engine_serves(tensor: Tensor) -> bool:
    """Not on other devices and types, nor under torch.func and forward-mode derivatives, but for an ensemble."""
    return engine_reads(tensor) and not transformed()


def engine_serves_backward(d_outputs: Iterable[Tensor | None]) -> bool:
    """Not if the gradients are to be differentiated, or come in a batch."""
    if torch.is_grad_enabled() or transformed():
        return False
    return torch.compiler.is_compiling() or not any(
        each is not None and torch._C._functorch.is_legacy_batchedtensor(each) for each in d_outputs
    )


def ordinary(tensor: Tensor) -> bool:
    return tensor is not None and type(tensor) in _ORDINARY and tensor.layout is torch.strided and not tensor.is_nested


def observed(tensors: Iterable[Tensor | None]) -> bool:
    """Whether something records or intercepts operators, and must see ours. If not, a call skips the dispatcher."""
    if torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing():
        return True
    for tensor in tensors:  # noqa: SIM110, as any() is slower.
        if type(tensor) not in _ORDINARY:
            return True
    return False


def wants_gradients(tensors: Iterable[Tensor | None]) -> bool:
    if torch.is_grad_enabled():
        for tensor in tensors:
            if tensor is not None and tensor.requires_grad:
                return True
    return False


#: The ids of leaves whose gradients are returned, by the number of the latest backward pass to have any. An id that is
#: out of date would only cost a gradient that is not used.
_returned: dict[int, set[int]] = {}


def _leads_to_a_result(node: Any, tensor: Tensor) -> bool:
    if _returned and id(tensor) in _returned.get(torch._C._current_graph_task_id(), ()):
        return True
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:
        # It refuses to answer for a leaf whose gradient torch.autograd.grad returns, which takes longer than a step.
        if (task := torch._C._current_graph_task_id()) not in _returned:
            _returned.clear()
        _returned.setdefault(task, set()).add(id(tensor))
        return True


def asked_for(ctx: Any, inputs: Sequence[Tensor | None], needed: Sequence[bool]) -> Sequence[bool]:
    """Narrows `needed` to the gradients that this backward pass uses. `inputs` are the function's last arguments.

    ctx.needs_input_grad says only what requires a gradient, though torch.autograd.grad(y, x) uses none of a weight's.
    """
    edges = reversed(ctx.next_functions)  # There is one for each argument that is a tensor.
    asked = list(needed)
    for index in range(len(inputs) - 1, -1, -1):
        if (tensor := inputs[index]) is not None:
            node = next(edges)[0]
            asked[index] = asked[index] and _leads_to_a_result(node, tensor)
    return asked if any(asked) else needed  # If none is, something other than autograd has called backward.


def autocast_type(tensor: Tensor) -> torch.dtype | None:
    kind = "cuda" if tensor.is_cuda else "cpu"
    if (tensor.is_cuda or tensor.is_cpu) and tensor.dtype in PRECISION_OF and torch.is_autocast_enabled(kind):
        return torch.get_autocast_dtype(kind)
    return None


def why_not_served(x: Tensor, others: Sequence[Tensor], ensemble: bool = False) -> str | None:
    """For a call of one of PyTorch's operators, whatever the sizes are."""
    if observed(()) or not ordinary(x) or not all(map(ordinary, others)):
        return SPECIAL
    dtype, device = x.dtype, x.device
    if dtype not in PRECISION_OF or (x.is_cpu and dtype != torch.float32):
        return f"{dtype} on {device.type}"
    if not (ensemble or engine_serves(x)):
        return "torch.func, forward-mode derivatives or another kind of device"
    if autocast_type(x) is not None:
        return "autocast"
    for each in others:
        if each.dtype is not dtype or each.device != device:
            return MISFIT
    return None


if hasattr(torch.backends, "fp32_precision"):  # From PyTorch 2.9. The older switches set these, and may not be read.

    def recurrence_allows_tf32() -> bool:
        if torch.compiler.is_compiling():  # Of the ways to read it, this is the one that it guards.
            return bool(torch.backends.cudnn.rnn.fp32_precision == "tf32")  # type: ignore[attr-defined]
        return torch._C._get_fp32_precision_getter("cuda", "rnn") == "tf32"

    @torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
    def matmul_allows_tf32() -> bool:
        # Every compiled graph is guarded by this switch.
        return bool(torch.backends.cuda.matmul.fp32_precision == "tf32")

else:

    def recurrence_allows_tf32() -> bool:
        return torch.backends.cudnn.allow_tf32

    def matmul_allows_tf32() -> bool:
        return bool(torch.backends.cuda.matmul.allow_tf32)


def plain_gradients(
    compute: Callable[..., Sequence[Tensor | None]],
    inputs: Sequence[Tensor | None],
    d_outputs: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """For a backward pass that the engine does not serve: runs `compute(*inputs)` again, and differentiates that."""
    again = torch.is_grad_enabled()
    assert inputs[0] is not None
    with torch.enable_grad(), torch.autocast(inputs[0].device.type, enabled=False):
        # Through views, each gets only its own gradient, even if one input is another or was computed from another.
        views = [each.view_as(each) if each is not None else None for each in inputs]
        wanted = [view for view in views if view is not None and view.requires_grad]
        pairs = zip(compute(*views), d_outputs, strict=True)
        used = [(y, d_y) for y, d_y in pairs if y is not None and d_y is not None and y.requires_grad]
        if not used:
            return [None] * len(inputs)
        outputs, gradients = zip(*used, strict=True)
        found = iter(torch.autograd.grad(outputs, wanted, gradients, create_graph=again, allow_unused=True))
    return [next(found) if view is not None and view.requires_grad else None for view in views]
