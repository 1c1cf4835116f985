"""What a run holds. Field names are the JSON's keys, except where a field says otherwise."""

import re
from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import force_setattr, replace

from opbench.targets.errors import InputError
from opbench.targets.figure_names import is_full_scheduler, name_of

if TYPE_CHECKING:
    from opbench.results.records.notebook import Glance

FORMAT = 1

PORT_BLOCKERS, PORTS_FOUND, PORTS_FROM = "port blockers", "ports found", "ports from"
PORTS_ERROR = "ports error"
"""Keys of a run's settings that say how, when and in which run its ports were found."""
PROBES_ONLY = "probes only"
"""A key of the settings of a run that `opbench probe` began, which has no forms."""
PORTS_STOPPED = "the search was stopped"
"""The `ports_reason` of a form whose turn never came."""

_TRAP_NOTES = re.compile("slow enough to have been trapped by a hypervisor|may be trapped, and the counter")
"""Runs of opbench 0.1 and 0.2 have no field `trapped`, and say so only in a note."""

# msgspec checks these when it reads a record. The bounds also keep out NaN and infinity.
Name = Annotated[str, Meta(min_length=1)]
Number = Annotated[float, Meta(gt=-1e18, lt=1e18)]
Count = Annotated[int, Meta(ge=0, lt=10**18)]


class Status(StrEnum):
    MEASURED = "measured"
    SKIPPED = "skipped"
    FAILED = "failed"


class LatencyKind(StrEnum):
    EXACT = "exact"
    AT_MOST = "at_most"
    """A helper instruction's share of the chain is not known exactly."""
    INDEPENDENT = "independent"
    """The output does not wait for this input."""


class Origin(StrEnum):
    MEASURED = "measured"
    MODEL = "model"
    """Predicted by a compiler's scheduling model."""
    REFERENCE = "reference"
    """Measured by another tool."""


class Figure(Struct, frozen=True, kw_only=True, gc=False):
    variant: str | None = None
    """A special case, such as the same register twice or a slow divisor."""
    cycles: Number | None = None
    spread: Number = 0.0
    """How far the samples lie from `cycles`, in cycles."""
    stable: bool = True
    samples: Count = 0
    """How many clean samples it rests on."""
    also: tuple[Number, ...] = ()
    """Other speeds at which the same figure's code ran for a while, in cycles. Left out of JSON if empty."""
    note: str | None = None
    """Why it is unstable, or what else a reader must know."""
    machine: str | None = None
    """Which machine measured it, in a run shared out over several."""
    snippet: str | None = None
    """The code that was timed, as `opbench run` accepts it."""


class Latency(Figure, frozen=True):
    source: Name = field(name="from")
    """The input operand."""
    destination: Name = field(name="to")
    """The output operand."""
    kind: LatencyKind = LatencyKind.EXACT


class Throughput(Figure, frozen=True, kw_only=True):
    """Cycles per instruction."""

    breaker: bool = False
    """The snippet needed other instructions beside the form, and their cost is included."""
    trapped: bool = False
    """A hypervisor or the kernel may have run it in the core's place. Left out of JSON if false."""

    def __post_init__(self) -> None:
        if self.note and _TRAP_NOTES.search(self.note):
            force_setattr(self, "trapped", True)


class Gap(Struct, frozen=True, gc=False):
    """A figure of a measured form that has no value."""

    figure: Name
    """As `figure_name` spells it."""
    reason: str = ""


class PortUse(Struct, frozen=True, gc=False):
    count: Count
    """How many micro-operations may run on any of these ports."""
    ports: tuple[str, ...]
    cycles: Annotated[int, Meta(ge=1, lt=10**18)] = 1
    """For how long each holds its port. Left out of JSON if 1."""


class Example(Struct, frozen=True, gc=False):
    text: str = ""
    bytes: str = ""
    """In hex."""


class FormResult(Struct, frozen=True, kw_only=True, gc=False):
    form: Name
    status: Status = Status.MEASURED
    reason: str | None = None
    """Why it was skipped or failed."""
    extension: str | None = None
    llvm_opcode: str | None = None
    example: Example | None = None
    latency: tuple[Latency, ...] = ()
    throughput: tuple[Throughput, ...] = ()
    gaps: tuple[Gap, ...] = ()
    traits: tuple[str, ...] = ()
    """What the figures show about the form, such as "zero idiom" or "eliminated move"."""
    instructions: Number | None = None
    """Instructions retired, where a counter gives them. Left out of JSON if None."""
    uops: Number | None = None
    """Micro-operations, where a counter, a model or a reference gives them. Left out of JSON if None."""
    ports: tuple[PortUse, ...] | None = None
    """Left out of JSON if None."""
    ports_reason: str | None = None
    """Why `opbench ports` found none. Left out of JSON if None."""
    issue_slots: Count | None = None
    """How much of the issue width it takes, as `opbench ports` measured it. Left out of JSON if None."""

    def __repr__(self) -> str:
        from opbench.results.records.notebook import form_line

        return form_line(self)

    def _repr_html_(self) -> str:
        from opbench.results.records.notebook import glance_at_form

        return glance_at_form(self).html()


class Probed(Struct, frozen=True, kw_only=True, gc=False):
    """One value of a core's structure, as `opbench probe` found it."""

    name: Name
    value: Annotated[float, Meta(ge=0, lt=1e18)] | None = None
    """None if the curve does not show it, and the note then says why."""
    unit: str = ""
    stable: bool = True
    note: str | None = None
    shared: bool = False
    """It depends on what other cores and tenants do, and so is never stable."""
    group: str = ""
    axis: str = ""
    """What the curve's x counts."""
    knee: Number | None = None
    """The x at which the value was read."""
    curve: tuple[tuple[Number, Number], ...] = ()
    """Pairs of x and cycles."""
    outcomes: tuple[str, ...] = ()
    """For forwarding: what happened at each point of the curve."""


class Host(Struct, frozen=True, kw_only=True):
    target: Name
    cpu: str = ""
    """The brand name."""
    core: str = ""
    """archspec's name for the microarchitecture."""
    clock: str = ""
    """`calibrated` or `counter`; `none` for a model."""
    name: str | None = None
    """The machine's host name."""
    microcode: str | None = None
    kernel: str | None = None
    hypervisor: str | None = None
    smt: str | None = None
    store_bypass: str | None = None
    """The state of speculative store bypass in the process that ran the snippets."""
    mitigations: Mapping[str, str] = field(default_factory=dict)
    opbench: str | None = None
    """opbench's version."""
    emulated: bool = False
    """The figures are an emulator's, and say nothing about any CPU."""
    vector_bits: Count | None = None
    """The vector length, where the ISA leaves it to the CPU."""
    details: Mapping[str, str] = field(default_factory=dict)
    """The rest of what is known: family, model, frequency, Python's version."""


class Run(Struct, frozen=True, kw_only=True):
    id: str | None = None
    """Given by the store."""
    label: str | None = None
    created: str | None = None
    """When it began, in ISO 8601 and UTC."""
    origin: Origin = Origin.MEASURED
    partial: bool = False
    """It was stopped before every form asked for had been tried."""
    settings: Mapping[str, str] = field(default_factory=dict)
    """The options that shaped it, such as `precision` and `only`."""
    host: Host
    issue_width: Count | None = None
    """Instructions a cycle, as `opbench ports` measured it. Left out of JSON if None."""
    quiet_share: Number | None = None
    """The share of the time for which its cores had no neighbour. Left out of JSON if None."""
    structure: tuple[Probed, ...] = ()
    """What `opbench probe` found. Left out of JSON if empty."""
    forms: tuple[FormResult, ...] = ()

    def select(self, *what: str) -> "Run":
        """The run with only the forms named."""
        from opbench.results.records.named import named_in

        chosen = named_in(self.host.target, {form.form: form.llvm_opcode for form in self.forms}, what)
        return replace(self, forms=tuple(form for form in self.forms if form.form in chosen))

    def form(self, what: str) -> FormResult:
        """The one form that `what` names."""
        found = self.select(what).forms
        if len(found) > 1:
            some = "; ".join(form.form for form in found[:6]) + "; …" * (len(found) > 6)
            raise InputError(f"{what!r} names {len(found):,} forms, which select() would give: {some}")
        return found[0]

    def records(self) -> list[dict[str, Any]]:
        """A flat row for each figure, as `pandas.DataFrame` takes them."""
        from opbench.results.records.notebook import records_of

        return records_of(self)

    def _glance(self) -> "Glance":
        from opbench.results.records.notebook import glance_at_run

        return glance_at_run(self)

    def __repr__(self) -> str:
        return self._glance().text()

    def _repr_html_(self) -> str:
        return self._glance().html()


def figure_name(figure: Figure) -> str:
    """What tells a form's figures apart: `latency op2 -> op1`, `throughput (slow values)`."""
    pair = (figure.source, figure.destination) if isinstance(figure, Latency) else None
    return name_of(pair, figure.variant)


def burst_latencies(form: FormResult) -> list[Latency]:
    """Without those of a full scheduler, which neither a model nor another tool's format has a place for."""
    return [figure for figure in form.latency if not is_full_scheduler(figure.variant)]


def is_trapped(form: FormResult) -> bool:
    return any(figure.trapped for figure in form.throughput)


def with_snippets(form: FormResult, snippets: Sequence[str | None]) -> FormResult:
    """`snippets` has one for each latency, and then one for each throughput."""
    count = len(form.latency)
    latency = zip(form.latency, snippets[:count], strict=True)
    throughput = zip(form.throughput, snippets[count:], strict=True)
    return replace(
        form,
        latency=tuple([replace(figure, snippet=snippet) for figure, snippet in latency]),
        throughput=tuple([replace(figure, snippet=snippet) for figure, snippet in throughput]),
    )


def snippets_of(form: FormResult) -> list[str | None]:
    return [figure.snippet for figure in (*form.latency, *form.throughput)]


def form_without_snippets(form: FormResult) -> FormResult:
    snippets = snippets_of(form)
    return form if snippets.count(None) == len(snippets) else with_snippets(form, [None] * len(snippets))


def without_snippets(run: Run) -> Run:
    return replace(run, forms=tuple(map(form_without_snippets, run.forms)))
