"""Programs in, timings out. Tasks ask for times, and wait while the programs in doubt are visited in turn."""

import math
import random
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from opbench.bench.engine import visits
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.estimator import Evidence, Question, estimate, guess
from opbench.bench.engine.program import Doubt, OutOfTimeError, Timing
from opbench.bench.engine.rounds import Batch, Rounds
from opbench.bench.engine.scale import Scale
from opbench.bench.engine.stopwatch import Phase, Stopwatch
from opbench.bench.engine.tasks import Promise, Tasks
from opbench.bench.engine.thresholds import Precision
from opbench.targets.harness import Harness

_QUIET_SHARE = 0.25
_LEAST_VISITS = 16
"""Beside a neighbour, before a program is given up. They are enough for most chains."""
_MOST_REPEATS = 3
_SHORTEST_NAP, _LONGEST_NAP = 0.0001, 0.002


class Staged(Protocol):
    saved_state: bytes
    """The registers after its last run."""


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


class Engine(Generic[_Staged]):
    def __init__(self, sampler: Sampler[_Staged], precision: Precision) -> None:
        self.sampler, self.precision = sampler, precision
        self.tasks = Tasks(self.step)
        self.stopwatch, self.quiet = Stopwatch(), Quiet()
        self.canary = Canary(sampler.harness.least_canary_rate, sampler.harness.has_whole_rates)
        self.is_quiet = True
        """Whether much of the last batch was clean."""
        self._requests: dict[_Staged, _Request] = {}
        self._queue = deque[_Staged]()
        self.wait(Patience(0))

    def wait(self, patience: Patience) -> None:
        """Starts to be that patient."""
        self._patience = patience
        self._last_clean = self._last_batch = time.monotonic()

    @property
    def backlog(self) -> int:
        return len(self._requests)

    @property
    def seconds_without_quiet(self) -> float:
        return self._last_batch - self._last_clean

    @property
    def is_hurried(self) -> bool:
        return (
            self.seconds_without_quiet > self._patience.seconds or self._last_batch > self._patience.deadline
        )

    def clear(self) -> None:
        """Drops all that is under way, as after Ctrl-C."""
        self.tasks.clear()
        self._requests.clear()
        self._queue.clear()

    def time(self, staged: _Staged, has_stores: bool, question: Question) -> Timing:
        """Raises whatever stopped the program."""
        request = self._requests[staged] = _Request(question, Evidence(has_stores), Promise())
        self._queue.append(staged)
        return self.tasks.result(request.promise)

    def step(self) -> None:
        """Visits a batch. The tasks that it wakes are yet to be run."""
        # Beside a neighbour a batch is smaller, to leave time for work that needs no quiet.
        room = self.sampler.most_visits // (1 if self.is_quiet else 4)
        # Visits to one program lie as far apart as the batch allows. Beside a neighbour, a few get many.
        repeats = 1 if self.sampler.harness.emulated else min(self.precision.visits, _MOST_REPEATS)
        chosen = [self._queue.popleft() for _ in range(min(max(1, room // repeats), len(self._queue)))]
        repeats = repeats if self.is_quiet else max(repeats, room // len(chosen))
        with self.stopwatch.timing(Phase.SAMPLING if self.is_quiet else Phase.WAITING):
            batch = self.sampler.visit(chosen * repeats)
        with self.stopwatch.timing(Phase.JUDGING):
            for staged, error in batch.errors.items():
                evidence = self._requests[staged].evidence
                has_run = isinstance(error, OutOfTimeError) and evidence.visits
                self._finish(staged, guess(evidence) if has_run else error)
            if batch.rounds:
                self._judge(batch.visited, batch.rounds, batch.trusted)
            self._queue.extend(staged for staged in chosen if staged in self._requests)

    def nap(self) -> None:
        """Makes way while nothing is clean: the neighbour may be our own worker on the other thread."""
        if self.seconds_without_quiet > _LONGEST_NAP and not self.is_hurried:
            with self.stopwatch.timing(Phase.WAITING):
                time.sleep(random.uniform(_SHORTEST_NAP, _LONGEST_NAP))

    def _judge(self, visited: Sequence[_Staged], rounds: Rounds, trusted: Rounds | None) -> None:
        harness, scale = self.sampler.harness, self.sampler.scale
        calibration = visits.calibrate(trusted or rounds, scale)
        samples = visits.clocked(rounds, scale, calibration)
        self.canary.learn(visits.clocked(trusted, scale, calibration) if trusted else samples)
        clean = visits.clean_rounds(samples, self.canary.baseline)
        self._note(float(clean.mean()))
        news: dict[_Staged, bool] = {}
        for staged, visit in zip(visited, visits.visits(samples, clean), strict=True):
            if request := self._requests.get(staged):
                news[staged] = request.evidence.add(visit, clean.shape[1]) or news.get(staged, False)
        is_hurried = self.is_hurried
        for staged, is_changed in news.items():
            request = self._requests[staged]
            evidence = request.evidence
            if harness.emulated:  # Only whether it runs is of any interest.
                self._finish(staged, replace(guess(evidence), doubt=Doubt.EMULATED))
            elif is_changed and (timing := estimate(evidence, request.question, self.precision)):
                self._finish(staged, timing)
            elif is_hurried and evidence.visits - len(evidence.clean) >= _LEAST_VISITS:
                self._finish(staged, guess(evidence))

    def _note(self, share: float) -> None:
        now = time.monotonic()
        seconds, self._last_batch = now - self._last_batch, now
        self.quiet = self.quiet.plus(Quiet(share * seconds, seconds))
        self.is_quiet = share >= _QUIET_SHARE or self.sampler.harness.emulated
        self._last_clean = now if share else self._last_clean

    def _finish(self, staged: _Staged, outcome: Timing | Exception) -> None:
        if isinstance(outcome, Timing) and (drift := self.sampler.harness.drift(staged.saved_state)):
            outcome = replace(outcome, doubt=Doubt(drift.value))
        self.tasks.keep(self._requests.pop(staged).promise, outcome)


AnyEngine = Engine[Any]
