"""Joins two results for one form, the second of which was measured since the first was in doubt."""

from typing import TypeVar

from msgspec.structs import replace

from opbench.bench.engine.program import Doubt
from opbench.bench.figures.infer import UNSEARCHED
from opbench.results.records.run import Figure, FormResult, Status, figure_name

_SAME_SHARE, _SAME_CYCLES = 0.05, 0.03

_Figure = TypeVar("_Figure", bound=Figure)


def open_figures(result: FormResult) -> int:
    return sum([not x.stable for x in (*result.latency, *result.throughput)]) + (UNSEARCHED in result.gaps)


def merged(old: FormResult, new: FormResult) -> FormResult:
    if new.status is not Status.MEASURED:
        return old
    # Which variants there are is known only to a look that no neighbour disturbed.
    shape, other = (old, new) if UNSEARCHED in new.gaps and UNSEARCHED not in old.gaps else (new, old)
    known = {figure_name(x): x for x in (*other.latency, *other.throughput)}

    def better(figure: _Figure) -> _Figure:
        rival = known.get(figure_name(figure))
        if not isinstance(rival, type(figure)):
            return figure
        return _better(rival, figure) if shape is new else _better(figure, rival)

    latency, throughput = tuple(map(better, shape.latency)), tuple(map(better, shape.throughput))
    return replace(old, latency=latency, throughput=throughput, gaps=shape.gaps, traits=shape.traits)


def _better(old: _Figure, new: _Figure) -> _Figure:
    """A stable figure stands, unless a quiet look contradicts it: the code then has two speeds."""
    fast, slow = sorted((old, new), key=lambda figure: figure.cycles or 0)
    low, high = fast.cycles or 0, slow.cycles or 0
    were_quiet = all(x.stable or Doubt.SPEEDS.value in (x.note or "") for x in (old, new))
    if not were_quiet or high - low <= max(_SAME_SHARE * low, _SAME_CYCLES + old.spread + new.spread):
        return old if old.stable else new
    is_same_code = fast.cycles and old.snippet == new.snippet
    return replace(fast, also=tuple(sorted({*fast.also, high}))) if is_same_code else fast
