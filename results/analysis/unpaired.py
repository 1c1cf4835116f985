"""Latencies that name no operand pair, as other tools give them, and what they are compared with."""

from collections.abc import Mapping

from opbench.results.records.readings import Reading
from opbench.results.records.run import LatencyKind
from opbench.targets.figure_names import FULL_SCHEDULER, name_of

ANY = "any"
"""Stands for the input and the output of such a latency."""
LOWEST = "lowest"
HIGHEST = "highest"

_SOME_PAIR, _LOWEST_PAIR, _HIGHEST_PAIR = (name_of((ANY, ANY), end) for end in (None, LOWEST, HIGHEST))


def with_unpaired_of(figures: Mapping[str, Reading], other: Mapping[str, Reading]) -> Mapping[str, Reading]:
    """A form's figures, and a counterpart for each unpaired latency that only `other` has."""
    wanted = [name for name in (_SOME_PAIR, _LOWEST_PAIR, _HIGHEST_PAIR) if name in other]
    if not wanted:
        return figures
    latencies = {name: one for name, one in figures.items() if name.startswith("latency")}
    # A range and a lone latency of an unknown pair say too little about each other.
    if not latencies or any(name.startswith(_SOME_PAIR) for name in latencies):
        return figures
    return {**figures, **{name: _counterpart(name, other[name], latencies) for name in wanted}}


def _counterpart(name: str, theirs: Reading, latencies: Mapping[str, Reading]) -> Reading:
    everything = [one for pair, one in latencies.items() if not pair.endswith(f"{FULL_SCHEDULER})")]
    if name == _SOME_PAIR:
        candidates = everything
    else:
        # The other tool may or may not have tried our special cases, so either range may be the one.
        plain = [one for pair, one in latencies.items() if not pair.endswith(")") and one.cycles is not None]
        end = min if name == _LOWEST_PAIR else max
        candidates = [end(some, key=_cycles) for some in (plain, everything) if some]
        candidates += [end([x for x in latencies.values() if x.stable] or everything, key=_cycles)]
    nearest = min(candidates, key=lambda one: abs(_cycles(one) - _cycles(theirs)))
    bounded = any(one.kind == LatencyKind.AT_MOST for one in everything)
    if bounded and name != _HIGHEST_PAIR and _cycles(nearest) > _cycles(theirs):
        # A pair with only an upper bound may be as quick as theirs.
        nearest = nearest._replace(kind=LatencyKind.AT_MOST.value)
    return nearest._replace(stable=all(one.stable for one in everything))


def _cycles(reading: Reading) -> float:
    return reading.cycles or 0.0
