"""One part of a model's structure, held against a run."""

from dataclasses import dataclass
from enum import StrEnum

from opbench.results.analysis.predictions import Source


class Standing(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    NOT_MODELLED = "not modelled"
    UNCHECKED = "not checked"


@dataclass(frozen=True, kw_only=True)
class Part:
    name: str
    standing: Standing
    model: float | None = None
    measured: float | None = None
    """None unless it is stable. Of a list, as of idioms, this and `model` count those that were tried."""
    bound: str = ""
    """`≤` or `≥`, if `measured` is only that."""
    note: str = ""
    """What the measured value counts, or why there is none."""
    command: str | None = None
    """What would measure it, if it was not checked."""
    source: Source | None = None
    only_measured: tuple[str, ...] = ()
    only_modelled: tuple[str, ...] = ()
