"""What several test files share: comparisons, the program, and saved models as plain torch.nn modules."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

KEPT_MODELS = Path(__file__).parents[2] / "tests/formats/models/format-1"

#: Each kind of layer: its class's name, and the arguments that make it that kind.
LAYERS = {
    "tanh": ("RNN", {}),
    "relu": ("RNN", {"nonlinearity": "relu"}),
    "gru": ("GRU", {}),
    "lstm": ("LSTM", {}),
    "projected": ("LSTM", {"proj_size": 3}),
}


def assert_close(actual, expected, tolerance=2e-5):
    """Each tensor's largest error, over the larger of 1 and its largest expected value. NaN never passes."""
    if not isinstance(expected, torch.Tensor):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, tolerance)
        return
    assert actual.shape == expected.shape
    if expected.numel() > 0:
        actual, expected = actual.detach().cpu().double(), expected.detach().cpu().double()
        error = (actual - expected).abs().max() / max(1, expected.abs().max())
        assert error <= tolerance, f"the error is {error:.3g} in {list(actual.shape)}, and {tolerance} is allowed"


def assert_equal(actual, expected):
    assert_close(actual, expected, 0)


def flat(outputs):
    """A layer's results as [y, h] or [y, h, c]."""
    y, state = outputs
    return [y if isinstance(y, torch.Tensor) else y.data, *(state if isinstance(state, tuple) else [state])]


def with_gradients(outputs, inputs, **options):
    """The outputs, then the inputs' gradients for fixed, arbitrary gradients of the outputs."""
    # In float64, since devices round a float32 sine differently.
    counts = [torch.arange(each.numel(), dtype=torch.float64, device=each.device).view(each.shape) for each in outputs]
    weights = [(2.4 * each).sin() for each in counts]
    total = sum((each * weight).sum() for each, weight in zip(outputs, weights, strict=True))
    return [*outputs, *torch.autograd.grad(total, inputs, materialize_grads=True, **options)]


def run_program(*arguments, check=True, input=None):
    result = subprocess.run(
        [sys.executable, "-m", "elman", *map(str, arguments)], capture_output=True, text=True, input=input
    )
    assert not check or result.returncode == 0, result.stderr
    return result


RECIPES = {
    "lm-lstm": "lm text.txt --cell lstm --layers 2 --seq-len 16",
    "lm-gru": "lm text.txt --cell gru --layers 1 --seq-len 16 --unit byte",
    "tag-tanh": "tag tags.conll --cell tanh --layers 2 --bidirectional",
    "tag-relu": "tag tags.conll --cell relu --layers 1 --bidirectional",
    "tag-output": "tag tags.conll --cell tanh --recurrence output",
    "classify-gru": "classify labels.csv --cell gru --layers 2 --bidirectional",
    "classify-series": "classify classes.ts --cell relu --layers 1",
    "regression": "classify values.ts --cell lstm --layers 2 --bidirectional --loss mse",
    "seq2seq-lstm": "seq2seq pairs.tsv --cell lstm --layers 2 --bidirectional",
    "seq2seq-gru": "seq2seq pairs.tsv --cell gru --layers 1 --source-order reversed",
}


def _training_data(name):
    draw = random.Random(0)
    words = ["the", "cat", "café", "ran", "sat", "on", "a", "mat"]
    sentences = [draw.choices(words, k=draw.randint(2, 6)) for _ in range(60)]
    if name == "text.txt":
        return "".join(" ".join(each) + "\n" for each in sentences)
    if name == "tags.conll":
        return "\n".join("".join(f"{word}\tT{len(word)}\n" for word in each) for each in sentences)
    if name == "labels.csv":
        return "text,label\n" + "".join(f"{' '.join(each)},of{len(each) % 3}\n" for each in sentences)
    if name == "pairs.tsv":
        return "".join(f"{' '.join(each)}\t{each[0].upper()}\n" for each in sentences)
    lines = ["@classLabel true 0 1" if name == "classes.ts" else "@targetLabel true", "@data"]
    for each in sentences:
        channels = [",".join(f"{draw.gauss(mean, 3):.2f}" for _ in each) for mean in (5, -20)]
        lines.append(":".join([*channels, str(len(each) % 2 if name == "classes.ts" else 10 * len(each))]))
    return "\n".join(lines) + "\n"


def train(recipe, folder, *more):
    task, name, *options = RECIPES[recipe].split()
    (folder / name).write_text(_training_data(name), encoding="utf-8")
    path = folder / f"{recipe}.safetensors"
    sizes = ["--hidden", 7, *([] if name.endswith(".ts") else ["--embed", 5])]
    schedule = ["--steps", 20, "--batch", 4, "--lr", 0.03, "--device", "cpu", "--threads", 1]
    run_program("train", task, "--train", folder / name, "--out", path, *sizes, *schedule, *options, *more)
    return str(path)


class PlainNetwork(nn.Module):
    """A model file in torch.nn's own modules, built as docs/model-file.md says. It runs one unpadded sequence."""

    def __init__(self, path):
        super().__init__()
        with pytest.importorskip("safetensors").safe_open(path, "pt") as file:
            self.metadata = metadata = file.metadata()
            state = {name: file.get_tensor(name) for name in file.offset_keys()}
        width, hidden, layers = (int(metadata[key]) for key in ("input_width", "hidden", "layers"))
        directions = 2 if metadata["bidirectional"] == "true" else 1
        self.architecture, self.classes = metadata["architecture"], len(state["head.bias"])
        self.tokens = sum(map(len, json.loads(metadata.get("vocabulary", "{}")).values()))

        def stack(inputs, directions):
            kind, options = LAYERS[metadata["cell"]]
            return getattr(nn, kind)(inputs, hidden, layers, bidirectional=directions == 2, **options)

        if self.architecture == "encoder-decoder":
            self.encoder = nn.ModuleDict(
                {"embedding": nn.Embedding(self.tokens, width), "rnn": stack(width, directions)}
            )
            self.decoder = nn.ModuleDict(
                {"embedding": nn.Embedding(self.classes, width), "rnn": stack(width + directions * hidden, 1)}
            )
        else:
            self.embedding = nn.Embedding(self.tokens, width) if self.tokens else None
            shapes = {"weight_ih_l0": (hidden, width), "weight_oh_l0": (hidden, self.classes), "bias_ih_l0": (hidden,)}
            self.rnn = (
                nn.ParameterDict({name: torch.empty(shape) for name, shape in shapes.items()})
                if self.architecture == "output-recurrence"
                else stack(width, directions)
            )
        self.directions = directions
        self.head = nn.Linear(hidden * (1 if self.architecture == "encoder-decoder" else directions), self.classes)
        self.load_state_dict(state)
        self.double().requires_grad_(False)

    def statistics(self, key):
        stored = json.loads(self.metadata[key])
        return (torch.tensor(stored[part], dtype=torch.float64) for part in ("mean", "deviation"))

    def forward(self, sequence, previous=None):
        sequence = sequence[: int(self.metadata.get("longest_input", 0)) or None]
        if self.architecture == "encoder-decoder":
            state = flat(self.encoder.rnn(self.encoder.embedding(sequence)))[1:]
            context = state[0][-self.directions :].flatten().expand(len(previous), -1)
            summed = tuple(part.unflatten(0, (-1, self.directions)).sum(1) for part in state)
            x = torch.cat([self.decoder.embedding(previous), context], dim=1)
            return self.head(self.decoder.rnn(x, summed if len(summed) == 2 else summed[0])[0])
        if self.tokens:
            x = self.embedding(sequence)
        else:
            mean, deviation = self.statistics("frame_statistics")
            x = (sequence - mean) / deviation
        if self.architecture == "output-recurrence":
            fed, logits = x.new_zeros(self.classes), []
            for step in x:
                total = self.rnn.weight_ih_l0 @ step + self.rnn.weight_oh_l0 @ fed + self.rnn.bias_ih_l0
                logits.append(self.head(getattr(torch, self.metadata["cell"])(total)))
                fed = logits[-1].softmax(0)
            return torch.stack(logits)
        y, h = flat(self.rnn(x))[:2]
        if self.architecture == "hidden-recurrence":
            return self.head(y)
        answer = self.head(h[-self.directions :].flatten())
        if "target_statistics" not in self.metadata:
            return answer
        mean, deviation = self.statistics("target_statistics")
        return (answer * deviation + mean)[0]

    def batch(self, steps, lengths):
        """Random inputs [B, T] with rubbish in their padding, what a decoder reads [B, U], and the results."""
        rows = len(lengths)
        inputs = torch.randint(self.tokens, (rows, steps)) if self.tokens else 10 * torch.randn(rows, steps, 2)
        previous = torch.randint(self.classes, (rows, steps + 2))
        previous[:, 0] = 1
        results = [self(inputs[row, :length], previous[row]) for row, length in enumerate(lengths)]
        inputs[torch.arange(steps) >= torch.tensor(lengths)[:, None]] = -(10**6) if self.tokens else torch.nan
        if self.architecture.endswith("recurrence"):
            results = [nn.functional.pad(each, (0, 0, 0, steps - len(each))) for each in results]
        return inputs, previous, torch.stack(results)
