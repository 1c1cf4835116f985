"""A sampler that makes its rounds up, so that a test knows the true times and what the neighbour did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from opbench.bench.engine.budget import TimeBudget
from opbench.bench.engine.calibration import Scale
from opbench.bench.engine.engine import Batch, Engine
from opbench.bench.engine.program import PRECISIONS, Shape
from opbench.bench.engine.script import ROUNDS

TICKS_PER_CYCLE, STEP, OVERHEAD, START, FENCE = 0.7, 26, 70, 25, 18
SCALE = Scale(STEP, TICKS_PER_CYCLE)
QUIET_CYCLES = np.array([0, 1, 3, 1 / 6, 1 / 2]) * SCALE.instructions
PATIENT_VISITS, VISIT_SECONDS = 3000, 0.001
LOOP, BURSTS = Shape(300, 300, 1, expects_round=True), Shape(6, 30, 1, expects_round=True)


class Moment(NamedTuple):
    """By what factor a neighbour slows each kernel during a visit."""

    adds: float = 1
    multiplies: float = 1
    issue: float = 1
    stores: float = 1
    program: float = 1


QUIET = Moment()
BUSY = Moment(issue=1.7, stores=1.5, program=1.6)


class Visit(NamedTuple):
    take: int
    seconds: float
    passes: int
    warming: int


@dataclass(eq=False)
class Program:
    cycles: float | Callable[[Visit], float]
    shape: Shape = LOOP
    short_factor: float = 1
    """How many times slower it is in its short runs."""
    visits: list[Visit] = field(default_factory=list)
    result = None

    def speed(self, visit):
        return self.cycles(visit) if callable(self.cycles) else self.cycles


class SimulatedHost:
    """`neighbour` gives the moment of each visit, by its number."""

    most_programs, visits, visits_each = 384, (4, 64), 1
    harness = SimpleNamespace(least_issue_width=4, has_whole_rates=True, emulated=False, drift_flags=())

    def __init__(self, neighbour=lambda _: QUIET, precision="normal", scale=SCALE):
        self.neighbour, self.numbers, self.chance = neighbour, count(), np.random.default_rng(0)
        self.calibration = SimpleNamespace(
            scale=scale, warming_cycles=90_000, filler=0, choose_filler=lambda: None
        )
        # Time is counted in visits, so that a slow machine gives the same answers.
        self.seconds = 0.0
        self.engine = Engine(self, PRECISIONS[precision], lambda: self.seconds, self.sleep)

    def sleep(self, seconds):
        self.seconds += VISIT_SECONDS

    def ticks(self, cycles):
        """As a timer that moves in steps reads them."""
        cycles = np.array(cycles, float)
        return (
            (OVERHEAD + TICKS_PER_CYCLE * cycles + self.chance.uniform(0, STEP, cycles.shape)) // STEP * STEP
        )

    def pilot(self, batch, passes):
        paces = [x.speed(Visit(0, self.seconds, 1, 0)) * x.shape.long for x in batch]
        return Batch(np.arange(len(batch)), self.ticks(np.outer(paces, passes)), {})

    def shorten(self, program):
        program.shape = program.shape._replace(short=24, long=24)

    def visit(self, batch, passes, warming, takes):
        rows = []
        for program, (few, many), warm, take in zip(batch, passes, warming, takes, strict=True):
            moment, shape = self.neighbour(next(self.numbers)), program.shape
            program.visits.append(visit := Visit(take, self.seconds, many, warm))
            cycles, fence = program.speed(visit) * moment.program, FENCE * (shape.short != shape.long)
            short = START + few * (fence + shape.short * cycles * program.short_factor)
            references = (QUIET_CYCLES * (1, *moment[:4])).tolist()
            clocks, canaries = references[:3], [0, 0, *references[3:]]
            rounds = [*canaries, short, START + many * (fence + shape.long * cycles)] * ROUNDS
            rows.append([*clocks, *rounds, *canaries, *clocks])
        self.seconds += len(batch) * VISIT_SECONDS
        return Batch(np.arange(len(batch)), self.ticks(rows), {})

    def times(self, *programs, limit=PATIENT_VISITS, apart=0):
        self.engine.watch.begin(TimeBudget(np.inf, self.seconds + limit * VISIT_SECONDS, apart))
        return self.engine.timings(self.engine.start(programs))

    def time(self, program, **options):
        return self.times(program, **options)[0]
