"""A chain with its time, and which of two such says more of a latency."""

from dataclasses import replace
from typing import NamedTuple

from opbench.bench.engine.program import Timing
from opbench.bench.engine.thresholds import is_whole
from opbench.bench.figures.helper_costs import Cost
from opbench.snippets.compiled import ChainCode, Shape

LEAST_CHAIN = 0.85
"""Cycles. A form that adds less to its helpers' time may not be in their chain at all."""
BETTER = 0.1
"""Cycles by which another chain must be faster, to be preferred."""
NEAR = 0.16
"""Cycles. A time this near a whole number is that number, but for an error or a few late starts."""
LATE = 0.5
"""Cycles. A chain that is further above a whole number is no sign of that number."""
SUBTRACTION_ERROR = 0.005
"""What one round's clock may be off by, which counts for all that is subtracted."""
_LEAST_FORWARDING = 3.5
"""Cycles. A store that reaches a load sooner was renamed away."""


class Timed(NamedTuple):
    shape: Shape
    chain: ChainCode
    timing: Timing
    cost: Cost

    @property
    def helper_cycles(self) -> float:
        # A load or a store cannot be timed alone, but takes a cycle or more unless memory is renamed.
        return self.cost.cycles / self.chain.code.instances + self.chain.transfers * self.is_forwarded

    @property
    def is_forwarded(self) -> bool:
        return self.timing.cycles - self.cost.cycles / self.chain.code.instances > _LEAST_FORWARDING

    @property
    def cycles(self) -> float:
        return self.timing.cycles - self.helper_cycles

    @property
    def is_whole(self) -> bool:
        return is_whole(self.cycles, self.timing.cycles)

    @property
    def lead(self) -> float:
        """Cycles by which it was faster at times."""
        return self.timing.cycles - min((self.timing.cycles, *self.timing.also))

    def or_better(self, other: "Timed", margin: float = BETTER) -> "Timed":
        """The lower bound of the two, if it is lower by that many cycles and no less sound."""
        is_as_good = other.cost.is_exact >= self.cost.is_exact and other.timing.doubt in (
            None,
            self.timing.doubt,
        )
        is_better = is_as_good and other.cycles < self.cycles - margin
        return other._against(self) if is_better else self._against(other)

    def _against(self, rival: "Timed") -> "Timed":
        """With those of a losing chain's speeds that would have won while this one ran at its slowest."""
        own, shift = self.timing, self.helper_cycles - rival.helper_cycles
        slowest = max((own.cycles, *own.also)) - BETTER
        speeds = (cycles + shift for cycles in (rival.timing.cycles, *rival.timing.also))
        winning = [x for x in speeds if x < slowest and abs(x - own.cycles) > BETTER]
        return (
            self._replace(timing=replace(own, also=tuple(sorted((*own.also, *winning))))) if winning else self
        )


def lower(known: Timed, other: Timed) -> Timed:
    """Of two shapes. A fraction must gain more than a whole number, and below a cycle is no chain."""
    if other.cycles < LEAST_CHAIN and not (known.cycles < 1 and shows(other, 0)):
        return known
    if known.is_whole and not other.is_whole:
        return known.or_better(other, 2 * (NEAR + SUBTRACTION_ERROR * other.helper_cycles))
    return known.or_better(other)


def shows(timed: Timed, cycles: int) -> bool:
    """Whether it is a sound chain of that many cycles or fewer. Less than one may be no chain at all."""
    is_sound = not timed.timing.doubt and timed.is_whole
    return is_sound and (round(timed.cycles) == cycles or 1 <= round(timed.cycles) < cycles)
