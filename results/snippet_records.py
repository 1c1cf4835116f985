"""What `opbench run` finds. Field names are the JSON's keys."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from opbench.results.records import FORMAT, Host, Status
from opbench.results.run_json import host_to_json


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


def dumps(host: Host, is_sandboxed: bool, results: Sequence[SnippetResult]) -> str:
    """With a line for each snippet, so that grep works on it."""
    header = {"format": FORMAT, "host": host_to_json(host), "sandboxed": is_sandboxed}
    lines = [f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in header.items()]
    snippets = ",\n".join(f"    {json.dumps(asdict(result))}" for result in results)
    return "\n".join(["{", *lines, f'  "snippets": [\n{snippets}\n  ]', "}"])
