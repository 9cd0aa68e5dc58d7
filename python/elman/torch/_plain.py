"""The stack in PyTorch's own arithmetic, step by step, for all that the engine does not do."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import layer_norm, linear, logsigmoid

from elman.torch import _packed
from elman.torch._description import Inputs, Outputs, Stack, Sublayer, cell_type, gate_count, state_count, sublayers_of

_WORD = 0xFFFFFFFF
_GOLDEN_RATIO = 0x9E3779B97F4A7C15 - 2**64


def keep_factors(random: Tensor, probability: float, site: int, like: Tensor, groups: int = 1) -> Tensor:
    """The engine's dropout mask for [steps, rows, width], bit for bit: see src/core/dropout.h."""
    steps, rows, width = *like.shape[:2], like.shape[2] // groups
    key = random[0] + random[1] * _GOLDEN_RATIO
    low, high = key & _WORD, (key >> 32) & _WORD
    sizes = (steps, rows, groups, (width + 3) // 4)
    step, row, group, quad = (torch.arange(size, device=like.device) for size in sizes)
    a, b, c, d = quad, row[:, None, None], step[:, None, None, None], site + (group[:, None] << 16)
    for _ in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a, b, c, d = (
            ((second >> 32) ^ b ^ low) & _WORD,
            second & _WORD,
            ((first >> 32) ^ d ^ high) & _WORD,
            first & _WORD,
        )
        low, high = low + 0x9E3779B9, high + 0xBB67AE85
    uniform = (torch.stack((a, b, c, d), dim=-1).flatten(3)[..., :width].flatten(2) >> 8).float() * 2.0**-24
    return (uniform >= probability).to(like.dtype) * (1 / (1 - probability) if probability < 1 else 0)


def real_steps(lengths: Tensor, x: Tensor) -> Tensor:
    """[T, B, 1], which is false in the padding of a time-major x."""
    return (torch.arange(x.shape[0], device=x.device)[:, None] < lengths.to(x.device))[..., None]


def _norm_parameters(stack: Stack, own: Sublayer) -> list[Tensor]:
    """The gains of U x and of W h, and for the LSTM the gain and the bias of c. There are none without layer norm."""
    if not stack.layer_norm:
        return []
    units = stack.hidden // stack.groups
    widths = [gate_count(stack.mode) * units] * 2 + [units] * (2 if stack.mode == "LSTM" else 0)
    return [each.flatten() for each in own.units.view(stack.groups, -1).split(widths, dim=1)]


def _normalised(stack: Stack, values: Tensor, gain: Tensor, bias: Tensor | None) -> Tensor:
    grouped = torch.unflatten(values, -1, (stack.groups, -1))
    scaled = layer_norm(grouped, grouped.shape[-1:], eps=1e-5).flatten(-2) * gain
    return scaled if bias is None else scaled + bias


def input_terms(stack: Stack, x: Tensor, own: Sublayer) -> Tensor:
    if stack.layer_norm:
        return _normalised(stack, linear(x, own.ih), _norm_parameters(stack, own)[0], own.bias_ih)
    return linear(x, own.ih, own.bias_ih)


def _state_terms(stack: Stack, h: Tensor, own: Sublayer, norms: Sequence[Tensor]) -> Tensor:
    if stack.groups == 1 and not norms:
        return linear(h, own.hh, own.bias_hh)
    by_group = (stack.groups, -1)
    product = torch.einsum("bnk,nrk->bnr", torch.unflatten(h, 1, by_group), own.hh.unflatten(0, by_group)).flatten(1)
    if norms:
        return _normalised(stack, product, norms[1], own.bias_hh)
    return product if own.bias_hh is None else product + own.bias_hh


def _gates(stack: Stack, terms: Tensor) -> Sequence[Tensor]:
    if stack.groups == 1:
        return terms.chunk(gate_count(stack.mode), dim=1)
    by_gate = torch.unflatten(terms, 1, (stack.groups, gate_count(stack.mode), -1))
    return [each.flatten(1) for each in by_gate.unbind(2)]


def _slstm(gates: Sequence[Tensor], states: Tensor) -> tuple[Tensor, Tensor]:
    (i, f, z, o), (c, n, m) = gates, states.chunk(3, dim=1)
    forget, last_m = logsigmoid(f), m
    m = torch.where((forget + m > i) & (n != 0), forget + m, i)
    # Only an empty past can weigh more than one. The engine has the same bound, which keeps it finite and so at zero.
    kept, added = (last_m - m + forget).clamp(max=80).exp(), (i - m).exp()
    c, n = kept * c + added * z.tanh(), kept * n + added
    return o.sigmoid() * c / n, torch.cat([c, n, m], dim=1)


def _cell(
    stack: Stack, from_input: Tensor, from_state: Tensor, h: Tensor, c: Tensor, norms: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    if stack.mode == "LSTM":
        i, f, g, o = _gates(stack, from_input + from_state)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        c = c.clamp(-stack.cell_clip, stack.cell_clip) if stack.cell_clip else c
        return o.sigmoid() * (_normalised(stack, c, norms[2], norms[3]) if norms else c).tanh(), c
    if stack.mode == "GRU":
        (input_r, input_z, input_n), (state_r, state_z, state_n) = _gates(stack, from_input), _gates(stack, from_state)
        z = (input_z + state_z).sigmoid()
        return (1 - z) * (input_n + (input_r + state_r).sigmoid() * state_n).tanh() + z * h, c
    if stack.mode == "SLSTM":
        return _slstm(_gates(stack, from_input + from_state), c)
    return (torch.relu if stack.mode == "RNN_RELU" else torch.tanh)(from_input + from_state), c


def _sweep(
    stack: Stack,
    terms: Tensor,
    h: Tensor,
    c: Tensor,
    own: Sublayer,
    real: Tensor | None,
    resets: Tensor | None,
    fresh: Sequence[Tensor],
    keep: Tensor | None,
    reverse: bool,
) -> tuple[Tensor, Tensor, Tensor, list[Tensor]]:
    """One layer in one direction. `terms` are U x + b, `real` marks what is not padding, `fresh` are the h and c to
    reset to, and `keep` is the recurrent dropout's mask. Gives y, h, c, and every step's c."""
    from_inputs, norms = terms.unbind(), _norm_parameters(stack, own)
    if not from_inputs:
        return h.expand(0, -1, -1), h, c, []
    outputs, cells = [h] * len(from_inputs), [c] * len(from_inputs)
    for step in range(len(outputs))[:: -1 if reverse else 1]:
        # Both directions are cut at the same place: between a marked step and the one before it.
        if resets is not None and step + reverse < len(outputs):
            h, c = fresh[0][step].where(resets[step + reverse], h), fresh[1][step].where(resets[step + reverse], c)
        from_state = _state_terms(stack, h if keep is None else h * keep, own, norms)
        next_h, next_c = _cell(stack, from_inputs[step], from_state, h, c, norms)
        if stack.projection:
            next_h = linear(next_h, own.hr)
        h, c = (next_h, next_c) if real is None else (next_h.where(real[step], h), next_c.where(real[step], c))
        outputs[step], cells[step] = h, c
    y = torch.stack(outputs)
    return y if real is None else y.where(real, 0), h, c, cells


def run(stack: Stack, inputs: Inputs, lengths: Tensor | None, resets: Tensor | None, random: Tensor | None) -> Outputs:
    """Computes in float32 or wider."""
    x, h0, c0, reset_h, reset_c, *weights = inputs
    if stack.packed_steps:
        assert lengths is not None
        padded, sizes = stack._replace(packed_steps=0), _packed.other_axis(lengths, stack.packed_steps)
        return _packed.through_padding(
            lambda x: run(padded, (x, *inputs[1:]), lengths, None, random), x, sizes, len(lengths)
        )
    x = (x.transpose(0, 1) if stack.batch_first else x).to(torch.promote_types(x.dtype, torch.float32))
    sublayers = sublayers_of(stack, [weight.to(x.dtype) for weight in weights])
    cells, rows = stack.layers * stack.directions, x.shape[1]
    h0 = x.new_zeros(cells, rows, stack.projection or stack.hidden) if h0 is None else h0.to(x.dtype)
    c0 = x.new_zeros(cells, rows, (state_count(stack.mode) - 1) * stack.hidden) if c0 is None else c0.to(x.dtype)
    fresh = [
        first.new_zeros(()).expand(x.shape[0], *first.shape)
        if given is None
        else given.to(x.dtype).unflatten(1, (cells, rows))
        for given, first in ((reset_h, h0), (reset_c, c0))
    ]
    real = None
    if lengths is not None:
        real = real_steps(lengths, x)
        x = x.where(real, 0)
    if resets is not None:
        resets = resets[..., None] if real is None else resets[..., None] & real

    final_h, final_c, every_c = [], [], []
    for layer in range(stack.layers):
        outputs = []
        for direction in range(stack.directions):
            cell = layer * stack.directions + direction
            own, keep = sublayers[cell], None
            if random is not None and stack.recurrent_dropout > 0:
                keep = keep_factors(random, stack.recurrent_dropout, 4 * layer + 2 + direction, h0[:1], stack.groups)[0]
            reverse = stack.reverse[layer] == "<" if stack.reverse else direction == 1
            own_fresh = [state[:, cell] for state in fresh]
            terms = x.chunk(stack.directions, dim=2)[direction] if stack.gate_inputs else input_terms(stack, x, own)
            y, h, c, by_step = _sweep(stack, terms, h0[cell], c0[cell], own, real, resets, own_fresh, keep, reverse)
            if stack.returns_cells:
                stacked = torch.stack(by_step) if by_step else c.expand(0, -1, -1)
                every_c.append(stacked if real is None else stacked.where(real, 0))
            if random is not None and stack.dropout > 0 and layer + 1 < stack.layers:
                y = y * keep_factors(random, stack.dropout, 4 * layer + direction, y, stack.groups)
            outputs.append(y)
            final_h.append(h)
            final_c.append(c)
        x = torch.cat(outputs, dim=-1)
    c_type = cell_type(stack.mode, stack.dtype)
    return (
        (x.transpose(0, 1) if stack.batch_first else x).to(stack.dtype),
        torch.stack(final_h).to(stack.dtype),
        torch.stack(final_c).to(c_type) if state_count(stack.mode) > 1 else None,
        torch.cat(every_c, 1).to(c_type) if stack.returns_cells else None,
    )
