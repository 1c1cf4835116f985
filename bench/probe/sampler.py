"""Visits probes, which stay where they were put, since some are too large to copy for each visit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine.engine import Batch
from opbench.bench.engine.program import FaultError, OutOfTimeError
from opbench.bench.engine.rounds import Indices
from opbench.bench.engine.runner import Addresses, Runner
from opbench.bench.engine.sampler import Sampler
from opbench.bench.engine.script import call, calls_of, rounds
from opbench.bench.probe.program import Program

_SHORT, _LONG = 1, 2
_SLOW_PASS, _SLOW_CYCLES = 8000, 1_500_000
"""A loop with longer passes gets one visit at a time, and as many in all as passes fit in those cycles.
A visit makes some twenty passes, and seldom falls in a quiet spell."""


class ProbeSampler:
    most_programs, visits, visits_each = 256, (24, 256), 3

    def __init__(self, cpu: int) -> None:
        self._plain = plain = Sampler(cpu, "opbench.bench.probe.worker")
        self.harness, self.calibration, self.runner = plain.harness, plain.calibration, plain.runner
        self.close, self.move_to = plain.close, plain.move_to
        self._placed: dict[Runner, tuple[Addresses, dict[Program, list[int]]]] = {}
        self._visits_left: dict[Program, int] = {}
        """Of the slow programs."""

    def huge_share(self) -> float:
        """How much of the probes' memory is on huge pages."""
        return float(min(runner.ask_own("huge_share") for runner in self._plain.exchange.runners))

    def shorten(self, staged: Program) -> None:
        pass

    def _places(self, batch: Sequence[Program]) -> NDArray[np.int64]:
        """Of the cells, and of the long, the short and the warming code, in the present worker."""
        runner = self._plain.exchange.runner
        if runner not in self._placed or self._placed[runner][0] is not runner.addresses:
            self._placed[runner] = runner.addresses, {}
        placed = self._placed[runner][1]
        if new := [program for program in dict.fromkeys(batch) if program not in placed]:
            wanted = [(x.cell, list(filter(None, (x.code, x.short_code, x.warming_code)))) for x in new]
            for x, (cell, code, *others) in zip(new, runner.ask_own("place", wanted), strict=True):
                placed[x] = [
                    cell,
                    code,
                    others[0] if x.short_code else code,
                    others[-1] if x.warming_code else code,
                ]
        return np.array([placed[program] for program in batch]).T

    def pilot(self, batch: Sequence[Program], passes: Sequence[int]) -> Batch:
        self._plain.exchange.begin()
        cell, long, _, warming = self._places(batch)
        warm = warming, np.array([max(x.warming_passes, 1) for x in batch]), cell, 0
        ran = self._plain.run(len(batch), [warm], [(long, count, cell, 0) for count in passes])
        paces = (ran.ticks / passes).min(axis=1) / self.calibration.scale.ticks_per_cycle
        for at, pace in zip(ran.done.tolist(), paces.tolist(), strict=True):
            if pace > _SLOW_PASS:
                self._visits_left[batch[at]] = 1 + int(_SLOW_CYCLES / pace)
        return ran

    def _due(self, batch: Sequence[Program]) -> tuple[list[int], dict[int, FaultError]]:
        """The entries to run, and those whose time is up."""
        firsts = {
            program: at for at, program in reversed(list(enumerate(batch))) if program in self._visits_left
        }
        for program in firsts:
            self._visits_left[program] -= 1
        spent = [at for program, at in firsts.items() if self._visits_left[program] < 0]
        due = [at for at, program in enumerate(batch) if firsts.get(program, at) == at and at not in spent]
        return due, {at: OutOfTimeError("its passes are too long") for at in spent}

    def visit(
        self, batch: Sequence[Program], passes: NDArray[np.int64], warming: Indices, takes: Indices
    ) -> Batch:
        """A program's visits follow each other, so that its caches and predictors are filled only once."""
        own = self._plain.exchange.begin(takes[0] % 2)
        due, spent = self._due(batch)
        if not due:
            return Batch(np.arange(0), np.empty((0, 0), np.int64), spent)
        places = self._places(batch)
        order = np.array(due)[np.argsort(places[0, due], kind="stable")]
        (cell, long, short, warmer), (few, many) = places[:, order], passes[order].T
        is_first = np.diff(cell, prepend=0) != 0
        filling = np.array([program.warming_passes for program in batch])[order] * is_first
        waking = warming[order] * (np.arange(len(order)) == np.argmax(warming[order] > 0))
        set_up = [
            (np.where(filling > 0, warmer, long), np.maximum(filling, 1), cell, 0),
            (long, many + waking, cell, 0),
            *[(short, few, cell, 0)] * 2,
        ]
        script = rounds(self.calibration.reference_calls(own), call(0, _SHORT), call(0, _LONG))
        runs = {_SHORT: (short, few, cell, 0), _LONG: (long, many, cell, 0)}
        ran = self._plain.run(len(order), set_up, [x if x[0] else runs[x[1]] for x in calls_of(script)])
        faults = {int(order[at]): fault for at, fault in ran.faults.items()}
        return ran._replace(done=order[ran.done], faults=faults | spent)
