"""Recorded rounds, and their replay through the estimator."""

import csv
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opbench.bench.engine import visits
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.estimator import Evidence, Question, estimate, last_estimate
from opbench.bench.engine.rounds import Rounds
from opbench.bench.engine.scale import Scale
from opbench.bench.engine.script import ROUNDS, References
from opbench.bench.engine.thresholds import PRECISIONS

OWN = Path(__file__).parents[1] / "bench/engine/traces"
BATCH = 50
PRECISION = PRECISIONS["normal"]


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

    def new_canary(self):
        return Canary(self.least_rate, self.has_whole_rates)

    def part(self, chosen):
        return Rounds(*(column[chosen] for column in self.rounds))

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
    rows = np.arange(0, len(table) - ROUNDS, ROUNDS)[:, None] + np.arange(ROUNDS + 1)
    # It has no short runs, so the empty call stands for them.
    runs = table[rows[:, :-1]][:, :, [3, 8]]
    rounds = Rounds(table[rows][:, :, 3:8], runs, table[rows[:, 0], 2, None] * (0, 1), np.ones(len(rows)))
    step = np.diff(np.unique(table[:, 3][table[:, 3] < 2 * np.median(table[:, 3])])).max()
    scale = Scale(step, 0.0, 1, References(0, 2000, 1950, 3600, 1200))
    return Trace(path.name.partition(".")[0], kernels, table[rows[:, 0], 1], rounds, scale, 6, True)


def _kernel(row):
    has_stores = any("[" in line.partition(",")[0] for line in row["body"].split(";"))
    low, middle, high = (float(row[f"quiet_{name}"]) for name in ("low", "median", "high"))
    # Any figure in its range is right only for a kernel that varies on a quiet core too.
    limits = (low, high) if high > 1.05 * low else (middle, middle)
    return Kernel(row["name"], "throughput" not in row["name"], has_stores, *limits)


def trial(trace, kernel, most_rounds, canary, chance):
    """A kernel's timing from visits that are spread over the trace. Trials share a canary, as programs do."""
    own = np.flatnonzero(trace.kernel_of == kernel)
    count = min(most_rounds // ROUNDS, len(own))
    chosen = np.roll(
        own[((np.arange(count) + chance.random(count)) * len(own) / count).astype(int)],
        chance.integers(count),
    )
    about = trace.kernels[kernel]
    evidence = Evidence(about.has_stores)
    question = Question(chain_above=0.7 if about.is_latency else math.inf)
    for start in range(0, count, BATCH):
        rounds = trace.part(chosen[start : start + BATCH])
        canary.learn(samples := visits.clocked(rounds, trace.scale, visits.calibrate(rounds, trace.scale)))
        for visit in visits.visits(samples, visits.clean_canaries(samples, canary.baseline)):
            if evidence.add_batch([visit]) and (timing := estimate(evidence, question, PRECISION)):
                return timing
    return last_estimate(evidence, PRECISION)


def quiet_share(trace):
    samples = visits.clocked(trace.rounds, trace.scale, visits.calibrate(trace.rounds, trace.scale))
    level = visits.quiet_level(samples, trace.least_rate, trace.has_whole_rates)
    return visits.clean_rounds(visits.clean_canaries(samples, level)).mean()
