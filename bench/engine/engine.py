"""Programs in, timings out. Tasks ask for times, and wait while the programs in doubt are visited in turn."""

import math
import random
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np

from opbench.bench.engine import visits
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.estimator import (
    Evidence,
    Question,
    better_of,
    estimate,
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
from opbench.targets.harness import Harness

_QUIET_SHARE, _SCARCE_SHARE = 0.25, 0.1
_RECENT_SECONDS = 0.5
_LEAST_VISITS = 16
"""Beside a neighbour, before a program is given up. They are enough for most chains."""
_CHAIN_VISITS = 500
_MOST_REPEATS = 3
_SHORTEST_NAP, _LONGEST_NAP = 0.0001, 0.002
_BETWEEN_NAPS = 0.015


class Staged(Protocol):
    saved_state: bytes
    """The registers after its last run."""
    stretch: int
    """How many times longer than usual its runs are to be."""


_Staged = TypeVar("_Staged", bound=Staged)


class Sampler(Protocol[_Staged]):
    harness: Harness
    most_visits: int
    """In a batch: a few milliseconds' worth."""

    @property
    def scale(self) -> Scale: ...

    def visit(self, batch: Sequence[_Staged]) -> Batch[_Staged]:
        """A visit for each entry, which may be there several times."""


class Patience(NamedTuple):
    """How long programs wait for a quiet core before they are given up."""

    seconds: float
    """Since the last clean round."""
    deadline: float = math.inf
    """By `time.monotonic`, which all processes share."""


class Quiet(NamedTuple):
    """How much of the time a core had no neighbour."""

    quiet_seconds: float = 0.0
    seconds: float = 0.0

    def plus(self, other: "Quiet") -> "Quiet":
        return Quiet(self.quiet_seconds + other.quiet_seconds, self.seconds + other.seconds)

    @property
    def share(self) -> float | None:
        return round(self.quiet_seconds / self.seconds, 4) if self.seconds else None


@dataclass(slots=True)
class _Request:
    question: Question
    evidence: Evidence
    promise: Promise[Timing]

    @property
    def is_curious(self) -> bool:
        """Whether a visit beside a neighbour is still of use."""
        return self.evidence.visits < (
            _CHAIN_VISITS if may_be_chain(self.evidence, self.question) else _LEAST_VISITS
        )


class Engine(Generic[_Staged]):
    def __init__(self, sampler: Sampler[_Staged], precision: Precision) -> None:
        self.sampler, self.precision = sampler, precision
        self.tasks = Tasks(self.step)
        self.stopwatch, self.quiet = Stopwatch(), Quiet()
        self.canary = Canary(sampler.harness.least_canary_rate, sampler.harness.has_whole_rates)
        self.is_quiet = True
        """Whether much of the last batch was clean."""
        self._recent_share = 2 * _SCARCE_SHARE
        self._requests: dict[_Staged, _Request] = {}
        self._queue = deque[_Staged]()
        self.wait(Patience(0))

    def wait(self, patience: Patience) -> None:
        """Starts to be that patient."""
        self._patience = patience
        self._last_clean = self._last_nap = self._last_batch = time.monotonic()

    @property
    def backlog(self) -> int:
        return len(self._requests)

    @property
    def seconds_without_quiet(self) -> float:
        return self._last_batch - self._last_clean

    @property
    def is_overdue(self) -> bool:
        return self._last_batch > self._patience.deadline

    @property
    def is_hurried(self) -> bool:
        return self.seconds_without_quiet > self._patience.seconds or self.is_overdue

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
        return timing

    def _time(self, staged: _Staged, has_stores: bool, question: Question) -> Timing:
        request = self._requests[staged] = _Request(question, Evidence(has_stores), Promise())
        self._queue.append(staged)
        return self.tasks.result(request.promise)

    def step(self) -> None:
        """Visits a batch. The tasks that it wakes are yet to be run."""
        # Visits to one program lie as far apart as the batch allows. Beside a neighbour, a few get many.
        room = self.sampler.most_visits
        repeats = 1 if self.sampler.harness.emulated else min(self.precision.visits, _MOST_REPEATS)
        count = min(max(1, room // repeats), len(self._queue))
        if self._recent_share < _SCARCE_SHARE and not self.is_hurried:
            count = min(count, self._bring_forward(count // 4))
        chosen = [self._queue.popleft() for _ in range(count)]
        repeats = repeats if self.is_quiet else max(repeats, room // 3 // count)
        with self.stopwatch.timing(Phase.SAMPLING if self.is_quiet else Phase.WAITING):
            batch = self.sampler.visit(chosen * repeats)
        with self.stopwatch.timing(Phase.JUDGING):
            for staged, error in batch.errors.items():
                evidence = self._requests[staged].evidence
                has_run = isinstance(error, OutOfTimeError) and evidence.visits
                self._finish(staged, last_estimate(evidence, self.precision) if has_run else error)
            if batch.rounds:
                self._judge(batch.visited, batch.rounds, batch.trusted)
            self._queue.extend(staged for staged in chosen if staged in self._requests)

    def _bring_forward(self, least: int) -> int:
        """Sorts the queue by priority, and counts those as urgent as the one after the first `least`."""
        priorities = {staged: self._requests[staged].question.priority for staged in self._queue}
        self._queue = deque(sorted(priorities, key=priorities.__getitem__))
        return sum(priority <= priorities[self._queue[least]] for priority in priorities.values())

    def nap(self) -> None:
        """Makes way while nothing is clean: the neighbour may be our own worker on the other thread."""
        if self._last_batch - max(self._last_clean, self._last_nap) > _BETWEEN_NAPS and not self.is_hurried:
            self._last_nap = self._last_batch
            with self.stopwatch.timing(Phase.WAITING):
                time.sleep(random.uniform(_SHORTEST_NAP, _LONGEST_NAP))

    def _judge(self, visited: Sequence[_Staged], rounds: Rounds, trusted: Rounds | None) -> None:
        harness, scale = self.sampler.harness, self.sampler.scale
        calibration = visits.calibrate(trusted or rounds, scale)
        samples = visits.clocked(rounds, scale, calibration)
        self.canary.learn(visits.clocked(trusted, scale, calibration) if trusted else samples)
        canaries = visits.clean_canaries(samples, self.canary.baseline)
        clean = visits.clean_rounds(canaries)
        self._note(float(clean.mean()))
        is_hurried, requests = self.is_hurried, self._requests
        # Most visits beside a neighbour tell nothing new, and the time is better spent on more of them.
        curious = {x for x in set(visited) if x in requests and (is_hurried or requests[x].is_curious)}
        rows = np.flatnonzero(canaries.any(axis=1) | np.array([staged in curious for staged in visited]))
        news: dict[_Staged, bool] = {}
        for row, visit in zip(rows.tolist(), visits.visits(samples.part(rows), canaries[rows]), strict=True):
            if request := requests.get(staged := visited[row]):
                news[staged] = request.evidence.add(visit, clean.shape[1]) or news.get(staged, False)
        # Clean rounds tell more than a chain's floor does, so long as they are easily had.
        is_scarce = is_hurried or self._recent_share < _SCARCE_SHARE
        for staged, is_changed in news.items():
            request = self._requests[staged]
            evidence = request.evidence
            if harness.emulated:  # Only whether it runs is of any interest.
                self._finish(staged, replace(last_estimate(evidence, self.precision), doubt=Doubt.EMULATED))
            elif is_changed and (timing := estimate(evidence, request.question, self.precision, is_scarce)):
                self._finish(staged, timing)
            elif (is_hurried and evidence.visits - len(evidence.clean) >= _LEAST_VISITS) or (
                staged.stretch > 1 and evidence.near_misses >= NEAR_MISSES * (1 + len(evidence.clean))
            ):
                self._finish(staged, last_estimate(evidence, self.precision))

    def _note(self, share: float) -> None:
        now = time.monotonic()
        seconds, self._last_batch = now - self._last_batch, now
        self.quiet = self.quiet.plus(Quiet(share * seconds, seconds))
        self.is_quiet = share >= _QUIET_SHARE or self.sampler.harness.emulated
        self._recent_share += (share - self._recent_share) * min(seconds / _RECENT_SECONDS, 1)
        self._last_clean = now if share else self._last_clean

    def _finish(self, staged: _Staged, outcome: Timing | Exception) -> None:
        if isinstance(outcome, Timing) and (drift := self.sampler.harness.drift(staged.saved_state)):
            outcome = replace(outcome, doubt=Doubt(drift.value))
        self.tasks.keep(self._requests.pop(staged).promise, outcome)


AnyEngine = Engine[Any]
