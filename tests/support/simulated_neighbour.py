"""Slows real rounds as a recorded neighbour slowed those of a trace, moment by moment."""

import math
import os
import time

import numpy as np

from opbench.bench.engine.rounds import ADDS, EMPTY, ISSUE, MULTIPLIES
from opbench.bench.engine.script import ROUNDS
from support import traces

RECORDED_SECONDS = 13e-6
"""About what a visit of a trace took, as one of ours does. The trace is played again and again."""
USUAL_ROUND = 5000
"""Cycles of the two runs."""
REAL_NEIGHBOUR = 1.3
"""Canaries that take this many times their least time were slowed already."""
CLOCK_VISITS = 64
"""The core's frequency holds for so many, and in some of them the multiplies are left alone."""


def _uses_memory(staged):
    """Any probe may."""
    return not hasattr(staged, "setup") or bool(staged.setup.memory)


class Neighbour:
    """Holds, for each round of the trace, by what factor each call was slowed."""

    def __init__(self, path, piece_seconds=0):
        """With `piece_seconds`, pieces of that length come in random order, so quiet spells are no longer."""
        trace = self.trace = traces.load(path)
        rounds, counts, (samples, canary) = (
            trace.rounds,
            np.maximum(trace.scale.instructions, 1),
            trace.judged(),
        )
        level, overhead = canary.baseline, np.quantile(rounds.clocks[:, :, EMPTY], 0.25)
        is_clean = (np.abs(samples.canaries - level) <= 0.02 * level + samples.canary_step).all(axis=2)

        chains = (rounds.clocks - overhead)[:, :, ADDS:] / counts[ADDS:ISSUE]
        chains[:, :, 1] /= round(np.median(chains[:, :, 1] / chains[:, :, 0]))
        parts = np.array_split(chains, len(chains) // CLOCK_VISITS)
        lows = [np.sort(x.reshape(-1, 2), axis=0)[: x.size // 4].mean(axis=0).min() for x in parts]
        clock = np.repeat(lows, list(map(len, parts)))[:, None, None]
        self.clocks = np.where(is_clean[:, ::ROUNDS, None], 1, chains / clock)
        canaries = (rounds.canaries - overhead) / counts[ISSUE:] / level / clock
        self.canaries = np.where(is_clean[:, :, None], 1, canaries)

        self.usual = np.array([(kernel.low + kernel.high) / 2 for kernel in trace.kernels])
        times = np.diff(rounds.runs)[:, :, 0] / np.diff(rounds.instances) / clock[:, 0]
        self.runs = np.where(
            canary.clean_rounds(samples), 1, times / self.usual[trace.kernel_of.astype(int), None]
        )
        visits_of = [np.flatnonzero(trace.kernel_of == at) for at in range(len(trace.kernels))]
        next_of = np.array([own[np.searchsorted(own, np.arange(len(times))) % len(own)] for own in visits_of])
        piece = round(piece_seconds / RECORDED_SECONDS) or len(times)
        starts = np.random.default_rng(0).permutation(np.arange(0, len(times), piece))
        self.next_of = next_of[:, (starts[:, None] + np.arange(piece)).ravel() % len(times)]
        self.start, self.least_load = os.getpid() * 7919, math.inf

    def kernels_like(self, is_chain, has_stores, cycles):
        """Of the same kind, and nearest in time."""
        _, latencies, stores, *_ = map(np.array, zip(*self.trace.kernels, strict=True))
        misfits = 100 * (stores != has_stores[:, None]) + 10 * (latencies != is_chain[:, None])
        return (misfits + np.abs(np.log2(self.usual / cycles[:, None]))).argmin(axis=1)

    def slowed(self, rounds, kernels, lengths, cycles):
        """A round of long runs takes its moment from a later visit of the trace than the round before it."""
        moments = self.start + time.monotonic() / RECORDED_SECONDS + lengths.cumsum() - lengths.sum()
        steps = np.arange(ROUNDS + 1) * ((lengths - 1) / ROUNDS)[:, None]
        visits = self.next_of[kernels[:, None], (moments[:, None] + steps).astype(int) % len(self.runs)]
        overhead = rounds.clocks[:, :, EMPTY].min()
        # A core has one other thread, so a visit that met a real neighbour gets no second.
        load = (rounds.canaries - overhead).sum(axis=(1, 2)) / (
            rounds.clocks[:, :, MULTIPLIES].min(axis=1) - overhead
        )
        self.least_load = min(self.least_load, np.quantile(load, 0.1))
        rows = np.flatnonzero(load < REAL_NEIGHBOUR * self.least_load)
        visits, places = visits[rows], np.arange(ROUNDS + 1)
        factors = self.runs[visits[:, :-1], places[:-1]][:, :, None]
        # A stalled neighbour hurries a store's way to its load, and not the helpers of a longer chain.
        shares = np.minimum(self.usual[kernels] / cycles, 1)[rows, None, None]
        for ticks, slowing in (
            (rounds.clocks[:, :, ADDS:], self.clocks[visits[:, ::ROUNDS], [0, 1]]),
            (rounds.canaries, self.canaries[visits, places]),
            (rounds.runs, np.where(factors < 1, 1 - (1 - factors) * shares, factors)),
        ):
            ticks[rows] = overhead + (ticks[rows] - overhead) * slowing
        return rounds

    def sampled(self, engine, slots, rounds):
        """Stands in for `Engine.sampled`. It is kept cheap, since its time is lost to the engine."""
        rows, staged = engine.table.rows, engine.table.staged
        cycles = np.maximum(rows["pace"][slots] / rows["long"][slots], 0.1)
        # Which code stores is not known here, so all that uses memory gets the harder neighbour.
        uses_memory = np.array([_uses_memory(staged[slot]) for slot in slots.tolist()])
        kernels = self.kernels_like(rounds.starts == 0, uses_memory, cycles)
        round_cycles = rounds.runs.sum(axis=2).min(axis=1) / engine.sampler.calibration.scale.ticks_per_cycle
        return self.slowed(rounds, kernels, np.maximum(0.5 + 0.5 * round_cycles / USUAL_ROUND, 1), cycles)
