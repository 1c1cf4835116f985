"""Turns a scheduling model's predictions into a run, each under the name of the figure that it is about."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from msgspec.structs import replace

from opbench.results.analysis.unpaired import ANY, LOWEST
from opbench.results.records.run import (
    Figure,
    FormResult,
    Gap,
    Host,
    Latency,
    LatencyKind,
    Origin,
    Run,
    Status,
    Throughput,
    burst_latencies,
)

F = TypeVar("F", bound=Figure)

PLACEHOLDER_LATENCY = 100
PLACEHOLDER_NOTE = f"LLVM gives a latency of {PLACEHOLDER_LATENCY} to what it does not model"
_LEAST_WITH_LOAD = 5
"""The cycles that a load and an operation on it take at the least."""
_HELPER_CYCLES, _HELPER_RATIO = 2, 1.25
"""The most that the helpers beside a form, such as those that set its mask again, add to its throughput."""
_HELPER_LATENCY = 8
"""The most by which a chain's helpers, such as a move back from a mask register, exceed their least."""


SOURCE_EDITION = "source"
PATCHED = ", patch "
"""In the label of a patched model, between its original's label and the patch's digest."""
CLASS_TRAIT = "scheduling class "
"""Starts the trait with which a model's run names each form's class."""


class Source(NamedTuple):
    """Where an InstRW, or a SchedWrite of this name, is defined."""

    name: str
    file: str
    line: int


class SchedClass(NamedTuple):
    name: str
    """Its writes."""
    sources: tuple[Source, ...]

    def __str__(self) -> str:
        return "".join(
            [self.name, *(f" ({file.rpartition('/')[2]}:{line})" for _, file, line in self.sources[:1])]
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Prediction:
    """All that a model says of an instruction. The members of a scheduling class get equal ones."""

    latency: int
    """Until the last output is ready, counted from the address if the instruction loads."""
    throughput: float | None
    uops: int
    loads: bool = False
    stores: bool = False
    side_effects: bool = False
    sched_class: SchedClass | None = None
    """Known where the model was read from its source."""
    resources: tuple[tuple[str, float], ...] = ()
    """The model's name for each unit that is used, and for how many cycles."""

    @property
    def is_placeholder(self) -> bool:
        return self.latency == PLACEHOLDER_LATENCY


Answers = dict[str, Prediction | str]
"""For each form, its prediction or why it has none."""


def with_executed_uops(measured: Run, predictions: Mapping[str, Prediction | str]) -> Run | None:
    """The run with the µops on its ports for those retired, if that is what the model counts; else None.

    A load and its operation retire as one. LLVM's models of Intel's cores count two, and those of AMD's one.
    """
    executed = {form.form: sum(use.count for use in form.ports) for form in measured.forms if form.ports}
    votes = 0
    for form in measured.forms:
        prediction = predictions.get(form.form)
        if isinstance(prediction, Prediction) and form.uops is not None and form.form in executed:
            votes += (prediction.uops == executed[form.form]) - (prediction.uops == form.uops)
    if votes <= 0:
        return None
    forms = (
        replace(form, uops=executed.get(form.form) or _unfused(form.uops, predictions.get(form.form)))
        for form in measured.forms
    )
    return replace(measured, forms=tuple(forms))


def _unfused(retired: float | None, prediction: Prediction | str | None) -> float | None:
    """For a form with no ports: its retired µops, unless fusion with memory could account for the model's."""
    if retired and isinstance(prediction, Prediction) and (prediction.loads or prediction.stores):
        return None if retired < prediction.uops <= 2 * retired else retired
    return retired


def least_within(bound: Latency | Throughput) -> float:
    """The least that a figure can be whose upper bound this is, given what its helpers can account for."""
    helpers = _HELPER_LATENCY if isinstance(bound, Latency) else _HELPER_CYCLES
    return min(_cycles(bound) - helpers, _cycles(bound) / _HELPER_RATIO)


def with_bounds_counted(measured: Run, predictions: Answers, is_paired: Callable[[FormResult], bool]) -> Run:
    """An upper bound counts in full where its helpers cannot account for its gap to the model.

    A form that `is_paired`, as a call is with its return, has a helper as slow as itself.
    """

    def counted(form: FormResult) -> FormResult:
        model = predictions.get(form.form)
        if not isinstance(model, Prediction):
            return form
        rates = tuple(
            replace(x, breaker=False)
            if x.breaker and model.throughput is not None and model.throughput < least_within(x)
            else x
            for x in form.throughput
        )
        pairs = tuple(
            replace(x, kind=LatencyKind.EXACT)
            if x.kind is LatencyKind.AT_MOST and model.latency < least_within(x)
            else x
            for x in form.latency
        )
        is_same = (rates, pairs) == (form.throughput, form.latency)
        return form if is_same or is_paired(form) else replace(form, throughput=rates, latency=pairs)

    return replace(measured, forms=tuple(map(counted, measured.forms)))


def model_run(
    measured: Run,
    predictions: Mapping[str, Prediction | str],
    llvm_version: str,
    llvm_cpu: str,
    edition: str = "",
) -> Run:
    """`edition` tells the model in a checkout, or a patch of that, from the one in a released llvm-mca."""
    host = Host(
        target=measured.host.target,
        cpu=measured.host.cpu,
        core=measured.host.core,
        clock="none",
        details={"llvm": llvm_version, "llvm_cpu": llvm_cpu},
    )
    return Run(
        host=host,
        forms=tuple(
            _form(form, predictions[form.form]) for form in measured.forms if form.form in predictions
        ),
        label=f"LLVM {llvm_version} {llvm_cpu} {edition}".rstrip(),
        origin=Origin.MODEL,
    )


def _form(measured: FormResult, prediction: Prediction | str) -> FormResult:
    form = FormResult(
        form=measured.form,
        status=Status.MEASURED,
        extension=measured.extension,
        llvm_opcode=measured.llvm_opcode,
        example=measured.example,
    )
    if isinstance(prediction, str):
        return replace(form, status=Status.SKIPPED, reason=prediction)
    if prediction.sched_class:
        form = replace(form, traits=(f"{CLASS_TRAIT}{prediction.sched_class}",))
    note = PLACEHOLDER_NOTE if prediction.is_placeholder else None
    if prediction.throughput is not None:
        rate = matching_throughput(measured, prediction)
        variant = rate.variant if rate else None
        form = replace(
            form, throughput=(Throughput(cycles=prediction.throughput, variant=variant, note=note),)
        )
    if pair := matching_latency(measured, prediction):
        latency = Latency(
            source=pair.source,
            destination=pair.destination,
            variant=pair.variant,
            cycles=float(prediction.latency),
            note=note,
        )
        form = replace(form, latency=(latency,))
    else:
        reason = f"the model's latency of {prediction.latency} is of no operand pair that was measured"
        form = replace(form, gaps=(Gap("latency", reason),))
    return replace(form, uops=float(prediction.uops))


def matching_latency(form: FormResult, prediction: Prediction) -> Latency | None:
    """The measured pair that the model's one latency is about: the slowest, from the address if it loads."""
    if prediction.stores:
        # A chain through a store times store forwarding, which the model leaves out.
        return None
    pairs = [pair for pair in burst_latencies(form) if pair.cycles is not None and pair.variant != LOWEST]
    # LLVM does not mark every store as one, as with `vextracti64x2`.
    memory = {pair.source.removesuffix(".base") for pair in pairs if pair.source.endswith(".base")}
    if any(pair.destination in memory for pair in pairs):
        return None
    if prediction.loads or memory:
        # The example's address has a base, and perhaps no index.
        pairs = [pair for pair in pairs if pair.source.endswith(".base") or pair.source == ANY]
        # A table may have timed only the registers of a form that loads, and does not say so.
        pairs = [pair for pair in pairs if pair.source != ANY or _cycles(pair) >= _LEAST_WITH_LOAD]
    variants = dict.fromkeys(pair.variant for pair in pairs)
    slowest = [
        _slowest([pair for pair in pairs if pair.variant == variant], prediction.latency)
        for variant in variants
    ]
    return _nearest_case(slowest, prediction.latency)


def matching_throughput(form: FormResult, prediction: Prediction) -> Throughput | None:
    rates = [rate for rate in form.throughput if rate.cycles is not None]
    return _nearest_case(rates, prediction.throughput or 0.0)


def _slowest(pairs: Sequence[Latency], predicted: float) -> Latency:
    exact = max((pair for pair in pairs if pair.kind is LatencyKind.EXACT), key=_cycles, default=None)
    # Below the slowest exact pair the model is wrong whatever the bounds hide. Above it, they may be right.
    if exact and predicted <= _cycles(exact) * 1.05:
        return exact
    return max(pairs, key=_cycles)


def _nearest_case(figures: Sequence[F], predicted: float) -> F | None:
    """A model may describe the ordinary case or a slow one such as a long division, but not a zero idiom."""
    plain = next((figure for figure in figures if figure.variant is None), None)
    if plain:
        figures = [plain, *(figure for figure in figures if _cycles(figure) > _cycles(plain) * 1.05 + 0.05)]
    return min(figures, key=lambda figure: abs(_cycles(figure) - predicted), default=None)


def _cycles(figure: Figure) -> float:
    return figure.cycles or 0.0
