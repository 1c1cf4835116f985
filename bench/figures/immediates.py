"""Finds the values of an immediate that change a form's time, by trying them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from opbench.bench.engine.program import Doubt, FaultError, Timing
from opbench.bench.figures.cases import Earlier, measure_case
from opbench.bench.figures.context import Context, Finding, Measured
from opbench.bench.figures.renamer import DIFFERENT
from opbench.bench.figures.throughput import best_trial
from opbench.results.records.run import Figure, Latency, Throughput
from opbench.snippets.compiled import CaseKey, Code, PairKey, Shape
from opbench.snippets.snippet import NoSnippetError

_HINT = 0.04
"""One value in ten that takes a cycle more moves a mix of them by this share, in a chain of two cycles."""
_OTHER_SPEED = 0.2
"""The share by which a time must differ to be another speed, and not the same in another rhythm."""

_Trial = Callable[[tuple[int, ...]], Code]
"""A snippet with its instances taking turns among these values, or with the usual one if there are none."""


def immediate_variants(context: Context, earlier: Earlier, plain: Sequence[Figure]) -> Iterator[Finding]:
    """A variant for the first value of each other speed. All are tried in one block before any is alone."""
    values, each = context.code.outline.immediates, context.timer.tasks.each
    if not values:
        return
    trials = [partial(_parallel, context, best_trial(context, CaseKey())[0].place), *_chains(context, plain)]
    timings = [x for x in each(partial(_times, context, values), trials) if x]
    yield Finding(is_disturbed=any(x.doubt is Doubt.NEIGHBOUR for row in timings for x in row))
    classes: list[tuple[list[float], list[int]]] = []
    for at, value in enumerate((None, *values)):
        speeds = [row[at].cycles for row in timings if len(row) > len(values)]
        known = next((members for theirs, members in classes if not any(map(_differ, theirs, speeds))), None)
        if known is None:
            classes.append((speeds, known := []))
        known += [] if value is None else [value]
    yield from each(partial(_variant, context, earlier, plain), [members for _, members in classes[1:]])


def _parallel(context: Context, place: int, values: tuple[int, ...]) -> Code:
    return context.code.varied(place, values) if values else context.code.parallel(CaseKey())[place]


def _chains(context: Context, plain: Sequence[Figure]) -> Iterator[_Trial]:
    """The chain of the first pair that has one. A chain through memory has speeds of its own."""
    for figure in plain:
        if isinstance(figure, Latency) and figure.cycles:
            pair = PairKey(CaseKey(), figure.source, figure.destination)
            if not context.code.chain(pair, Shape()).code.has_stores:
                yield partial(_chain, context, pair)
                return


def _chain(context: Context, pair: PairKey, values: tuple[int, ...]) -> Code:
    return context.code.chain(pair, Shape(immediates=values)).code


def _times(context: Context, values: tuple[int, ...], trial: _Trial) -> list[Timing]:
    """With the usual value and then each of the others; or, if they make no difference, with all at once."""
    timer = context.timer
    with suppress(FaultError, NoSnippetError):
        usual, mixed = timer.tasks.each(lambda some: timer.time(trial(some)), [(), values])
        hint = max(min(_HINT * usual.cycles, DIFFERENT / len(values)), timer.tolerance * usual.cycles)
        if abs(mixed.cycles - usual.cycles) <= hint + usual.spread or usual.doubt or mixed.doubt:
            return [usual, mixed][: len(values)]
        return [usual, *timer.tasks.each(lambda value: timer.time(trial((value,))), values)]
    return []


def _differ(one: float, other: float) -> bool:
    return abs(one - other) > min(_OTHER_SPEED * min(one, other), max(DIFFERENT, other / 20))


def _variant(context: Context, earlier: Earlier, plain: Sequence[Figure], values: Sequence[int]) -> Finding:
    found = [
        x for x in measure_case(context, earlier, CaseKey(immediate=values[0])) if isinstance(x, Measured)
    ]
    usual = {_ends(figure): figure for figure in plain}
    # A chain through memory has speeds of its own, whatever the immediate.
    telling = found[:1] if context.code.parallel(CaseKey())[0].has_stores else found
    if not any(_stands_out(figure, usual.get(_ends(figure))) for figure, _ in telling):
        return Finding(is_disturbed=any(doubt is Doubt.NEIGHBOUR for _, doubt in found))
    figures = [figure for figure, _ in found]
    if values[1:] and not figures[0].note:
        figures[0] = replace(figures[0], note=f"likewise with {', '.join(map(str, values[1:]))}")
    return Finding(tuple(figures), is_disturbed=any(doubt is Doubt.NEIGHBOUR for _, doubt in found))


def _ends(figure: Figure) -> tuple[str, str] | None:
    return (figure.source, figure.destination) if isinstance(figure, Latency) else None


def _stands_out(figure: Figure, usual: Figure | None) -> bool:
    if not usual or not usual.stable or not figure.stable:
        return False
    one = figure.cycles or 0
    other = min((usual.cycles or 0, *usual.also), key=lambda speed: abs(speed - one))
    return _differ(one, other) if isinstance(figure, Throughput) else abs(one - other) >= DIFFERENT
