"""The experiments that ports are found by, on any machine that can time a mix of forms."""

import math
import statistics
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypeVar

from opbench.results.records.run import PORTS_STOPPED

NOT_WHOLE = "the core does not issue a steady, whole number of instructions a cycle"
STOPPED = PORTS_STOPPED

_NOISE_TIMINGS = 24
_COUNT_ERROR = 0.09
"""The standard error, in µops, down to which a timing is repeated."""
_MOST_REPEATS = 40
_LEAST_SURPLUS = 2
"""Cycles of blockers for each instance. More would magnify the noise, and a scheduler's faults."""
_SURPLUS = 1.8
"""Likewise, as a multiple of the form's own time."""
_ONE_SLOT = 1.3
"""A higher count may be one slot and a bad arrangement."""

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

    def keeps_to_registers(self, form: str) -> bool:
        """Whether all its operands are in one register file, so that it has no use for a load's ports."""

    def mode(self, form: str) -> str | None:
        """The kind of code that it belongs in, such as MMX, if it does not go with every kind."""

    def is_widest(self, form: str) -> bool:
        """Whether its vectors are so wide that a core may shut a port while it is under way."""

    def is_eliminated(self, form: str) -> bool:
        """Whether the renamer does its work, so that a chain of it takes no time. Raises NoisyError."""

    def each(self, work: Callable[[_Item], _Value], items: Iterable[_Item]) -> list[_Value]:
        """Like `map`. Their timings may be queued together, to fill a moment of quiet."""

    def time(self, mix: Mix, careful: bool) -> float:
        """Cycles for one round; now and then far off, unless `careful`. Raises UntimedError or NoisyError."""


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
        times = self._times(Mix(((machine.nop, 1),)), _NOISE_TIMINGS, careful=True)
        low, middle, high = statistics.quantiles(times)
        self.width = round(1 / middle)
        if abs(middle * self.width - 1) > 0.08:
            raise NoisyError(NOT_WHOLE)
        self.noise = (high - low) / middle  # A third above the standard deviation, which it only estimates.
        self._nop_cycles = middle

    def _times(self, mix: Mix, count: int, careful: bool) -> list[float]:
        return self.machine.each(lambda _: self.machine.time(mix, careful), range(count))

    def _time(self, mix: Mix, uops: int, careful: bool) -> float:
        """A time that is good to a small part of one of so many `uops`."""
        repeats = min(max(math.ceil((self.noise * uops / _COUNT_ERROR) ** 2), 1), _MOST_REPEATS)
        return statistics.fmean(self._times(mix, repeats, careful))

    def _least(self, shares: Mapping[Mix, int], uops: int) -> float:
        """The least time for one of a mix's shares. The winner is timed afresh: luck may have chosen it."""
        rough = self.machine.each(lambda mix: self._time(mix, uops, careful=False) / shares[mix], shares)
        times = dict(zip(shares, rough, strict=True))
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

    def slots(self, form: str, thorough: bool = False) -> int:
        """The NOPs that it displaces. Their own time is the unit, since it holds the loop's cost too."""
        copies = max(self.width - 1, math.ceil(_SURPLUS * self.alone(form) * self.width))
        count = self._round(((form, 1), (self.machine.nop, copies)), thorough) / self._nop_cycles - copies
        # Microcode takes whole cycles, of which the best arrangement would hide a slot or two.
        is_in_doubt = _ONE_SLOT < count < self.width - 1 and not thorough
        return self.slots(form, thorough=True) if is_in_doubt else max(1, round(count))

    def rate(self, blockers: Sequence[Blocker], thorough: bool = True) -> float:
        """Instructions a cycle, with a cycle's worth of each blocker in a round."""
        return sum(blocker.size for blocker in blockers) / self._round(tuple(blockers), thorough)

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
    grouped = {
        Mix(tuple((form, copies * rounds) for form, copies in parts), grouped=True): rounds
        for rounds in (2, 3)
    }
    return {Mix(parts): 1, Mix(parts[::-1]): 1, **grouped}
