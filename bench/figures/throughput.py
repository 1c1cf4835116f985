"""A case's throughput: the best of its parallel snippets."""

from functools import partial
from typing import NamedTuple

from opbench.bench.engine.estimator import Question
from opbench.bench.engine.program import Doubt, Timing, doubt_text
from opbench.bench.figures.context import Context, Measured
from opbench.results.records.run import Throughput
from opbench.snippets.compiled import CaseKey, Code
from opbench.snippets.snippet import Strategy
from opbench.targets.figure_names import name_of

TRAP_CYCLES = 300
"""No trip into a kernel or a hypervisor is faster."""
_LEAD = 1.02
"""How much faster than an earlier and plainer snippet one must be, to be preferred."""
_OUT_OF_REACH = 3
"""No neighbour makes a snippet this many times slower than it is."""


class Trial(NamedTuple):
    place: int
    """Among the case's snippets."""
    code: Code
    timing: Timing


def best_trial(context: Context, case: CaseKey) -> tuple[Trial, Doubt | None]:
    """The winner, and why the figure is in doubt. Raises FaultError or NoSnippetError."""
    blocks = context.code.parallel(case)
    question = Question(is_seconded=len(blocks) > 1)
    timings = context.timer.tasks.each(partial(context.timer.time, question=question), blocks)
    trials = [Trial(place, *pair) for place, pair in enumerate(zip(blocks, timings, strict=True))]
    least = min(trial.timing.cycles for trial in trials)
    leaders = [trial for trial in trials if trial.timing.cycles <= max(least, _LEAD * least)]
    best = min(leaders, key=lambda x: (bool(x.timing.doubt), x.code.instructions > x.code.instances, x.place))
    rivals = (x.timing for x in trials if x.timing.cycles < _OUT_OF_REACH * least)
    return best, Doubt.NEIGHBOUR if any(x.doubt is Doubt.NEIGHBOUR for x in rivals) else best.timing.doubt


def measure_throughput(context: Context, key: CaseKey) -> Measured[Throughput]:
    (_, code, timing), doubt = best_trial(context, key)
    case, outline = context.code.case(key), context.code.outline
    doubt = Doubt.MAIN_MEMORY if outline.leaves_core else doubt
    is_trapped = outline.traps and timing.cycles > TRAP_CYCLES
    trap_note = "slow enough to have been trapped by a hypervisor or the kernel" if is_trapped else None
    if outline.traps and context.timer.is_counted and not is_trapped:
        trap_note = "may be trapped, and the counter leaves out the time in a hypervisor or the kernel"
    also = tuple(round(max(cycles, 0), 3) for cycles in timing.also)
    figure = Throughput(
        variant=case.variant,
        cycles=round(max(timing.cycles, 0), 3),
        spread=round(timing.spread, 3),
        stable=not doubt,
        samples=timing.samples,
        also=also,
        note="; ".join(filter(None, (doubt_text(doubt, also), trap_note, case.note))) or None,
        breaker=code.strategy is Strategy.BROKEN or code.instructions > code.instances + outline.walkers,
        snippet=context.listing(name_of(None, case.variant), code),
    )
    return Measured(figure, doubt)
