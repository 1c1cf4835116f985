"""Measures the figures of one way to run a form. A figure that cannot be had costs only itself."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from opbench.bench.engine.program import Doubt, FaultError
from opbench.bench.figures.context import Context, Measured
from opbench.bench.figures.latency import PairMeter
from opbench.bench.figures.throughput import TRAP_CYCLES, measure_throughput
from opbench.bench.figures.timed_chain import LATE
from opbench.results.records.run import Figure, Gap, Latency, LatencyKind
from opbench.snippets.compiled import CaseKey
from opbench.snippets.snippet import NoSnippetError
from opbench.targets.figure_names import name_of

_SAME = 1.03
"""Two figures within this ratio are one speed."""


@dataclass(frozen=True, slots=True)
class Earlier:
    """What is known of a form that is measured again."""

    figures: Mapping[str, Figure] = field(default_factory=dict)
    suspects: Collection[str] = ()
    """Stable figures that may be accidents of their chains all the same."""

    def kept(self, name: str) -> Measured[Figure] | None:
        figure = self.figures.get(name)
        return Measured(figure, None) if figure and figure.stable and name not in self.suspects else None

    def merged(self, name: str, new: Measured[Figure]) -> Measured[Figure]:
        old = self.figures.get(name)
        if old and old.stable:
            # A look that a neighbour spoilt is still owed.
            doubt = new.doubt if new.doubt is Doubt.NEIGHBOUR else None
            return Measured(old if new.doubt else _lower(old, new.figure), doubt)
        if old and old.also and not old.stable:
            # The speeds that were seen before are no less true for one that now prevails.
            return new._replace(figure=replace(new.figure, also=tuple(sorted({*new.figure.also, *old.also}))))
        return new


def _lower(old: Figure, new: Figure) -> Figure:
    """Of two stable looks at one figure. The other is kept as a speed, unless it was a late chain."""
    if isinstance(old, Latency) and old.kind is LatencyKind.EXACT and (old.cycles or 0) < TRAP_CYCLES:
        return new if (new.cycles or 0) <= (old.cycles or 0) - LATE else old
    fast, slow = sorted((old, new), key=lambda figure: figure.cycles or 0)
    if not fast.cycles or not slow.cycles:
        return fast
    return (
        replace(fast, also=tuple(sorted({*fast.also, slow.cycles})))
        if slow.cycles > _SAME * fast.cycles
        else old
    )


def measure_case(context: Context, earlier: Earlier, key: CaseKey) -> list[Measured[Figure] | Gap]:
    """The throughput first."""
    case = context.code.case(key)
    name = name_of(None, case.variant)
    try:
        throughput = earlier.kept(name) or earlier.merged(name, measure_throughput(context, key))
    except (FaultError, NoSnippetError) as error:
        needs_alignment = case.is_misaligned and isinstance(error, FaultError)
        return [Gap(name, f"{error}{': it needs aligned data' * needs_alignment}")]
    meters = [PairMeter(context, key, pair, throughput.figure.cycles or 0) for pair in case.pairs]
    each, measure = context.timer.tasks.each, partial(_measure_pair, earlier, case.variant)
    found = dict(zip(meters, each(measure, meters), strict=True))
    # A form that started late in one chain may do so in all, even in those that read a whole number.
    if any(meter.was_late for meter in meters):
        again = [meter for meter in meters if not meter.has_searched]
        found.update(zip(again, each(partial(measure, is_suspect=True), again), strict=True))
    return [throughput, *found.values()]


def _measure_pair(
    earlier: Earlier, variant: str | None, meter: PairMeter, is_suspect: bool = False
) -> Measured[Figure] | Gap:
    name = name_of((meter.pair.source, meter.pair.destination), variant)
    is_suspect |= name in earlier.suspects
    try:
        return earlier.kept(name) or earlier.merged(name, meter.measure(is_suspect=is_suspect))
    except (FaultError, NoSnippetError) as error:
        return Gap(name, str(error))
