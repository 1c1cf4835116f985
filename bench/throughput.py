"""A case's throughput: the best of its parallel snippets."""

from collections.abc import Sequence

from opbench.bench.snippet_timer import SnippetTimer
from opbench.bench.timer import NOISY, WARM_STRETCH
from opbench.results.records import Throughput
from opbench.snippets.snippet import Snippet, Strategy
from opbench.snippets.subject import Subject
from opbench.targets.figure_names import name_of

_TRAP_CYCLES = 300
"""No trip into a kernel or a hypervisor is faster."""
_BUSY_CYCLES = 1.4
"""A slower form leaves its units idle too often to be throttled."""
_BREAKER_GAIN = 1.02
"""How much better a snippet with breakers must be to be preferred."""


def measure_throughput(timer: SnippetTimer, subject: Subject, snippets: Sequence[Snippet]) -> Throughput:
    trials = [(snippet, timer.time(snippet, rough=True)) for snippet in snippets]
    best, trial = min(
        trials, key=lambda x: x[1].cycles * (_BREAKER_GAIN if x[0].strategy is Strategy.BROKEN else 1)
    )
    # The winner is timed afresh, since the least of several noisy times is too low.
    timing = timer.time(best, trial.cycles, stretch=WARM_STRETCH if trial.cycles < _BUSY_CYCLES else 1)
    doubt = timing.doubt(timer.timer.precision.tolerance)
    if len(trials) > 1 and not all(rough.is_quiet for _, rough in trials):
        doubt = NOISY
    is_trapped = subject.special.traps and timing.cycles > _TRAP_CYCLES
    trap_note = "slow enough to have been trapped by a hypervisor or the kernel" if is_trapped else None
    if subject.special.traps and timer.timer.runner.cycle_event and not is_trapped:
        trap_note = "may be trapped, and the counter leaves out the time in a hypervisor or the kernel"
    return Throughput(
        variant=subject.case.variant,
        cycles=round(max(timing.cycles, 0), 3),
        spread=round(timing.spread, 3),
        stable=not doubt,
        samples=timing.samples,
        note="; ".join(filter(None, (doubt, trap_note, subject.case.note))) or None,
        breaker=best.strategy is Strategy.BROKEN
        or len(best.code) > best.instances + len(subject.special.walks),
        snippet=timer.listing(f"{subject.form.name}: {name_of(None, subject.case.variant)}", best),
    )
