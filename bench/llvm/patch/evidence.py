"""Which values a measured form may set in a model, and whether a value suits it."""

from collections.abc import Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple, TypeVar

from msgspec import structs

from opbench.results.analysis.comparison import Verdict, judge
from opbench.results.analysis.faults import error_size
from opbench.results.analysis.predictions import Prediction, matching_latency, matching_throughput
from opbench.results.analysis.unpaired import ANY, HIGHEST, LOWEST
from opbench.results.records.readings import Reading, reading_of
from opbench.results.records.run import (
    Figure,
    FormResult,
    Latency,
    LatencyKind,
    Throughput,
    burst_latencies,
    is_trapped,
)

F = TypeVar("F", bound=Figure)

_ELIMINATED_MOVE = "eliminated move"
_ORDINARY_CASES = (None, LOWEST, HIGHEST, "slow values")
_IDIOMS = ("same register", "false dependency")
# A bound includes a helper's share that is not known exactly, which is small. So a pair that is further
# below a bound than this, as the merge into a conversion's output is, is not the form's slowest.
_BOUND_SLACK, _LOAD_SLACK = 1, 2
_ERROR_LEFT = 0.4
MOST_CYCLES = 4000
"""LLVM keeps cycles and µops in 13 to 16 bits."""


class Axis(StrEnum):
    UOPS = "uops"
    LATENCY = "latency"
    THROUGHPUT = "throughput"


class Obstacle(StrEnum):
    """Why a disagreement was left alone."""

    BOUND = "only an upper bound was measured"
    UNSTABLE = "the figure is unstable, or has a caveat"
    IDIOM = "it is an idiom or an eliminated move, which LLVM models apart"
    TRAPPED = "a hypervisor or the kernel may have trapped it"
    ODDITY = "it is a system or microcoded instruction, which LLVM does not model"
    FLAGS = "the model has the latency of its result, and only its flags come later"
    TWO_SPEEDS = "it ran at several speeds, and the model has one of them"
    LOAD = "its load's part is unknown, or differs from the model's ReadAdvance"
    FRACTION = "no whole number of cycles on the model's resources gives the figure"
    PORTS = "no resource of the model is like the ports that it runs on"
    RIVALS = "other forms of the same opcode measure otherwise"
    FORWARDED = "a ReadAdvance names its write, so its class cannot be split"
    SOURCE = "its definition is too indirect to edit"
    VARIANT = "C++ code picks the variant of its class"
    PROOF = "llvm-tblgen made something else of the change"


class Load(NamedTuple):
    cycles: int
    """What the model allows for a form's load."""
    is_advanced: bool
    """Its class reads the registers that much later, through a ReadAdvance."""


class Evidence:
    def __init__(
        self, form: FormResult, prediction: Prediction, load: Load, threshold: float, is_guess: bool = False
    ) -> None:
        """`is_guess` says that the form may have another variant of its class."""
        self.form, self.prediction, self._threshold = form, prediction, threshold
        self._misses: dict[tuple[Axis, float], float] = {}
        rate = matching_throughput(structs.replace(form, throughput=ordinary(form.throughput)), prediction)
        self._other_rates = rate.also if rate else ()
        found = {
            Axis.UOPS: Obstacle.BOUND if form.uops is None else form.uops,
            Axis.LATENCY: _latency(form, prediction, load),
            Axis.THROUGHPUT: _throughput(rate),
        }
        # A plain instruction that the model only has a placeholder for is worth a class, given its latency.
        is_plain = not prediction.side_effects and not isinstance(found[Axis.LATENCY], Obstacle)
        bars = {
            Obstacle.TRAPPED: is_trapped(form),
            Obstacle.ODDITY: prediction.is_placeholder and not is_plain,
            Obstacle.IDIOM: _ELIMINATED_MOVE in form.traits,
            Obstacle.VARIANT: is_guess,
        }
        if bar := next(filter(bars.get, bars), None):
            found = dict.fromkeys(found, bar)
        self.obstacles = {axis: one for axis, one in found.items() if isinstance(one, Obstacle)}
        self.wanted: dict[Axis, float] = {}
        for axis, value in found.items():
            if isinstance(value, Obstacle):
                continue
            if value > MOST_CYCLES or not (axis is Axis.THROUGHPUT or self.is_near(round(value), value)):
                self.obstacles[axis] = Obstacle.FRACTION
            else:
                self.wanted[axis] = value if axis is Axis.THROUGHPUT else round(value)

    @property
    def may_be_eliminated(self) -> bool:
        """A table marks no move as such, but gives it a latency of nothing."""
        is_free = any(pair.source == ANY and pair.cycles == 0 for pair in self.form.latency)
        return is_free and not (self.prediction.loads or self.prediction.stores)

    def original(self, axis: Axis) -> float:
        value: float = getattr(self.prediction, axis)
        return value

    def is_near(self, value: float, measured: float) -> bool:
        return judge("", _exact(value), _exact(measured), self._threshold) is Verdict.SAME

    def supports(self, axis: Axis, value: float) -> bool:
        """Any speed that it ran at will do, so that a form with two gets no class of its own."""
        if axis not in self.wanted:
            return False
        others = self._other_rates if axis is Axis.THROUGHPUT else ()
        return any(self.is_near(value, measured) for measured in (self.wanted[axis], *others))

    def is_approached(self, axis: Axis, value: float) -> bool:
        """No resource takes 1.07 cycles, but 1 is far better than 0.5."""
        wanted = self.wanted.get(axis)
        if wanted is None or axis is not Axis.THROUGHPUT:
            return False
        return error_size(value, wanted) < error_size(self.original(axis), wanted) * _ERROR_LEFT

    def needs_mending(self, axis: Axis, value: float) -> bool:
        """A load's latency may be known from its registers where `check` has only a bound to compare."""
        is_wrong = axis in self.wanted and not self.is_near(value, self.wanted[axis])
        return is_wrong and self._verdict(axis, value)[0] is not Verdict.SAME

    def miss(self, axis: Axis, value: float) -> float:
        """The size of the disagreement that `check` would report, or 0."""
        if (axis, value) not in self._misses:
            verdict, measured = self._verdict(axis, value)
            differs = verdict in (Verdict.SLOWER, Verdict.FASTER)
            self._misses[axis, value] = error_size(value, measured) if differs else 0.0
        return self._misses[axis, value]

    def is_worse(self, axis: Axis, value: float) -> bool:
        old = self.original(axis)
        return value != old and (
            self.miss(axis, value) > self.miss(axis, old)
            or (self.supports(axis, old) and not self.supports(axis, value))
        )

    def _verdict(self, axis: Axis, value: float) -> tuple[Verdict, float]:
        if axis is Axis.UOPS:
            reading = None if self.form.uops is None else _exact(self.form.uops)
        else:
            figure = (
                matching_latency(self.form, replace(self.prediction, latency=int(value)))
                if axis is Axis.LATENCY
                else matching_throughput(self.form, replace(self.prediction, throughput=value))
            )
            reading = reading_of(figure) if figure else None
        if reading is None:
            return Verdict.UNDECIDED, 0.0
        return judge(axis, _exact(value), reading, self._threshold, False), reading.cycles or 0.0


def _exact(cycles: float) -> Reading:
    return Reading(cycles, 0.0, True, LatencyKind.EXACT.value)


def ordinary(figures: Sequence[F]) -> tuple[F, ...]:
    """Some forms, such as a branch, have only special cases."""
    valued = [figure for figure in figures if figure.cycles is not None and figure.variant not in _IDIOMS]
    return tuple([figure for figure in valued if figure.variant in _ORDINARY_CASES] or valued)


def _is_doubtful(figure: Figure) -> bool:
    return not figure.stable or (bool(figure.note) and not _is_bound(figure))


def _is_bound(figure: Figure) -> bool:
    return reading_of(figure).kind == LatencyKind.AT_MOST


def _throughput(rate: Throughput | None) -> float | Obstacle:
    if rate is None or rate.cycles is None:
        return Obstacle.IDIOM
    return Obstacle.UNSTABLE if _is_doubtful(rate) else Obstacle.BOUND if _is_bound(rate) else rate.cycles


def _latency(form: FormResult, prediction: Prediction, load: Load) -> float | Obstacle:
    usual = ordinary(burst_latencies(form))
    matched = matching_latency(structs.replace(form, latency=usual), prediction)
    if matched is None:
        return Obstacle.IDIOM
    pairs = [pair for pair in usual if pair.variant == matched.variant]
    if not prediction.loads and not matched.source.endswith(".base"):
        slowest = _slowest(pairs, prediction.latency)
        result = _slowest([pair for pair in pairs if not pair.destination.startswith("flags")], 0)
        if isinstance(slowest, Obstacle) or isinstance(result, Obstacle):
            return slowest
        return Obstacle.FLAGS if round(result) == prediction.latency < round(slowest) else slowest
    if matched.source == ANY:
        addresses, registers = pairs, [pair for pair in usual if pair.variant == LOWEST]
        lowest = min(pair.cycles or 0.0 for pair in usual)
        # A table's range shows the load only if it is wide enough to hold both a register and the address.
        if load.cycles and (matched.cycles or 0.0) - lowest < load.cycles - _LOAD_SLACK - 0.5:
            return Obstacle.BOUND if _is_bound(matched) else Obstacle.LOAD
    else:
        memory = matched.source.removesuffix(".base")
        addresses = [pair for pair in pairs if pair.source == matched.source]
        registers = [pair for pair in pairs if pair.source.partition(".")[0] != memory]
    whole, operation = _slowest(addresses, prediction.latency), _slowest(registers, 0)
    if not load.cycles or isinstance(operation, Obstacle) or any(map(_is_doubtful, addresses)):
        return whole
    # LLVM's latency is the load's and the operation's, and a ReadAdvance takes the load's off for registers.
    total = operation + load.cycles
    gap = max(pair.cycles or 0.0 for pair in addresses) - total
    if isinstance(whole, Obstacle):
        return total if -0.5 < gap < _LOAD_SLACK + 0.5 else whole
    if not load.is_advanced or abs(gap) < 0.5 or abs(gap) > _LOAD_SLACK + 0.5:
        return whole
    return total if gap > 0 or round(total) == prediction.latency else Obstacle.LOAD


def _slowest(pairs: Sequence[Latency], predicted: float) -> float | Obstacle:
    if any(map(_is_doubtful, pairs)):
        return Obstacle.UNSTABLE
    exact = max((pair.cycles or 0.0 for pair in pairs if not _is_bound(pair)), default=None)
    if exact is None:
        return Obstacle.BOUND
    may_hide_more = any((pair.cycles or 0.0) > exact + _BOUND_SLACK + 0.25 for pair in pairs)
    return Obstacle.BOUND if may_hide_more and not 0 < predicted <= round(exact) else exact
