"""What `opbench run` and `opbench predict` find. Field names are the JSON's keys."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import msgspec

from opbench.results.records.run import FORMAT, Host, Origin, Run, Status
from opbench.results.records.run_json import host_to_json, line_of
from opbench.results.records.structure import DELIVERY


@dataclass(frozen=True, slots=True)
class LiveRegister:
    register: str
    dwarf: int | None
    size: int
    offset: int
    """Both in bits. The offset is from the low end of the widest register that it is part of."""


class InstructionRun(msgspec.Struct, frozen=True, gc=False):
    offset: int
    bytes: str
    text: str
    form: str
    skipped: bool
    """A branch jumped over it, in the pass that was watched."""


class ChainLink(msgspec.Struct, frozen=True, gc=False):
    instruction: int
    """An index into `instructions`."""
    input: str
    output: str


class CarriedChain(msgspec.Struct, frozen=True, gc=False):
    through: tuple[str, ...]
    """The register or memory that carries it into the next pass, for each pass that it takes to close."""
    links: tuple[ChainLink, ...]


class LimitKind(StrEnum):
    CHAIN = "chain"
    PORTS = "ports"
    WIDTH = "width"
    THROUGHPUT = "throughput"
    """That of a form whose ports are not known, or of all the loads, say."""
    FRONT_END = "front end"
    SCHEDULER = "scheduler"
    WINDOW = "window"
    MISPREDICTIONS = "mispredictions"
    """Only of code that was run."""


class Limit(msgspec.Struct, frozen=True, gc=False):
    kind: LimitKind
    cycles: float
    """What a pass would take if nothing else held it up."""
    at_most: bool = False
    """A latency on the chain is only an upper bound, and so the limit is too."""
    chain: CarriedChain | None = None
    ports: tuple[str, ...] | None = None
    width: int | None = None
    form: str | None = None
    cause: str | None = None
    """The part of the front end or of the window; or what makes a chain slower than its latencies."""
    is_rough: bool = False
    """A latency on the chain is unstable or depends on the values, so the limit may be off either way."""

    @property
    def is_sure(self) -> bool:
        return not (self.at_most or self.is_rough)


class Advice(msgspec.Struct, frozen=True, gc=False):
    limit: Limit
    """The one that holds once the highest is lifted."""
    change: str
    """What that takes, in words."""


class Share(msgspec.Struct, frozen=True, gc=False):
    """An instruction's part in the limits."""

    instruction: int
    latency: float | None
    """On the slowest chain, if it is on it."""
    slots: float
    ports: Mapping[str, float] | None
    """The cycles of each that it takes. None if they are not known."""


class Bound(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    by: LimitKind | None = None
    """The kind of the limit that accounts for the time."""
    reason: str | None = None
    """Why none is named."""
    limits: tuple[Limit, ...] = ()
    without_ports: tuple[str, ...] = ()
    """Forms that count as no µop."""
    missing: tuple[str, ...] = ()
    """Forms with no figure, or none for a pair of operands that is on a chain. They count as no time."""
    cycles: float | None = None
    """The highest limit, which is the prediction."""
    limit: Limit | None = None
    """The one that `by` names."""
    next: Advice | None = None
    explanation: tuple[Share, ...] = ()


@dataclass(frozen=True, slots=True)
class TimeOnData:
    data: str
    """`random`, `zeros`, or a file's name."""
    cycles: float
    spread: float
    stable: bool
    note: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class SnippetResult:
    name: str
    status: Status
    reason: str | None = None
    """Why it failed."""
    cycles: float | None = None
    """For one pass."""
    spread: float | None = None
    stable: bool = False
    note: str | None = None
    """Why it is unstable."""
    samples: int = 0
    ipc: float | None = None
    bytes_per_pass: int | None = None
    """The farthest that a pass moves one of its addresses, if by a constant."""
    instances: int | None = None
    """How often a generated snippet runs its form."""
    cycles_per_instance: float | None = None
    memory: str | None = None
    """What its loads got, in words. None if it has none."""
    by_data: tuple[TimeOnData, ...] = ()
    """Empty where the time does not depend on the data. `cycles` is that of the first."""
    changes: tuple[str, ...] = ()
    """How what ran differs from what was given."""
    disassembly: str = ""
    instructions: tuple[InstructionRun, ...] = ()
    live_in: tuple[LiveRegister, ...] = ()
    live_out: tuple[LiveRegister, ...] = ()
    chains: tuple[CarriedChain, ...] = ()
    bound: Bound | None = None


class Prediction(NamedTuple):
    run: str
    """As it was named."""
    bound: Bound


class PredictedSnippet(msgspec.Struct, gc=False):
    name: str
    reason: str | None
    """Why it could not be read."""
    bytes_per_pass: int | None = None
    changes: tuple[str, ...] = ()
    instructions: tuple[InstructionRun, ...] = ()
    predictions: tuple[Prediction, ...] = ()


def lacks(run: Run) -> list[str]:
    """The commands whose results a prediction would use, and that the run has none of."""
    has_ports = run.issue_width or any(form.ports for form in run.forms) or run.origin is not Origin.MEASURED
    return ["ports"] * (not has_ports) + ["probe"] * (not any(x.name == DELIVERY for x in run.structure))


def dumps(host: Host, is_sandboxed: bool, results: Sequence[SnippetResult]) -> str:
    header = {"format": FORMAT, "host": host_to_json(host), "sandboxed": is_sandboxed}
    return _by_lines(header, map(line_of, results))


def prediction_line(snippet: PredictedSnippet) -> str:
    predictions = [{"run": run, **msgspec.structs.asdict(bound)} for run, bound in snippet.predictions]
    return line_of(msgspec.structs.asdict(snippet) | {"predictions": predictions})


def dump_predictions(runs: Mapping[str, Run], lines: Iterable[str]) -> str:
    """From the `prediction_line` of each snippet."""
    about = [
        {"run": name, "id": x.id, "label": x.label, "host": host_to_json(x.host), "lacks": lacks(x)}
        for name, x in runs.items()
    ]
    return _by_lines({"format": FORMAT, "runs": about}, lines)


def _by_lines(header: Mapping[str, object], snippets: Iterable[str]) -> str:
    """With a line for each snippet, so that grep works on it."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in header.items()]
    rows = ",\n".join([f"    {line}" for line in snippets])
    return "\n".join(["{", *lines, f'  "snippets": [\n{rows}\n  ]', "}"])
