"""RNN, LSTM and GRU, with torch.nn's arguments, parameters and results."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from elman._library import InvalidArgument
from elman.torch import _arguments as arguments
from elman.torch import _norms, _stack, _stack_calls, _step
from elman.torch._arguments import Lengths, States, joined, on_each, parted
from elman.torch._description import Outputs, Stack, state_count
from elman.torch._modes import engine_serves, wants_gradients
from elman.torch._parallel_time import Records, TimeReport
from elman.torch._stand_in import StandIn, as_graph_node, recorded_for_elsewhere

Input = TypeVar("Input", Tensor, PackedSequence)


class Layer(StandIn, nn.RNNBase):
    """What the layers share. torch.nn's classes give the parameters, their initial values and their names."""

    # A layer that was converted, or pickled by an earlier version, has no values of its own for these.
    recurrent_dropout: float = 0.0
    memory_budget: int | None = None
    kernel: str = "auto"
    reverse: bool | Sequence[bool] = False
    parallel_time: bool = False
    cell_clip: float | None = None
    _options = ("recurrent_dropout", "memory_budget", "kernel", "reverse", "parallel_time", "layer_norm", "cell_clip")
    _time_records: Records | None = None
    _normalised: bool = False

    @property
    def layer_norm(self) -> Any:
        """Setting it adds or removes the gains. A derived class may use the name for a module of its own instead."""
        return self._modules.get("layer_norm", self._normalised)

    @layer_norm.setter
    def layer_norm(self, value: bool) -> None:
        if not isinstance(value, bool):
            raise InvalidArgument(f"layer_norm is {value!r}, and must be True or False")
        if value and not self._normalised:
            _norms.add(self, like=self._weights()[0])
        if self._normalised and not value:
            _norms.remove(self)
        self._normalised = value

    def __setattr__(self, name: str, value: Any) -> None:
        arguments.check_option(name, value)
        if name == "cell_clip":
            arguments.check_cell_clip(value, self.mode)
        # PyTorch is about to quantise this layer, and would take it for its own.
        if name == "qconfig" and value is not None and self.mode != "SLSTM":
            self._require_revertible("a layer to be quantised", ("reverse", "layer_norm", "cell_clip"))
        if name == "reverse":
            arguments.check_reverse(value, self.num_layers, self.bidirectional)
            value = value if isinstance(value, bool) else tuple(value) if any(value) else False
        if name == "parallel_time" and value != self.parallel_time:
            self._time_records = Records() if value else None
        super().__setattr__(name, value)

    def extra_repr(self) -> str:
        values = {name: getattr(self, name) for name in self._options} | {"layer_norm": self._normalised}
        chosen = [f"{name}={value!r}" for name, value in values.items() if value and value != "auto"]
        return ", ".join([super().extra_repr(), *chosen])

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if self._normalised:
            _norms.reset(self)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *others: Any, **keywords: Any) -> None:
        if self._normalised:
            _norms.split_unit_parameters(self, state_dict, prefix)
        super()._load_from_state_dict(state_dict, prefix, *others, **keywords)

    def flatten_parameters(self) -> None:
        """Does nothing: each call reads the weights where they are."""

    def describe_plan(self, input: Tensor) -> str:
        """Says which kernels a call on `input` would now run, and why, and how much memory it would take."""
        if input.dim() not in (2, 3):
            raise InvalidArgument(f"the input is {list(input.shape)}, and must have 3 axes, or 2 without a batch")
        self._check(input, (), ())
        x, weights = input if input.dim() == 3 else input.unsqueeze(1), self._weights()
        stack = self._describe(x, weights, self.batch_first and input.dim() == 3)
        if not engine_serves(x):
            return "PyTorch's arithmetic, in a loop over the steps"
        needs = _stack_calls.needs_of((x, None, None, None, None, *weights), wants_gradients([x, *weights]))
        return _stack_calls.describe(stack, x.shape, needs, x.device)

    def parallel_time_report(self) -> list[TimeReport]:
        """What `parallel_time` did in each pass that was long enough for it. On a GPU this waits for the device."""
        if self._time_records is None:
            return []
        return self._time_records.report(self._weights()[0].device, self.num_layers, 2 if self.bidirectional else 1)

    def _call(
        self, input: Any, hx: Any, lengths: Lengths, resets: Tensor | None, reset_states: Any, return_cells: bool
    ) -> Any:
        """Each class's forward. None has a keyword-only argument, as torch.onnx.export passes defaults by position."""
        if isinstance(input, torch.fx.Proxy):
            own = {"reset_states": reset_states, "return_cells": return_cells or None}
            return as_graph_node(self, input, hx, lengths=lengths, resets=resets, **own)
        if recorded_for_elsewhere():
            return_cells = bool(return_cells)  # An export makes a tensor even of its default.
            novel = self._own_arithmetic()
            options = novel or return_cells or self.reverse or (self.training and self.recurrent_dropout > 0)
            if lengths is None and resets is None and reset_states is None and not options:
                return super().forward(input, hx)
            if novel and torch.onnx.is_in_onnx_export():
                raise InvalidArgument(f"torch.onnx.export cannot take {novel}; use torch.export")
            if torch.onnx.is_in_onnx_export():
                raise InvalidArgument(
                    "torch.onnx.export cannot take lengths, resets, return_cells, reverse or recurrent dropout; "
                    "export a call without them"
                )
        mode = self.mode
        arguments.check_requests(mode, resets, reset_states, return_cells)
        if state_count(mode) == 1:
            return self._run(input, (hx,), lengths, resets, (reset_states,), False)[:2]
        first, fresh = arguments.states_of(mode, hx), arguments.states_of(mode, reset_states)
        y, h, c, cells = self._run(input, first, lengths, resets, fresh, return_cells)
        state = (h, *parted(mode, c))
        return (y, state, cells if mode == "LSTM" else parted(mode, cells)) if return_cells else (y, state)

    def _own_arithmetic(self) -> str:
        """Names what PyTorch's operators cannot compute, if anything."""
        present = {"an SLSTM": self.mode == "SLSTM", "layer_norm": self._normalised, "cell_clip": self.cell_clip}
        return " or ".join(name for name, has in present.items() if has)

    def _run(
        self,
        input: Tensor | PackedSequence,
        first: States,
        lengths: Lengths,
        resets: Tensor | None,
        fresh: States,
        returns_cells: bool,
    ) -> tuple[Any, Tensor, Tensor | None, Tensor | None]:
        """`first` are the initial states, and `fresh` those to reset to."""
        if isinstance(input, PackedSequence):
            if lengths is not None:
                raise InvalidArgument("a PackedSequence has its own lengths; drop lengths=")
            if resets is not None or returns_cells:
                raise InvalidArgument(
                    "a PackedSequence cannot take resets or return_cells; pass the padded batch, with lengths="
                )
            return self._run_packed(input, first)
        axes = input.dim()
        if axes not in (2, 3):
            raise InvalidArgument(f"the input is {list(input.shape)}, and must have 3 axes, or 2 without a batch")
        given = None if lengths is None else arguments.lengths_tensor(lengths)
        batch = (input.shape[0 if self.batch_first else 1],) if axes == 3 else ()
        self._check(input, first, batch)
        if resets is not None:
            resets = arguments.time_major_resets(resets, input, self.batch_first)
            self._check(input, fresh, batch, (resets.shape[0],))
            fresh = on_each(lambda each: each.flatten(1, -2), fresh)
        if axes == 3:
            y, h, c, cells = self._run_padded(input, first, given, resets, fresh, self.batch_first, returns_cells)
            return y, h, c, None if cells is None else torch.unflatten(cells, 1, (h.shape[0], h.shape[1]))
        first = on_each(lambda each: each.unsqueeze(1), first)
        given = None if given is None else given.reshape(-1)
        y, h, c, cells = self._run_padded(input.unsqueeze(1), first, given, resets, fresh, False, returns_cells)
        return y.squeeze(1), h.squeeze(1), None if c is None else c.squeeze(1), cells

    def _check(self, x: Tensor, states: States, batch: tuple[int, ...], steps: tuple[int, ...] = ()) -> None:
        """With `steps`, the states are those to reset to."""
        if x.shape[-1] != self.input_size:
            raise InvalidArgument(f"the input has width {x.shape[-1]}, and input_size is {self.input_size}")
        shape = (*steps, self.num_layers * (2 if self.bidirectional else 1), *batch, self.proj_size or self.hidden_size)
        arguments.check_states(self.mode, states, shape, self.hidden_size, x, " reset" if steps else "")

    def _weights(self) -> list[Tensor]:
        weights = [getattr(self, name) for name in self._flat_weights_names]
        return _norms.among(self, weights) if self._normalised else weights

    def _groups(self) -> int:
        return 1

    def _directions(self) -> str:
        flags = [self.reverse] * self.num_layers if isinstance(self.reverse, bool) else self.reverse
        return "".join(["<" if flag else ">" for flag in flags])

    def _describe(self, x: Tensor, weights: Sequence[Tensor], batch_first: bool, returns_cells: bool = False) -> Stack:
        precision, dtype = arguments.arithmetic_for(x, weights[0])
        return Stack(
            self.mode,
            precision,
            self.hidden_size,
            self.proj_size,
            self.num_layers,
            2 if self.bidirectional else 1,
            self.bias,
            float(self.dropout) if self.training and self.num_layers > 1 else 0.0,
            batch_first,
            dtype,
            float(self.recurrent_dropout) if self.training else 0.0,
            self.memory_budget or 0,
            self.kernel,
            self._directions() if self.reverse else "",
            returns_cells,
            0 if self._time_records is None else self._time_records.key,
            groups=self._groups(),
            layer_norm=self._normalised,
            cell_clip=float(self.cell_clip or 0),
        )

    def _run_padded(
        self,
        x: Tensor,
        first: States,
        lengths: Tensor | None,
        resets: Tensor | None,
        fresh: States,
        batch_first: bool,
        returns_cells: bool,
    ) -> Outputs:
        arguments.check_one_length_each(lengths, x.shape[0 if batch_first else 1])
        weights = self._weights()
        stack = self._describe(x, weights, batch_first, returns_cells)
        return _step.run_layers(stack, (x, *joined(first), *joined(fresh), *weights), lengths, resets)

    def _run_packed(self, packed: PackedSequence, first: States) -> tuple[PackedSequence, Tensor, Tensor | None, None]:
        data, sizes, order, inverse = packed.data, packed.batch_sizes, packed.sorted_indices, packed.unsorted_indices
        if data.dim() != 2:
            raise InvalidArgument(f"the packed data is {list(data.shape)}, and must have 2 axes")
        if order is not None:
            rows = order.shape[0]
        elif torch.compiler.is_compiling() and first[0] is not None:
            rows = first[0].shape[1]
            torch._assert_async(sizes[0] == rows, "the hidden state's batch is not that of the PackedSequence")
        else:
            rows = sizes[0].item()  # type: ignore[assignment]
            torch._check(rows >= 1)
        self._check(data, first, (rows,))
        if order is not None:
            first = on_each(lambda each: each.index_select(1, order), first)
        weights = self._weights()
        stack = self._describe(data, weights, False)
        y, h, c, _ = _stack.run_packed(stack, (data, *joined(first), None, None, *weights), sizes, rows)
        if inverse is not None:
            h, c = h.index_select(1, inverse), None if c is None else c.index_select(1, inverse)
        return PackedSequence(y, sizes, order, inverse), h, c, None


class RNN(Layer, nn.RNN, stands_for=nn.RNN):
    """As torch.nn.RNN, with the further options and arguments that LSTM describes."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        *,
        recurrent_dropout: float = 0.0,
        memory_budget: int | None = None,
        kernel: str = "auto",
        reverse: bool | Sequence[bool] = False,
        parallel_time: bool = False,
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise InvalidArgument(f"nonlinearity is {nonlinearity!r}, and must be 'tanh' or 'relu'")
        nn.RNN.__init__(
            self,
            input_size,
            hidden_size,
            num_layers,
            nonlinearity,
            bias,
            batch_first,
            dropout,
            bidirectional,
            device=device,
            dtype=dtype,
        )
        self.recurrent_dropout, self.memory_budget, self.kernel = recurrent_dropout, memory_budget, kernel
        self.reverse, self.parallel_time = reverse, parallel_time

    def forward(
        self,
        input: Input,
        hx: Tensor | None = None,
        lengths: Lengths = None,
        resets: Tensor | None = None,
        reset_states: Tensor | None = None,
        return_cells: bool = False,
    ) -> tuple[Input, Tensor]:
        return self._call(input, hx, lengths, resets, reset_states, return_cells)  # type: ignore[no-any-return]


class GRU(Layer, nn.GRU, stands_for=nn.GRU):
    """As torch.nn.GRU, with the further options and arguments that LSTM describes."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        *,
        recurrent_dropout: float = 0.0,
        memory_budget: int | None = None,
        kernel: str = "auto",
        reverse: bool | Sequence[bool] = False,
        parallel_time: bool = False,
        layer_norm: bool = False,
    ) -> None:
        nn.GRU.__init__(
            self,
            input_size,
            hidden_size,
            num_layers,
            bias,
            batch_first,
            dropout,
            bidirectional,
            device=device,
            dtype=dtype,
        )
        self.recurrent_dropout, self.memory_budget, self.kernel = recurrent_dropout, memory_budget, kernel
        self.reverse, self.parallel_time, self.layer_norm = reverse, parallel_time, layer_norm

    def forward(
        self,
        input: Input,
        hx: Tensor | None = None,
        lengths: Lengths = None,
        resets: Tensor | None = None,
        reset_states: Tensor | None = None,
        return_cells: bool = False,
    ) -> tuple[Input, Tensor]:
        return self._call(input, hx, lengths, resets, reset_states, return_cells)  # type: ignore[no-any-return]


class LSTM(Layer, nn.LSTM, stands_for=nn.LSTM):
    """As torch.nn.LSTM, with seven further options, which are attributes too.

    `recurrent_dropout` acts on the state where it meets weight_hh, with one mask for each row of a call.
    `memory_budget` is the most bytes for a call's workspace and saved state; backward recomputes to meet it.
    `kernel` is "auto", "tune", or the name of the GPU kernel to use.
    `reverse` runs the layers from each row's last step to its first: a bool, or one for each layer.
    `parallel_time` runs a long sequence in a small batch as chunks side by side, if the layer forgets fast enough.
    `layer_norm` normalises U x, W h and the c that makes the output, and adds the parameters for that.
    `cell_clip` clamps c to within so much of zero after each update.

    A call also takes `lengths`, one for each sequence of a padded batch, in any order, and `resets`, which is true at
    each step that starts a new sequence. That starts from zero, or from the step's `reset_states`, which are as `hx`
    with a leading T. `return_cells` adds a third result: the c of every step, [T, L D, B, H].
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: torch.device | str | int | None = None,
        dtype: torch.dtype | None = None,
        *,
        recurrent_dropout: float = 0.0,
        memory_budget: int | None = None,
        kernel: str = "auto",
        reverse: bool | Sequence[bool] = False,
        parallel_time: bool = False,
        layer_norm: bool = False,
        cell_clip: float | None = None,
    ) -> None:
        nn.LSTM.__init__(
            self,
            input_size,
            hidden_size,
            num_layers,
            bias,
            batch_first,
            dropout,
            bidirectional,
            proj_size,
            device,
            dtype,
        )
        self.recurrent_dropout, self.memory_budget, self.kernel = recurrent_dropout, memory_budget, kernel
        self.reverse, self.parallel_time = reverse, parallel_time
        self.layer_norm, self.cell_clip = layer_norm, cell_clip

    def forward(
        self,
        input: Input,
        hx: tuple[Tensor, Tensor] | None = None,
        lengths: Lengths = None,
        resets: Tensor | None = None,
        reset_states: tuple[Tensor, Tensor] | None = None,
        return_cells: bool = False,
    ) -> Any:
        return self._call(input, hx, lengths, resets, reset_states, return_cells)
