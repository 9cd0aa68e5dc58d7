"""Turning the recurrent modules of a model into ours, and back."""

import warnings
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils import parametrize

from elman.torch._cells import GRUCell, LSTMCell, RNNCell
from elman.torch._modules import GRU, LSTM, RNN
from elman.torch._slstm import SLSTM
from elman.torch._stand_in import StandIn, change_class, original_of

Model = TypeVar("Model", bound=nn.Module)

_REPLACEMENTS: dict[type, type] = {
    nn.RNN: RNN,
    nn.LSTM: LSTM,
    nn.GRU: GRU,
    nn.RNNCell: RNNCell,
    nn.LSTMCell: LSTMCell,
    nn.GRUCell: GRUCell,
}
_NAMES = {kind.__name__ for kind in _REPLACEMENTS}


def _why_left(module: nn.Module) -> str | None:
    """For a recurrent module that cannot be converted."""
    kind, remedy = type(module), "elman.torch.enable() serves it as it is"
    if isinstance(module, torch.jit.ScriptModule):
        return f"it is TorchScript; {remedy}" if getattr(module, "original_name", None) in _NAMES else None
    if kind.__module__.startswith("torch.ao.") and kind.__name__ in _NAMES:
        return "it is quantised"
    if not isinstance(module, nn.RNNBase | nn.RNNCellBase):
        return None
    if parametrize.type_before_parametrizations(module) not in _REPLACEMENTS:
        return f"{kind.__name__} is its own class; {remedy}"
    if "forward" in vars(module):
        return f"its forward has been replaced; {remedy}"
    if isinstance(module, nn.RNNBase) and (taken := [name for name in LSTM._options if name in vars(module)]):
        return f"its attribute {taken[0]} would become one of elman's options; {remedy}"
    return None


def convert(model: Model) -> Model:
    """Turns each of torch.nn's recurrent layers and cells in `model`, or `model` itself, into elman's, in place.

    Parameters, hooks and parametrisations stay the objects that they were, so an optimiser keeps working. What may do
    something else, such as a derived class, is left as it is, with a warning. Returns `model`.
    """
    for name, module in model.named_modules():
        if isinstance(module, StandIn):
            continue
        if reason := _why_left(module):
            warnings.warn(f"elman did not convert {name or 'the model'}: {reason}", stacklevel=2)
        elif replacement := _REPLACEMENTS.get(parametrize.type_before_parametrizations(module)):
            change_class(module, replacement)
    return model


def revert(model: Model) -> Model:
    """The inverse of `convert`: turns elman's layers and cells into torch.nn's, in place, and returns `model`.

    If a layer is an SLSTM, or has an option whose effect would be lost, this raises and changes nothing.
    """
    ours = [(name or "the model", module) for name, module in model.named_modules() if isinstance(module, StandIn)]
    for name, module in ours:
        if original_of(module) or isinstance(module, SLSTM):
            module._require_revertible(name)
    for name, module in ours:
        if original := original_of(module):
            for option in (*module._options, "_time_records", "_normalised"):
                vars(module).pop(option, None)
            change_class(module, original)
            if isinstance(module, nn.RNNBase):
                module._init_flat_weights()  # cuDNN wants them in one block.
        else:
            warnings.warn(f"elman did not revert {name}: {type(module).__name__} is its own class", stacklevel=2)
    return model
