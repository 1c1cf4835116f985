"""Times generated snippets, and the helpers inside them."""

import random
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

from opbench.bench.engine.counter import Event
from opbench.bench.engine.tasks import Promise, Tasks
from opbench.bench.engine.timer import BODY_INSTRUCTIONS, Timer, Timing
from opbench.bench.figures.confirmation import Visit, confirm
from opbench.results.records.run import Figure
from opbench.snippets.assembler import Assembler
from opbench.snippets.dataflow import usage
from opbench.snippets.listing import listing
from opbench.snippets.probes import delay_link, probe
from opbench.snippets.snippet import Action, Link, NoSnippetError, Snippet
from opbench.snippets.subject import Subject
from opbench.targets.target import Target, unmet

_WHOLE = 0.08
"""A helper that times within this of a whole number of cycles takes that number."""
_PROBES = 5
_SIMPLE_TIE = 2.5
"""Cycles. A tie that takes longer is more than two logic instructions."""
_DELAYS = 4
_ENTRIES = 12
"""Ways into the loop. Visits that all took the same one would repeat each other's accidents."""
_ELIMINATED = 0.4
"""A chain of helpers that runs this fast is held up only by the issue width."""
_TIMINGS_BETWEEN_VISITS = 400
"""A core can stay in a slower state for a second, and the visits to a figure must outlast that."""

_Figure = TypeVar("_Figure", bound=Figure)


class Cost(NamedTuple):
    cycles: float
    is_exact: bool
    """If not, `cycles` is the least that it can be."""
    doubt: str | None = None


class _Probe(NamedTuple):
    promise: Promise[Cost]
    canary_limit: float


class SnippetTimer:
    def __init__(
        self, target: Target, assembler: Assembler, timer: Timer, tasks: Tasks, retired: Sequence[Event] = ()
    ) -> None:
        self._retired = retired
        self._entries = random.Random(0)
        self.target, self.assembler, self.timer, self.tasks = target, assembler, timer, tasks
        self.harness = timer.runner.harness
        self._probes: dict[Hashable, _Probe] = {}

    def time(self, snippet: Snippet, expected: float = 0, rough: bool = False, stretch: int = 1) -> Timing:
        """Cycles for one instance. `expected` is a guess at that, which shortens a slow snippet's loop."""
        for form in {instruction.form for instruction in snippet.code}:
            if missing := unmet(form.features, self.harness.features):
                raise NoSnippetError(f"it needs {form.name}, and this CPU lacks {missing[0]}")
        most = self.timer.precision.sample_cycles / max(expected * snippet.instances, 1)
        repeats = max(1, round(min(BODY_INSTRUCTIONS / len(snippet.code), most)))
        body = self.assembler.assemble(snippet.code) * repeats
        entry = self._entries.randrange(_ENTRIES)
        program = self.timer.runner.program(
            body, usage(snippet.code), snippet.contents, snippet.memory, entry
        )
        return self.timer.time(program, repeats * snippet.instances, rough, stretch)

    def confirm(self, first: _Figure, again: Callable[[Visit], _Figure]) -> _Figure:
        def later(visit: Visit) -> _Figure:
            if visit is not Visit.GLANCE:
                self.tasks.pause(_TIMINGS_BETWEEN_VISITS)
            return again(visit)

        return confirm(first, later, self.timer.precision.tolerance)

    def retired(self, snippet: Snippet) -> list[float]:
        """Instructions and then micro-operations for one instance, so far as there are counters for them."""
        if not self._retired or len(snippet.code) != snippet.instances:
            return []
        # A body twice as long, less this one, leaves out the loop's own instructions.
        runner, repeats = self.timer.runner, -(-BODY_INSTRUCTIONS // 2 // len(snippet.code))
        body = self.assembler.assemble(snippet.code) * repeats
        short, long = (
            runner.program(code, usage(snippet.code), snippet.contents, snippet.memory)
            for code in (body, 2 * body)
        )
        extra = (runner.count(long, event) - runner.count(short, event) for event in self._retired)
        return [round(count / repeats / snippet.instances, 2) for count in extra]

    def listing(self, title: str, snippet: Snippet, remark: str = "") -> str:
        return listing(self.target.dialect, title, snippet, self.assembler.lines(snippet.code), remark)

    def cost(self, subject: Subject, links: Sequence[Link]) -> Cost:
        """What these links add to a chain."""
        counts = Counter(links)
        costs = {link: self._link_cost(subject, link) for link in counts}
        return Cost(
            sum(cost.cycles * counts[link] for link, cost in costs.items()),
            all(cost.is_exact for cost in costs.values()),
            next((cost.doubt for cost in costs.values() if cost.doubt), None),
        )

    def _link_cost(self, subject: Subject, link: Link) -> Cost:
        # Which registers a helper joins makes no difference to its time.
        kind = link.action, link.forms, link.source is link.destination
        known = self._probes.get(kind)
        if not known or (known.promise.is_kept and self._is_stale(known)):
            promise = self.tasks.start(partial(self._probe, subject, link))
            known = self._probes[kind] = _Probe(promise, self.timer.canary.limit)
        return self.tasks.result(known.promise)

    def _is_stale(self, known: _Probe) -> bool:
        if known.promise.error or known.canary_limit > self.timer.canary.limit:
            return True
        return bool(known.promise.value.doubt) and not self.harness.emulated

    def _probed(self, snippet: Snippet) -> Timing:
        # Every chain with this link will rest on the answer, so one visit is not enough.
        return min((self.time(snippet, stretch=2) for _ in range(_PROBES)), key=_least_doubtful)

    def _slowed(self, subject: Subject, link: Link) -> Timing | None:
        """The link's time among delays. Microcoded helpers that follow each other closely may overlap."""
        delay = delay_link(subject, link.destination)
        cost = delay and self._link_cost(subject, delay)
        if not cost or cost.doubt or not cost.is_exact:
            return None
        timing = self._probed(probe(subject, link, _DELAYS))
        return replace(timing, cycles=timing.cycles - _DELAYS * cost.cycles)

    def _probe(self, subject: Subject, link: Link) -> Cost:
        crosses = link.destination.file != link.source.file
        try:
            timing = self._probed(probe(subject, link))
            if link.action is Action.TIE and timing.cycles > _SIMPLE_TIE:
                timing = self._slowed(subject, link) or timing
        except NoSnippetError:
            return Cost(crosses, False)
        doubt = timing.doubt(self.timer.precision.tolerance)
        whole = round(timing.cycles)
        is_whole = _is_whole(timing)
        if crosses:
            # Only the round trip can be timed. Each way takes a cycle or more, so two cycles split evenly.
            return Cost(1, is_whole and whole == 1, None if timing.is_quiet else doubt)
        if timing.cycles < _ELIMINATED:
            return Cost(0, True, None if timing.is_quiet else doubt)
        return Cost(whole if is_whole else int(timing.cycles), is_whole, doubt and f"a helper: {doubt}")


def _is_whole(timing: Timing) -> bool:
    return abs(timing.cycles - round(timing.cycles)) < _WHOLE + timing.cycles / 100


def _least_doubtful(timing: Timing) -> tuple[bool, bool, float]:
    return not timing.is_quiet, not _is_whole(timing), timing.cycles
