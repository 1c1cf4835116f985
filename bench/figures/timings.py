"""What a form's experiments measured, and what a chain's time comes to without its helpers."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from opbench.bench.engine.program import Doubt, Timing
from opbench.bench.figures.experiments import LEAST_CHAIN, Chain, Experiment, Probe

Timed = Mapping[Experiment, Timing | Exception]

WHOLE = 0.1
"""Cycles. A time that is further from a whole number has something else in it."""
_RENAMED = 3
"""Cycles. A store that reaches a load so soon may have been renamed away."""


def fraction(cycles: float) -> float:
    return abs(cycles - round(cycles))


class Cost(NamedTuple):
    """What a chain's helpers add to each link."""

    cycles: float = 0
    is_known: bool = True
    """If not, `cycles` is the least that it can be."""
    doubt: Doubt | None = None


class Link(NamedTuple):
    """One link of a chain, as it was timed."""

    cycles: float
    """The form's own share."""
    chain: Chain
    timing: Timing
    helpers: float
    is_exact: bool
    """The share of everything else in the chain is known."""
    doubt: Doubt | None


class HelperCosts:
    """From the probes' timings, which many forms share."""

    def __init__(self, probes: Timed) -> None:
        self._probes, self._known = probes, dict[Chain, Cost]()

    def forget(self) -> None:
        """For when the probes have better timings."""
        self._known.clear()

    def of(self, chain: Chain) -> Cost:
        if not (total := self._known.get(chain)):
            costs = [self._cost(probe) for probe in chain.probes]
            cycles = sum(cost.cycles * probe.share for cost, probe in zip(costs, chain.probes, strict=True))
            doubt = next((cost.doubt for cost in costs if cost.doubt), None)
            total = self._known[chain] = Cost(cycles, all(cost.is_known for cost in costs), doubt)
        return total

    def _cost(self, probe: Probe) -> Cost:
        timing, full = (self._probes.get(x) if x else None for x in (probe.burst, probe.full))
        if not isinstance(timing, Timing):
            return Cost(probe.helper.crosses_files, False)
        # With several speeds, all that is known is that it takes no less than the fastest.
        is_steady = timing.doubt is not Doubt.SPEEDS
        cycles, doubt = (
            (timing.cycles, timing.doubt) if is_steady else (min(timing.cycles, *timing.also), None)
        )
        if probe.helper.crosses_files:
            # Only the round trip can be timed. Each way takes a cycle or more, so two cycles split evenly.
            return Cost(1, is_steady and cycles < 1 + 2 * WHOLE, doubt)
        if cycles < LEAST_CHAIN:
            return Cost(0, True, doubt)
        is_late = isinstance(full, Timing) and full.cycles > cycles + 0.5
        is_known = is_steady and fraction(cycles) < 2 * WHOLE and not is_late
        return Cost(int(cycles + 2 * WHOLE), is_known, doubt)


class Timings:
    """Of one form."""

    def __init__(self, own: Timed, costs: HelperCosts) -> None:
        self.own, self.costs = own, costs

    def of(self, experiment: Experiment | str | None) -> Timing | None:
        timing = self.own.get(experiment)  # type: ignore[arg-type]
        return timing if isinstance(timing, Timing) else None

    def why_not(self, experiment: Experiment | str) -> str:
        return experiment if isinstance(experiment, str) else str(self.own.get(experiment, "not timed"))

    def link(self, chain: Chain | str | None) -> Link | None:
        if not isinstance(chain, Chain) or not (timing := self.of(chain)):
            return None
        helpers, is_known, doubt = self.costs.of(chain) if chain.probes else (0.0, True, None)
        # A load or a store cannot be timed alone, but takes a cycle or more unless memory is renamed.
        if chain.about.transfers:
            helpers += min(chain.about.transfers, max(timing.cycles - helpers - _RENAMED, 0))
        is_exact = is_known and not chain.about.is_bound
        return Link(timing.cycles - helpers, chain, timing, helpers, is_exact, timing.doubt or doubt)

    def links(self, chains: Iterable[Chain | str]) -> list[Link]:
        return [link for chain in chains if (link := self.link(chain))]
