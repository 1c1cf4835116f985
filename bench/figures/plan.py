"""Which experiments a form gets. A stage may depend on the times of the last, but there is no search."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

from opbench.bench.figures import latency
from opbench.bench.figures.experiments import LEAST_CHAIN, Chain, Experiment, Experiments, as_long_as
from opbench.bench.figures.latency import DIFFERENT, Pair, Stages
from opbench.bench.figures.timings import Timings
from opbench.snippets.compiled import CaseKey, CaseOutline, PairKey, Shape

_USUAL = CaseKey()
_LEAD = 1.02
"""How much faster than an earlier and plainer block one must be, to be preferred."""
_HINT = 0.03
"""One value in ten that takes a cycle more moves a mix of them by more than this, in cycles or as a share."""
OTHER_SPEED = 0.2
"""The share by which a throughput must differ to be another speed, and not the same in another rhythm."""


@dataclass(slots=True)
class Case:
    """One way to run a form."""

    key: CaseKey
    outline: CaseOutline
    loops: Sequence[Experiment] | str
    """The blocks whose best is the throughput, or why there are none."""
    pairs: list[Pair] = field(default_factory=list)
    likewise: Sequence[int] = ()
    """The other immediates that have the speed of its own."""


class Plan:
    """Of one form. `stages` fills it in."""

    def __init__(self, experiments: Experiments) -> None:
        self.experiments = experiments
        self.cases = [self._case(CaseKey(place)) for place in range(experiments.outline.cases)]
        self.same_register: Pair | None = None
        self.overwrites: list[Pair] = []
        """Chains through outputs that are no inputs, which hold only if there is a false dependency."""
        self.immediates: list[Case] = []
        self.screens: list[Experiment | str] = []
        """All that was timed to find those."""

    def stages(self, timings: Timings) -> Stages:
        return _together([self._usual_case(timings), *(self._figures(x, timings) for x in self.cases[1:])])

    def _case(self, key: CaseKey) -> Case:
        outline = self.experiments.case(key)
        assert outline
        return Case(key, outline, self.experiments.loops(key))

    def _figures(self, case: Case, timings: Timings, more: Sequence[Pair] = ()) -> Stages:
        """The throughput comes first, since a form that faults would cost a process for each chain."""
        experiments = self.experiments
        yield [] if isinstance(case.loops, str) else case.loops
        if not fastest(case, timings):
            return
        keys = [(PairKey(case.key, x.source, x.destination), x) for x in case.outline.pairs]
        case.pairs = [latency.plain_pair(experiments, *key) for key in keys]
        yield [chain for pair in (*case.pairs, *more) for chain in pair.chains]
        cycles = throughput_of(case, timings)
        own = [
            (x.key.source, timings.link(x.chains[0])) for x in case.pairs if x.key.source == x.key.destination
        ]
        rivals = {name: link.cycles for name, link in own if link}
        yield from _together(
            [
                latency.follow_ups(experiments, x, timings, cycles, rivals.get(x.key.destination, 0))
                for x in case.pairs
            ]
        )

    def _usual_case(self, timings: Timings) -> Stages:
        """Its figures, and beside them the search for what the renamer and the immediates do to it."""
        experiments, case = self.experiments, self.cases[0]
        self.same_register = self._one_register(CaseKey(shared=2))
        self.overwrites = [
            latency.plain_pair(experiments, PairKey(_USUAL, x.source, x.destination), x)
            for x in experiments.outline.overwrites
        ]
        figures = self._figures(case, timings, [*filter(None, [self.same_register]), *self.overwrites])
        for _, stage in zip(range(2), figures, strict=False):
            yield stage
        if not fastest(case, timings):
            return
        cycles = throughput_of(case, timings)
        # Of a chain that should not be there, nothing but a slowed one is proof.
        suspects = (x for x in self.overwrites if delay_by(x, timings, cycles) > -DIFFERENT / 5)
        yield from _together(
            [
                figures,
                self._same_register(timings, cycles),
                *(latency.follow_ups(experiments, pair, timings, 1e9) for pair in suspects),
                *([self._immediates(timings)] if experiments.outline.immediates else []),
            ]
        )

    def _one_register(self, key: CaseKey) -> Pair | None:
        if not (case := self.experiments.case(key)) or not case.pairs:
            return None
        ends = case.pairs[0]
        return latency.plain_pair(self.experiments, PairKey(key, ends.source, ends.destination), ends)

    def _same_register(self, timings: Timings, throughput: float) -> Stages:
        moves = (timings.link(x.chains[0]) for x in self.cases[0].pairs if x.outline.is_move)
        if not self.same_register and any(link and link.cycles < DIFFERENT for link in moves):
            # Intel's cores do not eliminate a move from a register to itself.
            self.same_register = self._one_register(CaseKey(shared=1))
            yield self.same_register.chains if self.same_register else []
        if self.same_register:
            yield from latency.follow_ups(self.experiments, self.same_register, timings, throughput)

    def _immediates(self, timings: Timings) -> Stages:
        """A case for the first value of each other speed. All are tried in one block before any is alone."""
        experiments, case, values = self.experiments, self.cases[0], self.experiments.outline.immediates
        loop = fastest(case, timings)
        assert loop and not isinstance(case.loops, str)
        place = case.loops.index(loop)
        # A chain through memory has speeds of its own.
        chains = [(x.key, x.chains[0]) for x in case.pairs if isinstance(x.chains[0], Chain)]
        pairs = [
            (key, chain) for key, chain in chains if isinstance(chain, Chain) and not chain.code.has_stores
        ][:1]

        def trials(some: tuple[int, ...]) -> list[Experiment | str]:
            chains = (experiments.chain(key, Shape(immediates=some)) for key, _ in pairs)
            found = [experiments.varied(place, some), *chains]
            return [x.roughly if isinstance(x, Experiment) and not some[1:] else x for x in found]

        def times(some: Iterable[Experiment | str]) -> list[float]:
            # Where there is no chain, all times are as good as one.
            least = 0, LEAST_CHAIN
            return [max(x.cycles, y) if x else 0 for x, y in zip(map(timings.of, some), least, strict=False)]

        self.screens += (mixed := trials(values))
        controls = [
            loop,
            *(as_long_as(x, y) for (_, x), y in zip(pairs, mixed[1:], strict=True) if isinstance(y, Chain)),
        ]
        self.screens += controls[1:]
        yield [*mixed, *controls[1:]]
        usual = times([loop, *(chain for _, chain in pairs)])
        shifts = [
            abs(x - y) / min(y, 2) for x, y in zip(times(mixed), times(controls), strict=False) if x and y > 0
        ]
        alone = {value: trials((value,)) for value in values} if max(shifts, default=0) > _HINT else {}
        self.screens += (each := [trial for some in alone.values() for trial in some])
        yield each
        speeds: list[tuple[list[float], list[int]]] = [(usual, [])]
        for value, own in ((value, times(some)) for value, some in alone.items()):
            if (
                alike := next((x for theirs, x in speeds if not any(map(_differ, theirs, own))), None)
            ) is None:
                speeds.append((own, alike := []))
            alike.append(value)
        for _, (first, *rest) in speeds[1:]:
            self.immediates.append(other := self._case(CaseKey(immediate=first)))
            other.likewise = rest
        yield from _together([self._figures(x, timings) for x in self.immediates])


def _together(parts: Sequence[Stages]) -> Stages:
    if len(parts) == 1:
        return parts[0]
    return ([x for part in stage for x in part] for stage in zip_longest(*parts, fillvalue=()))


def _differ(one: float, other: float) -> bool:
    return bool(one and other) and gap(one, other) > 1


def gap(one: float, other: float) -> float:
    """Between two times, in units of the least that makes them two speeds."""
    return abs(one - other) / max(min(OTHER_SPEED * min(one, other), max(DIFFERENT, other / 20)), 0.03)


def fastest(case: Case, timings: Timings) -> Experiment | None:
    """Of its blocks that are about as fast: a stable one, then one with no helpers, then the first."""
    timed = [
        (x, timing) for x in (() if isinstance(case.loops, str) else case.loops) if (timing := timings.of(x))
    ]
    if not timed or len(timed) < len(case.loops):
        return None
    least = min([timing.cycles for _, timing in timed])
    leaders = [x for x in timed if x[1].cycles <= max(least, _LEAD * least)]
    return min(leaders, key=lambda x: (bool(x[1].doubt), x[0].code.instructions > x[0].code.instances))[0]


def throughput_of(case: Case, timings: Timings) -> float:
    return min([timing.cycles for x in case.loops if (timing := timings.of(x))])


def delay_by(overwrite: Pair, timings: Timings, throughput: float) -> float:
    """Cycles by which copies with one output are slower than can be put down to their throughput."""
    link = timings.link(overwrite.chains[0])
    return link.cycles - max(1.1 * throughput + 0.2, LEAST_CHAIN) if link else -1
