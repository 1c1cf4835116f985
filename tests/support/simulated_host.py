"""A sampler that makes its rounds up, so that a test knows the true times and what the neighbour did."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from opbench.bench.engine.engine import Engine
from opbench.bench.engine.estimator import Question
from opbench.bench.engine.rounds import Batch, Rounds
from opbench.bench.engine.scale import Scale
from opbench.bench.engine.script import ROUNDS, RUN_CYCLES
from opbench.bench.engine.thresholds import PRECISIONS
from opbench.bench.engine.watch import Patience

TICKS_PER_CYCLE, STEP, OVERHEAD, START = 0.7, 26, 70, 25
SCALE = Scale(STEP, TICKS_PER_CYCLE)
QUIET_CYCLES = np.array([0, 1, 3, 1 / 6, 1 / 2]) * SCALE.instructions
PATIENT_VISITS, VISIT_SECONDS = 3000, 0.001


class Moment(NamedTuple):
    """By what factor a neighbour slows each kernel during a visit."""

    adds: float = 1
    multiplies: float = 1
    issue: float = 1
    stores: float = 1
    program: float = 1


QUIET = Moment()
BUSY = Moment(issue=1.7, stores=1.5, program=1.6)


@dataclass(eq=False)
class Program:
    cycles: float | Callable[["Program"], float]
    has_stores: bool = False
    short_factor: float = 1
    """How many times slower it is in its short runs."""
    stretch: int = 1
    visits: int = 0
    saved_state: bytes = b""


class SimulatedHost:
    """`neighbour` gives the moment of each visit, by its number."""

    most_visits, scarce_visits, scale = 384, 1, SCALE
    harness = SimpleNamespace(least_canary_rate=4, has_whole_rates=True, emulated=False, drift=lambda _: None)

    def __init__(self, neighbour=lambda _: QUIET):
        self.neighbour, self.numbers, self.chance = neighbour, count(), np.random.default_rng(0)
        self.visits = 0
        # Time is counted in visits, so that a slow machine gives the same answers.
        self.engine = Engine(self, PRECISIONS["normal"], lambda: self.visits * VISIT_SECONDS)

    def ticks(self, cycles):
        """As a timer that moves in steps reads them."""
        return (
            (OVERHEAD + TICKS_PER_CYCLE * cycles + self.chance.uniform(0, STEP, cycles.shape)) // STEP * STEP
        )

    def glance(self):
        self.visits += 1
        cycles = QUIET_CYCLES * (1, *self.neighbour(next(self.numbers))[:4])
        return self.ticks(np.array([cycles] * 5)).T.tolist()

    def saved_state(self, program):
        return b""

    def visit(self, batch):
        references, runs, instances = [], [], []
        for program in batch:
            moment = self.neighbour(next(self.numbers))
            program.visits += 1
            cycles = program.cycles(program) if callable(program.cycles) else program.cycles
            instances.append(np.array([0.25, 1.25]) * round(RUN_CYCLES * program.stretch / cycles))
            references.append([QUIET_CYCLES * (1, *moment[:4])] * (ROUNDS + 1))
            runs.append(
                [START + instances[-1] * cycles * (program.short_factor, 1) * moment.program] * ROUNDS
            )
        self.visits += len(batch)
        rounds = Rounds(
            self.ticks(np.array(references)),
            self.ticks(np.array(runs)),
            np.array(instances),
            np.ones(len(batch)),
        )
        return Batch(batch, rounds, {})

    def times(self, *programs, limit=PATIENT_VISITS, **question):
        self.engine.watch.wait(Patience(np.inf, (self.visits + limit) * VISIT_SECONDS))
        return self.engine.tasks.each(
            lambda x: self.engine.time(x, 1, x.has_stores, Question(**question)), programs
        )

    def time(self, program, **options):
        return self.times(program, **options)[0]
