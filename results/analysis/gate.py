"""The verdict that CI acts on, which passes only if enough figures were judged."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from opbench.results.analysis.defaults import DEFAULT_MIN_COVERAGE
from opbench.targets.figure_names import FULL_SCHEDULER

_OCCASIONAL_VARIANTS = re.compile(rf"\b(same register|false dependency|immediate -?\w+|{FULL_SCHEDULER})\)$")
"""A sweep records these only where they are stable and stand out from the plain figure."""
# Keeps 57 of 100 on the right side of a limit of 57%, which binary fractions would not.
_ROUNDING = 1e-9


class GateVerdict(StrEnum):
    PASS = "pass"
    REGRESSION = "regression"
    INCONCLUSIVE = "inconclusive"

    @property
    def exit_status(self) -> int:
        return {GateVerdict.PASS: 0, GateVerdict.REGRESSION: 1, GateVerdict.INCONCLUSIVE: 3}[self]


class Unjudged(StrEnum):
    """Why a figure could not be judged."""

    UNSTABLE = "unstable"
    UNDECIDED = "undecided"
    """It has no value, or only an upper bound that leaves room for the other value."""
    MISSING = "missing"
    """The later run should have had it."""
    NEW = "new"
    """The earlier run should have had it."""
    NO_HISTORY = "no_history"
    """Too few runs have a stable reading of it."""
    JUMPY = "jumpy"
    """It moves so much from run to run that a slowdown could not be told from that."""


@dataclass(slots=True)
class Coverage:
    """A tally of the figures that were to be judged."""

    judged: int = 0
    unjudged: Counter[Unjudged] = field(default_factory=Counter)
    missing: dict[str, list[str]] = field(default_factory=dict)
    """The names of the `MISSING` figures, by form."""

    @property
    def total(self) -> int:
        return self.judged + self.unjudged.total()

    def count(self, form: str, figure: str, why_not: Unjudged | None) -> None:
        if why_not is None:
            self.judged += 1
        elif not is_occasional(figure):
            self.unjudged[why_not] += 1
            if why_not is Unjudged.MISSING:
                self.missing.setdefault(form, []).append(figure)


class Doubt(NamedTuple):
    """A reason why the gate cannot tell, and what to do about it. Both are whole sentences."""

    cause: str
    advice: str


@dataclass(frozen=True, slots=True)
class Gate:
    regressed: bool
    coverage: Coverage
    doubts: tuple[Doubt, ...]

    @property
    def verdict(self) -> GateVerdict:
        if self.regressed:
            return GateVerdict.REGRESSION
        return GateVerdict.INCONCLUSIVE if self.doubts else GateVerdict.PASS


def is_occasional(figure: str) -> bool:
    """Whether a good run may lack this figure."""
    return _OCCASIONAL_VARIANTS.search(figure) is not None


def worst(verdicts: Iterable[GateVerdict]) -> GateVerdict:
    order = (GateVerdict.PASS, GateVerdict.INCONCLUSIVE, GateVerdict.REGRESSION)
    return max(verdicts, key=order.index, default=GateVerdict.INCONCLUSIVE)


def stopped_doubt(name: str, min_coverage: float, is_counted: bool) -> Iterator[Doubt]:
    """`is_counted` says that another run shows what this one lacks, so that the coverage is true.

    The default coverage allows for noise, whereas a stopped sweep may lack a whole extension.
    """
    if min_coverage >= DEFAULT_MIN_COVERAGE or not is_counted:
        advice = "`opbench sweep --resume` measures the rest."
        yield Doubt(f"The sweep {name} was stopped before its end.", advice)


def coverage_doubt(
    coverage: Coverage, min_coverage: float, doubts: Mapping[Unjudged, Doubt]
) -> Iterator[Doubt]:
    """Of `doubts`, the one that explains most of a coverage that is too low."""
    if not coverage.total:
        yield Doubt("There is no figure to judge.", "`opbench show RUN` lists what a run holds.")
    elif not coverage.judged or coverage.judged / coverage.total < min_coverage - _ROUNDING:
        ((commonest, _),) = coverage.unjudged.most_common(1)
        cause, advice = doubts[commonest]
        needed = f" A pass needs {min_coverage * 100:g}% judged." if coverage.judged else ""
        yield Doubt(cause + needed, advice)


TOO_UNSTABLE = Doubt(
    "Too many figures are unstable.", "Sweep again when the host is quieter; `opbench doctor` may tell why."
)
