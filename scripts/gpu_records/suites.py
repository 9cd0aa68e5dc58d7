"""What the pages call each suite. One that has no line here still gets its table."""

import dataclasses

from .reading import Card, Record
from .timings import Suite


@dataclasses.dataclass
class About:
    title: str
    rival: str = "cuDNN"
    in_readme: bool = False


# In the pages' order. The first that can be quoted is the README's headline.
SUITES = {
    "pytorch": About("Applications' shapes, from PyTorch", "torch.nn", in_readme=True),
    "workloads": About("Applications' shapes", in_readme=True),
    "latency": About("Batches of 1 to 128", in_readme=True),
    "large": About("Batches of 256 to 4096", in_readme=True),
    "ragged": About("Ragged batches", in_readme=True),
    "stacked": About("Stacks"),
    "long": About("Long sequences, in parallel time"),
    "heads": About("Heads, in FlashRNN's shapes"),
    "deepbench": About("DeepBench's shapes"),
    "loss": About("The loss head", "Unfused"),
    "steps": About("Whole training steps"),
    "scheduler": About("The scheduler", "One stream"),
    "planner": About("The planner's samples", "Another way"),
}


def base_name(suite: Suite) -> str:
    return suite.name.partition("-")[0]


def precision_name(suite: Suite) -> str:
    """Empty for the 16-bit types, and where each row has its own."""
    return suite.name.partition("-")[2]


def about(suite: Suite) -> About:
    base, precision = base_name(suite), precision_name(suite)
    known = SUITES.get(base, About(base, "Rival"))
    return dataclasses.replace(known, title=f"{known.title}, in {precision}") if precision else known


def in_order(card: Card) -> list[tuple[Record, Suite]]:
    places = {name: place for place, name in enumerate(SUITES)}
    return sorted(card.suites(), key=lambda pair: (places.get(base_name(pair[1]), len(places)), pair[1].name))


def quoted_suites(card: Card) -> list[tuple[Record, Suite]]:
    return [(record, suite) for record, suite in in_order(card) if about(suite).in_readme and suite.can_be_quoted()]
