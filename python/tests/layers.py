"""Layers to test, each beside its reference."""

import pytest
import torch
from support import LAYERS, flat, with_gradients
from torch import nn

import elman.torch


def make_pair(kind, device, input_size=5, hidden_size=7, **options):
    """Ours in float32 on the device, and torch.nn's with the same weights in float64 on the CPU."""
    name, own = LAYERS[kind]
    shared = {key: value for key, value in options.items() if key not in elman.torch.LSTM._options}
    theirs = getattr(nn, name)(input_size, hidden_size, **own, **shared)
    ours = getattr(elman.torch, name)(input_size, hidden_size, device=device, **own, **options)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs.double()


#: The layers that torch.nn lacks: each one's class, and the arguments that make it that kind.
FURTHER_LAYERS = {
    "slstm": ("SLSTM", {}),
    "heads": ("SLSTM", {"heads": 3}),
    "normalised lstm": ("LSTM", {"layer_norm": True}),
    "normalised gru": ("GRU", {"layer_norm": True}),
    "clipped": ("LSTM", {"cell_clip": 0.3}),
    "normalised and clipped": ("LSTM", {"layer_norm": True, "cell_clip": 0.3}),
}


def make_layer(kind, device, **options):
    """One of ours, from 5 to 9 units, whose gains all differ."""
    name, own = (LAYERS | FURTHER_LAYERS)[kind]
    layer = getattr(elman.torch, name)(5, 9, **own, **options)
    for name, each in layer.named_parameters():
        if name.startswith(("gain", "bias_c")):
            nn.init.uniform_(each, 0.5, 1.5)
    return layer.to(device)


def exact_weights(layer):
    return {name: each.detach().cpu().double().requires_grad_() for name, each in layer.named_parameters()}


def as_hx(state):
    return tuple(state) if len(state) > 1 else state[0]


def torchscript(name):
    """torch.jit's `script`, `trace`, `save` or `load`. Newer versions of PyTorch have none."""
    if not hasattr(torch.jit, name):
        pytest.skip(f"this PyTorch has no torch.jit.{name}")
    return getattr(torch.jit, name)


def random_state(layer, *batch):
    """[h] or [h, c], on the CPU."""
    widths = [layer.proj_size or layer.hidden_size, layer.hidden_size][: 1 + (layer.mode == "LSTM")]
    return [torch.randn(layer.num_layers * (1 + layer.bidirectional), *batch, width) for width in widths]


def everything(layer, x, call=None, **arguments):
    """Outputs, final states, and the gradients of the input and weights, on the layer's device and in its type."""
    x = x.to(next(layer.parameters()), copy=True).requires_grad_()
    return with_gradients(flat((layer if call is None else call)(x, **arguments)), [x, *layer.parameters()])


class LanguageModel(nn.Module):
    def __init__(self, dropout=0.0):
        super().__init__()
        self.embedding, self.head = nn.Embedding(13, 5), nn.Linear(7, 13)
        self.rnn = elman.torch.LSTM(5, 7, 2, batch_first=True, dropout=dropout)

    def forward(self, tokens, lengths=None):
        y, _ = self.rnn(self.embedding(tokens[:, :-1]), lengths=lengths)
        return elman.torch.linear_cross_entropy(y, self.head.weight, self.head.bias, tokens[:, 1:])


def trained(model, call, *inputs):
    loss = call(*inputs)
    return [loss, *torch.autograd.grad(loss, list(model.parameters()))]
