"""What a run holds. Field names are the JSON's keys, except where a field says otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from opbench.targets.figure_names import name_of

FORMAT = 1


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


@dataclass(frozen=True, slots=True, kw_only=True)
class Figure:
    cycles: float | None
    variant: str | None = None
    """A special case, such as the same register twice or a slow divisor."""
    spread: float = 0.0
    """How far the samples lie from `cycles`, in cycles."""
    stable: bool = True
    samples: int = 0
    """How many clean samples it rests on."""
    also: tuple[float, ...] = ()
    """Other speeds at which the same figure's code ran for a while, in cycles. Left out of JSON if empty."""
    note: str | None = None
    """Why it is unstable, or what else a reader must know."""
    snippet: str | None = None
    """The code that was timed, as `opbench run` accepts it."""
    machine: str | None = None
    """Which machine measured it, in a run shared out over several."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Latency(Figure):
    source: str
    """The input operand; `from` in JSON."""
    destination: str
    """The output operand; `to` in JSON."""
    kind: LatencyKind = LatencyKind.EXACT


@dataclass(frozen=True, slots=True, kw_only=True)
class Throughput(Figure):
    """Cycles per instruction."""

    breaker: bool = False
    """The snippet needed other instructions beside the form, and their cost is included."""


@dataclass(frozen=True, slots=True)
class Gap:
    """A figure of a measured form that has no value."""

    figure: str
    """As `figure_name` spells it."""
    reason: str


@dataclass(frozen=True, slots=True)
class PortUse:
    count: int
    """How many micro-operations may run on any of these ports."""
    ports: tuple[str, ...]
    cycles: int = 1
    """For how long each holds its port. Left out of JSON if 1."""


@dataclass(frozen=True, slots=True)
class Example:
    text: str
    bytes: str
    """In hex."""


@dataclass(frozen=True, slots=True, kw_only=True)
class FormResult:
    form: str
    status: Status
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
    instructions: float | None = None
    """Instructions retired, where a counter gives them. Left out of JSON if None."""
    uops: float | None = None
    """Micro-operations, where a counter, a model or a reference gives them. Left out of JSON if None."""
    ports: tuple[PortUse, ...] | None = None
    """Left out of JSON if None."""
    ports_reason: str | None = None
    """Why `opbench ports` found none. Left out of JSON if None."""
    issue_slots: int | None = None
    """How much of the issue width it takes, as `opbench ports` measured it. Left out of JSON if None."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Host:
    target: str
    cpu: str
    """The brand name."""
    core: str
    """archspec's name for the microarchitecture."""
    clock: str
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
    vector_bits: int | None = None
    """The vector length, where the ISA leaves it to the CPU."""
    details: Mapping[str, str] = field(default_factory=dict)
    """The rest of what is known: family, model, frequency, Python's version."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Run:
    host: Host
    forms: tuple[FormResult, ...] = ()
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
    issue_width: int | None = None
    """Instructions a cycle, as `opbench ports` measured it. Left out of JSON if None."""
    quiet_share: float | None = None
    """The share of its samples that met no neighbour on the core. Left out of JSON if None."""


def figure_name(figure: Figure) -> str:
    """What tells a form's figures apart: `latency op2 -> op1`, `throughput (slow values)`."""
    pair = (figure.source, figure.destination) if isinstance(figure, Latency) else None
    return name_of(pair, figure.variant)
