"""What `opbench run` finds. Field names are the JSON's keys."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

from opbench.results.records.run import FORMAT, Host, Status
from opbench.results.records.run_json import host_to_json


@dataclass(frozen=True, slots=True)
class LiveRegister:
    register: str
    dwarf: int | None
    size: int
    offset: int
    """Both in bits. The offset is from the low end of the widest register that it is part of."""


@dataclass(frozen=True, slots=True)
class InstructionRun:
    offset: int
    bytes: str
    text: str
    form: str
    skipped: bool
    """A branch jumped over it, in the pass that was watched."""


@dataclass(frozen=True, slots=True)
class ChainLink:
    instruction: int
    """An index into `instructions`."""
    input: str
    output: str


@dataclass(frozen=True, slots=True)
class CarriedChain:
    through: tuple[str, ...]
    """The register or memory that carries it into the next pass, for each pass that it takes to close."""
    links: tuple[ChainLink, ...]


class Wait(NamedTuple):
    """A way through an instruction, and the output of another that it starts from."""

    producer: int
    output: str
    link: ChainLink
    carrier: str | None
    """The register or memory that brings the value, if that is from the pass before."""


class Dataflow(NamedTuple):
    waits: tuple[Wait, ...]
    """In the order of the instructions that wait."""
    cancelling: frozenset[int]
    """The instructions whose sources cancel, as in a register less itself."""
    variants: Mapping[int, str | None]
    """For each instruction whose figures go by the shape of its address, the variant that it is."""


class LimitKind(StrEnum):
    CHAIN = "chain"
    PORTS = "ports"
    WIDTH = "width"
    THROUGHPUT = "throughput"
    """That of a form whose ports are not known."""


@dataclass(frozen=True, slots=True)
class Limit:
    kind: LimitKind
    cycles: float
    """What a pass would take if nothing else held it up."""
    at_most: bool = False
    """A latency on the chain is only an upper bound, is unstable, or depends on the values."""
    chain: CarriedChain | None = None
    ports: tuple[str, ...] | None = None
    width: int | None = None
    form: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Bound:
    by: LimitKind | None = None
    """The kind of the limit that accounts for the time."""
    reason: str | None = None
    """Why none is named."""
    limits: tuple[Limit, ...] = ()
    without_ports: tuple[str, ...] = ()
    """Forms that count as one issue slot and no µop."""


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
    instances: int | None = None
    """How often a generated snippet runs its form."""
    cycles_per_instance: float | None = None
    changes: tuple[str, ...] = ()
    """How what ran differs from what was given."""
    disassembly: str = ""
    instructions: tuple[InstructionRun, ...] = ()
    live_in: tuple[LiveRegister, ...] = ()
    live_out: tuple[LiveRegister, ...] = ()
    chains: tuple[CarriedChain, ...] = ()
    bound: Bound | None = None
    dataflow: Dataflow | None = field(default=None, repr=False)
    """What `bound` is worked out from, if the path through the code is known. Not in JSON."""


def _to_json(result: SnippetResult) -> dict[str, object]:
    data = asdict(replace(result, dataflow=None))
    del data["dataflow"]
    return data


def dumps(host: Host, is_sandboxed: bool, results: Sequence[SnippetResult]) -> str:
    """With a line for each snippet, so that grep works on it."""
    header = {"format": FORMAT, "host": host_to_json(host), "sandboxed": is_sandboxed}
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in header.items()]
    snippets = ",\n".join(f"    {json.dumps(_to_json(result))}" for result in results)
    return "\n".join(["{", *lines, f'  "snippets": [\n{snippets}\n  ]', "}"])
