"""Measures the figures of one way to run a form. A figure that cannot be had costs only itself."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import partial

from opbench.bench.engine.program import FaultError
from opbench.bench.figures.context import Context, Measured
from opbench.bench.figures.latency import PairMeter
from opbench.bench.figures.throughput import measure_throughput
from opbench.results.records.run import Figure, Gap
from opbench.snippets.compiled import CaseKey, PairOutline
from opbench.snippets.snippet import NoSnippetError
from opbench.targets.figure_names import name_of

_LOWER = 0.5
"""Cycles by which a suspect must come out lower, for its new figure to stand."""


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
        if old and old.stable and (new.doubt or (new.figure.cycles or 0) > (old.cycles or 0) - _LOWER):
            return Measured(old, None)
        if old and old.also and not old.stable:
            # The speeds that were seen before are no less true for one that now prevails.
            return new._replace(figure=replace(new.figure, also=tuple(sorted({*new.figure.also, *old.also}))))
        return new


def measure_case(context: Context, earlier: Earlier, key: CaseKey) -> list[Measured[Figure] | Gap]:
    """The throughput first."""
    case = context.code.case(key)
    name = name_of(None, case.variant)
    try:
        throughput = earlier.kept(name) or earlier.merged(name, measure_throughput(context, key))
    except (FaultError, NoSnippetError) as error:
        needs_alignment = case.is_misaligned and isinstance(error, FaultError)
        return [Gap(name, f"{error}{': it needs aligned data' * needs_alignment}")]
    measure = partial(_measure_pair, context, earlier, key, case.variant, throughput.figure.cycles or 0)
    return [throughput, *context.timer.tasks.each(measure, case.pairs)]


def _measure_pair(
    context: Context,
    earlier: Earlier,
    key: CaseKey,
    variant: str | None,
    throughput: float,
    pair: PairOutline,
) -> Measured[Figure] | Gap:
    name, meter = name_of((pair.source, pair.destination), variant), PairMeter(context, key, pair, throughput)
    try:
        return earlier.kept(name) or earlier.merged(name, meter.measure(is_suspect=name in earlier.suspects))
    except (FaultError, NoSnippetError) as error:
        return Gap(name, str(error))
