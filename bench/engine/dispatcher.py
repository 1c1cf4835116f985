"""The parent's side of the worker's queue: tasks ask it for samples, and wait until they have come."""

import itertools
from typing import NamedTuple

from opbench.bench.engine.backlog import Job, Shift
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.runner import FaultError, Program, Runner
from opbench.bench.engine.sampling import Sample
from opbench.bench.engine.tasks import Promise, Tasks

SHIFT_SECONDS = 0.04
_BURST_SECONDS = 0.3
"""How long code outside any task waits: a neighbour that stays longer is not a burst."""


class Toil(NamedTuple):
    clean_jobs: int = 0
    waited_seconds: float = 0.0

    def plus(self, other: "Toil") -> "Toil":
        return Toil(self.clean_jobs + other.clean_jobs, self.waited_seconds + other.waited_seconds)


class _Request(NamedTuple):
    job: Job
    promise: Promise[tuple[list[Sample], bytes]]
    owner: object


class Dispatcher:
    def __init__(self, runner: Runner, canary: Canary) -> None:
        self._runner, self._canary = runner, canary
        self.tasks = Tasks(self._work_alone)
        self.disturbed: set[object] = set()
        """The owners of the tasks that got too few clean samples."""
        self._keys = itertools.count(1)
        self._requests: dict[int, _Request] = {}
        self._unsent: list[Job] = []
        self._worker = 0
        self._stall_seconds = 0.0

    @property
    def backlog(self) -> int:
        return len(self._requests)

    def clear(self) -> None:
        self.tasks.clear()
        self._requests.clear()
        self._unsent.clear()
        self._runner.close()

    def sample(self, program: Program, cycles: int, count: int) -> tuple[list[Sample], bytes]:
        """The samples, and the registers as the longest run left them. Raises FaultError."""
        job = Job(next(self._keys), *program, cycles, count)
        request = self._requests[job.key] = _Request(job, Promise(), self.tasks.owner)
        self._unsent.append(job)
        return self.tasks.result(request.promise)

    def work(self, insists: bool) -> Toil:
        """One shift of the worker's. The tasks that it wakes are yet to be run."""
        if self._worker != self._runner.pid:  # Its queue died with the last one.
            self._worker, self._unsent = self._runner.pid, [x.job for x in self._requests.values()]
        jobs, self._unsent, limit = self._unsent, [], self._canary.limit
        try:
            done, waited = self._runner.work(jobs, Shift(SHIFT_SECONDS, limit, insists))
        except FaultError as error:
            key = self._runner.last_job()
            culprit = self._requests.pop(key if key in self._requests else min(self._requests))
            self.tasks.keep(culprit.promise, error)
            return Toil()
        clean_jobs = 0
        for key, samples, saved in done:
            job, promise, owner = self._requests.pop(key)
            if sum(sample.canary <= limit for sample in samples) >= job.wanted:
                clean_jobs += 1
            else:
                self.disturbed.add(owner)
            self.tasks.keep(promise, (samples, saved))
            self.tasks.tick()
        return Toil(clean_jobs, waited)

    def _work_alone(self) -> None:
        insists = self._stall_seconds > _BURST_SECONDS
        toil = self.work(insists)
        self._stall_seconds = 0.0 if insists or toil.clean_jobs else self._stall_seconds + toil.waited_seconds
