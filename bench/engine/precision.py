"""How much time to trade for spread."""

from typing import NamedTuple

from opbench.targets.errors import InputError


class Precision(NamedTuple):
    sample_cycles: int
    """The length of a sample's shorter run."""
    samples: int
    """Clean samples to start with. Up to four times as many are taken while they disagree."""
    tolerance: float
    """The spread up to which a figure is stable: a share of it, or cycles for a figure below 1."""
    patience: float
    """Seconds of waiting for a quiet core that each snippet adds to the budget."""


PRECISIONS = {
    "quick": Precision(10_000, 2, 0.03, 0.0005),
    "normal": Precision(15_000, 3, 0.02, 0.002),
    "high": Precision(60_000, 15, 0.01, 0.02),
}


def precision_named(name: str) -> Precision:
    if name not in PRECISIONS:
        raise InputError(f"the precision is one of {', '.join(PRECISIONS)}, not {name!r}")
    return PRECISIONS[name]
