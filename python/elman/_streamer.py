"""A recurrent stack that keeps its weights and its state, on NumPy arrays."""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Iterable, Mapping
from ctypes import POINTER, c_char, c_char_p, c_double, c_int32, c_int64, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any, Literal

from elman import _dlpack
from elman._library import (
    PRECISIONS,
    Handle,
    InferencePrecision,
    InvalidArgument,
    Struct,
    TensorLayout,
    _raise_for,
    checked,
    fields,
    function,
    open_for_inference,
)
from elman._model import _ALL_ROWS, _array, _count, _rows

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray

    Floats = NDArray[np.float32]

Cell = Literal["tanh", "relu", "lstm", "gru", "leaky", "slstm"]
_CELLS: dict[Cell, int] = {"tanh": 1, "relu": 2, "lstm": 3, "gru": 4, "leaky": 5, "slstm": 6}
_WEIGHT_NAME = r"\.?(weight_(ih|hh|hr)|bias_(ih|hh|c)|gain_(ih|hh|c)|unit_parameters)(_l\d+(_reverse)?)?"


class _Weight(ctypes.Structure):
    _fields_ = [("name", c_char_p), ("tensor", TensorLayout)]


class _Description(Struct):
    _fields_ = fields(
        weights=POINTER(_Weight),
        weight_count=c_size_t,
        path=c_char_p,
        prefix=c_char_p,
        cell=c_int32,
        precision=c_int32,
        batch=c_int64,
        max_steps=c_int64,
        heads=c_int64,
        cell_clip=c_double,
    )


class _Info(Struct):
    _fields_ = fields(
        cell=c_int64,
        precision=c_int64,
        input=c_int64,
        hidden=c_int64,
        output=c_int64,
        layers=c_int64,
        directions=c_int64,
        states=c_int64,
        batch=c_int64,
        heads=c_int64,
        layer_norm=c_int64,
    )


_create = checked("streamer_create", c_void_p, POINTER(_Description), POINTER(c_void_p))
_destroy = function("streamer_destroy", None, c_void_p)
_inspect = checked("streamer_inspect", c_void_p, POINTER(_Info))
_describe = function("streamer_describe", c_char_p, c_void_p)
_describe_device = function("device_describe", c_char_p, c_void_p)
# A step can take less time than ctypes needs to convert its arguments, so this one is given only ctypes' own objects.
_run = function("streamer_run", c_int32)
_memory_of = (c_char * 0).from_buffer
_get_state = checked("streamer_get_state", c_void_p, c_int32, c_int64, c_void_p, c_size_t)
_set_state = checked("streamer_set_state", c_void_p, c_int32, c_int64, c_void_p, c_size_t)
_reset = checked("streamer_reset", c_void_p, c_int64)


def _floats(name: str, values: Any, kinds: str = "iuf") -> Floats:
    """A dense float32 array, which is `values` itself if that is one."""
    import numpy as np

    if hasattr(values, "detach"):  # PyTorch's, which may be on a GPU or in a type that NumPy lacks.
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    try:
        is_foreign = hasattr(values, "__dlpack__") and not hasattr(values, "__array__")
        array = np.from_dlpack(values) if is_foreign else np.asarray(values)
    except ValueError as error:
        raise InvalidArgument(f"{name} is no array: {error}") from None
    if array.dtype.kind not in kinds:
        raise TypeError(f"{name} must hold {'floating-point' if kinds == 'f' else 'real'} numbers, not {array.dtype}")
    return np.require(array, np.float32, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])


def _list_weights(weights: Mapping[str, Any], prefix: str) -> tuple[list[_Weight], list[Floats]]:
    """Every name, so that an error can offer other prefixes, and the arrays to which the stack's own names point."""
    listed, arrays = [], []
    for name in weights:
        if not isinstance(name, str) or "\0" in name:
            raise TypeError(f"a weight's name must be a str with no zero byte, not {name!r}")
        listed.append(weight := _Weight(name.encode()))
        if re.fullmatch(re.escape(prefix) + _WEIGHT_NAME, name):
            # Integers would be another program's quantised weights, without their scales.
            arrays.append(array := _floats(name, weights[name], kinds="f"))
            if array.ndim not in (1, 2):
                raise InvalidArgument(f"{name} is {list(array.shape)}, and must be a matrix or a vector")
            rows, width = array.shape if array.ndim == 2 else (1, array.size)
            weight.tensor = TensorLayout(array.ctypes.data, PRECISIONS["fp32"], 1, rows, width, rows * width, width)
    return listed, arrays


class Streamer:
    """Runs a recurrent stack a few steps at a time, and keeps each row's state. It is for one thread at a time.

    `weights` are arrays by PyTorch's names, as in a `state_dict()`, or a safetensors file, and are copied. `prefix` is
    what comes before "weight_ih_l0". Their shapes give the sizes, layer norm and most cells. Except for a model file of
    elman's own, `cell` must name "tanh", "relu" and "slstm", and `heads` say if there are several. No weight shows an
    LSTM's `cell_clip`. Memory for calls of up to `max_steps` is taken now. `precision` may be "int8", on the CPU.
    """

    def __init__(
        self,
        weights: Mapping[str, Any] | str | os.PathLike[str],
        *,
        prefix: str = "",
        cell: Cell | None = None,
        batch: int = 1,
        max_steps: int | None = None,
        device: str = "auto",
        precision: InferencePrecision | None = None,
        threads: int = 0,
        heads: int | None = None,
        cell_clip: float | None = None,
    ) -> None:
        import numpy as np  # Not at the top, where it would slow every start of the program.

        if cell is not None and cell not in _CELLS:
            raise InvalidArgument(f"cell is {cell!r}, and must be one of {', '.join(_CELLS)}")
        if "\0" in prefix:
            raise InvalidArgument("the prefix holds a zero byte")
        opened, code = open_for_inference(device, precision, _count("threads", threads, 0))
        description = _Description(
            prefix=prefix.encode(),
            cell=_CELLS[cell] if cell else 0,
            precision=code,
            batch=_count("batch", batch, 1),
            max_steps=0 if max_steps is None else _count("max_steps", max_steps, 1),
            heads=0 if heads is None else _count("heads", heads, 1),
            cell_clip=cell_clip or 0,
        )
        if isinstance(weights, str | bytes | os.PathLike):
            os.stat(weights)  # For Python's own FileNotFoundError, and its refusal of a zero byte.
            description.path = os.fsencode(weights)
        elif hasattr(weights, "keys"):
            listed, _arrays = _list_weights(weights, prefix)
            description.weights, description.weight_count = (_Weight * len(listed))(*listed), len(listed)
        else:
            raise TypeError(
                f"weights must be a path or a mapping, such as a state_dict(), not {type(weights).__name__}"
            )
        self._handle = Handle(_create, _destroy, opened, description)
        self._info = info = _Info()
        _inspect(self._handle, info)

        self.cell: Cell = next(name for name, number in _CELLS.items() if number == info.cell)
        self.device: str = _describe_device(opened).decode().split()[0]
        self.input_size: int = info.input
        self.hidden_size: int = info.hidden
        self.output_size: int = info.directions * info.output
        self.num_layers: int = info.layers
        self.bidirectional: bool = info.directions == 2
        self.heads: int = info.heads
        self.layer_norm: bool = info.layer_norm != 0
        self.batch: int = info.batch

        # Looked up once, since finding them again would be a good part of a small step's time.
        self._pointer = self._handle._as_parameter_
        self._x_frame, self._y_frame = (self.batch, self.input_size), (self.batch, self.output_size)
        self._ndarray, self._empty, self._float32 = np.ndarray, np.empty, np.dtype(np.float32)
        self._last_sizes: tuple[Any, Any, Any] = (None, None, None)  # The shapes of x and y, and T.

    def __call__(self, x: ArrayLike, lengths: ArrayLike | None = None, *, out: Any = None) -> Any:
        """Takes [T, B, I] and gives [T, B, D H], zero past each row's length. A row of length zero keeps its state.

        The result is a new NumPy array, or else `out`. On a GPU, `x` and `out` may be that GPU's arrays, of any package
        that has DLPack. With two directions each call is a whole sequence, from zero unless `state` has just been set.
        """
        steps: Any = x
        x_shape, y_shape, count = self._last_sizes
        # The usual call is like the one before, on a NumPy array that the library can read as it is.
        is_usual = lengths is None and out is None and type(x) is self._ndarray and steps.shape == x_shape
        if not (is_usual and steps.dtype is self._float32 and steps.flags.carray):
            return self._call_with_any(x, lengths, out)
        y = self._empty(y_shape, self._float32)
        if status := _run(self._pointer, _memory_of(steps), count, None, _memory_of(y)):  # type: ignore[arg-type]
            _raise_for(status)
        return y

    def _on_gpu(self, name: str, array: Any) -> _dlpack.Borrowed | None:
        gpu = _dlpack.gpu_of(array)
        if gpu and gpu != self.device:
            raise InvalidArgument(
                f"{name} is on {gpu}, and the streamer on {self.device}; move it there, or to the host"
            )
        return _dlpack.borrow(name, array) if gpu else None

    def _call_with_any(self, x: Any, lengths: ArrayLike | None, out: Any) -> Any:
        if not (source := self._on_gpu("x", x)):
            array = _floats("x", x)
            source = _dlpack.Borrowed(array.ctypes.data, array.shape, array)
        if source.shape[1:] != self._x_frame:
            raise InvalidArgument(f"x is {list(source.shape)}, and must be [T, {self.batch}, {self.input_size}]")
        shape = (source.shape[0], *self._y_frame)
        y = self._empty(shape, self._float32) if out is None else out
        if not (target := self._on_gpu("out", y)):
            if not (isinstance(y, self._ndarray) and y.dtype == self._float32 and y.flags.carray):
                raise TypeError("out must be a contiguous float32 array that can be written to")
            target = _dlpack.Borrowed(y.ctypes.data, y.shape, y)
        if target.shape != shape:
            raise InvalidArgument(f"out is {list(target.shape)}, and must be {list(shape)}")
        row_bytes = shape[0] * self.batch * self._float32.itemsize
        if -row_bytes * self.output_size < target.address - source.address < row_bytes * self.input_size:
            raise InvalidArgument("out overlaps x; give it memory of its own")
        counts = None if lengths is None else _array("lengths", lengths, (self.batch,), whole=True)
        lengths_at, count = None if counts is None else c_void_p(counts.ctypes.data), c_int64(shape[0])
        self._last_sizes = (source.shape, shape, count)
        _raise_for(_run(self._pointer, c_void_p(source.address), count, lengths_at, c_void_p(target.address)))
        return y

    def _state_shapes(self) -> list[tuple[int, int, int]]:
        info = self._info
        widths = [info.output] + [info.hidden] * (info.states - 1)
        return [(info.layers * info.directions, info.batch, width) for width in widths]

    @property
    def state(self) -> Any:
        """A copy of h, an LSTM's (h, c) or an sLSTM's (h, c, n, m), each [L D, B, H]. Assign to set it."""
        states = [self._empty(shape, self._float32) for shape in self._state_shapes()]
        for which, state in enumerate(states):
            _get_state(self._handle, which, _ALL_ROWS, state.ctypes.data, state.size)
        return states[0] if len(states) == 1 else tuple(states)

    @state.setter
    def state(self, given: Any) -> None:
        shapes = self._state_shapes()
        is_sequence = isinstance(given, tuple) or (isinstance(given, list) and len(shapes) > 1)
        states = [_floats("the state", each) for each in (given if is_sequence else [given])]
        if [state.shape for state in states] != shapes:
            found, wanted = (
                " and ".join(str(list(each)) for each in side) for side in ([s.shape for s in states], shapes)
            )
            raise InvalidArgument(f"the state is {found or 'empty'}, and must be {wanted}")
        for which, state in enumerate(states):
            _set_state(self._handle, which, _ALL_ROWS, state.ctypes.data, state.size)

    def reset(self, rows: int | Iterable[int] | None = None) -> None:
        """Zeroes the state of a row, of several, of those where a mask of booleans is true, or of all."""
        for row in _rows(rows, self.batch):
            _reset(self._handle, row)

    def describe(self) -> str:
        """What each layer runs on. In int8 it tells which matrices have more than 8 bits."""
        return str(_describe(self._handle).decode())
