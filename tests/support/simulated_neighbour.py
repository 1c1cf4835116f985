"""Slows real rounds as a recorded neighbour slowed those of a trace, moment by moment."""

import math
import os
import time

import numpy as np

from opbench.bench.engine import visits
from opbench.bench.engine.rounds import ADDS, EMPTY, ISSUE, MULTIPLIES
from opbench.bench.engine.script import ROUNDS
from support import traces

RECORDED_SECONDS, OWN_SECONDS = 13e-6, 20e-6
"""About what a visit of a trace took, and what one of ours takes. The trace is played again and again."""
REAL_NEIGHBOUR = 1.3
"""Canaries that take this many times their least time were slowed already."""
CLOCK_VISITS = 64
"""The core's frequency holds for so many, and in some of them the multiplies are left alone."""


class Neighbour:
    """Holds, for each round of the trace, by what factor each call was slowed."""

    def __init__(self, path, piece_seconds=0):
        """With `piece_seconds`, pieces of that length come in random order, so quiet spells are no longer."""
        trace = self.trace = traces.load(path)
        scale, calibration = trace.scale, visits.calibrate(trace.rounds, trace.scale)
        samples = visits.clocked(trace.rounds, scale, calibration)
        level = visits.quiet_level(samples, trace.least_rate, trace.has_whole_rates)
        clean = visits.clean_canaries(samples, level)

        cycles = [1, 1, calibration.multiply_cycles, *(level or (1 / trace.least_rate, 0.5))]
        ticks = (trace.rounds.references - calibration.overhead) / np.maximum(scale.instructions, 1) / cycles
        parts = np.array_split(ticks[:, :, [ADDS, MULTIPLIES]], len(ticks) // CLOCK_VISITS)
        lows = [np.sort(x.reshape(-1, 2), axis=0)[: x.size // 4].mean(axis=0).min() for x in parts]
        clock = np.repeat(lows, list(map(len, parts)))[:, None]
        self.references = np.where(clean[:, :, None], 1, ticks / clock[:, :, None])
        self.references[:, :, EMPTY] = 1

        self.usual = np.array([(kernel.low + kernel.high) / 2 for kernel in trace.kernels])
        times = np.diff(trace.rounds.runs)[:, :, 0] / np.diff(trace.rounds.instances) / clock
        slowed = times / self.usual[trace.kernel_of.astype(int), None]
        self.runs = np.where(visits.clean_rounds(clean), 1, slowed)
        self.visits_of = [np.flatnonzero(trace.kernel_of == at) for at in range(len(trace.kernels))]
        self.next_of = np.array(
            [own[np.searchsorted(own, np.arange(len(ticks))) % len(own)] for own in self.visits_of]
        )
        self.start = os.getpid() * 7919
        self.kernels, self.least_load = {}, math.inf
        piece = round(piece_seconds / RECORDED_SECONDS) or len(ticks)
        starts = np.random.default_rng(0).permutation(np.arange(0, len(ticks), piece))
        self.next_of = self.next_of[:, (starts[:, None] + np.arange(piece)).ravel() % len(ticks)]

    def kernel_like(self, is_chain, has_stores, cycles):
        """Of the same kind, and nearest in time."""
        key = is_chain, has_stores, round(2 * math.log2(max(cycles, 0.1)))
        if key not in self.kernels:
            misfits = [
                (x.has_stores != has_stores, x.is_latency != is_chain, abs(2 * math.log2(usual) - key[2]))
                for x, usual in zip(self.trace.kernels, self.usual, strict=True)
            ]
            self.kernels[key] = misfits.index(min(misfits))
        return self.kernels[key]

    def slowed(self, rounds, kernels, stretches, cycles):
        """A round of long runs takes its moment from a later visit of the trace than the round before it."""
        pace, count = OWN_SECONDS / RECORDED_SECONDS, len(self.runs)
        lengths = pace * (1 + (stretches - 1) / 4)
        moments = self.start + time.monotonic() / RECORDED_SECONDS + lengths.cumsum() - lengths.sum()
        steps = np.arange(ROUNDS + 1) * ((lengths - pace) / ROUNDS)[:, None]
        at = (
            self.next_of[kernels[:, None], (moments[:, None] + steps).astype(int) % count],
            np.arange(ROUNDS + 1),
        )
        overhead = rounds.references[:, :, EMPTY].min()
        ticks = rounds.references - overhead
        # A core has one other thread, so a visit that met a real neighbour gets no second.
        load = ticks[:, :, ISSUE:].sum(axis=(1, 2)) / ticks[:, :, MULTIPLIES].min(axis=1)
        self.least_load = min(self.least_load, np.quantile(load, 0.1))
        rows = np.flatnonzero(load < REAL_NEIGHBOUR * self.least_load)
        at = at[0][rows], at[1]
        rounds.references[rows] = overhead + ticks[rows] * self.references[at]
        factors = self.runs[at[0][:, :-1], at[1][:-1]][:, :, None]
        # A stalled neighbour hurries a store's way to its load, and not the helpers of a longer chain.
        shares = np.minimum(self.usual[kernels] / cycles, 1)[rows, None, None]
        factors = np.where(factors < 1, 1 - (1 - factors) * shares, factors)
        rounds.runs[rows] = overhead + (rounds.runs[rows] - overhead) * factors
        return rounds

    def glanced(self, glance):
        """Wraps `Sampler.glance`."""

        def disturbed(sampler):
            readings = np.array(glance(sampler), float)
            moment = int(self.start + time.monotonic() / RECORDED_SECONDS) % len(self.runs)
            overhead = readings[EMPTY].min()
            factors = np.resize(self.references[self.next_of[0, moment]], readings.shape[::-1]).T
            return (overhead + (readings - overhead) * factors).tolist()

        return disturbed

    def beside(self, judge):
        """Wraps `Engine._judge`. It is kept cheap, since its time is lost to the engine."""
        known = {}

        def disturbed(engine, visited, rounds, trusted):
            if len(known) > 100_000:
                known.clear()
            for x in (x for x in visited if x.row not in known):
                cycles = x.pass_cycles / x.repeats / x.program.instances
                has_stores = engine._requests[x].evidence.has_stores
                known[x.row] = self.kernel_like(x.program.is_chain, has_stores, cycles), cycles
            kernels, cycles = map(np.array, zip(*[known[x.row] for x in visited], strict=True))
            stretches = np.array([x.stretch for x in visited])
            judge(engine, visited, self.slowed(rounds, kernels, stretches, cycles), trusted)

        return disturbed
