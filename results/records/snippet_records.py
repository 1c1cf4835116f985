"""What `opbench run` and `opbench predict` find. Field names are the JSON's keys."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

import msgspec

from opbench.results.records.run import FORMAT, Host, Run, Status
from opbench.results.records.run_json import host_to_json, line_of
from opbench.targets.plain_forms import Work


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


class Route(IntEnum):
    """What an instruction does with an input."""

    VALUE = auto()
    ADDRESS = auto()
    POINTER = auto()
    """It is part of an address, and the output is the base that moves."""
    STEPPED = auto()
    """The same, for a pointer that is not named, and that the instruction before moved in the same way."""
    MEMORY = auto()
    """It is loaded from where a store has put it."""
    CANCELLED = auto()
    """Its value cannot matter, as in a register less itself."""
    OVERWRITTEN = auto()


class Wait(msgspec.Struct, frozen=True, gc=False):
    """A way through an instruction, and the output of another that it starts from."""

    producer: int
    output: str
    link: ChainLink
    carrier: str
    """The register or memory that brings the value."""
    passes: int
    """How many passes earlier the producer ran."""
    route: Route = Route.VALUE


class Use(NamedTuple):
    """What decides which of a form's figures hold for one instruction."""

    form: str
    variants: tuple[str, ...]
    """Those that it is, if the run has them."""
    shared: tuple[str, ...]
    """Its inputs, if they are all one register."""
    cancels: bool
    repeats: int | None
    """How often it repeats itself."""
    work: tuple[Work, ...]
    memory: tuple[str, ...]
    """The operands that it loads or stores."""
    is_copy: bool
    """From a register to a register."""


class Dataflow(NamedTuple):
    waits: tuple[Wait, ...]
    """In the order of the instructions that wait."""
    uses: Mapping[int, Use]
    """By index, the instructions that run."""
    fusing: tuple[int, ...]
    """The branches that follow a compare which a core may fuse with them."""
    store_runs: tuple[int, ...] = ()
    """If its stores take turns between cache lines, how many in a row go to one."""
    latencies: Mapping[int, int] = {}
    """By index, what the input says to take in place of an instruction's own."""


class LimitKind(StrEnum):
    CHAIN = "chain"
    PORTS = "ports"
    WIDTH = "width"
    THROUGHPUT = "throughput"
    """That of a form whose ports are not known, or of all the loads, say."""


class Limit(msgspec.Struct, frozen=True, gc=False):
    kind: LimitKind
    cycles: float
    """What a pass would take if nothing else held it up."""
    at_most: bool = False
    """A latency on the chain is only an upper bound, is unstable, or depends on the values."""
    chain: CarriedChain | None = None
    ports: tuple[str, ...] | None = None
    width: int | None = None
    form: str | None = None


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


class PredictedSnippet(NamedTuple):
    name: str
    reason: str | None
    """Why it could not be read."""
    bytes_per_pass: int | None = None
    changes: tuple[str, ...] = ()
    instructions: tuple[InstructionRun, ...] = ()
    predictions: tuple[Prediction, ...] = ()


def dumps(host: Host, is_sandboxed: bool, results: Sequence[SnippetResult]) -> str:
    header = {"format": FORMAT, "host": host_to_json(host), "sandboxed": is_sandboxed}
    return _by_lines(header, results)


def dump_predictions(runs: Mapping[str, Run], snippets: Sequence[PredictedSnippet]) -> str:
    about = [
        {"run": name, "id": x.id, "label": x.label, "host": host_to_json(x.host)} for name, x in runs.items()
    ]
    rows = (
        {
            **x._asdict(),
            "predictions": [{"run": run, **msgspec.structs.asdict(bound)} for run, bound in x.predictions],
        }
        for x in snippets
    )
    return _by_lines({"format": FORMAT, "runs": about}, rows)


def _by_lines(header: Mapping[str, object], snippets: Iterable[object]) -> str:
    """With a line for each snippet, so that grep works on it."""
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in header.items()]
    rows = ",\n".join(f"    {line_of(snippet)}" for snippet in snippets)
    return "\n".join(["{", *lines, f'  "snippets": [\n{rows}\n  ]', "}"])
