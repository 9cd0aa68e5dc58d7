"""Every cell from its equations, in float64, one row and one group at a time. It shares nothing with the package."""

import torch

GATES = {"tanh": 1, "relu": 1, "gru": 3, "lstm": 4, "slstm": 4}
STATES = {"tanh": 1, "relu": 1, "gru": 1, "lstm": 2, "slstm": 4}


def normalised(values):
    centred = values - values.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt()


def step(cell, term, state, weight, bias, norms=None, clip=None):
    """`term` is [N, G H], the states are [N, H], and `norms` are as `recurrence` takes them."""
    product = (weight * state[0][:, None]).sum(-1)
    product = (norms[0] * normalised(product) if norms else product) + (0 if bias is None else bias)
    if cell == "gru":
        (r, z, n), (fed_r, fed_z, fed_n) = term.chunk(3, -1), product.chunk(3, -1)
        return [torch.lerp((n + (r + fed_r).sigmoid() * fed_n).tanh(), state[0], (z + fed_z).sigmoid())]
    if GATES[cell] == 1:
        return [getattr(torch, cell)(term + product)]
    i, f, z, o = (term + product).chunk(4, -1)
    if cell == "lstm":
        c = f.sigmoid() * state[1] + i.sigmoid() * z.tanh()
        c = c.clip(-clip, clip) if clip else c
        return [o.sigmoid() * (norms[1] * normalised(c) + norms[2] if norms else c).tanh(), c]
    # In float64 the true c and n have room, so m only scales what is given out.
    _, c, n, m = state
    new_m = torch.where(n == 0, i, torch.maximum(f.sigmoid().log() + m, i))
    c, n = f.sigmoid() * c * m.exp() + i.exp() * z.tanh(), f.sigmoid() * n * m.exp() + i.exp()
    return [o.sigmoid() * c / n, c / new_m.exp(), n / new_m.exp(), new_m]


def run_groups(
    cell, gates, weight, bias=None, state=None, lengths=None, resets=None, reset_states=None, reverse=False, **options
):
    """Takes what `recurrence` does. Gives every step's states, of which the first is y, and the final states."""
    steps, rows, groups, _ = gates.shape
    zeros = [gates.new_zeros(groups, weight.shape[2])] * STATES[cell]
    every, final = [], []
    for row in range(rows):
        length = steps if lengths is None else lengths[row]
        own, found = zeros if state is None else [each[row] for each in state], [zeros] * steps
        for t in range(length)[:: -1 if reverse else 1]:
            if resets is not None and t + reverse < length and resets[t + reverse, row]:
                own = zeros if reset_states is None else [each[t, row] for each in reset_states]
            own = found[t] = step(cell, gates[t, row], own, weight, bias, **options)
        every.append([torch.stack(each) for each in zip(*found, strict=True)])
        final.append(own)
    return [torch.stack(each, 1) for each in zip(*every, strict=True)], list(map(torch.stack, zip(*final, strict=True)))


def cell_of(layer):
    return layer.mode.lower().removeprefix("rnn_")


def run_layers(layer, weights, x, state=None, lengths=None, resets=None, reset_states=None):
    """`layer` gives only the sizes and options, and x is time-major. Gives y, the final states, and the states after h
    at every step."""
    cell, heads, ways = cell_of(layer), getattr(layer, "heads", 1), ["", "_reverse"][: 1 + layer.bidirectional]
    final, every = [], []

    def by_head(tensors, *index):
        return tensors and [each[index].unflatten(-1, (heads, -1)) for each in tensors]

    for depth in range(layer.num_layers):
        outputs = []
        for way in ways:
            suffix = f"_l{depth}{way}"
            own = {name.removesuffix(suffix): each for name, each in weights.items() if name.endswith(suffix)}
            terms = x @ own["weight_ih"].T
            terms = (own["gain_ih"] * normalised(terms) if layer.layer_norm else terms) + own.get("bias_ih", 0)
            by_step, last = run_groups(
                cell,
                terms.unflatten(-1, (heads, -1)),
                own["weight_hh"].unflatten(0, (heads, -1)),
                own["bias_hh"].view(heads, -1) if layer.bias else None,
                by_head(state, len(final)),
                lengths,
                resets,
                by_head(reset_states, slice(None), len(final)),
                reverse=bool(way) or (layer.reverse and layer.reverse[depth]),
                norms=[own[name] for name in ("gain_hh", "gain_c", "bias_c") if name in own],
                clip=layer.cell_clip,
            )
            outputs.append(by_step[0].flatten(2))
            every.append([each.flatten(2) for each in by_step[1:]])
            final.append([each.flatten(1) for each in last])
        x = torch.cat(outputs, -1)
    return [x, *map(torch.stack, zip(*final, strict=True))], [torch.stack(each, 1) for each in zip(*every, strict=True)]


def drawn_state(cell, *shape):
    """In float64, with gradients, and with an sLSTM's n positive."""
    state = [torch.randn(shape, dtype=torch.float64) for _ in range(STATES[cell])]
    return [(each.abs() + 1 if index == 2 else each).requires_grad_() for index, each in enumerate(state)]
