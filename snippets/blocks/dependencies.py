"""What each step of a loop body waits for, and the chains that run from one pass into the next."""

from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opbench.targets.model import Instruction, Kind, Operand, Role
from opbench.targets.registers import SPECIAL, Register, units_of
from opbench.targets.user_code import CodeRules

Location = Register | str
"""A register, or memory by the text of its address."""

_MOST_CARRIED = 64


class Access(NamedTuple):
    operand: Operand
    location: Location


class Accesses(NamedTuple):
    reads: tuple[Access, ...]
    writes: tuple[Access, ...]


class Dependency(NamedTuple):
    """An operand that waits for an operand of another step. Steps are given by their indices."""

    producer: int
    output: str
    consumer: int
    input: str
    location: str
    is_carried: bool
    """The producer is in the pass before."""


class Link(NamedTuple):
    """A chain's way through one step: the operand pair whose latency it pays."""

    step: int
    input: str
    output: str


class LoopChain(NamedTuple):
    links: tuple[Link, ...]
    through: tuple[str, ...]
    """What carries it into the next pass; one location for each pass that it takes to close."""


def accesses_of(rules: CodeRules, instruction: Instruction, data: int | None) -> Accesses:
    """`data` is the address that the instruction forms from its own."""
    idle = rules.idle_operands(instruction)
    found: list[Access] = []
    for operand, value in zip(instruction.form.operands, instruction.values, strict=True):
        if isinstance(value, Register) and value.file != SPECIAL:
            found.append(Access(operand, value))
        elif operand.kind is Kind.MEMORY:
            found.append(Access(operand, f"[{data:#x}]" if data else _address_text(instruction, operand)))
    return Accesses(
        tuple(x for x in found if x.operand.reads and x.operand.name not in idle),
        tuple(x for x in found if x.operand.writes),
    )


def _address_text(instruction: Instruction, memory: Operand) -> str:
    pairs = zip(instruction.form.operands, instruction.values, strict=True)
    parts = {operand.role: value for operand, value in pairs if operand.parent == memory.name}
    base, index, scale, displacement = (parts.get(role) for role in Role)
    terms = [base, index and f"{index}*{scale or 1}", displacement and f"{displacement:#x}"]
    return "[" + "+".join(str(term) for term in terms if term).replace("+-", "-") + "]"


def feeds(source: Operand, output: Operand) -> bool:
    """Whether an output waits for an input of the same instruction."""
    if output.parent and output.kind is Kind.REGISTER:
        return source.parent == output.parent  # A pointer that moves does not wait for the data.
    return not output.inert


def dependencies(steps: Sequence[Accesses], ignored_units: int = 0) -> list[Dependency]:
    """Memory counts where a load's address is written like a store's, and its registers are unchanged."""
    writers: dict[int | str, tuple[int, str]] = {}
    stored: dict[str, int] = {}
    """The registers of each address that has a writer, as units."""
    found: list[Dependency] = []
    for is_second in (False, True):
        earlier = dict(writers)
        for index, (reads, writes) in enumerate(steps):
            for operand, location in reads if is_second else ():
                keys = (key for key in _keys(location, ignored_units) if key in writers)
                sources = {(writers[key], writers[key] is earlier.get(key)) for key in keys}
                found += (
                    Dependency(*x, index, operand.name, str(location), old) for x, old in sorted(sources)
                )
            for operand, location in writes:
                writers.update(dict.fromkeys(_keys(location, ignored_units), (index, operand.name)))
                if isinstance(location, str):
                    parts = (x.location for x in reads if x.operand.parent == operand.name)
                    stored[location] = units_of(x for x in parts if isinstance(x, Register))
                    if len(stored) > _MOST_CARRIED:
                        del writers[oldest := next(iter(stored))], stored[oldest]
            changed = units_of(x.location for x in writes if isinstance(x.location, Register))
            for address in [address for address, units in stored.items() if units & changed]:
                del writers[address], stored[address]
    return found


def _keys(location: Location, ignored_units: int) -> Iterator[int | str]:
    if isinstance(location, str):
        yield location
        return
    units = location.units & ~ignored_units
    while units:
        yield (lowest := units & -units)
        units ^= lowest


_Output = tuple[int, str]


class _Path(NamedTuple):
    length: int
    link: Link
    before: "_Path | None"
    start: str
    """The location that it starts from."""

    def links(self) -> list[Link]:
        found, path = [self.link], self.before
        while path:
            found.append(path.link)
            path = path.before
        return found[::-1]


def loop_chains(steps: Sequence[Accesses], edges: Sequence[Dependency]) -> list[LoopChain]:
    """For each value that is carried, the cycle through it of the fewest passes, and then the most steps."""
    carried = list(dict.fromkeys((x.producer, x.output) for x in edges if x.is_carried))[:_MOST_CARRIED]
    onward = {}
    for start in carried:
        paths = _longest_paths(steps, edges, start)
        onward[start] = {end: paths[end] for end in carried if end in paths}
    found: dict[frozenset[Link], LoopChain] = {}
    for start in carried:
        if cycle := _shortest_cycle(onward, start):
            links = tuple(link for path in cycle for link in path.links())
            found.setdefault(frozenset(links), LoopChain(links, tuple(path.start for path in cycle)))
    return sorted(found.values(), key=lambda chain: -len(chain.links) / len(chain.through))


def _longest_paths(
    steps: Sequence[Accesses], edges: Sequence[Dependency], start: _Output
) -> dict[_Output, _Path]:
    """From a value of the last pass to each output of this one. The edges are in the consumers' order."""
    paths: dict[_Output, _Path] = {}
    for edge in edges:
        produced = edge.producer, edge.output
        if not (produced == start if edge.is_carried else produced in paths):
            continue
        before = None if edge.is_carried else paths[produced]
        length = before.length + 1 if before else 1
        reads, writes = steps[edge.consumer]
        source = next(x.operand for x in reads if x.operand.name == edge.input)
        for output, _ in writes:
            known = paths.get((edge.consumer, output.name))
            if feeds(source, output) and (not known or known.length < length):
                link = Link(edge.consumer, edge.input, output.name)
                paths[link.step, link.output] = _Path(
                    length, link, before, before.start if before else edge.location
                )
    return paths


def _shortest_cycle(onward: dict[_Output, dict[_Output, _Path]], start: _Output) -> list[_Path]:
    queue: deque[tuple[_Output, list[_Path]]] = deque([(start, [])])
    seen = {start}
    while queue:
        value, route = queue.popleft()
        if start in onward[value]:
            return [*route, onward[value][start]]
        queue += ((end, [*route, path]) for end, path in onward[value].items() if end not in seen)
        seen.update(onward[value])
    return []
