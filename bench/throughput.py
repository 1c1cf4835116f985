"""A case's throughput: the best of its parallel snippets."""

from collections.abc import Sequence

from opbench.bench.snippet_timer import SnippetTimer
from opbench.bench.timer import NOISY, WARM_STRETCH, Timing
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
_LEAD = 1.01
_LONG_STRETCH = 4 * WARM_STRETCH
"""At times the throttle lasts longer. That leaves an odd figure, whose second visit is this long."""


def measure_throughput(
    timer: SnippetTimer, subject: Subject, snippets: Sequence[Snippet], visits: int = 0
) -> Throughput:
    """`visits` is how often it has been measured already."""
    trials = [(snippet, timer.time(snippet, rough=True)) for snippet in snippets]
    finals: list[tuple[Snippet, Timing]] = []
    # The winner is timed afresh, since the least of several noisy times is too low. It may then lose.
    for snippet, trial in sorted(trials, key=_handicapped)[:2]:
        if not finals or _handicapped(finals[0]) > _LEAD * _handicapped((snippet, trial)):
            stretch = 1 if trial.cycles > _BUSY_CYCLES else _LONG_STRETCH if visits == 1 else WARM_STRETCH
            finals.append((snippet, timer.time(snippet, trial.cycles, stretch=stretch)))
    best, timing = min(finals, key=_handicapped)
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


def _handicapped(trial: tuple[Snippet, Timing]) -> float:
    snippet, timing = trial
    cycles = timing.cycles + timing.spread
    return cycles * _BREAKER_GAIN if snippet.strategy is Strategy.BROKEN else cycles
