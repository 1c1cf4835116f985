"""Recorded rounds, and their replay through the engine."""

import csv
import json
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from opbench.bench.engine.calibration import Scale
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.engine import Batch
from opbench.bench.engine.program import Shape
from opbench.bench.engine.rounds import VISIT_RESULTS, Rounds, clocked
from opbench.bench.engine.script import ROUNDS, References
from support.simulated_host import VISIT_SECONDS, Program, SimulatedHost

OWN = Path(__file__).parents[1] / "bench/engine/traces"


class Kernel(NamedTuple):
    name: str
    is_latency: bool
    has_stores: bool
    low: float
    high: float
    """Its time on a quiet core."""

    def is_right(self, cycles):
        return self.low * 0.97 - 0.03 <= cycles <= self.high * 1.03 + 0.03


class Trace(NamedTuple):
    name: str
    kernels: list[Kernel]
    kernel_of: np.ndarray
    """By visit."""
    rounds: Rounds
    scale: Scale
    least_rate: int
    has_whole_rates: bool

    def part(self, chosen):
        return Rounds(*(column[chosen] for column in self.rounds))

    def judged(self):
        """Its rounds in cycles, and a canary that has seen them all."""
        canary = Canary(self.least_rate, self.has_whole_rates)
        canary.learn(samples := clocked(self.rounds, self.scale))
        return samples, canary

    def save(self, path):
        about = json.dumps([self.kernels, self.scale, self.least_rate, self.has_whole_rates])
        arrays = {name: x.clip(0, 2**31 - 1).astype(np.int32) for name, x in self.rounds._asdict().items()}
        np.savez_compressed(path, about=about, kernel_of=self.kernel_of.astype(np.uint8), **arrays)


def load(path):
    """One of ours, or a table with a round in each row and a `kernels.csv` beside it."""
    if path.suffix != ".npz":
        return _from_table(path)
    with np.load(path) as data:
        kernels, scale, *rules = json.loads(str(data["about"]))
        rounds = Rounds(*(data[name].astype(float) for name in Rounds._fields))
        scale = Scale(*scale)._replace(instructions=References(*scale[3]))
        return Trace(path.stem, [Kernel(*x) for x in kernels], data["kernel_of"], rounds, scale, *rules)


def _from_table(path):
    """Its columns: ticks since the last round, kernel, instances, the references, and the kernel's run."""
    with open(path.with_name("kernels.csv"), encoding="utf-8") as file:
        kernels = list(map(_kernel, csv.DictReader(file)))
    table = np.loadtxt(path, delimiter=",", skiprows=1)
    visits = table[np.arange(0, len(table) - ROUNDS, ROUNDS)[:, None] + np.arange(ROUNDS + 1)]
    # It has no short runs, so the empty call stands for them.
    runs, instances = visits[:, :-1][:, :, [3, 8]], visits[:, 0, 2, None] * (0, 1)
    rounds = Rounds(visits[:, ::ROUNDS, 3:6], visits[:, :, 6:8], runs, instances, np.ones(len(visits)))
    step = np.diff(np.unique(table[:, 3][table[:, 3] < 2 * np.median(table[:, 3])])).max()
    ticks_per_cycle = (np.quantile(table[:, 4], 0.1) - np.median(table[:, 3])) / 2000
    scale = Scale(step, ticks_per_cycle, 1, References(0, 2000, 650, 3600, 1200))
    return Trace(path.name.partition(".")[0], kernels, visits[:, 0, 1], rounds, scale, 4, True)


def _kernel(row):
    has_stores = any("[" in line.partition(",")[0] for line in row["body"].split(";"))
    low, middle, high = (float(row[f"quiet_{name}"]) for name in ("low", "median", "high"))
    # Any figure in its range is right only for a kernel that varies on a quiet core too.
    limits = (low, high) if high > 1.05 * low else (middle, middle)
    return Kernel(row["name"], "throughput" not in row["name"], has_stores, *limits)


class Replay(SimulatedHost):
    """Gives each program visits of its kernel from anywhere in the trace."""

    def __init__(self, trace):
        rules = {"least_issue_width": trace.least_rate, "has_whole_rates": trace.has_whole_rates}
        self.harness = SimpleNamespace(**vars(self.harness) | rules)
        super().__init__(scale=trace.scale)
        self.trace, self.engine.sampled = trace, self.recorded
        self.visits_of = [np.flatnonzero(trace.kernel_of == at) for at in range(len(trace.kernels))]

    def visit(self, batch, passes, warming, takes):
        self.seconds += len(batch) * VISIT_SECONDS
        self.chosen = [
            own[self.chance.integers(len(own))] for own in (self.visits_of[x.kernel] for x in batch)
        ]
        return Batch(
            np.arange(len(batch)), np.ones((len(batch), VISIT_RESULTS)), {}, passes=np.ones_like(passes)
        )

    def recorded(self, slots, rounds):
        return self.trace.part(self.chosen)

    def shorten(self, program):
        pass

    def trials(self, count, most_rounds):
        """For each kernel, so many timings."""
        programs = []
        for at, kernel in enumerate(self.trace.kernels):
            # Its shape only says what is asked of it, since the recording has the passes.
            shape = Shape(1, 1 + kernel.is_latency, 1, expects_round=True)
            programs += [Program(kernel.low, shape) for _ in range(count)]
            for program in programs[-count:]:
                program.kernel = at
        timings = self.times(*programs, limit=len(programs) * most_rounds // ROUNDS)
        return [timings[at : at + count] for at in range(0, len(timings), count)]


def quiet_share(trace):
    samples, canary = trace.judged()
    return canary.clean_rounds(samples).mean()
