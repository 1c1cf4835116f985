"""The programs that the forms of one signature may be given: blocks to loop, and chains to run in bursts."""

import math
from collections.abc import Callable
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple, Self
from weakref import proxy

from msgspec import Struct
from msgspec.structs import replace

from opbench.bench.engine.program import Setup
from opbench.snippets.compiled import CaseKey, CaseOutline, ChainCode, Code, Helper, PairKey, Shape
from opbench.snippets.compiler import Compiler
from opbench.snippets.form_code import Library
from opbench.snippets.snippet import NoSnippetError
from opbench.snippets.template import Piece, Template

_SHORTEST_BURST = 6
"""Instructions. Fewer may hide behind the loop's own."""
_LINKS_APART = 4
"""Two bursts differ by a multiple of this. A core retires in groups, which can make every fourth link seem
a cycle longer and the next a cycle shorter."""
_FULL_BURSTS = 4, 12
"""Times the longest burst that stays on the line. These fill any scheduler."""
_WINDOWS, _FIRST_LINKS = 3, 2
_PROBE_LENGTH = 2
"""Every chain with a helper rests on its probe, which is worth longer runs."""
_KEPT_SIGNATURES = 48
LEAST_CHAIN = 0.7
"""Cycles. Code that adds less to a chain is eliminated, or is not in the chain at all."""


class Experiment(Struct, eq=False, dict=True):
    name: str
    """Tells it from a form's others, in a recording too."""
    code: Code
    setup: Setup
    piece: Piece | None = None
    """For each form to fill in. A helper's probe has none, since it is the same for all."""

    @cached_property
    def roughly(self) -> Self:
        """For a time that only decides what else to measure."""
        return replace(self, name=f"{self.name} roughly", setup=replace(self.setup, length=1, below=math.inf))


class Probe(NamedTuple):
    helper: Helper
    share: float
    """How many of it an instance has."""
    burst: Experiment | None
    """None if it cannot be timed alone."""
    full: Experiment | None
    """For a delay in a burst that is too long to stay on the line."""


class Chain(Experiment, kw_only=True):
    about: ChainCode
    probes: list[Probe]
    longest_burst: int
    delays: int

    @cached_property
    def in_full_scheduler(self) -> "Chain":
        return self.with_bursts("full", _full_bursts(self.code, self.longest_burst))

    @cached_property
    def windows(self) -> list["Chain"]:
        """Pairs of short bursts, each a block further on than the last."""
        first, apart = math.ceil(_FIRST_LINKS / self.code.instances), _blocks_apart(self.code)
        return [self.with_bursts(f"window {n}", (n, n + apart)) for n in range(first, first + _WINDOWS)]

    def with_bursts(self, name: str, bursts: tuple[int, int]) -> "Chain":
        setup = replace(self.setup, bursts=bursts, below=0, result=None)
        return replace(self, name=f"{self.name} {name}", setup=setup)


@lru_cache(_KEPT_SIGNATURES)
def as_long_as(chain: Chain, other: Chain) -> Chain:
    """With as many links in its bursts, so that they fill the scheduler alike."""
    assert other.setup.bursts
    few, many = (x * other.code.instances // chain.code.instances for x in other.setup.bursts)
    return chain.with_bursts("lengthened", (few, many))


def bursts_of(code: Code, longest: int) -> tuple[int, int]:
    """The blocks in a short and a long burst: as far apart as fits in `longest` instructions."""
    first, apart = math.ceil(_SHORTEST_BURST / code.instructions), _blocks_apart(code)
    return first, first + apart * max(1, (longest // code.instructions - first) // apart)


def _blocks_apart(code: Code) -> int:
    return math.lcm(_LINKS_APART, code.instances) // code.instances


def _full_bursts(code: Code, longest: int) -> tuple[int, int]:
    first = math.ceil(_FULL_BURSTS[0] * longest / code.instructions)
    return first, first * _FULL_BURSTS[1] // _FULL_BURSTS[0]


def setup_of(compiler: Compiler, code: Code, expects_round: bool = True) -> Setup:
    units, state = (int(code.touched_units, 16), int(code.live_units, 16)), compiler.state(code.contents)
    return Setup(code.instructions, code.instances, *units, state, code.memory, expects_round=expects_round)


class Catalogue:
    """Makes each signature's experiments once."""

    def __init__(self, library: Library, longest_burst: int) -> None:
        self.library, self.longest_burst = library, longest_burst
        self.of = lru_cache(_KEPT_SIGNATURES)(partial(Experiments, self))
        self._probes: dict[Helper, tuple[Experiment | None, Experiment | None]] = {}

    def probes(self, helper: Helper, make: Callable[[], Code]) -> tuple[Experiment | None, Experiment | None]:
        """In a short burst, and in a full scheduler."""
        if helper not in self._probes:
            try:
                code = self.library.probe(helper, make)
            except NoSnippetError:
                return self._probes.setdefault(helper, (None, None))
            setup = replace(setup_of(self.library.compiler, code), length=_PROBE_LENGTH)
            short, full = (
                replace(setup, bursts=x(code, self.longest_burst)) for x in (bursts_of, _full_bursts)
            )
            kind = helper.kind
            self._probes[helper] = Experiment(kind, code, short), Experiment(f"{kind} full", code, full)
        return self._probes[helper]


class Experiments:
    """Those of one signature. Where there is no such code, a method gives the reason."""

    def __init__(self, catalogue: Catalogue, template: Template) -> None:
        self._catalogue, self._compiler, self._template = catalogue, catalogue.library.compiler, template
        self.outline, own, kind = template.outline, proxy(self), Experiments  # A cycle is seldom collected.
        self.case, self.loops = cache(partial(kind._case, own)), cache(partial(kind._loops, own))
        self.varied, self.chain = cache(partial(kind._varied, own)), cache(partial(kind._chain, own))

    def _case(self, key: CaseKey) -> CaseOutline | None:
        try:
            return self._template.case(key)
        except NoSnippetError:
            return None

    def _loop(self, name: str, piece: Piece) -> Experiment:
        return Experiment(name, piece.code, setup_of(self._compiler, piece.code), piece)

    def _loops(self, key: CaseKey) -> list[Experiment] | str:
        try:
            return [self._loop(f"{key[:]} {at}", x) for at, x in enumerate(self._template.parallel(key))]
        except NoSnippetError as error:
            return str(error)

    def _varied(self, place: int, immediates: tuple[int, ...]) -> Experiment | str:
        try:
            return self._loop(f"{place} {immediates}", self._template.varied(place, immediates))
        except NoSnippetError as error:
            return str(error)

    def _chain(self, pair: PairKey, shape: Shape) -> Chain | str:
        try:
            piece, about = self._template.chain(pair, shape)
        except NoSnippetError as error:
            return str(error)
        code, longest = piece.code, self._catalogue.longest_burst
        bursts, probes = bursts_of(code, longest), []
        for helper, count in about.helpers:
            short, full = self._catalogue.probes(helper, partial(self._template.probe, pair, shape, helper))
            may_be_late = helper.is_delay and bursts[1] * code.instructions > longest
            probes.append(Probe(helper, count / code.instances, short, full if may_be_late else None))
        result = self._compiler.target.registers[about.result] if pair.case.shared and about.result else None
        # A link that outruns its delays, or takes under a cycle, shows only that there is no chain.
        below = 1.5 * shape.delays or LEAST_CHAIN * (not code.has_stores)
        length = 1 + shape.delays // 4  # What is left after the delays must be as sharp as any latency.
        setup = replace(
            setup_of(self._compiler, code), bursts=bursts, length=length, below=below, result=result
        )
        name = f"{pair.case[:]} {pair.source} {pair.destination} {shape[:]}"
        return Chain(
            name, code, setup, piece, about=about, probes=probes, longest_burst=longest, delays=shape.delays
        )
