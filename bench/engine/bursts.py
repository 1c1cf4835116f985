"""How long a burst may be on this core, found by timing."""

from collections.abc import Sequence

from opbench.bench.engine.buffer import Staged
from opbench.bench.engine.engine import Engine
from opbench.bench.engine.program import Setup, Timing
from opbench.bench.engine.sampler import Sampler
from opbench.snippets.dataflow import usage
from opbench.targets import registry

_FIRST, _LENGTHS = 4, (24, 36, 48, 72)
_ON_THE_LINE = 1.06
_ROOM = 2 / 3
"""Of the longest that stays on the line, since many instructions are more than one µop."""


def longest_burst(sampler: Sampler, engine: Engine[Staged]) -> int:
    """In instructions. Past that, a chain's links may wait in a full scheduler, and start late."""
    harness, programs = sampler.harness, []
    for link in (harness.cycle, harness.vector_cycle):
        block, state = registry.host().encode(link) or b"", harness.pack_state({})
        setups = (Setup(1, 1, *usage([link]), state, bursts=(_FIRST, n), length=2) for n in _LENGTHS)
        programs += [sampler.stage(block, setup) for setup in setups]
    series = engine.start(programs)
    timings = engine.first_timings(series)
    engine.table.remove(series)
    slopes = [x.cycles if isinstance(x, Timing) and not x.doubt else 0 for x in timings]
    return round(_ROOM * min(on_the_line(slopes[: len(_LENGTHS)]), on_the_line(slopes[len(_LENGTHS) :])))


def on_the_line(slopes: Sequence[float]) -> int:
    """The longest of the lengths up to which every slope is that of the first. One that is unknown is 0."""
    late = (at for at, slope in enumerate(slopes) if not 0 < slope <= _ON_THE_LINE * slopes[0])
    return _LENGTHS[max(next(late, len(slopes)) - 1, 0)]
