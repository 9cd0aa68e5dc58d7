"""What lets one of our modules pass for torch.nn's with the tools that look at a model."""

import abc
import contextlib
import copy
import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn
from torch._dynamo.variables.builder import VariableBuilder
from torch.nn.utils import parametrize

from elman._library import InvalidArgument

#: The options that change a layer's results, each with the value at which it does not.
_NEUTRAL = {"recurrent_dropout": "0", "reverse": "False", "layer_norm": "False", "cell_clip": "None"}


class _EqualToOriginal(abc.ABCMeta):
    """Makes a class equal to the one that it `stands_for`, and gives it the same hash.

    Quantisation, FLOP counters and many initialisers look up type(module) in a table, and pass in silence over what is
    only derived from an entry. The base is ABCMeta so that a user's class may still be derived from abc.ABC too.
    """

    def __new__(
        cls,
        name: str,
        bases: tuple[type, ...],
        members: dict[str, Any],
        stands_for: type | None = None,
        **keywords: Any,
    ) -> Any:
        return super().__new__(cls, name, bases, {**members, "_original": stands_for}, **keywords)

    def __eq__(cls, other: object) -> bool:
        return cls is other or (other is not None and vars(cls)["_original"] is other)

    def __hash__(cls) -> int:
        return type.__hash__(vars(cls)["_original"] or cls)

    # ABCMeta's own versions cache their answers by equality, and so would take the original for our class.
    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__


def original_of(module: nn.Module) -> type | None:
    """The class of torch.nn that the module's stands for. A class that a user derived from ours has none."""
    kind = parametrize.type_before_parametrizations(module)
    return vars(kind)["_original"] if isinstance(kind, _EqualToOriginal) else None


def change_class(module: nn.Module, kind: type) -> None:
    if parametrize.is_parametrized(module):  # Its class was made for it, and has the weights as properties.
        members = {name: value for name, value in vars(type(module)).items() if name not in ("_original", "_abc_impl")}
        kind = type(type(module).__name__, (kind,), members)
    module.__class__ = kind


class StandIn(nn.Module, metaclass=_EqualToOriginal):
    #: The attributes that torch.nn's class does not have.
    _options: tuple[str, ...] = ()

    def _require_revertible(self, name: str, options: Sequence[str] = tuple(_NEUTRAL)) -> None:
        for option in options:
            value = getattr(self, option) if option in self._options else None
            if value and not isinstance(value, nn.Module):
                raise InvalidArgument(
                    f"{name} has {option}={value}, which torch.nn lacks; set it to {_NEUTRAL[option]} first"
                )

    def __prepare_scriptable__(self) -> nn.Module:
        """torch.jit.script compiles what this gives: torch.nn's module, with the same parameters."""
        self._require_revertible("a layer to be scripted")
        if (original := original_of(self)) is None:
            return self
        twin = copy.copy(self)
        change_class(twin, original)
        return twin


def _let_the_compiler_in() -> None:
    """torch.compile breaks its graph at whatever is derived from torch.nn.LSTM or its like, unless allow_rnn is on.

    Left on, that switch would have torch.nn's own layers compiled too, and training one then fails on the CPU. So it is
    on only while the compiler takes in a layer of ours.
    """
    wrap_module = VariableBuilder.wrap_module

    @functools.wraps(wrap_module)
    def wrap_any_module(builder: VariableBuilder, module: nn.Module, *arguments: Any, **keywords: Any) -> Any:
        with torch._dynamo.config.patch(allow_rnn=True) if isinstance(module, StandIn) else contextlib.nullcontext():
            return wrap_module(builder, module, *arguments, **keywords)

    VariableBuilder.wrap_module = wrap_any_module  # type: ignore[assignment]


_let_the_compiler_in()


def recorded_for_elsewhere() -> bool:
    """Whether a trace or an ONNX file is being made, which should run without elman."""
    if torch.compiler.is_dynamo_compiling():
        return False
    return torch._C._is_tracing() or (torch.compiler.is_compiling() and torch.onnx.is_in_onnx_export())


def as_graph_node(module: nn.Module, input: torch.fx.Proxy, hx: Any, **keywords: Any) -> torch.fx.Proxy:
    """torch.fx records a call of torch.nn's module as one node, but enters any other. This makes that node."""
    if module._forward_hooks or module._forward_pre_hooks:  # They have been traced, and the node would run them again.
        raise InvalidArgument("torch.fx cannot trace an elman layer with hooks; call elman.torch.revert(model) first")
    tracer: Any = input.tracer
    given = {name: value for name, value in keywords.items() if value is not None}
    arguments = (input,) if hx is None else (input, hx)
    return tracer.create_proxy("call_module", tracer.path_of_module(module), arguments, given)  # type: ignore[no-any-return]
