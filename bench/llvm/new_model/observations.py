"""What a run says of each form in LLVM's terms, and how far a cost is from that."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from opbench.bench.llvm import idioms
from opbench.bench.llvm.generated import Opcode
from opbench.bench.llvm.patch.evidence import MOST_CYCLES, ordinary
from opbench.bench.llvm.resources import Uses
from opbench.results.analysis.comparison import floor_of
from opbench.results.analysis.predictions import (
    Prediction,
    least_within,
    matching_latency,
    matching_throughput,
)
from opbench.results.analysis.unpaired import ANY
from opbench.results.records.run import FormResult, Latency, LatencyKind, burst_latencies, is_trapped
from opbench.targets.figure_names import is_full_scheduler

_LOAD_SLACK = 2.5
"""A result may take this much longer from the address than the load and the operation do apart."""
_BOUND_SLACK = 1.25
"""A pair that is this little below a bound is still the form's slowest."""
_UNSEEN = 0.5
"""The loss for a value that follows from others, and that no chain can show to be wrong."""
_MOST_DOUBLINGS = 5
_FAST_VALUES = "fast values"
_SLOW_CYCLES = 0.9
_EXACT_CYCLES = 30
"""A shorter latency is known to the cycle."""


class Range(NamedTuple):
    """The values that agree with a figure."""

    low: float
    high: float
    best: float | None
    """None for a bound, which says too little to replace a value that lies within it."""

    def choice(self, inherited: float) -> float:
        if self.best is not None:
            return self.best
        return inherited if self.low <= inherited <= self.high else self.high


@dataclass(frozen=True, slots=True)
class Observation:
    latency: Range | None = None
    rate: Range | None = None
    uses: Uses | None = None
    """Its ports, if they can be believed."""
    uops: int | None = None
    executes: bool = False
    """It is known to take a pipe."""
    in_full_scheduler: int = 0


class Judge:
    """The loss of a value: 0 if it agrees, or else 1, and 1 more for each doubling that it is off."""

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._floors = floor_of("latency") + 1e-9, floor_of("throughput") + 1e-9

    def latency(self, wanted: Range | None, value: float) -> float:
        is_exact = value < _EXACT_CYCLES
        return self._loss(wanted, value, max(self._floors[0], 0 if is_exact else self._threshold * value), 1)

    def rate(self, wanted: Range | None, value: float) -> float:
        return self._loss(wanted, value, max(self._floors[1], self._threshold * value), 0.01)

    def _loss(self, wanted: Range | None, value: float, slack: float, offset: float) -> float:
        if wanted is None:
            return 0.0
        is_within = wanted.low - slack <= value <= wanted.high + slack
        best = wanted.choice(value)
        if is_within and (wanted.best is None or abs(value - best) <= slack):
            return 0.0
        doublings = min(abs(math.log2((value + offset) / (best + offset))), _MOST_DOUBLINGS)
        return (1 + doublings) * (_UNSEEN if is_within else 1)


def observe(
    form: FormResult,
    opcode: Opcode,
    load: int,
    uses: Uses | None,
    uops: float | None,
    is_paired: Callable[[FormResult], bool],
) -> Observation:
    """`load` is what the model allows for its load, if its registers are read that much later."""
    if is_trapped(form):
        return Observation()
    is_eliminated = idioms.is_eliminated(form)
    latency = Range(0, 0, 0) if is_eliminated else _latency(form, opcode, load)
    full = (x.cycles or 0 for x in form.latency if is_full_scheduler(x.variant) and x.stable)
    rate = _rate(form, is_paired)
    is_slow = bool(latency and latency.low >= 0.5) or bool(rate and rate.low > _SLOW_CYCLES)
    return Observation(
        latency=latency,
        rate=rate,
        uses=() if is_eliminated else uses,
        uops=None if uops is None else min(round(uops), MOST_CYCLES),
        executes=bool(uses) or (uses is None and is_slow and not is_eliminated),
        in_full_scheduler=0 if opcode.loads else round(max(full, default=0)),
    )


def _rate(form: FormResult, is_paired: Callable[[FormResult], bool]) -> Range | None:
    rates = ordinary(form.throughput)
    rate = matching_throughput(replace(form, throughput=rates), Prediction(latency=0, throughput=0, uops=0))
    if not (rate and rate.cycles and rate.stable and rate.cycles <= MOST_CYCLES):
        return None
    cycles = round(rate.cycles, 2)
    if rate.breaker:
        least = 0 if is_paired(form) else least_within(rate)
        # Beside a slow form, its helpers are a small share.
        return Range(least, cycles, cycles if least > _SLOW_CYCLES else None)
    return Range(cycles, cycles, cycles)


def _latency(form: FormResult, opcode: Opcode, load: int) -> Range | None:
    pairs = ordinary(burst_latencies(form))
    slowest = Prediction(latency=MOST_CYCLES, throughput=0, uops=0, loads=opcode.loads, stores=opcode.stores)
    matched = matching_latency(replace(form, latency=pairs), slowest)
    if matched is None or not matched.stable or (matched.cycles or 0) > MOST_CYCLES:
        return None
    # Where slow values give only a bound, fast ones show how near it is.
    faster = (x for x in form.latency if x.variant == _FAST_VALUES and x.kind is LatencyKind.EXACT)
    pairs = tuple(x for x in (*pairs, *faster) if x.variant in (matched.variant, _FAST_VALUES) and x.stable)
    pairs = tuple(x for x in pairs if x.variant == matched.variant or matched.kind is LatencyKind.AT_MOST)
    if not (opcode.loads or matched.source.endswith(".base")):
        return _slowest(pairs)
    whole = _slowest([pair for pair in pairs if pair.source == matched.source])
    memory = matched.source.removesuffix(".base")
    own = _slowest([x for x in pairs if x.source.partition(".")[0] != memory and x.source != ANY])
    # LLVM's latency is the load's and the operation's, and a ReadAdvance takes the load's off for registers.
    if whole and whole.best is None and own and own.best is not None:
        if not load:
            return whole._replace(low=max(whole.low, min(own.best, whole.high)))
        total = own.best + load
        if whole.low <= total <= whole.high and (
            whole.high - total < _LOAD_SLACK or _has_operand(pairs, memory)
        ):
            return whole._replace(best=total)
    return whole


def _has_operand(pairs: Sequence[Latency], memory: str) -> bool:
    """Whether a register goes through the operation, and is not just merged into the result."""
    sources = {pair.source for pair in pairs if pair.kind is LatencyKind.EXACT and (pair.cycles or 0) > 1.5}
    return any(not source.startswith(memory) for source in sources)


def _slowest(pairs: Sequence[Latency]) -> Range | None:
    exact = max((x.cycles or 0.0 for x in pairs if x.kind is LatencyKind.EXACT), default=None)
    bounds = [x for x in pairs if x.kind is LatencyKind.AT_MOST]
    # A mask only selects what the operation gives, and its chain has the slowest of helpers.
    if exact is not None:
        bounds = [x for x in bounds if not x.source.endswith(".mask") or least_within(x) > exact]
    bound = max(bounds, key=lambda pair: pair.cycles or 0.0, default=None)
    if exact is not None and (bound is None or (bound.cycles or 0.0) <= exact + _BOUND_SLACK):
        # A model has whole cycles, so those of a fraction are the nearest that it can come.
        return Range(round(exact), round(exact), round(exact))
    if bound is None:
        return None
    high = math.floor((bound.cycles or 0.0) + 0.2)
    return Range(min(max(round(exact or 0), math.ceil(least_within(bound))), high), high, None)
