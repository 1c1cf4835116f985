"""Visits each figure again later, since samples that are taken together can agree on an accident.

A core can settle into another rhythm and keep it for milliseconds. Such a state seldom gives a round
figure, such as 3 cycles or three a cycle, so a round one need only be seen twice. Any other needs more.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import cycle
from typing import Generic, TypeVar

from opbench.bench.engine.timer import DISAGREEING, NOISY, unrepeatable
from opbench.results.records.run import Figure, Latency

_AGREEING, _COMMON, _MOST_DISSENTING, _MOST_VISITS = 8, 3, 1, 12
_WHOLE_CYCLES, _WHOLE_SHARE = 0.04, 0.003
_EVEN_RATE = 0.015
_MOST_ROUND_THROUGHPUT = 4
"""Above this, a time is too likely to be near a whole number by chance."""


class Visit(Enum):
    GLANCE = auto()
    """A few samples of the snippet that was chosen."""
    REPEAT = auto()
    """That snippet, timed in full."""
    AFRESH = auto()
    """Chooses among the snippets again."""
    THOROUGH = auto()
    """Likewise, with longer runs where those could matter."""


_LATER_VISITS = (Visit.THOROUGH, Visit.REPEAT, Visit.AFRESH, Visit.REPEAT, Visit.REPEAT)

_Figure = TypeVar("_Figure", bound=Figure)


def is_round(figure: Figure) -> bool:
    """Whether it is a whole number of cycles, or of instructions a cycle."""
    cycles = figure.cycles
    if not cycles:
        return True
    if isinstance(figure, Latency):
        return abs(cycles - round(cycles)) <= _WHOLE_CYCLES + _WHOLE_SHARE * cycles
    rate = max(cycles, 1 / cycles)
    return round(cycles) <= _MOST_ROUND_THROUGHPUT and abs(rate / round(rate) - 1) <= _EVEN_RATE


def confirm(first: _Figure, again: Callable[[Visit], _Figure], tolerance: float) -> _Figure:
    """The figure that holds, or an unstable one that says why none does."""
    if not first.stable and DISAGREEING not in (first.note or ""):
        return first  # Its doubt would not go away.
    claim, verdict = _Claim([first], tolerance), None
    later = cycle(_LATER_VISITS)
    if first.stable and is_round(first):
        next(later)
        claim.visits.append(replace(again(Visit.GLANCE), samples=0))
        verdict = first if claim.agree(first, claim.visits[1], slack=2) else None
    while NOISY not in (claim.visits[-1].note or ""):
        if verdict:
            return verdict
        claim.visits.append(again(next(later)))
        verdict = claim.judge()
    return replace(first, stable=False, note=NOISY)


@dataclass
class _Claim(Generic[_Figure]):
    visits: list[_Figure]
    tolerance: float

    def agree(self, one: Figure, other: Figure, slack: float = 1) -> bool:
        # Where slow helpers were subtracted, even a stable figure's spread exceeds the tolerance.
        spread = min(one.spread, other.spread) if one.stable and other.stable else 0
        return abs(_cycles(one) - _cycles(other)) <= slack * max(
            self.tolerance * max(_cycles(one), 1), spread
        )

    def judge(self) -> _Figure | None:
        stable = sorted((x for x in self.visits if x.stable), key=_cycles)
        lowest = [x for x in stable if self.agree(stable[0], x)]
        usual = [x for x in stable if self.agree(_middle(stable), x)]
        if lowest and is_round(_middle(lowest)):
            # The form can run this fast, so no slower figure will do, however often it is seen.
            if len(lowest) > 1:
                return self._settled(lowest)
        elif len(usual) >= _AGREEING and len(stable) - len(usual) <= _MOST_DISSENTING:
            return self._settled(usual)
        elif not isinstance(self.visits[0], Latency):
            # A throughput is the best rate, so the lowest level holds if it is common.
            if len(self.visits) == _MOST_VISITS and len(lowest) >= _COMMON:
                return self._settled(lowest)
        elif len(self.visits) - len(usual) > _MOST_VISITS - _AGREEING:
            return self._unstable()
        return self._unstable() if len(self.visits) == _MOST_VISITS else None

    def _settled(self, level: list[_Figure]) -> _Figure:
        speeds = [figure := _summary(level)]
        for visit in self.visits:
            if visit.stable and not any(self.agree(speed, visit) for speed in speeds):
                speeds.append(visit)
        return replace(figure, also=tuple(sorted(map(_cycles, speeds[1:]))))

    def _unstable(self) -> _Figure:
        ordered = sorted(self.visits, key=_cycles)
        note = unrepeatable(_cycles(ordered[0]), _cycles(ordered[-1]))
        if self.agree(ordered[0], ordered[-1]):
            note = next((x.note for x in ordered if not x.stable), None) or note
        return replace(_summary(ordered), stable=False, note=note)


def _cycles(figure: Figure) -> float:
    return figure.cycles or 0.0


def _middle(ordered: list[_Figure]) -> _Figure:
    return ordered[(len(ordered) - 1) // 2]


def _summary(ordered: list[_Figure]) -> _Figure:
    middle = _middle([x for x in ordered if x.samples] or ordered)  # A glance has no snippet of its own.
    spread = max(middle.spread, *(abs(_cycles(x) - _cycles(middle)) for x in ordered))
    return replace(middle, spread=round(spread, 3), samples=sum(x.samples for x in ordered))
