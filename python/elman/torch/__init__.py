"""PyTorch's recurrent operators on elman, replacements for its layers and cells, further cells, and a fused loss."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError("elman.torch needs PyTorch; run `pip install torch`", name="torch") from None

from elman.torch._cells import GRUCell, LSTMCell, RNNCell
from elman.torch._convert import convert, revert
from elman.torch._dispatch import Report, disable, enable, report
from elman.torch._loss import linear_cross_entropy
from elman.torch._modules import GRU, LSTM, RNN
from elman.torch._parallel_time import TimeReport
from elman.torch._recurrence import recurrence
from elman.torch._slstm import SLSTM

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "SLSTM",
    "GRUCell",
    "LSTMCell",
    "RNNCell",
    "Report",
    "TimeReport",
    "convert",
    "disable",
    "enable",
    "linear_cross_entropy",
    "recurrence",
    "report",
    "revert",
]
