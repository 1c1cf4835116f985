"""Programs in, timings out. Each program is visited again and again, until takes that lie apart agree."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from opbench.bench.engine import sizing
from opbench.bench.engine.budget import Watch
from opbench.bench.engine.calibration import Calibration
from opbench.bench.engine.canary import Canary
from opbench.bench.engine.program import Doubt, FaultError, OutOfTimeError, Precision, Shape, Timing
from opbench.bench.engine.rounds import Flags, Floats, Indices, Rounds, clocked, take_of
from opbench.bench.engine.script import ROUNDS
from opbench.bench.engine.series import DOUBTS, Series, Table
from opbench.bench.engine.stopwatch import Phase, Stopwatch
from opbench.bench.engine.takes import MOST_TAKES, Needs, State, guess_of, is_round, judge, margin_of
from opbench.bench.engine.tasks import Tasks
from opbench.targets.harness import Harness
from opbench.targets.registers import Register

_QUIET_SHARE = 0.25
_LAST_TRIES = 3
"""Once the time for waiting is spent, a program is given up after so many batches with no take."""
_LONG_TRIES = 8
"""Likewise for its longer runs at any time, since quiet may never last so long."""
_SHORTEST_NAP, _LONGEST_NAP, _BETWEEN_NAPS = 0.0001, 0.002, 0.015
_BETWEEN_CHOICES = 0.5
_FEW_TAKES = 6


class Staged(Protocol):
    @property
    def shape(self) -> Shape: ...

    @property
    def result(self) -> Register | None: ...


_Staged = TypeVar("_Staged", bound=Staged)
_Given = TypeVar("_Given", bound=Staged, contravariant=True)


class Batch(NamedTuple):
    """What came of running some entries."""

    done: Indices
    """The places of those that ran."""
    ticks: NDArray[np.int64]
    """A row for each of those."""
    faults: Mapping[int, FaultError]
    """By place. An entry that is in neither must come again."""
    saved: NDArray[np.uint8] = np.empty((0, 0), np.uint8)
    """A row of registers for each that ran, as its last run left them."""
    starts: Sequence[int] | int = 1
    """How many calls a run's ticks are the sum of."""
    passes: NDArray[np.int64] | None = None
    """Those that each really made, if the sampler had to bend what it was asked for."""
    trusted: Rounds | None = None
    """Rounds that no program could have forged, if the others may have been."""


class Sampler(Protocol[_Given]):
    harness: Harness
    calibration: Calibration
    most_programs: int
    """In a batch: some milliseconds' worth."""
    visits: tuple[int, int]
    """How many are worth a batch, on a quiet core and beside a neighbour. Few programs get several each."""
    visits_each: int

    def pilot(self, batch: Sequence[_Given], passes: Sequence[int]) -> Batch:
        """The ticks of a long run of each of these lengths."""

    def shorten(self, staged: _Given) -> None:
        """Gives slow code a shorter loop, if it can. That changes its shape."""

    def visit(
        self, batch: Sequence[_Given], passes: NDArray[np.int64], warming: Indices, takes: Indices
    ) -> Batch:
        """The ticks of `script.rounds`, with these passes in the short and the long runs.

        `warming` is untimed passes that an entry needs first, unless others have just warmed the core.
        `takes` is how many each has had: all even or all odd, and the two must run in separate processes.
        """


class Engine(Generic[_Staged]):
    def __init__(
        self,
        sampler: Sampler[_Staged],
        precision: Precision,
        now: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self.sampler, self.precision, self._sleep = sampler, precision, sleep
        self.tasks = Tasks(self.step)
        self.stopwatch, self.watch = Stopwatch(), Watch(now)
        self.canary = Canary(sampler.harness.least_issue_width, sampler.harness.has_whole_rates)
        self.is_quiet = True
        """Whether the core was quiet when last seen."""
        self.table = Table(MOST_TAKES * precision.takes)
        self.planning = 0
        """How many tasks wait for first timings."""
        self._born = self._last_choice = self._last_nap = now()

    def start(self, programs: Sequence[_Staged], least: int | None = None) -> Series:
        """`least` is how many takes each needs, if fewer will do than the precision asks for."""
        series = self.table.add(programs, least or self.precision.takes, self.watch.now())
        self._count(series, 0, 0)
        return series

    def first_timings(self, series: Series) -> list[Timing | FaultError]:
        """Good enough to plan by. The programs stay under way."""
        self.planning += 1
        try:
            self.tasks.result(series.agreed)
        finally:
            self.planning -= 1
        return self.table.timings(series)

    def timings(self, series: Series) -> list[Timing | FaultError]:
        self.tasks.result(series.finished)
        found = self.table.timings(series)
        self.table.remove(series)
        return found

    def time(self, program: _Staged, least: int | None = None) -> Timing:
        """Raises whatever stopped the program."""
        (timing,) = self.timings(self.start([program], least))
        if isinstance(timing, FaultError):
            raise timing
        return timing

    @property
    def backlog(self) -> int:
        """How many programs want a take now."""
        return int(np.count_nonzero(self.table.due <= self.watch.now()))

    @property
    def is_idle(self) -> bool:
        return bool(np.isinf(self.table.due).all())

    def clear(self) -> None:
        """Drops all that is under way, as after Ctrl-C."""
        self.tasks.clear()
        self.table = Table(MOST_TAKES * self.precision.takes)

    def step(self) -> None:
        """Visits a batch, or waits a little until one is due. The tasks that it wakes are yet to be run."""
        table, now = self.table, self.watch.now()
        slots = np.flatnonzero(table.due <= now)
        if not len(slots):
            with self.stopwatch.timing(Phase.SPACING):
                self._sleep(min(table.due.min() - now, _LONGEST_NAP))
            return
        slots = slots[np.argsort(table.due[slots], kind="stable")[: 3 * self.sampler.most_programs]]
        workers = table.rows["taken"][slots] % 2
        slots = slots[workers == workers[0]][: self.sampler.most_programs]
        table.due[slots] = now
        with self.stopwatch.timing(Phase.JUDGING):
            if len(new := slots[table.rows["pace"][slots] == 0]):
                self._pilot(new)
            if len(slots := slots[(table.rows["pace"][slots] > 0) & (table.due[slots] <= now)]):
                self._visit(slots)
        self._adapt()

    def _pilot(self, slots: Indices) -> None:
        rows, staged = self.table.rows, [self.table.staged[slot] for slot in slots.tolist()]
        with self.stopwatch.timing(Phase.SAMPLING):
            batch = self.sampler.pilot(staged, sizing.PILOT)
        self._drop_faults(slots, batch)
        if not len(batch.done):
            return
        slots, scale = slots[batch.done], self.sampler.calibration.scale
        instructions = rows["long"][slots] * rows["instructions"][slots]
        rows["pace"][slots] = pace = sizing.pace_of(batch.ticks / scale.ticks_per_cycle, instructions)
        is_slow = (pace > sizing.SLOW_CYCLES * instructions) & ~self._is_burst(slots)
        for slot in slots[is_slow].tolist():
            self.sampler.shorten(program := self.table.staged[slot])
            rows["pace"][slot] *= program.shape.long / rows["long"][slot]
            rows["short"][slot] = rows["long"][slot] = program.shape.long

    def _visit(self, slots: Indices) -> None:
        sampler, rows, started = self.sampler, self.table.rows, self.watch.now()
        scale, is_emulated = sampler.calibration.scale, sampler.harness.emulated
        worth = sampler.visits[not self.is_quiet]
        repeats = 1 if is_emulated else max(sampler.visits_each, worth // len(slots))
        # A program's visits lie as far apart as the others allow, and so seldom meet the same accident.
        entries = np.tile(slots, repeats)
        pace, short, long = rows["pace"][entries], rows["short"][entries], rows["long"][entries]
        length = scale.stretch * rows["length"][entries] * rows["stretch"][entries]
        length = length * np.where((short != long) & self.is_quiet, sizing.leisure(len(rows)), 1)
        passes = sizing.passes_for(pace, length, long - short)
        is_cold = self._is_dense(entries) & (rows["taken"][entries] > 0)
        warming = is_cold * (sampler.calibration.warming_cycles if is_cold.any() else 0) / pace
        staged = [self.table.staged[slot] for slot in slots.tolist()] * repeats
        with self.stopwatch.timing(Phase.SAMPLING if self.is_quiet else Phase.WAITING):
            batch = sampler.visit(staged, passes, warming.astype(np.intp), rows["taken"][entries])
        self._drop_faults(entries, batch)
        if not len(done := batch.done):
            return
        if batch.passes is not None:
            passes[done] = batch.passes
        instances = (passes * np.stack((short, long), axis=1))[done]
        rounds = self.sampled(
            entries[done], Rounds.of_scripts(batch.ticks, instances, (short == long)[done] * batch.starts)
        )
        samples = clocked(rounds, scale, batch.trusted)
        self.canary.learn(clocked(batch.trusted, scale) if batch.trusted else samples)
        clean = self.canary.clean_rounds(samples)
        self.is_quiet = clean[-1 - len(clean) // 8 :].mean() >= _QUIET_SHARE or is_emulated
        self.watch.note(float(clean.mean()), started)
        seen = rounds.runs[:, :, 1].min(axis=1) / passes[done, 1] / scale.ticks_per_cycle
        rows["pace"][entries[done]] = sizing.corrected(pace[done], seen)
        clean[(seen < sizing.TOO_SHORT * pace[done]) & (short == long)[done]] = False
        self._note_registers(entries[done], batch.saved)

        def by_program(values: NDArray[Any], missing: object) -> NDArray[Any]:
            whole = np.full((len(entries), ROUNDS), missing, values.dtype)
            whole[done] = values
            return whole.reshape(repeats, len(slots), ROUNDS).transpose(1, 0, 2).reshape(len(slots), -1)

        times, steps = by_program(samples.times, math.inf), by_program(samples.step[:, None], 0).max(axis=1)
        ran = (steps > 0) & (self.table.due[slots] < math.inf)
        self._take(slots[ran], times[ran], steps[ran], by_program(clean, False)[ran])

    def sampled(self, slots: Indices, rounds: Rounds) -> Rounds:
        """Every round passes through here, so that one can be recorded, or slowed as a neighbour would."""
        return rounds

    def _is_burst(self, slots: Indices) -> Flags:
        return np.asarray(self.table.rows["short"][slots] != self.table.rows["long"][slots])

    def _is_dense(self, slots: Indices) -> Flags:
        rows = self.table.rows
        slowest = sizing.DENSE_CYCLES * rows["long"][slots] * rows["instructions"][slots]
        return np.asarray((rows["pace"][slots] < slowest) & ~self._is_burst(slots))

    def _take(self, slots: Indices, times: Floats, steps: Floats, clean: Flags) -> None:
        """Makes a take of each program's clean rounds, and sees which times that settles."""
        table, rows, is_emulated = self.table, self.table.rows, self.sampler.harness.emulated
        cycles, rounds = take_of(times, steps, clean & (not is_emulated))
        has_take, taken = rounds > 0, rows["taken"][slots]
        rows["misses"][slots] = misses = np.where(has_take, 0, rows["misses"][slots] + 1)
        rows["stretch"][slots[misses >= _LONG_TRIES]] = 1
        some = slots[is_unknown := ~has_take & (taken == 0)]
        rows["cycles"][some] = guess_of(rows["cycles"][some], times[is_unknown], self._is_burst(some))
        margins = margin_of(cycles, steps, rounds, self._is_burst(slots), self.precision.tolerance)
        takes = np.c_[cycles, margins, rounds, np.full(len(slots), self.watch.now() - self._born)]
        rows["takes"][slots[has_take], :, taken[has_take]] = takes[has_take]
        rows["taken"][slots] = taken = taken + has_take
        self._lengthen(slots[has_take], cycles[has_take], margins[has_take])
        is_last = (misses >= _LAST_TRIES) & self.watch.is_spent | is_emulated
        table.due[slots] = self.watch.now()
        # Judging takes the square of their number, and few programs have many.
        for some in (taken <= _FEW_TAKES, taken > _FEW_TAKES):
            if (some := some & (has_take | is_last)).any():
                self._judge(slots[some], is_last[some])

    def _lengthen(self, slots: Indices, cycles: Floats, margins: Floats) -> None:
        """A core may hold dense code back at first, so its runs grow until two successive lengths agree."""
        rows = self.table.rows
        stretch, has_stretched = rows["stretch"][slots], rows["stretched_at"][slots] > 0
        is_odd = ~is_round(cycles) | (rows["expects_round"][slots] == 0)
        is_new = self._is_dense(slots) & is_odd & ~has_stretched & (rows["taken"][slots] > 1)
        # Only a gain keeps them long. Some code falls into a slower rhythm the longer it runs.
        earlier = rows["takes"][slots, 0]
        is_first = rows["taken"][slots] == rows["stretched_at"][slots] + 1
        before = np.where(
            np.arange(earlier.shape[1]) < rows["stretched_at"][slots, None], earlier, np.inf
        ).min(axis=1)
        has_gained = is_first & (stretch > 1) & (cycles < before - 2 * margins)
        is_longer = is_new | has_gained & (stretch < sizing.LONGEST)
        is_needless = is_first & (stretch > 1) & ~has_gained
        rows["stretch"][slots] = stretch * np.select(
            [is_longer, is_needless], [sizing.LONGER, 1 / sizing.LONGER], 1
        )
        rows["stretched_at"][slots[is_longer]] = rows["taken"][slots[is_longer]]

    def _judge(self, slots: Indices, is_last: Flags) -> None:
        table, rows, watch = self.table, self.table.rows, self.watch
        least, taken, apart = rows["least"][slots], rows["taken"][slots], watch.budget.apart
        is_burst, instructions = self._is_burst(slots), rows["instructions"][slots]
        needs = Needs(
            least, rows["expects_round"][slots] > 0, rows["below"][slots], is_burst, instructions, is_last
        )
        found = judge(table.takes(slots), needs, apart, self.precision.tolerance)
        known = slots[taken > 0]
        for name in ("cycles", "spread", "samples"):
            rows[name][known] = getattr(found, name)[taken > 0]
        rows["members"][slots, : found.members.shape[1]] = found.members
        # Takes that disagree pause too, since the core may be in a state that lasts.
        is_waiting = (found.state == State.AGREED) | (taken == MOST_TAKES * least * 2 // 3)
        wait = np.maximum(found.since + self._born + 1.001 * apart - watch.now(), 0)
        table.due[slots[is_waiting]] = (
            watch.now() + (wait / np.where(found.state == State.AGREED, found.lacking, 1))[is_waiting]
        )
        is_finished = (found.state >= State.STABLE) | is_last
        last_doubt = Doubt.EMULATED if self.sampler.harness.emulated else Doubt.NEIGHBOUR
        self._doubt(slots[found.state == State.SEVERAL_SPEEDS], Doubt.SPEEDS)
        self._doubt(slots[is_last & (found.state < State.STABLE)], last_doubt)
        self._advance(slots[is_waiting | is_finished], slots[is_finished])

    def _doubt(self, slots: Indices, doubt: Doubt) -> None:
        doubts = self.table.rows["doubt"]
        doubts[slots[doubts[slots] == 0]] = DOUBTS.index(doubt)

    def _note_registers(self, slots: Indices, saved: NDArray[np.uint8]) -> None:
        table, harness = self.table, self.sampler.harness
        is_usual = table.rows["stretch"][slots] == 1
        for offset, bits, drift in harness.drift_flags:
            if (has_drifted := saved[:, offset] & bits > 0).any():
                self._doubt(slots[has_drifted & is_usual], Doubt(drift.value))
                table.rows["stretch"][slots[has_drifted]] = 1  # Its values last only so long.
        for at in np.flatnonzero(table.rows["taken"][slots] == 0).tolist():
            if register := table.staged[slots[at]].result:
                table.results[int(slots[at])] = harness.content_of(register, saved[at].tobytes())

    def _drop_faults(self, slots: Indices, batch: Batch) -> None:
        table = self.table
        for slot, fault in {int(slots[at]): fault for at, fault in batch.faults.items()}.items():
            alone = np.array([slot])
            if isinstance(fault, OutOfTimeError) and table.rows["cycles"][slot] < math.inf:
                self._judge(alone, np.array([True]))
            elif table.rows["stretch"][slot] > 1:
                table.rows["stretch"][slot] = 1
            else:
                table.faults[slot] = fault
                self._advance(alone, alone)

    def _advance(self, agreed: Indices, finished: Indices) -> None:
        table = self.table
        agreed = agreed[~table.rows["has_agreed"][agreed]]
        table.rows["has_agreed"][agreed], table.due[finished] = True, math.inf
        counts = [Counter(map(table.series.__getitem__, slots.tolist())) for slots in (agreed, finished)]
        for series in {**counts[0], **counts[1]}:
            self._count(series, counts[0][series], counts[1][series])

    def _count(self, series: Series, agreed: int, finished: int) -> None:
        series.unagreed -= agreed
        series.unfinished -= finished
        for promise, left in ((series.agreed, series.unagreed), (series.finished, series.unfinished)):
            if not left and not promise.is_kept:
                self.tasks.keep(promise, None)

    def _adapt(self) -> None:
        """Chooses the filler anew now and then, and makes way while nothing is clean."""
        watch, calibration, now = self.watch, self.sampler.calibration, self.watch.now()
        if now > self._last_choice + _BETWEEN_CHOICES:
            self._last_choice, before = now, calibration.filler
            calibration.choose_filler()
            if calibration.filler != before:
                self.canary.forget()
        # The neighbour may be our own worker, on a virtual CPU that is really the same core.
        if min(watch.seconds_without_quiet, now - self._last_nap) > _BETWEEN_NAPS and not watch.is_spent:
            self._last_nap = now
            with self.stopwatch.timing(Phase.WAITING):
                self._sleep(random.uniform(_SHORTEST_NAP, _LONGEST_NAP))


AnyEngine = Engine[Any]
