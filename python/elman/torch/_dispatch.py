"""enable() and disable(): our kernels for PyTorch's own recurrent operators, and the count of what they served."""

import collections
import contextlib
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch._C import DispatchKey

from elman.torch import _operators

_MODES = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN_TANH", "rnn_relu": "RNN_RELU"}
_FORMS: dict[str, Callable[..., _operators.Outcome]] = {
    ".input": _operators.padded,
    ".data": _operators.packed,
    "_cell": _operators.cell,
}
_COMPOSITION, _PYTHON_DISPATCHER = DispatchKey.CompositeImplicitAutograd, DispatchKey.PythonDispatcher
_in_force = torch._C._dispatch_tls_is_dispatch_key_included

_lock = threading.Lock()
_registered: dict[str, torch.library.Library] = {}
_counts: collections.Counter[tuple[str, str]] = collections.Counter()


class Report(collections.Counter[tuple[str, str]]):
    """How many calls there were of each (operator, outcome). An outcome is "served", or why PyTorch ran the call."""

    @property
    def served(self) -> int:
        return sum(count for (_, outcome), count in self.items() if outcome == "served")

    def __str__(self) -> str:
        lines = [
            f"{count:9}  {operator:20} {outcome if outcome == 'served' else f'left to PyTorch: {outcome}'}"
            for (operator, outcome), count in self.most_common()
        ]
        return "\n".join(lines) or "no recurrent operator has been called while elman was enabled"


def report(*, clear: bool = False) -> Report:
    """What enable() has served so far, and what it has left to PyTorch and why. With `clear`, counting starts again."""
    found = Report(dict(_counts))
    if clear:
        _counts.clear()
    return found


class _Kernels:
    """Ours for one operator. PyTorch's own is a composition of other operators, which it runs at the autograd key."""

    def __init__(self, stem: str, suffix: str) -> None:
        packet, _, overload = (stem + suffix).partition(".")
        self._operator = getattr(getattr(torch.ops.aten, packet), overload or "default")
        self._name, self._mode, self._form = f"aten::{stem}{suffix}", _MODES[stem], _FORMS[suffix]

    def _serve(self, arguments: tuple[Any, ...]) -> Any:
        """Gives None if PyTorch is to run the call."""
        outcome = "compiling or exporting" if _in_force(_PYTHON_DISPATCHER) else self._form(self._mode, *arguments)
        if isinstance(outcome, str):
            _counts[self._name, outcome] += 1
            return None
        _counts[self._name, "served"] += 1
        return outcome if len(outcome) > 1 else outcome[0]

    def at_autograd(self, *arguments: Any) -> Any:
        if (results := self._serve(arguments)) is not None:
            return results
        if _in_force(_PYTHON_DISPATCHER):  # The compiler has its own version of the composition, in Python.
            return self._operator.decompose(*arguments)
        return self._operator._op_dk(_COMPOSITION, *arguments)

    def below_autograd(self, keys: Any, *arguments: Any) -> Any:
        """For a call that skips autograd, as in inference mode."""
        with torch.no_grad() if torch.is_grad_enabled() else contextlib.nullcontext():
            if (results := self._serve(arguments)) is not None:
                return results
        keys = keys.remove(DispatchKey.BackendSelect)
        keys = keys.add(_PYTHON_DISPATCHER) if _in_force(_PYTHON_DISPATCHER) else keys
        return self._operator.redispatch(keys, *arguments)


def _register(suffix: str) -> torch.library.Library:
    library: Any = torch.library.Library("aten", "IMPL")  # type: ignore[no-untyped-call]
    # Where a compiled function breaks its graph at a layer, the compiler would go on to compile these kernels.
    eager: Any = torch.compiler.disable
    for stem in _MODES:
        kernels = _Kernels(stem, suffix)
        # The last key comes before all of torch.func's transforms, where a call can still run autograd functions.
        for key in ("AutogradCPU", "AutogradCUDA", *(() if suffix == "_cell" else ("FuncTorchDynamicLayerFrontMode",))):
            library.impl(stem + suffix, eager(kernels.at_autograd), key)
        # This key comes just before a device's own. A kernel at that one would stop the compiler and the exporter
        # from decomposing the operator.
        library.impl(stem + suffix, eager(kernels.below_autograd), "BackendSelect", with_keyset=True)
    return library  # type: ignore[no-any-return]


def _serve_only(suffixes: set[str]) -> set[str]:
    """Gives the forms that were served before."""
    with _lock:
        before = set(_registered)
        for suffix in before - suffixes:
            _registered.pop(suffix)._destroy()  # type: ignore[no-untyped-call]
        for suffix in suffixes - before:
            _registered[suffix] = _register(suffix)
    return before


def enable(*, cells: bool = False) -> contextlib.AbstractContextManager[Any]:
    """Makes PyTorch's own recurrent operators run on elman, in every thread, until disable().

    In a `with` statement, the end of the block restores what was in force before. `cells=True` takes the operators
    for single steps too. That pays only for many rows, and handing a small step back to PyTorch slows it.
    """
    undo = contextlib.ExitStack()
    undo.callback(_serve_only, _serve_only({suffix for suffix in _FORMS if cells or suffix != "_cell"}))
    return undo


def disable() -> None:
    """Gives the operators back to PyTorch. A backward pass through what elman has run still works."""
    _serve_only(set())
