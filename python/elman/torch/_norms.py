"""The parameters that `layer_norm` gives to a layer."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from elman._library import InvalidArgument
from elman.torch._description import gate_count


def names_for(mode: str) -> tuple[str, ...]:
    """In the order of the engine's unit parameters. None has "weight" in it, which initialisers look for."""
    if mode not in ("LSTM", "GRU"):
        raise InvalidArgument("only the LSTM and the GRU have a layer-normalised form; drop layer_norm")
    return ("gain_ih", "gain_hh", "gain_c", "bias_c") if mode == "LSTM" else ("gain_ih", "gain_hh")


def width_of(name: str, mode: str, hidden: int) -> int:
    return hidden if name.endswith("_c") else gate_count(mode) * hidden


def _suffixes(layer: nn.RNNBase) -> list[str]:
    ways = ("", "_reverse") if layer.bidirectional else ("",)
    return [f"_l{index}{way}" for index in range(layer.num_layers) for way in ways]


def add(layer: nn.RNNBase, like: Tensor) -> None:
    for suffix in _suffixes(layer):
        for name in names_for(layer.mode):
            values = like.new_empty(width_of(name, layer.mode, layer.hidden_size))
            layer.register_parameter(name + suffix, nn.Parameter(values))
    reset(layer)


def reset(layer: nn.RNNBase) -> None:
    for suffix in _suffixes(layer):
        for name in names_for(layer.mode):
            nn.init.constant_(getattr(layer, name + suffix), 0.0 if name == "bias_c" else 1.0)


def remove(layer: nn.RNNBase) -> None:
    for suffix in _suffixes(layer):
        for name in names_for(layer.mode):
            delattr(layer, name + suffix)


def split_unit_parameters(layer: nn.RNNBase, state: dict[str, Any], prefix: str) -> None:
    """A model file has each sublayer's in one tensor. This gives them their own names in a state dict."""
    names = names_for(layer.mode)
    widths = [width_of(name, layer.mode, layer.hidden_size) for name in names]
    for suffix in _suffixes(layer):
        key = f"{prefix}unit_parameters{suffix}"
        if key in state and state[key].shape == (sum(widths),):
            state.update(zip([prefix + name + suffix for name in names], state.pop(key).split(widths), strict=True))


def among(layer: nn.RNNBase, weights: Sequence[Tensor]) -> list[Tensor]:
    """torch.nn's `weights`, with each sublayer's unit parameters after its own."""
    suffixes, names, listed = _suffixes(layer), names_for(layer.mode), []
    each = len(weights) // len(suffixes)
    for index, suffix in enumerate(suffixes):
        listed += [*weights[index * each :][:each], torch.cat([getattr(layer, name + suffix) for name in names])]
    return listed
