"""A case's throughput: the best of its parallel snippets."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from opbench.bench.engine.timer import LONG_STRETCH, NOISY, WARM_STRETCH, Timing
from opbench.bench.figures.confirmation import Visit
from opbench.bench.figures.snippet_timer import SnippetTimer
from opbench.results.records.run import Throughput
from opbench.snippets.snippet import Snippet, Strategy
from opbench.snippets.subject import Subject
from opbench.targets.figure_names import name_of

_TRAP_CYCLES = 300
"""No trip into a kernel or a hypervisor is faster."""
_BUSY_CYCLES = 1.4
"""A slower form leaves its units idle too often to be throttled."""
_BREAKER_GAIN = 1.02
"""How much better a snippet with other instructions must be to be preferred."""
_LEAD = 1.01


class Trial(NamedTuple):
    snippet: Snippet
    timing: Timing

    def handicapped(self) -> float:
        cycles = self.timing.cycles + self.timing.spread
        return cycles * _BREAKER_GAIN if len(self.snippet.code) > self.snippet.instances else cycles


def measure_throughput(timer: SnippetTimer, subject: Subject, snippets: Sequence[Snippet]) -> Throughput:
    return timer.confirm(*_first_look(timer, subject, snippets, WARM_STRETCH))


def _first_look(
    timer: SnippetTimer, subject: Subject, snippets: Sequence[Snippet], stretch: int
) -> tuple[Throughput, Callable[[Visit], Throughput]]:
    def retime(trial: Trial, rough: bool = False) -> Trial:
        cycles = trial.timing.cycles
        return trial._replace(
            timing=timer.time(trial.snippet, cycles, rough, stretch if cycles < _BUSY_CYCLES else 1)
        )

    def again(visit: Visit) -> Throughput:
        if visit is Visit.GLANCE:
            # A chain's or a cache's limit is round too, so the likeliest loser gets another try.
            glanced = timer.tasks.each(
                partial(retime, rough=True), [best, *_rivals(trials, best, snippets[0])]
            )
            own, *others = (trial.timing.cycles for trial in glanced)
            note = figure.note if all(trial.timing.is_quiet for trial in glanced) else NOISY
            return replace(
                figure, cycles=round(min([own, *(_BREAKER_GAIN * x for x in others)]), 3), note=note
            )
        if visit is Visit.REPEAT:
            return _figure(timer, subject, retime(best))
        return _first_look(timer, subject, snippets, LONG_STRETCH if visit is Visit.THOROUGH else stretch)[0]

    rough_times = timer.tasks.each(partial(timer.time, rough=True), snippets)
    trials = sorted(map(Trial, snippets, rough_times), key=Trial.handicapped)
    # The winner is timed afresh, since the least of several noisy times is too low. It may then lose.
    best = retime(trials[0])
    if trials[1:] and best.handicapped() > _LEAD * trials[1].handicapped():
        best = min(best, retime(trials[1]), key=Trial.handicapped)
    is_fair = len(trials) == 1 or all(trial.timing.is_quiet for trial in trials)
    figure = _figure(timer, subject, best, None if is_fair else NOISY)
    return figure, again


def _rivals(trials: Sequence[Trial], best: Trial, usual: Snippet) -> list[Trial]:
    """The next best snippet with breakers; and, if the winner has none, the usual one if it clearly lost."""
    broken = [trial for trial in trials if trial.snippet.strategy is Strategy.BROKEN]
    if best.snippet.strategy is Strategy.BROKEN:
        return [trial for trial in broken[:2] if trial.snippet is not best.snippet]
    lost = [x for x in trials if x.snippet is usual and x.timing.cycles > _BREAKER_GAIN * best.timing.cycles]
    return broken[:1] + lost


def _figure(timer: SnippetTimer, subject: Subject, best: Trial, doubt: str | None = None) -> Throughput:
    snippet, timing = best
    doubt = doubt or timing.doubt(timer.timer.precision.tolerance)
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
        breaker=snippet.strategy is Strategy.BROKEN
        or len(snippet.code) > snippet.instances + len(subject.special.walks),
        snippet=timer.listing(f"{subject.form.name}: {name_of(None, subject.case.variant)}", snippet),
    )
