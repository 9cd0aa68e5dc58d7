"""The sLSTM as a layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from elman._library import InvalidArgument
from elman.torch._arguments import Lengths
from elman.torch._modules import Input, Layer


class SLSTM(Layer):
    """The sLSTM of Beck et al. (2024), with the arguments and options of elman.torch.LSTM.

    Its gates are (i, f, z, o), and its state is (h, c, n, m), each [L D, B, H]. The units form `heads` groups, and each
    group's gates see only its own part of h. So weight_hh is [4 H, H / heads], and the rows of every weight and bias
    run over heads, then gates, then units.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        heads: int = 1,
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
        # An LSTM without memory checks the arguments, and gives the parameters' names and all but one of their shapes.
        shape = (input_size, hidden_size, num_layers, bias, batch_first, dropout, bidirectional)
        nn.RNNBase.__init__(self, "LSTM", *shape, device="meta")
        if isinstance(heads, bool) or not isinstance(heads, int) or heads < 1 or hidden_size % heads:
            raise InvalidArgument(f"heads is {heads!r}, and must divide hidden_size, which is {hidden_size}")
        self.mode, self.heads = "SLSTM", heads
        for name, full in list(self.named_parameters()):
            size = (4 * hidden_size, hidden_size // heads) if name.startswith("weight_hh") else full.shape
            setattr(self, name, nn.Parameter(torch.empty(size, device=device, dtype=dtype)))
        # With one head nothing else would keep a Streamer from taking the saved weights for an LSTM's.
        self.register_buffer("slstm", torch.empty(0, device=device))
        self._init_flat_weights()
        self.reset_parameters()
        self.recurrent_dropout, self.memory_budget, self.kernel = recurrent_dropout, memory_budget, kernel
        self.reverse, self.parallel_time = reverse, parallel_time

    def reset_parameters(self) -> None:
        """As torch.nn's layers, but the bound of weight_hh follows its own width, which is a head's."""
        for name, each in self.named_parameters():
            bound = (each.shape[-1] if name.startswith("weight_hh") else self.hidden_size) ** -0.5
            nn.init.uniform_(each, -bound, bound)

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any, **options: Any) -> None:
        state_dict.setdefault(prefix + "slstm", self.slstm)
        super()._load_from_state_dict(state_dict, prefix, *rest, **options)

    def extra_repr(self) -> str:
        return super().extra_repr() + (f", heads={self.heads}" if self.heads > 1 else "")

    def _groups(self) -> int:
        return self.heads

    def _require_revertible(self, name: str, options: Sequence[str] = ()) -> None:
        raise InvalidArgument(f"{name} is an SLSTM, which torch.nn lacks; leave it out, or use an LSTM")

    def forward(
        self,
        input: Input,
        hx: tuple[Tensor, Tensor, Tensor, Tensor] | None = None,
        lengths: Lengths = None,
        resets: Tensor | None = None,
        reset_states: tuple[Tensor, Tensor, Tensor, Tensor] | None = None,
        return_cells: bool = False,
    ) -> Any:
        return self._call(input, hx, lengths, resets, reset_states, return_cells)
