"""Figures that name no operand pair or no case, as other tools give them, and what they are held against."""

from collections.abc import Iterable, Mapping

from opbench.results.analysis.gate import is_occasional
from opbench.results.records.readings import Reading
from opbench.results.records.run import LatencyKind
from opbench.targets.figure_names import FULL_SCHEDULER, name_of

ANY = "any"
"""Stands for the input and the output of such a latency."""
LOWEST = "lowest"
HIGHEST = "highest"
UNLIKE = "unlike"
"""The kind of a counterpart that may be another thing than their figure, so that it cannot differ from it."""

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
    return {**figures, **{name: _counterpart(name, other, latencies) for name in wanted}}


def with_cases_for(figures: Mapping[str, Reading], other: Mapping[str, Reading]) -> Mapping[str, Reading]:
    """Where `other` has only a plain figure and `figures` only cases of it, adds the nearest case."""
    found = {}
    for name, theirs in other.items():
        if name in figures or name.endswith(")"):
            continue
        # Where both have cases, those meet each other.
        if (cases := _cases_of(name, figures)) and not _cases_of(name, other):
            nearest = _nearest(cases, theirs)._replace(stable=all(one.stable for one in cases))
            # Values between our fast and our slow ones may well give theirs.
            is_between = min(map(_cycles, cases)) < _cycles(theirs) < max(map(_cycles, cases))
            found[name] = nearest._replace(kind=UNLIKE) if is_between else nearest
    return {**figures, **found} if found else figures


def _cases_of(name: str, figures: Mapping[str, Reading]) -> list[Reading]:
    return [one for x, one in figures.items() if x.startswith(f"{name} (") and not is_occasional(x)]


def _counterpart(name: str, other: Mapping[str, Reading], latencies: Mapping[str, Reading]) -> Reading:
    theirs = other[name]
    bursts = [one for pair, one in latencies.items() if not pair.endswith(f"{FULL_SCHEDULER})")]
    candidates = bursts = bursts or list(latencies.values())
    if name != _SOME_PAIR:
        # The other tool may or may not have tried our special cases, so either range may be the one.
        plain = [one for pair, one in latencies.items() if not pair.endswith(")") and one.cycles is not None]
        stable = [one for one in latencies.values() if one.stable]
        end = min if name == _LOWEST_PAIR else max
        candidates = [end(some, key=_cycles) for some in (plain, bursts, stable) if some]
    nearest = _nearest(candidates, theirs)._replace(stable=all(one.stable for one in bursts))
    if name == _HIGHEST_PAIR or _cycles(nearest) <= _cycles(theirs):
        return nearest
    # A pair with only an upper bound may be as quick as theirs. And the 0 that begins a range such as
    # [0;3] is of an idiom, or of an input that the output does not wait for, which a sweep need not list.
    is_bounded = any(one.kind == LatencyKind.AT_MOST for one in bursts)
    is_no_wait = name == _LOWEST_PAIR and not _cycles(theirs) and _cycles(other.get(_HIGHEST_PAIR, theirs))
    return nearest._replace(kind=UNLIKE) if is_bounded or is_no_wait else nearest


def _nearest(ours: Iterable[Reading], theirs: Reading) -> Reading:
    return min(ours, key=lambda one: abs(_cycles(one) - _cycles(theirs)))


def _cycles(reading: Reading) -> float:
    return reading.cycles or 0.0
