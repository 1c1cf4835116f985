"""Times odd figures again, later, since samples that are taken together can agree on an accident.

A core can settle into a slower rhythm and keep it for milliseconds. A figure that its plainest limits
explain, such as 3 cycles or three a cycle, is not from such a state. Any other must prove itself.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from opbench.bench.timer import NOISY
from opbench.results.records import Figure, FormResult, Latency, figure_name

_AGREEING, _MOST_DISSENTING, _MOST_VISITS = 5, 1, 8
_WHOLE_CYCLES, _WHOLE_SHARE = 0.04, 0.003
_EVEN_RATE = 0.015
_MOST_ROUND_THROUGHPUT = 4
"""Above this, a time is too likely to be near a whole number by chance."""

Again = Callable[[int], Figure]
"""Measures a figure once more. It is told how many visits there have been."""


def is_round(figure: Figure) -> bool:
    """Whether it is a whole number of cycles, or of instructions a cycle."""
    cycles = figure.cycles
    if not cycles:
        return True
    if isinstance(figure, Latency):
        return abs(cycles - round(cycles)) <= _WHOLE_CYCLES + _WHOLE_SHARE * cycles
    rate = max(cycles, 1 / cycles)
    return round(cycles) <= _MOST_ROUND_THROUGHPUT and abs(rate / round(rate) - 1) <= _EVEN_RATE


@dataclass
class Suspect:
    again: Again
    visits: list[Figure]
    tolerance: float
    verdict: Figure | None = None

    def visit(self) -> None:
        """Sets the verdict once there is one."""
        seen = self.again(len(self.visits))
        self.visits.append(seen)
        stable = sorted((x for x in self.visits if x.stable), key=_cycles)
        middle = _cycles(stable[(len(stable) - 1) // 2]) if stable else 0.0
        reach = self.tolerance * max(middle, 1)
        agreeing = [x for x in stable if abs(_cycles(x) - middle) <= reach]
        can_agree = len(agreeing) + _MOST_VISITS - len(self.visits) >= _AGREEING
        if seen.stable and is_round(seen) and _cycles(seen) <= _cycles(stable[0]) + reach:
            self.verdict = seen
        elif len(stable) - len(agreeing) > _MOST_DISSENTING or not can_agree:
            self.verdict = self._unstable()
        elif len(agreeing) >= _AGREEING:
            self.verdict = self._spread_over(agreeing)

    def _unstable(self) -> Figure:
        ordered = sorted(self.visits, key=_cycles)
        least, most = _cycles(ordered[0]), _cycles(ordered[-1])
        note = f"it read from {least:.2f} to {most:.2f} at different times"
        if most - least <= self.tolerance * max(most, 1):
            note = next((x.note for x in ordered if not x.stable), None) or note
        return replace(self._spread_over(ordered), stable=False, note=note)

    def give_up(self) -> None:
        self.verdict = replace(self.visits[0], stable=False, note=NOISY)

    @staticmethod
    def _spread_over(ordered: list[Figure]) -> Figure:
        middle = ordered[(len(ordered) - 1) // 2]
        spread = max(middle.spread, *(abs(_cycles(x) - _cycles(middle)) for x in ordered))
        return replace(middle, spread=round(spread, 3), samples=sum(x.samples for x in ordered))


class Measured(NamedTuple):
    """A form's first figures, and those of them that are yet to prove themselves."""

    result: FormResult
    suspects: tuple[Suspect, ...] = ()

    def confirmed(self) -> FormResult:
        verdicts = {figure_name(x.visits[0]): x.verdict for x in self.suspects}

        def final(figures: Iterable[Figure]) -> tuple[Any, ...]:
            return tuple(verdicts.get(figure_name(figure)) or figure for figure in figures)

        result = self.result
        return replace(result, latency=final(result.latency), throughput=final(result.throughput))


def suspect_of(figure: Figure, again: Again, tolerance: float) -> list[Suspect]:
    """None for a figure that is round, or that another visit would not help."""
    return (
        []
        if (figure.stable and is_round(figure)) or figure.note == NOISY
        else [Suspect(again, [figure], tolerance)]
    )


def _cycles(figure: Figure) -> float:
    return figure.cycles or 0.0
