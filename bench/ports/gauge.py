"""The experiments that ports are found by, on any machine that can time a mix of forms."""

import math
import statistics
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Protocol, TypeVar

from opbench.results.records.run import PORTS_STOPPED

NOT_WHOLE = "the core does not issue a steady, whole number of instructions a cycle"
STOPPED = PORTS_STOPPED

LOOP = 1.015
"""The most that a mix is slowed by the timing loop's own instructions."""

_NOISE_TIMINGS = 24
_COUNT_ERROR = 0.1
"""The standard error, in µops, down to which a timing is repeated."""
_MOST_REPEATS, _SUBTRACTED = 100, 48
_LEAST_SURPLUS = 2
"""Cycles of blockers for each instance. More would magnify the noise, and a scheduler's faults."""
_SURPLUS = 1.8
"""Likewise, as a multiple of the form's own time."""
_SLOT_SURPLUS = 1.3
"""Likewise for fillers."""
_SHORT_OF_A_SLOT, _AT_THE_WIDTH = 0.2, 0.4
"""A front end only falls short, so a count of slots is rounded up only from so little below a whole number,
and the noise. Fillers must come within that of giving a plain form its one."""
_MOST_FILLERS = 2

_Item = TypeVar("_Item")
_Value = TypeVar("_Value")


class UntimedError(Exception):
    """A mix has no time. The message says why."""


class NoisyError(Exception):
    """The machine has stopped giving times that can be trusted."""


class Mix(NamedTuple):
    parts: tuple[tuple[str, int], ...]
    """Each form's name, with its copies in one round."""
    grouped: bool = False

    @property
    def instructions(self) -> int:
        return sum(copies for _, copies in self.parts)

    def in_groups(self, rounds: int) -> "Mix":
        """So many rounds as one, with each form's copies in a row."""
        return Mix(tuple((form, copies * rounds) for form, copies in self.parts), grouped=True)


Times = list[float | UntimedError]
Stages = Generator[list[Mix], Times, _Value]
"""Asks for some mixes' times, again and again, and ends with what it makes of them."""


class Machine(Protocol):
    plain: str
    """A form that is one µop on the integer units of every core."""

    @property
    def nop(self) -> str:
        """A form that takes an issue slot and no port."""

    def accesses(self, form: str) -> int:
        """How many loads and stores an instance makes."""

    def loads(self, form: str) -> bool:
        """Whether any of those is a load."""

    def computes(self, form: str) -> bool:
        """Whether it does more than a plain load or store."""

    def has_address(self, form: str) -> bool:
        """Whether it has a memory operand, which it need not access."""

    def mode(self, form: str) -> str | None:
        """The kind of code that it belongs in, such as MMX, if it does not go with every kind."""

    def is_widest(self, form: str) -> bool:
        """Whether its vectors are so wide that a core may shut a port while it is under way."""

    def is_eliminated(self, form: str) -> bool:
        """Whether the renamer does its work, so that a chain of it takes no time. Raises NoisyError."""

    def each(self, work: Callable[[_Item], _Value], items: Iterable[_Item]) -> list[_Value]:
        """Like `map`. Their timings may be queued together, to fill a moment of quiet."""

    def times(self, mixes: Sequence[Mix], careful: bool) -> Times:
        """Cycles for a round of each; now and then far off, unless `careful`. Raises NoisyError."""


class Blocker(NamedTuple):
    """A form whose copies keep `size` ports busy."""

    form: str
    size: int


class Gauge:
    """Real schedulers fall short of the model and never beat it, so a `thorough` figure is the best of
    several arrangements of the same work.
    """

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._alone: dict[str, float] = {}
        self._fillers: list[tuple[Blocker, Blocker]] = []
        alone = ([Mix(((form, 1),))] * _NOISE_TIMINGS for form in (machine.nop, machine.plain))
        quartiles = [statistics.quantiles(map(_timed, machine.times(x, careful=True))) for x in alone]
        middle = quartiles[0][1]
        self.width = round(1 / middle)
        if abs(middle * self.width - 1) > 0.08:
            raise NoisyError(NOT_WHOLE)
        self.noise = statistics.fmean((high - low) / usual for low, usual, high in quartiles)
        """A third above the standard deviation of a time, as a share of it."""
        self._nop_cycles = self.unit(machine.nop)

    def times(self, mixes: Sequence[Mix], careful: bool = True, uops: int = 0) -> Times:
        """Each is good to a small part of one of its instructions, or of so many `uops`."""
        errors = (self.noise * (uops or max(mix.instructions, self.width)) / _COUNT_ERROR for mix in mixes)
        repeats = [min(max(math.ceil(error**2), 1), _MOST_REPEATS) for error in errors]
        found = iter(
            self.machine.times([x for x, n in zip(mixes, repeats, strict=True) for _ in range(n)], careful)
        )
        return [_mean(list(islice(found, count))) for count in repeats]

    def together(self, searches: Sequence[Stages[_Value]], careful: bool = True) -> list[_Value]:
        """What each ends with. The mixes of a stage are timed together, which is many times as fast."""
        results: dict[int, _Value] = {}
        answers: dict[int, Times | None] = dict.fromkeys(range(len(searches)))
        while answers:
            asked = {}
            for at, times in answers.items():
                try:
                    asked[at] = next(searches[at]) if times is None else searches[at].send(times)
                except StopIteration as end:
                    results[at] = end.value
            found = iter(self.times([mix for mixes in asked.values() for mix in mixes], careful))
            answers = {at: list(islice(found, len(mixes))) for at, mixes in asked.items()}
        return [results[at] for at in range(len(searches))]

    def _time(self, mix: Mix, uops: int, careful: bool) -> float:
        return _timed(self.times([mix], careful, uops)[0])

    def _least(self, shares: Mapping[Mix, int], uops: int) -> float:
        """The least time for one of a mix's shares. The winner is timed afresh: luck may have chosen it."""
        rough = self.times(list(shares), False, uops)
        times = {mix: _timed(time) / shares[mix] for mix, time in zip(shares, rough, strict=True)}
        confirmed = set()
        while (best := min(times, key=times.__getitem__)) not in confirmed:
            times[best] = self._time(best, uops, careful=True) / shares[best]
            confirmed.add(best)
        return times[best]

    def _round(self, parts: tuple[tuple[str, int], ...], thorough: bool) -> float:
        mix = Mix(parts)
        if thorough:
            return self._least(_arrangements(parts), mix.instructions)
        return self._time(mix, mix.instructions, careful=False)

    def alone(self, form: str, thorough: bool = False) -> float:
        """Cycles for an instance among its own copies, with any chain through them left unbroken."""
        if thorough or form not in self._alone:
            self._alone[form] = self._time(Mix(((form, 1),)), self.width, careful=thorough)
        return self._alone[form]

    def unit(self, form: str) -> float:
        """The same, so exactly that dozens of instances can be subtracted from a mix."""
        return self._time(Mix(((form, 1),)), _SUBTRACTED, careful=True)

    def alone_stages(self, form: str) -> Stages[float]:
        (time,) = yield [Mix(((form, 1),))]
        self._alone[form] = _timed(time)
        return self._alone[form]

    def surplus(self, form: str, blocker: Blocker, slots: int) -> int:
        """Enough blockers to be slower than the form's own limits, and than the front end."""
        cycles = max(_LEAST_SURPLUS, _SURPLUS * self.alone(form))
        if blocker.size < self.width:
            cycles = max(cycles, 1.5 * slots / (self.width - blocker.size))
        return math.ceil(cycles) * blocker.size

    def count(self, form: str, blocker: Blocker, slots: int = 1, thorough: bool = False) -> float:
        """How many more blockers would cost as much as an instance of the form does among them."""
        copies = self.surplus(form, blocker, slots)
        return self._round(((form, 1), (blocker.form, copies)), thorough) * blocker.size - copies

    def choose_fillers(self, blockers: Sequence[Blocker]) -> None:
        """The first blocker with each other that fills the issue width beside a plain form, given the widest
        first. Among NOPs alone, Zen 5's front end loses a slot or two to almost any form.
        """
        pairs = [(blockers[0], x) for x in blockers[1:] if blockers[0].size + x.size >= self.width]
        mixes = [self._filled(self.machine.plain, pair, 1) for pair in pairs]
        counts = zip(pairs, map(self._slots_in, mixes, self.times(mixes)), strict=True)
        self._fillers = [pair for pair, count in counts if count < 1 + _AT_THE_WIDTH][:_MOST_FILLERS]

    def _filled(self, form: str, fillers: Sequence[Blocker], cycles: int) -> Mix:
        """One instance, and so many cycles of issue slots, which the fillers share by their ports."""
        slots, (first, *others) = cycles * self.width - 1, fillers
        shares = [(x.form, round(slots * x.size / (first.size + x.size))) for x in others]
        return Mix(((form, 1), (first.form, slots - sum(count for _, count in shares)), *shares))

    def _slots_in(self, mix: Mix, time: float | UntimedError) -> float:
        """The fillers that an instance displaces. A NOP's time has the loop's cost too, and may have more."""
        if isinstance(time, UntimedError):
            return math.inf
        is_nops = mix.parts[1][0] == self.machine.nop
        each = self._nop_cycles if is_nops else min(self._nop_cycles, LOOP / self.width)
        return (time / each - mix.instructions) / mix.parts[0][1] + 1

    def slot_stages(self, form: str) -> Stages[int]:
        """A count above one may come of a bad arrangement, so it is the least of several."""
        cycles, nops = math.ceil(_SLOT_SURPLUS * self.alone(form)), [Blocker(self.machine.nop, self.width)]
        first, *others = [self._filled(form, fillers, cycles) for fillers in (*self._fillers, nops)]
        count = self._slots_in(first, *(times := (yield [first])))
        margin = min(_SHORT_OF_A_SLOT + 2 * self.noise * self.width, 0.5)
        if count + margin >= 2:
            others += first.in_groups(2), self._filled(form, nops, cycles + 2)
            times = yield others
            count = min(count, *map(self._slots_in, others, times))
        if count == math.inf:
            _timed(times[-1])
        return max(1, int(count + margin))

    def rate(self, blockers: Sequence[Blocker]) -> float:
        """Instructions a cycle, with a cycle's worth of each blocker in a round."""
        return sum(blocker.size for blocker in blockers) / self._round(tuple(blockers), thorough=True)

    def rate_beside(self, form: str, blocker: Blocker, cycles: int) -> float:
        """Instructions a cycle, with one instance of the form in so many cycles' worth of the blocker."""
        copies = cycles * blocker.size
        return (copies + 1) / self._round(((form, 1), (blocker.form, copies)), thorough=True)

    def joint_ports(self, first: Blocker, second: Blocker) -> float:
        """The best rate of any mix of the two. They have at least that many ports between them."""
        pairs = ((first, second), (second, first))
        uneven = (Mix(((one.form, 1), (many.form, _LEAST_SURPLUS * many.size))) for one, many in pairs)
        mixes = [*_arrangements((first, second)), *uneven]
        return 1 / self._least({mix: mix.instructions for mix in mixes}, first.size + second.size)


def _arrangements(parts: tuple[tuple[str, int], ...]) -> dict[Mix, int]:
    """Ways to lay out the same work, each with how many rounds of `parts` its own round holds."""
    return {Mix(parts): 1, Mix(parts[::-1]): 1, **{Mix(parts).in_groups(rounds): rounds for rounds in (2, 3)}}


def _timed(time: float | UntimedError) -> float:
    if isinstance(time, UntimedError):
        raise time
    return time


def _mean(times: Times) -> float | UntimedError:
    errors = [time for time in times if isinstance(time, UntimedError)]
    return errors[0] if errors else statistics.fmean(map(_timed, times))
