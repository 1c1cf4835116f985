"""The worker's queue of programs. On a shared core, quiet lasts milliseconds, so work must be at hand."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from opbench.bench.engine import arena
from opbench.bench.engine.sampling import Reading, Sample, Sampler

_TRIES_FOR_A_SAMPLE = 12
"""Code that is disturbed more often than this may be upsetting the canary by itself."""
_JOBS_FOR_A_REFINEMENT = 4


class Job(NamedTuple):
    key: int
    code: bytes
    state: bytes
    memory: bytes | None
    cycles: int
    """How long the shortest of a sample's three runs should be."""
    wanted: int
    """How many clean samples."""


class Shift(NamedTuple):
    """How to work through the queue."""

    seconds: float
    canary_limit: float
    insists: bool
    """Takes samples at once, neighbour or not."""


@dataclass
class _Entry:
    job: Job
    samples: list[Sample] = field(default_factory=list)
    saved_state: bytes = b""

    def is_done(self, shift: Shift) -> bool:
        wanted = self.job.wanted
        if len(self.samples) >= wanted * (1 if shift.insists else _TRIES_FOR_A_SAMPLE):
            return True
        return sum(sample.canary <= shift.canary_limit for sample in self.samples) >= wanted


class Backlog:
    def __init__(
        self, place: Callable[[bytes], arena.Kernel], announce: Callable[[int], None], state_bytes: int
    ) -> None:
        """`announce` gets each job's key before it runs, so that a fault can be traced to it."""
        self._place, self._announce, self._state_bytes = place, announce, state_bytes
        self._entries = deque[_Entry]()

    def work(
        self, sampler: Sampler, jobs: Iterable[Job], shift: Shift
    ) -> tuple[list[tuple[int, list[Sample], str]], float]:
        """The jobs that were finished, and the seconds spent waiting for quiet.

        It returns once a neighbour comes and there is news, since the caller needs no quiet to think.
        """
        done: list[tuple[int, list[Sample], str]] = []
        entries, waited = self._entries, 0.0
        entries.extend(map(_Entry, jobs))
        deadline = time.monotonic() + shift.seconds
        sampler.read()  # Brings it back into the caches.
        reading = sampler.read()
        while entries:
            if reading.canary > shift.canary_limit and not shift.insists:
                started = time.monotonic()
                reading = sampler.await_quiet(shift.canary_limit, started if done else deadline)
                waited += time.monotonic() - started
                if reading.canary > shift.canary_limit:
                    break
            reading = self._sample(sampler, entries[0], reading, shift)
            if entries[0].is_done(shift):
                entry = entries.popleft()
                done.append((entry.job.key, entry.samples, entry.saved_state.hex()))
            if time.monotonic() > deadline:
                break
        return done, waited

    def _sample(self, sampler: Sampler, entry: _Entry, reading: Reading, shift: Shift) -> Reading:
        """Until the job is done or a neighbour comes."""
        job = entry.job
        self._announce(job.key)
        arena.write_inputs(job.state, job.memory)
        kernel = self._place(job.code)
        passes = sampler.passes(kernel, job.cycles, reading)
        while True:
            runs = sampler.runs(kernel, passes)
            entry.saved_state = arena.read_saved_state(self._state_bytes)
            sample, reading = sampler.conclude(runs, reading)
            entry.samples.append(sample)
            is_quiet = reading.canary <= shift.canary_limit
            if entry.is_done(shift):
                if is_quiet and job.key % _JOBS_FOR_A_REFINEMENT == 0:
                    sampler.refine()
                return reading
            if not is_quiet and not shift.insists:
                return reading
            kernel = self._place(job.code)
