"""What a form would have a write cost, and how wrong another cost is for it."""

from collections.abc import Iterator
from functools import cache

from opbench.bench.llvm.new_model.limits import ACCESS_CYCLES
from opbench.bench.llvm.new_model.observations import Judge, Observation
from opbench.bench.llvm.new_model.pipes import Pipes
from opbench.bench.llvm.resources import Use, Uses, merged
from opbench.bench.llvm.schedule import Cost

_WRONG_PORTS, _WRONG_UOPS, _NO_RESOURCE = 0.5, 0.25, 100
"""Losses, where a wrong latency or throughput has 1 or more."""
_NEAR_PORTS = 1.25
"""A form that is this near to the rate of its ports keeps them, if no whole cycles fit it."""
_SLOW_CYCLES = 10


class Costs:
    def __init__(self, pipes: Pipes, judge: Judge) -> None:
        self._pipes, self._units = pipes, pipes.resources.units
        self._width = pipes.resources.issue_width
        self.judge = judge
        self.throughput = cache(pipes.resources.throughput)
        self.fitted_uses = cache(self._fitted_uses)

    def latency_loss(self, seen: Observation, latency: int) -> float:
        return self.judge.latency(seen.latency, latency)

    def rate_loss(self, seen: Observation, cost: Cost) -> float:
        return self.judge.rate(seen.rate, self.throughput(cost.uses, cost.uops))

    def ports_loss(self, seen: Observation, cost: Cost) -> float:
        if seen.executes and not cost.uses:
            return _NO_RESOURCE
        if seen.uses is None:
            return 0.0
        measured, units = dict(seen.uses).keys(), self._units
        extra = dict(cost.uses).keys() - measured - self._pipes.limits.keys()
        # One µop may load and store, where LLVM's classes have the two apart.
        extra -= {x for x in extra & self._pipes.memory if any(units[one] < units[x] for one in measured)}
        return _WRONG_PORTS * bool(extra or measured - dict(cost.uses).keys())

    def uops_loss(self, seen: Observation, uops: int) -> float:
        if seen.uops is not None:
            return _WRONG_UOPS * (uops != seen.uops)
        return _WRONG_UOPS * (uops > self._most_uops(seen, uops))

    def fitted_uops(self, seen: Observation, inherited: int) -> int:
        return min(inherited, self._most_uops(seen, inherited)) if seen.uops is None else seen.uops

    def _most_uops(self, seen: Observation, otherwise: int) -> int:
        """More could not be issued in the time that it takes."""
        return max(int(seen.rate.high * self._width + 0.5), 1) if seen.rate else otherwise

    def are_near(self, ours: Uses, theirs: Uses) -> bool:
        """Whether they are of the same parts of the core."""
        sides = [
            [self._units[use.resource] for use in uses if use.resource not in self._pipes.limits]
            for uses in (ours, theirs)
        ]
        return all(any(one & other for other in b) for a, b in (sides, sides[::-1]) for one in a)

    def _fitted_uses(self, seen: Observation, own: Uses, others: Uses, fallback: Uses) -> Uses:
        """What to put in place of `own`, beside the `others` of its other writes.

        They are its ports, or else `own`, held for as long as its throughput needs.
        """
        if seen.uses is not None:
            # The store of an update keeps its resource, even where one µop both loads and stores.
            own = merged(seen.uses, others) or (own if others else ())
        elif seen.executes and not (own or others):
            own = fallback
        if seen.rate is None or not own:
            return self.ordered(own)

        def loss(uses: Uses) -> float:
            return self.judge.rate(seen.rate, self.throughput(uses + others, 1))

        if not loss(own):
            return self.ordered(own)
        wanted, own = seen.rate.high, tuple(use for use in own if use.resource not in self._pipes.limits)
        relieved = self._relieved(own, wanted, may_widen=seen.uses is None)
        options = [own, relieved, *self._held(relieved, others, wanted)]
        best = min(options, key=loss)
        is_near = 1 / _NEAR_PORTS <= wanted / self.throughput(relieved + others, 1) <= _NEAR_PORTS
        return self.ordered(relieved if loss(best) and is_near else best)

    def _relieved(self, uses: Uses, wanted: float, may_widen: bool) -> Uses:
        """With fewer cycles, or else more pipes, where they are slower than the form."""

        def fitted(use: Use) -> Use:
            units = self._units[use.resource]
            if most := int((wanted + 0.03) * len(units)):
                return use._replace(cycles=min(use.cycles, most))
            resources = self._pipes.resources
            wider = (x for x, theirs in self._units.items() if theirs > units and x not in resources.queues)
            enough = [x for x in wider if may_widen and (wanted + 0.03) * len(self._units[x]) >= 1]
            return Use(min(enough, key=lambda x: len(self._units[x]), default=use.resource), 1)

        found = merged(map(fitted, uses))
        # Each may be fast enough alone, and still too slow in a group with the others.
        while self.throughput(found, 1) > wanted + 0.03 and any(use.cycles > 1 for use in found):
            longest = max(found, key=lambda use: use.cycles)
            found = merged(found, [longest._replace(cycles=max(longest.cycles // 20, 1))])
        return found

    def _held(self, uses: Uses, others: Uses, wanted: float) -> Iterator[Uses]:
        """With one of them held for longer, the likeliest first."""
        is_access = wanted <= ACCESS_CYCLES

        def rank(use: Use) -> tuple[bool, float]:
            is_memory = use.resource in self._pipes.memory
            return is_memory != is_access, -self._pipes.resources.pressure(use)

        working = [use for use in uses if use.resource not in self._pipes.memory]
        for use in sorted(uses if is_access or not working else working, key=rank):
            units, rest = self._units[use.resource], [x for x in uses if x is not use]
            shared = sum(x.cycles for x in (*rest, *others) if self._units[x.resource] <= units)
            # A whole throughput is likelier than the last digit of a slow one.
            total = round(wanted) * len(units) if wanted > _SLOW_CYCLES else round(wanted * len(units))
            if total - shared > use.cycles:
                yield (*rest, use._replace(cycles=total - shared))
        for name, limit in self._pipes.limits.items():
            if dict(uses).keys() - self._pipes.memory == limit.beside:
                yield (*uses, Use(name, max(round(wanted * limit.units), 1)))

    def ordered(self, uses: Uses) -> Uses:
        """Loads and stores first, as LLVM's files have them."""
        order = list(self._units)
        return tuple(
            sorted(
                merged(uses), key=lambda x: (x.resource not in self._pipes.memory, order.index(x.resource))
            )
        )
