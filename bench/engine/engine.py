"""Programs in, timings out. Tasks ask for times, and wait while the programs in doubt are visited in turn."""

import math
import random
import time
from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from opbench.bench.engine import visits
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.estimator import (
    Evidence,
    Question,
    better_of,
    doubted_if_held,
    estimate,
    guess,
    last_estimate,
    may_be_chain,
    may_be_unsettled,
)
from opbench.bench.engine.program import Doubt, FaultError, OutOfTimeError, Timing
from opbench.bench.engine.rounds import Batch, Rounds
from opbench.bench.engine.scale import Scale
from opbench.bench.engine.stopwatch import Phase, Stopwatch
from opbench.bench.engine.tasks import Promise, Tasks
from opbench.bench.engine.thresholds import NEAR_MISSES, STRETCHES, Precision
from opbench.bench.engine.watch import Watch
from opbench.targets.harness import Harness

_QUIET_SHARE = 0.25
_LEAST_VISITS, _FLOOR_VISITS, _CHAIN_VISITS = 16, 64, 160
"""So many visits beside a neighbour are enough for a guess, for most floors, and for a chain's."""
_MOST_REPEATS = 3
_GLANCING = 2
"""After a batch with no clean round, it only glances for this many times as long."""
_SHORTEST_NAP, _LONGEST_NAP = 0.0001, 0.002
_BETWEEN_NAPS = 0.015


class Staged(Protocol):
    saved_state: bytes
    """The registers after its last run, once it is timed."""
    stretch: int
    """How many times longer than usual its runs are to be."""


_Staged = TypeVar("_Staged", bound=Staged)


class Sampler(Protocol[_Staged]):
    harness: Harness
    most_visits: int
    """In a batch: a few milliseconds' worth."""
    most_programs: int
    """So many are made ready beside a neighbour, for the next quiet spell."""
    scarce_visits: int
    """How many of one program are worth its set-up, where nearly all will meet a neighbour."""

    @property
    def scale(self) -> Scale: ...

    def visit(self, batch: Sequence[_Staged]) -> Batch[_Staged]:
        """A visit for each entry, which may be there several times."""

    def saved_state(self, staged: _Staged) -> bytes:
        """The registers after a run in the last batch."""

    def glance(self) -> Sequence[Sequence[int]]:
        """A few readings of each reference kernel."""


@dataclass(eq=False, slots=True)
class _Request:
    question: Question
    evidence: Evidence
    promise: Promise[Timing]
    wanted: int
    """Where quiet is scarce, up to so many visits beside a neighbour are of use."""


class Engine(Generic[_Staged]):
    def __init__(
        self, sampler: Sampler[_Staged], precision: Precision, now: Callable[[], float] = time.monotonic
    ) -> None:
        self.sampler, self.precision = sampler, precision
        self.tasks = Tasks(self.step)
        self.stopwatch, self.watch = Stopwatch(), Watch(now)
        self.canary = Canary(sampler.harness.least_canary_rate, sampler.harness.has_whole_rates)
        self.is_quiet = True
        """Whether the core was quiet when last seen."""
        self._multiply_cycles = 1
        self._glancing_until = self._last_nap = -math.inf
        self._requests: dict[_Staged, _Request] = {}
        self._queue = deque[_Staged]()

    @property
    def backlog(self) -> int:
        return len(self._requests)

    def clear(self) -> None:
        """Drops all that is under way, as after Ctrl-C."""
        self.tasks.clear()
        self._requests.clear()
        self._queue.clear()

    def time(self, staged: _Staged, instructions: float, has_stores: bool, question: Question) -> Timing:
        """`instructions` is for an instance. Raises whatever stopped the program."""
        timing, tolerance = self._time(staged, has_stores, question), self.precision.tolerance
        for stretch in STRETCHES:
            if not may_be_unsettled(timing, instructions, question) or (
                staged.stretch > 1 and not timing.also
            ):
                break
            staged.stretch = stretch
            # Long runs that are no faster are of no interest, unless the short ones gave no answer.
            longer = question if timing.doubt else question._replace(above=timing.cycles * (1 - tolerance))
            try:
                long = self._time(staged, has_stores, longer)
            except FaultError:  # Its values may last only so long.
                break
            if long.doubt not in (None, Doubt.SPEEDS, Doubt.NEIGHBOUR) or longer.is_rough(long.cycles):
                break
            timing = better_of(timing, long, tolerance)
        return doubted_if_held(timing, instructions)

    def _time(self, staged: _Staged, has_stores: bool, question: Question) -> Timing:
        evidence = Evidence(has_stores)
        # Code that fills its units has no floor beside a neighbour, and nobody asks whether its time is low.
        may_have_floor = question.below > -math.inf
        wanted = _CHAIN_VISITS if may_be_chain(evidence, question) else _FLOOR_VISITS * may_have_floor
        request = self._requests[staged] = _Request(question, evidence, Promise(), wanted)
        self._queue.append(staged)
        return self.tasks.result(request.promise)

    def step(self) -> None:
        """Visits a batch. The tasks that it wakes are yet to be run."""
        watch, room, queue = self.watch, self.sampler.most_visits, self._queue
        started, is_scarce = watch.now(), watch.is_scarce
        if not self.is_quiet and not is_scarce and started < self._glancing_until:
            self.glance()
            return
        count = self._bring_forward() if len(queue) <= room and is_scarce else min(room, len(queue))
        chosen = [queue.popleft() for _ in range(count)]
        # A program's visits lie as far apart as the others allow, and so seldom meet the same accident.
        repeats = min(room // count, self.precision.visits, _MOST_REPEATS)
        if not self.is_quiet:
            repeats = max(repeats, room // 2 // count, self.sampler.scarce_visits * is_scarce)
        with self.stopwatch.timing(Phase.SAMPLING if self.is_quiet else Phase.WAITING):
            batch = self.sampler.visit(chosen * (1 if self.sampler.harness.emulated else repeats))
        with self.stopwatch.timing(Phase.JUDGING):
            for staged, error in batch.errors.items():
                evidence = self._requests[staged].evidence
                has_run = isinstance(error, OutOfTimeError) and evidence.visits
                self._finish(staged, last_estimate(evidence, self.precision) if has_run else error)
            if batch.rounds:
                self._judge(batch.visited, batch.rounds, batch.trusted)
            queue.extend(filter(self._requests.__contains__, chosen))
        if watch.seconds_without_quiet and self.canary.baseline:
            # With no scrap of quiet to be had, the next spell is found sooner by glances.
            self._glancing_until = watch.now() + _GLANCING * (watch.now() - started)

    def glance(self) -> None:
        """Brings `is_quiet` up to date, in a small part of a batch's time."""
        if (baseline := self.canary.baseline) and not self.sampler.harness.emulated:
            with self.stopwatch.timing(Phase.WAITING):
                readings, scale = self.sampler.glance(), self.sampler.scale
                self.is_quiet = visits.is_quiet(readings, scale, self._multiply_cycles, baseline)
            self.watch.note(float(self.is_quiet))

    def _bring_forward(self) -> int:
        """Sorts the queue by priority, and counts the most urgent."""
        if self.watch.is_overdue:
            return len(self._queue)
        ordered = sorted(self._queue, key=lambda staged: self._requests[staged].question.priority)
        priorities = [self._requests[staged].question.priority for staged in ordered]
        self._queue.clear()
        self._queue.extend(ordered)
        return bisect_right(priorities, max(priorities[0], 0))

    def nap(self) -> None:
        """Makes way while nothing is clean: the neighbour may be our own worker on the other thread."""
        watch, now = self.watch, self.watch.now()
        if min(watch.seconds_without_quiet, now - self._last_nap) > _BETWEEN_NAPS and not watch.is_hurried:
            self._last_nap = now
            with self.stopwatch.timing(Phase.WAITING):
                time.sleep(random.uniform(_SHORTEST_NAP, _LONGEST_NAP))

    def _judge(self, visited: Sequence[_Staged], rounds: Rounds, trusted: Rounds | None) -> None:
        harness, scale, watch = self.sampler.harness, self.sampler.scale, self.watch
        calibration = visits.calibrate(trusted or rounds, scale)
        samples = visits.clocked(rounds, scale, calibration)
        self.canary.learn(visits.clocked(trusted, scale, calibration) if trusted else samples)
        canaries = visits.clean_canaries(samples, self.canary.baseline)
        clean = visits.clean_rounds(canaries)
        self._multiply_cycles = calibration.multiply_cycles
        self.is_quiet = clean[-1 - len(clean) // 8 :].mean() >= _QUIET_SHARE or harness.emulated
        watch.note(float(clean.mean()))
        if clean.any():
            watch.note_clean_rounds()
        is_hurried, is_scarce = watch.is_hurried, watch.is_scarce
        is_telling = canaries.any(axis=1) | is_hurried | harness.emulated
        if not is_telling.all():
            # One visit of any kind shows that a program runs, should it have no time for another.
            requests = map(self._requests.__getitem__, visited)
            is_telling |= np.array([x.evidence.visits < (x.wanted * is_scarce or 1) for x in requests])
        rows = np.flatnonzero(is_telling)
        news: defaultdict[_Staged, list[visits.Visit]] = defaultdict(list)
        for row, visit in zip(rows.tolist(), visits.visits(samples.part(rows), canaries[rows]), strict=True):
            news[visited[row]].append(visit)
        for staged, seen in news.items():
            request = self._requests[staged]
            evidence = request.evidence
            is_changed = evidence.add_batch(seen)
            if harness.emulated:  # Only whether it runs is of any interest.
                self._finish(staged, replace(last_estimate(evidence, self.precision), doubt=Doubt.EMULATED))
            elif is_changed and (timing := estimate(evidence, request.question, self.precision, is_scarce)):
                if evidence.clean:
                    watch.note_settled()
                self._finish(staged, timing)
            elif staged.stretch > 1 and evidence.near_misses >= NEAR_MISSES * (1 + len(evidence.clean)):
                self._finish(staged, last_estimate(evidence, self.precision))
            elif is_hurried and evidence.visits - len(evidence.clean) >= self._enough(request):
                is_last = not watch.has_time_to_return
                self._finish(staged, last_estimate(evidence, self.precision) if is_last else guess(evidence))

    def _enough(self, request: _Request) -> int:
        """After how many visits beside a neighbour a program is given up."""
        if self.watch.is_past_grace or not may_be_chain(request.evidence, request.question):
            return _LEAST_VISITS
        return _FLOOR_VISITS if self.watch.is_overdue else _CHAIN_VISITS

    def _finish(self, staged: _Staged, outcome: Timing | Exception) -> None:
        if isinstance(outcome, Timing):
            staged.saved_state = self.sampler.saved_state(staged)
            if drift := self.sampler.harness.drift(staged.saved_state):
                outcome = replace(outcome, doubt=Doubt(drift.value))
        self.tasks.keep(self._requests.pop(staged).promise, outcome)


AnyEngine = Engine[Any]
